"""Finds the rows that repeat an earlier one exactly."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data.annotations import Annotations
from deteval._utils.arrays import BoolArray

_MIXER = np.uint64(0x9E37_79B9_7F4A_7C15)


def find_copies(
    rows: Annotations, among: NDArray[Any] | None = None, *others: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the rows that equal an earlier row, and the earlier row for each.

    Image, class, box, shape and any `others` columns are compared, for the rows `among`.
    """
    if among is None:
        among = _possible_copies(rows)
    columns = [
        *(column[among] for column in (rows.image, rows.label, *others)),
        *rows.boxes.take(among, axis=0).T,
    ]
    key = np.zeros(len(among), np.uint64)
    for column in columns:
        key ^= (column + 0.0).view(np.uint64)  # the sum also turns -0 into 0
        key *= _MIXER
        key ^= key >> np.uint64(32)
    if np.diff(np.sort(key)).all():
        return among[:0], among[:0]
    order = np.argsort(key, kind="stable")
    same = np.all([np.diff(column[order]) == 0 for column in columns], axis=0)
    copies, originals = among[order[1:][same]], among[order[:-1][same]]
    if (shapes := rows.shapes) is not None:  # different shapes may share a box
        pairs = zip(copies.tolist(), originals.tolist(), strict=True)
        equal = np.array([shapes.coco_fields(a) == shapes.coco_fields(b) for a, b in pairs], bool)
        copies, originals = copies[equal], originals[equal]
    return copies, originals


def is_padding(rows: Annotations, among: NDArray[Any]) -> BoolArray:
    """Flag those of the rows `among` that are boxes of four zeros or four times -1."""
    boxes = rows.boxes[among]
    is_filler = (boxes[:, 0] == boxes[:, 1]) & ((boxes[:, 0] == 0) | (boxes[:, 0] == -1))
    return is_filler & (boxes[:, 2:] <= 0).all(axis=1)


def _possible_copies(rows: Annotations) -> NDArray[Any]:
    """Quickly find the rows that share a weighted sum of their image and box with another."""
    left, top, width, _ = rows.boxes.T
    with np.errstate(all="ignore"):
        key = left + top * np.pi + width * np.e + rows.image * 65_537.1
    ordered = np.sort(key)
    return np.flatnonzero(np.isin(key, ordered[1:][ordered[1:] == ordered[:-1]]))
