"""Parquet files and data frames as tables, through pyarrow."""

from __future__ import annotations

import os
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from deteval._data import Origin, encode_ids
from deteval._io.tables.header import Header, column_key
from deteval._io.tables.table import Table
from deteval._io.writers.lines import Coded
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval._utils.errors import InputError
from deteval._utils.files import HeldFile, PathLike, hold_if_packed
from deteval._utils.missing import MISSING
from deteval._utils.outputs import atomic_write


class ArrowTable(Table):
    """An Arrow table. Its buffers are read directly, as pyarrow's conversions import pandas."""

    def __init__(self, table: Any, origin: Origin) -> None:
        super().__init__(origin.name, table.column_names)
        self.table, self.origin = table, origin

    def __len__(self) -> int:
        return len(self.table)

    def factorize(self, column: int | str) -> tuple[list[str], IndexArray]:
        values = self.table.column(self._index(column))
        if pa.types.is_integer(values.type) and not values.null_count:
            ids, codes = encode_ids(_joined(values.chunks, values.type), "ids")
            return list(map(str, ids)), codes
        if pa.types.is_nested(values.type):
            words = [str(value or "") for value in values.to_pylist()]
            return words, np.arange(len(words), dtype=np.int32)
        if not pa.types.is_dictionary(values.type):
            values = values.dictionary_encode()
        chunks = values.unify_dictionaries().chunks
        listed = chunks[0].dictionary.to_pylist() if chunks else []
        indices = _joined([chunk.indices for chunk in chunks], values.type.index_type, len(listed))
        used, codes = encode_ids(indices, "ids")
        listed.append(None)
        return [_word(listed[int(index)]) for index in used], codes

    def integers(self, column: int | str) -> NDArray[np.int64] | None:
        values = self.table.column(self._index(column))
        if not pa.types.is_signed_integer(values.type) or values.null_count:
            return None
        return _joined(values.chunks, values.type).astype(np.int64, copy=False)

    def numbers(self, column: int | str) -> FloatArray:
        """Return a copy, because a data frame's buffers are the user's, who may change them."""
        values = self.table.column(self._index(column))
        if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
            return _joined(values.chunks, values.type, MISSING).astype(np.float64)
        return super().numbers(column)

    def values(self, column: int) -> list[Any]:
        return self.table.column(column).to_pylist()


@contextmanager
def reporting_arrow_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {name} as Parquet: {error}", "malformed-parquet") from error


def read_parquet(
    name: str, paths: Sequence[str], columns: Iterable[str] | None = None
) -> ArrowTable:
    """Read one or more files. If `columns` are named, the others cost no time or memory."""
    keys = None if columns is None else set(map(column_key, columns))
    with reporting_arrow_errors(name):
        parts = [read_row_groups(path, keys=keys) for path in paths]
        table = pa.concat_tables(parts, promote_options="permissive")
    if len(parts) == 1:
        return ArrowTable(table, Origin(name))
    file = np.arange(len(parts)).repeat(list(map(len, parts)))
    return ArrowTable(table, Origin.in_files(name, "row", paths, file))


def read_row_groups(
    path: str, groups: Sequence[int] | None = None, keys: Container[str] | None = None
) -> Any:
    """Read some or all rows of a file. A column whose name is not in `keys` holds only nulls."""
    path = hold_if_packed(path)
    source = pa.BufferReader(path.content) if isinstance(path, HeldFile) else path
    metadata = parquet.read_metadata(source)
    schema = metadata.schema.to_arrow_schema()
    chosen = range(metadata.num_row_groups) if groups is None else groups
    texts = [column.name for column in schema if pa.types.is_string(column.type)]
    skipped = [name for name in schema.names if keys is not None and column_key(name) not in keys]
    with parquet.ParquetFile(source, metadata=metadata, read_dictionary=texts) as file:
        columns = [name for name in schema.names if name not in skipped] if skipped else None
        table = file.read_row_groups(chosen, columns, use_threads=parallel.thread_count() > 1)
    table.validate()
    # pyarrow stops at a damaged count of rows, and says nothing.
    count = sum(metadata.row_group(group).num_rows for group in chosen)
    count = max(count, metadata.num_rows) if groups is None else count
    if len(table) != count:
        raise pa.ArrowInvalid(f"found {len(table):,} of {count:,} rows. Write it again.")
    for name in skipped:
        table = table.append_column(name, pa.nulls(len(table)))
    for folder in reversed(os.path.dirname(path).split(os.sep)):  # Hive keeps columns in these
        name, equals, value = map(unquote, folder.partition("="))
        if not equals:
            break
        if column_key(name) not in map(column_key, table.column_names):
            value = "" if value == "__HIVE_DEFAULT_PARTITION__" else value
            table = table.append_column(name, pa.repeat(value, len(table)))
    return table


def read_frame(frame: Any, name: str) -> ArrowTable:
    """Read a table in memory, from any library that supports Arrow's stream protocol."""
    try:
        return ArrowTable(pa.table(frame), Origin(name))
    except (pa.ArrowException, TypeError, ValueError) as error:
        message = f"Cannot read {name}: {error}. Give each column one name and one type."
        raise InputError(message) from error


def _as_array(column: list[Any] | FloatArray | Coded) -> Any:
    if isinstance(column, Coded):
        return pa.array(column.values).take(column.codes)
    return pa.array(column, mask=np.isnan(column) if isinstance(column, np.ndarray) else None)


def write_parquet(path: PathLike, columns: Mapping[str, Any], metadata: Any) -> None:
    """Write columns, which are lists, `Coded` values, or arrays of floats with NaN for a gap."""
    table = pa.table({name: _as_array(one) for name, one in columns.items()}, metadata=metadata)
    # Coordinates hardly repeat or compress, and are read much faster when left plain.
    repeating = [column.name for column in table.schema if not pa.types.is_floating(column.type)]
    compression = dict.fromkeys(repeating, "snappy")
    with atomic_write(path) as file:
        parquet.write_table(table, file, use_dictionary=repeating, compression=compression)


def filtered_parquet(
    path: str,
    rows: NDArray[Any],
    kept: BoolArray,
    score_names: Sequence[str],
    scores: FloatArray | None,
) -> bytes:
    """Return a file without those of `rows` that are not `kept`, and with their new scores."""
    path, copy = hold_if_packed(path), pa.BufferOutputStream()
    source = pa.BufferReader(path.content) if isinstance(path, HeldFile) else path
    with reporting_arrow_errors(path), parquet.ParquetFile(source) as file:
        table = file.read()
        if scores is not None:
            # In single precision, a new score could tie with another, or fall below its threshold.
            column = Header(path, table.column_names).require(*score_names)
            values = np.full(len(table), np.nan)
            values[rows] = scores
            scored = pa.array(values, mask=np.isnan(values))
            table = table.set_column(column, table.column_names[column], scored)
        is_kept = np.ones(len(table), bool)
        is_kept[rows] = kept
        parquet.write_table(table.filter(pa.array(is_kept)), copy)
    return copy.getvalue().to_pybytes()


def _joined(chunks: Sequence[Any], kind: Any, null: float = 0) -> Any:
    """Join chunks of numbers in one array, with `null` where there is no value."""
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
