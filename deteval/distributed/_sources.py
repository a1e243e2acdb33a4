"""Reads Parquet parts and Dask frames on the workers, as one process would read them whole."""

from __future__ import annotations

import os
from collections.abc import Container, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from deteval._data import Annotations, Attributes, Images, Origin
from deteval._io.files.identify import open_source
from deteval._io.formats.parquet import stated_in
from deteval._io.options import SourceOptions
from deteval._io.parsers import column_names
from deteval._io.parsers.boxes_table import FileMetadata, read_boxes
from deteval._io.parsers.layouts import sample_rows
from deteval._io.tables.arrow import ArrowTable, read_row_groups, reporting_arrow_errors
from deteval._io.tables.header import column_key
from deteval._utils.arrays import IndexArray
from deteval._utils.choices import Coordinates
from deteval._utils.errors import Finding
from deteval.distributed._cluster import reduced, results, task
from deteval.distributed._diagnostics import merge_findings
from deteval.distributed._parts import BYTES_PER_PART, Part, key_rows, merge_key_rows, size_of

_BYTES_PER_ROW = 64  # the least that a row takes in memory, however well Parquet encodes it
_SAMPLED_PIECES = 8
_ID_COLUMNS = {
    "images": (*column_names.IMAGE_IDS, *column_names.IMAGE_NAMES, "name", "id"),
    "classes": (*column_names.CLASS_IDS, *column_names.CLASS_NAMES, *column_names.CLASSES, "name"),
}
_TEXT = "\0text"


class PartitionedSource(NamedTuple):
    """One input on the cluster."""

    key_rows: Annotations
    parts: list[Any]  # futures of Parts
    size: int  # in bytes


class _Piece(ArrowTable):
    """Some rows of a table. The ids in `text_columns` stay text, even if all look like numbers."""

    def __init__(self, table: Any, origin: Origin, text_columns: Container[str] = ()) -> None:
        super().__init__(table, origin)
        self.text_columns = text_columns

    def factorize(self, column: int | str) -> tuple[list[str], IndexArray]:
        words, codes = super().factorize(column)
        return [*words, _TEXT] if self._is_text(column) else words, codes

    def integers(self, column: int | str) -> NDArray[np.int64] | None:
        return None if self._is_text(column) else super().integers(column)

    def _is_text(self, column: int | str) -> bool:
        return self.keys[self._index(column)] in self.text_columns


def read_partitioned(client: Any, data: Any, options: SourceOptions) -> PartitionedSource | None:
    """Have the workers read an input. Return None if it is neither Parquet nor a Dask frame."""
    source = open_source(data, options)
    if hasattr(data, "to_delayed"):
        title, stated = "a Dask frame", FileMetadata()
        pieces = _frame_pieces(client, data, options)
    elif source.kind == "parquet":
        title, (stated, pieces) = "Parquet", _parquet_pieces(source.name, source.paths)
    else:
        return None
    stated = stated._replace(is_part=len(pieces) > 1)
    read = partial(task, _read, stated=stated, title=title)

    # What the reader infers from the values is inferred once, so that all parts are read alike.
    sample = read_boxes(_sample(client, pieces), options, title, stated)
    coordinates: Coordinates = "normalised" if sample.normalised else "pixels"
    options = options._replace(box_format=sample.metadata.box_format, coordinates=coordinates)
    parts = client.compute([read(piece, options=options) for piece in pieces])
    surveys = list(results(client, [task(_survey, part) for part in parts]))
    texts = {table for survey in surveys for table, kind in survey.id_types if kind is str}
    for at, survey in enumerate(surveys):
        if tables := [table for table in texts if (table, int) in survey.id_types]:
            parts[at] = client.compute(read(pieces[at], options=options, text_tables=tables))

    findings = merge_findings([survey.findings for survey in surveys])
    # The parts were told their box format, so only the sample can have doubts about it.
    findings += [layout.finding for layout in sample.metadata.open_layouts]
    metadata = sample.metadata._replace(findings=tuple(findings))
    keys = replace(gather_key_rows(client, parts), metadata=metadata)
    return PartitionedSource(keys, parts, sum(survey.size for survey in surveys))


def gather_key_rows(
    client: Any, parts: Sequence[Any], favoured: Images | None = None
) -> Annotations:
    keys = [task(_key_rows, part, favoured=favoured) for part in parts]
    return client.compute(reduced(merge_key_rows, keys, favoured=favoured)).result()


