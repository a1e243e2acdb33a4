"""Choose each step of post-processing, on the images that are for tuning."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deteval._analysis.image_groups import Groups
from deteval._analysis.operating_points import Candidates, Goal, describe
from deteval._analysis.ranked_matches import MatchesAtIou
from deteval._analysis.thresholds import Thresholds, thresholds_by_groups
from deteval._analysis.tuning.isotonic import ScoreMap, Targets, calibrated
from deteval._detection.matching.suppression import plain_overlap, survivors
from deteval._detection.scores import DetectionScores, rescored
from deteval._utils import parallel
from deteval._utils.arrays import FloatArray
from deteval._utils.errors import Log, short_repr
from deteval._utils.text import pluralize

SUPPRESSION_IOUS = (0.9, 0.8, 0.75, 0.7, 0.65, 0.6, 0.55, 0.5, 0.45, 0.4, 0.3, 0.2)
_MIN_GAIN = 0.001
_FEW_OBJECTS = 10  # a class with fewer gets the threshold of all classes


class Suppression(NamedTuple):
    iou: float | None = None
    across_classes: bool = False

    def of(self, result: DetectionScores) -> DetectionScores:
        if self.iou is None:
            return result
        detections = result.matches.detections
        rules = plain_overlap(result.protocol, self.across_classes)
        return rescored(
            result, detections=detections.take(survivors(detections, rules, [self.iou])[0])
        )


def with_maps(result: DetectionScores, maps: dict[int, ScoreMap]) -> DetectionScores:
    if not maps:
        return result
    detections, label = result.matches.detections, MatchesAtIou.of(result, None).label
    return rescored(
        result, detections=replace(detections, score=calibrated(detections.score, label, maps))
    )


def choose_suppression(
    result: DetectionScores, scopes: tuple[bool, ...], beta: float
) -> Suppression:
    """Maximise mmAP plus the best F-score, among the choices that do not lower mmAP.

    mmAP alone barely changes when one object is detected as two classes, but users notice it.
    """
    detections, candidates, seen = result.matches.detections, [], set[bytes]()
    for across in scopes:
        flags = survivors(detections, plain_overlap(result.protocol, across), SUPPRESSION_IOUS)
        for iou, kept in zip(SUPPRESSION_IOUS, flags, strict=True):
            if not kept.all() and (key := np.packbits(kept).tobytes()) not in seen:
                seen.add(key)
                candidates.append((Suppression(iou, across), kept))

    def objective(scored: DetectionScores) -> float:
        if not scored.mmap >= result.mmap:
            return 0
        counts = Candidates.of(MatchesAtIou.of(scored, None).pooled, Goal(beta=beta)).counts
        return float(scored.mmap + counts.f_beta.max(initial=0))

    rules = result.protocol.derive(area_ranges=result.protocol.area_ranges[:1])  # mmAP's alone
    objectives = parallel.map_all(
        lambda kept: objective(rescored(result, detections=detections.take(kept), protocol=rules)),
        [kept for _, kept in candidates],
        "Tuning",
    )
    if max(objectives, default=0) < objective(result) + _MIN_GAIN:
        return Suppression()
    return candidates[int(np.argmax(objectives))][0]


def choose_maps(result: DetectionScores, kind: str, groups: Groups) -> dict[int, ScoreMap]:
    """Calibrate each class, provided that a fit on half of the images helps the other half."""
    targets, detections = Targets.of(MatchesAtIou.of(result, None), kind), result.matches.detections
    score, is_odd = detections.score, groups.of_image[detections.image[targets.rows]] % 2 == 1
    halves, error = (targets.where(is_odd), targets.where(~is_odd)), 0.0
    for fitted, tried in (halves, halves[::-1]):
        mapped = calibrated(score[tried.rows], tried.label, fitted.fit(score))
        error += ((mapped - tried.value) ** 2).sum()
    if error >= targets.squared_errors(score).sum():
        return {}
    return {label: score_map.tilted() for label, score_map in targets.fit(score).items()}


def class_thresholds(chosen: Thresholds, log: Log) -> tuple[FloatArray, float]:
    """Return each class's score threshold, and the default one. NaN keeps every detection."""
    result, goal = chosen.result, chosen.goal
    by_class, shared = (
        np.array(choice.printed, float) for choice in (chosen.by_class, chosen.overall)
    )
    has_enough = chosen.by_class.n_objects >= _FEW_OBJECTS
    if goal.precision is None and goal.recall is None:
        # Thresholds by class need not raise the pooled F-score, so cross-validation decides.
        held_out = chosen.by_class.held_out
        tp, fp = (np.array([np.nansum(counts)]) for counts in (held_out.tp, held_out.fp))
        pooled = replace(held_out, tp=tp, fp=fp, fn=chosen.overall.n_objects - tp)
        has_enough &= pooled.f_beta[0] > chosen.overall.held_out.f_beta[0]
    elif (unreached := np.flatnonzero(has_enough & np.isnan(by_class))).size or np.isnan(shared[0]):
        names = [result.classes.names[label] for label in unreached]
        subject = f"{pluralize(len(names), 'class', 'classes')}, {short_repr(names)}"
        subject = subject if names else "all classes together"
        message = (
            f"No threshold reaches {describe(goal)} for {subject}. "
            "That of all classes is used there or, failing that, the one of the best F-score."
        )
        log.warn("goal-out-of-reach", message, len(names) or 1)
    default = single_threshold(result, goal, chosen.groups)
    return np.where(has_enough & ~np.isnan(by_class), by_class, default), default


def single_threshold(result: DetectionScores, goal: Goal, groups: Groups) -> float:
    """Return one threshold for all classes: for the goal, or failing that for the best F-score."""
    for attempt in (goal, Goal(beta=goal.beta)):
        if printed := thresholds_by_groups(result, attempt, groups, folds=0).overall.printed[0]:
            return float(printed)
    return np.nan
