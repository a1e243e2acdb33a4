"""The lines of text files, split into rows of cells."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from deteval._data import Origin
from deteval._io.tables import _cells
from deteval._io.tables.header import cell_texts, open_quote
from deteval._io.tables.numbers import parse_numbers
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, offsets_of
from deteval._utils.blocks import PADDING
from deteval._utils.errors import InputError
from deteval._utils.missing import MISSING

Bytes = NDArray[np.uint8]

MAX_BYTES = 2**32 - 1024  # a cell's place is held in 32 bits
_ENDING = b"\n" + bytes(PADDING)
_WORD_BITS = np.uint64(0x7FF8_0000_0000_0ABC)  # the NaN of a cell that is not a plain number
_BYTES_PER_TASK = 1 << 21


@dataclass(frozen=True, eq=False)
class Cells:
    """Rows of any width. A `column` is counted from 0: one number, or one for each row."""

    origin: Origin  # each row's file and line
    first: NDArray[np.uint32]  # each row's first cell
    width: IndexArray
    text: Bytes
    gaps: bytes  # the marks that part cells
    values: FloatArray
    starts: NDArray[np.uint32]

    def __len__(self) -> int:
        return len(self.first)

    def take(self, rows: NDArray[Any]) -> Self:
        """Select the rows of the given indices."""
        return replace(
            self, origin=self.origin.take(rows), first=self.first[rows], width=self.width[rows]
        )

    def without(self, flagged: BoolArray) -> Self:
        return self.take(np.flatnonzero(~flagged)) if flagged.any() else self

    def initials(self, column: Any = 0) -> Bytes:
        """Return the first byte of each row's cell."""
        return self.text.take(self._starts(column))

    def line(self, row: int) -> str:
        """Return a row as it is written, for a message."""
        start = int(self.starts[self.first[row]])
        return self.text[start : start + 400].tobytes().splitlines()[0].decode("utf-8", "replace")

    def factorize(self, column: Any, last: Any = None) -> tuple[list[str], IndexArray]:
        """Return the distinct texts from `column` to `last`, and each row's index into them."""
        heads = self._starts(column)
        codes = np.empty(len(self), np.int32)
        tails = heads if last is None else self._starts(last)
        distinct = _cells.encode(self.text, self.gaps, heads, tails, codes)
        texts = cell_texts(
            distinct, lambda word: self.origin.location(int(np.argmax(codes == word)))
        )
        return texts, codes

    def plain_numbers(self, column: Any) -> FloatArray:
        """Return a column's values, with NaN for all but plainly written numbers."""
        values = self.values.take(self.first + column, mode="clip")
        values[self.width <= column] = MISSING
        return values

    def numbers(self, column: Any, name: str) -> FloatArray:
        """Parse a column of numbers, however they are written. Empty cells are `MISSING`."""
        values = self.plain_numbers(column)
        if not is_word(values).any():
            return values
        words, codes = self.factorize(column)

        def place(word: int) -> str:
            return f"{self.origin.location(int(np.argmax(codes == word)))}: {name}"

        return parse_numbers(words, place, self._sample)[codes]

    def _sample(self) -> list[str]:
        """Return some cells that show how the file writes its numbers."""
        head = self.take(np.arange(min(len(self), 200)))
        return [word for column in range(head.width.max()) for word in head.factorize(column)[0]]

    def _starts(self, column: Any) -> NDArray[np.uint32]:
        starts = self.starts.take(self.first + column, mode="clip")
        starts[self.width <= column] = len(self.text) - len(_ENDING)  # reads as an empty cell
        return starts


def is_word(values: FloatArray) -> BoolArray:
    """Tell which of `Cells.plain_numbers` stand for text that is not a plain number."""
    return values.view(np.uint64) == _WORD_BITS


def split_files(name: str, paths: Sequence[str], contents: Sequence[bytes], marks: str) -> Cells:
    """Split several files into rows, whose cells are separated by blanks or the two `marks`."""
    bounds = offsets_of(np.fromiter(map(len, contents), np.int64, len(contents)) + 1)
    if bounds[-1] > MAX_BYTES:
        raise InputError(f"{name} holds more than 4 GiB of text: use Parquet.", "too-large")
    text, gaps = np.frombuffer(b"\n".join([*contents, _ENDING]), np.uint8), f" \t{marks}".encode()
    batches = parallel.chunks(len(paths), max(len(paths) * _BYTES_PER_TASK // len(text), 1))
    room = parallel.map_all(
        lambda batch: _cells.survey(text, bounds[batch[0]], bounds[batch[1]], gaps[2:]), batches
    )
    heads = offsets_of(np.array(room)[:, 1] + 1)
    values, starts = np.empty(heads[-1]), np.empty(heads[-1], np.uint32)
    counts, word = np.empty(len(paths), np.int64), float(_WORD_BITS.view(np.float64))

    def split(index: int) -> IndexArray:
        low, high = batches[index]
        first, width, line = rows = np.empty((3, room[index][0] + 1), np.int32)
        count, quote = _cells.split(
            text, bounds[low : high + 1], gaps, MISSING, word, heads[index], values, starts,
            first.view(np.uint32), width, line, counts[low:high],
        )  # fmt: skip
        if quote >= 0:
            file = int(np.searchsorted(bounds, quote, "right")) - 1
            number = contents[file].count(b"\n", 0, quote - bounds[file]) + 1
            raise open_quote(f"{paths[file]}, line {number}")
        return rows[:, :count]

    first, width, line = np.hstack(parallel.map_all(split, range(len(batches)), "Reading"))
    file = np.repeat(np.arange(len(paths), dtype=np.int32), counts)
    origin = Origin(name, "line", line, tuple(paths), file)
    return Cells(origin, first.view(np.uint32), width, text, gaps, values, starts)
