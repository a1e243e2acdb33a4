"""``deteval audit``: rank likely label errors."""

from __future__ import annotations

import argparse
from dataclasses import replace
from typing import Any

import numpy as np

from deteval._analysis.audit.audit import SUSPECTS_SHOWN, audit
from deteval._data import Annotations
from deteval._io.join.sizes import find_sizes
from deteval._io.options import ReadKeywords, ReadOptions
from deteval._io.read import read_alone
from deteval._utils.display import as_lines
from deteval._utils.errors import Log, emit_warnings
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
        scored = _read_labels(arguments)
    audited = audit(scored, threads=arguments.threads)
    emit_warnings(
        () if paths else audited.warnings, strict=arguments.strict, accept=arguments.accept
    )
    written = []
    if arguments.export:
        audited.export(arguments.export, top=arguments.top, overwrite=arguments.overwrite)
        written = [f"Wrote {arguments.export}."]
    write_output(arguments.json, audited.to_dict, as_lines([*audited._blocks(top), *written]))
    return 0


def _read_labels(arguments: argparse.Namespace) -> Annotations:
    """Read the ground truth without emitting its warnings, which the audit repeats."""
    keywords = scoring_keywords(arguments)
    iou_type = resolve_protocol(keywords["protocol"], arguments.iou_type).iou_type
    options = ReadOptions.parse({name: keywords[name] for name in ReadKeywords.__annotations__})
    rows = read_alone(arguments.gt, iou_type, False, options, Log([], []))
    if options.images or options.image_sizes is not None:
        images = find_sizes(rows, np.ones(len(rows.images), bool), options, ())[0]
        return replace(rows, images=images)
    return rows
