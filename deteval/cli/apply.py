"""``deteval apply``: post-process detections with the settings of ``deteval tune``."""

from __future__ import annotations

import argparse
from typing import cast

from deteval._utils import parallel
from deteval._utils.outputs import guarded_data
from deteval._utils.text import printable
from deteval.cli.options import (
    add_reading_options,
    add_running_options,
    option_files,
    reading_keywords,
)
from deteval.cli.output import add_json_and_overwrite, guard_outputs, write_output
from deteval.conversion import fit_to_format
from deteval.errors import InputError, Log, emit_warnings, pluralize, suggest
from deteval.formats import get_format
from deteval.formats.options import ReadOptions
from deteval.geometry import GEOMETRIES
from deteval.tuning.applying import post_process, read_raw
from deteval.tuning.settings import read_settings
from deteval.version import JSON_HEADER
from deteval.writing import writer_for

EXAMPLES = """\
  deteval apply settings.json raw.json final.json
  deteval apply settings.json raw/ final/ --no-cuts"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("settings", metavar="SETTINGS", help="the file that deteval tune wrote")
    parser.add_argument("dt", metavar="DT", help="raw detections")
    parser.add_argument("out", metavar="OUT", help="a file, or a new folder")
    parser.add_argument("--to", metavar="FORMAT", help="default: the format of DT")
    parser.add_argument(
        "--iou-type", choices=GEOMETRIES, help="the shapes to carry; default: those of the settings"
    )
    parser.add_argument(
        "--no-cuts", action="store_true", help="only suppress and calibrate, as for measuring AP"
    )
    add_json_and_overwrite(parser)
    add_reading_options(parser)
    add_running_options(parser)


def run(arguments: argparse.Namespace) -> int:
    inputs = [arguments.settings, arguments.dt, *option_files(arguments)]
    guard_outputs(arguments, inputs)
    settings, log = read_settings(arguments.settings), Log([], [])
    options = cast(ReadOptions, reading_keywords(arguments))
    with parallel.using(arguments.threads):
        raw = read_raw(arguments.dt, arguments.iou_type or settings.rules.iou_type, options, log)
        if not arguments.to and not get_format(raw.metadata.format).writer:
            problem = f"{arguments.dt} is in the {raw.metadata.format} format, which is only read. "
            raise InputError(problem + suggest("Pass {}, or another format.", to="coco"))
        name, writer = writer_for(arguments.to or raw.metadata.format, arguments.out)
        kept = post_process(settings, raw, not arguments.no_cuts, options, log)
    fitted = fit_to_format(kept, name, options, raw.metadata.image_folders, log)
    emit_warnings(dict.fromkeys(log.findings), strict=arguments.strict)
    with guarded_data(arguments.out, inputs, arguments.overwrite) as path:
        writer.write(fitted, path, None)
    notes = [f"Read {raw.origin.name} as {raw.metadata.description}.", *map(str, log.notes)]
    summary = {
        **JSON_HEADER, "format": name, "read": len(raw), "kept": len(kept), "notes": notes,
        "warnings": [finding.to_dict() for finding in dict.fromkeys(log.findings)],
    }  # fmt: skip
    written = (
        f"Wrote {len(kept):,} of {pluralize(len(raw), 'detection')} to {arguments.out}, as {name}."
    )
    write_output(arguments.json, lambda: summary, map(printable, [*notes, written]))
    return 0
