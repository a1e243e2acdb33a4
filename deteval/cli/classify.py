"""``deteval classify``: classification metrics."""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from deteval._data import Id
from deteval._utils.choices import Interpolation
from deteval._utils.errors import InputError, emit_warnings, short_repr
from deteval._utils.outputs import CLASS_TABLE
from deteval._utils.text import fraction, pluralize, printable, table
from deteval.classification._comparison import CurveComparison, compare_curves
from deteval.classification._counts import Tally
from deteval.classification._evaluation import score_samples
from deteval.classification._files import class_of, read_outputs
from deteval.classification._result import ClassificationResult
from deteval.classification._samples import as_positive_scores, class_index, join
from deteval.cli.options import add_running_options
from deteval.cli.output import add_json_and_overwrite, emit_csv, guard_outputs, write_output

EXAMPLES = """\
  deteval classify predictions.csv
  deteval classify logits.npz --softmax --top-k 1 3 5 --per-class --plots plots
  deteval classify scores.csv --positive malignant --at-specificity 0.95 --json -
  deteval classify a.csv --against b.csv"""

# The options that go to `score_samples` unchanged, under the same name.
_OPTIONS = (
    "top_k", "beta", "top_k_thresholds", "at_k", "at_specificity", "at_sensitivity",
    "interpolation", "threads",
)  # fmt: skip
_AVERAGES = ("macro", "micro", "weighted")
_MAX_MATRIX_CLASSES = 12  # a wider matrix does not fit a terminal
_MAX_CROSSINGS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE",
        help="a CSV (label, with prediction, score or a score column per class) or an .npz",
    )  # fmt: skip
    add = parser.add_argument_group("reading").add_argument
    add("--classes", type=class_of, nargs="+", metavar="NAME", help="the classes, in order")
    add(
        "--positive",
        type=class_of,
        metavar="NAME",
        help="default: of two classes, the larger number or a word such as yes",
    )
    add(
        "--threshold", type=float, metavar="S",
        help="count a score of S or more as positive; default: 0.5, or 0 for logits",
    )  # fmt: skip
    add("--multi-label", action="store_true", help="even if every sample has one label")
    add("--softmax", action="store_true", help="turn logits into probabilities first")
    add = parser.add_argument_group("metrics").add_argument
    add("--top-k", type=int, nargs="+", default=(1, 5), metavar="K", help="default: 1 5")
    for flag, kind, metavar, description in (
        ("--top-k-thresholds", float, "T", "also top-k where the true class scores more than T"),
        ("--beta", float, "B", "F-beta, besides F1"),
        ("--at-k", int, "K", "precision and recall among the K best-scored samples"),
        ("--at-specificity", float, "S", "the sensitivity at this specificity"),
        ("--at-sensitivity", float, "S", "the specificity at this sensitivity"),
    ):
        add(flag, type=kind, nargs="+", default=(), metavar=metavar, help=description)
    add(
        "--interpolation",
        choices=get_args(Interpolation),
        default="uninterpolated",
        metavar="RULE",
        help=f"for AP: {', '.join(get_args(Interpolation))}; default: uninterpolated",
    )
    add("--against", metavar="FILE", help="compare curves with a second model's, B")
    output = parser.add_argument_group("output")
    output.add_argument("--per-class", action="store_true", help="add a table of the classes")
    add_json_and_overwrite(output)
    output.add_argument("--csv", metavar="FILE", help="write the table of classes; - prints it")
    output.add_argument("--plots", metavar="DIR", help="draw the matrix and curves as PNG files")
    add_running_options(parser)


def run(arguments: argparse.Namespace) -> int:
    inputs = [arguments.file, *filter(None, [arguments.against])]
    guard_outputs(arguments, inputs, csv=CLASS_TABLE)
    result, *others = (_score(path, arguments) for path in inputs)
    lines = list(summary(result))
    if arguments.per_class:
        lines += ["", *class_table(result)]
    extra: dict[str, Any] = {}
    for other in others:
        comparisons = _compare(result, other, inputs)
        lines += ["", *comparison_lines(result, other, comparisons, inputs)]
        extra["against"] = {
            "metrics": other.to_dict()["metrics"],
            "classes": [{"id": label} | found.to_dict() for label, found in comparisons.items()],
        }
    if arguments.csv:
        emit_csv(arguments.csv, result.per_class())
    if arguments.plots:
        from deteval.cli.plots import write_classification_plots

        names = (f"{letter}: {path}" for letter, path in zip("AB", inputs, strict=False))
        models = dict(zip(names, (result, *others), strict=True))
        lines += ["", write_classification_plots(arguments.plots, models, arguments.overwrite)]
    write_output(
        arguments.json, lambda: result.to_dict() | extra, [] if arguments.csv == "-" else lines
    )
    return 0


def _score(path: str, arguments: argparse.Namespace) -> ClassificationResult:
    """Read and evaluate one file, and merge the warnings and notes of both steps."""
    read = read_outputs(path, arguments.classes)
    positive = read.scored_class if arguments.positive is None else arguments.positive
    try:
        samples = join(
            read.labels,
            read.predictions,
            read.scores,
            classes=read.classes,
            positive=positive,
            threshold=arguments.threshold,
            multi_label=arguments.multi_label,
            softmax=arguments.softmax,
        )
        if read.scored_class is None:
            samples = as_positive_scores(samples)
        elif class_index(samples.classes, read.scored_class, "The header") != samples.positive:
            raise InputError(
                f"It has scores for {short_repr(read.scored_class)} only, so "
                f"{short_repr(positive)} cannot be the positive class."
            )
        result = score_samples(samples, **{name: getattr(arguments, name) for name in _OPTIONS})
    except InputError as error:
        raise InputError(f"{path}: " + error.message, error.code) from error
    findings = [*read.warnings, *result.warnings]
    if arguments.against:
        findings = [replace(one, message=f"{path}: " + one.message) for one in findings]
    warnings = emit_warnings(findings, strict=arguments.strict, accept=arguments.accept)
    return replace(result, warnings=warnings, notes=(*read.notes, *result.notes))


