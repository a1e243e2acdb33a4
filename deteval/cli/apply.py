"""``deteval apply``: post-process detections with the settings of ``deteval tune``."""

from __future__ import annotations

import argparse
from dataclasses import replace
from functools import partial

import numpy as np

from deteval._analysis.tuning.apply import post_process, read_raw
from deteval._analysis.tuning.settings import Settings, read_settings
from deteval._data import Annotations, Detections
from deteval._data.geometry import GEOMETRIES
from deteval._io.conversion import fit_to_format
from deteval._io.files.identify import open_source
from deteval._io.format import Writer
from deteval._io.join.selection import chosen_classes
from deteval._io.options import ReadOptions, SourceOptions
from deteval._io.write import require_fitting_name, writer_for
from deteval._io.writers.filtering import filtered_files, is_one_file, write_files
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray
from deteval._utils.errors import Log, emit_warnings
from deteval._utils.files import extension_of
from deteval._utils.outputs import guarded_data
from deteval._utils.text import pluralize
from deteval.cli.options import (
    add_reading_options,
    add_running_options,
    option_files,
    reading_keywords,
)
from deteval.cli.output import add_json_and_overwrite, guard_outputs, report_written

EXAMPLES = """\
  deteval apply settings.json raw.json final.json
  deteval apply settings.json raw/ final/ --no-cuts"""
USUAL = "--to --no-cuts --json --overwrite"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("settings", metavar="SETTINGS", help="the file that deteval tune wrote")
    parser.add_argument("dt", metavar="DT", help="raw detections")
    parser.add_argument("out", metavar="OUT", help="a file, or a new folder")
    parser.add_argument("--to", metavar="FORMAT", help="write this format; default: that of DT")
    parser.add_argument(
        "--iou-type", choices=GEOMETRIES, help="the shapes to read and, with --to, to carry"
    )
    parser.add_argument(
        "--no-cuts", action="store_true", help="apply no thresholds, as for measuring AP"
    )
    add_json_and_overwrite(parser)
    add_reading_options(parser)
    add_running_options(parser)


def run(arguments: argparse.Namespace) -> int:
    inputs = [arguments.settings, arguments.dt, *option_files(arguments)]
    guard_outputs(arguments, inputs)
    settings, log = read_settings(arguments.settings), Log([], [])
    options = ReadOptions.parse(reading_keywords(arguments))
    # Settings for shapes need those shapes, whichever are then written.
    iou_type = settings.rules.iou_type
    if GEOMETRIES[iou_type][1] == "boxes":
        iou_type = arguments.iou_type or iou_type
    target = writer_for(arguments.to, arguments.out) if arguments.to else None
    with parallel.using(arguments.threads):
        source = open_source(arguments.dt, SourceOptions.of("dt", iou_type, options))
        raw = read_raw(settings, source, iou_type, replace(options, classes=None), log)
        scores, is_kept = _post_process(settings, raw, not arguments.no_cuts, options, log)
    if target is None:
        name = raw.metadata.format
        files = filtered_files(source, raw, scores, is_kept, arguments.dt)
        if is_one_file(files, arguments.dt, arguments.out):
            require_fitting_name(arguments.out, name, source.kind, extension_of(*files))
        write = partial(write_files, files, arguments.dt)
    else:
        (name, writer), kept = target, replace(raw, score=scores).take(is_kept)
        nearby = raw.metadata.image_folders
        fitted = fit_to_format(kept, name, options, nearby, log, arguments.iou_type)
        write = partial(_write, writer, fitted)
    findings = emit_warnings(
        dict.fromkeys(log.findings), strict=arguments.strict, accept=arguments.accept
    )
    with guarded_data(arguments.out, inputs, arguments.overwrite) as path:
        write(path)
    n_kept = int(is_kept.sum())
    notes = [f"Read {raw.origin.name} as {raw.metadata.description}.", *log.notes]
    summary = {"format": name, "read": len(raw), "kept": n_kept}
    written = (
        f"Wrote {n_kept:,} of {pluralize(len(raw), 'detection')} to {arguments.out}, as {name}."
    )
    report_written(arguments.json, summary, notes, findings, written)
    return 0


def _post_process(
    settings: Settings, rows: Detections, cuts: bool, options: ReadOptions, log: Log
) -> tuple[FloatArray, BoolArray]:
    """Return a score and a flag for every record. Those of classes not chosen are not kept."""
    if (classes := options.classes) is None:
        return post_process(settings, rows, cuts, options, log)
    table = chosen_classes(rows.classes, classes, [])
    chosen = table.recode(rows.label, rows.classes.ids) >= 0
    scores, is_kept = rows.score.copy(), np.zeros(len(rows), bool)
    scores[chosen], is_kept[chosen] = post_process(settings, rows.take(chosen), cuts, options, log)
    return scores, is_kept


def _write(writer: Writer, rows: Annotations, path: str) -> None:
    writer.write(rows, path, None)
