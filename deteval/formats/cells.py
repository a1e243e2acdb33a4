"""Text split into rows of cells: what tables and folders of text files are read through."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from deteval import parallel
from deteval.arrays import MISSING, Flags, Floats, Indices, Offsets, offsets_of
from deteval.data.columns import Origin
from deteval.errors import InputError, shown
from deteval.formats import _cells
from deteval.formats.files import PathLike, reporting_os_errors
from deteval.formats.spelling import spelled_numbers

Bytes = NDArray[np.uint8]

MOST_BYTES = 2**32 - 1024  # a cell's place is held in 32 bits
_PIECE = 1 << 21
_WORD_BITS = 0x7FF8_0000_0000_0ABC  # the NaN that stands for a cell that is not a plain number
_WORD = float(np.uint64(_WORD_BITS).view(np.float64))
_ENDING = b"\n" + bytes(_cells.PADDING)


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
        starts[self.width <= column] = len(self.text) - len(_ENDING)  # reads as an empty cell
        return starts


def is_word(values: Floats) -> Flags:
    """Which of `Cells.plain_numbers` stand for other text."""
    return values.view(np.uint64) == _WORD_BITS


def not_utf8(place: str, found: bytes) -> InputError:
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


def read_padded(path: PathLike) -> Bytes:
    """A file's bytes, with the ending that `split_file` needs."""
    with reporting_os_errors("read", path), open(path, "rb") as file:
        if not os.path.isfile(path):
            return np.frombuffer(file.read() + _ENDING, np.uint8)
        size = os.path.getsize(path)
        _limit(os.fspath(path), size)
        text = np.empty(size + len(_ENDING), np.uint8)

        def read(span: tuple[int, int]) -> None:
            with open(path, "rb") as own:
                own.seek(span[0])
                own.readinto(text[span[0] : span[1]].data)

        parallel.run(read, parallel.spans(size, 4 * _PIECE))
    text[size:] = np.frombuffer(_ENDING, np.uint8)
    return text


def split_file(name: str, text: Bytes, start: int, lines_before: int, separator: str) -> Cells:
    """The rows from byte `start` on. The separator " " stands for any run of blanks."""
    stop = len(text) - _cells.PADDING
    cuts = {start, stop}
    for guess in range(start + _PIECE, stop - _PIECE // 2, _PIECE):
        if (found := text[guess : guess + _PIECE // 2] == ord("\n")).any():
            cuts.add(guess + int(found.argmax()) + 1)
    roles = _roles(" \t", "") if separator == " " else _roles("", separator)

    def split(bounds: Offsets) -> Cells:
        return _split(text, bounds, roles, separator * 2, _table_origin(name, lines_before))

    try:
        return split(np.array(sorted(cuts)))
    except _OpenQuote:  # a cut may lie within a quoted cell
        pass
    try:
        return split(np.array([start, stop]))
    except _OpenQuote as quote:
        raise quote.error(name, text[: quote.at].tobytes()) from None


def split_files(name: str, paths: Sequence[str], contents: Sequence[bytes], gaps: str) -> Cells:
    """The rows of several files, whose cells lie between blanks or runs of the marks `gaps`."""
    bounds = offsets_of(np.fromiter(map(len, contents), np.int64, len(contents)) + 1)
    _limit(name, int(bounds[-1]))
    text = np.frombuffer(b"\n".join([*contents, _ENDING]), np.uint8)

    def origin(line: Indices, rows: Offsets, _: Offsets) -> Origin:
        file = np.repeat(np.arange(len(paths), dtype=np.int32), rows)
        return Origin(name, "text", "line", line, tuple(paths), file)

    try:
        return _split(text, bounds, _roles(" \t" + gaps, ""), gaps.ljust(2), origin)
    except _OpenQuote as quote:
        file = int(np.searchsorted(bounds, quote.at, "right")) - 1
        raise quote.error(paths[file], contents[file][: quote.at - bounds[file]]) from None


@dataclass
class _OpenQuote(Exception):
    at: int

    def error(self, name: str, before: bytes) -> InputError:
        line = before.count(b"\n") + 1
        return InputError(f"{name}, line {line}: a quote opens here and is never closed.")


def _table_origin(name: str, lines_before: int) -> Callable[[Indices, Offsets, Offsets], Origin]:
    def origin(line: Indices, rows: Offsets, lines: Offsets) -> Origin:
        line += np.repeat((offsets_of(lines)[:-1] + lines_before).astype(np.int32), rows)
        return Origin(name, "csv", "line", line)

    return origin


def _split(
    text: Bytes,
    bounds: Offsets,
    roles: bytes,
    marks: str,
    origin: Callable[[Indices, Offsets, Offsets], Origin],
) -> Cells:
    """Split the pieces between `bounds` on threads, each into its own part of the cell arrays."""
    pieces = len(bounds) - 1
    batches = parallel.spans(pieces, max(pieces * _PIECE // len(text), 1))
    room = parallel.run(
        lambda batch: _cells.survey(text, bounds[batch[0]], bounds[batch[1]], marks.encode()),
        batches,
    )
    heads = offsets_of(np.array([cells + 1 for _, cells in room]))
    values, starts = np.empty(heads[-1]), np.empty(heads[-1], np.uint32)
    rows, lines = np.zeros((2, pieces), np.int64)

    def split(index: int) -> NDArray[np.int32]:
        low, high = batches[index]
        table = np.empty((3, room[index][0] + 1), np.int32)
        count, unclosed = _cells.split(
            text, bounds[low : high + 1], roles, MISSING, _WORD, heads[index], values, starts,
            table[0].view(np.uint32), table[1], table[2], rows[low:high], lines[low:high],
        )  # fmt: skip
        if unclosed >= 0:
            raise _OpenQuote(unclosed)
        return table[:, :count]

    first, width, line = np.hstack(parallel.run(split, range(len(batches)), "reading"))
    return Cells(
        origin(line, rows, lines), first.view(np.uint32), width, text, roles, values, starts
    )


def _roles(gaps: str, separator: str) -> bytes:
    roles = bytearray([_cells.LETTER] * 256)
    for letters, role in (
        (" \t", _cells.BLANK), (gaps, _cells.GAP), (separator, _cells.SEPARATOR),
        ("\r\n", _cells.LINE_END),
    ):  # fmt: skip
        for letter in letters.encode():
            roles[letter] = role
    return bytes(roles)


def _limit(name: str, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"{name} holds more than 4 GiB of text: use Parquet.", "too-large")


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    if cell[-1:] == '"' and cell.startswith(('"', '="')):
        return cell.removeprefix("=")[1:-1].replace('""', '"').strip()
    return cell
