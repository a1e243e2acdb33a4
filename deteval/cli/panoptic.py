"""``deteval panoptic``: PQ, SQ and RQ."""

from __future__ import annotations

import argparse

from deteval._utils.outputs import CLASS_TABLE
from deteval.cli.class_table import add_output_options, print_result
from deteval.cli.options import add_boundary_ratio
from deteval.cli.output import guard_outputs
from deteval.panoptic import evaluate

EXAMPLES = """\
  deteval panoptic panoptic_gt.json panoptic_dt.json --per-class
  deteval panoptic panoptic_gt.json panoptic_dt.json --boundary --json -"""
USUAL = "--gt-folder --dt-folder --boundary --per-class --json --csv"
_KEYWORDS = ("gt_folder", "dt_folder", "boundary", "boundary_ratio", "strict", "accept", "threads")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("gt", metavar="GT", help="the ground truth, as COCO's panoptic JSON")
    parser.add_argument("dt", metavar="DT", help="the predictions, likewise")
    reading = parser.add_argument_group("reading")
    for side in ("gt", "dt"):
        reading.add_argument(
            f"--{side}-folder",
            metavar="DIR",
            help=f"the PNGs; default: {side.upper()} without .json",
        )
    rules = parser.add_argument_group("rules")
    rules.add_argument("--boundary", action="store_true", help="give boundary PQ")
    add_boundary_ratio(rules)
    add_output_options(parser)


def run(arguments: argparse.Namespace) -> int:
    inputs = [arguments.gt, arguments.dt, arguments.gt_folder, arguments.dt_folder]
    inputs += [path.removesuffix(".json") for path in inputs[:2]]
    guard_outputs(arguments, inputs, csv=CLASS_TABLE)
    keywords = {name: getattr(arguments, name) for name in _KEYWORDS}
    return print_result(evaluate(arguments.gt, arguments.dt, **keywords), arguments, "PQ")
