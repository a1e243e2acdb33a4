"""Python values as a table: the fields of JSON records, or lists side by side."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import chain, repeat
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from deteval._data import Origin
from deteval._data.attributes import Loader
from deteval._io.tables.header import column_key
from deteval._io.tables.numbers import parse_numbers
from deteval._io.tables.table import Table, deduplicate
from deteval._utils.arrays import FloatArray, IndexArray
from deteval._utils.errors import InputError, short_repr
from deteval._utils.missing import MISSING

Column = Callable[[], Sequence[Any]]  # gives one value per row, so unused columns cost nothing
_SHAPES = ("segmentation", "rle", "segments", "keypoints")


class ListTable(Table):
    def __init__(self, origin: Origin, length: int, columns: Mapping[str, Column]) -> None:
        super().__init__(origin.name, columns)
        self._origin, self._length, self._columns = origin, length, dict(columns)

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
        return type(self)(self._origin, self._length, kept)

    def take(self, rows: NDArray[Any]) -> Self:
        chosen = rows.tolist()
        columns = {name: partial(_taken, column, chosen) for name, column in self._columns.items()}
        return type(self)(self._origin.take(rows), len(chosen), columns)

    def column(self, name: str) -> Column:
        """Return the column of exactly this name, which is all None if the table lacks it."""
        return self._columns.get(name) or ([None] * self._length).copy

    def __len__(self) -> int:
        return self._length

    @property
    def origin(self) -> Origin:
        return self._origin

    def values(self, column: int | str) -> list[Any]:
        values = self._columns[self.columns[self._index(column)]]()
        return values if isinstance(values, list) else list(values)

    def snapshot(self, names: Sequence[str]) -> Loader:
        return {name: self._columns[name]() for name in names}.copy

    def factorize(self, column: int | str) -> tuple[list[str], IndexArray]:
        return factorize(self.values(column))

    def integers(self, column: int | str) -> None:
        return None

    def numbers(self, column: int | str) -> FloatArray:
        values = self.values(column)
        with suppress(TypeError, ValueError, OverflowError):
            numbers = np.fromiter(values, np.float64, len(values))
            absent = [row for row in np.flatnonzero(np.isnan(numbers)) if values[row] is None]
            numbers[absent] = MISSING
            return numbers
        words, codes = factorize(values)
        return parse_numbers(words, self._place_of_word(column, codes), list)[codes]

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
