"""Scans the JSON of a COCO file into columns, and describes its syntax errors.

This module must not import NumPy, so that a scan can start while NumPy is still loading.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any

from deteval._io.formats.coco import _scan
from deteval._utils.blocks import FileText, GrowableBuffer, scan_blocks
from deteval._utils.choices import ShapeKind
from deteval._utils.decoding import not_utf8
from deteval._utils.errors import InputError, short_repr
from deteval._utils.ids import Id, as_id
from deteval._utils.missing import MISSING

TRAILING_TEXT = -1
_COMPLAINTS = {
    _scan.BAD_VALUE: "expected a value",
    _scan.BAD_KEY: "expected a key in double quotes",
    _scan.NO_COLON: "expected a colon",
    _scan.NO_COMMA: "expected a comma or a closing bracket",
    _scan.BAD_STRING: "a string holds a line break, a control character or a bad escape",
    _scan.NO_RECORD: "expected a list of objects",
    TRAILING_TEXT: "expected the end of the file",
}
_SPACE = b" \t\r\n"
_STRIDE = 1 << 20
SHAPE_FIELDS = {"boxes": 0, "outlines": _scan.SEGMENTATION, "keypoints": _scan.KEYPOINTS}
_BETWEEN_ITEMS = re.compile(rb"\}\s*,\s*(?=\{)")
_BETWEEN_LINES = re.compile(rb"\}\s*(?=\{)")


# Converts records that the scanner cannot: (their text, the fields, the columns so far, the file).
Convert = Callable[[bytes, int, "ColumnBuffers", str], dict[str, bytes]]


class JsonText(FileText):
    """A JSON file that is read token by token, without being held whole."""

    def next_token(self, start: int) -> tuple[int, bytes]:
        """Return the offset and the value of the next byte that is not white space, if any."""
        length = 256
        while piece := self.read(start, start + length):
            if rest := piece.lstrip(_SPACE):
                return start + len(piece) - len(rest), rest[:1]
            start, length = start + len(piece), _STRIDE
        return start, b""

    def value_end(self, start: int) -> int:
        """Check the value at `start`, and return where it ends."""
        length = 1 << 12
        while True:
            fault, offset = _scan.value_end(self.window(start, length))
            if not self.cuts_short(start, length, offset):
                if fault != _scan.SOUND:
                    raise self.error(fault, start + offset)
                return start + offset
            length *= 4

    def first_token(self) -> tuple[int, bytes]:
        return self.next_token(0)

    def require_end(self, start: int) -> None:
        end, rest = self.next_token(start)
        if rest:
            raise self.error(TRAILING_TEXT, end)

    def decode(self, start: int, stop: int) -> Any:
        try:
            return json.loads(self.read(start, stop))
        except ValueError as error:  # valid JSON, but an integer of thousands of digits
            raise InputError(f"{self.name}, near byte {start}: {error}") from error

    def walk_object(self, start: int, read: Callable[[str, int, bytes], int]) -> int:
        """Read the object at `start`, and return where it ends.

        `read` gets each key with the offset and first byte of its value, and returns its end.
        """
        position, token = self.next_token(start + 1)
        if token == b"}":
            return position + 1
        while True:
            if token != b'"':
                raise self.error(_scan.BAD_KEY, position)
            key = self.decode(position, end := self.value_end(position))
            position, token = self.next_token(end)
            if token != b":":
                raise self.error(_scan.NO_COLON, position)
            position, token = self.next_token(read(key, *self.next_token(position + 1)))
            if token == b"}":
                return position + 1
            if token != b",":
                raise self.error(_scan.NO_COMMA, position)
            position, token = self.next_token(position + 1)

    def error(self, fault: int, offset: int) -> InputError:
        line, line_start = 1, 0
        for start in range(0, offset, _STRIDE):
            piece = self.read(start, min(start + _STRIDE, offset))
            line += piece.count(b"\n")
            line_start = start + piece.rfind(b"\n") + 1 if b"\n" in piece else line_start
        place = f"{self.name}, line {line}, column {offset - line_start + 1}"
        excerpt = self.read(offset, offset + 24)
        if fault == _scan.TOO_DEEP:
            message = f"brackets nest more than {_scan.MAX_NESTING} deep, which is past the limit."
            return InputError(f"{place}: {message}", "too-deep")
        if not excerpt:
            message = (
                "the file ends in the middle of its JSON. It may be truncated: write it again."
                if offset
                else "the file is empty. For no detections, write []."
            )
        elif fault == _scan.BAD_ENCODING or excerpt.decode("utf-8", "replace")[0] == "\ufffd":
            return not_utf8(place, excerpt)
        else:
            text = short_repr(excerpt.decode("utf-8", "replace"))
            message = f"not valid JSON: {_COMPLAINTS[fault]}, found {text}."
        return InputError(f"{place}: {message}", "malformed-json")


def fields_wanted(shapes: ShapeKind, is_detections: bool) -> int:
    if not is_detections:
        return _scan.ANNOTATION | SHAPE_FIELDS.get(shapes, 0)
    # A pose without a box is sized by its mask, if it has one.
    masks = _scan.SEGMENTATION if shapes == "keypoints" else 0
    return _scan.SCORE | SHAPE_FIELDS.get(shapes, 0) | masks


class ColumnBuffers:
    """The columns of the blocks so far."""

    def __init__(self, fields: int) -> None:
        self.columns = {name: GrowableBuffer() for name in _scan.column_names(fields)}
        self.spelled: list[Id] = []  # as in `Records`
        self.keys: set[str] = set()  # of any record, with the fields IMAGES or KEYS
        self.first = 0  # the offset of the first record

    def contents(self) -> dict[str, memoryview]:
        return {name: buffer.content for name, buffer in self.columns.items()}

    def add(self, block: _scan.Scanner, blocks_left: float) -> bool:
        """Append a block's columns. Return False if the scanner could not read a record."""
        if block.sizes is None:
            return False
        spelled = [as_id(value) for value in json.loads(block.tokens_text)]
        if None in spelled:
            return False
        room = [self.columns[name].extend(size, blocks_left) for name, size in block.sizes.items()]
        block.move_to(room, len(self.spelled))
        self.keys.update(json.loads(block.keys_text))
        self.spelled += spelled  # type: ignore[arg-type]
        return True


