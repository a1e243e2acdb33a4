"""What a table offers its readers, and the table of Python values, such as JSON records."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import chain, repeat
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from deteval._data import Categorical, Id, Origin, parse_ids
from deteval._data.attributes import Loader
from deteval._data.flags import parse_flag
from deteval._data.id_tables import encode_integers
from deteval._data.names import other_spellings
from deteval._io.tables.header import Header, column_key
from deteval._io.tables.numbers import parse_number, parse_numbers, parse_values
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval._utils.errors import InputError, short_repr
from deteval._utils.missing import MISSING

Column = Callable[[], Sequence[Any]]  # gives one value per row, so unused columns cost nothing
_SHAPES = ("segmentation", "rle", "segments", "keypoints")


class Table(Header, ABC):
    """Named columns. The arrays that they give may be shared: do not write to them."""

    origin: Origin  # where each row is in its file

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def factorize(self, column: int | str) -> tuple[list[str], IndexArray]:
        """Return a column's distinct texts, without quotes or padding, and each row's index."""

    def integers(self, column: int | str) -> NDArray[np.int64] | None:
        """Return the column if its cells are known to be plainly written integers, or else None."""
        return None

    def numbers(self, column: int | str) -> FloatArray:
        """Return a number per row, or `MISSING` (a NaN) for an empty cell or NA. 85% is 0.85."""
        words, codes = self.factorize(column)
        return parse_numbers(words, self._place_of_word(column, codes), list)[codes]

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


class ListTable(Table):
    """A table of Python values, whose columns are computed on first use."""

    def __init__(self, origin: Origin, length: int, columns: Mapping[str, Column]) -> None:
        super().__init__(origin.name, columns)
        self.origin, self._length, self._columns = origin, length, dict(columns)

    @classmethod
    def of_records(
        cls,
        origin: Origin,
        records: Sequence[Any],
        inline: Container[str] = (),
        whole: Container[str] = (),
    ) -> Self:
        """Make a column of each field, and of each field of an object that is not to stay `whole`.

        ``{"box": {"x": 1}}`` gives the column `box_x`, or `x` if `box` is among `inline`.
        """
        if not set(map(type, records)) <= {dict}:
            row = next(row for row, record in enumerate(records) if type(record) is not dict)
            excerpt = short_repr(records[row])
            message = f"{origin.location(row)}: expected an object with fields, found {excerpt}."
            raise InputError(message, "malformed-row")
        columns: dict[str, Column] = {}
        outer = _fields_of(records)
        taken = set(map(column_key, outer))
        for name, column in outer.items():
            first = next((record[name] for record in records if record.get(name)), None)
            if type(first) is not dict or name in whole or name in _SHAPES:
                columns[name] = column
                continue
            inner = list(column())
            if set(map(type, inner)) != {dict}:
                inner = [value if type(value) is dict else {} for value in inner]
            for key, values in _fields_of(inner).items():
                is_free = name in inline and column_key(key) not in taken
                columns[key if is_free else f"{name}_{key}"] = values
                taken.add(column_key(key) if is_free else "")
        return cls(origin, len(records), columns)

    def changed(self, columns: Mapping[str, Column | None]) -> Self:
        """Return the table with these columns added, and without those that are None."""
        kept = {name: column for name, column in {**self._columns, **columns}.items() if column}
        return type(self)(self.origin, self._length, kept)

    def take(self, rows: NDArray[Any]) -> Self:
        chosen = rows.tolist()
        columns = {name: partial(_taken, column, chosen) for name, column in self._columns.items()}
        return type(self)(self.origin.take(rows), len(chosen), columns)

    def column(self, name: str) -> Column:
        """Return the column of exactly this name, which is all None if the table lacks it."""
        return self._columns.get(name) or ([None] * self._length).copy

    def __len__(self) -> int:
        return self._length

    def values(self, column: int | str) -> list[Any]:
        values = self._columns[self.columns[self._index(column)]]()
        return values if isinstance(values, list) else list(values)

    def snapshot(self, names: Sequence[str]) -> Loader:
        return {name: self._columns[name]() for name in names}.copy

    def factorize(self, column: int | str) -> tuple[list[str], IndexArray]:
        return factorize(self.values(column))

    def numbers(self, column: int | str) -> FloatArray:
        values = self.values(column)
        with suppress(TypeError, ValueError, OverflowError):
            numbers = np.fromiter(values, np.float64, len(values))
            absent = [row for row in np.flatnonzero(np.isnan(numbers)) if values[row] is None]
            numbers[absent] = MISSING
            return numbers
        return super().numbers(column)

    def boxes(self, column: int) -> FloatArray:
        values = self.values(column)
        with suppress(TypeError, ValueError, OverflowError):
            if set(map(type, values)) == {list} and set(map(len, values)) == {4}:
                return np.fromiter(chain.from_iterable(values), float).reshape(-1, 4)
        return super().boxes(column)


def factorize(values: Sequence[Any]) -> tuple[list[str], IndexArray]:
    """The distinct values as text, which is empty for None, and each one's index among them."""
    try:
        distinct = dict.fromkeys(values)
    except TypeError:  # lists or objects
        return factorize([None if value in (None, []) else str(value) for value in values])
    index = dict(zip(distinct, range(len(distinct)), strict=True))
    codes = np.fromiter(map(index.__getitem__, values), np.int32, len(values))
    return deduplicate(["" if value is None else str(value).strip() for value in distinct], codes)


def _taken(column: Column, rows: list[int]) -> list[Any]:
    return list(map(column().__getitem__, rows))


def _fields_of(records: Sequence[dict[str, Any]]) -> dict[str, Column]:
    names = dict.fromkeys([*(records[0] if records else ()), *sorted(set().union(*records))])
    return {name: cache(partial(_field, records, name)) for name in names}


def _field(records: Sequence[dict[str, Any]], name: str) -> list[Any]:
    return list(map(dict.get, records, repeat(name)))
