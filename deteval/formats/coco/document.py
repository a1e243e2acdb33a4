"""The outer structure of COCO JSON: a data set, a list of results, or one result a line."""

from __future__ import annotations

import codecs
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from deteval.data.columns import Origin
from deteval.errors import InputError, shown
from deteval.formats.coco import _scan
from deteval.formats.coco.blocks import scan_records
from deteval.formats.coco.records import Records, from_objects
from deteval.formats.coco.text import TRAILING_TEXT, JsonText
from deteval.formats.files import PathLike, reporting_os_errors

CocoSource = PathLike | Mapping[str, Any] | Sequence[Mapping[str, Any]]
_TABLES = ("images", "categories")


class Document(NamedTuple):
    origin: Origin
    records: Records | None  # None: an object without a list of annotations
    sections: Mapping[str, Any] | None  # a data set's top level; None for bare records


def read_document(source: CocoSource, wanted: int, name: str) -> Document:
    """Read a file or an object in memory, which messages call `name`."""
    if isinstance(source, str | os.PathLike):
        with reporting_os_errors("read", source):
            return _read_file(JsonText(source), wanted)
    origin = Origin(name, "coco", "record")
    sections = source if isinstance(source, Mapping) else None
    objects = source.get("annotations") if isinstance(source, Mapping) else source
    if isinstance(objects, list | tuple):
        return Document(origin, from_objects(objects, wanted, origin.place), sections)
    if sections is None:
        raise InputError(
            f"The {name} must be a path, a COCO dict or list, or columns: got {shown(source)}."
        )
    return Document(origin, None, sections)


def _read_file(text: JsonText, wanted: int) -> Document:
    origin = Origin(text.name, "coco", "record")
    mark = codecs.BOM_UTF8
    start, opener = text.next_token(len(mark) if text.read(0, len(mark)) == mark else 0)
    sections: dict[str, Any] | None = None
    records: Records | None
    if opener == b"[":
        records, end = _read_array(text, start, wanted)
    elif opener == b"{":
        sections, records, end = _read_object(text, start, wanted)
        if records is None and "image_id" in sections:
            sections = None
            records, end = scan_records(text, start, wanted, lines=True)
    else:
        found = text.read(start, text.value_end(start)).decode("utf-8", "replace")
        raise InputError(f"{text.name}: expected a COCO object or list, found {shown(found)}.")
    end, rest = text.next_token(end)
    if rest:
        raise text.error(TRAILING_TEXT, end)
    return Document(origin, records, sections)


def _read_array(text: JsonText, start: int, wanted: int) -> tuple[Records, int]:
    first, token = text.next_token(start + 1)
    if token == b"]":
        return from_objects([], wanted, str), first + 1
    return scan_records(text, first, wanted, lines=False)


def _read_object(
    text: JsonText, start: int, wanted: int
) -> tuple[dict[str, Any], Records | None, int]:
    """Its keys (with values for the tables only), its annotations, and where it ends."""
    sections: dict[str, Any] = {}
    records = None
    position, token = text.next_token(start + 1)
    if token == b"}":
        return sections, records, position + 1
    while True:
        if token != b'"':
            raise text.error(_scan.BAD_KEY, position)
        end = text.value_end(position)
        key = _decode(text, position, end)
        position, token = text.next_token(end)
        if token != b":":
            raise text.error(_scan.NO_COLON, position)
        position, token = text.next_token(position + 1)
        if key == "annotations" and token == b"[":
            records, end = _read_array(text, position, wanted)
        else:
            end = text.value_end(position)
            records = None if key == "annotations" else records
        sections[key] = _decode(text, position, end) if key in _TABLES else None
        position, token = text.next_token(end)
        if token == b"}":
            return sections, records, position + 1
        if token != b",":
            raise text.error(_scan.NO_COMMA, position)
        position, token = text.next_token(position + 1)


def _decode(text: JsonText, start: int, stop: int) -> Any:
    try:
        return json.loads(text.read(start, stop))
    except ValueError as error:  # sound JSON, but an integer of thousands of digits
        raise InputError(f"{text.name}, near byte {start}: {error}") from error
