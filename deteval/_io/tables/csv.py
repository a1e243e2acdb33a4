"""The one reader of delimited tables: CSV, as programs and spreadsheets save it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from deteval._data import Origin
from deteval._data.id_tables import encode_integers
from deteval._io.tables import _csv
from deteval._io.tables.csv_scanning import (
    ColumnBlock,
    Grouping,
    ParsedTable,
    scan_rows,
    scan_table,
)
from deteval._io.tables.header import FORMULA_GUARD, HeaderRow
from deteval._io.tables.numbers import parse_numbers
from deteval._io.tables.quotes import cell_texts
from deteval._io.tables.table import Table, deduplicate
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval._utils.blocks import FileText
from deteval._utils.errors import InputError
from deteval._utils.files import PathLike, reporting_os_errors


class TextTable(Table):
    """The rows under a header. Columns without a name, such as a pandas index, are left out."""

    def __init__(self, parsed: ParsedTable) -> None:
        super().__init__(parsed.text.name, (parsed.header.names[each] for each in parsed.positions))
        self._parsed = parsed
        self._as_written: ParsedTable | None = None

    def __len__(self) -> int:
        return len(self._parsed.lines) // 8

    @cached_property
    def origin(self) -> Origin:
        return Origin(self.name, "line", np.frombuffer(self._parsed.lines, np.int64))

    def factorize(self, column: int | str) -> tuple[list[str], IndexArray]:
        parsed, index = self._parsed, self._index(column)
        if parsed.cell_kinds[index] & _csv.OTHER_NUMBERS:
            position = parsed.positions[index]
            parsed = self._with_spelling_of(position)
            index = parsed.positions.index(position)
        return _words(parsed, index, self.location)

    def integers(self, column: int | str) -> NDArray[np.int64] | None:
        index = self._index(column)
        return (
            None
            if self._parsed.cell_kinds[index]
            else _column_of(self._parsed, index).astype(np.int64)
        )

    def numbers(self, column: int | str) -> FloatArray:
        index = self._index(column)
        if not self._parsed.cell_kinds[index] & _csv.WORDS:
            return np.ascontiguousarray(_column_of(self._parsed, index))
        values = _column_of(self._parsed, index).copy()
        rows = np.flatnonzero(_is_word(values))
        words, codes = _spelled(self._parsed, values[rows], lambda row: self.location(rows[row]))
        if any("," in word for word in words):  # then a point may mark thousands
            rows, (words, codes) = np.arange(len(self)), self.factorize(index)

        def place(word: int) -> str:
            return f"{self.location(rows[np.argmax(codes == word)])}: {self.columns[index]}"

        values[rows] = parse_numbers(words, place, self._sample)[codes]
        return values

    def matrix(self, columns: Sequence[int | str]) -> FloatArray:
        """Several columns of numbers, shape (rows, columns)."""
        indices = [self._index(column) for column in columns]
        places = [self._parsed.places[index] for index in indices]
        if len({id(block) for block, _ in places}) != 1:
            return super().matrix(indices)
        values = _cells_of(self._parsed, block := places[0][0])
        spelled = [
            at for at, index in enumerate(indices) if self._parsed.cell_kinds[index] & _csv.WORDS
        ]
        if spelled or indices != block.columns:
            values = values.take([at for _, at in places], axis=1)
        for at in spelled:
            values[:, at] = self.numbers(indices[at])
        return values

    def _with_spelling_of(self, position: int) -> ParsedTable:
        """The file read again, for how a column's numbers are written: 1.10 is not 1.1."""
        parsed, known = self._parsed, self._as_written
        if known is None or position not in known.positions:
            # If a second column is wanted so, more will be.
            positions = [position] if known is None else parsed.positions
            with reporting_os_errors("read", self.name):
                known = scan_rows(parsed.text, parsed.header, positions, set(positions))
            if known.lines != parsed.lines:
                raise InputError(f"{self.name} changed while it was read. Run again.", "file")
            self._as_written = known
        return known

    def _sample(self) -> list[str]:
        """Cells that show how the file writes its numbers."""
        text, header, positions, *_ = self._parsed
        head = scan_rows(text, header, positions, set(positions), first_block_only=True)
        cells = np.concatenate([_column_of(head, each)[:200] for each in range(len(positions))])
        return _spelled(head, cells[_is_word(cells)], lambda _: self.name)[0]


def read_table(
    path: PathLike, headers: Iterable[str] = (), grouping: Grouping | None = None
) -> TextTable:
    """Read a table whose header is the row, near the top, that has the most of `headers`.

    If no row has any, it is the first of the widest rows.
    """
    with reporting_os_errors("read", path):
        return TextTable(scan_table(os.fspath(path), tuple(headers), grouping))


def read_table_under(path: PathLike, header: HeaderRow) -> TextTable:
    """Read a table that has no header row of its own."""
    with reporting_os_errors("read", path):
        text = FileText(path)
        named = [position for position, name in enumerate(header.names) if name]
        return TextTable(scan_rows(text, header, named))


def _cells_of(parsed: ParsedTable, block: ColumnBlock) -> FloatArray:
    return np.frombuffer(block.cells).reshape(len(parsed.lines) // 8, len(block.columns))


def _column_of(parsed: ParsedTable, index: int) -> FloatArray:
    block, at = parsed.places[index]
    return _cells_of(parsed, block)[:, at]


def _is_word(cells: FloatArray) -> BoolArray:
    return cells.view(np.int64) >> 48 == _csv.WORD_BITS >> 48


def _words(
    parsed: ParsedTable, index: int, place: Callable[[int], str]
) -> tuple[list[str], IndexArray]:
    """The texts of a column whose numbers, if it has any, are all plain integers."""
    cells = _column_of(parsed, index)
    if not parsed.cell_kinds[index]:
        integers, codes = encode_integers(cells.astype(np.int64))
        return list(map(str, integers.tolist())), codes
    rows = np.flatnonzero(_is_word(cells))
    if len(rows) == len(cells):
        return _spelled(parsed, cells, place)
    words, own = _spelled(parsed, cells[rows], lambda row: place(rows[row]))
    is_integer = ~np.isnan(cells)
    integers, others = encode_integers(cells[is_integer].astype(np.int64))
    codes = np.full(len(cells), len(words) + len(integers), np.int32)
    codes[rows], codes[is_integer] = own, others + len(words)
    empty = [""] if parsed.cell_kinds[index] & _csv.EMPTY_CELLS else []
    return deduplicate([*words, *map(str, integers.tolist()), *empty], codes)


def _spelled(
    parsed: ParsedTable, cells: FloatArray, place: Callable[[int], str]
) -> tuple[list[str], IndexArray]:
    """The texts of cells that are all words."""
    numbers, codes = encode_integers(cells.view(np.int64) - _csv.WORD_BITS)
    ends = np.frombuffer(parsed.word_ends, np.int64)
    spans = zip(
        np.where(numbers, ends[numbers - 1], 0).tolist(), ends[numbers].tolist(), strict=True
    )
    written = [parsed.string_bytes[start:stop].tobytes() for start, stop in spans]
    words = cell_texts(written, lambda word: place(int(np.argmax(codes == word))))
    return deduplicate(
        [FORMULA_GUARD.sub("", each) if "'" in each else each for each in words], codes
    )
