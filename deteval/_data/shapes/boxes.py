"""Axis-aligned boxes: their formats, and their overlap."""

from __future__ import annotations

from collections.abc import Iterator
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deteval._data.shapes import _boxes
from deteval._utils.arrays import (
    BoolArray,
    FloatArray,
    IndexArray,
    OffsetArray,
    as_floats,
    is_missing,
    offsets_of,
    take_ragged,
)
from deteval._utils.choices import BoxFormat
from deteval._utils.errors import InputError, short_repr
from deteval._utils.missing import MISSING

BOX_FORMATS: tuple[BoxFormat, ...] = get_args(BoxFormat)
_Y_FIRST = {"yxyx": "xyxy", "yxhw": "xywh"}
_PAIRS_PER_BATCH = 1 << 15


def convert_boxes(boxes: ArrayLike, source: str, target: str) -> FloatArray:
    """Return a new (n, 4) array of the boxes in another of the `BOX_FORMATS`.

    >>> convert_boxes([[10, 20, 30, 60]], "xyxy", "cxcywh")
    array([[20., 40., 20., 40.]])
    """
    for box_format in (source, target):
        if box_format not in BOX_FORMATS:
            raise InputError(
                f"Unknown box format {short_repr(box_format)}: use {', '.join(BOX_FORMATS)}."
            )
    numbers = as_floats(boxes, "boxes")
    if numbers.size and (numbers.ndim != 2 or numbers.shape[1] != 4):
        raise InputError(f"boxes must have shape (n, 4): got {numbers.shape}.")
    converted = numbers.reshape(-1, 4).copy()
    if source == target:
        return converted
    if source in _Y_FIRST:
        return convert_boxes(converted[:, [1, 0, 3, 2]], _Y_FIRST[source], target)
    if target in _Y_FIRST:
        return convert_boxes(converted, source, _Y_FIRST[target]).take([1, 0, 3, 2], axis=1)
    corner, size = converted[:, :2], converted[:, 2:]
    with np.errstate(invalid="ignore", over="ignore"):  # validation reports such rows
        if source == "xyxy":
            size -= corner
        elif source == "cxcywh":
            corner -= size / 2
        if target == "xyxy":
            size += corner
        elif target == "cxcywh":
            corner += size / 2
    if np.isnan(converted).any():  # arithmetic need not keep the mark of a missing value
        converted[is_missing(numbers.reshape(-1, 4))] = MISSING
    return converted


def box_areas(xywh: FloatArray) -> FloatArray:
    with np.errstate(invalid="ignore", over="ignore"):  # validation reports such rows
        return xywh[:, 2] * xywh[:, 3]


def iou_matrix(boxes: FloatArray, others: FloatArray, crowd: BoolArray) -> FloatArray:
    """Compute the IoU of each box with each of `others` (both xywh), which may be crowds."""
    overlaps = np.empty((len(boxes), len(others)))
    _boxes.overlap_matrix(boxes, others, np.ascontiguousarray(crowd).view(np.uint8), overlaps)
    return overlaps


def iou_of_areas(
    shared: FloatArray, detection_area: FloatArray, object_area: FloatArray, crowd: BoolArray
) -> FloatArray:
    """Compute the IoU of pairs. Against a crowd, it is the share of the detection inside it."""
    union = np.where(crowd, detection_area, detection_area + object_area - shared)
    return np.divide(shared, union, out=np.zeros(len(shared)), where=(shared > 0) & (union > 0))


def single_precision_iou(
    boxes: FloatArray, others: FloatArray, crowd: BoolArray, offset: float, guarded: bool
) -> FloatArray:
    """Compute the IoU of pairs (xywh) as Ultralytics does. `guarded` adds 1e-7 to the union."""
    with np.errstate(all="ignore"):  # an area past single precision's range matches nothing
        area = other_area = shared = np.ones(len(boxes), np.float32)
        for axis in (0, 1):
            (low, high), (other_low, other_high) = (
                np.array([side[:, axis], side[:, axis] + side[:, 2 + axis] + offset], np.float32)
                for side in (boxes, others)
            )
            area, other_area = area * (high - low), other_area * (other_high - other_low)
            shared = shared * (np.minimum(high, other_high) - np.maximum(low, other_low)).clip(0)
        union = np.where(crowd, area, area + other_area - shared) + np.float32(1e-7 * guarded)
        return np.where(shared > 0, shared / union, 0).astype(np.float64)


