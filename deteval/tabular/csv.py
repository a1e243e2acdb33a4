"""The one reader of delimited tables: CSV, as programs and spreadsheets save it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval._utils.decoding import cell_texts
from deteval._utils.files import PathLike, reporting_os_errors
from deteval.data.annotations import Origin
from deteval.data.tables import encode_integers
from deteval.errors import InputError
from deteval.tabular import _csv
from deteval.tabular.csv_scanning import ColumnBlock, Grouping, ParsedTable, scan_rows, scan_table
from deteval.tabular.header import FORMULA_GUARD
from deteval.tabular.numbers import parse_numbers
from deteval.tabular.table import Columns, distinct_words


class TextTable(Columns):
    """The rows under a header. Columns without a name, such as a pandas index, are left out."""

    def __init__(self, grid: ParsedTable) -> None:
        super().__init__(grid.text.name, (grid.header.names[each] for each in grid.positions))
        self._grid = grid
        self._as_written: ParsedTable | None = None

    def __len__(self) -> int:
        return len(self._grid.lines) // 8

    @cached_property
    def origin(self) -> Origin:
        return Origin(self.name, "csv", "line", np.frombuffer(self._grid.lines, np.int64))

    def words(self, column: int | str) -> tuple[list[str], IndexArray]:
        """A column's distinct texts, without quotes or padding, and each row's index into them."""
        grid, index = self._grid, self._index(column)
        if grid.holds[index] & _csv.OTHER_NUMBERS:
            position = grid.positions[index]
            grid = self._with_spelling_of(position)
            index = grid.positions.index(position)
        return _words(grid, index, self.place)

    def integers(self, column: int | str) -> NDArray[np.int64] | None:
        index = self._index(column)
        return None if self._grid.holds[index] else _column_of(self._grid, index).astype(np.int64)

    def text(self, column: int | str) -> list[str]:
        """One text a row."""
        words, codes = self.words(column)
        return list(map(words.__getitem__, codes.tolist()))

    def numbers(self, column: int | str) -> FloatArray:
        """One number a row; `MISSING` (a NaN) for an empty cell or NA. 85% is 0.85."""
        index = self._index(column)
        if not self._grid.holds[index] & _csv.WORDS:
            return np.ascontiguousarray(_column_of(self._grid, index))
        values = _column_of(self._grid, index).copy()
        rows = np.flatnonzero(_is_word(values))
        words, codes = _spelled(self._grid, values[rows], lambda row: self.place(rows[row]))
        if any("," in word for word in words):  # then a point may mark thousands
            rows, (words, codes) = np.arange(len(self)), self.words(index)

        def place(word: int) -> str:
            return f"{self.place(rows[np.argmax(codes == word)])}: {self.columns[index]}"

        values[rows] = parse_numbers(words, place, self._sample)[codes]
        return values

    def matrix(self, columns: Sequence[int | str]) -> FloatArray:
        """Several columns of numbers, shape (rows, columns)."""
        indices = [self._index(column) for column in columns]
        places = [self._grid.places[index] for index in indices]
        if len({id(sheet) for sheet, _ in places}) != 1:
            return super().matrix(indices)
        values = _cells_of(self._grid, sheet := places[0][0])
        spelled = [at for at, index in enumerate(indices) if self._grid.holds[index] & _csv.WORDS]
        if spelled or indices != sheet.columns:
            values = values.take([at for _, at in places], axis=1)
        for at in spelled:
            values[:, at] = self.numbers(indices[at])
        return values

    def _with_spelling_of(self, position: int) -> ParsedTable:
        """The file read again, for how a column's numbers are written: 1.10 is not 1.1."""
        grid, known = self._grid, self._as_written
        if known is None or position not in known.positions:
            # If a second column is wanted so, more will be.
            positions = [position] if known is None else grid.positions
            with reporting_os_errors("read", self.name):
                known = scan_rows(grid.text, grid.header, positions, set(positions))
            if known.lines != grid.lines:
                raise InputError(f"{self.name} changed while it was read. Run again.", "file")
            self._as_written = known
        return known

    def _sample(self) -> list[str]:
        """Cells that show how the file writes its numbers."""
        text, header, positions, *_ = self._grid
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


def _cells_of(grid: ParsedTable, sheet: ColumnBlock) -> FloatArray:
    return np.frombuffer(sheet.cells).reshape(len(grid.lines) // 8, len(sheet.columns))


def _column_of(grid: ParsedTable, index: int) -> FloatArray:
    sheet, at = grid.places[index]
    return _cells_of(grid, sheet)[:, at]


def _is_word(cells: FloatArray) -> BoolArray:
    return cells.view(np.int64) >> 48 == _csv.WORD_BITS >> 48


def _words(
    grid: ParsedTable, index: int, place: Callable[[int], str]
) -> tuple[list[str], IndexArray]:
    """The texts of a column whose numbers, if it has any, are all plain integers."""
    cells = _column_of(grid, index)
    if not grid.holds[index]:
        integers, codes = encode_integers(cells.astype(np.int64))
        return list(map(str, integers.tolist())), codes
    rows = np.flatnonzero(_is_word(cells))
    if len(rows) == len(cells):
        return _spelled(grid, cells, place)
    words, own = _spelled(grid, cells[rows], lambda row: place(rows[row]))
    is_integer = ~np.isnan(cells)
    integers, others = encode_integers(cells[is_integer].astype(np.int64))
    codes = np.full(len(cells), len(words) + len(integers), np.int32)
    codes[rows], codes[is_integer] = own, others + len(words)
    empty = [""] if grid.holds[index] & _csv.EMPTY_CELLS else []
    return distinct_words([*words, *map(str, integers.tolist()), *empty], codes)


def _spelled(
    grid: ParsedTable, cells: FloatArray, place: Callable[[int], str]
) -> tuple[list[str], IndexArray]:
    """The texts of cells that are all words."""
    numbers, codes = encode_integers(cells.view(np.int64) - _csv.WORD_BITS)
    ends = np.frombuffer(grid.word_ends, np.int64)
    spans = zip(
        np.where(numbers, ends[numbers - 1], 0).tolist(), ends[numbers].tolist(), strict=True
    )
    written = [grid.letters[start:stop].tobytes() for start, stop in spans]
    words = cell_texts(written, lambda word: place(int(np.argmax(codes == word))))
    return distinct_words(
        [FORMULA_GUARD.sub("", each) if "'" in each else each for each in words], codes
    )
