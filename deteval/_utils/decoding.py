"""From a user's bytes to text, and what to say where that fails."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from deteval._utils.files import PathLike, read_bytes
from deteval.errors import InputError, short_repr

_DECODER, _VALUE_START = json.JSONDecoder(), re.compile(r"[^ \t\r\n,]")
_BINARY_FILES = {
    b"PK\x03\x04": "a workbook or a zip archive. Save the sheet as CSV, or end its name in .zip",
    b"\xd0\xcf\x11\xe0": "a workbook. Save the sheet as CSV",
    **dict.fromkeys(
        (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ", b"7z\xbc\xaf", b"Rar!\x1a", b"\x28\xb5\x2f\xfd"),
        "packed in another way than by gzip or zip. Unpack it",
    ),
    b"\x80": "a pickle or other binary data. Save it as COCO JSON or CSV",
    b"\x93NUMPY": "a NumPy array. Save it as CSV, with named columns",
    b"\xff\xd8\xff": "an image. Give the labels",
    b"\x89PNG": "an image. Give the labels",
}


def refuse_binary(path: str, head: bytes) -> None:
    """Say what a file is, if its first bytes show that it is no text."""
    if head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in head[:257]:
        raise InputError(f"{path} is a tar archive. Unpack it.", "unknown-format")
    for mark, what in _BINARY_FILES.items():
        if head.startswith(mark):
            raise InputError(f"{path} is {what}.", "unknown-format")


def not_utf8(place: str, found: bytes) -> InputError:
    if found.startswith((b"\xff\xfe", b"\xfe\xff")):
        return InputError(
            f'{place} is not UTF-8: it looks like UTF-16 (Excel\'s "Unicode Text"). '
            "Save the file as UTF-8.",
            "encoding",
        )
    return InputError(
        f"{place}: {short_repr(found[:24])} is not UTF-8 text. Save the file as UTF-8.", "encoding"
    )


def read_text(path: PathLike) -> str:
    """A small text file."""
    content = read_bytes(os.fspath(path))
    refuse_binary(os.fspath(path), content)
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        raise not_utf8(os.fspath(path), error.object[error.start :]) from None


def parse_json(text: str, name: str) -> Any:
    """A small JSON file's text."""
    with reporting_json_errors(name):
        return json.loads(text)


def parse_values_in(text: str, on_object: Callable[[Any], Any] | None = None) -> Iterator[Any]:
    """JSON values that have nothing but commas and white space between them, as in JSON Lines."""
    decode = (json.JSONDecoder(object_hook=on_object) if on_object else _DECODER).raw_decode
    position = 0
    while found := _VALUE_START.search(text, position):
        value, position = decode(text, found.start())
        yield value


@contextmanager
def reporting_json_errors(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{name} is not valid JSON: {error}.", "malformed-json") from error
    except RecursionError:
        # Python's parser gives up later than the scanner of COCO files, which sets the limit.
        message = f"{name} nests more than 200 levels deep, which is past the limit."
        raise InputError(message, "too-deep") from None


def open_quote(place: str) -> InputError:
    return InputError(f"{place}: a quote opens here and is never closed.")


def cell_texts(cells: Sequence[bytes], place: Callable[[int], str]) -> list[str]:
    """Cells without their quotes and padding."""
    try:
        return [_unquoted(cell.decode()) for cell in cells]
    except UnicodeDecodeError as error:
        raise not_utf8(place(cells.index(error.object)), error.object) from None


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    if cell[-1:] == '"' and cell.startswith(('"', '="')):
        return cell.removeprefix("=")[1:-1].replace('""', '"').strip()
    return cell
