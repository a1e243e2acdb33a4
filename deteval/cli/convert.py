"""``deteval convert``: ground truth or detections in another format."""

from __future__ import annotations

import argparse
from contextlib import suppress
from functools import partial

from deteval._data import Detections, GroundTruth
from deteval._data.geometry import GEOMETRIES
from deteval._detection.checks.given_options import obey_options
from deteval._detection.pipeline import score_aligned
from deteval._io.conversion import fit_to_format
from deteval._io.files.identify import open_source, read_pair
from deteval._io.format import get_format
from deteval._io.formats import FORMATS
from deteval._io.formats.coco.shapes import with_boxes_turned
from deteval._io.join import align
from deteval._io.join.side_files import complete_truth
from deteval._io.options import ReadOptions, SourceOptions
from deteval._io.read import read_alone, read_for_converting
from deteval._io.unread_shapes import with_unread_shapes
from deteval._io.write import writer_for
from deteval._utils.errors import Finding, InputError, Log, check_accept, emit_warnings, traits_of
from deteval._utils.files import hold_if_pipe
from deteval._utils.outputs import guarded_data
from deteval._utils.text import pluralize
from deteval.cli.options import (
    add_accept_option,
    add_reading_options,
    option_files,
    reading_keywords,
)
from deteval.cli.output import add_json_and_overwrite, guard_outputs, report_written
from deteval.protocols import COCO

EXAMPLES = """\
  deteval convert Annotations/ labels.json --to coco
  deteval convert data.yaml val.json --to coco
  deteval convert gt.json yolo_labels/ --to yolo
  deteval convert labels/ results.json --to coco --gt gt.json"""
USUAL = "--to --gt --iou-type --images --gt-names --split --strict --overwrite"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="IN", help="ground truth, or detections if it has scores")
    parser.add_argument(
        "out", metavar="OUT", help="a file or, for yolo, voc and dota, a new folder"
    )
    writable = ", ".join(name for name in FORMATS if get_format(name).writer)
    parser.add_argument("--to", metavar="FORMAT", help=f"one of {writable}; default: by extension")
    parser.add_argument(
        "--iou-type",
        choices=GEOMETRIES,
        help="the shapes to carry, or bbox for none; default: all that the format holds",
    )
    parser.add_argument(
        "--gt", metavar="GT", help="give detections the ids, names and sizes of this ground truth"
    )
    parser.add_argument("--strict", action="store_true", help="write nothing if there is a warning")
    add_accept_option(parser)
    add_json_and_overwrite(parser)
    add_reading_options(parser)


def run(arguments: argparse.Namespace) -> int:
    inputs = [arguments.source, arguments.gt, *option_files(arguments)]
    guard_outputs(arguments, inputs)
    name, writer = writer_for(arguments.to, arguments.out)
    options, log = ReadOptions.parse(reading_keywords(arguments)), Log([], [])
    check_accept(arguments.accept)
    iou_type, source = arguments.iou_type or writer.iou_type, hold_if_pipe(arguments.source)
    if arguments.gt is None:
        truth, read = None, lambda geometry: read_alone(source, geometry, None, options, log)
        rows = with_boxes_turned(read_for_converting(read, iou_type))
        log.notes.insert(0, f"Read {rows.origin.name} as {rows.metadata.description}.")
        log.findings.extend(rows.metadata.findings)
    else:
        read_both = partial(_read_pair, hold_if_pipe(arguments.gt), source, options)
        truth, detections = read_for_converting(read_both, iou_type)
        objects, rows, log = align(truth, detections, options, may_scale=True)
        # The detections follow the numbering that the ground truth gets when converted alone.
        truth = complete_truth(truth, options, options.gt_names, Log([], []))[0]
        log.findings.extend(obey_options(_misreadings(objects, rows), options))
    nearby = (rows if truth is None else truth).metadata.image_folders
    rows = fit_to_format(rows, name, options, nearby, log, arguments.iou_type)
    findings = emit_warnings(
        dict.fromkeys(log.findings), strict=arguments.strict, accept=arguments.accept
    )
    with guarded_data(arguments.out, inputs, arguments.overwrite) as path:
        writer.write(rows, path, truth)
    summary = {
        "kind": "detections" if isinstance(rows, Detections) else "ground truth",
        "format": name,
        "boxes": len(rows),
        "images": len(rows.images),
        "classes": len(rows.classes),
    }
    written = (
        f"Wrote {pluralize(len(rows), rows.noun)} on {pluralize(len(rows.images), 'image')} to "
        f"{arguments.out}, as {name}."
    )
    report_written(arguments.json, summary, log.notes, findings, written)
    return 0


def _read_pair(
    gt: str, dt: str, options: ReadOptions, iou_type: str
) -> tuple[GroundTruth, Detections]:
    """Read both inputs, so that the detections can still give their other shapes."""
    as_detections = SourceOptions.of("dt", iou_type, options)
    source = open_source(dt, as_detections)
    truth, detections = read_pair(gt, source, iou_type, options)
    detections = with_unread_shapes(detections, source, as_detections)
    return with_boxes_turned(truth), with_boxes_turned(detections)


def _misreadings(truth: GroundTruth, detections: Detections) -> list[Finding]:
    """Score the pair, and return the signs of a misread input: the next tool may give none."""
    with suppress(InputError):  # a split without labels, say, can be converted all the same
        result = score_aligned(truth, detections, COCO, drop_invalid=True)
        return [finding for finding in result.warnings if traits_of(finding.code).is_misreading]
    return []
