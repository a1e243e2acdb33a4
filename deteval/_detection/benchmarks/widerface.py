"""WIDER FACE: AP on its easy, medium and hard faces.

As in the MATLAB code, lines may be in any order, and an image is known by its file's name. As in
the Python port, scores are scaled in double precision, from a lowest score of at most 1 and a
highest of at least 0. A face of negative size counts, but cannot be found.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from deteval._data import Detections, GroundTruth
from deteval._detection.benchmarks.base import (
    DIFFICULT,
    BenchmarkScorer,
    Inputs,
    MetricSet,
    area_under_envelope,
    by_score,
    overlapping,
    statuses,
    with_attributes,
)
from deteval._detection.matching.table import MatchTable, Status
from deteval._io.formats.widerface import NO_AREA, SUBSETS
from deteval._utils.arrays import IndexArray
from deteval._utils.errors import Log

_THRESHOLDS = 1 - np.arange(1, 1001) / 1000


def prepare(truth: GroundTruth, detections: Detections, log: Log) -> Inputs:
    advice = "Only wider_easy_val.mat and its two siblings hold the subsets: give their folder."
    truth = with_attributes(truth, SUBSETS, advice)
    has_faces = truth._per_image > 0
    return (
        replace(truth, difficult=truth.attributes["hard"] == 0),
        replace(detections, never_false=~has_faces[detections.image]),
    )


class WiderFace(BenchmarkScorer):
    headline = "hard"
    why_undefined = "no face counts in this subset, or all scores are equal"

    def __init__(self, table: MatchTable) -> None:
        super().__init__(table)
        truth, detections = self.truth, self.detections
        assert detections.never_false is not None
        order = by_score(detections)
        self._order = order[~detections.never_false[order]]
        pairs = overlapping(truth, detections, 0.5, by_class=False, offset=1)
        if NO_AREA in truth.attributes:
            pairs = pairs.where(truth.attributes[NO_AREA][pairs.object] == 0)
        self._status = {
            name: statuses(
                self._order, len(detections), pairs, (truth.attributes[name] == 0) * DIFFICULT,
                [0.5], second_choice=False,
            )[0]
            for name in SUBSETS
        }  # fmt: skip
        low, high = detections.score.min(initial=1), detections.score.max(initial=0)
        self._are_ranked = low != high
        scores = (detections.score[self._order] - low) / (high - low or 1)
        self._n_kept = np.searchsorted(-scores, -_THRESHOLDS, side="right")

    def numbers(self) -> dict[str, float]:
        return {name: self._average_precision(name, self.once) for name in SUBSETS}

    def resampled(self, copies: IndexArray) -> float:
        return self._average_precision(self.headline, copies)

    def _average_precision(self, name: str, copies: IndexArray) -> float:
        n_faces = copies[self.truth.image[self.truth.attributes[name] != 0]].sum()
        if not n_faces or not self._are_ranked:
            return math.nan
        weight = copies[self.detections.image[self._order]]
        true, false = (
            np.append([0.0], np.cumsum(weight * (self._status[name] == status)))[self._n_kept]
            for status in (Status.TRUE_POSITIVE, Status.FALSE_POSITIVE)
        )
        return area_under_envelope(true, false, n_faces)


METRICS = MetricSet(
    scorer=WiderFace,
    prepare=prepare,
    changes=("gt",),
    diagnosed="the same matching of the hard faces, with AP from every score and not from 1,000",
)
