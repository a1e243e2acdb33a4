"""Boxes in a CSV file with named columns."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from itertools import chain

from deteval._data import Annotations, GroundTruth
from deteval._data.attributes import lasting_path
from deteval._io.format import ALL_SHAPES, Format, Source, Writer
from deteval._io.options import SourceOptions
from deteval._io.parsers.boxes_table import TABLE_CONVENTIONS, read_boxes
from deteval._io.parsers.column_names import HEADERS, box_and_score, names_box, names_picture
from deteval._io.tables.csv import TextTable, read_table
from deteval._io.tables.header import column_key, find_header
from deteval._io.writers.columns import TABLE_HOLDS, table_columns
from deteval._io.writers.lines import Coded, join_columns, separated
from deteval._utils.errors import InputError
from deteval._utils.outputs import write_pieces
from deteval._utils.text import csv_lines, csv_text


def header_keys(source: Source) -> set[str]:
    """Return the normalised column names of a file that starts like a table of boxes."""
    try:
        header = find_header(source.name, source.head, HEADERS)
    except InputError:
        return set()
    keys = set(map(column_key, header.names))
    has_image = any(re.search("im|file|path|frame", key) for key in keys)
    # Without this, the rows would be read as headerless, whatever the header says of their boxes.
    if not has_image and names_box(keys):
        has_image = names_picture(source.head[header.end :].decode("utf-8", "replace"))
    return keys if header.known >= 3 and has_image and source.name in source.paths else set()


def _table_of(source: Source) -> TextTable:
    return read_table(source.path, HEADERS, box_and_score)


def read(source: Source, options: SourceOptions, title: str = "CSV") -> Annotations:
    reopen = partial(read_table, lasting_path(source.path), HEADERS)
    rows = read_boxes(source.load(_table_of), options, title, reopen=reopen, files=source.paths)
    return replace(rows, attributes=rows.attributes.without_prefixes())


def write(rows: Annotations, path: str, truth: GroundTruth | None) -> None:
    columns = table_columns(rows)
    cells = [_as_cells(one) if isinstance(one, Coded) else one for one in columns.values()]
    header = csv_text(list(columns), ()).encode("utf-8", "backslashreplace")
    lines = join_columns([*separated(cells, ","), "\r\n"], len(cells[0].codes))  # type: ignore[union-attr]
    write_pieces(path, chain([header], lines))


def _as_cells(column: Coded) -> Coded:
    """Quote each value as a cell of CSV. An empty one would get quotes if alone in its line."""
    lines = csv_lines((value, None) for value in column.values)
    return Coded([line.removesuffix(",\r\n") for line in lines], column.codes)


FORMAT = Format(
    read,
    lambda source, options: bool(source.load(header_keys)),
    TABLE_CONVENTIONS,
    ALL_SHAPES,
    also_means=("openimages", "kaggle", "retinanet", "mot"),
    is_fallback=True,
    writer=Writer(write, TABLE_HOLDS, "csv"),
    summary="named columns",
)
