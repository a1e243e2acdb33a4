"""One array or tensor for an image, with a row for each box."""

from __future__ import annotations

from typing import Any

from deteval._utils.arrays import as_floats
from deteval._utils.errors import InputError

# What follows the box, by the number of columns: a target, a prediction, and a tracked one.
_COLUMNS = {5: ("labels",), 6: ("scores", "labels"), 7: ("track_id", "scores", "labels")}


def recognises(given: Any) -> bool:
    if type(given) is list:
        return not given or (type(given[0]) in (list, tuple) and len(given[0]) in _COLUMNS)
    shape = tuple(getattr(given, "shape", ()))
    return (len(shape) == 2 or shape == (0,)) and not hasattr(given, "columns")


def convert(given: Any, key: str) -> dict[str, Any]:
    rows = as_floats(given, "The array")
    if not len(rows):
        return {"labels": []}
    if rows.shape[1] not in _COLUMNS:
        raise InputError(
            f"The array has shape {rows.shape}. Each row must hold a box and a class or, for a "
            "prediction, a box, perhaps a track id, a score and a class."
        )
    return {"boxes": rows[:, :4], **dict(zip(_COLUMNS[rows.shape[1]], rows[:, 4:].T, strict=True))}
