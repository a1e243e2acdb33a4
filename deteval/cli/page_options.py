"""The flags that `report` and `view` share."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import replace

from deteval._detection.scores import DetectionScores
from deteval._report.analyses import PageSettings
from deteval._utils.errors import InputError
from deteval._utils.files import is_saved_result
from deteval.cli.check import judge_models
from deteval.cli.inputs import add_inputs, require_saved
from deteval.cli.models import named_paths
from deteval.cli.options import add_operating_score, add_scoring_options
from deteval.cli.resampling import add_resampling_options, resampling_keywords
from deteval.cli.terminal import print_message
from deteval.cli.trackers import add_sequences_option


def add_page_options(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument("dt2", metavar="DT2", nargs="?", help="the detections of a second model")
    page = parser.add_argument_group("page", "With --images, shapes are drawn on the pictures.")
    page.add_argument("--title", metavar="TEXT", help="the page's title")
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
    parser.set_defaults(require=None)  # only the settings state requirements
    add_sequences_option(parser)
    add_resampling_options(parser)
    add_scoring_options(parser, has_score=True)


def shown_paths(arguments: argparse.Namespace) -> list[str]:
    """Return the one or two models of the page. A saved result in GT's place can be the first."""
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


def with_verdicts(
    arguments: argparse.Namespace,
    paths: Sequence[str],
    results: Sequence[DetectionScores],
    settings: PageSettings,
) -> PageSettings:
    """Add what `deteval check` says of the last model, with any first as its baseline."""
    if not arguments.require:
        return settings
    # A tracker's page may hold fewer boxes than `check` scores.
    scored = () if any(settings.trackers) else results[::-1]
    try:
        return replace(settings, check=judge_models(arguments, [*paths][::-1], scored)[0])
    except InputError as error:  # the settings may be meant for other runs than this one
        if settings.strict:
            raise
        print_message("note", f"The page leaves out the requirements. {error}")
        return settings
