"""Boxes in Parquet, as a file or a folder of parts, and in data frames. The columns are CSV's."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from types import ModuleType
from typing import Any

from deteval._data import Annotations, GroundTruth
from deteval._data.attributes import lasting_path
from deteval._io.format import EVERY_SHAPE, Format, Source, Writer
from deteval._io.formats.coco.writer import is_sized_by_shape
from deteval._io.options import SourceOptions
from deteval._io.parsers.boxes_table import TABLE_CONVENTIONS, FileMetadata, read_boxes
from deteval._io.parsers.column_names import USED_COLUMNS
from deteval._io.parsers.optional_columns import SHAPE_COLUMNS
from deteval._io.writers.columns import TABLE_HOLDS, json_text, table_columns
from deteval._utils.errors import InputError, short_repr
from deteval._utils.states import unknown_version

_METADATA_KEY = b"deteval"
# Version 2 added shapes, and version 3 attributes, 3-D boxes and all fields of the classes.
PARQUET_SCHEMA = 3
_HOLDS = (
    *TABLE_HOLDS,
    *EVERY_SHAPE[1:],
    "oriented_polygons",
    "several_shapes",
    "boxes_beside_outlines",
    "unused_classes",
    "class_fields",
)
# If two threads imported at once and failed, one would see a half-loaded module and not the cause.
_importing = threading.Lock()


def read(source: Source, options: SourceOptions) -> Annotations:
    arrow = _import_arrow()
    if source.kind == "object":
        table, title = arrow.read_frame(source.data, f"the {options.title} table"), "a data frame"
        reopen = partial(arrow.ArrowTable, table.table, table.origin)
    else:
        columns = (*USED_COLUMNS, *SHAPE_COLUMNS.get(options.shapes, ()))
        table, title = source.load(_loader(columns)), "Parquet"
        reopen = partial(arrow.read_parquet, source.name, list(map(lasting_path, source.paths)))
    with arrow.reporting_arrow_errors(table.name):
        stated = stated_in(table.name, table.table.schema)
        rows = read_boxes(table, options, title, stated, reopen, source.paths)
    return replace(rows, attributes=rows.attributes.without_prefixes())


@cache  # `Source.load` parses once for each function, so equal columns must give the same one
def _loader(columns: tuple[str, ...]) -> Callable[[Source], Any]:
    return lambda source: _import_arrow().read_parquet(source.name, source.paths, columns)


def write(rows: Annotations, path: str, truth: GroundTruth | None) -> None:
    classes = rows.classes
    listed = [
        {**entry, "id": class_id, **({"name": name} if "name" in entry else {})}
        for class_id, name, entry in zip(classes.ids, classes.names, classes.fields, strict=True)
    ]
    about = {
        "schema": PARQUET_SCHEMA,
        "normalised": rows.normalised,
        "lists_images": rows.images.declared is not None,
        "classes": None if classes.declared is None else listed,
        "sized_by_shape": rows.shapes is not None and is_sized_by_shape(rows),
    }
    _import_arrow().write_parquet(path, table_columns(rows), {_METADATA_KEY: json_text(about)})


def stated_in(path: str, schema: Any) -> FileMetadata:
    """Read the metadata that `write` has put into an Arrow schema."""
    text = (schema.metadata or {}).get(_METADATA_KEY)
    if text is None:
        return FileMetadata()
    try:
        about = json.loads(text)
        if about["schema"] in range(1, PARQUET_SCHEMA + 1):
            listed = about["classes"]
            classes = None if listed is None else {entry.pop("id"): entry for entry in listed}
            stated = FileMetadata(bool(about["normalised"]), classes, bool(about["lists_images"]))
            return stated._replace(sized_by_shape=bool(about.get("sized_by_shape")))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} has damaged deteval metadata: {short_repr(text)}.") from error
    raise unknown_version(path, about["schema"], PARQUET_SCHEMA)


def _import_arrow() -> ModuleType:
    """Import pyarrow, or explain why it fails: recent releases need NumPy 2 without saying so."""
    try:
        with _importing:
            from deteval._io.tables import arrow
    except ImportError as error:
        message = f"Parquet needs pyarrow, which does not load ({error})."
        raise InputError(
            f"{message} Install NumPy 2 or an older pyarrow.", "missing-extra"
        ) from error
    return arrow


FORMAT = Format(
    read,
    lambda source, options: source.kind == "parquet" or hasattr(source.data, "__arrow_c_stream__"),
    TABLE_CONVENTIONS,
    EVERY_SHAPE,
    writer=Writer(write, _HOLDS, "parquet"),
    summary="named columns, in one or many files",
)
