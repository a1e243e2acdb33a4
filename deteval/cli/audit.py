"""``deteval audit``: rank likely label errors."""

from __future__ import annotations

import argparse
import warnings
from typing import Any

from deteval._analysis.audit.audit import audit
from deteval._analysis.decision_text import SUSPECTS_SHOWN, of_audit
from deteval._io.options import ReadOptions
from deteval._io.read import read
from deteval._utils.display import as_lines
from deteval._utils.errors import InputWarning, emit_warnings
from deteval._utils.outputs import REVIEW_TASK
from deteval._utils.params import check_count
from deteval.cli.models import evaluate_each, model_paths
from deteval.cli.options import add_scoring_options, option_files, scoring_keywords
from deteval.cli.output import add_json_and_overwrite, guard_outputs, write_output
from deteval.protocols import resolve_protocol

EXAMPLES = """\
  deteval audit gt.json dt.json
  deteval audit gt.json a.json b.json --top 200 --export review.xml
  deteval audit gt.json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("gt", metavar="GT", help="the ground truth, or a saved result")
    parser.add_argument(
        "models", metavar="DT", nargs="*",
        help="one model's detections or several; without any, the set is checked and described",
    )  # fmt: skip
    output = parser.add_argument_group("output")
    output.add_argument(
        "--top", type=int, metavar="N",
        help=f"the suspects to print and export; default: {SUSPECTS_SHOWN} printed, all exported",
    )  # fmt: skip
    output.add_argument(
        "--export", metavar="FILE", help="a task for review: .xml for CVAT, .json for Label Studio"
    )
    add_json_and_overwrite(output)
    add_scoring_options(parser)


def run(arguments: argparse.Namespace) -> int:
    paths = list(dict.fromkeys(model_paths(arguments.gt, arguments.models)))
    inputs = [arguments.gt, *paths, *option_files(arguments)]
    guard_outputs(arguments, inputs, export=REVIEW_TASK)
    top = SUSPECTS_SHOWN if arguments.top is None else check_count(arguments.top, "top")
    if paths:
        scored: Any = dict(zip(paths, evaluate_each(arguments, paths), strict=True))
    else:
        given = scoring_keywords(arguments)
        iou_type: Any = resolve_protocol(given["protocol"], arguments.iou_type).iou_type
        options = {name: given[name] for name in ReadOptions.__annotations__}
        with warnings.catch_warnings(action="ignore", category=InputWarning):  # the audit has them
            scored = read(arguments.gt, None, iou_type, scored=False, **options)
    audited = audit(scored, threads=arguments.threads)
    emit_warnings(
        () if paths else audited.warnings, strict=arguments.strict, accept=arguments.accept
    )
    written = []
    if arguments.export:
        audited.export(arguments.export, top=arguments.top, overwrite=arguments.overwrite)
        written = [f"Wrote {arguments.export}."]
    write_output(arguments.json, audited.to_dict, as_lines([*of_audit(audited, top), *written]))
    return 0
