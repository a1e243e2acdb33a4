"""``deteval audit``: rank likely label errors, and find copies of training pictures."""

from __future__ import annotations

import argparse
from typing import cast

from deteval._analysis.audit.audit import (
    SUSPECTS_SHOWN,
    Audit,
    audit,
    audit_labels,
    with_leaks,
    with_review,
)
from deteval._data import GroundTruth
from deteval._detection.pipeline import ScoringOptions
from deteval._io.join.sizes import with_sizes
from deteval._io.read import read_alone
from deteval._utils import parallel
from deteval._utils.display import as_lines
from deteval._utils.errors import Log, emit_warnings
from deteval._utils.outputs import REVIEW_TASK
from deteval._utils.params import check_count
from deteval.cli.models import evaluate_each, model_paths
from deteval.cli.options import add_scoring_options, option_files, scoring_keywords
from deteval.cli.output import add_json_and_overwrite, guard_outputs, write_output

EXAMPLES = """\
  deteval audit gt.json dt.json
  deteval audit gt.json a.json b.json --top 200 --export review.xml
  deteval audit gt.json
  deteval audit gt.json --review review.csv --export review.xml
  deteval audit data.yaml labels/ --against train"""
USUAL = "--review --against --top --export --images --classes --json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("gt", metavar="GT", help="the ground truth, or a saved result")
    parser.add_argument(
        "models", metavar="DT", nargs="*",
        help="one model's detections or several; without any, the set is checked and described",
    )  # fmt: skip
    parser.add_argument(
        "--review",
        metavar="CSV",
        help="the explorer's table of verdicts: list and export the labels that it marks as wrong",
    )
    parser.add_argument(
        "--against", metavar="TRAIN",
        help="find copies of these training pictures: a split's name, a data set or a folder",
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
    inputs = [arguments.gt, *paths, arguments.against, arguments.review, *option_files(arguments)]
    guard_outputs(arguments, inputs, export=REVIEW_TASK)
    top = SUSPECTS_SHOWN if arguments.top is None else check_count(arguments.top, "top")
    if paths:
        scored = dict(zip(paths, evaluate_each(arguments, paths), strict=True))
        audited = audit(scored, threads=arguments.threads)
    else:
        audited = _audit_labels(arguments)
    emit_warnings(
        () if paths else audited.warnings, strict=arguments.strict, accept=arguments.accept
    )
    if arguments.review is not None:
        audited = with_review(audited, arguments.review)
    if arguments.against is not None:
        with parallel.using(arguments.threads):
            audited, findings = with_leaks(audited, arguments.against, arguments.images)
        emit_warnings(findings, strict=arguments.strict, accept=arguments.accept)
    written = []
    if arguments.export:
        audited.export(arguments.export, top=arguments.top, overwrite=arguments.overwrite)
        written = [f"Wrote {arguments.export}."]
    write_output(arguments.json, audited.to_dict, as_lines([*audited._blocks(top), *written]))
    return 0


def _audit_labels(arguments: argparse.Namespace) -> Audit:
    """Audit the ground truth alone. Its warnings are not emitted, as the audit repeats them."""
    options = ScoringOptions.parse(**scoring_keywords(arguments))
    reading, iou_type = options.reading, options.rules.protocol.iou_type
    with parallel.using(arguments.threads):
        rows = cast(GroundTruth, read_alone(arguments.gt, iou_type, False, reading, Log([], [])))
        if reading.images or reading.image_sizes is not None:
            rows = with_sizes(rows, reading)
        return audit_labels(rows, options.rules)
