"""Axis-aligned boxes: their three layouts, and their overlap."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from deteval._utils.arrays import (
    BoolArray,
    FloatArray,
    IndexArray,
    OffsetArray,
    as_booleans,
    as_floats,
    check_column,
)
from deteval.errors import InputError, short_repr
from deteval.shapes import _boxes

BOX_FORMATS = ("xyxy", "xywh", "cxcywh")
_PAIRS_PER_BATCH = 1 << 15


def convert_boxes(boxes: ArrayLike, source: str, target: str) -> FloatArray:
    """A new (n, 4) array of the boxes in another layout: "xyxy", "xywh" or "cxcywh".

    >>> convert_boxes([[10, 20, 30, 60]], "xyxy", "cxcywh")
    array([[20., 40., 20., 40.]])
    """
    for layout in (source, target):
        if layout not in BOX_FORMATS:
            raise InputError(
                f"Unknown box format {short_repr(layout)}: use {', '.join(BOX_FORMATS)}."
            )
    given = as_floats(boxes, "boxes")
    if given.size and (given.ndim != 2 or given.shape[1] != 4):
        raise InputError(f"boxes must have shape (n, 4): got {given.shape}.")
    converted = given.reshape(-1, 4).copy()
    if source == target:
        return converted
    corner, size = converted[:, :2], converted[:, 2:]
    with np.errstate(invalid="ignore", over="ignore"):  # the checks report such rows
        if source == "xyxy":
            size -= corner
        elif source == "cxcywh":
            corner -= size / 2
        if target == "xyxy":
            size += corner
        elif target == "cxcywh":
            corner += size / 2
    return converted


def box_areas(xywh: FloatArray) -> FloatArray:
    with np.errstate(invalid="ignore", over="ignore"):  # the checks report such rows
        return xywh[:, 2] * xywh[:, 3]


def box_iou(
    boxes: ArrayLike,
    others: ArrayLike,
    *,
    box_format: str = "xyxy",
    crowd: ArrayLike | None = None,
) -> FloatArray:
    """Intersection over union of every box with every other, shape (boxes, others).

    Where `crowd` flags one of `others`, the intersection is divided by the area of the box
    alone. Boxes that only touch, or have no area, overlap by 0.

    >>> box_iou([[0, 0, 10, 10]], [[0, 0, 10, 20], [50, 50, 60, 60]])
    array([[0.5, 0. ]])
    """
    first, second = (convert_boxes(each, box_format, "xywh") for each in (boxes, others))
    if not (np.isfinite(first).all() and np.isfinite(second).all()):
        raise InputError("boxes must be finite: found NaN or infinity.", "non-finite")
    crowds = np.zeros(len(second), bool) if crowd is None else as_booleans(crowd, "crowd")
    check_column(crowds, "crowd", len(second))
    overlaps = np.empty((len(first), len(second)))
    _boxes.overlap_matrix(first, second, np.ascontiguousarray(crowds).view(np.uint8), overlaps)
    return overlaps


def single_precision_iou(
    boxes: FloatArray, others: FloatArray, crowd: BoolArray, offset: float, guarded: bool
) -> FloatArray:
    """Pair by pair (xywh), rounded as Ultralytics rounds; `guarded` adds its 1e-7 to the union."""
    first, second = (
        np.hstack([each[:, :2], each[:, :2] + each[:, 2:] + offset]).astype(np.float32)
        for each in (boxes, others)
    )
    sides = np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])
    with np.errstate(all="ignore"):  # an area past single precision's range matches nothing
        own, other = ((each[:, 2:] - each[:, :2]).prod(axis=1) for each in (first, second))
        shared = sides.clip(0).prod(axis=1)
        whole = np.where(crowd, own, own + other - shared) + np.float32(1e-7 * guarded)
        return np.where(shared > 0, shared / whole, 0).astype(np.float64)


class BoxIndex:
    """Objects' boxes (xywh) by image and label, for finding those that a detection overlaps.

    `offset` is added to every width and height, on both sides.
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
        self._starts: OffsetArray = np.searchsorted(image[self._rows], np.arange(n_images + 1))
        self._label = label[self._rows]
        self._crowd = crowd[self._rows].view(np.uint8)
        self._boxes = boxes.take(self._rows, axis=0)
        self._offset = offset
        x, y, width, height = self._boxes.T
        with np.errstate(over="ignore"):
            self._edges = np.array([x, y, width + offset + x, height + offset + y], np.float32)

    def pairs(
        self,
        boxes: FloatArray,
        image: IndexArray,
        label: IndexArray,
        span: tuple[int, int],
        floor: float,
    ) -> Iterator[tuple[IndexArray, IndexArray, FloatArray]]:
        """Batches of (detection, object, overlap), for the detections in `span` in their order.

        A pair shares its image and label and overlaps by at least `floor`.
        """
        start, stop = span
        while start < stop:
            start, found, objects, overlaps = _boxes.find_pairs(
                boxes, image, label, start, stop,
                self._boxes, self._edges, self._starts, self._label, self._crowd,
                self._offset, floor, _PAIRS_PER_BATCH,
            )  # fmt: skip
            rows = self._rows[np.frombuffer(objects, np.int32)]
            yield np.frombuffer(found, np.int32), rows, np.frombuffer(overlaps)
