"""The rows' attributes as plain values, for the writers that can hold them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data import Annotations, GroundTruth
from deteval._data.attributes import TAKEN_PREFIX, flattened
from deteval._io.tables.header import column_key

# What the readers of labelling tools take for a score or a flag.
_DRAWN_FIELDS = ("score", "confidence", "difficult", "iscrowd", "is_crowd")


def plain_values(column: NDArray[Any]) -> list[Any]:
    """Return a column as Python values. A gap is None, and whole numbers beside one stay whole."""
    if column.dtype.kind != "f" or not (is_gap := np.isnan(column)).any():
        return column.tolist()
    numbers = column[~is_gap]
    kind = int if (np.abs(numbers) < 2**53).all() and not (numbers % 1).any() else float
    return [None if gap else kind(value) for value, gap in zip(column, is_gap, strict=True)]


def free_names(columns: Mapping[str, NDArray[Any]], taken: Iterable[str]) -> dict[str, list[Any]]:
    """Return the columns' values, with a prefix for each name that the format uses itself."""
    keys = set(map(column_key, taken))
    return {
        f"{TAKEN_PREFIX}{name}" if column_key(str(name)) in keys else str(name): plain_values(cells)
        for name, cells in columns.items()
    }


def flat_attributes(rows: Annotations, taken: Iterable[str] = ()) -> dict[str, list[Any]]:
    """Return the attributes and annotation ids for a format without nesting. Lists become JSON."""
    columns = flattened(rows.attributes)
    if isinstance(rows, GroundTruth) and has_chosen_ids(rows):
        columns.setdefault("annotation_id", np.asarray(rows.ids))
    return {
        name: [json_text(value) if isinstance(value, list | dict) else value for value in values]
        for name, values in free_names(columns, (*_DRAWN_FIELDS, *taken)).items()
        if any(value is not None for value in values)
    }


def has_chosen_ids(truth: GroundTruth) -> bool:
    """Tell whether the annotation ids say more than the order of the rows."""
    return truth.ids is not None and truth.ids.tolist() != list(range(1, len(truth) + 1))


def attribute_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def json_text(value: Any) -> str:
    """Return JSON. Fields that were given in memory may hold arrays, or anything else."""
    return json.dumps(
        value, default=lambda other: other.tolist() if hasattr(other, "tolist") else _text(other)
    )


def _text(value: Any) -> str:
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)
