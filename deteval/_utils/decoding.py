"""From a user's bytes to text, and what to say where that fails."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from typing import Any

from deteval._utils.files import PathLike, read_bytes
from deteval.errors import InputError, short_repr

_BINARY_FILES = {
    b"PK\x03\x04": "a zip archive or a workbook. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook. Save the sheet as CSV",
    b"\x1f\x8b": "compressed with gzip. Unpack it",
    b"\x80": "a pickle or other binary data. Save it as COCO JSON or CSV",
    b"\x93NUMPY": "a NumPy array. Save it as CSV, with named columns",
    b"\xff\xd8\xff": "an image. Give the labels",
    b"\x89PNG": "an image. Give the labels",
}


def refuse_binary(path: str, head: bytes) -> None:
    """Say what a file is, if its first bytes show that it is no text."""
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
    try:
        return json.loads(text)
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
