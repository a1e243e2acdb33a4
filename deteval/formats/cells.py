"""Text split into rows of cells: what tables and folders of text files are read through."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from deteval.arrays import MISSING, Flags, Floats, Indices, offsets_of
from deteval.data.columns import Origin
from deteval.errors import InputError, shown
from deteval.formats import _cells
from deteval.formats.files import PathLike, reporting_os_errors
from deteval.formats.spelling import spelled_numbers
from deteval.formats.splitting import (
    ENDING,
    WORD_BITS,
    OpenQuote,
    Split,
    check_size,
    open_quote,
    roles_of,
    split_pieces,
    split_table,
)

Bytes = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Cells:
    """Rows of any width. A `column` is counted from 0: one number, or one for each row."""

    origin: Origin  # each row's file and line
    first: NDArray[np.uint32]  # each row's first cell
    width: Indices
    text: Bytes
    roles: bytes
    values: Floats
    starts: NDArray[np.uint32]

    def __len__(self) -> int:
        return len(self.first)

    def take(self, rows: NDArray[Any]) -> Self:
        """The rows of the given indices."""
        return replace(
            self, origin=self.origin.take(rows), first=self.first[rows], width=self.width[rows]
        )

    def without(self, flagged: Flags) -> Self:
        return self.take(np.flatnonzero(~flagged)) if flagged.any() else self

    def initials(self, column: Any = 0) -> Bytes:
        """The first byte of each row's cell."""
        return self.text.take(self._starts(column))

    def line(self, row: int) -> str:
        """A row as it is written, for a message."""
        start = int(self.starts[self.first[row]])
        return self.text[start : start + 400].tobytes().splitlines()[0].decode("utf-8", "replace")

    def words(self, column: Any, last: Any = None) -> tuple[list[str], Indices]:
        """The texts of a column, or of the columns up to `last`, and each row's index into them."""
        heads = self._starts(column)
        codes = np.empty(len(self), np.int32)
        tails = heads if last is None else self._starts(last)
        distinct = _cells.encode(self.text, self.roles, heads, tails, codes)
        try:
            return [_unquoted(each.decode()) for each in distinct], codes
        except UnicodeDecodeError as error:
            row = int(np.argmax(codes == distinct.index(error.object)))
            raise not_utf8(self.origin.place(row), error.object) from None

    def plain_numbers(self, column: Any) -> Floats:
        """A column's values; NaN for all but plainly written numbers."""
        values = self.values.take(self.first + column, mode="clip")
        values[self.width <= column] = MISSING
        return values

    def numbers(self, column: Any, name: str) -> Floats:
        """A column of numbers, however they are written. Empty cells are `MISSING`."""
        values = self.plain_numbers(column)
        if not is_word(values).any():
            return values
        words, codes = self.words(column)

        def place(word: int) -> str:
            return f"{self.origin.place(int(np.argmax(codes == word)))}: {name}"

        return spelled_numbers(words, place, self._sample)[codes]

    def matrix(self, columns: Sequence[int], names: Sequence[str]) -> Floats:
        """Several columns of numbers, shape (rows, columns)."""
        values, wanted = np.empty((len(self), len(columns))), np.array(columns, np.int32)
        if _cells.gather(self.values, self.first, self.width, wanted, MISSING, values):
            for index in np.flatnonzero(is_word(values).any(axis=0)).tolist():
                values[:, index] = self.numbers(columns[index], names[index])
        return values

    def _sample(self) -> list[str]:
        """Cells that show how the file writes its numbers."""
        head = self.take(np.arange(min(len(self), 200)))
        return [word for column in range(head.width.max()) for word in head.words(column)[0]]

    def _starts(self, column: Any) -> NDArray[np.uint32]:
        starts = self.starts.take(self.first + column, mode="clip")
        starts[self.width <= column] = len(self.text) - len(ENDING)  # reads as an empty cell
        return starts


def is_word(values: Floats) -> Flags:
    """Which of `Cells.plain_numbers` stand for other text."""
    return values.view(np.uint64) == WORD_BITS


def not_utf8(place: str, found: bytes) -> InputError:
    if found.startswith((b"\xff\xfe", b"\xfe\xff")):
        return InputError(
            f'{place} is not UTF-8: it looks like UTF-16 (Excel\'s "Unicode Text"). '
            "Save the file as UTF-8.",
            "encoding",
        )
    return InputError(
        f"{place}: {shown(found[:24])} is not UTF-8 text. Save the file as UTF-8.", "encoding"
    )


def read_text(path: PathLike) -> str:
    """A small text file."""
    with reporting_os_errors("read", path), open(path, "rb") as file:
        content = file.read()
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise not_utf8(os.fspath(path), error.object[error.start :]) from None


def split_file(name: str, text: memoryview, start: int, lines_before: int, separator: str) -> Cells:
    """The rows from byte `start` on. The separator " " stands for any run of blanks."""
    split = split_table(name, text, start, separator)
    line = _joined(split, 2)
    earlier = offsets_of(np.asarray(split.lines))[:-1] + lines_before
    line += np.repeat(earlier.astype(np.int32), split.rows)
    return _as_cells(split, Origin(name, "csv", "line", line))


def split_files(name: str, paths: Sequence[str], contents: Sequence[bytes], gaps: str) -> Cells:
    """The rows of several files, whose cells lie between blanks or runs of the marks `gaps`."""
    bounds = offsets_of(np.fromiter(map(len, contents), np.int64, len(contents)) + 1)
    check_size(name, int(bounds[-1]))
    text = memoryview(b"\n".join([*contents, ENDING]))
    try:
        split = split_pieces(text, bounds.tolist(), roles_of(" \t" + gaps, ""), gaps.ljust(2))
    except OpenQuote as quote:
        index = int(np.searchsorted(bounds, quote.at, "right")) - 1
        raise open_quote(paths[index], contents[index][: quote.at - bounds[index]]) from None
    file = np.repeat(np.arange(len(paths), dtype=np.int32), split.rows)
    return _as_cells(split, Origin(name, "text", "line", _joined(split, 2), tuple(paths), file))


def _joined(split: Split, column: int) -> NDArray[Any]:
    return np.concatenate([np.asarray(table[column]) for table in split.tables])


def _as_cells(split: Split, origin: Origin) -> Cells:
    text, values, starts = map(np.asarray, (split.text, split.values, split.starts))
    return Cells(origin, _joined(split, 0), _joined(split, 1), text, split.roles, values, starts)


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    if cell[-1:] == '"' and cell.startswith(('"', '="')):
        return cell.removeprefix("=")[1:-1].replace('""', '"').strip()
    return cell
