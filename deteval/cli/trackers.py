"""What `compare` and `check` need to take trackers."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from deteval._analysis.intervals import Resampling
from deteval._analysis.trackers.comparison import TrackerComparison, compare_trackers
from deteval._api.trackers import evaluate_trackers, is_for_trackers_only
from deteval._utils.errors import InputError, suggest
from deteval.cli.options import scoring_keywords
from deteval.cli.resampling import resampling_keywords
from deteval.cli.terminal import print_message

RULES_OF_DETECTION = ("iou_type", "iou", "max_dets", "area_range", "sigmas", "rule")


def add_sequences_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sequences",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="score trackers only on these videos; a name may be a pattern, such as '*-FRCNN'",
    )


def note_unused(arguments: argparse.Namespace, names: Sequence[str], task: str) -> None:
    """Name the options of the other task. They are no error, as the settings may state them."""
    for name in names:
        if getattr(arguments, name):
            print_message("note", str(suggest(f"{{}} is for {task}, and was not used.", name)))


def wants_trackers(arguments: argparse.Namespace) -> bool:
    """Whether `compare` was asked for trackers. Boxes with ids are detections by default."""
    return bool(arguments.track) or is_for_trackers_only(arguments.protocol)


def compare_tracker_files(arguments: argparse.Namespace, paths: Sequence[str]) -> TrackerComparison:
    """Score the two trackers of `compare`, and compare them."""
    if len(paths) > 2:
        raise InputError("Trackers are compared two at a time. Give a baseline and a candidate.")
    for name in ("score", "csv", "plots"):
        if getattr(arguments, name) is not None:
            raise InputError(suggest("{} is for detectors. Leave it out.", name))
    note_unused(arguments, RULES_OF_DETECTION, "detectors")
    keywords = scoring_keywords(arguments) | {"sequences": arguments.sequences}
    a, b = evaluate_trackers(arguments.gt, paths, arguments.protocol, keywords)
    settings = Resampling(**resampling_keywords(arguments))
    return compare_trackers(
        a, b, settings, arguments.max_drop, strict=arguments.strict, accept=arguments.accept
    )
