"""The candidate score thresholds of a ranking, their counts, and the best one for a goal."""

from __future__ import annotations

import math
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from statistics import NormalDist
from typing import Any

import numpy as np

from deteval._analysis.image_groups import Groups
from deteval._analysis.ranked_matches import (
    MatchesAtIou,
    RankedMatches,
    group_argmax,
    group_index,
    take_or_nan,
)
from deteval._data import Images
from deteval._utils.arrays import FloatArray, IndexArray, OffsetArray, offsets_of
from deteval._utils.errors import InputError
from deteval._utils.params import check_fraction, check_number
from deteval._utils.records import json_list, records
from deteval.classification._counts import f_beta_of, precision_of, ratio, recall_of


def lower_bound(successes: FloatArray, trials: FloatArray, confidence: float) -> FloatArray:
    """Wilson's one-sided bound on a proportion, with continuity correction; NaN without trials."""
    z = NormalDist().inv_cdf(confidence)
    fewer = np.maximum(successes - 0.5, 0)
    spread = z * np.sqrt(fewer * (1 - ratio(fewer, trials)) + z * z / 4)
    return np.maximum(ratio(fewer + z * z / 2 - spread, trials + z * z), 0)


@dataclass(frozen=True, eq=False)
class Counts:
    """True positives, false positives and false negatives at a score threshold.

    There is one entry per class, image or candidate threshold. A ratio of 0/0 is NaN.
    """

    tp: FloatArray
    fp: FloatArray
    fn: FloatArray
    beta: float = 1.0

    @classmethod
    def of(cls, counts: FloatArray, beta: float) -> Counts:
        return cls(counts[0], counts[1], counts[2], beta)

    @property
    def precision(self) -> FloatArray:
        return precision_of(self.tp, self.fp)

    @property
    def recall(self) -> FloatArray:
        return recall_of(self.tp, self.fn)

    @property
    def f_beta(self) -> FloatArray:
        return f_beta_of(self.tp, self.fp, self.fn, self.beta)

    def lower_bounds(
        self, confidence: float, worth: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Return the lower confidence bounds on precision and on recall.

        `worth` is what `worth_of_counts` gives for each entry, if the images are not independent.
        """
        of_detection, of_object = (1.0, 1.0) if worth is None else worth
        return (
            lower_bound(self.tp * of_detection, (self.tp + self.fp) * of_detection, confidence),
            lower_bound(self.tp * of_object, (self.tp + self.fn) * of_object, confidence),
        )

    def total(self, members: Any = slice(None)) -> Counts:
        """Pool the counts of all entries, or of the given ones, into one entry."""
        tp, fp, fn = (count[members].sum(keepdims=True) for count in (self.tp, self.fp, self.fn))
        return Counts(tp, fp, fn, self.beta)

    def columns(self) -> dict[str, Any]:
        """Return the ratios and counts, as columns for `records`."""
        ratios = {"precision": self.precision, "recall": self.recall, "f_beta": self.f_beta}
        return ratios | {name: json_counts(getattr(self, name)) for name in ("tp", "fp", "fn")}

    def rows(self) -> list[dict[str, Any]]:
        return records(self.columns())


def counts_by_image(matched: MatchesAtIou, score: float, beta: float) -> Counts:
    """Count TP, FP and FN per image at a score threshold."""
    truth, detections = matched.table.truth, matched.table.detections
    is_found, n_images = matched.object_scores >= score, len(truth.images)
    false = matched.matches.false_positive & (detections.score >= score)
    tp = np.bincount(truth.image, matched.weight * is_found, n_images)
    fn = np.bincount(truth.image, matched.weight * ~is_found, n_images)
    fp = np.bincount(detections.image[false], minlength=n_images)
    return Counts.of(np.array([tp, fp, fn], np.float64), beta)


class ResampledCounts:
    """Counts TP, FP and FN by class at a score threshold, on resamples of `images`."""

    def __init__(self, matched: MatchesAtIou, images: Images, score: float) -> None:
        truth, detections = matched.table.truth, matched.table.detections
        position = images.positions(truth.images.ids)
        false = matched.matches.false_positive & (detections.score >= score)
        self._n_classes = n_classes = matched.table.outcomes.n_classes
        is_missed = ~(matched.object_scores >= score)
        self._image = position[np.r_[truth.image, detections.image[false]]]
        self._cell = np.r_[
            matched.object_label + 2 * n_classes * is_missed, matched.label[false] + n_classes
        ]
        self._weight = np.r_[matched.weight, np.ones(false.sum())]

    def counts(self, copies: IndexArray) -> Counts:
        """Return an entry for each class of the result, with each image counted `copies` times."""
        weights = self._weight * copies.take(self._image)
        counts = np.bincount(self._cell, weights, 3 * self._n_classes).astype(np.float64)
        return Counts.of(counts.reshape(3, -1), 1.0)


def json_counts(values: FloatArray) -> list[float | None]:
    """Convert counts to integers, except where a protocol's weights make them fractional."""
    return [n if n is None or n % 1 else int(n) for n in json_list(values)]


@dataclass(frozen=True)
class Goal:
    """What a score threshold is chosen for.

    With a minimum for only one of precision and recall, the other is maximised. Otherwise F-beta
    is maximised, among the thresholds that reach any minimums.
    """

    precision: float | None = None
    recall: float | None = None
    beta: float = 1.0
    by_bound: bool = False  # whether the minimums apply to the lower confidence bounds
    confidence: float = 0.95


@dataclass(frozen=True, eq=False)
class Candidates:
    """The thresholds worth considering: each distinct score of a true positive.

    Any other threshold would only add false positives.
    """

    goal: Goal
    starts: OffsetArray  # the offset of each group's candidates
    score: FloatArray
    counts: Counts
    worth: FloatArray | None = None  # of each group's counts, from `worth_of_counts`

    @classmethod
    def of(cls, ranking: RankedMatches, goal: Goal, worth: FloatArray | None = None) -> Candidates:
        curves, score = ranking.curves, ranking.score
        ends_tie = np.ones(len(score), bool)
        ends_tie[:-1] = (score[1:] != score[:-1]) | (ranking.group[1:] != ranking.group[:-1])
        ends = np.flatnonzero(ends_tie)
        end = ends[np.searchsorted(ends, curves.position)]
        # Equal scores are never split, so count up to the end of each tie. Only false positives
        # follow the last true positive of a tie.
        last = np.diff(end, append=-1) != 0
        starts = offsets_of(last)[curves.starts]
        tp, fp = curves.tp[last], (curves.fp + (end - curves.position))[last]
        counts = Counts(tp, fp, ranking.n_objects[group_index(starts)] - tp, goal.beta)
        return cls(goal, starts, score[end[last]], counts, worth)

    def choose(self) -> FloatArray:
        """Return the best threshold of each group; NaN where none meets the goal."""
        goal, counts = self.goal, self.counts
        if (goal.precision is None) == (goal.recall is None):
            objective = counts.f_beta
        else:
            objective = counts.recall if goal.recall is None else counts.precision
        for minimum, values in zip((goal.precision, goal.recall), self._tested(), strict=True):
            if minimum is not None:
                objective = np.where(values >= minimum, objective, np.nan)
        return take_or_nan(self.score, group_argmax(objective, self.starts, last=True))

    def highest(self) -> tuple[FloatArray, FloatArray]:
        """Return the highest precision and recall (or lower bounds) of any threshold, per group."""
        peaks = [take_or_nan(rate, group_argmax(rate, self.starts)) for rate in self._tested()]
        return np.nan_to_num(peaks[0]), np.nan_to_num(peaks[1])

    def _tested(self) -> tuple[FloatArray, FloatArray]:
        """Return the precision and recall that the goal's minimums apply to."""
        if self.goal.by_bound:
            worth = None if self.worth is None else self.worth[:, group_index(self.starts)]
            return self.counts.lower_bounds(self.goal.confidence, worth)
        return self.counts.precision, self.counts.recall


def worth_of_counts(
    matched: MatchesAtIou, ranking: RankedMatches, groups: Groups, confidence: float
) -> FloatArray | None:
    """Return how many independent trials a detection and an object are worth, for each class.

    This is one over the design effect of precision and of recall, corrected for few groups as by
    Korn and Graubard (1998). It is measured at the threshold of the best F1, since a stricter one
    leaves too few errors to show how they cluster. It is NaN where the groups are too few, and
    None for independent images. `ranking` is `by_class` or `pooled`.
    """
    if groups.by is None:
        return None
    truth, n_classes = matched.table.truth, len(ranking.n_objects)
    threshold = np.nan_to_num(Candidates.of(ranking, Goal()).choose(), nan=-np.inf)
    kept, objects = ranking.keep(ranking.score >= threshold[ranking.group]), matched.weight > 0
    image, label = truth.image[objects], matched.object_label[objects] * (n_classes > 1)
    is_found = matched.object_scores[objects] >= threshold[label]
    effects = np.array(
        [
            groups.design_effects(
                matched.table.detections.image[kept.rows], kept.group, kept.gain > 0, n_classes
            ),
            groups.design_effects(image, label, is_found, n_classes),
        ]
    )
    counts = groups.effective_counts(image, label, n_classes).tolist()
    return 1 / (effects * np.square([groups.widening(count, confidence) for count in counts]))


def checked_goal(goal: Goal) -> Goal:
    """Validate a goal that holds a user's arguments, and convert them to plain numbers."""
    precision = None if goal.precision is None else check_fraction(goal.precision, "precision")
    recall = None if goal.recall is None else check_fraction(goal.recall, "recall")
    if goal.by_bound and precision is None and recall is None:
        raise InputError("Choosing by the bound needs a wanted precision or recall: give one.")
    if not 0 < (beta := check_number(goal.beta, "beta")) < math.inf:
        raise InputError(f"beta must be a number above 0, such as 1 or 2: got {beta:g}.")
    if not 0.5 < (level := check_number(goal.confidence, "confidence")) < 1:
        raise InputError(f"confidence must lie between 0.5 and 1, such as 0.95: got {level:g}.")
    return Goal(precision, recall, beta, bool(goal.by_bound), level)


def describe(goal: Goal) -> str:
    """Return a phrase such as "precision 0.9" or "the best F1"."""
    minimums = {"precision": goal.precision, "recall": goal.recall}
    minimum = " and ".join(f"{name} {low:g}" for name, low in minimums.items() if low is not None)
    if goal.by_bound:
        return f"{minimum} by the {goal.confidence * 100:g}% lower bound"
    return minimum or f"the best F{goal.beta:g}"


def best_score(matched: MatchesAtIou, goal: Goal, worth: FloatArray | None = None) -> float:
    """Return the best single threshold as it is printed, or the lowest score if there is none."""
    best, scores = (
        Candidates.of(matched.pooled, goal, worth).choose(),
        matched.table.detections.score,
    )
    (printed,) = printed_thresholds(best, scores, np.zeros_like(matched.label))
    return float(printed or scores.min(initial=0))


def checked_score(score: float) -> float:
    if not math.isfinite(score := check_number(score, "score")):
        raise InputError(f"score must be a finite number, such as 0.25: got {score}.")
    return score


def printed_thresholds(
    threshold: FloatArray, score: FloatArray, group: IndexArray
) -> tuple[str | None, ...]:
    """Round each group's threshold down to the fewest decimals that keep the same detections."""
    dropped = score < threshold[group]
    next_lower = np.full(len(threshold), -np.inf)
    np.maximum.at(next_lower, group[dropped], score[dropped])
    return tuple(map(_printed, threshold.tolist(), next_lower.tolist()))


def _printed(threshold: float, next_lower: float) -> str | None:
    if math.isnan(threshold):
        return None
    if abs(threshold) < 1e9:
        for digits in range(3, 13):
            units = math.floor(Fraction(repr(threshold)) * 10**digits)
            if float(text := f"{Decimal(f'{units}e-{digits}'):f}") > next_lower:
                return text
    return repr(threshold)
