"""The one reader of delimited tables: CSV, as programs and spreadsheets save it."""

from __future__ import annotations

import codecs
import csv
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from deteval.arrays import Flags, Floats, Indices
from deteval.data.columns import Origin
from deteval.errors import InputError, shown
from deteval.formats.cells import Cells, not_utf8, split_file
from deteval.formats.files import PathLike
from deteval.formats.spelling import spelled_flags
from deteval.formats.splitting import read_padded

_SEPARATORS = (",", ";", "\t", "|", " ")
_MOST_TITLE_LINES = 50
_HEAD_BYTES = 1 << 20
_LINE = re.compile(rb"(?=.)([^\r\n]*)(?:\r\n?|\n|$)", re.DOTALL)
_FORMULA_GUARD = re.compile(r"^'(?=[-=+@])")  # what `spreadsheet_text` adds


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """A column's name without letter case, spaces or punctuation.

    >>> column_key(" Image_ID ")
    'imageid'
    """
    return re.sub(r"[\W_]+", "", name.casefold())


@dataclass(frozen=True, eq=False)
class Header:
    """Column names. A column is given by its index, or by its name in any spelling."""

    name: str  # the file
    columns: tuple[str, ...]  # as written

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The names as :func:`column_key` gives them."""
        return tuple(map(column_key, self.columns))

    def find(self, *names: str) -> int | None:
        """The column of the first of these names that the table has."""
        keys = self.keys
        for key in map(column_key, names):
            if keys.count(key) > 1:
                twice = shown(self.columns[keys.index(key)])
                raise InputError(f"{self.name} has two columns named {twice}. Rename one.")
            if key in keys:
                return keys.index(key)
        return None

    def require(self, *names: str) -> int:
        column = self.find(*names)
        if column is None:
            raise InputError(
                f"{self.name} has no column named {' or '.join(names[:3])}; its columns are "
                f"{shown(list(self.columns))}. Name them in a header row.",
                "missing-column",
            )
        return column

    def _index(self, column: int | str) -> int:
        return self.require(column) if isinstance(column, str) else column


class Columns(Header, ABC):
    """Named columns, of text or of Parquet."""

    @property
    @abstractmethod
    def origin(self) -> Origin: ...

    @abstractmethod
    def words(self, column: int | str) -> tuple[list[str], Indices]: ...

    @abstractmethod
    def numbers(self, column: int | str) -> Floats: ...

    def matrix(self, columns: Sequence[int | str]) -> Floats:
        return np.column_stack([self.numbers(column) for column in columns])

    def place(self, row: int) -> str:
        """The row's file and line."""
        return self.origin.place(row)

    def flags(self, column: int | str) -> Flags:
        """Yes or no for each row; an empty cell is no."""
        words, codes = self.words(column)
        name = self.columns[self._index(column)]
        return spelled_flags(
            words, lambda word: f"{self.place(int(np.argmax(codes == word)))}: {name}"
        )[codes]


@dataclass(frozen=True, eq=False)
class TextTable(Columns):
    """The rows under a header. Columns without a name, such as a pandas index, are left out."""

    cells: Cells
    positions: tuple[int, ...]  # of each column in the file

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def origin(self) -> Origin:
        return self.cells.origin

    def words(self, column: int | str) -> tuple[list[str], Indices]:
        """A column's texts, in the order first seen, and each row's index into them.

        A text may be listed twice, if it is quoted or padded in two ways.
        """
        words, codes = self.cells.words(self.positions[self._index(column)])
        return [_FORMULA_GUARD.sub("", word) if "'" in word else word for word in words], codes

    def text(self, column: int | str) -> list[str]:
        """One text a row, without quotes or padding."""
        words, codes = self.words(column)
        return list(map(words.__getitem__, codes.tolist()))

    def numbers(self, column: int | str) -> Floats:
        """One number a row; `MISSING` (a NaN) for an empty cell or NA. 85% is 0.85."""
        return self.matrix([column])[:, 0]

    def matrix(self, columns: Sequence[int | str]) -> Floats:
        """Several columns of numbers, shape (rows, columns)."""
        indices = [self._index(column) for column in columns]
        positions = [self.positions[index] for index in indices]
        return self.cells.matrix(positions, [self.columns[index] for index in indices])


def read_table(path: PathLike, headers: Iterable[str] = ()) -> TextTable:
    """Read a table whose header is the row, near the top, that has the most of `headers`.

    If no row has any, it is the first of the widest rows.
    """
    name = os.fspath(path)
    text = read_padded(path)
    header = find_header(name, text[:_HEAD_BYTES].tobytes().rstrip(b"\0"), headers)
    cells = split_file(name, text, header.end, header.line, header.separator)
    if len(cells) and cells.width.min() == 1 < len(header.names):
        cells = cells.without((cells.width == 1) & (cells.initials() == ord("#")))
    if (long := cells.width > len(header.names)).any():
        row = int(long.argmax())
        raise InputError(
            f"{cells.origin.place(row)} has {cells.width[row]} cells, but the header on line "
            f"{header.line} has {len(header.names)}: {shown(cells.line(row))}. Put quotes round "
            f"a value that holds {shown(header.separator)}.",
            "ragged-row",
        )
    named = [
        position
        for position, each in enumerate(header.names)
        if each and not re.fullmatch(r"unnamed: ?\d+(\.\d+)?", each, re.IGNORECASE)
    ]
    return TextTable(name, tuple(header.names[each] for each in named), cells, tuple(named))


class HeaderRow(NamedTuple):
    names: list[str]
    separator: str
    line: int
    end: int  # the byte after it
    known: int  # how many of the names were looked for


def find_header(name: str, head: bytes, headers: Iterable[str]) -> HeaderRow:
    """The header row among the first bytes of a table."""
    if b"\0" in head[:1024]:
        raise not_utf8(name, head)
    wanted = set(map(column_key, headers))
    separators: Sequence[str] = _SEPARATORS
    end = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    best, best_rank, seen = None, (0, False, 0), 0
    for number, found in enumerate(_LINE.finditer(head, end), 1):
        end, line = found.end(), found[1].decode("utf-8", "replace")
        if stated := re.match(r'"?sep=([\t -/:-@|])', line, re.IGNORECASE):
            separators = stated[1]
            continue
        for separator in separators:
            if separator != separators[0] and separator not in line:
                continue
            names = _names(line, separator)
            keys = set(map(column_key, names)) - {""}
            known = len(keys & wanted)
            # Blanks separate the words of a title too, so they need two known names.
            if not keys or (separator == " " and known < 2):
                continue
            rank = (known, len(keys) > 1 and separator != " ", 0 if known else len(names))
            if best is None or rank > best_rank:
                best, best_rank = HeaderRow(names, separator, number, end, known), rank
        seen += bool(line.strip(",; \t"))
        # Three known names with rows under them are no title.
        if seen > _MOST_TITLE_LINES or (best and best.known > 2 and number > best.line + 5):
            break
    if best is None:
        raise InputError(f"{name} is empty: a table needs a header row.", "empty-file")
    if any("\ufffd" in each for each in best.names):
        raise not_utf8(f"{name}, line {best.line}", head.splitlines()[best.line - 1])
    return best


def _names(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == " " else line
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [_FORMULA_GUARD.sub("", cell.strip()) for cell in cells]
