"""The tables that map dense image and class indices back to the user's ids and names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress, repeat
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from deteval._data import _indices
from deteval._data.json_fields import JsonFields
from deteval._data.names import class_key, other_spellings
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, as_array, read_only
from deteval._utils.errors import InputError, short_repr
from deteval._utils.ids import Id, as_id

Entries = Mapping[Id, Mapping[str, Any]]  # what a source says about each image or class
# The fields that state an image's video and its frame. Readers use the first of each. The others
# are those of COCO files with videos, of BDD100K and of nuScenes, which are kept as they are.
SEQUENCE_FIELDS = ("sequence", "video_id", "videoName", "scene")
FRAME_FIELDS = ("frame", "frame_id", "frame_index", "frameIndex")
NO_FRAME = -1


class Categorical(NamedTuple):
    """Each row's image or class, as a source gives it."""

    ids: Sequence[Id]  # in any order, and they may repeat
    codes: IndexArray  # each row's index into `ids`
    entries: Entries | None = None  # may include ids that no row uses
    complete: bool = False  # the entries are the source's own list, so there are no others
    table: IdTable | None = None  # in place of the entries, if `ids` are just those of this table


def class_entries(names: Mapping[Id, str] | Sequence[str]) -> dict[Id, dict[str, Any]]:
    """Build the entries for a table of classes, from a mapping of id to name or a list of names."""
    by_id = names if isinstance(names, Mapping) else dict(enumerate(names))
    ids, codes = encode_ids(list(by_id), "names")
    return {
        ids[code]: {"name": str(name)} for code, name in zip(codes, by_id.values(), strict=True)
    }


def two_names_error(location: str, key: str, shared: Id, one: object, other: object) -> InputError:
    """Build the error for an id with two values of `key`, which is "name" or "file_name"."""
    return InputError(
        f"{location}: the id {short_repr(shared)} is given to both {short_repr(one)} and "
        f"{short_repr(other)}, so their boxes cannot be told apart. Give each its own id.",
        "duplicate-class" if key == "name" else "duplicate-image",
    )


def listed_classes(image: Mapping[str, Any], key: str) -> list[Id]:
    """Return the class ids in one of an image's fields, such as LVIS's `neg_category_ids`."""
    value = image.get(key)
    is_list = isinstance(value, list | tuple | set | np.ndarray)
    ids = list(map(as_id, value)) if is_list else [None] * (value is not None)  # type: ignore[arg-type]
    if None in ids:
        problem = f"{key} is {short_repr(value)}; it must be a list of ids."
        raise InputError(f"Image {short_repr(image.get('id'))}: {problem}")
    return ids  # type: ignore[return-value]


def sorted_ids(ids: Iterable[Id]) -> tuple[Id, ...]:
    """Sort the distinct ids in ranking order: numbers by value, then text by code point."""
    distinct = list(dict.fromkeys(ids))  # mostly in order already, which makes sorting quick
    is_mixed = len(set(map(type, distinct))) > 1
    return tuple(sorted(distinct, key=(lambda id: (isinstance(id, str), id)) if is_mixed else None))


def used_ids(codes: IndexArray, ids: Sequence[Id]) -> list[Id]:
    """Return those of `ids` that at least one row refers to."""
    is_used = np.zeros(len(ids), bool)
    is_used[codes] = True
    return list(compress(ids, is_used.tolist()))


