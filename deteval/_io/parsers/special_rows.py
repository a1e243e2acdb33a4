"""Finds the records that need care: turned, repeated, without an id, or marking an empty image."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from deteval._data import Detections, Id, Rows
from deteval._data.invalid_rows import InvalidRows
from deteval._data.names import class_key
from deteval._io.options import SourceOptions
from deteval._utils.errors import Finding, InputError, Log, short_repr, suggest
from deteval._utils.ids import NULL_ID
from deteval._utils.text import pluralize

UNREAD_ROTATION = "unread-rotation"
ROTATIONS = ("rotation", "angle", "theta")
_NOTHING = re.compile(
    r"no(ne|thing|rmal|findings?|objects?|detections?|defects?|labels?)|background|negative|empty"
)
_ENOUGH_ROWS = 3  # fewer rows without a box, of a class with any other name, may be a mistake


def rotation_finding(location: str, field: str, count: int) -> Finding:
    return Finding(
        UNREAD_ROTATION,
        f"{location}: the field {field} is not read, so the box loses its rotation "
        f"({pluralize(count, 'such box', 'such boxes')}). Export the turned corners as a polygon "
        + suggest("for {}, or the upright box round them.", iou_type="obb"),
        count,
    )


def unread_rotation(
    records: Sequence[Mapping[str, Any]], location: Callable[[int], str]
) -> list[Finding]:
    """Return a finding if any of the records is turned."""
    for field in ROTATIONS:
        rows = [row for row, fields in enumerate(records) if is_turned(fields.get(field))]
        if rows:
            return [rotation_finding(location(rows[0]), field, len(rows))]
    return []


def is_turned(angle: object) -> bool:
    """Tell whether a number, or its text, is an angle that changes a box. A half turn does not."""
    text = str(angle).strip()
    if re.fullmatch(r"[-+]?(180|360)([.,]0*)?", text):
        return False
    return re.fullmatch(r"[-+]?[0.,]*[1-9][-+.,\de]*", text) is not None


def refuse_repeated_images(source: str, ids: Sequence[Id], noun: str = "image") -> None:
    """Refuse a file's list of images if it has one twice."""
    if len(set(ids)) < len(ids):
        twice = short_repr(Counter(ids).most_common(1)[0][0])
        raise InputError(f"{source} lists the {noun} {twice} twice.", "duplicate-image")


def without_null_ids(
    rows: Rows, options: SourceOptions, fields: tuple[str, str] = ("image", "class")
) -> Rows:
    """Refuse the rows that have no image or no class or, if the options say so, leave them out."""
    for noun, field in zip(("image", "class"), fields, strict=True):
        table, codes = (rows.images, rows.image) if noun == "image" else (rows.classes, rows.label)
        if not table.ids or isinstance(table.ids[-1], int) or NULL_ID not in table.index:
            continue
        invalid = InvalidRows(
            "missing-field", rows, codes == table.index[NULL_ID],
            partial("there is no {}".format, field), "Every row needs one.",
        )  # fmt: skip
        if invalid.count and not options.drop_invalid:
            raise invalid.to_error()
        rows = rows.with_log(Log([], [invalid.to_finding()] if invalid.count else []))
        kept = table.with_ids(set(table.ids) - {NULL_ID})
        rows = rows.reindex(*((kept, rows.classes) if noun == "image" else (rows.images, kept)))
    return rows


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
