"""A sample on which one reading of the input is tried in a fraction of a millisecond.

It holds the most confident detections of some images, about one for each object. How well they
fit is their overlap with any object of their image, with classes set aside.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth
from deteval._data.ranking import rank
from deteval._data.shapes.boxes import BoxIndex
from deteval._utils.arrays import FloatArray, IndexArray

FOUND = 0.5  # the overlap at which a detection lies on an object
_NO_MERIT, _LOWEST = 0.45, 0.2  # overlaps below the second count as 0
_MAX_OVERLAPS = 150  # that are worked out for each detection of a full sample, on average
_CLEAR = 3  # standard errors
_WORTH_A_WORD = 0.07  # the least share of the fit that a reading must add


class Boxes(NamedTuple):
    """Some rows of one input."""

    rows: IndexArray
    boxes: FloatArray
    image: IndexArray

    @classmethod
    def of(cls, source: Annotations, rows: IndexArray) -> Boxes:
        return cls(rows, source.boxes.take(rows, axis=0), source.image[rows])


class Fit(NamedTuple):
    """For each detection of a trial: its best overlap, and that object's index (if above 0)."""

    overlap: FloatArray
    object: IndexArray

    @property
    def merit(self) -> FloatArray:
        """About the share of COCO's ten thresholds that each detection passes."""
        return np.clip((self.overlap - _NO_MERIT) / 0.5, 0, 1)

    @property
    def n_found(self) -> int:
        return int(np.count_nonzero(self.overlap >= FOUND))


@dataclass(frozen=True, eq=False)
class Trial:
    truth: GroundTruth
    detections: Detections
    found: Boxes  # by image, and in each from the best score down
    others: IndexArray  # the rows of all detections in the same images

    @classmethod
    def of(cls, truth: GroundTruth, detections: Detections, size: int = 400) -> Self:
        """With at most about `size` detections, from images spread evenly over the set."""
        n_objects = np.bincount(truth.image, minlength=len(truth.images))
        images = np.flatnonzero(n_objects * np.bincount(detections.image, minlength=len(n_objects)))
        # A crowded image gives only its best few, so that the sample covers enough images.
        room = np.minimum(n_objects, max(size // max(len(images), 1), 16))
        cost = room[images] * np.maximum(n_objects[images] / _MAX_OVERLAPS, 1)
        images = spread(images, size / max(cost.sum(), 1))
        others = rows_in(detections, images)
        image = np.searchsorted(images, detections.image[others]).astype(np.int32)
        ranking = rank(detections.score[others], image, len(images))
        most = np.minimum(room[images], np.maximum(size * _MAX_OVERLAPS // n_objects[images], 16))
        rows = others[ranking.rows[ranking.rank_in_image < most[image[ranking.rows]]]]
        return cls(truth, detections, Boxes.of(detections, rows), others)

    def __len__(self) -> int:
        return len(self.found.rows)

    @cached_property
    def images(self) -> IndexArray:
        return np.flatnonzero(np.bincount(self.found.image)).astype(np.int32)

    @cached_property
    def objects(self) -> Boxes:
        return Boxes.of(self.truth, rows_in(self.truth, self.images))

    def with_images(self, images: IndexArray) -> Self:
        """With the detections moved: `images` holds, for each image, the one that it stands for."""
        return replace(self, found=self.found._replace(image=images[self.found.image]))

    def mismatched(self) -> Self:
        """With each image's detections on the objects of another, which shows what chance gives."""
        images = np.arange(len(self.truth.images), dtype=np.int32)
        images[self.images] = np.roll(self.images, len(self.images) // 2)
        return self.with_images(images)

    def fit(self, boxes: FloatArray | None = None, objects: FloatArray | None = None) -> Fit:
        """How the detections fit, with other `boxes` for them or for the `objects` if given."""
        index = self._index if objects is None else self._index_of(objects)
        boxes = self.found.boxes if boxes is None else np.ascontiguousarray(boxes)
        overlap, partner = np.zeros(len(self)), np.zeros(len(self), np.int32)
        labels = np.zeros(len(self), np.int32)
        for rows, others, values in index.pairs(
            boxes, self._local, labels, (0, len(self)), _LOWEST
        ):
            np.fmax.at(overlap, rows, values)
            is_best = values == overlap[rows]
            partner[rows[is_best]] = others[is_best]
        return Fit(overlap, partner)

    @cached_property
    def literal(self) -> Fit:
        return self.fit()

    @cached_property
    def _local(self) -> IndexArray:
        return np.searchsorted(self.images, self.found.image).astype(np.int32)

    @cached_property
    def _index(self) -> BoxIndex:
        return self._index_of(self.objects.boxes)

    def _index_of(self, boxes: FloatArray) -> BoxIndex:
        image = np.searchsorted(self.images, self.objects.image).astype(np.int32)
        zeros = np.zeros(len(boxes), np.int32)
        return BoxIndex(boxes, image, zeros, zeros.astype(bool), len(self.images))


def rows_in(rows: Annotations, images: np.ndarray) -> IndexArray:
    is_chosen = np.zeros(len(rows.images), bool)
    is_chosen[images] = True
    return np.flatnonzero(is_chosen.take(rows.image)).astype(np.int32)


def spread(items: np.ndarray, share: float) -> np.ndarray:
    """That share of the items, evenly from the first to the last."""
    count = math.ceil(min(share, 1) * len(items))
    return items[np.linspace(0, len(items) - 1, count).round().astype(np.int64)]


def far_more(count: float, other: float) -> bool:
    """At least twice as many, and by more than chance gives among small counts."""
    return count >= 2 * other and count - other >= 3 + 3 * math.sqrt(other)


def is_clear_gain(after: FloatArray, before: FloatArray) -> bool:
    """Whether the values rise by more than chance explains."""
    gains = after - before
    if far_more(int(np.sum(after > 0)), int(np.sum(before > 0))) and gains.sum() > 0:
        return True
    if np.sum(gains > 0.25) >= 5 + 5 * np.sum(gains < -0.15):  # a few, but all one way
        return bool(gains.sum() > 0)
    return len(gains) >= 6 and bool(gains.sum() > _CLEAR * gains.std(ddof=1) * len(gains) ** 0.5)


def clearly_helps(after: FloatArray, before: FloatArray) -> bool:
    """Whether the merits rise by more than chance explains, and by enough to matter."""
    return bool(before.sum() < (1 - _WORTH_A_WORD) * after.sum()) and is_clear_gain(after, before)