def encode_ids(values: Any, name: str) -> tuple[tuple[Id, ...], IndexArray]:
    """Return the distinct ids among values, in ranking order, and each value's index among them."""
    # NumPy would turn a list of numbers and text into text, and huge integers into floats.
    if not isinstance(values, list | tuple):
        array = as_array(values, name)
        if array.ndim != 1:
            raise InputError(f"{name} must have one value per row: got shape {array.shape}.")
        if array.size and array.dtype.kind in "iu" and np.can_cast(array.dtype, np.int64):
            distinct, codes = encode_integers(array.astype(np.int64, copy=False))
            return tuple(distinct.tolist()), codes
        values = array.tolist()
    row_ids = [as_id(value) for value in values]
    if None in row_ids:
        row = row_ids.index(None)
        raise InputError(f"{name}[{row}] is {short_repr(values[row])}: use a whole number or text.")
    ids = sorted_ids(row_ids)  # type: ignore[arg-type]
    index: dict[Id | None, int] = {value: position for position, value in enumerate(ids)}
    return ids, np.fromiter(map(index.__getitem__, row_ids), np.int32, len(row_ids))


def encode_integers(values: NDArray[np.int64]) -> tuple[NDArray[np.int64], IndexArray]:
    """Return the distinct values in order, and each value's index among them."""
    codes = np.empty(len(values), np.int32)
    distinct = np.frombuffer(_indices.number_values(np.ascontiguousarray(values), codes), np.int64)
    if (distinct[1:] > distinct[:-1]).all():
        return distinct, codes
    order, places = np.argsort(distinct), np.empty(len(distinct), np.int32)
    places[order] = np.arange(len(distinct))
    _indices.look_up(places, codes, codes)
    return distinct[order], codes


def look_up(table: IndexArray, codes: IndexArray) -> IndexArray:
    """Return ``table[codes]``."""
    values = np.empty(len(codes), np.int32)
    _indices.look_up(table, np.ascontiguousarray(codes, np.int32), values)
    return values


