"""``deteval tradeoff``: accuracy against cost."""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterator

from deteval._utils.outputs import CHART
from deteval._utils.text import fraction, printable, table
from deteval.cli.output import add_json_and_overwrite, guard_outputs, write_output
from deteval.cost import Tradeoff, tradeoff
from deteval.cost._quantities import COSTS, describe_limits

EXAMPLES = """\
  deteval tradeoff models.csv -o chart.png
  deteval tradeoff models.csv --cost latency --max-latency 20 --max-size 100MB
  deteval tradeoff models.csv --accuracy AP50 --max-flops 30G --json -

models.csv, with numbers or with the JSON of eval, classify and profile:
  model,accuracy,GFLOPs,latency (ms),parameters (M),profile
  small,0.374,8.7,6.1,3.2,
  ours,eval.json,,,,profile.json"""

_BUDGETS = {"flops": "30G", "latency": "20 (milliseconds)", "parameters": "25M", "size": "100MB"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a CSV table with one row per model")
    axes = parser.add_argument_group("axes")
    axes.add_argument(
        "--accuracy", metavar="NAME", help="a column, or a metric of the JSON files: AP50, top5"
    )
    axes.add_argument(
        "--cost", choices=COSTS, type=str.lower,
        help="default: flops, or latency if more models have that",
    )  # fmt: skip
    budget = parser.add_argument_group("budget")
    for name, example in _BUDGETS.items():
        budget.add_argument(f"--max-{name}", metavar="LIMIT", help=f"such as {example}")
    output = parser.add_argument_group("output")
    output.add_argument("-o", "--output", metavar="FILE", help="draw the chart: .png, .svg or .pdf")
    add_json_and_overwrite(output)


def run(arguments: argparse.Namespace) -> int:
    options = ("accuracy", "cost", *(f"max_{name}" for name in COSTS))
    result = tradeoff(arguments.file, **{name: getattr(arguments, name) for name in options})
    guard_outputs(arguments, [arguments.file, *result.sources], output=CHART)
    if arguments.output:
        from deteval.plots._tradeoff import save_tradeoff

        save_tradeoff(result, arguments.output)
    write_output(arguments.json, result.to_dict, summary(result))
    return 0


def summary(result: Tradeoff) -> Iterator[str]:
    known = {n: q for n, q in COSTS.items() if any(model.cost(n) > 0 for model in result.models)}
    rows = [["rank", "model", result.metric, *(q.title for q in known.values()), "", ""]]
    best = result.best
    for rank, model in enumerate(result.models, 1):
        verdict = "" if model.within_budget else "out of budget"
        if any(math.isnan(model.cost(name)) for name in result.budget):
            verdict = "cost unknown"
        if model is best:
            verdict = "best within budget"
        rows.append([
            "" if math.isnan(model.accuracy) else str(rank), model.name, fraction(model.accuracy),
            *(q.text(model.cost(n)) if model.cost(n) > 0 else "n/a" for n, q in known.items()),
            "*" if model.on_frontier else "", verdict if result.budget else "",
        ])  # fmt: skip
    yield from table(rows, left=(1, len(rows[0]) - 1))
    yield ""
    cost_title = COSTS[result.cost].title
    yield printable(f"* No other model beats it on both {result.metric} and {cost_title}.")
    if limits := " and ".join(describe_limits(result.budget)):
        yield printable(
            f"Best within {limits}: {best.name}." if best else f"No model is within {limits}."
        )
