"""Isotonic calibration: a rising map from a detector's scores to their observed accuracy."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from deteval._analysis.diagnosis.measures import Calibration
from deteval._analysis.ranked_matches import MatchesAtIou
from deteval._data.ranking import group_rows, places_in_group
from deteval._detection.matching.matcher import match_joined
from deteval._detection.matching.selection import class_count, discarded_objects
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray

_TILT = 1e-4
_TOUCHING = 1e-12  # the lowest overlap of the pairs that are listed
_LAECE_BINS, _DECE_BINS = 25, 10


class ScoreMap(NamedTuple):
    """A piecewise linear map of scores, which is constant beyond its end points."""

    scores: FloatArray
    values: FloatArray

    @classmethod
    def fit(cls, score: FloatArray, target: FloatArray) -> ScoreMap:
        from scipy.optimize import isotonic_regression

        scores, place, weight = np.unique(score, return_inverse=True, return_counts=True)
        values = isotonic_regression(np.bincount(place, target) / weight, weights=weight).x
        is_corner = np.ones(len(values), bool)
        is_corner[1:-1] = values[2:] != values[:-2]
        return cls(scores[is_corner], values[is_corner])

    def __call__(self, score: FloatArray) -> FloatArray:
        return np.interp(score, self.scores, self.values)

    def tilted(self) -> ScoreMap:
        """Return nearly the same map, strictly rising so that it makes no ties and keeps AP."""
        low, high = self.scores[[0, -1]]
        if low < 0 or high > 1:  # logits, say, which have no bounds
            low, high = low - (high - low), high + (high - low)
        scores = np.unique([min(low, 0), *self.scores, max(high, 1)])
        rise = (scores - scores[0]) / (scores[-1] - scores[0])
        return ScoreMap(scores, (1 - _TILT) * self(scores) + _TILT * rise)


class Targets(NamedTuple):
    """What the score of each detection that counts should have been."""

    rows: IndexArray
    label: IndexArray
    value: FloatArray
    kind: str  # "iou" or "precision"

    @classmethod
    def of(cls, matched: MatchesAtIou, kind: str) -> Targets:
        """A true positive's target is its IoU when matched at IoU 0, or 1 at the usual IoU."""
        table, matches = matched.table, matched.matches
        value, ignored = matches.true_positive.astype(float), matches.ignored
        if kind == "iou":
            value, ignored = _match_at_iou_zero(matched)
        has_objects = table.outcomes.n_objects[0] > 0
        rows = np.flatnonzero(~ignored & has_objects[matched.label]).astype(np.int32)
        return cls(rows, matched.label[rows], value[rows], kind)

    def where(self, kept: np.ndarray) -> Targets:
        return Targets(self.rows[kept], self.label[kept], self.value[kept], self.kind)

    def fit(self, score: FloatArray) -> dict[int, ScoreMap]:
        """Fit a map for each class that has detections."""
        return {
            label: ScoreMap.fit(score[self.rows[members]], self.value[members])
            for label, members in _by_class(self.label)
        }

    def error(self, score: FloatArray) -> float:
        """Return the expected calibration error: LaECE for IoUs, and D-ECE for precision."""
        score = score[self.rows]
        if self.kind == "precision" or not len(score):
            return Calibration.of(score, self.value > 0, _DECE_BINS).ece
        edges = np.arange(1, _LAECE_BINS) * (1 / _LAECE_BINS)
        cell = self.label.astype(np.int64) * _LAECE_BINS + np.searchsorted(edges, score)
        counts = np.bincount(self.label)
        gaps = np.abs(np.bincount(cell, score - self.value, len(counts) * _LAECE_BINS))
        by_class = gaps.reshape(-1, _LAECE_BINS).sum(axis=1)[counts > 0] / counts[counts > 0]
        # The authors' code leaves out a class whose error is exactly 0.
        return float(by_class.sum() / max(np.count_nonzero(by_class), 1))

    def squared_errors(self, score: FloatArray) -> FloatArray:
        return (score[self.rows] - self.value) ** 2


def _match_at_iou_zero(matched: MatchesAtIou) -> tuple[FloatArray, BoolArray]:
    """Return each detection's IoU with the object that it takes at IoU 0, and if it is ignored.

    Every object of its image and class qualifies, which makes too many pairs to list in a dense
    image. So only those that touch are listed. A detection that touches no free object takes the
    last free one, as in pycocotools.
    """
    truth, detections = matched.table.truth, matched.table.detections
    protocol = matched.table.protocol.derive(iou_thresholds=_TOUCHING, area_ranges={})
    table, n_classes = match_joined(truth, detections, protocol), class_count(truth, protocol)
    object_cell = truth.image.astype(np.int64) * n_classes + matched.object_label
    cell = (detections.image.astype(np.int64) * n_classes + matched.label)[table.ranked]
    counted = table.counted[0]
    is_spare = ~counted & ~discarded_objects(truth, protocol)
    free: dict[int, dict[int, None]] = defaultdict(dict)  # the objects of each cell, in order
    for row, key in zip(
        np.flatnonzero(counted).tolist(), object_cell[counted].tolist(), strict=True
    ):
        free[key][row] = None

    value, ignored = np.zeros(len(detections)), np.ones(len(detections), bool)
    ignored[table.ranked] = table.outcomes.ignore_if_unmatched[0]
    # Each detection takes one object while there is any: first a counted one, then a spare one.
    positions = np.flatnonzero(np.isin(cell, object_cell))
    cells, of_object = np.unique(object_cell, return_inverse=True)
    at = np.searchsorted(cells, cell[positions]).astype(np.int32)
    n_free, n_spare, n_crowds = (
        np.bincount(of_object[flags], minlength=len(cells))[at]
        for flags in (counted, is_spare, is_spare & truth.crowd)
    )
    place = places_in_group(at, len(cells))
    ignored[table.ranked[positions[(n_crowds > 0) | (place < n_free + n_spare)]]] = True
    takers = positions[place < n_free]
    ignored[table.ranked[takers]] = False

    starts, stops = np.searchsorted(table.pairs.position, [takers, takers + 1]).tolist()
    partners, taken = table.pairs.object.tolist(), []
    for key, start, stop in zip(cell[takers].tolist(), starts, stops, strict=True):
        objects = free[key]
        for pair in range(start, stop):
            if partners[pair] in objects:
                del objects[partners[pair]]
                taken.append(pair)
                break
        else:
            objects.popitem()
    value[table.ranked[table.pairs.position[taken]]] = table.pairs.overlap[taken]
    return value, ignored


def calibrated(score: FloatArray, label: IndexArray, maps: dict[int, ScoreMap]) -> FloatArray:
    """Apply each class's map to its scores. A class without a map keeps its scores."""
    mapped = score.copy()
    for class_index, rows in _by_class(label):
        if class_index in maps:
            mapped[rows] = maps[class_index](score[rows])
    return mapped


def _by_class(label: IndexArray) -> list[tuple[int, IndexArray]]:
    rows, starts = group_rows(label, int(label.max(initial=0)) + 1)
    filled = np.flatnonzero(np.diff(starts)).tolist()
    return [(at, rows[starts[at] : starts[at + 1]]) for at in filled]
