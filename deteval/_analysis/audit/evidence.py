"""The evidence, from 0 to 1, that a model's detections give for each kind of label error."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._analysis.ranked_matches import MatchesAtIou, take_or_nan
from deteval._data import GroundTruth
from deteval._detection.matching.pairs import find_pairs
from deteval._detection.matching.suppression import pairs_within, plain_overlap
from deteval._utils.arrays import FloatArray, IndexArray
from deteval.protocols import Protocol

_NEAR_IOU = 0.1  # a detection with a smaller overlap is no evidence about an object
_ON_OBJECT_IOU = 0.5  # from this overlap, a detection is taken to show that object
_REPEAT_IOU = 0.7  # two labels that overlap less are two objects
_PRIOR_WEIGHT = 5  # the overall recall counts as this many objects in each class's recall
_NEIGHBOURS = 0.05  # the neighbours in score on each side, as a share of the true positives


class Evidence(NamedTuple):
    """The evidence about each object, and the row of the detection that gives it, or -1."""

    strength: FloatArray
    detection_row: IndexArray


class ModelEvidence:
    """One model's evidence of label errors.

    `missing` says of each detection how surely it shows an unlabelled object. `against` has the
    evidence against each label, by kind of error. All scores here are calibrated ones.
    """

    def __init__(self, matched: MatchesAtIou) -> None:
        table, matches = matched.table, matched.matches
        truth, detections = table.truth, table.detections
        self._n_objects, self.calibrated_score = len(truth), _calibrated_scores(matched)
        ranked = np.flatnonzero(matches.status >= -1).astype(np.int32)
        rules = plain_overlap(table.protocol, across_classes=True)
        position, self._object, overlap = find_pairs(truth, detections, ranked, rules, _NEAR_IOU)
        self._row = row = ranked[position]
        score, is_alike = (
            self.calibrated_score[row],
            matched.label[row] == matched.object_label[self._object],
        )
        is_plain = ~truth.crowd[self._object]
        closest, closest_alike = np.zeros((2, len(detections)))
        np.maximum.at(closest, row, overlap)
        np.maximum.at(closest_alike, row, overlap * is_alike)
        is_closest, is_false = (overlap == closest[row]) & is_plain, matches.false_positive[row]

        support = self._best(
            score * is_alike * (overlap >= _ON_OBJECT_IOU) * (overlap == closest_alike[row])
        )
        rival = self._best(score * ~is_alike * is_false * is_closest * _ramp(overlap, 0.4, 0.7))
        attempt = self._best(score * is_alike * is_plain * (overlap == closest_alike[row]))
        fit = self._best((attempt.detection_row[self._object] == row) * overlap).strength
        # A better-fitting detection with nearly as high a score clears the label.
        cleared = self._best(score * is_alike * _ramp(overlap, fit[self._object], 1.0))
        seen = self._best(
            np.sqrt(score) * is_closest * _ramp(overlap, _NEAR_IOU, _ON_OBJECT_IOU) ** 0.5
        )
        seen_at_all = np.maximum(seen.strength, np.sqrt(attempt.strength))

        self.missing = (
            self.calibrated_score
            * matches.false_positive
            * (1 - _ramp(closest, _NEAR_IOU, _ON_OBJECT_IOU))
        )
        looseness = _looseness(fit, attempt.strength)
        self.against = {
            "wrong_class": Evidence(
                np.maximum(rival.strength - support.strength, 0), rival.detection_row
            ),
            "loose_box": Evidence(
                np.maximum(attempt.strength - cleared.strength, 0) * looseness,
                attempt.detection_row,
            ),
            "spurious": Evidence(
                _expected_recall(matched, support.strength) * (1 - seen_at_all) ** 2,
                np.full(len(truth), -1, np.int32),
            ),
        }
        # A detection that shows a loose box is no evidence of a missing label as well.
        loose = self.against["loose_box"]
        has_row = loose.detection_row >= 0
        self.missing[loose.detection_row[has_row]] *= 1 - loose.strength[has_row]
        self.found_score = np.nan_to_num(take_or_nan(self.calibrated_score, matches.found_by))

    def _best(self, values: FloatArray) -> Evidence:
        """Return, for each object, the highest value among its pairs."""
        best, detection_row = np.zeros(self._n_objects), np.full(self._n_objects, -1, np.int32)
        np.maximum.at(best, self._object, values)
        is_best = (values == best[self._object]) & (values > 0)
        detection_row[self._object[is_best]] = self._row[is_best]
        return Evidence(best, detection_row)


def similar_labels(
    truth: GroundTruth, protocol: Protocol
) -> tuple[IndexArray, IndexArray, FloatArray]:
    """Return both rows and the overlap of each pair of labels with nearly the same shape."""
    first, second, overlap = pairs_within(truth, plain_overlap(protocol, False), _REPEAT_IOU)
    # A pose without keypoints has no shape, though OKS matches it to any pose near its box.
    is_blank = np.broadcast_to(protocol.geometry.ignored_objects(truth, protocol), len(truth))
    kept = ~(is_blank[first] | is_blank[second])
    return first[kept], second[kept], overlap[kept]


def repeats(truth: GroundTruth, protocol: Protocol, found_score: FloatArray) -> FloatArray:
    """Return, for each object, the evidence that it repeats another label.

    `found_score` is the score that found each object. If both of two labels are found, both are
    probably real.
    """
    first, second, overlap = similar_labels(truth, protocol)
    is_first_kept = found_score[first] >= found_score[second]
    kept, repeat = np.where(is_first_kept, [first, second], [second, first])
    values = _ramp(overlap, _REPEAT_IOU - 0.1, 0.95) * (1 - found_score[repeat] * (overlap < 0.98))
    values *= ~truth.crowd[kept]
    evidence = np.zeros(len(truth))
    np.maximum.at(evidence, repeat, values)
    return evidence


def _ramp(values: FloatArray, low: float | FloatArray, high: float) -> FloatArray:
    return np.clip((values - low) / np.maximum(high - low, 1e-9), 0, 1)


def _calibrated_scores(matched: MatchesAtIou) -> FloatArray:
    """Return the precision among detections of similar score. It puts all models on one scale."""
    ranking, score = matched.pooled, matched.table.detections.score
    if not len(ranking.rows):
        return np.zeros(len(score))
    hits, rising = np.r_[0, np.cumsum(ranking.gain[::-1] > 0)], ranking.score[::-1]
    reach = max(int(_NEIGHBOURS * hits[-1]), 10)
    scores, place = np.unique(score, return_inverse=True)
    low = np.maximum(np.searchsorted(rising, scores, "left") - reach, 0)
    high = np.minimum(np.searchsorted(rising, scores, "right") + reach, len(rising))
    share = np.maximum.accumulate((hits[high] - hits[low]) / (high - low))
    share *= hits[np.searchsorted(rising, scores, "right")] > 0  # no hit has so low a score
    return (share * np.linspace(1, 0.99, len(scores))[::-1])[place]  # this breaks ties by score


def _looseness(fit: FloatArray, score: FloatArray) -> FloatArray:
    """Return how far each overlap lies below those that this model usually reaches."""
    usual = fit[score >= score.max(initial=0) / 2]
    typical = float(np.median(usual)) if len(usual) else 1.0
    return _ramp(-fit, -(typical - 0.1), -max(typical - 0.4, _NEAR_IOU))


def _expected_recall(matched: MatchesAtIou, support: FloatArray) -> FloatArray:
    """Return the model's recall for each object's class, or for its size if that is lower."""
    weight, areas = matched.weight > 0, matched.table.truth.areas()
    overall = support[weight].sum() / max(weight.sum(), 1)

    def among(group: NDArray[Any]) -> FloatArray:
        total = np.bincount(group, support * weight) + _PRIOR_WEIGHT * overall
        return (total / (np.bincount(group, weight) + _PRIOR_WEIGHT))[group]

    tenth = np.searchsorted(np.sort(areas), areas) * 10 // max(len(areas), 1)
    return np.minimum(among(matched.object_label), among(tenth))
