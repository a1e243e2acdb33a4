"""Scores the models of `report` and `view`: as detectors, and as trackers if they have ids."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from deteval._analysis.comparable import checked_model
from deteval._api.result import DetectionResult
from deteval._api.trackers import is_for_trackers_only
from deteval._detection.checks.given_options import obey_options
from deteval._detection.pipeline import ScoringOptions, score_joined
from deteval._detection.scores import DetectionScores
from deteval._io.options import ReadOptions
from deteval._report.analyses import PageSettings
from deteval._report.explorer.video import is_tracker, or_problem
from deteval._utils.errors import Finding, InputError, emit_warnings, enforce, traits_of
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
Scored = tuple[TrackingResult, list[Part]]


def evaluate_for_page(
    arguments: argparse.Namespace, paths: Sequence[str], settings: PageSettings
) -> Models:
    """Return the results, and the settings with the trackers among them.

    The results are those of `eval`. Where only `track` takes the flags or the files, they are of
    the boxes that it counts, which must pass the checks of `eval` in their turn.
    """
    if any(map(is_saved_result, [arguments.gt, *paths])):
        note_unused(arguments, ["sequences"], "the files of trackers")
        return evaluate_each(arguments, paths), settings
    arguments.gt, *paths = map(hold_if_pipe, [arguments.gt, *paths])
    if is_for_trackers_only(arguments.protocol):
        return _as_trackers(arguments, paths, settings, _score_each(arguments, paths))
    if arguments.sequences:
        try:
            return _as_trackers(arguments, paths, settings, _score_each(arguments, paths))
        except InputError as error:
            if error.code != "no-tracks":
                raise
        note_unused(arguments, ["sequences"], "trackers")
    try:
        results = evaluate_each(arguments, paths)
    except InputError as refusal:
        if arguments.iou_type is None and (arguments.protocol is None or _rules(arguments)):
            return _despite(refusal, arguments, paths, settings)
        raise
    trackers = [
        _tracker(arguments, path) if is_tracker(result) else None
        for path, result in zip(paths, results, strict=True)
    ]
    return results, replace(settings, trackers=trackers)


def _despite(
    refusal: InputError, arguments: argparse.Namespace, paths: Sequence[str], settings: PageSettings
) -> Models:
    """Go on with files that `eval` refuses only if the way that `track` reads them cures that."""
    try:
        scored = _score_each(arguments, paths)
    except InputError as error:  # short of a misreading, the files may well be a detector's
        is_telling = traits_of(error.code).is_misreading > traits_of(refusal.code).is_misreading
        is_telling |= error.code == "few-images"  # only tracks that were scored get this far
        raise (error if is_telling else refusal) from None
    try:
        return _as_trackers(arguments, paths, settings, scored)
    except InputError as error:
        raise (refusal if error.code == refusal.code else error) from None  # it names the line


def _rules(arguments: argparse.Namespace) -> str | None:
    return rules if (rules := str(arguments.protocol).lower()) in RULES else None


def _score(arguments: argparse.Namespace, path: str, *, keeps_rows: bool) -> Scored:
    """Score one tracker as `track` does, but leave its warnings to the caller."""
    names = "sequences", "drop_invalid", "accept", "threads"
    keywords = {name: getattr(arguments, name) for name in names} | reading_keywords(arguments)
    refuse, rules = partial(enforce, accept=arguments.accept), _rules(arguments)
    return score_tracker(arguments.gt, path, rules, refuse, keeps_rows=keeps_rows, **keywords)


def _score_each(arguments: argparse.Namespace, paths: Sequence[str]) -> list[Scored]:
    return [_score(arguments, path, keeps_rows=True) for path in paths]


def _tracker(arguments: argparse.Namespace, path: str) -> TrackingResult | InputError:
    tracker = or_problem(lambda: _score(arguments, path, keeps_rows=False)[0])
    if isinstance(tracker, InputError):
        print_message("note", f"The page lists no identity switches. {tracker}")
    return tracker


def _as_trackers(
    arguments: argparse.Namespace,
    paths: Sequence[str],
    settings: PageSettings,
    scored: Sequence[Scored],
) -> Models:
    """Score and check as detections the boxes that count for each tracker."""
    trackers = [tracker for tracker, _ in scored]
    keywords = scoring_keywords(arguments)
    if _rules(arguments):
        keywords["protocol"] = None
    options = replace(ScoringOptions.parse(**keywords), reading=ReadOptions.parse({}))
    note = (
        "The files were read as deteval track reads them, so the page has only the objects and "
        f"boxes that count by the rules of {trackers[0].protocol}."
    )
    results = []
    for path, (tracker, parts) in zip(paths, scored, strict=True):
        result = _score_boxes(parts, (arguments.gt, path), options)
        reading = ReadOptions.parse(reading_keywords(arguments))
        findings = *tracker.warnings, *obey_options(result.warnings, reading)
        result = replace(result, warnings=findings, notes=(note, *tracker.notes, *result.notes))
        results.append(DetectionResult._of(checked_model(result, path, arguments.accept)))
    distinct = dict.fromkeys(finding for result in results for finding in result.warnings)
    emit_warnings(distinct, strict=arguments.strict, accept=arguments.accept)
    print_message("note", note)
    return results, replace(settings, trackers=trackers)


def _score_boxes(
    parts: Sequence[Part], sources: tuple[str, str], options: ScoringOptions
) -> DetectionScores:
    """Score the parts. A video without any box had an empty file, so it is no partial run."""

    def score(chosen: Sequence[Part]) -> DetectionScores:
        return score_joined(*as_detections(chosen, sources), options)

    def is_partial(finding: Finding) -> bool:
        return finding.code == "few-images" and finding.refuses

    result = score(parts)
    if not any(map(is_partial, result.warnings)):
        return result
    tracked = {part.sequence for part in parts if part.counts["Dets"]}
    others = [part for part in parts if part.sequence in tracked]
    if others and any(map(is_partial, score(others).warnings)):
        return result
    findings = (replace(one, tolerated=True) if is_partial(one) else one for one in result.warnings)
    return replace(result, warnings=tuple(findings))
