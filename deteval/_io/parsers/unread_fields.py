"""Fields of a row that change its meaning and cannot be used: a rotation, or an id that is null."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from deteval._data import Rows
from deteval._data.invalid_rows import InvalidRows
from deteval._io.options import SourceOptions
from deteval._utils.errors import Finding, Log, suggest
from deteval._utils.ids import NULL_ID
from deteval._utils.text import pluralize

ROTATIONS = ("rotation", "angle", "theta")


def rotation_finding(location: str, field: str, count: int) -> Finding:
    return Finding(
        "unread-rotation",
        f"{location}: the field {field} was not used, so the box was scored without its rotation "
        f"({pluralize(count, 'such box', 'such boxes')}). Export the turned corners as a polygon "
        + suggest("for {}, or the upright box round them.", iou_type="obb"),
        count,
    )


def unread_rotation(
    records: Sequence[Mapping[str, Any]], location: Callable[[int], str]
) -> list[Finding]:
    """A finding if any of the records is turned."""
    for field in ROTATIONS:
        rows = [row for row, fields in enumerate(records) if is_turned(fields.get(field))]
        if rows:
            return [rotation_finding(location(rows[0]), field, len(rows))]
    return []


def is_turned(angle: object) -> bool:
    """Whether a number, or its text, is an angle that changes a box, as a half turn does not."""
    text = str(angle).strip()
    if re.fullmatch(r"[-+]?(180|360)([.,]0*)?", text):
        return False
    return re.fullmatch(r"[-+]?[0.,]*[1-9][-+.,\de]*", text) is not None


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
