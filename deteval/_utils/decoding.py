"""From a user's bytes to text, and what to say where that fails."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from deteval._utils.errors import InputError, short_repr
from deteval._utils.files import PathLike, read_bytes

_DECODER, _VALUE_START = json.JSONDecoder(), re.compile(r"[^ \t\r\n,]")


def not_utf8(place: str, part: bytes) -> InputError:
    """The one error for bytes that are not UTF-8 text."""
    return InputError(
        f"{place}: {short_repr(part[:24])} is not UTF-8 text. Save the file as UTF-8 "
        '(in Excel, "CSV UTF-8"), or unpack it if it is an archive.',
        "encoding",
    )


def decode(content: bytes, name: str) -> str:
    """The text of a file, or of its first lines."""
    try:
        text = content.decode()
    except UnicodeDecodeError as error:
        start = error.start
    else:
        # UTF-16 without its mark is valid UTF-8, and would give other names. No text holds a 0.
        if (start := content.find(0)) < 0:
            return text
    line = len(content[: start + 1].splitlines())
    raise not_utf8(f"{name}, line {line}", content[start : start + 24])


def read_text(path: PathLike) -> str:
    """A small text file."""
    return decode(read_bytes(os.fspath(path)), os.fspath(path))


def parse_json(text: str, name: str) -> Any:
    """A small JSON file's text."""
    with reporting_json_errors(name):
        return json.loads(text)


def parse_values_in(text: str, on_object: Callable[[Any], Any] | None = None) -> Iterator[Any]:
    """JSON values that have nothing but commas and white space between them, as in JSON Lines."""
    decode = (json.JSONDecoder(object_hook=on_object) if on_object else _DECODER).raw_decode
    position = 0
    while part := _VALUE_START.search(text, position):
        value, position = decode(text, part.start())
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
