"""``deteval explain``: why protocols differ."""

from __future__ import annotations

import argparse

from deteval._api.analyses import explain
from deteval._utils.display import as_lines
from deteval.cli.inputs import add_inputs, complete_inputs, keywords_for
from deteval.cli.options import add_scoring_options, option_files
from deteval.cli.output import add_json_and_overwrite, guard_outputs, write_output

EXAMPLES = """\
  deteval explain gt.json dt.json
  deteval explain gt.json dt.json --against voc07
  deteval explain data.yaml labels/ --against ultralytics-8.3.0"""
USUAL = "--against --protocol --iou-type --images --json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument(
        "--against", metavar="PROTOCOL", help="walk from --protocol to this one, a rule at a time"
    )
    add_json_and_overwrite(parser)
    add_scoring_options(parser)


def run(arguments: argparse.Namespace) -> int:
    complete_inputs(arguments)
    guard_outputs(arguments, [arguments.gt, arguments.dt, *option_files(arguments)])
    keywords = keywords_for(arguments.gt, arguments)
    explanation = explain(arguments.gt, arguments.dt, against=arguments.against, **keywords)
    write_output(arguments.json, explanation.to_dict, as_lines(explanation._blocks()))
    return 0
