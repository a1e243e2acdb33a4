"""Rows in parts: their size, how they travel, and the key rows by which inputs are joined."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, is_dataclass, replace
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from deteval._data import Annotations, Classes, Id, Images, Metadata, Rows
from deteval._data.id_tables import IdTable, two_names_error
from deteval._utils.arrays import IndexArray

AnyTable = TypeVar("AnyTable", bound=IdTable)

BYTES_PER_PART = 32_000_000  # about half a million boxes
_BYTES_PER_IMAGE = 200


@dataclass(frozen=True, eq=False)
class Part:
    """Consecutive rows of one input, on tables of their own."""

    rows: Annotations

    def __sizeof__(self) -> int:  # by which Dask decides what to spill
        return size_of(self.rows) + _BYTES_PER_IMAGE * len(self.rows.images)


def size_of(value: Any) -> int:
    """Count the bytes in the arrays of some rows, those of their shapes included."""
    if is_dataclass(value):
        return sum(size_of(getattr(value, name)) for name in value.__dataclass_fields__)
    return value.nbytes if isinstance(value, np.ndarray) else 0


def extract(rows: Rows, chosen: Any) -> Rows:
    """Select some rows to send to another process, without the shapes of the rest."""
    rows = rows.take(chosen)
    return rows if rows.shapes is None else replace(rows, shapes=rows.shapes.compacted())


def places_in_source(rows: Annotations) -> NDArray[Any]:
    """Return a number for each row that ascends with its file, and then with its place there."""
    file, numbers = rows.origin.file, cast(Any, rows.origin.numbers)
    return numbers if file is None else (file.astype(np.int64) << 40) + numbers


def without_tables(rows: Rows) -> Rows:
    """Drop what all parts of an input share, which is far larger than a parcel of its rows."""
    images, classes = (cast(Any, range(len(table))) for table in (rows.images, rows.classes))
    tables: dict[str, Any] = {"images": Images(images, ()), "classes": Classes(classes, ())}
    origin = replace(rows.origin, files=())
    return replace(rows, **tables, origin=origin, metadata=Metadata(), sections={})


def with_tables(like: Rows, parcels: Sequence[Rows]) -> Rows:
    """Concatenate parcels, and restore from `like` what `without_tables` dropped."""
    rows = like.concatenate([like, *parcels])
    shared = {name: getattr(like, name) for name in ("images", "classes", "metadata", "sections")}
    return replace(rows, **shared, origin=replace(rows.origin, files=like.origin.files))


def key_rows(rows: Rows, favoured: Images | None = None) -> Rows:
    """Select the first row of each image and of each class, which suffice to join two inputs.

    The first row of each class among the `favoured` images is selected too.
    """
    chosen = [_firsts(rows.image), _firsts(rows.label)]
    if favoured is not None:
        among = np.flatnonzero(favoured.positions(rows.images.ids)[rows.image] >= 0)
        chosen.append(among[_firsts(rows.label[among])])
    return extract(rows, np.unique(np.concatenate(chosen)))


def merge_key_rows(*parts: Rows, favoured: Images | None = None) -> Rows:
    name = parts[0].origin.name
    images: Images = _united([item.images for item in parts], name, "file_name")
    classes: Classes = _united([item.classes for item in parts], name, "name")
    moved = [item.reindex(images, classes) for item in parts]
    return key_rows(moved[0].concatenate(moved), favoured)


def _firsts(codes: IndexArray) -> NDArray[np.intp]:
    first = np.full(int(codes.max(initial=-1)) + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return first[first < len(codes)]


def _united(tables: Sequence[AnyTable], source: str, key: str) -> AnyTable:
    entries: dict[Id, Any] = {}
    for table in tables:
        for item, entry in zip(table.ids, table.fields, strict=True):
            known = entries.setdefault(item, entry)
            if known != entry:
                if key in known and key in entry and known[key] != entry[key]:
                    raise two_names_error(source, key, item, known[key], entry[key])
                entries[item] = {**known, **entry}
    united = type(tables[0]).of((), entries)
    return replace(united, declared=None) if tables[0].declared is None else united
