"""Shapes in a table's columns, which hold what COCO's fields of the same names do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from deteval._data import Annotations
from deteval._data.attributes import by_column
from deteval._data.shapes.base import Shapes
from deteval._io.options import SourceOptions
from deteval._io.tables.lists import ListTable
from deteval._io.tables.table import Table
from deteval._utils.decoding import parse_json
from deteval._utils.errors import InputError, short_repr

# A column of Parquet has one type, so masks do not share that of the polygons.
SHAPE_COLUMNS = {
    "outlines": ("segmentation", "rle"),
    "keypoints": ("keypoints", "num_keypoints"),
    "boxes3d": ("box3d",),
}


def has_shapes(table: Table) -> bool:
    return table.peek("segmentation", "rle", "keypoints", "box3d") is not None


def shapes_in(table: Table, options: SourceOptions) -> Shapes | None:
    """The shapes that are to be scored. A cell of text holds JSON."""
    if options.shapes == "boxes":
        return None
    from deteval._io.formats.coco.shapes import shapes_from_fields

    records: list[dict[str, Any]] = [{} for _ in range(len(table))]
    columns = {name: table.find(name) for name in SHAPE_COLUMNS[options.shapes]}
    if len(table) and set(columns.values()) == {None}:
        raise options.lacks_shapes(table.name)
    for name, column in columns.items():
        for row, value in enumerate(() if column is None else table.values(column)):
            if value is not None:
                parsed = parse_json(value, table.location(row)) if type(value) is str else value
                records[row]["segmentation" if name == "rle" else name] = parsed
    return shapes_from_fields(records, table.location, options.shapes)


def with_shape_column(
    table: ListTable, name: str, target: str, convert: Callable[[Any], Any], options: SourceOptions
) -> ListTable:
    """The table with a format's own column of shapes as COCO's field `target`."""
    if name not in table.columns:
        return table
    values = list(table.column(name)())
    for row, value in enumerate(values if target in SHAPE_COLUMNS.get(options.shapes, ()) else ()):
        try:
            values[row] = convert(value) if value else None
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            problem = f"{name} is {short_repr(value)}, but must hold an x and a y for each point"
            raise InputError(f"{table.location(row)}: {problem}.", "malformed-row") from error
    return table.changed({name: None}).changed({target: values.copy})


def shape_columns(rows: Annotations) -> dict[str, list[Any]]:
    """Return the columns of the rows' shapes, and of the other kinds among their unread fields."""
    shapes = rows.shapes
    columns = {} if shapes is None else by_column(list(map(shapes.coco_fields, range(len(rows)))))
    columns |= {name: column.tolist() for name, column in rows.unread.items()}
    outlines = columns.pop("segmentation", ())
    for name, kind in (("segmentation", list), ("rle", dict)):
        if any(type(outline) is kind for outline in outlines):
            columns[name] = [outline if type(outline) is kind else None for outline in outlines]
    return columns
