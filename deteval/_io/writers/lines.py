"""Joins columns of numbers and texts into the rows of a text file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._io.writers import _lines
from deteval._utils import parallel
from deteval._utils.arrays import FloatArray, OffsetArray, offsets_of

_ROWS_PER_TASK = 1 << 13


class Coded(NamedTuple):
    """A column whose values repeat: row `i` holds ``values[codes[i]]``."""

    values: Sequence[Any]
    codes: NDArray[np.integer[Any]]


def join_columns(columns: Sequence[str | FloatArray | Coded], count: int) -> Iterator[bytes]:
    """Yield `count` rows as UTF-8, in pieces. A `str` is repeated in every row.

    Numbers are written as by `repr`, except that NaN is left out. Coded values must be texts.
    """
    texts, cells = list[bytes](), list[NDArray[Any]]()
    for column in columns:
        if isinstance(column, str):
            cells.append(np.broadcast_to(len(texts), count))
            values: Sequence[str] = [column]
        elif isinstance(column, Coded):
            cells.append(column.codes + len(texts))
            values = column.values
        else:
            cells.append(np.asarray(column, np.float64))
            values = ()
        texts += (value.encode("utf-8", "backslashreplace") for value in values)
    return join_cells(cells, b"".join(texts), offsets_of(np.fromiter(map(len, texts), np.int64)))


def join_cells(
    columns: Sequence[NDArray[Any]], texts: bytes | memoryview, starts: OffsetArray
) -> Iterator[bytes]:
    """Do as `join_columns`, where integer `i` stands for ``texts[starts[i] : starts[i + 1]]``."""
    is_number = np.array([column.dtype.kind == "f" for column in columns], np.uint8)

    def join(span: tuple[int, int]) -> bytes:
        parts = [column[slice(*span)] for column in columns]
        size = sum(
            len(part) * _lines.NUMBER_BYTES if flag else (starts[part + 1] - starts[part]).sum()
            for part, flag in zip(parts, is_number, strict=True)
        )
        cells, out = np.array(parts, np.float64), np.empty(size, np.uint8)
        return out[: _lines.write_rows(cells, is_number, texts, starts, out)].tobytes()

    return parallel.imap(join, parallel.chunks(len(columns[0]), _ROWS_PER_TASK))


def spaced_lines(columns: Sequence[FloatArray | Coded], count: int) -> Iterator[str]:
    """Yield each row as a line, with spaces between its cells and no line break."""
    for piece in join_columns([*separated(columns, " "), "\n"], count):
        yield from piece.decode().split("\n")[:-1]


def separated(columns: Sequence[Any], separator: str) -> list[Any]:
    """Return the columns for `join_columns`, with `separator` between each two."""
    return [part for column in columns for part in (separator, column)][1:]
