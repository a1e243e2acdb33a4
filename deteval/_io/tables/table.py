"""What a table offers its readers, whether it is text or Parquet."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data import Categorical, Id, Origin, parse_ids
from deteval._data.attributes import Loader
from deteval._data.flags import parse_flag
from deteval._data.id_tables import encode_integers
from deteval._data.names import other_spellings
from deteval._io.tables.header import Header
from deteval._io.tables.numbers import parse_number, parse_values
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval._utils.errors import InputError, short_repr
from deteval._utils.missing import MISSING


class Table(Header, ABC):
    """Named columns. The arrays that they give may be the table's own: do not write to them."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def origin(self) -> Origin: ...

    @abstractmethod
    def factorize(self, column: int | str) -> tuple[list[str], IndexArray]:
        """Return a column's distinct texts, without quotes or padding, and each row's index."""

    @abstractmethod
    def integers(self, column: int | str) -> NDArray[np.int64] | None:
        """Return the column if every cell is an integer in its plainest spelling, or else None."""

    @abstractmethod
    def numbers(self, column: int | str) -> FloatArray:
        """Return a number per row, or `MISSING` (a NaN) for an empty cell or NA. 85% is 0.85."""

    def text(self, column: int | str) -> list[str]:
        """Return one text per row."""
        words, codes = self.factorize(column)
        return list(map(words.__getitem__, codes.tolist()))

    def matrix(self, columns: Sequence[int | str]) -> FloatArray:
        matrix = np.empty((len(self), len(columns)))
        for at, values in enumerate(parallel.imap(self.numbers, columns)):
            matrix[:, at] = values
        return matrix

    def boxes(self, column: int) -> FloatArray:
        """Parse four numbers for each row, from cells such as [1, 2, 3, 4]."""
        words, codes = self.factorize(column)
        boxes = np.full((len(words), 4), MISSING)
        for index, word in enumerate(words):
            numbers = list(map(parse_number, re.findall(r"[^\s,;\[\]()'\"]+", word)))
            if len(numbers) == 4 and None not in numbers:
                boxes[index] = numbers
            elif numbers:
                location = self.location(int(np.argmax(codes == index)))
                excerpt = short_repr(word)
                raise InputError(f"{location}: expected a box of four numbers, found {excerpt}.")
        return boxes[codes]

    def snapshot(self, names: Sequence[str]) -> Loader | None:
        """Keep some columns for later, if the table has no file that can be read again."""
        return None

    def location(self, row: int) -> str:
        """Return the row's file and line."""
        return self.origin.location(row)

    def flags(self, column: int | str) -> BoolArray:
        """Parse a yes or no for each row. An empty cell is no."""
        words, codes = self.factorize(column)
        place = self._place_of_word(column, codes)
        return np.array(
            [parse_flag(word, partial(place, at)) for at, word in enumerate(words)], bool
        )[codes]

    def names(self, column: int | str) -> tuple[list[str], IndexArray]:
        """Do as `factorize`, but merge the Unicode spellings of a name."""
        words, codes = self.factorize(column)
        return deduplicate(list(map(other_spellings(words).get, words, words)), codes)

    def ids(self, column: int, *, may_be_empty: bool = False) -> Categorical:
        """Read a column of ids. An empty cell is the id "", if it is allowed."""
        if (integers := self.integers(column)) is not None:
            distinct, codes = encode_integers(integers)
            return Categorical(distinct.tolist(), codes)
        words, codes = self.names(column)
        if "" in words and not may_be_empty:
            place = self.location(int(np.argmax(codes == words.index(""))))
            raise InputError(f"{place}: {self.columns[column]} is empty.", "missing-field")
        ids = iter(parse_ids([word for word in words if word]))
        return Categorical([next(ids) if word else "" for word in words], codes)

    def row_ids(self, column: int) -> list[Id]:
        """Return each row's id."""
        ids = self.ids(column)
        return [ids.ids[code] for code in ids.codes.tolist()]

    def values(self, column: int) -> list[Any]:
        """Return numbers if every cell is one, and otherwise text. An empty cell is None."""
        words, codes = self.factorize(column)
        values = parse_values(words)
        return [values[code] for code in codes.tolist()]

    def _place_of_word(self, column: int | str, codes: IndexArray) -> Callable[[int], str]:
        name = self.columns[self._index(column)]
        return lambda word: f"{self.location(int(np.argmax(codes == word)))}: {name}"


def deduplicate(words: list[str], codes: IndexArray) -> tuple[list[str], IndexArray]:
    numbers = {word: number for number, word in enumerate(dict.fromkeys(words))}
    if len(numbers) == len(words):
        return words, codes
    return list(numbers), np.fromiter(map(numbers.__getitem__, words), np.int32).take(codes)
