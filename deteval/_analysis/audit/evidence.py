"""What detections say against the labels: for each kind of error, evidence from 0 to 1."""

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

_NEAR = 0.1  # a smaller overlap says nothing of an object
_ON = 0.5  # from this overlap, a detection is of that object
_TWINS = 0.7  # two labels that overlap less are two objects
_PRIOR_WEIGHT = 5  # in objects, by which a class's recall leans to that of all classes
_NEIGHBOURS = 0.05  # the share of the detections that count as of like score


class Claim(NamedTuple):
    """For each object: the evidence, and the row of the detection that gives it, or -1."""

    evidence: FloatArray
    witness: IndexArray


class Testimony:
    """One model's evidence. `missing` is for each detection, and `against` for each object."""

    def __init__(self, matched: MatchesAtIou) -> None:
        table, matches = matched.table, matched.matches
        truth, detections = table.truth, table.detections
        self._n_objects, self.trust = len(truth), _trust(matched)
        ranked = np.flatnonzero(matches.status >= -1).astype(np.int32)
        rules = plain_overlap(table.protocol, across_classes=True)
        position, self._object, overlap = find_pairs(truth, detections, ranked, rules, _NEAR)
        self._row = row = ranked[position]
        trust, is_alike = self.trust[row], matched.label[row] == matched.object_label[self._object]
        is_plain = ~truth.crowd[self._object]
        closest, closest_alike = np.zeros((2, len(detections)))
        np.maximum.at(closest, row, overlap)
        np.maximum.at(closest_alike, row, overlap * is_alike)
        is_closest, is_false = (overlap == closest[row]) & is_plain, matches.false_positive[row]

        support = self._best(trust * is_alike * (overlap >= _ON) * (overlap == closest_alike[row]))
        rival = self._best(trust * ~is_alike * is_false * is_closest * _ramp(overlap, 0.4, 0.7))
        attempt = self._best(trust * is_alike * is_plain * (overlap == closest_alike[row]))
        fit = self._best((attempt.witness[self._object] == row) * overlap).evidence
        # A good fit that is nearly as trusted clears the label.
        cleared = self._best(trust * is_alike * _ramp(overlap, fit[self._object], 1.0))
        seen = self._best(np.sqrt(trust) * is_closest * _ramp(overlap, _NEAR, _ON) ** 0.5)
        seen_at_all = np.maximum(seen.evidence, np.sqrt(attempt.evidence))

        self.support = support.evidence
        self.missing = self.trust * matches.false_positive * (1 - _ramp(closest, _NEAR, _ON))
        looseness = _looseness(fit, attempt.evidence)
        self.against = {
            "wrong_class": Claim(np.maximum(rival.evidence - self.support, 0), rival.witness),
            "loose_box": Claim(
                np.maximum(attempt.evidence - cleared.evidence, 0) * looseness, attempt.witness
            ),
            "spurious": Claim(
                _expected_recall(matched, self.support) * (1 - seen_at_all) ** 2,
                np.full(len(truth), -1, np.int32),
            ),
        }
        loose = self.against["loose_box"]  # whose detection is no sign of a missing label too
        self.missing[loose.witness[loose.witness >= 0]] *= 1 - loose.evidence[loose.witness >= 0]
        self.found = np.nan_to_num(take_or_nan(self.trust, matches.found_by))

    def _best(self, values: FloatArray) -> Claim:
        """For each object, the highest value among its pairs."""
        best, witness = np.zeros(self._n_objects), np.full(self._n_objects, -1, np.int32)
        np.maximum.at(best, self._object, values)
        is_best = (values == best[self._object]) & (values > 0)
        witness[self._object[is_best]] = self._row[is_best]
        return Claim(best, witness)


def repeats(truth: GroundTruth, protocol: Protocol, found: FloatArray) -> FloatArray:
    """For each object, the evidence that it repeats another label.

    `found` says how surely each object was detected: of two real objects, both usually are.
    """
    first, second, overlap = pairs_within(truth, plain_overlap(protocol, False), _TWINS)
    is_first_kept = found[first] >= found[second]
    kept, repeat = np.where(is_first_kept, [first, second], [second, first])
    values = _ramp(overlap, _TWINS - 0.1, 0.95) * (1 - found[repeat] * (overlap < 0.98))
    values *= ~truth.crowd[kept]
    evidence = np.zeros(len(truth))
    np.maximum.at(evidence, repeat, values)
    return evidence


def _ramp(values: FloatArray, low: float | FloatArray, high: float) -> FloatArray:
    return np.clip((values - low) / np.maximum(high - low, 1e-9), 0, 1)


def _trust(matched: MatchesAtIou) -> FloatArray:
    """The share of hits among the detections of like score, which puts all models on one scale."""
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
    return (share * np.linspace(1, 0.99, len(scores))[::-1])[place]  # which keeps their order


def _looseness(fit: FloatArray, trust: FloatArray) -> FloatArray:
    """How far each overlap lies below those that this model usually reaches."""
    usual = fit[trust >= trust.max(initial=0) / 2]
    typical = float(np.median(usual)) if len(usual) else 1.0
    return _ramp(-fit, -(typical - 0.1), -max(typical - 0.4, _NEAR))


def _expected_recall(matched: MatchesAtIou, support: FloatArray) -> FloatArray:
    """How surely the model finds objects of each one's class, or of its size if that is less."""
    weight, areas = matched.weight > 0, matched.table.truth.areas()
    overall = support[weight].sum() / max(weight.sum(), 1)

    def among(group: NDArray[Any]) -> FloatArray:
        found = np.bincount(group, support * weight) + _PRIOR_WEIGHT * overall
        return (found / (np.bincount(group, weight) + _PRIOR_WEIGHT))[group]

    tenth = np.searchsorted(np.sort(areas), areas) * 10 // max(len(areas), 1)
    return np.minimum(among(matched.object_label), among(tenth))
