"""``deteval report``: one HTML file."""

from __future__ import annotations

import argparse

from deteval._data.names import IMAGE_EXTENSIONS
from deteval._report.page import make_report
from deteval._utils.display import as_lines
from deteval._utils.errors import InputError
from deteval._utils.files import extension_of
from deteval._utils.outputs import REPORT
from deteval.cli.options import option_files
from deteval.cli.output import add_json_and_overwrite, emit, guard_outputs, write_output
from deteval.cli.page_options import add_page_options, page_settings, shown_paths, with_verdicts
from deteval.cli.page_tracks import evaluate_for_page

EXAMPLES = """\
  deteval report gt.json dt.json -o report.html
  deteval report gt.json dt.json --images val2017 --precision 0.9 --max-size 25
  deteval report gt.json old.json new.json --names baseline candidate
  deteval report old.deteval new.deteval"""
USUAL = "-o --images --max-size --names --score --slice-by --iou-type --classes"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    output = parser.add_argument_group("output")
    output.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        default="report.html",
        help="the page to write; default: report.html",
    )
    output.add_argument(
        "--max-size", type=float, metavar="MB", help="a larger page holds more pictures; default: 9"
    )
    add_json_and_overwrite(output)
    add_page_options(parser)


def run(arguments: argparse.Namespace) -> int:
    paths = shown_paths(arguments)
    inputs = [arguments.gt, *paths, arguments.slices, *option_files(arguments)]
    guard_outputs(arguments, inputs, output=REPORT)
    if extension_of(arguments.output) in (*IMAGE_EXTENSIONS, "pdf", ""):
        raise InputError(f"The report is a web page: end its name, {arguments.output}, in .html.")
    settings = page_settings(arguments)
    results, settings = evaluate_for_page(arguments, paths, settings)
    report = make_report(results, with_verdicts(arguments, paths, results, settings))
    emit(arguments.output, report.html)
    written = f"Wrote {arguments.output} ({len(report.html) / 1e6:.2f} MB)."
    if settings.images is None:
        written += " Its shapes are on blank frames; --images FOLDER adds the pictures."
    lines = as_lines([*report._blocks(), written])
    write_output(arguments.json, report.to_dict, [] if arguments.output == "-" else lines)
    return 0
