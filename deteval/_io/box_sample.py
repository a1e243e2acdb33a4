"""Measures how well detections fit the objects, on a sample that takes a fraction of a millisecond.

Every choice between two readings of the input is made with `BoxSample`: the layout of the numbers,
the size of the images, the numbering of the classes, and the checks for a misread input.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth, _indices
from deteval._data.ranking import rank
from deteval._data.shapes.boxes import BoxIndex
from deteval._utils.arrays import FloatArray, IndexArray

MATCH_IOU = 0.5  # at which a detection lies on an object
SAME_BOX = 0.9995  # the IoU of a box with its copy
SMALL_SAMPLE, LARGE_SAMPLE = 400, 4_000  # detections, to compare boxes and to compare classes
_LOWEST_IOU = 0.2  # lower ones count as 0
_IOU_OF_SCORE_0, _IOU_OF_SCORE_1 = 0.45, 0.95
_MIN_PER_IMAGE = 16  # detections that a crowded image may always give
_MAX_IOUS = 150  # that are computed for each detection of a full sample, on average
STANDARD_ERRORS = 3  # the margin by which a difference must exceed chance
_MIN_GAIN = 0.07  # the share of the fit score that a better reading must add


class Boxes(NamedTuple):
    """Some rows of one input."""

    rows: IndexArray
    boxes: FloatArray
    image: IndexArray

    @classmethod
    def of(cls, source: Annotations, rows: IndexArray) -> Boxes:
        """Take the rows. A box that is not finite, as before validation, becomes empty."""
        boxes = source.boxes.take(rows, axis=0)
        boxes[~np.isfinite(boxes).all(axis=1)] = 0
        return cls(rows, boxes, source.image[rows])


class Fit(NamedTuple):
    """Each sampled detection's best IoU with an object of any class in its image."""

    overlap: FloatArray
    object: IndexArray  # that object's index in the sample, if the IoU is above 0

    @property
    def fit_score(self) -> FloatArray:
        """About the share of COCO's ten IoU thresholds that each detection passes."""
        return np.clip((self.overlap - _IOU_OF_SCORE_0) / (_IOU_OF_SCORE_1 - _IOU_OF_SCORE_0), 0, 1)

    @property
    def n_matched(self) -> int:
        return int(np.count_nonzero(self.overlap >= MATCH_IOU))


