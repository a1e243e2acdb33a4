"""``deteval explain``: why protocols differ."""

from __future__ import annotations

import argparse
from collections.abc import Iterator

from deteval._analysis.explanation.explain import Explanation, explain
from deteval._utils.text import fraction, printable, table
from deteval.cli.inputs import add_inputs, complete_inputs, keywords_for
from deteval.cli.options import add_scoring_options, option_files
from deteval.cli.output import add_json_and_overwrite, guard_outputs, write_output

EXAMPLES = """\
  deteval explain gt.json dt.json
  deteval explain gt.json dt.json --against voc07
  deteval explain labels/ predictions.json --against ultralytics-8.3.0"""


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
    write_output(arguments.json, explanation.to_dict, _lines(explanation))
    return 0


def _lines(explanation: Explanation) -> Iterator[str]:
    scores = [
        [item.name, item.iou_type, fraction(item.map50), fraction(item.headline)]
        for item in explanation.scores
    ]
    yield from table([["protocol", "geometry", "mAP@0.5", "headline"], *scores], left=(0, 1))
    yield "The headline is the mean over the protocol's own IoU thresholds."
    for name, reason in explanation.not_applicable.items():
        yield printable(f"Not {name}: {str(reason).removesuffix('.')}.")
    yield from map(printable, explanation.notes)
    yield ""
    if explanation.against is None or explanation.end is None:
        yield "To see which rules make a difference, add --against and one of these protocols."
        return
    gap = explanation.end - explanation.start
    first = [explanation.protocol.name, "", fraction(explanation.start), ""]
    steps = [
        [f"  {step.rule}", f"{step.delta:+.4f}", fraction(step.value), step.change]
        for step in explanation.steps
    ]
    last = [explanation.against.name, f"{gap:+.4f}", fraction(explanation.end), ""]
    yield from table([["rule", "adds", "mAP@0.5", ""], first, *steps, last], left=(0, 3))
    yield "The steps sum to the gap. Rules interact, so the split depends on their order."
