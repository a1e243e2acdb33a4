"""What a table offers its readers, whether it is text or Parquet."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval.data.annotations import Origin
from deteval.tabular.header import Header
from deteval.tabular.numbers import spelled_flags


class Columns(Header, ABC):
    """Named columns. The arrays that they give may be the table's own: do not write to them."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def origin(self) -> Origin: ...

    @abstractmethod
    def words(self, column: int | str) -> tuple[list[str], IndexArray]: ...

    @abstractmethod
    def integers(self, column: int | str) -> NDArray[np.int64] | None:
        """The column, if every cell is an integer in its plainest spelling."""

    @abstractmethod
    def numbers(self, column: int | str) -> FloatArray: ...

    def matrix(self, columns: Sequence[int | str]) -> FloatArray:
        matrix = np.empty((len(self), len(columns)))
        for at, values in enumerate(parallel.imap(self.numbers, columns)):
            matrix[:, at] = values
        return matrix

    def place(self, row: int) -> str:
        """The row's file and line."""
        return self.origin.place(row)

    def flags(self, column: int | str) -> BoolArray:
        """Yes or no for each row; an empty cell is no."""
        words, codes = self.words(column)
        return spelled_flags(words, self._place_of_word(column, codes))[codes]

    def _place_of_word(self, column: int | str, codes: IndexArray) -> Callable[[int], str]:
        name = self.columns[self._index(column)]
        return lambda word: f"{self.place(int(np.argmax(codes == word)))}: {name}"


def distinct_words(words: list[str], codes: IndexArray) -> tuple[list[str], IndexArray]:
    numbers = {word: number for number, word in enumerate(dict.fromkeys(words))}
    if len(numbers) == len(words):
        return words, codes
    return list(numbers), np.fromiter(map(numbers.__getitem__, words), np.int32).take(codes)
