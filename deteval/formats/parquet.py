"""Parquet, as a file or a folder of parts, and data frames: the columns that CSV may have."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from deteval._utils.arrays import MISSING, BoolArray, FloatArray, IndexArray
from deteval._utils.files import PathLike, atomic_write
from deteval.data.annotations import Annotations, Origin
from deteval.data.tables import encode_ids
from deteval.errors import InputError, short_repr
from deteval.formats.boxes_table import Stated, TableBoxes, as_reading, read_columns, take_boxes
from deteval.formats.options import Side
from deteval.formats.reading import Reading
from deteval.tabular.arrow import ParquetFile, read_whole
from deteval.tabular.numbers import parse_numbers
from deteval.tabular.table import Columns

METADATA_KEY = b"deteval"
PARQUET_SCHEMA = 1


class ArrowTable(Columns):
    """Columns are taken from their buffers: pyarrow's own conversions import pandas."""

    def __init__(self, table: Any, rows: Origin) -> None:
        super().__init__(rows.name, table.column_names)
        self.table, self.rows = table, rows

    def __len__(self) -> int:
        return len(self.table)

    @property
    def origin(self) -> Origin:
        return self.rows

    def words(self, column: int | str) -> tuple[list[str], IndexArray]:
        values = self.table.column(self._index(column))
        if pa.types.is_integer(values.type) and not values.null_count:
            ids, codes = encode_ids(_joined(values.chunks, values.type), "ids")
            return list(map(str, ids)), codes
        if pa.types.is_nested(values.type):
            return [str(each or "") for each in values.to_pylist()], np.arange(
                len(values), dtype="i4"
            )
        if not pa.types.is_dictionary(values.type):
            values = values.dictionary_encode()
        chunks = values.unify_dictionaries().chunks
        listed = chunks[0].dictionary.to_pylist() if chunks else []
        indices = _joined([chunk.indices for chunk in chunks], values.type.index_type, len(listed))
        used, codes = encode_ids(indices, "ids")
        listed.append(None)
        return [_word(listed[int(each)]) for each in used], codes

    def integers(self, column: int | str) -> NDArray[np.int64] | None:
        index = self._index(column)
        kind = self.table.schema.field(index).type
        if not pa.types.is_signed_integer(kind) or (values := self.table.column(index)).null_count:
            return None
        return _joined(values.chunks, kind).astype(np.int64, copy=False)

    def numbers(self, column: int | str) -> FloatArray:
        index = self._index(column)
        values = self.table.column(index)
        if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
            return _joined(values.chunks, values.type, MISSING).astype(np.float64, copy=False)
        words, codes = self.words(index)
        return parse_numbers(words, self._place_of_word(index, codes), list)[codes]


class _BorrowedTable(ArrowTable):
    """Its buffers are the user's, who may change them after the call."""

    def numbers(self, column: int | str) -> FloatArray:
        return super().numbers(column).copy()


def read_parquet(name: str, paths: Sequence[str], side: Side) -> Reading:
    return as_reading(take_parquet(name, tuple(paths), side.scored), side)


def take_parquet(name: str, paths: tuple[str, ...], scored: bool) -> TableBoxes:
    try:
        if len(paths) == 1:
            with ParquetFile(paths[0]) as file:
                columns, stated = ArrowTable(file, Origin(name)), stated_in(paths[0], file.schema)
                return take_boxes(columns, scored, "parquet", "Parquet", stated)
        parts = [read_whole(path) for path in paths]
        counts = [len(part) for part in parts]
        numbers = np.concatenate([np.arange(1, count + 1) for count in counts])
        origin = Origin(
            name, numbers=numbers, files=paths, file=np.repeat(np.arange(len(parts)), counts)
        )
        columns = ArrowTable(pa.concat_tables(parts, promote_options="permissive"), origin)
        stated = stated_in(paths[0], parts[0].schema)
        return take_boxes(columns, scored, "parquet", "Parquet", stated)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {name} as Parquet: {error}", "malformed-parquet") from error


def read_frame(frame: Any, side: Side) -> Reading:
    """A table in memory, from any library that speaks Arrow's stream protocol."""
    name = f"the {'detections' if side.scored else 'ground truth'} table"
    try:
        table = pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot read {name}: {error}. Give each column one name and one type."
        ) from error
    columns = _BorrowedTable(table, Origin(name))
    return read_columns(columns, side, "parquet", "a data frame", stated_in(name, table.schema))


def write_parquet(path: PathLike, rows: Annotations, columns: Mapping[str, list[Any]]) -> None:
    from pyarrow import parquet

    classes = rows.classes
    listed = [
        {"id": each, **({"name": name} if "name" in entry else {})}
        for each, name, entry in zip(classes.ids, classes.names, classes.fields, strict=True)
    ]
    about = {
        "schema": PARQUET_SCHEMA,
        "normalised": rows.normalised,
        "lists_images": rows.images.declared is not None,
        "classes": None if classes.declared is None else listed,
    }
    table = pa.table(columns, metadata={METADATA_KEY: json.dumps(about)})
    # Coordinates hardly repeat or compress, and are read much faster when left plain.
    repeating = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
    with atomic_write(path) as file:
        parquet.write_table(
            table, file, use_dictionary=repeating, compression=dict.fromkeys(repeating, "snappy")
        )


def stated_in(path: str, schema: Any) -> Stated:
    text = (schema.metadata or {}).get(METADATA_KEY)
    if text is None:
        return Stated()
    try:
        about = json.loads(text)
        if about["schema"] == PARQUET_SCHEMA:
            listed = about["classes"]
            classes = None if listed is None else {each.pop("id"): each for each in listed}
            return Stated(bool(about["normalised"]), classes, bool(about["lists_images"]))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} has damaged deteval metadata: {short_repr(text)}.") from error
    raise InputError(
        f"{path} has format version {short_repr(about['schema'])}, and this deteval reads version "
        f"{PARQUET_SCHEMA}. Upgrade deteval.",
        "unknown-version",
    )


def _joined(chunks: Sequence[Any], kind: Any, null: float = 0) -> Any:
    """Chunks of numbers as one array, with `null` where there is no value."""
    letter = "f" if pa.types.is_floating(kind) else "i" if pa.types.is_signed_integer(kind) else "u"
    dtype = np.dtype(f"{letter}{kind.bit_width // 8}")
    parts = []
    for chunk in filter(len, chunks):
        part = np.frombuffer(chunk.buffers()[1], dtype, len(chunk), chunk.offset * dtype.itemsize)
        if chunk.null_count:
            part = np.where(_valid(chunk), part, np.full(1, null))
        parts.append(part)
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, dtype), *parts])


def _valid(chunk: Any) -> BoolArray:
    bits = np.unpackbits(np.frombuffer(chunk.buffers()[0], np.uint8), bitorder="little")
    return bits[chunk.offset : chunk.offset + len(chunk)].view(bool)


def _word(value: object) -> str:
    if value is None or value != value:
        return ""
    return value.decode() if isinstance(value, bytes) else str(value)
