"""Rows of a table that only say that an image has no objects."""

from __future__ import annotations

import re
from itertools import compress

import numpy as np

from deteval._data import Detections, Rows
from deteval._data.names import class_key
from deteval._utils.errors import Log, short_repr
from deteval._utils.ids import NULL_ID
from deteval._utils.text import pluralize

_NOTHING = re.compile(
    r"no(ne|thing|rmal|findings?|objects?|detections?|defects?|labels?)|background|negative|empty"
)
_ENOUGH_ROWS = 3  # fewer rows without a box, of a class with any other name, may be a slip


def without_background(rows: Rows) -> Rows:
    """Leave out the rows with an empty box and no class, or a class such as "No finding".

    Their images stay. Any other row without a box is left for validation to refuse.
    """
    boxes, classes = rows.boxes, rows.classes
    has_no_size = (boxes[:, 2] == 0) | np.isnan(boxes[:, 2])
    if not has_no_size.any():
        return rows
    is_blank = np.isnan(boxes).all(axis=1)
    if rows.shapes is not None:
        is_blank &= ~rows.shapes.bounds().any(axis=1)
    is_empty = is_blank | ~boxes.any(axis=1)
    if isinstance(rows, Detections):  # with a score, it is a box that went wrong
        is_blank &= np.isnan(rows.score)
    n_rows = np.bincount(rows.label, minlength=len(classes))
    shares_image = np.bincount(rows.image, ~is_blank)[rows.image] > 0
    named = np.array([bool(_NOTHING.fullmatch(class_key(name))) for name in classes.names])
    means_nothing = named & (np.bincount(rows.label, is_empty, len(classes)) == n_rows)
    means_nothing |= (n_rows >= _ENOUGH_ROWS) & ~np.bincount(
        rows.label, shares_image, len(classes)
    ).astype(bool)
    means_nothing &= (n_rows > 0) & rows.metadata.has_classes
    is_unnamed = np.array([class_id == NULL_ID for class_id in classes.ids])
    means_nothing &= ~is_unnamed
    is_background = is_blank & (is_unnamed[rows.label] | (not rows.metadata.has_classes))
    if count := int(n_rows[means_nothing].sum()):
        names = short_repr(np.compress(means_nothing, classes.names).tolist())
        note = f"In {rows.origin.name}, {names} has no box and stands for a background image"
        rows = rows.with_log(Log([f"{note} ({pluralize(count, 'row')})."], []))
    kept = classes.with_ids(compress(classes.ids, (~means_nothing).tolist()))
    return rows.take(~is_background).reindex(rows.images, kept)
