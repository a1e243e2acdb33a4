"""The rows of arrays that only fill a batch to a fixed size."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from deteval._data import Id, Rows
from deteval._data.id_tables import used_ids
from deteval._data.shapes.base import Shapes
from deteval._utils.arrays import FloatArray, IndexArray
from deteval._utils.errors import Log
from deteval._utils.text import pluralize

_SEVERAL = 3  # rows


def find_padding(
    class_ids: Sequence[Id],
    label: IndexArray,
    boxes: FloatArray,
    score: FloatArray | None,
    shapes: Shapes | None,
) -> NDArray[np.intp]:
    """Return the rows that are padding. `boxes` are xywh, and `score` is None for objects.

    A row is padding if it has no extent and a negative class, or if its box is all 0 or all -1.
    There are two exceptions to the latter. A detection with a score above 0 was clipped to the
    image's corner, and is a false positive. And the odd such box with a class other than 0 is a
    faulty label, which counts as it does in a file.
    """
    if shapes is None and (boxes[:, 2] > 0).all():
        return np.empty(0, np.intp)
    is_negative = np.array([isinstance(key, int) and key < 0 for key in class_ids], bool)
    if shapes is not None:  # their boxes may be placeholders
        rows = np.flatnonzero(is_negative[label])
        return rows[~(shapes.take(rows).areas() > 0)] if len(rows) else rows
    rows = np.flatnonzero(~(boxes[:, 2] > 0))
    x, y, width, height = boxes[rows].T
    is_filler = (x == y) & (width == height) & (x >= -1) & (x <= 0) & (width >= -1)
    if score is not None:
        is_filler &= score[rows] <= 0
    if np.count_nonzero(is_filler) < _SEVERAL:
        is_filler &= np.array([key == 0 for key in class_ids], bool)[label[rows]]
    return rows[is_filler | (is_negative[label[rows]] & ~(height > 0))]


def padding_note(count: int, name: str) -> str:
    """Say how many rows of padding one input had."""
    return f"Left out of the {name} as padding: {pluralize(count, 'row')} with an empty box."


def without_padding(rows: Rows) -> Rows:
    """Leave out the padding, and any unlisted class that only the padding has."""
    score = getattr(rows, "score", None)
    padding = find_padding(rows.classes.ids, rows.label, rows.boxes, score, rows.shapes)
    if not len(padding):
        return rows
    rest = rows.take(np.delete(np.arange(len(rows)), padding))
    listed = () if rows.classes.declared is None else rows.classes.declared_only().ids
    classes = rows.classes.with_ids([*listed, *used_ids(rest.label, rows.classes.ids)])
    log = Log([padding_note(len(padding), rows.origin.name)], [])
    return rest.reindex(rest.images, classes).with_log(log)