@dataclass(frozen=True, eq=False)
class BoxSample:
    """Some detections, and all objects of their images. Both inputs share one table of images."""

    truth: GroundTruth
    detections: Detections
    predicted: Boxes  # the sampled detections; within an image, from the highest score down
    all_rows: IndexArray  # of the detections in the sampled images

    @classmethod
    def of(
        cls,
        truth: GroundTruth,
        detections: Detections,
        size: int = SMALL_SAMPLE,
        among: np.ndarray | None = None,
    ) -> Self:
        """Sample about `size` of the most confident detections, at most one for each object.

        The images are spread evenly over the data set, or over the image indices in `among`.
        """
        n_objects = truth._per_image
        images = np.flatnonzero(n_objects * detections._per_image)
        images = images if among is None else images[np.isin(images, among, kind="table")]
        # A crowded image gives only its best few, so that the sample covers enough images.
        room = np.minimum(n_objects[images], max(size // max(len(images), 1), _MIN_PER_IMAGE))
        cost = room * np.maximum(n_objects[images] / _MAX_IOUS, 1)
        chosen = spread(np.arange(len(images)), size / max(cost.sum(), 1))
        images, room = images[chosen], room[chosen]
        room = np.minimum(room, np.maximum(size * _MAX_IOUS // n_objects[images], _MIN_PER_IMAGE))
        all_rows = rows_in(detections, images)
        image = np.searchsorted(images, detections.image[all_rows]).astype(np.int32)
        ranking = rank(np.nan_to_num(detections.score[all_rows]), image, len(images))
        rows = all_rows[ranking.rows[ranking.rank_in_image < room[image[ranking.rows]]]]
        return cls(truth, detections, Boxes.of(detections, rows), all_rows)

    @classmethod
    def of_rows(cls, truth: GroundTruth, detections: Detections, rows: IndexArray) -> Self:
        """Take exactly these rows of the detections, from the highest score down."""
        rows = rows[np.argsort(-detections.score[rows], kind="stable")]
        return cls(truth, detections, Boxes.of(detections, rows), rows)

    @classmethod
    def for_classes(cls, truth: GroundTruth, detections: Detections) -> Self:
        """Take a sample large enough to compare classes. A small set gives every detection."""
        sample = cls.of(truth, detections, LARGE_SAMPLE)
        is_small = len(sample.all_rows) < LARGE_SAMPLE
        return cls.of_rows(truth, detections, sample.all_rows) if is_small else sample

    def __len__(self) -> int:
        return len(self.predicted.rows)

    @cached_property
    def images(self) -> IndexArray:
        return np.flatnonzero(np.bincount(self.predicted.image)).astype(np.int32)

    @cached_property
    def objects(self) -> Boxes:
        return Boxes.of(self.truth, rows_in(self.truth, self.images))

    def with_images(self, images: IndexArray) -> Self:
        """Move the detections of each image `i` to the image `images[i]`."""
        return replace(self, predicted=self.predicted._replace(image=images[self.predicted.image]))

    def mismatched(self) -> Self:
        """Move each image's detections to another sampled image, which shows what chance gives."""
        images = np.arange(len(self.truth.images), dtype=np.int32)
        images[self.images] = np.roll(self.images, len(self.images) // 2)
        return self.with_images(images)

    @cached_property
    def as_read(self) -> Fit:
        return self.fit()

    def fit(self, boxes: FloatArray | None = None, objects: FloatArray | None = None) -> Fit:
        """Compute the fit, with other `boxes` for the detections or the `objects` if given."""
        overlap, partner = np.zeros(len(self)), np.zeros(len(self), np.int32)
        if not len(self):
            return Fit(overlap, partner)
        index = self._index if objects is None else self._index_of(objects)
        boxes = self.predicted.boxes if boxes is None else np.ascontiguousarray(boxes)
        labels = np.zeros(len(self), np.int32)
        with np.errstate(all="ignore"):  # finite boxes can be absurdly large, or empty
            pairs = index.pairs(boxes, self.image_in_sample, labels, (0, len(self)), _LOWEST_IOU)
            for rows, others, values in pairs:
                np.fmax.at(overlap, rows, values)
                is_best = values == overlap[rows]
                partner[rows[is_best]] = others[is_best]
        return Fit(overlap, partner)

    def total_overlap(
        self, truth_factors: FloatArray | None = None, detection_factors: FloatArray | None = None
    ) -> float:
        """Sum the IoUs after scaling each input by its factors in x and y, of shape (images, 2)."""
        inputs = (self.predicted, detection_factors), (self.objects, truth_factors)
        with np.errstate(all="ignore"):
            boxes, objects = (
                None if factors is None else rows.boxes * np.tile(factors[rows.image], 2)
                for rows, factors in inputs
            )
        return float(self.fit(boxes, objects).overlap.sum())

    def class_pairs(self) -> tuple[IndexArray, IndexArray]:
        """For each matched object, return the label of its most confident detection and its own."""
        matched = np.flatnonzero(self.as_read.overlap >= MATCH_IOU)
        objects, first = np.unique(self.as_read.object[matched], return_index=True)
        predicted = self.detections.label[self.predicted.rows[matched[first]]]
        return predicted, self.truth.label[self.objects.rows[objects]]

    @cached_property
    def image_in_sample(self) -> IndexArray:
        """Each sampled detection's index into `images`."""
        return np.searchsorted(self.images, self.predicted.image).astype(np.int32)

    @cached_property
    def _index(self) -> BoxIndex:
        return self._index_of(self.objects.boxes)

    def _index_of(self, boxes: FloatArray) -> BoxIndex:
        image = np.searchsorted(self.images, self.objects.image).astype(np.int32)
        zeros = np.zeros(len(boxes), np.int32)
        return BoxIndex(boxes, image, zeros, zeros.astype(bool), len(self.images))


def rows_in(rows: Annotations, images: np.ndarray) -> IndexArray:
    """Return the indices of the rows that lie in these images."""
    is_chosen = np.zeros(len(rows.images), bool)
    is_chosen[images] = True
    chosen = np.empty(rows._per_image[is_chosen].sum(), np.int32)
    _indices.chosen_rows(is_chosen.view(np.uint8), rows.image, chosen)
    return chosen


def spread(items: np.ndarray, share: float) -> np.ndarray:
    """Return that share of the items, spread evenly from the first to the last."""
    count = math.ceil(min(share, 1) * len(items))
    return items[np.linspace(0, len(items) - 1, count).round().astype(np.int64)]


def far_more(count: float, other: float) -> bool:
    """Whether a count is at least twice another, and larger by more than chance explains."""
    return count >= 2 * other and count - other >= STANDARD_ERRORS * (1 + math.sqrt(other))


def is_clear_gain(after: FloatArray, before: FloatArray) -> bool:
    """Whether values that are paired by detection rise by more than chance explains."""
    gains = after - before
    # A mistake may spoil only a few detections, which then all gain while next to none loses.
    is_one_sided = np.sum(gains > 0.25) >= 5 + 5 * np.sum(gains < -0.15)
    if is_one_sided or far_more(int(np.sum(after > 0)), int(np.sum(before > 0))):
        return bool(gains.sum() > 0)
    return len(gains) >= 6 and bool(
        gains.sum() > STANDARD_ERRORS * gains.std(ddof=1) * math.sqrt(len(gains))
    )


def clearly_helps(after: FloatArray, before: FloatArray) -> bool:
    """Whether fit scores rise by more than chance explains, and by enough to matter."""
    return bool(before.sum() < (1 - _MIN_GAIN) * after.sum()) and is_clear_gain(after, before)