@dataclass(frozen=True, eq=False, repr=False)
class IdTable:
    """Images or classes, in the order of their ids."""

    ids: tuple[Id, ...]
    # What the source says about each: `name`, or `file_name`, `width`, `height`, and any more.
    fields: Sequence[Mapping[str, Any]]
    # Which of them are in the source's own list. None if it has no list, so that any may be added.
    declared: BoolArray | None = None

    @classmethod
    def of(cls, used: Iterable[Id], entries: Entries | None = None) -> Self:
        """Build a table of the ids that rows use and, if the source has a list, of its entries."""
        if entries is None:
            ids = sorted_ids(used)
            return cls(ids, ({},) * len(ids))
        ids = sorted_ids([*used, *entries])
        declared = np.fromiter(map(entries.__contains__, ids), bool, len(ids))
        return cls(ids, tuple(map(entries.get, ids, repeat({}))), declared)

    @classmethod
    def of_numbers(
        cls, numbers: NDArray[np.int64], fields: Sequence[Mapping[str, Any]] | None = None
    ) -> Self:
        """Build a table of ascending ids. With `fields`, they are the source's own list."""
        declared = None if fields is None else np.ones(len(numbers), bool)
        table = cls(tuple(numbers.tolist()), fields or ({},) * len(numbers), declared)
        vars(table)["numbers"] = numbers if len(numbers) else None
        return table

    @classmethod
    def from_column(cls, column: Categorical) -> tuple[Self, IndexArray]:
        """Return the table of a source's column, and each row's index into it."""
        ids, codes, entries, complete, built = column
        if isinstance(built, cls):
            return built, codes
        every = [*(entries or ()), *ids]
        if str in set(map(type, every)) and (spelling := other_spellings(every)):
            ids = list(map(spelling.get, ids, ids))
            entries = entries and {key: entries[key] for key in entries if key not in spelling}
        if complete and entries and not entries.keys() >= set(ids):
            ids = list(map(cls.of((), entries).resolve, ids))
        table = cls.of(ids, entries)
        return table if complete else replace(table, declared=None), table.recode(codes, ids)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,}: {short_repr(self.ids)})"

    @cached_property
    def index(self) -> dict[Id, int]:
        return dict(zip(self.ids, range(len(self.ids)), strict=True))

    @cached_property
    def numbers(self) -> NDArray[np.int64] | None:
        """The ids as an array, if there are some and all are 64-bit integers."""
        ends = self.ids[:1] + self.ids[-1:]  # text sorts last
        fit = ends and all(isinstance(end, int) and abs(end) < 2**63 for end in ends)
        return np.array(self.ids, np.int64) if fit else None

    def number_positions(self, numbers: NDArray[np.int64]) -> IndexArray:
        """Do as `positions` for an array. The table's ids must be `numbers` too."""
        assert self.numbers is not None
        places = np.searchsorted(self.numbers[:-1], numbers).astype(np.int32)
        places[self.numbers[places] != numbers] = -1
        return places

    def resolve(self, key: Id) -> Id:
        """Return the table's spelling of an id, such as "101" for 101. Unknown ids stay."""
        if key in self.index:
            return key
        if isinstance(key, int):
            return str(key) if str(key) in self.index else key
        is_number = key.isascii() and key.removeprefix("-").isdigit() and len(key) < 100
        return int(key) if is_number and int(key) in self.index else key

    def unused_id(self, preferred: Id) -> Id:
        """Return an id that is not in the table yet."""
        while self.resolve(preferred) in self.index:
            preferred = f"{preferred} (other)"
        return preferred

    def positions(self, ids: Sequence[Id]) -> IndexArray:
        """Return the index of each id, or -1 for one that the table lacks."""
        return np.fromiter(map(self.index.get, ids, repeat(-1)), np.int32, len(ids))

    def recode(self, codes: IndexArray, ids: Sequence[Id]) -> IndexArray:
        """Turn indices into `ids` into indices into this table."""
        is_same = ids is self.ids or tuple(ids) == self.ids
        return codes if is_same else look_up(self.positions(ids), codes)

    def with_ids(self, ids: Iterable[Id]) -> Self:
        """Return the table of exactly these ids. New ones have no fields and are undeclared."""
        ids = sorted_ids(ids)
        if ids == self.ids:
            return self
        old = self.positions(ids)
        padded: tuple[Mapping[str, Any], ...] = (*self.fields, {})
        fields = tuple(padded[row] for row in old.tolist())
        declared = None if self.declared is None else np.append(self.declared, False)[old]
        return type(self)(ids, fields, declared)

    def with_fields(self, added: Mapping[Any, Mapping[str, Any]]) -> Self:
        """Add fields to some ids."""
        entries = zip(self.ids, self.fields, strict=True)
        fields = ({**entry, **added[key]} if key in added else entry for key, entry in entries)
        return replace(self, fields=tuple(fields))

    def declared_only(self) -> Self:
        if self.declared is None:
            return self
        return self.with_ids(compress(self.ids, self.declared.tolist()))


