"""``deteval convert``: ground truth or detections in another format."""

from __future__ import annotations

import argparse
from contextlib import suppress
from dataclasses import replace
from typing import cast

from deteval._utils.outputs import guarded_data
from deteval._utils.text import printable
from deteval.align import align
from deteval.align.completion import complete_truth
from deteval.cli.options import add_reading_options, option_files, reading_keywords
from deteval.cli.output import add_json_and_overwrite, guard_outputs, write_output
from deteval.conversion import fit_to_format
from deteval.data import Detections, GroundTruth
from deteval.errors import Finding, InputError, Log, emit_warnings, pluralize
from deteval.evaluation import score_aligned
from deteval.formats import FORMATS, get_format
from deteval.formats.detect import read_pair
from deteval.formats.options import ReadOptions
from deteval.geometry import GEOMETRIES
from deteval.protocols import COCO
from deteval.reading import read_alone
from deteval.version import JSON_HEADER
from deteval.writing import writer_for

EXAMPLES = """\
  deteval convert Annotations/ gt.json --to coco
  deteval convert labels/ gt.json --to coco --images images/ --gt-names data.yaml
  deteval convert gt.json labels/ --to yolo --iou-type segm
  deteval convert predictions/ dt.json --to coco --gt gt.json"""
_MISREAD = (
    "box-format", "normalised-boxes", "resized-boxes", "mirrored-boxes", "image-offset",
    "class-offset", "class-mapping", "unknown-class",
)  # fmt: skip


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="IN", help="ground truth, or detections if it has scores")
    parser.add_argument(
        "out", metavar="OUT", help="a file or, for yolo, voc and dota, a new folder"
    )
    writable = ", ".join(name for name in FORMATS if get_format(name).writer)
    parser.add_argument("--to", required=True, metavar="FORMAT", help=writable)
    parser.add_argument(
        "--iou-type", choices=GEOMETRIES, help="the shapes to carry; default: bbox, or obb for dota"
    )
    parser.add_argument(
        "--gt", metavar="GT", help="give detections the ids, names and sizes of this ground truth"
    )
    parser.add_argument("--strict", action="store_true", help="write nothing if there is a warning")
    add_json_and_overwrite(parser)
    add_reading_options(parser)


def run(arguments: argparse.Namespace) -> int:
    inputs = [arguments.source, arguments.gt, *option_files(arguments)]
    guard_outputs(arguments, inputs)
    name, writer = writer_for(arguments.to, arguments.out)
    options, log = cast(ReadOptions, reading_keywords(arguments)), Log([], [])
    iou_type = arguments.iou_type or writer.iou_type
    if arguments.gt is None:
        truth, rows = None, read_alone(arguments.source, iou_type, None, options, log)
        log.notes.insert(0, f"Read {rows.origin.name} as {rows.metadata.description}.")
        log.findings.extend(rows.metadata.findings)
    else:
        truth, detections = read_pair(arguments.gt, arguments.source, iou_type, options)
        objects, rows, log = align(truth, detections, options)
        truth = complete_truth(truth, options, Log([], []))[0]  # numbered as it converts alone
        log.findings.extend(_misreadings(objects, rows))
    nearby = (rows if truth is None else truth).metadata.image_folders
    if GEOMETRIES[iou_type][1] == "boxes":  # shapes were read only if the rows had no boxes
        rows = replace(COCO.geometry.prepare(rows, COCO)[0], shapes=None)
    rows = fit_to_format(rows, name, options, nearby, log)
    emit_warnings(log.findings, strict=arguments.strict)
    with guarded_data(arguments.out, inputs, arguments.overwrite) as path:
        writer.write(rows, path, truth)
    summary = {
        **JSON_HEADER,
        "kind": "detections" if isinstance(rows, Detections) else "ground truth",
        "format": name,
        "boxes": len(rows),
        "images": len(rows.images),
        "classes": len(rows.classes),
        "notes": list(map(str, log.notes)),
        "warnings": [finding.to_dict() for finding in log.findings],
    }
    written = (
        f"Wrote {pluralize(len(rows), rows.noun)} on {pluralize(len(rows.images), 'image')} to "
        f"{arguments.out}, as {name}."
    )
    write_output(arguments.json, lambda: summary, map(printable, [*log.notes, written]))
    return 0


def _misreadings(truth: GroundTruth, detections: Detections) -> list[Finding]:
    """What scoring the pair would say of how it was read. The next tool may say nothing."""
    with suppress(InputError):  # a split without labels, say, can be converted all the same
        result = score_aligned(truth, detections, COCO, drop_invalid=True)
        return [finding for finding in result.warnings if finding.code in _MISREAD]
    return []
