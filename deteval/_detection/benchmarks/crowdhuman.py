"""CrowdHuman's full bodies: AP, the log-average miss rate, and the Jaccard index.

AP has no envelope. The miss rate is read at the first detection at or past each reference point.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth
from deteval._detection.benchmarks.base import (
    REFERENCE_POINTS,
    REGION,
    BenchmarkScorer,
    Inputs,
    MetricSet,
    by_score,
    log_average,
    overlapping,
    running_counts,
    statuses,
)
from deteval._detection.matching.pairs import Candidates
from deteval._detection.matching.table import MatchTable
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval._utils.errors import Log, suggest
from deteval._utils.text import pluralize

_EPSILON = 1e-6  # which its code adds to every denominator
_SCORES = 0.1 * np.arange(10)


def prepare(truth: GroundTruth, detections: Detections, log: Log) -> Inputs:
    if sizeless := int(truth.images.lack_size[np.unique(detections.image)].sum()):
        log.warn(
            "unknown-image-size",
            "CrowdHuman clips boxes to their image, but the results give no width and height for "
            f"{pluralize(sizeless, 'image')}, where none were clipped. "
            + suggest("Add them, or pass {}.", "image_sizes"),
            sizeless,
        )
    return replace(truth, crowd=truth.crowd | truth.ignore, ignore=truth.ignore & False), detections


def _clipped(rows: Annotations) -> FloatArray:
    """Return the two corners of each box, clipped to its image."""
    size = np.nan_to_num(rows.images.sizes, nan=np.inf)[rows.image]
    low = np.where(size == np.inf, -np.inf, 0)
    near, far = rows.boxes[:, :2], rows.boxes[:, :2] + rows.boxes[:, 2:]
    return np.hstack([near.clip(low, size - 1), far.clip(low, size)])


def _over_half(truth: GroundTruth, others: Annotations) -> Candidates:
    """Find the pairs with an IoU above a half, or with more than half of a box in a region."""
    object_corners, other_corners = _clipped(truth), _clipped(others)
    boxes = [
        np.hstack([box[:, :2], box[:, 2:] - box[:, :2]]) for box in (object_corners, other_corners)
    ]
    pairs = overlapping(
        truth, others, 0.49, boxes=(boxes[0], boxes[1]), regions=truth.crowd, by_class=False
    )
    one, other = other_corners[pairs.detection], object_corners[pairs.object]
    sides = np.minimum(one[:, 2:], other[:, 2:]) - np.maximum(one[:, :2], other[:, :2])
    shared = sides.clip(0).prod(axis=1)
    area, other_area = boxes[1][pairs.detection, 2:].prod(1), boxes[0][pairs.object, 2:].prod(1)
    whole = np.where(truth.crowd[pairs.object], area, area + other_area - shared)
    overlap = shared / (whole + _EPSILON)
    return pairs._replace(overlap=overlap).where(overlap > 0.5)


class CrowdHuman(BenchmarkScorer):
    headline, lower_is_better = "MR", True
    why_undefined = "there are no people, or no detections"

    def __init__(self, table: MatchTable) -> None:
        super().__init__(table)
        truth, detections = self.truth, self.detections
        self._pairs = _over_half(truth, detections)
        first_row = np.full(len(truth.images), len(truth), np.int32)
        np.minimum.at(first_row, truth.image, np.arange(len(truth), dtype=np.int32))
        in_file = np.argsort(np.argsort(first_row, kind="stable")).astype(np.int32)
        self._order = by_score(detections, in_file[detections.image])
        roles = truth.crowd * REGION
        (self._status,) = statuses(self._order, len(detections), self._pairs, roles, [0.5])

    def numbers(self) -> dict[str, float]:
        return self._curve_numbers(self.once) | {"JI": float(self._jaccard_indices.max())}

    def details(self) -> dict[str, float]:
        return {
            f"JI@{at:.1f}": float(v) for at, v in zip(_SCORES, self._jaccard_indices, strict=True)
        }

    def resampled(self, copies: IndexArray) -> float:
        return self._curve_numbers(copies)["MR"]

    def _curve_numbers(self, copies: IndexArray) -> dict[str, float]:
        n_people = copies[self.truth.image[~self.truth.crowd]].sum()
        true, false = running_counts(self._status, copies[self.detections.image[self._order]])
        if not n_people or not len(true):
            return {"AP": 0.0 if n_people else math.nan, "MR": math.nan}
        recall, precision = true / n_people, true / (true + false)
        firsts = np.searchsorted(false / copies.sum(), REFERENCE_POINTS).clip(max=len(true) - 1)
        ap = (np.diff(recall) * (precision[1:] + precision[:-1]) / 2).sum()
        return {"AP": float(ap), "MR": log_average(recall[firsts])}

    @cached_property
    def _jaccard_indices(self) -> FloatArray:
        """The mean over the images, at each of ten score thresholds."""
        truth, detections, n_images = self.truth, self.detections, len(self.truth.images)
        is_covered = self._covered(self._pairs, len(detections))
        is_hidden = self._covered(_over_half(truth, truth), len(truth))
        pairs = self._pairs.where(~truth.crowd[self._pairs.object])
        means = []
        for score, made in zip(_SCORES, self._assignments(pairs), strict=True):
            counted = (detections.score > score) & ~is_covered
            people = ~truth.crowd & ~is_hidden
            counted[pairs.detection[made]] = people[pairs.object[made]] = True
            k, n, m = (
                np.bincount(image, minlength=n_images)
                for image in (
                    truth.image[pairs.object[made]],
                    detections.image[counted],
                    truth.image[people],
                )
            )
            n_scored = np.count_nonzero(m + n)
            means.append((k / (m + n - k + _EPSILON)).sum() / n_scored if n_scored else math.nan)
        return np.array(means)

    def _covered(self, pairs: Candidates, count: int) -> BoolArray:
        return np.bincount(pairs.detection[self.truth.crowd[pairs.object]], minlength=count) > 0

    def _assignments(self, pairs: Candidates) -> BoolArray:
        """Flag the one-to-one matching with the largest sum of IoU, for each threshold."""
        from scipy.optimize import linear_sum_assignment

        made = np.zeros((len(_SCORES), len(pairs.object)), bool)
        image = self.truth.image[pairs.object]
        by_image = np.argsort(image, kind="stable")
        starts = np.flatnonzero(np.diff(image[by_image], prepend=-1, append=-1))
        for of_image in (by_image[start:stop] for start, stop in pairwise(starts.tolist())):
            rows, row = np.unique(pairs.detection[of_image], return_inverse=True)
            column = np.unique(pairs.object[of_image], return_inverse=True)[1]
            pair_at = np.full((len(rows), column.max() + 1), -1)
            pair_at[row, column] = of_image
            overlap = np.where(pair_at >= 0, pairs.overlap[pair_at], 0)
            for at, kept in enumerate(self.detections.score[rows] > _SCORES[:, None]):
                chosen = pair_at[kept][linear_sum_assignment(overlap[kept], maximize=True)]
                made[at, chosen[chosen >= 0]] = True
        return made


METRICS = MetricSet(
    scorer=CrowdHuman,
    prepare=prepare,
    changes=("gt",),
    diagnosed="the same matching, of boxes that are not clipped",
)
