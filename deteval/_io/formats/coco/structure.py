"""The outer structure of a COCO file: a data set, a list of results, or one result per line."""

from __future__ import annotations

from typing import Any

from deteval._io.formats.coco.scanning import ColumnBuffers, Convert, JsonText, scan_records
from deteval._utils.errors import InputError, short_repr

# A file's records, if it has a list of them, and a data set's top level.
Scan = tuple[ColumnBuffers | None, dict[str, Any] | None]


def scan_file(path: str, wanted: int, convert: Convert | None = None) -> Scan:
    text = JsonText(path)
    start, opener = text.first_token()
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
    text.require_end(end)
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
    """Return its sections, of which the annotations are None, their columns, and its end."""
    sections: dict[str, Any] = {}
    records = None

    def read(key: str, position: int, token: bytes) -> int:
        nonlocal records
        if key == "annotations" and token == b"[":
            records, end = _read_array(text, position, wanted, convert)
        else:
            end = text.value_end(position)
            records = None if key == "annotations" else records
        sections[key] = text.decode(position, end) if key != "annotations" else None
        return end

    end = text.walk_object(start, read)
    return sections, records, end
