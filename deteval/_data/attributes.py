"""Further columns of objects and detections, which are read only when they are asked for."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._utils.archives import archive_of
from deteval._utils.arrays import read_only
from deteval._utils.errors import Finding, InputError
from deteval._utils.files import HeldFile

Column = Sequence[Any] | NDArray[Any]
Loader = Callable[[], Mapping[str, Column]]
TAKEN_PREFIX = "attributes."  # for an attribute whose name a file format uses for something else


class Attributes(Mapping[str, NDArray[Any]]):
    """A read-only mapping from a column's name to one value per row.

    `load` returns the values for all rows of the source. It must be picklable. If it reads files
    again, list them in `files`, so that a change to one is noticed. `had_any` then tells whether
    the files had attributes, or any of the names that it is given, or None if it cannot tell. By
    default, they had.
    """

    def __init__(
        self,
        load: Loader | None = None,
        files: Sequence[str] = (),
        had_any: Callable[..., bool | None] | None = None,
    ) -> None:
        self._load, self._had_any = load, had_any
        self._versions = {
            os.path.abspath(path): _version(path)
            for path in map(lasting_path, files)
            if not isinstance(path, HeldFile)
        }
        self._rows: NDArray[Any] | None = None

    @property
    def has_source(self) -> bool:
        return self._load is not None

    @property
    def needs_files(self) -> bool:
        return bool(self._versions)

    def may_have(self, names: Sequence[str]) -> bool:
        """Whether one of these columns may be there. A file is judged by a sample, and not read."""
        return self.has_source and (self._had_any is None or bool(self._had_any(names)))

    def take(self, rows: NDArray[Any]) -> Attributes:
        taken = Attributes(self._load, (), self._had_any)
        if self._load is not None:
            taken._versions = self._versions
            taken._rows = rows if self._rows is None else self._rows[rows]
        return taken

    def without_prefixes(self) -> Attributes:
        """Give back their names to the attributes that were written with `TAKEN_PREFIX`."""
        renamed = Attributes(self._load and partial(_without_prefixes, self._load))
        renamed._versions, renamed._rows = self._versions, self._rows
        return renamed

    def readable(
        self, findings: list[Finding], *, tolerated: bool = True
    ) -> dict[str, NDArray[Any]]:
        """Return the columns. If their file has changed, there are none, and a finding says so.

        The finding is tolerated in any case where the file is not known to have had attributes.
        """
        try:
            return self._columns
        except InputError as error:
            had_any = self._had_any() if self._had_any else True
            if had_any is not False:
                message = error.message + ("" if had_any else " It seemed to have none.")
                findings.append(Finding("attributes-lost", message, 0, tolerated or not had_any))
            return {}

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        return f"Attributes({list(self)})"

    @cached_property
    def _columns(self) -> dict[str, NDArray[Any]]:
        for path, version in self._versions.items():
            if version is None or _version(path) != version:
                message = f"{path} has changed or is gone, so its attributes cannot be read."
                raise InputError(message, "file")
        rows = slice(None) if self._rows is None else self._rows
        loaded = self._load() if self._load else {}
        return {name: read_only(_as_column(values)[rows]) for name, values in loaded.items()}


def by_column(records: Sequence[Mapping[str, Any]], used: Iterable[str] = ()) -> dict[str, Any]:
    """Turn records into columns, except for the fields in `used`. An absent value is None."""
    names = sorted(set[str]().union(*records).difference(used), key=str)
    return {name: [record.get(name) for record in records] for name in names}


def flattened(columns: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Split each column of dicts into columns named `a.b`. CVAT's "attributes." is left off."""
    flat = {}
    for name, column in columns.items():
        kinds = set(map(type, column)) - {type(None)} if column.dtype == object else set()
        if kinds != {dict}:
            flat[name] = column
            continue
        for key, values in by_column([cell or {} for cell in column]).items():
            is_free = name == "attributes" and key not in columns
            flat[str(key) if is_free else f"{name}.{key}"] = _as_column(values)
    return flat


def field_columns(entries: Sequence[Mapping[str, Any]], used: Iterable[str] = ()) -> dict[str, Any]:
    """Return the fields of a table of images as flat columns."""
    return flattened({name: _as_column(cells) for name, cells in by_column(entries, used).items()})


def lasting_path(path: str) -> str:
    """Return a path that can be read again from any folder. A pipe's keeps its content."""
    is_pipe = isinstance(path, HeldFile) and _version(path) is None
    return path if is_pipe else os.path.abspath(path)


def _without_prefixes(load: Loader) -> dict[str, Column]:
    columns = load()
    names = (name.removeprefix(TAKEN_PREFIX) for name in columns)
    return {
        old if new in columns else new: columns[old]
        for old, new in zip(columns, names, strict=True)
    }


def _version(path: str) -> tuple[int, int] | None:
    path = archive_of(path) or path
    return (os.path.getsize(path), os.stat(path).st_mtime_ns) if os.path.isfile(path) else None


def _as_column(values: Column) -> NDArray[Any]:
    """Make an array of booleans or numbers (NaN for None) if possible, and else of objects."""
    if isinstance(values, np.ndarray):
        return values
    types = set(map(type, values))
    if types <= {int, float, type(None)} or types == {bool}:
        return np.array([np.nan if value is None else value for value in values])
    return np.fromiter(values, object, len(values))
