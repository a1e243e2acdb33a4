"""The flags that `report` and `view` share."""

from __future__ import annotations

import argparse

from deteval._report.analyses import PageSettings
from deteval._utils.files import is_saved_result
from deteval.cli.inputs import add_inputs, require_saved
from deteval.cli.models import named_paths
from deteval.cli.options import add_operating_score, add_scoring_options
from deteval.cli.resampling import add_resampling_options, resampling_keywords
from deteval.cli.trackers import add_sequences_option


def add_page_options(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument("dt2", metavar="DT2", nargs="?", help="the detections of a second model")
    page = parser.add_argument_group("page", "With --images, shapes are drawn on the pictures.")
    page.add_argument(
        "--title", metavar="TEXT", help="the page's title; default: the models' names"
    )
    page.add_argument(
        "--names", nargs="+", metavar="NAME", help="the models' names; default: their file names"
    )
    page.add_argument("--top", type=int, metavar="N", help="pictures at a time; default: 12")
    analysis = parser.add_argument_group("analysis")
    add_operating_score(analysis, "when the page opens")
    analysis.add_argument(
        "--slice-by",
        nargs="+",
        action="extend",
        metavar="FIELD",
        help="score groups of images or objects, as diagnose does",
    )
    analysis.add_argument("--slices", metavar="CSV", help="a table of images and their groups")
    analysis.add_argument(
        "--precision", type=float, metavar="P", help="choose the threshold for this precision"
    )
    analysis.add_argument(
        "--recall", type=float, metavar="R", help="choose the threshold for this recall"
    )
    analysis.add_argument(
        "--beta", type=float, metavar="B", help="choose the threshold for the best F-beta"
    )
    analysis.add_argument(
        "--by-bound", action="store_true", help="the lower confidence bound must reach P or R"
    )
    add_sequences_option(parser)
    add_resampling_options(parser)
    add_scoring_options(parser, has_score=True)


def model_paths(arguments: argparse.Namespace) -> list[str]:
    paths = [path for path in (arguments.dt, arguments.dt2) if path is not None]
    if not paths or (len(paths) == 1 and is_saved_result(arguments.gt)):
        require_saved(arguments.gt, "DT")
        paths.insert(0, arguments.gt)
    return paths


def page_settings(arguments: argparse.Namespace) -> PageSettings:
    flags = vars(arguments) | resampling_keywords(arguments)
    flags["option_files"] = [*named_paths(arguments), *filter(None, [arguments.slices])]
    return PageSettings.from_keywords(
        {name: flag for name, flag in flags.items() if flag is not None}
    )
