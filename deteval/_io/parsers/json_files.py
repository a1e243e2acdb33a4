"""Reads JSON and JSON Lines as records, for the formats that have no scanner of their own.

Where each record is an image with a list of objects, the objects become a table, so that all
these formats share the reader of tables.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from itertools import chain, compress, count
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from deteval._data import Annotations, Categorical, Conventions, Id, Origin
from deteval._io.files.folders import image_ids
from deteval._io.files.unread_files import copied_files, odd_files
from deteval._io.format import Source
from deteval._io.options import SourceOptions
from deteval._io.parsers.boxes_table import FileMetadata, read_boxes
from deteval._io.parsers.column_names import (
    FRAMES,
    HEIGHTS,
    IMAGE_FILES,
    IMAGE_IDS,
    IMAGE_NAMES,
    WIDTHS,
)
from deteval._io.parsers.special_rows import refuse_repeated_images
from deteval._io.tables.table import ListTable
from deteval._utils import parallel
from deteval._utils.arrays import IndexArray
from deteval._utils.decoding import parse_values_in, read_text, reporting_json_errors
from deteval._utils.errors import Finding, InputError, short_repr

_LONG_TEXT = 1 << 23  # characters: less is parsed before a bar would show
_OBJECTS_PER_STEP = 1 << 14
_FILES_PER_STEP = 256
CONVENTIONS = Conventions(class_key="any")


def json_values(source: Source) -> list[list[Any]]:
    """Return each file's JSON values: one, one for each line, or none if it is empty."""
    return [values_in(text, path) for path, text in texts_of(source)]


def texts_of(source: Source) -> Iterator[tuple[str, str]]:
    """Yield each file's path and text."""
    for done, path in enumerate(source.paths, 1):
        yield path, read_text(path)
        if done % _FILES_PER_STEP == 0:
            parallel.report(f"Reading {os.path.basename(source.name)}", done, len(source.paths))


def values_in(text: str, path: str) -> list[Any]:
    is_long = len(text) > _LONG_TEXT and parallel.progress() is not None
    with reporting_json_errors(path):
        return list(parse_values_in(text, _reporter(text, path) if is_long else None))


def _reporter(text: str, path: str) -> Callable[[Any], Any]:
    """Make a hook for the parser that reports progress by the number of objects parsed."""
    made, total, stage = count(1), text.count("{"), f"Reading {os.path.basename(path)}"

    def report(value: Any) -> Any:
        if (done := next(made)) % _OBJECTS_PER_STEP == 0:
            parallel.report(stage, done, total)
        return value

    return report


def records_in(values: list[Any]) -> list[Any]:
    """Return a file's records, whether they are in a list, one to a line, or alone."""
    if len(values) == 1 and isinstance(values[0], list):
        return values[0]
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def _require_content(source: Source, files: list[list[Any]]) -> None:
    if len(files) == 1 and not files[0]:
        raise InputError(
            f"{source.path} is empty. If it was truncated, write it again.", "empty-file"
        )


def has_scores(source: Source) -> bool | None:
    """Return False if no record has a score, and None if their values have to decide."""
    return None if source.has_keys("score scores confidence") else False


def all_records(source: Source) -> list[Any]:
    """Return the records of all the source's files."""
    _require_content(source, files := source.load(json_values))
    return list(chain.from_iterable(map(records_in, files)))


def origin_of_records(
    source: Source, paths: Sequence[str], counts: Sequence[int], noun: str = "record"
) -> Origin:
    """Describe where each record is, given the number of records in each of `paths`."""
    if len(source.paths) <= 1:
        return Origin(source.name, "record")
    file = np.arange(len(paths), dtype=np.int32).repeat(counts)
    return Origin.in_files(source.name, noun, paths, file)


class ImageRecords(NamedTuple):
    source: Source
    table: ListTable  # of the images' own fields
    ids: Sequence[Id]
    entries: dict[Id, dict[str, Any]]
    lists: list[Any]  # each image's objects
    findings: list[Finding]

    def origin(self, counts: Sequence[int]) -> tuple[Origin, IndexArray]:
        """Return where each object is in the files, and the index of its image."""
        image = np.arange(len(counts), dtype=np.int32).repeat(counts)
        outer = self.table.origin
        if outer.file is None:
            return Origin(outer.name, "object"), image
        return Origin.in_files(outer.name, "object", outer.files, outer.file[image]), image

    def objects(self, inline: Container[str] = ()) -> tuple[ListTable, IndexArray]:
        """Return the table of all objects, and the index of each one's image."""
        lists = self.lists
        if not set(map(type, lists)) <= {list}:
            lists = [value or [] for value in lists]
        for row, value in enumerate(lists if set(map(type, lists)) != {list} else ()):
            if type(value) is not list:
                problem = f"expected a list of objects, found {short_repr(value)}"
                raise InputError(f"{self.table.location(row)}: {problem}.", "malformed-row")
        origin, image = self.origin(list(map(len, lists)))
        return ListTable.of_records(origin, list(chain.from_iterable(lists)), inline), image

    def rows(
        self,
        objects: ListTable,
        image: IndexArray,
        options: SourceOptions,
        title: str,
        stated: FileMetadata,
    ) -> Annotations:
        entries = self.entries or ({key: {} for key in self.ids} if stated.lists_images else None)
        images = Categorical(self.ids, image, entries, stated.lists_images)
        if len(self.source.paths) > 1:
            title += f" in {len(self.source.paths):,} files"
        rows = read_boxes(objects, options, title, stated._replace(images=images))
        return rows.with_metadata(findings=(*self.findings, *rows.metadata.findings))