def _z_order(boxes: FloatArray) -> NDArray[np.int64]:
    """Return a sort key that keeps nearby boxes together. Ranks make it immune to outliers."""
    key = np.zeros(len(boxes), np.int64)
    for axis in (0, 1):
        ranks = np.unique(boxes[:, axis], return_inverse=True)[1].astype(np.int64)
        ranks = ranks * (1 << 16) // (ranks.max() + 1)
        for shift, mask in ((8, 0x00FF00FF), (4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)):
            ranks = (ranks | ranks << shift) & mask  # which ends with a gap after each bit
        key |= ranks << axis
    return key


class BoxIndex:
    """Objects' boxes (xywh) by image and label, for finding those that a detection overlaps.

    `offset` is added to every width and height, on both sides. Where an image has many objects of
    one label, they lie in a packed R-tree, so that a search meets only those that are near.
    """

    def __init__(
        self,
        boxes: FloatArray,
        image: IndexArray,
        label: IndexArray,
        crowd: BoolArray,
        n_images: int,
        offset: float = 0.0,
    ) -> None:
        cell = image.astype(np.int64) << 32 | label
        self._rows = np.argsort(cell, kind="stable").astype(np.int32)
        cell = cell.take(self._rows)
        self._starts: OffsetArray = offsets_of(np.bincount(image, minlength=n_images))
        crowded = cell[_boxes.SIFTED :][cell[_boxes.SIFTED :] == cell[: -_boxes.SIFTED]]
        if is_crowded := len(crowded) > 0:
            crowded = crowded[np.diff(crowded, prepend=crowded[0] - 1) != 0]
            spans = np.searchsorted(cell, np.column_stack([crowded, crowded + 1]).ravel())
            places = take_ragged(spans, np.arange(0, len(spans), 2))[0]
            rows = self._rows[places]
            self._rows[places] = rows[np.lexsort((_z_order(boxes[rows]), cell[places]))]
        self._label = label.take(self._rows)
        self._crowd = crowd.take(self._rows).view(np.uint8)
        self._boxes = boxes.take(self._rows, axis=0)
        self._offset = offset
        self._edges = np.zeros((4, len(boxes) + _boxes.FAN), np.float32)
        _boxes.box_edges(self._boxes, offset, self._edges)
        levels = [self._edges[:, : len(boxes)]]
        while is_crowded and levels[-1].shape[1] > _boxes.FAN:
            below, groups = levels[-1], np.arange(0, levels[-1].shape[1], _boxes.FAN)
            lows, highs = (
                np.fmin.reduceat(below[:2], groups, 1),
                np.fmax.reduceat(below[2:], groups, 1),
            )
            levels.append(np.vstack([lows, highs]))
        if is_crowded:
            self._edges = np.hstack([*levels, self._edges[:, len(boxes) :]])
        self._level_starts = np.cumsum([0, *(level.shape[1] for level in levels[:-1])])

    def pairs(
        self,
        boxes: FloatArray,
        image: IndexArray,
        label: IndexArray,
        span: tuple[int, int],
        floor: float,
    ) -> Iterator[tuple[IndexArray, IndexArray, FloatArray]]:
        """Yield batches of (detection, object, overlap) for the detections in `span`, in order.

        A pair shares its image and label and overlaps by at least `floor`.
        """
        start, stop = span
        while start < stop:
            start, detections, objects, overlaps = _boxes.find_pairs(
                boxes, image, label, start, stop,
                self._boxes, self._edges, self._level_starts, self._starts, self._label,
                self._crowd, self._offset, floor, _PAIRS_PER_BATCH,
            )  # fmt: skip
            rows = self._rows[np.frombuffer(objects, np.int32)]
            yield np.frombuffer(detections, np.int32), rows, np.frombuffer(overlaps)
