"""``deteval tune``: choose suppression, calibration and thresholds."""

from __future__ import annotations

import argparse

from deteval._analysis.tuning.tune import tune
from deteval._utils.display import as_lines
from deteval._utils.outputs import SETTINGS
from deteval.cli.inputs import add_inputs, complete_inputs, deployed_result_of
from deteval.cli.options import add_scoring_options, option_files
from deteval.cli.output import add_json_and_overwrite, guard_outputs, write_output
from deteval.cli.resampling import add_group_by_option
from deteval.cli.thresholds import add_goal_options

EXAMPLES = """\
  deteval tune gt.json raw.json -o settings.json
  deteval tune gt.json raw.json -o settings.json --precision 0.9"""
USUAL = "-o --precision --recall --suppress --calibrate --held-out --json"
_KEYWORDS = (
    "precision", "recall", "beta", "by_bound", "suppress", "calibrate", "held_out", "confidence",
    "seed", "group_by", "strict", "accept", "threads",
)  # fmt: skip


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    add_goal_options(parser)
    steps = parser.add_argument_group("steps")
    steps.add_argument(
        "--suppress", choices=("auto", "class", "all", "none"), default="auto",
        help="remove overlaps within each class, or across all; default: auto, the better one",
    )  # fmt: skip
    steps.add_argument(
        "--calibrate", choices=("iou", "precision", "none"), default="iou",
        help="what a score should predict; default: iou",
    )  # fmt: skip
    group = parser.add_argument_group("uncertainty")
    group.add_argument(
        "--held-out", type=float, default=0.5, metavar="SHARE",
        help="the share of images to test on; default: 0.5",
    )  # fmt: skip
    group.add_argument(
        "--confidence",
        type=float,
        default=0.95,
        metavar="C",
        help="the confidence level; default: 0.95",
    )
    group.add_argument(
        "--seed", type=int, default=0, metavar="N", help="the random seed; default: 0"
    )
    add_group_by_option(group)
    output = parser.add_argument_group("output")
    output.add_argument(
        "-o", "--output", metavar="SETTINGS", help="write the settings, for deteval apply"
    )
    add_json_and_overwrite(output)
    add_scoring_options(parser)


def run(arguments: argparse.Namespace) -> int:
    complete_inputs(arguments)
    inputs = [arguments.gt, arguments.dt, *option_files(arguments)]
    guard_outputs(arguments, inputs, output=SETTINGS)
    result = deployed_result_of(arguments)
    tuning = tune(result, **{name: getattr(arguments, name) for name in _KEYWORDS})
    last = "To keep the settings, pass -o FILE."
    if arguments.output:
        tuning.save(arguments.output, overwrite=arguments.overwrite)
        last = f"Wrote {arguments.output}, for deteval apply."
    write_output(arguments.json, tuning.to_dict, as_lines([*tuning._blocks(), last]))
    return 0 if tuning.is_reached else 1
