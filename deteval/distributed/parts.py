"""Rows in parts: cutting them up, putting them together, and their outline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import IndexArray
from deteval.data.annotations import Annotations
from deteval.data.ids import Id
from deteval.data.tables import Classes, Images, Table
from deteval.errors import InputError, short_repr
from deteval.findings import Finding

Some = TypeVar("Some", bound=Annotations)
AnyTable = TypeVar("AnyTable", bound=Table)
Columns = dict[str, NDArray[Any]]

_BYTES_PER_IMAGE = 200
_ORIGIN_COLUMNS = ("numbers", "file")


@dataclass(frozen=True, eq=False)
class Part:
    """Consecutive rows of one side, on tables of their own."""

    rows: Annotations
    findings: tuple[Finding, ...] = ()

    def __sizeof__(self) -> int:  # by which Dask decides what to spill
        arrays = sum(each.nbytes for each in columns_of(self.rows).values())
        return arrays + _BYTES_PER_IMAGE * len(self.rows.images)


def columns_of(rows: Annotations) -> Columns:
    """The rows without their tables, with each one's place in its source."""
    values = {each.name: getattr(rows, each.name) for each in fields(rows)}
    values |= {name: getattr(rows.origin, name) for name in _ORIGIN_COLUMNS}
    return {name: each for name, each in values.items() if isinstance(each, np.ndarray)}


def rows_of(like: Some, parts: Sequence[Columns]) -> Some:
    """The parts, in order, as rows with the tables and the source of `like`."""
    if not parts:
        return like.take([])
    joined: dict[str, Any] = {
        name: np.concatenate([part[name] for part in parts]) for name in parts[0]
    }
    origin = replace(like.origin, **{name: joined.pop(name, None) for name in _ORIGIN_COLUMNS})
    return replace(like, origin=origin, **joined)


def outline(rows: Some, favoured: Images | None = None) -> Some:
    """The first row of each image and of each class, which is all that joining two sides reads.

    Also the first row of each class among the `favoured` images.
    """
    chosen = [_firsts(rows.image), _firsts(rows.label)]
    if favoured is not None:
        among = np.flatnonzero(favoured.positions(rows.images.ids)[rows.image] >= 0)
        chosen.append(among[_firsts(rows.label[among])])
    return rows.take(np.unique(np.concatenate(chosen)))


def merge_outlines(*parts: Some, favoured: Images | None = None) -> Some:
    name = parts[0].origin.name
    images: Images = _united([each.images for each in parts], name, "file_name", "duplicate-image")
    classes: Classes = _united([each.classes for each in parts], name, "name", "duplicate-class")
    moved = [each.reindex(images, classes) for each in parts]
    return outline(rows_of(moved[0], list(map(columns_of, moved))), favoured)


def _firsts(codes: IndexArray) -> NDArray[np.intp]:
    first = np.full(int(codes.max(initial=-1)) + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return first[first < len(codes)]


def _united(tables: Sequence[AnyTable], source: str, key: str, code: str) -> AnyTable:
    entries: dict[Id, Any] = {}
    for table in tables:
        for each, entry in zip(table.ids, table.fields, strict=True):
            known = entries.setdefault(each, entry)
            if known != entry:
                if key in known and key in entry and known[key] != entry[key]:
                    raise InputError(
                        f"{source}: the id {short_repr(each)} is given to both {short_repr(known[key])} and "
                        f"{short_repr(entry[key])}. Give each its own id.",
                        code,
                    )
                entries[each] = {**known, **entry}
    united = type(tables[0]).of((), entries)
    return replace(united, declared=None) if tables[0].declared is None else united
