"""``deteval compare``: is B better than A."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator, Sequence

from deteval._utils.text import printable
from deteval.analysis.bootstrap import Resampling
from deteval.analysis.comparison import (
    ClassDifference,
    Comparison,
    check_limits,
    compare,
)
from deteval.cli.inputs import require_saved
from deteval.cli.models import evaluate_each
from deteval.cli.options import add_scoring_options, option_files
from deteval.cli.output import add_json_option, emit, protect_inputs, write_output
from deteval.cli.resampling import add_resampling_options, resampling_keywords
from deteval.display import comparison as shown
from deteval.display.blocks import as_lines

EXAMPLES = """\
  deteval compare gt.json old.json new.json
  deteval compare old.deteval new.deteval
  deteval compare gt.json old.json new.json --max-drop 0.005 --markdown comment.md
  deteval compare gt.json old.json new.json --min-score 0.3 --json changes.json"""
_STATUS = {None: 0, "pass": 0, "fail": 1, "inconclusive": 3}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "gt", metavar="GT", help="the ground truth; leave it out if A is a saved result"
    )
    parser.add_argument("a", metavar="A", help="the baseline's detections")
    parser.add_argument("b", metavar="B", nargs="?", help="the candidate's detections")
    add_resampling_options(parser).add_argument(
        "--max-drop", type=float, metavar="D",
        help="a gate on mmAP: exit 0 if the interval of B - A lies wholly at or above -D, "
        "1 if wholly below, else 3",
    )  # fmt: skip
    output = parser.add_argument_group("output")
    output.add_argument(
        "--per-class", action="store_true",
        help=f"list every class, not only the {shown.MAX_CLASSES} that changed most",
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
    if arguments.b is None:
        require_saved(arguments.gt, "B")
        arguments.a, arguments.b = arguments.gt, arguments.a
    inputs = [arguments.gt, arguments.a, arguments.b, *option_files(arguments)]
    protect_inputs(inputs, [arguments.json, arguments.markdown])
    Resampling(**resampling_keywords(arguments))  # a bad flag is refused before any work
    check_limits(arguments.max_drop, arguments.min_score)
    a, b = evaluate_each(arguments, [arguments.a, arguments.b])
    comparison = compare(
        a, b, max_drop=arguments.max_drop, min_score=arguments.min_score, strict=arguments.strict,
        threads=arguments.threads, **resampling_keywords(arguments),
    )  # fmt: skip
    most = None if arguments.per_class else shown.MAX_CLASSES
    if arguments.markdown:
        classes = shown.most_changed(comparison, most)
        emit(arguments.markdown, "\n\n".join(_markdown(comparison, classes, arguments)) + "\n")
    blocks = shown.overview(comparison, most, [f"A: {arguments.a}", f"B: {arguments.b}"])
    lines = () if arguments.markdown == "-" else as_lines(blocks)
    write_output(arguments.json, comparison.to_dict, lines)
    return _STATUS[comparison.gate]


def _markdown(
    comparison: Comparison, classes: Sequence[ClassDifference], arguments: argparse.Namespace
) -> Iterator[str]:
    """Yield the paragraphs of the comment."""
    yield from (f"**{sentence}**" for sentence in shown.opening(comparison))
    yield _markdown_table(shown.score_rows(comparison), left=(0, 5))
    yield shown.changes(comparison)
    for finding in comparison.warnings:
        yield f"> **Warning** `{finding.code}`: {_code(finding.message)}"
    yield "<details><summary>Classes and objects</summary>"
    yield _markdown_table(shown.class_rows(comparison, classes), left=(0, 8), quoted=(0,))
    yield from shown.class_notes(comparison, classes)
    if examples := shown.object_rows(comparison):
        yield _markdown_table(examples, left=(0, 1, 2, 3), quoted=(1, 2))
    yield from map(_code, comparison.notes)
    yield "</details>"
    yield f"A: {_code(arguments.a)}. B: {_code(arguments.b)}. {shown.method(comparison)}."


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
