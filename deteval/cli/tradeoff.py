"""``deteval tradeoff``: accuracy against cost."""

from __future__ import annotations

import argparse
import sys
from contextlib import redirect_stdout
from typing import Any

from deteval._detection.pipeline import ScoringOptions
from deteval._models.names import FORMS
from deteval._utils.display import as_lines
from deteval._utils.files import hold_if_pipe
from deteval._utils.outputs import CHART
from deteval.cli.models import named_paths
from deteval.cli.options import add_scoring_options, scoring_keywords
from deteval.cli.output import add_json_and_overwrite, guard_outputs, write_output
from deteval.cli.predict import add_model_options
from deteval.cli.profile import add_timing_options
from deteval.cli.resampling import add_resampling_options, resampling_keywords
from deteval.cost import tradeoff
from deteval.cost._model_runs import labelled_pictures, parse_models, require_writable
from deteval.cost._quantities import COSTS

EXAMPLES = """\
  deteval tradeoff data.yaml ultralytics:a.pt ultralytics:a.onnx -o chart.png
  deteval tradeoff gt.json hf:ours/ my_model.py:build --images val2017
  deteval tradeoff models.csv -o chart.png
  deteval tradeoff models.csv --cost latency --max-latency 20

models.csv, with numbers, saved results, or the JSON of eval and profile:
  model,accuracy,GFLOPs,latency (ms),parameters (M),profile
  small,0.374,8.7,6.1,3.2,
  ours,eval.json,,,,profile.json"""
USUAL = "-o --cost --accuracy --max-latency --max-flops --images --device --save --json"

_BUDGETS = {"flops": "30G", "latency": "20 (milliseconds)", "parameters": "25M", "size": "100MB"}
_OPTIONS = (
    *("accuracy", "cost", *(f"max_{name}" for name in COSTS)),
    *("device", "batch", "input_size", "min_score", "warmup", "runs", "save", "overwrite"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "gt", metavar="GT", help="the ground truth; or alone, a CSV table with one row per model"
    )
    # An optional first model makes the parser take flags between the positional arguments.
    parser.add_argument("model", metavar="MODEL", nargs="?", help=FORMS)
    parser.add_argument("models", metavar="MODEL", nargs="*", default=[], help="further models")
    axes = parser.add_argument_group("axes")
    axes.add_argument(
        "--accuracy", metavar="NAME", help="the column or metric to rank by, such as AP50"
    )
    axes.add_argument(
        "--cost", choices=COSTS, type=str.lower,
        help="the cost to rank by; default: flops, or latency if more models have it",
    )  # fmt: skip
    budget = parser.add_argument_group("budget")
    for name, example in _BUDGETS.items():
        budget.add_argument(f"--max-{name}", metavar="LIMIT", help=f"the budget, such as {example}")
    output = parser.add_argument_group("output")
    output.add_argument("-o", "--output", metavar="FILE", help="draw the chart: .png, .svg or .pdf")
    output.add_argument(
        "--save", metavar="DIR", help="keep each model's saved result, and a table of them all"
    )
    add_json_and_overwrite(output)
    add_model_options(parser)
    add_timing_options(parser)
    add_resampling_options(parser)
    add_scoring_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.model is not None:
        arguments.models = [arguments.model, *arguments.models]
    keywords = scoring_keywords(arguments)
    source = hold_if_pipe(arguments.gt) if arguments.models else arguments.gt
    if arguments.models:
        _check_outputs(arguments, source, keywords)
    keywords |= resampling_keywords(arguments)
    keywords |= {name: getattr(arguments, name) for name in _OPTIONS}
    with redirect_stdout(sys.stderr):  # keep anything that a model prints out of the JSON
        result = tradeoff(source, arguments.models, **keywords)
    guard_outputs(arguments, [source, *result.sources], output=CHART)
    # The figures come first: they may have taken hours, and a chart may have nothing to show.
    write_output(arguments.json, result.to_dict, as_lines(result._blocks()))
    if arguments.output:
        from deteval.plots._style import save_figure
        from deteval.plots._tradeoff import plot_tradeoff

        save_figure(plot_tradeoff(result).figure, arguments.output)
    return 0


def _check_outputs(arguments: argparse.Namespace, source: str, keywords: dict[str, Any]) -> None:
    """Raise, before any model runs, whatever writing the chart or the JSON would raise."""
    if chart := arguments.output:
        from deteval.plots._style import chart_suffix

        chart_suffix(chart)
    models = parse_models(arguments.models).values()
    inputs = [source, *named_paths(arguments), *(name.path for name in models)]
    if arguments.overwrite:  # without it, no picture can be replaced anyway
        inputs += labelled_pictures(source, ScoringOptions.parse(**keywords)).paths.values()
    guard_outputs(arguments, inputs, output=CHART)
    for path in (chart, arguments.json):
        if path and path != "-":
            require_writable(path)