def scan_records(
    text: JsonText, first: int, fields: int, lines: bool, convert: Convert | None = None
) -> tuple[ColumnBuffers, int]:
    """Scan the records from offset `first`, and return them with the offset where they end.

    Without `convert`, a record in an unusual form is an error.
    """
    buffers, gap = ColumnBuffers(fields), _BETWEEN_LINES if lines else _BETWEEN_ITEMS
    buffers.first = first
    spare: list[_scan.Scanner] = []
    scan = partial(_scan.scan_records, fields, lines, MISSING, spare)
    with closing(scan_blocks(text, first, gap, scan)) as blocks:
        for base, block, blocks_left in blocks:
            if block.fault != _scan.SOUND:
                raise text.error(block.fault, base + block.reached)
            if not buffers.add(block, blocks_left):
                if convert is None:
                    raise InputError(f"{text.name} has a record in an unusual form")
                source = text.read(base + block.start, base + block.end)
                for name, column in convert(source, fields, buffers, text.name).items():
                    buffers.columns[name].extend(len(column), blocks_left)[:] = column
            if block.is_last:
                return buffers, base + block.reached
            spare.append(block)
    raise text.error(_scan.BAD_VALUE, text.size)


# A file's records, if it has a list of them, and a data set's top level, whose usual list of
# images is `ColumnBuffers` too.
Scan = tuple[ColumnBuffers | None, dict[str, Any] | None]


def scan_file(path: str, fields: int, convert: Convert | None = None) -> Scan:
    """Scan a data set, a list of results, or one result per line."""
    text = JsonText(path)
    start, opener = text.first_token()
    sections: dict[str, Any] | None = None
    records: ColumnBuffers | None
    if opener == b"[":
        records, end = _read_array(text, start, fields, convert)
    elif opener == b"{":
        sections, records, end = _read_object(text, start, fields, convert)
        is_first_line = "annotations" not in sections and text.next_token(end)[1] == b"{"
        if records is None and ("image_id" in sections or is_first_line):
            sections = None
            records, end = scan_records(text, start, fields, True, convert)
    else:
        excerpt = short_repr(text.read(start, text.value_end(start)).decode("utf-8", "replace"))
        raise InputError(f"{text.name}: expected a COCO object or list, found {excerpt}.")
    text.require_end(end)
    return records, sections


def scan_keys(path: str) -> ColumnBuffers | None:
    """Scan the keys, scores and places of a file's records. Return None if any is unusual."""
    with suppress(InputError):
        return scan_file(path, _scan.KEYS)[0]
    return None


def _read_array(
    text: JsonText, start: int, fields: int, convert: Convert | None
) -> tuple[ColumnBuffers, int]:
    first, token = text.next_token(start + 1)
    if token == b"]":
        return ColumnBuffers(fields), first + 1
    return scan_records(text, first, fields, False, convert)


def _read_object(
    text: JsonText, start: int, fields: int, convert: Convert | None
) -> tuple[dict[str, Any], ColumnBuffers | None, int]:
    """Return a data set's sections, the columns of its annotations, and where it ends."""
    sections: dict[str, Any] = {}
    records = None

    def read(key: str, position: int, token: bytes) -> int:
        nonlocal records
        if key == "annotations" and token == b"[":
            records, end = _read_array(text, position, fields, convert)
        elif key == "images" and token == b"[" and (images := read_images(text, position)):
            sections[key], end = images
            return end
        else:
            end = text.value_end(position)
            records = None if key == "annotations" else records
        sections[key] = text.decode(position, end) if key != "annotations" else None
        return end

    end = text.walk_object(start, read)
    return sections, records, end


def read_images(text: JsonText, start: int) -> tuple[ColumnBuffers, int] | None:
    """Scan a list of images into columns. Return None if it is left to the json module."""
    with suppress(InputError):
        return _read_array(text, start, _scan.IMAGES, None)
    return None