class Images(IdTable):
    @cached_property
    def field_names(self) -> Set[str]:
        """The names of the fields that any image has."""
        fields = self.fields
        if isinstance(fields, JsonFields):
            return fields.keys
        return set[str]().union(*filter(None, fields))

    @cached_property
    def file_names(self) -> tuple[str | None, ...]:
        if "file_name" not in self.field_names:
            return (None,) * len(self)
        names = (entry.get("file_name") for entry in self.fields)
        return tuple(name if isinstance(name, str) and name else None for name in names)

    @cached_property
    def names(self) -> list[str]:
        """Each image's file name, or its id as text where it has none."""
        return [name or str(key) for key, name in zip(self.ids, self.file_names, strict=True)]

    @cached_property
    def sizes(self) -> FloatArray:
        """Width and height in pixels, of shape (images, 2). NaN where unknown."""
        sizes = self.fields.sizes if isinstance(self.fields, JsonFields) else self._stated_sizes()
        return np.where((sizes > 0) & (sizes < np.inf), sizes, np.nan)

    def _stated_sizes(self) -> FloatArray:
        with suppress(LookupError, TypeError, ValueError, OverflowError):  # the usual case
            pairs = map(itemgetter("width", "height"), self.fields)
            return np.fromiter(chain.from_iterable(pairs), np.float64).reshape(-1, 2)
        lengths = [_length(entry.get(key)) for entry in self.fields for key in ("width", "height")]
        return np.array(lengths, np.float64).reshape(-1, 2)

    @cached_property
    def lack_size(self) -> BoolArray:
        return np.isnan(self.sizes[:, 0] + self.sizes[:, 1])

    @cached_property
    def sequence(self) -> tuple[str | None, ...]:
        """The name of each image's video, or None where it is of none."""
        return tuple(None if name is None else str(name) for name in self._first(SEQUENCE_FIELDS))

    @cached_property
    def frame(self) -> NDArray[np.int64]:
        """Each image's number in its video, as its source counts, or `NO_FRAME`."""
        numbers = map(as_id, self._first(FRAME_FIELDS))
        frames = (n if isinstance(n, int) and 0 <= n < 2**63 else NO_FRAME for n in numbers)
        return read_only(np.fromiter(frames, np.int64, len(self)))

    @property
    def are_frames(self) -> bool:
        """Whether every image has a frame. The first image settles it for most inputs."""
        may_be = bool(self.fields) and not self.fields[0].keys().isdisjoint(FRAME_FIELDS)
        return may_be and bool(self.frame.min() >= 0)

    def _first(self, keys: Sequence[str]) -> list[Any]:
        """Return each image's value of the first of these fields that it has, or None."""
        values: list[Any] = [None] * len(self)
        for key in filter(self.field_names.__contains__, keys):
            pairs = zip(values, self.fields, strict=True)
            values = [entry.get(key) if value is None else value for value, entry in pairs]
        return values


class Classes(IdTable):
    @cached_property
    def names(self) -> tuple[str, ...]:
        """Each class's name, or its id as text where it has none."""
        return tuple(
            str(class_id if entry.get("name") is None else entry["name"])
            for class_id, entry in zip(self.ids, self.fields, strict=True)
        )

    @cached_property
    def has_names(self) -> bool:
        """Whether any class is known by more than a number."""
        return not all(
            name.removeprefix("-").isdigit() and name == str(class_id)
            for class_id, name in zip(self.ids, self.names, strict=True)
        )

    @property
    def states_names(self) -> bool:
        """Whether the source names its classes, even if it calls them 7 or 10."""
        return self.has_names or (bool(self.ids) and all("name" in one for one in self.fields))

    def ids_named(self, name: str) -> list[Id]:
        """Find the classes with exactly this name or, if there are none, a similar one."""
        return self._by_name.get(("exact", name)) or self._by_name.get(
            ("like", class_key(name)), []
        )

    def find(self, labels: Sequence[Id]) -> list[Id]:
        """Find the id that each label stands for, as an id or as a name. Unknown labels stay."""
        ids = list(map(self.resolve, labels))
        numbers_are_names = self.index.keys().isdisjoint(ids)
        for position, label in enumerate(labels):
            if label not in self.index and (isinstance(label, str) or numbers_are_names):
                ids[position] = next(iter(self.ids_named(str(label))), ids[position])
        return ids

    @cached_property
    def _by_name(self) -> dict[tuple[str, str], list[Id]]:
        by_name = defaultdict(list)
        for class_id, name in zip(self.ids, self.names, strict=True):
            by_name["exact", name].append(class_id)
            by_name["like", class_key(name)].append(class_id)
        return by_name


def size_fields(width: Any, height: Any) -> dict[str, float]:
    """Build an image's `width` and `height` fields from those that are positive numbers."""
    lengths = {"width": _length(width), "height": _length(height)}
    return {key: int(n) if n.is_integer() else n for key, n in lengths.items() if n > 0}


def _length(value: Any) -> float:
    try:
        return float(value) if 0 < float(value) < np.inf else np.nan
    except (TypeError, ValueError, OverflowError):
        return np.nan
