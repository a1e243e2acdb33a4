"""The tokens of a JSON file, and the wording of its syntax errors."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from deteval._io.formats.coco import _scan
from deteval._utils.blocks import FileText
from deteval._utils.decoding import not_utf8
from deteval._utils.errors import InputError, short_repr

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


class JsonText(FileText):
    def next_token(self, start: int) -> tuple[int, bytes]:
        """Where the next byte that is no white space stands, and that byte; empty at the end."""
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
        except ValueError as error:  # sound JSON, but an integer of thousands of digits
            raise InputError(f"{self.name}, near byte {start}: {error}") from error

    def walk_object(self, start: int, read: Callable[[str, int, bytes], int]) -> int:
        """Where the object at `start` ends. `read` gets each key, with the place and the first
        byte of its value, and returns where that ends.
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
        found = self.read(offset, offset + 24)
        if fault == _scan.TOO_DEEP:
            message = f"brackets nest more than {_scan.MAX_NESTING} deep, which is past the limit."
            return InputError(f"{place}: {message}", "too-deep")
        if not found:
            message = (
                "the file ends in the middle of its JSON. It may be cut off: write it again."
                if offset
                else "the file is empty. For no detections, write []."
            )
        elif fault == _scan.BAD_ENCODING or found.decode("utf-8", "replace")[0] == "\ufffd":
            return not_utf8(place, found)
        else:
            text = short_repr(found.decode("utf-8", "replace"))
            message = f"not valid JSON: {_COMPLAINTS[fault]}, found {text}."
        return InputError(f"{place}: {message}", "malformed-json")
