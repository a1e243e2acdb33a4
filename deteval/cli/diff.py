"""``deteval diff``: compare two sets of boxes without ground truth."""

from __future__ import annotations

import argparse
from typing import get_args

from deteval._analysis.diff.diff import DEFAULT_SCORE, diff
from deteval._analysis.diff.result import MAX_CLASSES
from deteval._utils.choices import IouType
from deteval._utils.display import as_lines
from deteval.cli.options import (
    add_reading_options,
    add_running_options,
    option_files,
    parse_rule,
    reading_keywords,
)
from deteval.cli.output import add_json_and_overwrite, guard_outputs, write_output

EXAMPLES = """\
  deteval diff model.json int8.json
  deteval diff model.json int8.json --score 0.4 --min-kept 0.98 --json diff.json
  deteval diff first_labels.xml second_labels.json --iou 0.75"""
USUAL = "--score --iou --min-kept --iou-type --images --per-class --json"
_KEYWORDS = ("iou_type", "score", "iou", "min_kept", "sigmas", "drop_invalid", "strict", "accept")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="detections or labels; --gt-* flags apply to them")
    parser.add_argument("b", metavar="B", help="what is compared with A; --dt-* flags apply to it")
    rules = parser.add_argument_group("rules")
    rules.add_argument(
        "--score",
        type=float,
        metavar="S",
        help=f"count boxes with a score of S or more; default: {DEFAULT_SCORE}",
    )
    rules.add_argument(
        "--iou", type=float, default=0.5, metavar="T", help="the lowest IoU of a pair; default: 0.5"
    )
    rules.add_argument(
        "--min-kept",
        type=float,
        metavar="K",
        help="a gate: exit 1 unless B has at least this share of A's boxes",
    )
    rules.add_argument(
        "--iou-type", choices=get_args(IouType), help="the geometry that is compared"
    )
    rules.add_argument(
        "--sigmas", type=float, nargs="+", metavar="S", help="the tolerance of each keypoint"
    )
    rules.add_argument(
        "--rule",
        type=parse_rule,
        action="append",
        metavar="NAME=VALUE",
        help="class_agnostic=true, or a rule of the geometry's overlap; may be repeated",
    )
    output = parser.add_argument_group("output")
    output.add_argument(
        "--per-class",
        action="store_true",
        help=f"list every class, not only the {MAX_CLASSES} that differ most",
    )
    add_json_and_overwrite(output)
    add_reading_options(parser)
    add_running_options(parser).add_argument(
        "--drop-invalid", action="store_true", help="leave out and count rows that are invalid"
    )


def run(arguments: argparse.Namespace) -> int:
    guard_outputs(arguments, [arguments.a, arguments.b, *option_files(arguments)])
    keywords = {name: getattr(arguments, name) for name in (*_KEYWORDS, "threads")}
    keywords |= reading_keywords(arguments)
    result = diff(arguments.a, arguments.b, rules=dict(arguments.rule or ()), **keywords)
    blocks = result._blocks(None if arguments.per_class else MAX_CLASSES)
    write_output(arguments.json, result.to_dict, as_lines(blocks))
    return 1 if result.gate == "fail" else 0
