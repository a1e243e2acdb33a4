"""Turn the columns and fields of a result into types that JSON can hold."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from deteval._utils.arrays import json_number


def json_list(column: Any) -> list[Any]:
    """Convert a column to a list. In an array of floats, NaN and infinity become None."""
    if isinstance(column, np.ndarray) and column.dtype.kind == "f":
        column = np.where(np.isfinite(column), column.astype(object), np.array(None))
    return column.tolist() if isinstance(column, np.ndarray) else list(column)


def json_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Copy a mapping, with None in place of NaN and infinity."""
    return {key: json_number(v) if isinstance(v, float) else v for key, v in fields.items()}


def records(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Turn a dict of columns into a list with one dict per row. See `json_list`."""
    rows = zip(*map(json_list, columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
