"""Rows in parts: cutting them up, putting them together, and their key rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from deteval._data import Annotations, Classes, Id, Images, Rows
from deteval._data.id_tables import IdTable, two_names_error
from deteval._utils.arrays import IndexArray

AnyTable = TypeVar("AnyTable", bound=IdTable)
Columns = dict[str, NDArray[Any]]

_BYTES_PER_IMAGE = 200
_ORIGIN_COLUMNS = ("numbers", "file")


@dataclass(frozen=True, eq=False)
class Part:
    """Consecutive rows of one input, on tables of their own."""

    rows: Annotations

    def __sizeof__(self) -> int:  # by which Dask decides what to spill
        arrays = sum(item.nbytes for item in columns_of(self.rows).values())
        return arrays + _BYTES_PER_IMAGE * len(self.rows.images)


def columns_of(rows: Annotations) -> Columns:
    """The rows without their tables, with each one's place in its source."""
    values = {item.name: getattr(rows, item.name) for item in fields(rows)}
    values |= {name: getattr(rows.origin, name) for name in _ORIGIN_COLUMNS}
    return {name: item for name, item in values.items() if isinstance(item, np.ndarray)}


def rows_of(like: Rows, parts: Sequence[Columns]) -> Rows:
    """The parts, in order, as rows with the tables and the source of `like`."""
    if not parts:
        return like.take([])
    joined: dict[str, Any] = {
        name: np.concatenate([part[name] for part in parts]) for name in parts[0]
    }
    origin = replace(like.origin, **{name: joined.pop(name, None) for name in _ORIGIN_COLUMNS})
    return replace(like, origin=origin, **joined)


def key_rows(rows: Rows, favoured: Images | None = None) -> Rows:
    """The first row of each image and of each class, which is all that joining two inputs reads.

    Also the first row of each class among the `favoured` images.
    """
    chosen = [_firsts(rows.image), _firsts(rows.label)]
    if favoured is not None:
        among = np.flatnonzero(favoured.positions(rows.images.ids)[rows.image] >= 0)
        chosen.append(among[_firsts(rows.label[among])])
    return rows.take(np.unique(np.concatenate(chosen)))


def merge_key_rows(*parts: Rows, favoured: Images | None = None) -> Rows:
    name = parts[0].origin.name
    images: Images = _united([item.images for item in parts], name, "file_name")
    classes: Classes = _united([item.classes for item in parts], name, "name")
    moved = [item.reindex(images, classes) for item in parts]
    return key_rows(rows_of(moved[0], list(map(columns_of, moved))), favoured)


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
