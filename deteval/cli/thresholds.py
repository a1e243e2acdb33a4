"""``deteval thresholds``: choose score thresholds."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import Any

from deteval._analysis.operating_points import Goal
from deteval._analysis.score_text import footer_lines
from deteval._analysis.thresholds import Thresholds, describe, thresholds
from deteval._utils import parallel
from deteval._utils.text import amount, fraction, pluralize, table
from deteval.cli.inputs import add_inputs, complete_inputs, deployed_result_of
from deteval.cli.options import add_scoring_options, option_files
from deteval.cli.output import add_json_and_overwrite, guard_outputs, write_output

EXAMPLES = """\
  deteval thresholds gt.json dt.json
  deteval thresholds gt.json dt.json --precision 0.9 --by-bound
  deteval thresholds gt.json dt.json --recall 0.8 --iou 0.3 --json thresholds.json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    add_goal_options(parser)
    group = parser.add_argument_group("uncertainty")
    group.add_argument("--confidence", type=float, default=0.95, metavar="C", help="default: 0.95")
    group.add_argument(
        "--folds", type=int, default=5, metavar="N", help="of the cross-validation; default: 5"
    )
    group.add_argument("--seed", type=int, default=0, metavar="N", help="of the folds; default: 0")
    add_json_and_overwrite(parser.add_argument_group("output"))
    add_scoring_options(parser)


def add_goal_options(parser: argparse.ArgumentParser) -> None:
    goal = parser.add_argument_group("goal", "By default, the best F1 at IoU 0.5.")
    goal.add_argument(
        "--precision", type=float, metavar="P", help="the most recall at this precision"
    )
    goal.add_argument("--recall", type=float, metavar="R", help="the best precision at this recall")
    goal.add_argument(
        "--beta", type=float, default=1.0, metavar="B", help="of F-beta; 2 favours recall"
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
        keywords = {name: getattr(arguments, name) for name in (*names, "accept")}
        chosen = thresholds(result, **keywords)
    write_output(arguments.json, chosen.to_dict, [*_lines(chosen), "", *footer_lines(result)])
    return 0


def _lines(chosen: Thresholds) -> Iterator[str]:
    goal = chosen.goal
    yield f"Thresholds for {describe(goal)}, at IoU {chosen.iou:g}"
    yield "Keep a detection if its score is at or above the threshold."
    overall, classes = chosen.overall.rows()[0] | {"name": "one for all"}, chosen.per_class()
    listed = [row for row in classes if row["status"] != "no-objects"]
    header = [
        "class", "threshold", "TP", "FP", "FN", "precision", "bound", "held out",
        "recall", "bound", "held out", f"F{goal.beta:g}",
    ]  # fmt: skip
    rows = [overall, *listed]
    lines = table([header, *map(_cells, rows)])
    for at, row in enumerate(rows, 1):
        if row["printed"] is None:
            lines[at] += f"  {_why_none(row, goal)}"
    yield from ("", *lines[:2], "", *lines[2:], "")
    if len(listed) < len(classes):
        without = pluralize(len(classes) - len(listed), "class", "classes")
        yield f"No threshold can be chosen for {without} without objects."
    yield f"bound: the {goal.confidence * 100:g}% lower confidence bound, from the counts."
    if chosen.folds:
        yield (
            f"held out: on images that the threshold was not chosen on ({chosen.folds} folds, "
            f"seed {chosen.seed}). Cautious on small sets."
        )
    for name, minimum in (("precision", goal.precision), ("recall", goal.recall)):
        bounds = [row[f"{name}_bound"] for row in listed if row["printed"]]
        if minimum and (n_uncertain := sum(bound < minimum for bound in bounds)):
            yield (
                f"For {pluralize(n_uncertain, 'class', 'classes')}, the counts do not show that "
                f"{name} is at least {minimum:g}. --by-bound requires that they do."
            )


def _cells(row: dict[str, Any]) -> list[str]:
    """Format one row of the table."""
    if row["printed"] is None:
        return [row["name"], "none", *[""] * 10]
    cells = [row["name"], row["printed"], *(amount(row[name]) for name in ("tp", "fp", "fn"))]
    for name in ("precision", "recall"):
        ratios = row[name], row[f"{name}_bound"], row["held_out"][name]
        cells += [fraction(value, 3) for value in ratios]
    return [*cells, fraction(row["f_beta"], 3)]


def _why_none(row: dict[str, Any], goal: Goal) -> str:
    """Explain why a row has no threshold."""
    if row["status"] == "no-objects":
        return "no objects"
    for name, minimum in (("precision", goal.precision), ("recall", goal.recall)):
        if minimum is not None and (best := row[f"highest_{name}"]) < minimum:
            peak = f"{best:.3f}" if round(best, 3) < minimum else str(best)
            return f"out of reach: {name}{' bound' * goal.by_bound} peaks at {peak}"
    return "out of reach: not both at once" if row["highest_recall"] else "no true positive"
