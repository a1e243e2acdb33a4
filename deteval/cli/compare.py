"""``deteval compare``: is B better than A."""

from __future__ import annotations

import argparse
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

from deteval._utils import parallel
from deteval.analysis.bootstrap import MIN_IMAGES_OF_CLASS, Resampling
from deteval.analysis.comparison import (
    ClassDifference,
    Comparison,
    Difference,
    check_limits,
    compare,
)
from deteval.cli.options import add_scoring_options, option_files, scoring_keywords
from deteval.cli.output import add_json_option, emit, protect_inputs, write_output
from deteval.cli.resampling import add_resampling_options, resampling_keywords, span
from deteval.cli.terminal import fraction, printable, table
from deteval.errors import Finding, Hint, InputWarning, emit_warnings, pluralize
from deteval.evaluation import evaluate
from deteval.formats.detect import read_source
from deteval.formats.options import SourceOptions
from deteval.protocols import resolve_protocol
from deteval.result import DetectionResult

EXAMPLES = """\
  deteval compare gt.json old.json new.json
  deteval compare gt.json old.json new.json --max-drop 0.005 --markdown comment.md
  deteval compare gt.json old.json new.json --min-score 0.3 --json changes.json"""
_STATUS = {None: 0, "pass": 0, "fail": 1, "inconclusive": 3}
_MAX_CLASSES = 20
_MAX_OBJECTS = 5
_FLAG_IS_SHARED = (
    " Here that flag would apply to both models: pass it to deteval convert for this file alone, "
    "and compare the result."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("gt", metavar="GT", help="the ground truth")
    parser.add_argument("a", metavar="A", help="the baseline's detections")
    parser.add_argument("b", metavar="B", help="the candidate's detections")
    add_resampling_options(parser).add_argument(
        "--max-drop", type=float, metavar="D",
        help="a gate on mmAP: exit 0 if the interval of B - A lies wholly at or above -D, "
        "1 if wholly below, else 3",
    )  # fmt: skip
    output = parser.add_argument_group("output")
    output.add_argument(
        "--per-class", action="store_true",
        help=f"list every class, not only the {_MAX_CLASSES} that changed most",
    )  # fmt: skip
    output.add_argument(
        "--min-score", type=float, metavar="S",
        help="the score that it takes to find an object, for those newly found and lost",
    )  # fmt: skip
    output.add_argument(
        "--markdown", nargs="?", const="-", metavar="FILE",
        help="write a comment for a pull request; without FILE, print only that",
    )  # fmt: skip
    add_json_option(output)
    add_scoring_options(parser)


def run(arguments: argparse.Namespace) -> int:
    inputs = [arguments.gt, arguments.a, arguments.b, *option_files(arguments)]
    protect_inputs(inputs, [arguments.json, arguments.markdown])
    Resampling(**resampling_keywords(arguments))  # a bad flag is refused before any work
    check_limits(arguments.max_drop, arguments.min_score)
    a, b = evaluate_each(arguments, [arguments.a, arguments.b])
    comparison = compare(
        a, b, max_drop=arguments.max_drop, min_score=arguments.min_score, strict=arguments.strict,
        threads=arguments.threads, **resampling_keywords(arguments),
    )  # fmt: skip
    classes = _most_changed(comparison, None if arguments.per_class else _MAX_CLASSES)
    if arguments.markdown:
        emit(arguments.markdown, "\n\n".join(_markdown(comparison, classes, arguments)) + "\n")
    lines = () if arguments.markdown == "-" else _text(comparison, classes, arguments)
    write_output(arguments.json, comparison.to_dict, lines)
    return _STATUS[comparison.gate]


def evaluate_each(arguments: argparse.Namespace, paths: Sequence[str]) -> list[DetectionResult]:
    """Score each model. A warning that they share, as of the ground truth, is given once."""
    keywords = scoring_keywords(arguments)
    protocol = resolve_protocol(arguments.protocol, arguments.iou_type, rules=keywords["rules"])
    with parallel.using(arguments.threads), warnings.catch_warnings():
        warnings.simplefilter("ignore", InputWarning)
        truth = read_source(
            arguments.gt,
            SourceOptions.of("gt", protocol.iou_type, keywords, arguments.drop_invalid),
        )
        keywords |= {"gt_box_format": None}  # the reader has applied it
        results = [evaluate(truth, path, **keywords) for path in paths]
    results = _with_advice_for_one(results)
    emit_warnings(dict.fromkeys(finding for result in results for finding in result.warnings))
    return results


def _with_advice_for_one(results: Sequence[DetectionResult]) -> list[DetectionResult]:
    """A flag applies to every model's file, so one that suits only some of them is no remedy."""

    def flags(findings: Sequence[Finding]) -> set[Hint]:
        hints = (hint for finding in findings for hint in finding.hints)
        return {hint for hint in hints if hint.option.startswith("dt_")}

    shared = set.intersection(*(flags(result.warnings) for result in results))

    def amended(finding: Finding) -> Finding:
        if flags([finding]) <= shared:
            return finding
        return replace(finding, message=finding.message + _FLAG_IS_SHARED)

    return [replace(result, warnings=tuple(map(amended, result.warnings))) for result in results]


def _text(
    comparison: Comparison, classes: Sequence[ClassDifference], arguments: argparse.Namespace
) -> Iterator[str]:
    yield from (*_opening(comparison), "")
    yield from (*table(_score_rows(comparison), left=(0, 5)), "")
    yield from table(_class_rows(comparison, classes), left=(0, 8))
    yield from (*_class_notes(comparison, classes), "", _changes(comparison))
    if examples := _object_rows(comparison):
        yield from table(examples, left=(0, 1, 2, 3))
    yield from ("", f"A: {printable(arguments.a)}", f"B: {printable(arguments.b)}")
    yield from map(printable, (_method(comparison), *comparison.notes))


def _markdown(
    comparison: Comparison, classes: Sequence[ClassDifference], arguments: argparse.Namespace
) -> Iterator[str]:
    """Yield the paragraphs of the comment."""
    yield from (f"**{sentence}**" for sentence in _opening(comparison))
    yield _markdown_table(_score_rows(comparison), left=(0, 5))
    yield _changes(comparison)
    for finding in comparison.warnings:
        yield f"> **Warning** `{finding.code}`: {_code(finding.message)}"
    yield "<details><summary>Classes and objects</summary>"
    yield _markdown_table(_class_rows(comparison, classes), left=(0, 8), quoted=(0,))
    yield from _class_notes(comparison, classes)
    if examples := _object_rows(comparison):
        yield _markdown_table(examples, left=(0, 1, 2, 3), quoted=(1, 2))
    yield from map(_code, comparison.notes)
    yield "</details>"
    yield f"A: {_code(arguments.a)}. B: {_code(arguments.b)}. {_method(comparison)}."


def _opening(comparison: Comparison) -> Iterator[str]:
    yield comparison.conclusion
    if comparison.gate:
        drop = f"{comparison.max_drop:g}"
        yield {
            "pass": f"Gate passed: B loses no more than {drop}.",
            "fail": f"Gate failed: B loses more than {drop}.",
            "inconclusive": f"Gate inconclusive: B may or may not lose more than {drop}. "
            "More images would narrow the interval.",
        }[comparison.gate]


def _cells(item: Difference) -> list[str]:
    delta = "n/a" if math.isnan(item.delta) else f"{item.delta:+.4f}"
    return [fraction(item.a), fraction(item.b), delta, span(item.interval, "+.4f")]


def _flag(item: Difference) -> str:
    return item.verdict if item.verdict in ("better", "worse") else ""


def _headings(comparison: Comparison) -> list[str]:
    return ["A", "B", "B - A", f"{comparison.resampling.level} interval"]


def _score_rows(comparison: Comparison) -> list[list[str]]:
    scores = {"mmAP": comparison.mmap}
    if comparison.a.protocol.find_threshold(0.5) is not None:
        scores["mAP@0.5"] = comparison.map50
    rows = [[name, *_cells(item), _flag(item)] for name, item in scores.items()]
    return [["", *_headings(comparison), ""], *rows]


def _most_changed(comparison: Comparison, most: int | None) -> list[ClassDifference]:
    """From the worst loss to the best gain. Clear changes are chosen before large ones."""
    by_weight = sorted(
        comparison.classes, key=lambda item: (not _flag(item.ap), -abs(item.ap.delta))
    )
    return sorted(by_weight[:most], key=lambda item: item.ap.delta)


def _class_rows(comparison: Comparison, classes: Sequence[ClassDifference]) -> list[list[str]]:
    rows = [
        [
            item.name, f"{item.objects:,}", *_cells(item.ap),
            f"{item.newly_found:,}", f"{item.newly_lost:,}", _flag(item.ap),
        ]
        for item in classes
    ]  # fmt: skip
    return [["class", "objects", *_headings(comparison), "found", "lost", ""], *rows]


def _class_notes(comparison: Comparison, classes: Sequence[ClassDifference]) -> Iterator[str]:
    if len(classes) < len(comparison.classes):
        yield f"These {len(classes)} of {len(comparison.classes):,} changed most: see --per-class."
    if any(math.isnan(item.ap.interval.low) for item in classes):
        yield f"A class on fewer than {MIN_IMAGES_OF_CLASS} images gets no interval."
    if len(classes) > 1 and any(_flag(item.ap) for item in classes):
        chance = f"{(1 - comparison.resampling.confidence) * 100:g}%"
        yield f"By chance alone, about {chance} of unchanged classes are marked better or worse."


def _changes(comparison: Comparison) -> str:
    score = "any score" if comparison.min_score is None else f"scores from {comparison.min_score:g}"
    return (
        f"B newly finds {pluralize(len(comparison.newly_found), 'object')} and newly loses "
        f"{len(comparison.newly_lost):,}, at IoU {comparison.iou:g} with {score}."
    )


def _object_rows(comparison: Comparison) -> list[list[str]]:
    rows = [
        [
            change, str(item["file_name"] or item["image_id"]), item["class"],
            " ".join("n/a" if side is None else f"{side:.5g}" for side in item["bbox"]),
            f"{item['score']:.3f}",
        ]
        for change, objects in (("lost", comparison.newly_lost), ("found", comparison.newly_found))
        for item in objects.to_list()[:_MAX_OBJECTS]
    ]  # fmt: skip
    return rows and [["most confident", "image", "class", "x y width height", "score"], *rows]


def _method(comparison: Comparison) -> str:
    protocol, settings = comparison.a.protocol, comparison.resampling
    return (
        f"{protocol.name} protocol, {protocol.iou_type}: {settings.resamples:,} paired resamples "
        f"of {pluralize(comparison.n_images, 'image')}, seed {settings.seed}"
    )


def _markdown_table(rows: list[list[str]], left: Sequence[int], quoted: Sequence[int] = ()) -> str:
    header, *body = rows
    rule = [":--" if column in left else "--:" for column in range(len(header))]
    cells = (
        [_code(cell).replace("|", r"\|") if at in quoted else cell for at, cell in enumerate(row)]
        for row in body
    )
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *cells))


def _code(text: str) -> str:
    """A user's text as a code span: the one place where a forge makes no link or mention of it."""
    text = printable(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"
