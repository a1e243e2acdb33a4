"""Runs the kernel that splits text into cells.

Nothing here needs NumPy, so the command line starts on a CSV file while NumPy is still loading.
"""

from __future__ import annotations

import mmap
import os
import re
import struct
from array import array
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

from deteval import parallel
from deteval.errors import InputError
from deteval.formats import _cells
from deteval.formats.files import PathLike, reporting_os_errors
from deteval.missing import MISSING

MOST_BYTES = 2**32 - 1024  # a cell's place is held in 32 bits
ENDING = b"\n" + bytes(_cells.PADDING)
WORD_BITS = 0x7FF8_0000_0000_0ABC  # the NaN that stands for a cell that is not a plain number
_WORD: float = struct.unpack("d", struct.pack("Q", WORD_BITS))[0]
_PIECE = 1 << 21
_SMALL_BUFFER = 1 << 21
_MOST_AHEAD = 64 << 20  # one thread splits this much in about the time that start-up takes
_LINE_FEED = re.compile(b"\n")


class Split(NamedTuple):
    """The buffers that become `Cells`."""

    text: memoryview
    roles: bytes
    values: memoryview  # for each cell
    starts: memoryview
    tables: list[list[memoryview]]  # for each batch of pieces: its rows' first cell, width and line
    rows: Sequence[int]  # in each piece
    lines: Sequence[int]


class OpenQuote(Exception):
    def __init__(self, at: int) -> None:
        self.at = at


def open_quote(name: str, before: bytes) -> InputError:
    line = before.count(b"\n") + 1
    return InputError(f"{name}, line {line}: a quote opens here and is never closed.")


def check_size(name: str, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"{name} holds more than 4 GiB of text: use Parquet.", "too-large")


def read_padded(path: PathLike) -> memoryview:
    """A file's bytes, with the ending that splitting needs."""
    if task := _ahead.get(os.fspath(path)):
        return task.result()[0]
    return _read(path)


def split_table(name: str, text: memoryview, start: int, separator: str) -> Split:
    """The rows from byte `start` on. The separator " " stands for any run of blanks."""
    if task := _ahead.pop(name, None):
        _, guessed_start, split = task.result()
        if split is not None and (start, separator) == (guessed_start, ","):
            return split
    return _split_table(name, text, start, separator)


_ahead: dict[str, parallel.Task[tuple[memoryview, int, Split | None]]] = {}


def split_ahead(path: str) -> None:
    """Split a file on an idle core, guessing that it has commas and a header on its first line."""

    def work() -> tuple[memoryview, int, Split | None]:
        with parallel.using(1):
            text = _read(path)
            start = _LINE_FEED.search(text).end()  # type: ignore[union-attr]
            with suppress(InputError):  # the real reading will report it, if the guess is right
                return text, start, _split_table(path, text, start, ",")
            return text, start, None

    if parallel.thread_count() > 1 and os.path.isfile(path) and os.path.getsize(path) < _MOST_AHEAD:
        _ahead[path] = parallel.start(work)


def split_pieces(text: memoryview, bounds: Sequence[int], roles: bytes, marks: str) -> Split:
    """Split the pieces between `bounds` on threads, each into its own part of the cell buffers."""
    edges, pieces = memoryview(array("q", bounds)), len(bounds) - 1
    batches = parallel.spans(pieces, max(pieces * _PIECE // len(text), 1))
    room = parallel.run(
        lambda batch: _cells.survey(text, edges[batch[0]], edges[batch[1]], marks.encode()), batches
    )
    heads = [0, *accumulate(cells + 1 for _, cells in room)]
    values, starts = _buffer(heads[-1], "d"), _buffer(heads[-1], "I")
    rows, lines = _buffer(pieces, "q"), _buffer(pieces, "q")

    def split(index: int) -> list[memoryview]:
        low, high = batches[index]
        first, width, line = (_buffer(room[index][0] + 1, code) for code in "Iii")
        count, unclosed = _cells.split(
            text, edges[low : high + 1], roles, MISSING, _WORD, heads[index], values, starts,
            first, width, line, rows[low:high], lines[low:high],
        )  # fmt: skip
        if unclosed >= 0:
            raise OpenQuote(unclosed)
        return [first[:count], width[:count], line[:count]]

    tables = parallel.run(split, range(len(batches)), "Reading")
    return Split(text, roles, values, starts, tables, rows, lines)


def roles_of(gaps: str, separator: str) -> bytes:
    roles = bytearray([_cells.LETTER] * 256)
    for letters, role in (
        (" \t", _cells.BLANK), (gaps, _cells.GAP), (separator, _cells.SEPARATOR),
        ("\r\n", _cells.LINE_END),
    ):  # fmt: skip
        for letter in letters.encode():
            roles[letter] = role
    return bytes(roles)


def _buffer(count: int, code: Any) -> memoryview:
    size = count * struct.calcsize(code)
    if size < _SMALL_BUFFER:
        return memoryview(bytearray(size)).cast(code)
    pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # as NumPy asks for them, where there are any
        pages.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(pages).cast(code)


def _read(path: PathLike) -> memoryview:
    with reporting_os_errors("read", path), open(path, "rb") as file:
        if not os.path.isfile(path):
            return memoryview(file.read() + ENDING)
        size = os.path.getsize(path)
        check_size(os.fspath(path), size)
        text = _buffer(size + len(ENDING), "B")

        def read(span: tuple[int, int]) -> None:
            with open(path, "rb") as own:
                own.seek(span[0])
                own.readinto(text[span[0] : span[1]])

        parallel.run(read, parallel.spans(size, 4 * _PIECE))
    text[size:] = ENDING
    return text


def _split_table(name: str, text: memoryview, start: int, separator: str) -> Split:
    stop = len(text) - _cells.PADDING
    guesses = range(start + _PIECE, stop - _PIECE // 2, _PIECE)
    feeds = (_LINE_FEED.search(text, guess, guess + _PIECE // 2) for guess in guesses)
    cuts = sorted({start, stop, *(feed.end() for feed in feeds if feed)})
    roles = roles_of(" \t", "") if separator == " " else roles_of("", separator)
    with suppress(OpenQuote):  # a cut may lie within a quoted cell
        return split_pieces(text, cuts, roles, separator * 2)
    try:
        return split_pieces(text, [start, stop], roles, separator * 2)
    except OpenQuote as quote:
        raise open_quote(name, bytes(text[: quote.at])) from None
