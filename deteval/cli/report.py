"""``deteval report``: one HTML file."""

from __future__ import annotations

import argparse

from deteval._utils.files import extension_of, is_saved_result
from deteval._utils.text import printable
from deteval.analysis.bootstrap import Resampling
from deteval.cli.inputs import add_inputs, require_saved
from deteval.cli.models import evaluate_each
from deteval.cli.options import add_scoring_options, option_files
from deteval.cli.output import add_json_option, emit, protect_inputs, write_output
from deteval.cli.resampling import add_resampling_options, resampling_keywords
from deteval.data.names import IMAGE_EXTENSIONS
from deteval.errors import InputError
from deteval.report.page import write_report

EXAMPLES = """\
  deteval report gt.json dt.json -o report.html
  deteval report gt.json dt.json --images val2017 --precision 0.9
  deteval report gt.json old.json new.json --names baseline candidate
  deteval report old.deteval new.deteval"""
_KEYWORDS = (
    "images", "title", "names", "top", "score", "precision", "recall", "beta", "by_bound",
    "slice_by", "slices", "min_score", "strict", "threads",
)  # fmt: skip


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument("dt2", metavar="DT2", nargs="?", help="the detections of a second model")
    output = parser.add_argument_group("output", "With --images, boxes are drawn on the pictures.")
    output.add_argument(
        "-o", "--output", metavar="FILE", default="report.html", help="default: report.html"
    )
    output.add_argument("--title", metavar="TEXT", help="default: the names of the models")
    output.add_argument("--names", nargs="+", metavar="NAME", help="default: their file names")
    output.add_argument("--top", type=int, metavar="N", help="the worst images; default: 12")
    add_json_option(output)
    analysis = parser.add_argument_group("analysis")
    analysis.add_argument("--score", type=float, metavar="S", help="as for diagnose")
    analysis.add_argument("--slice-by", nargs="+", metavar="FIELD", help="as for diagnose")
    analysis.add_argument("--slices", metavar="CSV", help="as for diagnose")
    analysis.add_argument("--precision", type=float, metavar="P", help="as for thresholds")
    analysis.add_argument("--recall", type=float, metavar="R", help="as for thresholds")
    analysis.add_argument("--beta", type=float, metavar="B", help="as for thresholds")
    analysis.add_argument("--by-bound", action="store_true", help="as for thresholds")
    analysis.add_argument("--min-score", type=float, metavar="S", help="as for compare")
    add_resampling_options(parser)
    add_scoring_options(parser)


def run(arguments: argparse.Namespace) -> int:
    paths = [path for path in (arguments.dt, arguments.dt2) if path is not None]
    if not paths or (len(paths) == 1 and is_saved_result(arguments.gt)):
        require_saved(arguments.gt, "DT")
        paths.insert(0, arguments.gt)
    inputs = [arguments.gt, *paths, arguments.slices, *option_files(arguments)]
    protect_inputs(inputs, [arguments.output, arguments.json])
    if extension_of(arguments.output) in (*IMAGE_EXTENSIONS, "pdf", ""):
        raise InputError(f"The report is a web page: end its name, {arguments.output}, in .html.")
    settings = resampling_keywords(arguments)
    Resampling(**settings)  # validates the options before any work is done
    given = {name: value for name in _KEYWORDS if (value := getattr(arguments, name)) is not None}
    result, *others = evaluate_each(arguments, paths)
    report = write_report(None, result, others[0] if others else None, **given, **settings)
    emit(arguments.output, report.html)
    opening = report.comparison.conclusion if report.comparison else report.diagnoses[0].summary[0]
    written = f"Wrote {arguments.output} ({len(report.html) / 1e6:.2f} MB)."
    lines = map(printable, [opening, written])
    write_output(arguments.json, report.to_dict, [] if arguments.output == "-" else lines)
    return 0
