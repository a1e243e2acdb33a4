"""``deteval tradeoff``: accuracy against cost."""

from __future__ import annotations

import argparse

from deteval._utils.display import as_lines
from deteval._utils.outputs import CHART
from deteval.cli.output import add_json_and_overwrite, guard_outputs, write_output
from deteval.cost import tradeoff
from deteval.cost._quantities import COSTS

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
        from deteval.plots._style import save_figure
        from deteval.plots._tradeoff import plot_tradeoff

        save_figure(plot_tradeoff(result).figure, arguments.output)
    write_output(arguments.json, result.to_dict, as_lines(result._blocks()))
    return 0
