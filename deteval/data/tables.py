"""The tables that map dense image and class indices back to the user's ids and names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, as_array
from deteval.data.ids import Id, as_id
from deteval.errors import InputError, short_repr


def listed_classes(image: Mapping[str, Any], key: str) -> list[Id]:
    """The class ids in one of an image's fields, such as LVIS's `neg_category_ids`."""
    given = image.get(key)
    is_list = isinstance(given, list | tuple | set | np.ndarray)
    ids = [as_id(each) for each in given] if is_list else [None] * (given is not None)  # type: ignore[union-attr]
    if None in ids:
        raise InputError(
            f"Image {short_repr(image.get('id'))}: {key} is {short_repr(given)}; it must be a list of ids."
        )
    return ids  # type: ignore[return-value]


def sorted_ids(ids: Iterable[Id]) -> tuple[Id, ...]:
    """Distinct ids in ranking order: numbers by value, then text by code point."""
    distinct = set(ids)
    texts = {each for each in distinct if isinstance(each, str)}
    return (*sorted(distinct - texts), *sorted(texts))


def encode_ids(values: Any, name: str) -> tuple[tuple[Id, ...], IndexArray]:
    """The distinct ids among values, in ranking order, and each value's index among them."""
    # NumPy would turn a list of numbers and text into text, and huge integers into floats.
    if not isinstance(values, list | tuple):
        array = as_array(values, name)
        if array.ndim != 1:
            raise InputError(f"{name} must have one value a row: got shape {array.shape}.")
        if array.size and array.dtype.kind in "iu" and np.can_cast(array.dtype, np.int64):
            distinct, codes = encode_integers(array.astype(np.int64, copy=False))
            return tuple(distinct.tolist()), codes
        values = array.tolist()
    given = [as_id(value) for value in values]
    if None in given:
        row = given.index(None)
        raise InputError(f"{name}[{row}] is {short_repr(values[row])}: use a whole number or text.")
    ids = sorted_ids(given)  # type: ignore[arg-type]
    index: dict[Id | None, int] = {each: position for position, each in enumerate(ids)}
    return ids, np.fromiter(map(index.__getitem__, given), np.int32, len(given))


def encode_integers(values: NDArray[np.int64]) -> tuple[NDArray[np.int64], IndexArray]:
    """The distinct values in order, and each value's index among them."""
    if (
        values.min(initial=0) >= 0
        and (largest := int(values.max(initial=0))) < 2 * len(values) + 1024
    ):
        present = np.zeros(largest + 1, bool)
        present[values] = True
        return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1).take(values)
    # Rows of one image mostly lie together, so only the first of each run is sorted.
    heads = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
    distinct, codes = np.unique(values[heads], return_inverse=True)
    return distinct, np.repeat(codes.astype(np.int32), np.diff(heads, append=len(values)))


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Images or classes, in the order of their ids."""

    ids: tuple[Id, ...]
    # What the source says about each: `name`, or `file_name`, `width`, `height`, and any more.
    fields: tuple[Mapping[str, Any], ...]
    # Which of them the source's own list holds. None: it has no list, so any may be added.
    declared: BoolArray | None = None

    @classmethod
    def of(cls, used: Iterable[Id], entries: Mapping[Id, Mapping[str, Any]] | None = None) -> Self:
        """A table of the ids that rows use and, if the source has a list, of its entries."""
        if entries is None:
            ids = sorted_ids(used)
            return cls(ids, ({},) * len(ids))
        ids = sorted_ids([*used, *entries])
        declared = np.fromiter((each in entries for each in ids), bool, len(ids))
        return cls(ids, tuple(entries.get(each, {}) for each in ids), declared)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,}: {short_repr(self.ids)})"

    @cached_property
    def index(self) -> dict[Id, int]:
        return dict(zip(self.ids, range(len(self.ids)), strict=True))

    def resolve(self, given: Id) -> Id:
        """The table's spelling of an id: "101" for 101, or the reverse. Else the id as given."""
        if given in self.index:
            return given
        if isinstance(given, int):
            return str(given) if str(given) in self.index else given
        is_number = given.isascii() and given.removeprefix("-").isdigit() and len(given) < 100
        return int(given) if is_number and int(given) in self.index else given

    def positions(self, ids: Sequence[Id]) -> IndexArray:
        """The index of each id; -1 for one that the table lacks."""
        index = self.index
        return np.fromiter((index.get(each, -1) for each in ids), np.int32, len(ids))

    def with_ids(self, ids: Iterable[Id]) -> Self:
        """The table of exactly these ids; those that are new have no fields and are undeclared."""
        wanted = sorted_ids(ids)
        if wanted == self.ids:
            return self
        old = self.positions(wanted)
        padded: tuple[Mapping[str, Any], ...] = (*self.fields, {})
        fields = tuple(padded[row] for row in old.tolist())
        declared = None if self.declared is None else np.append(self.declared, False)[old]
        return type(self)(wanted, fields, declared)


class Images(Table):
    @cached_property
    def file_names(self) -> tuple[str | None, ...]:
        names = (entry.get("file_name") for entry in self.fields)
        return tuple(name if isinstance(name, str) and name else None for name in names)

    @cached_property
    def sizes(self) -> FloatArray:
        """Width and height in pixels, shape (images, 2); NaN where unknown."""
        sides = [_side(entry.get(key)) for entry in self.fields for key in ("width", "height")]
        return np.array(sides, np.float64).reshape(-1, 2)


class Classes(Table):
    @cached_property
    def names(self) -> tuple[str, ...]:
        """Each class's name; its id as text where it has none."""
        return tuple(
            str(each if entry.get("name") is None else entry["name"])
            for each, entry in zip(self.ids, self.fields, strict=True)
        )


def _side(value: Any) -> float:
    try:
        return float(value) if 0 < float(value) < np.inf else np.nan
    except (TypeError, ValueError, OverflowError):
        return np.nan