def _parquet_pieces(name: str, paths: Sequence[str]) -> tuple[FileMetadata, list[Any]]:
    origin = Origin(name, files=tuple(paths) if len(paths) > 1 else ())
    pieces = []
    for file, path in enumerate(paths):
        with reporting_arrow_errors(path):
            metadata = parquet.read_metadata(path)
        runs: list[tuple[int, list[int]]] = [(0, [])]  # the first row, and the row groups
        start = size = 0
        for index in range(metadata.num_row_groups):  # small ones are read together
            group = metadata.row_group(index)
            added = max(group.total_byte_size, group.num_rows * _BYTES_PER_ROW)
            if size and size + added > BYTES_PER_PART:
                runs.append((start, []))
                size = 0
            runs[-1][1].append(index)
            start, size = start + group.num_rows, size + added
        place = {"path": os.path.abspath(path), "origin": origin, "file": file}
        pieces += [task(_load, groups=groups, first=first, **place) for first, groups in runs]
    return stated_in(paths[0], parquet.read_schema(paths[0])), pieces


def _frame_pieces(client: Any, frame: Any, options: SourceOptions) -> list[Any]:
    name = f"the {options.title} frame"
    origin = Origin(name, files=tuple(f"{name}, partition {n}" for n in range(frame.npartitions)))
    pieces = enumerate(frame.to_delayed())
    # The futures keep the pieces, so that the frame is computed only once.
    return client.compute([task(_convert, item, origin=origin, file=file) for file, item in pieces])


def _load(path: str, groups: list[int], first: int, origin: Origin, file: int) -> Any:
    with reporting_arrow_errors(path):
        return read_row_groups(path, groups), origin, file, first


def _convert(frame: Any, origin: Origin, file: int) -> Any:
    keeps_index = frame.index.name is not None and frame.index.name not in frame.columns
    with reporting_arrow_errors(origin.files[file]):
        return pa.Table.from_pandas(frame, preserve_index=keeps_index, nthreads=1), origin, file, 0


def _placed(loaded: Any) -> tuple[Any, Origin]:
    table, origin, file, first = loaded
    files = np.full(len(table), file, np.int32) if origin.files else None
    return table, replace(origin, numbers=np.arange(len(table)) + first + 1, file=files)


def _sample(client: Any, pieces: Sequence[Any]) -> _Piece:
    """Gather rows from across the input. Pieces may be empty, so go on until there are some."""
    step = -(-len(pieces) // _SAMPLED_PIECES)
    for start in range(step):
        samples = [task(_some_rows, piece) for piece in pieces[start::step]]
        tables, origins = zip(*results(client, samples), strict=True)
        if any(map(len, tables)):
            break
    origin = replace(
        origins[0],
        numbers=np.concatenate([item.numbers for item in origins]),
        file=np.concatenate([item.file for item in origins]) if origins[0].files else None,
    )
    with reporting_arrow_errors(origin.name):
        return _Piece(pa.concat_tables(tables, promote_options="permissive"), origin)


def _some_rows(loaded: Any) -> tuple[Any, Origin]:
    table, origin = _placed(loaded)
    rows = np.arange(len(table))[sample_rows(len(table))]
    return table.take(rows), origin.take(rows)


def _read(
    loaded: Any,
    options: SourceOptions,
    stated: FileMetadata,
    title: str,
    text_tables: Sequence[str] = (),
) -> Part:
    texts = frozenset(column_key(name) for table in text_tables for name in _ID_COLUMNS[table])
    piece = _Piece(*_placed(loaded), texts)
    with reporting_arrow_errors(piece.name):
        rows = read_boxes(piece, options, title, stated)
    if texts:
        images = rows.images.with_ids(set(rows.images.ids) - {_TEXT})
        rows = rows.reindex(images, rows.classes.with_ids(set(rows.classes.ids) - {_TEXT}))
    return Part(replace(rows, attributes=Attributes()))


class _Survey(NamedTuple):
    id_types: set[tuple[str, type]]
    findings: tuple[Finding, ...]
    size: int


def _survey(part: Part) -> _Survey:
    rows = part.rows
    # A table's ids are all numbers or all text, except for the classes that metadata adds.
    ids = {"images": rows.images.ids[:1], "classes": [rows.classes.ids[n] for n in rows.label[:1]]}
    id_types = {(table, type(item)) for table in ids for item in ids[table]}
    return _Survey(id_types, rows.metadata.findings, size_of(rows))


def _key_rows(part: Part, favoured: Images | None) -> Annotations:
    return key_rows(part.rows, favoured)
