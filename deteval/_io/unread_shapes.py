"""The shapes that a source holds besides those that it was read for.

Rows keep them in `unread`, as COCO's fields, and read them only when they are written.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from deteval._data import Annotations, Attributes, Rows
from deteval._data.attributes import by_column, lasting_path
from deteval._data.shapes.base import SHAPE_FIELDS, Shapes
from deteval._io.files.identify import read_source
from deteval._io.format import Source, get_format
from deteval._io.options import SourceOptions
from deteval._utils.arrays import FloatArray
from deteval._utils.choices import IouType, ShapeKind
from deteval._utils.errors import InputError

# The geometry that reads each kind of shape. Where a format holds only one, the first is carried.
IOU_TYPES: dict[ShapeKind, IouType] = {
    "boxes3d": "box3d",
    "keypoints": "keypoints",
    "outlines": "segm",
}


def with_unread_shapes(rows: Rows, source: Source, options: SourceOptions) -> Rows:
    """Let rows that were just read from `source` read its other shapes when those are wanted."""
    held = get_format(rows.metadata.format).shapes
    kinds = [kind for kind in IOU_TYPES if kind in held and kind != options.shapes]
    # Readers of text and tables say whether they passed over outlines or keypoints.
    is_plain = options.shapes == "boxes" and not rows.metadata.has_unread_shapes
    if is_plain and source.kind not in ("json", "xml"):
        kinds = [kind for kind in kinds if kind == "boxes3d"]
    if rows.unread.has_source or not kinds or not source.paths:
        return rows
    paths = list(map(lasting_path, source.paths))
    again = Source(os.path.abspath(source.name), source.kind, paths, split=source.split)
    options = options._replace(format=rows.metadata.format, truth=None)
    load = partial(_read_shapes, again, options, kinds, rows.boxes)
    return replace(rows, unread=Attributes(load, paths))


def _read_shapes(
    source: Source, options: SourceOptions, kinds: list[ShapeKind], boxes: FloatArray
) -> dict[str, Any]:
    source, columns = replace(source, _loaded={}), dict[str, Any]()
    count = len(boxes)
    for kind in kinds:
        with suppress(InputError):  # it has none, or `has_unread_shapes` counts them as lost
            rows = read_source(source, options._replace(iou_type=IOU_TYPES[kind]))
            shapes = rows.shapes
            if shapes is None or len(rows) != count or shapes.kind != kind:
                continue
            # A line of corners can be misread as a pose, which gives it another box.
            if kind != "keypoints" or np.allclose(rows.boxes, boxes, equal_nan=True):
                columns |= by_column(list(map(shapes.coco_fields, range(count))))
                columns["normalised"] = np.full(count, rows.normalised)
    return columns


def count_unread(fields: Mapping[str, Any], kind: ShapeKind) -> int:
    """Count the rows that have a shape of this kind among their unread fields."""
    names = [name for name in SHAPE_FIELDS[kind] if name in fields and name != "num_keypoints"]
    cells = zip(*(fields[name] for name in names), strict=True)
    return sum(any(_is_shape(cell, kind) for cell in row) for row in cells)


def _is_shape(cell: Any, kind: ShapeKind) -> bool:
    """Tools write an empty list or zeros for a shape that is absent."""
    if not hasattr(cell, "__len__") or not len(cell):
        return False
    if kind == "outlines":
        return isinstance(cell, Mapping) or np.size(cell[0]) > 0
    return bool(np.any(np.asarray(cell[3:6] if kind == "boxes3d" else cell, object) != 0))


def parse_unread(rows: Annotations, fields: Mapping[str, Any], kind: ShapeKind) -> Shapes:
    """Build the shapes of one kind from the unread fields, in the rows' own coordinates."""
    from deteval._io.formats.coco.shapes import shapes_from_fields
    from deteval._io.writers.columns import plain_values

    columns = {name: plain_values(fields[name]) for name in SHAPE_FIELDS[kind] if name in fields}
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    shapes = shapes_from_fields(records, rows.location, kind)
    if are_normalised(fields) and not rows.normalised:
        return shapes.scaled(rows.images.sizes[rows.image])
    return shapes


def are_normalised(fields: Mapping[str, Any]) -> bool:
    return bool(np.any(fields.get("normalised", False)))


def with_shapes_read(rows: Rows) -> Rows:
    """Give rows that have only boxes the shapes that their source holds, if it holds any."""
    fields = rows.unread.readable([]) if rows.shapes is None else {}
    for kind, iou_type in IOU_TYPES.items():
        if count_unread(fields, kind):
            with suppress(InputError):  # poses of several skeletons, say, stay unread
                shapes = parse_unread(rows, fields, kind)
                return replace(rows, shapes=shapes).with_metadata(iou_type=iou_type)
    return rows
