"""``deteval thresholds``: choose score thresholds."""

from __future__ import annotations

import argparse

from deteval._analysis.thresholds import thresholds
from deteval._utils import parallel
from deteval._utils.display import as_lines
from deteval.cli.inputs import add_inputs, complete_inputs, deployed_result_of
from deteval.cli.options import add_scoring_options, option_files
from deteval.cli.output import add_json_and_overwrite, guard_outputs, write_output
from deteval.cli.resampling import add_group_by_option

EXAMPLES = """\
  deteval thresholds gt.json dt.json
  deteval thresholds gt.json dt.json --precision 0.8 --by-bound
  deteval thresholds gt.json dt.json --recall 0.6 --iou 0.3 --json -"""
USUAL = "--precision --recall --beta --by-bound --iou --classes --json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    add_goal_options(parser)
    group = parser.add_argument_group("uncertainty")
    group.add_argument(
        "--confidence",
        type=float,
        default=0.95,
        metavar="C",
        help="the confidence level; default: 0.95",
    )
    group.add_argument(
        "--folds", type=int, default=5, metavar="N", help="cross-validation folds; default: 5"
    )
    group.add_argument(
        "--seed", type=int, default=0, metavar="N", help="the random seed; default: 0"
    )
    add_group_by_option(group)
    add_json_and_overwrite(parser.add_argument_group("output"))
    add_scoring_options(parser)


def add_goal_options(parser: argparse.ArgumentParser) -> None:
    goal = parser.add_argument_group(
        "goal", "By default, the best F1 at IoU 0.5. Out of reach, the exit status is 1."
    )
    goal.add_argument(
        "--precision", type=float, metavar="P", help="aim at the best recall with this precision"
    )
    goal.add_argument(
        "--recall", type=float, metavar="R", help="aim at the best precision with this recall"
    )
    goal.add_argument(
        "--beta",
        type=float,
        default=1.0,
        metavar="B",
        help="aim at the best F-beta; 2 favours recall; default: 1",
    )
    goal.add_argument(
        "--by-bound", action="store_true", help="the lower confidence bound must reach P or R"
    )


def run(arguments: argparse.Namespace) -> int:
    complete_inputs(arguments)
    guard_outputs(arguments, [arguments.gt, arguments.dt, *option_files(arguments)])
    result = deployed_result_of(arguments)
    names = ("precision", "recall", "beta", "by_bound", "confidence", "folds", "seed", "strict")
    with parallel.using(arguments.threads):
        keywords = {name: getattr(arguments, name) for name in (*names, "group_by", "accept")}
        chosen = thresholds(result, **keywords)
    write_output(arguments.json, chosen.to_dict, as_lines(chosen._blocks()))
    return 0 if chosen.is_reached else 1