def _compare(
    a: ClassificationResult, b: ClassificationResult, paths: list[str]
) -> dict[Id, CurveComparison]:
    """Compare the positive class or, without one, each class that has positives and negatives."""
    if not (a.has_scores and b.has_scores):
        raise InputError(f"--against compares curves, and {paths[a.has_scores]} has no scores.")
    sizes = [{row["id"]: row["samples"] for row in model.per_class()} for model in (a, b)]
    if sizes[0] != sizes[1] or (a.n_samples, a.positive) != (b.n_samples, b.positive):
        raise InputError(
            f"{paths[0]} and {paths[1]} differ in their labels or their positive class. "
            "--against needs two models' scores for the same samples."
        )
    mixed = [label for label, size in sizes[0].items() if 0 < size < a.n_samples]
    labels = mixed if a.positive is None else [a.positive]
    return {label: compare_curves(a.curve(label), b.curve(label)) for label in labels}


def summary(result: ClassificationResult) -> Iterator[str]:
    """The default report: overall metrics, averages, the confusion matrix and the notes."""
    metrics, n_classes = result.metrics, len(result.classes)
    classes = pluralize(n_classes, "class", "classes")
    cells = {name: fraction(value) for name, value in metrics.items()}
    overall = ["accuracy", "kappa", "macro_f1", "macro_f1_of_means"]
    overall += [name for name in metrics if name.startswith("top")]
    defined = (name for name in overall if not math.isnan(metrics[name]))
    # Top-k accuracy is 1 for any model if there are at most k classes.
    trivial = {name for name in overall if name[3:].isdigit() and int(name[3:]) >= n_classes}
    remarks = dict.fromkeys(trivial, f"always, with {classes}")
    yield from table(([name, cells[name], remarks.get(name, "")] for name in defined), (0, 2))
    yield ""
    prefixes = {average: f"{average}_" for average in _AVERAGES}
    if result.positive is not None:
        prefixes = {f"class {result.positive}": "", **prefixes}
    rows = [
        [name, *(cells.get(prefix + name, "") for prefix in prefixes.values())]
        for name in _defined_metrics(result)
    ]
    yield from table([["", *prefixes], *rows])
    yield ""
    if result.has_matrix and n_classes <= _MAX_MATRIX_CLASSES:
        yield from _matrix_lines(list(map(str, result.classes)), result.confusion_matrix())
        yield ""
    yield f"{result.task.replace('_', '-')}: {pluralize(result.n_samples, 'sample')}, {classes}"
    yield from map(printable, result.notes)


def _defined_metrics(result: ClassificationResult) -> list[str]:
    """The names of the per-class metrics that are defined for at least one class."""
    return [name for name, values in result.class_metrics.items() if not np.isnan(values).all()]


def _matrix_lines(names: list[str], matrix: Tally) -> list[str]:
    rows = [[name, *(f"{n:,}" for n in row)] for name, row in zip(names, matrix, strict=True)]
    if sum(map(len, names)) > 70:  # too wide for column headings, so number the classes
        rows = [[f"({index}) {row[0]}", *row[1:]] for index, row in enumerate(rows, 1)]
        names = [f"({index})" for index in range(1, len(rows) + 1)]
    return table([["truth \\ prediction", *names], *rows])


def class_table(result: ClassificationResult) -> list[str]:
    """The table that --per-class adds."""
    classes = result.per_class()
    counts = [name for name in ("samples", "tp", "fp", "fn", "tn") if classes[0][name] is not None]
    redundant = ("false_positive_rate", "miss_rate")  # 1 - specificity and 1 - recall
    names = [name for name in _defined_metrics(result) if name not in redundant]
    rows = [
        [row["name"], *(f"{row[n]:,}" for n in counts), *(fraction(row[n]) for n in names)]
        for row in classes
    ]
    return table([["class", *counts, *names], *rows])


def comparison_lines(
    a: ClassificationResult,
    b: ClassificationResult,
    comparisons: dict[Id, CurveComparison],
    paths: list[str],
) -> Iterator[str]:
    """The report that --against adds: both models' metrics, the verdicts and the crossings."""
    names = ["accuracy", "f1", *(name for name in a.class_metrics if "@" in name)]
    names += ["roc_auc", "average_precision"]
    rows = [[name, fraction(a.metrics[name]), fraction(b.metrics[name])] for name in names]
    yield from table([["", f"A: {paths[0]}", f"B: {paths[1]}"], *rows])
    yield ""
    verdicts = {"a_encloses_b": "A encloses B", "b_encloses_a": "B encloses A", "equal": "equal"}
    models = {"a": "A", "b": "B", "neither": "neither"}
    rows = [["class", "ROC and PR curves", "wins at high specificity", "wins at high sensitivity"]]
    for label, found in comparisons.items():
        verdict = verdicts.get(found.verdict) or pluralize(len(found.crossings), "crossing")
        winners = models[found.at_high_specificity], models[found.at_high_sensitivity]
        rows.append([str(label), verdict, *winners])
    yield from table(rows, left=range(4))
    crossings = () if a.positive is None else comparisons[a.positive].crossings
    for point in crossings[:_MAX_CROSSINGS]:
        yield (
            f"{models[point.leader]} takes the lead at sensitivity {point.sensitivity:.4f}, "
            f"specificity {point.specificity:.4f}, precision {point.precision:.4f}"
        )
    if len(crossings) > _MAX_CROSSINGS:
        yield "--json lists every crossing."
