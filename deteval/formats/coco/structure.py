"""The outer structure of a COCO file: a data set, a list of results, or one result per line."""

from __future__ import annotations

import codecs
import json
from typing import Any

from deteval.errors import InputError, short_repr
from deteval.formats.coco import _scan
from deteval.formats.coco.scanning import ColumnBuffers, Convert, scan_records
from deteval.formats.coco.text import TRAILING_TEXT, JsonText

_TABLES = ("images", "categories")
# A file's records, if it has a list of them, and a data set's top level.
Scan = tuple[ColumnBuffers | None, dict[str, Any] | None]


def scan_file(path: str, wanted: int, convert: Convert | None = None) -> Scan:
    text = JsonText(path)
    mark = codecs.BOM_UTF8
    start, opener = text.next_token(len(mark) if text.read(0, len(mark)) == mark else 0)
    sections: dict[str, Any] | None = None
    records: ColumnBuffers | None
    if opener == b"[":
        records, end = _read_array(text, start, wanted, convert)
    elif opener == b"{":
        sections, records, end = _read_object(text, start, wanted, convert)
        is_first_line = "annotations" not in sections and text.next_token(end)[1] == b"{"
        if records is None and ("image_id" in sections or is_first_line):
            sections = None
            records, end = scan_records(text, start, wanted, True, convert)
    else:
        found = text.read(start, text.value_end(start)).decode("utf-8", "replace")
        raise InputError(f"{text.name}: expected a COCO object or list, found {short_repr(found)}.")
    end, rest = text.next_token(end)
    if rest:
        raise text.error(TRAILING_TEXT, end)
    return records, sections


def _read_array(
    text: JsonText, start: int, wanted: int, convert: Convert | None
) -> tuple[ColumnBuffers, int]:
    first, token = text.next_token(start + 1)
    if token == b"]":
        return ColumnBuffers(wanted), first + 1
    return scan_records(text, first, wanted, False, convert)


def _read_object(
    text: JsonText, start: int, wanted: int, convert: Convert | None
) -> tuple[dict[str, Any], ColumnBuffers | None, int]:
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
            records, end = _read_array(text, position, wanted, convert)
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