def read_image_records(
    source: Source,
    object_keys: Sequence[str],
    records_of: Callable[[list[Any]], list[Any]] = records_in,
    files: list[list[Any]] | None = None,
    may_lack_objects: bool = False,
) -> ImageRecords:
    """Read the images of a source. A record lists its objects under one of `object_keys`.

    `records_of` finds the records among the values of one of the `files`.
    """
    files = source.load(json_values) if files is None else files
    _require_content(source, files)
    by_file = [records_of(values) if values else [{object_keys[0]: []}] for values in files]
    findings: list[Finding] = []
    paths = list(source.paths)
    if len(paths) > 1:
        has_format = [
            not in_file
            or (type(in_file[0]) is dict and not in_file[0].keys().isdisjoint(object_keys))
            for in_file in by_file
        ]
        has_format = has_format if any(has_format) and not may_lack_objects else [True] * len(paths)
        foreign = [path for path, fits in zip(paths, has_format, strict=True) if not fits]
        findings += odd_files(foreign, [path for at, path in enumerate(paths) if not files[at]])
        paths, by_file = list(compress(paths, has_format)), list(compress(by_file, has_format))
    counts = list(map(len, by_file))
    origin, is_folder = origin_of_records(source, paths, counts), len(source.paths) > 1
    records = list(chain.from_iterable(by_file))
    lists = _lists_of_objects(origin, records, object_keys, may_lack_objects)
    table = ListTable.of_records(origin, records, ("attributes",), whole=object_keys)
    table = table.changed(dict.fromkeys(object_keys))
    stems = image_ids(source.name, paths) if set(counts) == {1} else None
    ids, entries = _images(table, stems, is_folder)
    if stems and is_folder:
        findings += copied_files(paths, stems, lambda one, other: [] != lists[one] == lists[other])
    return ImageRecords(source, table, ids, entries, lists, findings)


def _lists_of_objects(
    origin: Origin, records: list[Any], keys: Sequence[str], may_lack: bool
) -> list[Any]:
    with suppress(LookupError, TypeError):
        return list(map(itemgetter(keys[0]), records))
    lists = []
    may_lack = may_lack and any(type(one) is dict and one.keys() & keys for one in records)
    for row, record in enumerate(records):
        key = next((key for key in keys if key in record), None) if type(record) is dict else None
        if key is None and not may_lack:
            problem = f"expected an object with {keys[0]}, found {short_repr(record)}"
            raise InputError(f"{origin.location(row)}: {problem}.", "missing-field")
        lists.append([] if key is None else record[key])
    return lists


def _images(
    table: ListTable, stems: list[str] | None, is_folder: bool
) -> tuple[Sequence[Id], dict[Id, dict[str, Any]]]:
    """Return each record's image id and, if the records say more about the images, their entries.

    `stems` are the files' names, if each file has one record. In a folder they are the ids.
    """
    name = table.find(*IMAGE_FILES, "name", "imagefilename")
    column = table.find(*IMAGE_IDS)
    column = next((at for at in (column, name) if at is not None), table.find("id", *FRAMES))
    if stems and (is_folder or column is None):
        ids: Sequence[Id] = stems
        column = None
    elif len(table):
        column = table.require("image", *IMAGE_NAMES) if column is None else column
        ids = table.row_ids(column)
    else:
        ids = []
    refuse_repeated_images(table.name, ids)
    size = table.find("width", *WIDTHS, "size_width"), table.find("height", *HEIGHTS, "size_height")
    fields = {key: table.values(key) for key in table.columns if key not in table.used}
    if name is not None and name != column:
        fields["file_name"] = table.values(name)
    if size[0] is not None and size[1] is not None:
        fields |= {"width": table.values(size[0]), "height": table.values(size[1])}
    # Numbers, words and flags can slice the results. Lists and objects cannot.
    fields = {key: v for key, v in fields.items() if set(map(type, v)).isdisjoint((list, dict))}
    values = zip(*fields.values(), strict=True)
    return ids, dict(
        zip(ids, (dict(zip(fields, row, strict=True)) for row in values), strict=False)
    )
