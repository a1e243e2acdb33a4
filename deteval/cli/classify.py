"""``deteval classify``: classification metrics."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

from deteval._data import Id
from deteval._utils.choices import Interpolation
from deteval._utils.display import Block, Table, as_lines
from deteval._utils.errors import InputError, emit_warnings, short_repr
from deteval._utils.outputs import CLASS_TABLE
from deteval._utils.text import fraction
from deteval.classification._columns import ColumnNames
from deteval.classification._comparison import VERDICT_HEADER, CurveComparison, compare_curves
from deteval.classification._evaluation import score_samples
from deteval.classification._files import class_of, read_outputs
from deteval.classification._result import ClassificationResult
from deteval.classification._samples import as_positive_scores, class_index, join
from deteval.cli.class_table import add_output_options
from deteval.cli.output import emit_csv, guard_outputs, write_output

EXAMPLES = """\
  deteval classify predictions.csv
  deteval classify logits.npz --softmax --top-k 1 3 --per-class --plots charts
  deteval classify a.csv --at-specificity 0.95 --json -
  deteval classify a.csv --against b.csv"""
USUAL = """--label-column --prediction-column --score-column --positive --threshold --softmax
--top-k --at-specificity --against --per-class --json --plots"""

# The options that go to `score_samples` unchanged, under the same name.
_OPTIONS = (
    "top_k", "beta", "top_k_thresholds", "at_k", "at_specificity", "at_sensitivity",
    "interpolation", "threads",
)  # fmt: skip
_MAX_CROSSINGS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE",
        help="a CSV (label, with prediction, score or a score column per class) or an .npz",
    )  # fmt: skip
    add = parser.add_argument_group("reading").add_argument
    add("--label-column", metavar="NAME", help="the column of true classes")
    add("--prediction-column", metavar="NAME", help="the column of predicted classes")
    add(
        "--score-column",
        nargs="+",
        default=(),
        metavar="NAME",
        help="the column of the positive class's scores, or one column per class",
    )
    add("--classes", type=class_of, nargs="+", metavar="NAME", help="the classes, in order")
    add(
        "--positive",
        type=class_of,
        metavar="NAME",
        help="the positive one of two classes; default: the larger number, or a word such as yes",
    )
    add(
        "--threshold", type=float, metavar="S",
        help="count a score of S or more as positive; default: 0.5, or 0 for logits",
    )  # fmt: skip
    add(
        "--multi-label",
        action="store_true",
        help="score as multi-label, even if every sample has one label",
    )
    add("--softmax", action="store_true", help="turn logits into probabilities first")
    add = parser.add_argument_group("metrics").add_argument
    add(
        "--top-k",
        type=int,
        nargs="+",
        default=(1, 5),
        metavar="K",
        help="for top-k accuracy; default: 1 5",
    )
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
    add("--against", metavar="FILE", help="compare the curves with those of a second model")
    output = add_output_options(parser)
    output.add_argument("--plots", metavar="DIR", help="draw the matrix and curves as PNG files")


def run(arguments: argparse.Namespace) -> int:
    inputs = [arguments.file, *filter(None, [arguments.against])]
    guard_outputs(arguments, inputs, csv=CLASS_TABLE)
    result, *others = (_score(path, arguments) for path in inputs)
    blocks = list(result._blocks())
    if arguments.per_class:
        blocks += ["", result._class_table()]
    extra: dict[str, Any] = {}
    for other in others:
        comparisons = _compare(result, other, inputs)
        blocks += ["", *_comparison_blocks(result, other, comparisons, inputs)]
        extra["against"] = {
            "metrics": other.to_dict()["metrics"],
            "classes": [{"id": label} | curves.to_dict() for label, curves in comparisons.items()],
        }
    if arguments.csv:
        emit_csv(arguments.csv, result.per_class())
    if arguments.plots:
        from deteval.cli.plots import write_classification_plots

        names = (f"{letter}: {path}" for letter, path in zip("AB", inputs, strict=False))
        models = dict(zip(names, (result, *others), strict=True))
        blocks += ["", write_classification_plots(arguments.plots, models, arguments.overwrite)]
    write_output(
        arguments.json,
        lambda: result.to_dict() | extra,
        [] if arguments.csv == "-" else as_lines(blocks),
    )
    return 0


def _score(path: str, arguments: argparse.Namespace) -> ClassificationResult:
    """Read and evaluate one file, and merge the warnings and notes of both steps."""
    columns = ColumnNames(
        arguments.label_column, arguments.prediction_column, arguments.score_column
    )
    outputs = read_outputs(path, arguments.classes, columns)
    positive = outputs.scored_class if arguments.positive is None else arguments.positive
    try:
        samples = join(
            outputs.labels,
            outputs.predictions,
            outputs.scores,
            classes=outputs.classes,
            positive=positive,
            threshold=arguments.threshold,
            multi_label=arguments.multi_label,
            softmax=arguments.softmax,
        )
        if outputs.scored_class is None:
            samples = as_positive_scores(samples)
        elif class_index(samples.classes, outputs.scored_class, "The header") != samples.positive:
            raise InputError(
                f"It has scores for {short_repr(outputs.scored_class)} only, so "
                f"{short_repr(positive)} cannot be the positive class."
            )
        result = score_samples(samples, **{name: getattr(arguments, name) for name in _OPTIONS})
    except InputError as error:
        raise InputError(f"{path}: " + error.message, error.code) from error
    findings = [*outputs.warnings, *result.warnings]
    if arguments.against:
        findings = [replace(finding, message=f"{path}: " + finding.message) for finding in findings]
    warnings = emit_warnings(findings, strict=arguments.strict, accept=arguments.accept)
    return replace(result, warnings=warnings, notes=(*outputs.notes, *result.notes))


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


def _comparison_blocks(
    a: ClassificationResult,
    b: ClassificationResult,
    comparisons: dict[Id, CurveComparison],
    paths: list[str],
) -> Iterator[Block]:
    """Yield what ``--against`` adds: both models' metrics, the verdicts and the crossings."""
    names = ["accuracy", "f1", *(name for name in a.class_metrics if "@" in name)]
    names += ["roc_auc", "average_precision"]
    rows = [[name, fraction(a.metrics[name]), fraction(b.metrics[name])] for name in names]
    yield Table([["", f"A: {paths[0]}", f"B: {paths[1]}"], *rows])
    yield ""
    rows = [[str(label), *curves._verdict_row()] for label, curves in comparisons.items()]
    yield Table([["class", *VERDICT_HEADER], *rows], left=range(4))
    if a.positive is not None:
        yield from comparisons[a.positive]._crossing_lines(_MAX_CROSSINGS)
        if len(comparisons[a.positive].crossings) > _MAX_CROSSINGS:
            yield "--json lists every crossing."
