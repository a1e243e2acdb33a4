"""JSON and JSON Lines as Python values, for the formats that have no scanner of their own."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count
from typing import Any

import numpy as np

from deteval._data import Origin
from deteval._io.format import Source
from deteval._utils import parallel
from deteval._utils.decoding import parse_values_in, read_text, reporting_json_errors
from deteval._utils.errors import InputError

_LONG_TEXT = 1 << 23  # characters: less is parsed before a bar would show
_OBJECTS_PER_STEP = 1 << 14
_FILES_PER_STEP = 256


def json_values(source: Source) -> list[list[Any]]:
    """For each file, its values: one, or one for each line, or none if it is empty."""
    return [values_in(text, path) for path, text in texts_of(source)]


def texts_of(source: Source) -> Iterator[tuple[str, str]]:
    """Each file's path and text."""
    for done, path in enumerate(source.paths, 1):
        yield path, read_text(path)
        if done % _FILES_PER_STEP == 0:
            parallel.report(f"Reading {os.path.basename(source.name)}", done, len(source.paths))


def values_in(text: str, path: str) -> list[Any]:
    is_long = len(text) > _LONG_TEXT and parallel.progress() is not None
    with reporting_json_errors(path):
        return list(parse_values_in(text, _reporter(text, path) if is_long else None))


def _reporter(text: str, path: str) -> Callable[[Any], Any]:
    """A hook for the parser, which shows its progress by the objects that it has made."""
    made, total, stage = count(1), text.count("{"), f"Reading {os.path.basename(path)}"

    def report(value: Any) -> Any:
        if (done := next(made)) % _OBJECTS_PER_STEP == 0:
            parallel.report(stage, done, total)
        return value

    return report


def records_in(values: list[Any]) -> list[Any]:
    """A file's records, whether they stand in a list, one to a line, or alone."""
    if len(values) == 1 and isinstance(values[0], list):
        return values[0]
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def require_content(source: Source, files: list[list[Any]]) -> None:
    if len(files) == 1 and not files[0]:
        raise InputError(
            f"{source.path} is empty. If it was cut off, write it again.", "empty-file"
        )


def has_scores(source: Source) -> bool | None:
    """False if no record has a score. Otherwise their values have to decide."""
    return None if source.has_keys("score scores confidence") else False


def all_records(source: Source) -> list[Any]:
    """The records of all the source's files."""
    require_content(source, files := source.load(json_values))
    return list(chain.from_iterable(map(records_in, files)))


def origin_of_records(source: Source, paths: Sequence[str], counts: Sequence[int]) -> Origin:
    """Where each record stands, if each of `paths` holds so many."""
    if len(source.paths) == 1:
        return Origin(source.name, "record")
    file = np.arange(len(paths), dtype=np.int32).repeat(counts)
    return Origin.in_files(source.name, "record", paths, file)
