"""Scores the models of `report` and `view`: as detectors, and as trackers if they have ids."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from deteval._api.result import DetectionResult
from deteval._api.trackers import is_for_trackers_only
from deteval._detection.pipeline import ScoringOptions, score_joined
from deteval._detection.scores import DetectionScores
from deteval._io.options import ReadOptions
from deteval._report.analyses import PageSettings
from deteval._report.explorer.video import is_tracker
from deteval._utils.errors import InputError, emit_warnings, enforce
from deteval._utils.files import hold_if_pipe, is_saved_result
from deteval.cli.models import evaluate_each
from deteval.cli.options import reading_keywords, scoring_keywords
from deteval.cli.terminal import print_message
from deteval.cli.trackers import note_unused
from deteval.tracking import TrackingResult
from deteval.tracking._as_detections import as_detections
from deteval.tracking._evaluation import score_tracker
from deteval.tracking._rules import RULES
from deteval.tracking._scoring import Part

Models = tuple[Sequence[DetectionScores], PageSettings]


def evaluate_for_page(
    arguments: argparse.Namespace, paths: Sequence[str], settings: PageSettings
) -> Models:
    """Return the results, and the settings with the trackers among them.

    The results are those of `eval`. Where only `track` takes the flags or the files, they are of
    the boxes that it counts.
    """
    if any(map(is_saved_result, [arguments.gt, *paths])):
        note_unused(arguments, ["sequences"], "the files of trackers")
        return evaluate_each(arguments, paths), settings
    arguments.gt, *paths = map(hold_if_pipe, [arguments.gt, *paths])
    if is_for_trackers_only(arguments.protocol):
        return _as_trackers(arguments, paths, settings)
    if arguments.sequences:
        try:
            return _as_trackers(arguments, paths, settings)
        except InputError as error:
            if error.code != "no-tracks":
                raise
        note_unused(arguments, ["sequences"], "trackers")
    try:
        results = evaluate_each(arguments, paths)
    except InputError:
        if arguments.iou_type is None and (arguments.protocol is None or _rules(arguments)):
            with suppress(InputError):  # what `eval` says of the files fits a detector's too
                return _as_trackers(arguments, paths, settings)
        raise
    trackers = [
        _tracker(arguments, path) if is_tracker(result) else None
        for path, result in zip(paths, results, strict=True)
    ]
    return results, replace(settings, trackers=trackers)


def _rules(arguments: argparse.Namespace) -> str | None:
    return rules if (rules := str(arguments.protocol).lower()) in RULES else None


def _score(
    arguments: argparse.Namespace, path: str, *, keeps_rows: bool
) -> tuple[TrackingResult, list[Part]]:
    """Score one tracker as `track` does, but leave its warnings to the caller."""
    names = "sequences", "drop_invalid", "accept", "threads"
    keywords = {name: getattr(arguments, name) for name in names} | reading_keywords(arguments)
    refuse, rules = partial(enforce, accept=arguments.accept), _rules(arguments)
    return score_tracker(arguments.gt, path, rules, refuse, keeps_rows=keeps_rows, **keywords)


def _tracker(arguments: argparse.Namespace, path: str) -> TrackingResult | InputError:
    """A refusal leaves the page without switches, and the rest of it stands."""
    try:
        return _score(arguments, path, keeps_rows=False)[0]
    except InputError as error:
        print_message("note", f"The page lists no identity switches. {error}")
        return error


def _as_trackers(
    arguments: argparse.Namespace, paths: Sequence[str], settings: PageSettings
) -> Models:
    """Score as detections the boxes that count for each tracker, which `track` has checked."""
    scored = [_score(arguments, path, keeps_rows=True) for path in paths]
    trackers = [tracker for tracker, _ in scored]
    keywords = scoring_keywords(arguments)
    keywords["drop_invalid"] = True  # `track` scores boxes that are invalid as detections
    if _rules(arguments):
        keywords["protocol"] = None
    options = replace(ScoringOptions.parse(**keywords), reading=ReadOptions.parse({}))
    note = (
        "The files were read as deteval track reads them, so the page has only the objects and "
        f"boxes that count by the rules of {trackers[0].protocol}."
    )
    results = []
    for path, (tracker, parts) in zip(paths, scored, strict=True):
        result = score_joined(*as_detections(parts, (arguments.gt, path)), options)
        findings = [*tracker.warnings, *(replace(one, tolerated=True) for one in result.warnings)]
        notes = note, *tracker.notes, *result.notes
        results.append(DetectionResult._of(replace(result, warnings=tuple(findings), notes=notes)))
    distinct = dict.fromkeys(finding for result in results for finding in result.warnings)
    emit_warnings(distinct, strict=arguments.strict, accept=arguments.accept)
    print_message("note", note)
    return results, replace(settings, trackers=trackers)
