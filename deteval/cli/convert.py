"""``deteval convert``: ground truth or detections in another format."""

from __future__ import annotations

import argparse

from deteval.cli.options import add_reading_options, reading_keywords, side_inputs
from deteval.cli.output import add_json_option, protect_inputs, write_output
from deteval.cli.terminal import printable
from deteval.data.annotations import Detections, GroundTruth
from deteval.errors import InputError, pluralize
from deteval.findings import Finding, emit_warnings
from deteval.formats.conversion import TARGETS, prepare, require_fitting_name, write
from deteval.protocols import COCO
from deteval.scoring import evaluate_joined
from deteval.version import JSON_HEADER

EXAMPLES = """\
  deteval convert Annotations/ gt.json --to coco
  deteval convert labels/ gt.json --to coco --images images/ --gt-names data.yaml
  deteval convert gt.json labels/ --to yolo
  deteval convert predictions/ dt.json --to coco --gt gt.json"""
_MISREAD = ("box-format", "normalised-boxes", "class-offset", "class-mapping", "unknown-class")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="IN", help="ground truth, or detections if it has scores")
    parser.add_argument("out", metavar="OUT", help="a file or, for yolo and voc, a new folder")
    parser.add_argument("--to", required=True, metavar="FORMAT", help=", ".join(TARGETS))
    parser.add_argument(
        "--gt", metavar="GT", help="give detections the ids, names and sizes of this ground truth"
    )
    parser.add_argument("--strict", action="store_true", help="write nothing if there is a warning")
    add_json_option(parser)
    add_reading_options(parser)


def run(arguments: argparse.Namespace) -> int:
    inputs = [arguments.source, arguments.gt, *side_inputs(arguments)]
    protect_inputs(inputs, [arguments.out, arguments.json])
    require_fitting_name(arguments.out, arguments.to)
    conversion = prepare(
        arguments.source, arguments.to, arguments.gt, **reading_keywords(arguments)
    )
    rows, (notes, findings) = conversion.rows, conversion.log
    protect_inputs([rows.origin.name, *rows.origin.files], [arguments.out, arguments.json])
    findings += _misreadings(*conversion.joined) if conversion.joined else []
    emit_warnings(findings, strict=arguments.strict)
    write(conversion, arguments.out)
    summary = {
        **JSON_HEADER,
        "kind": "detections" if isinstance(rows, Detections) else "ground truth",
        "format": conversion.target,
        "boxes": len(rows),
        "images": len(rows.images),
        "classes": len(rows.classes),
        "notes": notes,
        "warnings": [finding.to_dict() for finding in findings],
    }
    written = (
        f"Wrote {pluralize(len(rows), rows.noun)} on {pluralize(len(rows.images), 'image')} to "
        f"{arguments.out}, as {conversion.target}."
    )
    write_output(arguments.json, lambda: summary, map(printable, [*notes, written]))
    return 0


def _misreadings(truth: GroundTruth, detections: Detections) -> list[Finding]:
    """What scoring the pair would say of its reading. The next tool to open it may say nothing."""
    try:
        result = evaluate_joined(truth, detections, COCO, drop_invalid=True)
    except InputError:  # a split without labels, say, which can be converted all the same
        return []
    return [each for each in result.warnings if each.code in _MISREAD]
