"""Finds a table's header row and separator, looks up its columns, and unquotes its cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from deteval._utils.decoding import decode, not_utf8
from deteval._utils.errors import InputError, short_repr

SEPARATORS = (",", ";", "\t", "|", " ")
_MAX_TITLE_LINES = 50
_LINE = re.compile(rb"(?=.)([^\r\n]*)(?:\r\n?|\n|$)", re.DOTALL)
FORMULA_GUARD = re.compile(r"^'(?=[-=+@])")  # what `spreadsheet_text` adds


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """Normalise a column's name: remove letter case, spaces and punctuation.

    >>> column_key(" Image_ID ")
    'imageid'
    """
    return re.sub(r"[\W_]+", "", name.casefold())


class Header:
    """Column names. A column is given by its index, or by its name in any spelling."""

    def __init__(self, name: str, columns: Iterable[str]) -> None:
        self.name = name  # the file
        self.columns = tuple(columns)  # as written
        self.used: set[str] = set()  # those that `find` has found

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The column names, normalised by `column_key`."""
        return tuple(map(column_key, self.columns))

    def find(self, *names: str) -> int | None:
        """Return the column of the first of these names that exists, and mark it as used."""
        keys = self.keys
        for key in map(column_key, names):
            if keys.count(key) > 1:
                twice = short_repr(self.columns[keys.index(key)])
                raise InputError(f"{self.name} has two columns named {twice}. Rename one.")
            if key in keys:
                self.used.add(self.columns[keys.index(key)])
                return keys.index(key)
        return None

    def peek(self, *names: str) -> int | None:
        """Do as `find`, but leave the column unused, so that it becomes an attribute."""
        keys = (key for key in map(column_key, names) if key in self.keys)
        return next(map(self.keys.index, keys), None)

    def require(self, *names: str) -> int:
        column = self.find(*names)
        if column is None:
            raise InputError(
                f"{self.name} has no column named {' or '.join(names[:3])}; its columns are "
                f"{short_repr(list(self.columns))}. Name them in a header row.",
                "missing-column",
            )
        return column

    def _index(self, column: int | str) -> int:
        return self.require(column) if isinstance(column, str) else column


class HeaderRow(NamedTuple):
    names: list[str]
    separator: str
    line: int
    end: int  # the byte after it
    known: int  # how many of the names were looked for


def find_header(name: str, head: bytes, headers: Iterable[str]) -> HeaderRow:
    """Find the header row among the first bytes of a table."""
    known_keys = set(map(column_key, headers))
    separators: Sequence[str] = SEPARATORS
    best, best_rank, seen = None, (0, False, 0), 0
    for number, match in enumerate(_LINE.finditer(head), 1):
        end, line = match.end(), match[1].decode("utf-8", "replace")
        if stated := re.match(r'"?sep=([\t -/:-@|])', line, re.IGNORECASE):
            separators = stated[1]
            continue
        for separator in separators:
            if separator != separators[0] and separator not in line:
                continue
            if separator == " " and best and _is_row_under(best, line):
                continue  # free text may hold words that are names of columns
            names = cell_names(line, separator)
            keys = set(map(column_key, names)) - {""}
            known = len(keys & known_keys)
            # Blanks separate the words of a title too, so they need two known names.
            if not keys or (separator == " " and known < 2):
                continue
            rank = (known, len(keys) > 1 and separator != " ", 0 if known else len(names))
            if best is None or rank > best_rank:
                best, best_rank = HeaderRow(names, separator, number, end, known), rank
        seen += bool(line.strip(",; \t"))
        # Three known names with rows under them are no title.
        if seen > _MAX_TITLE_LINES or (best and best.known > 2 and number > best.line + 5):
            break
    decode(head[: best.end] if best else head, name)  # the rows are decoded cell by cell
    if best is None:
        raise InputError(f"{name} is empty: a table needs a header row.", "empty-file")
    return best


def _is_row_under(header: HeaderRow, line: str) -> bool:
    """Whether a line belongs to the table of an earlier header that has a real separator."""
    if header.separator == " " or len(header.names) < 2:
        return False
    return header.known > 1 or len(split_line(line, header.separator)) == len(header.names)


def cell_names(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == " " else line
    return [FORMULA_GUARD.sub("", cell) for cell in split_line(line, separator)]


def split_line(line: str, separator: str) -> list[str]:
    """Split a line into cells without quotes or padding. A malformed line has none."""
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def open_quote(place: str) -> InputError:
    """Make the error for a quote that is never closed."""
    return InputError(f"{place}: a quote opens here and is never closed.")


def cell_texts(cells: Sequence[bytes], place: Callable[[int], str]) -> list[str]:
    """Decode cells, and remove their quotes and padding."""
    try:
        return [_unquoted(cell.decode()) for cell in cells]
    except UnicodeDecodeError as error:
        raise not_utf8(place(cells.index(error.object)), error.object) from None


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    if cell[-1:] == '"' and cell.startswith(('"', '="')):
        return cell.removeprefix("=")[1:-1].replace('""', '"').strip()
    return cell
