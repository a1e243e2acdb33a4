"""Ultralytics' ``Results.to_json()``: each image's detections, in a file of its name."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from deteval._io.format import ALL_SHAPES, Format
from deteval._io.formats import records
from deteval._io.options import SourceOptions
from deteval._io.parsers.json_files import CONVENTIONS
from deteval._io.parsers.optional_columns import with_shape_column
from deteval._io.tables.table import ListTable

_CORNERS = [f"{axis}{number}" for number in (1, 2, 3, 4) for axis in "xy"]


def _with_shapes(table: ListTable, options: SourceOptions) -> ListTable:
    table = with_shape_column(table, "segments", "segmentation", _outline, options)
    table = with_shape_column(table, "keypoints", "keypoints", _pose, options)
    if "x4" not in table.columns:
        return table
    # An oriented box gives all four corners.
    corners = table.matrix(_CORNERS)
    points = corners.reshape(-1, 4, 2)
    upright = np.hstack([points.min(axis=1), points.max(axis=1)]).T
    columns = {name: column.tolist for name, column in zip(_CORNERS, upright, strict=False)}
    return table.changed(
        dict.fromkeys(_CORNERS) | columns | {"segmentation": corners[:, None].tolist}
    )


def _outline(segments: Any) -> list[list[float]]:
    return [
        [number for point in zip(segments["x"], segments["y"], strict=True) for number in point]
    ]


def _pose(pose: Any) -> list[float]:
    points = zip(pose["x"], pose["y"], pose.get("visible") or [1] * len(pose["x"]), strict=True)
    return [number for point in points for number in point]


FORMAT = Format(
    partial(records.read, title="Ultralytics results", adapt=_with_shapes),
    lambda source, options: source.has_keys("name", "class", "box", "x1"),
    CONVENTIONS,
    ALL_SHAPES,
    fields="name class confidence box x1 y1 x2 y2",
    has_detections=lambda source: True,
    summary="Ultralytics' `Results.to_json()`",
)
