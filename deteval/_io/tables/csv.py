"""The one reader of delimited tables: CSV, as programs and spreadsheets save it."""

from __future__ import annotations

import os
import re
from array import array
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._data import Origin
from deteval._data.id_tables import encode_integers
from deteval._io.tables import _csv
from deteval._io.tables.header import (
    FORMULA_GUARD,
    Header,
    HeaderRow,
    cell_names,
    cell_texts,
    column_key,
    find_header,
    open_quote,
)
from deteval._io.tables.numbers import parse_numbers
from deteval._io.tables.table import Table, deduplicate
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval._utils.blocks import FileText, GrowableBuffer, scan_blocks
from deteval._utils.errors import InputError, short_repr
from deteval._utils.files import HeldFile, PathLike, reporting_os_errors
from deteval._utils.missing import MISSING

_HEAD_BYTES = 1 << 20
_LINE_END = re.compile(rb"\r\n?|\n")

# Picks the groups of columns that get a block each, and so become arrays without a copy.
Grouping = Callable[[Header], list[list[int]]]


class TextTable(Table):
    """The rows under a header. Columns without a name, such as a pandas index, are left out."""

    def __init__(self, parsed: ParsedTable) -> None:
        super().__init__(
            parsed.text.name, (parsed.header.names[position] for position in parsed.positions)
        )
        self._parsed = parsed
        self.origin = Origin(self.name, "line", np.frombuffer(parsed.lines, np.int64))
        self._as_written: ParsedTable | None = None

    def __len__(self) -> int:
        return len(self._parsed.lines) // 8

    def factorize(self, column: int | str) -> tuple[list[str], IndexArray]:
        parsed, index = self._parsed, self._index(column)
        if parsed.cell_kinds[index] & _csv.OTHER_NUMBERS:
            position = parsed.positions[index]
            parsed = self._with_spelling_of(position)
            index = parsed.positions.index(position)
        return _words(parsed, index, self.location)

    def integers(self, column: int | str) -> NDArray[np.int64] | None:
        index = self._index(column)
        return (
            None
            if self._parsed.cell_kinds[index]
            else _column_of(self._parsed, index).astype(np.int64)
        )

    def numbers(self, column: int | str) -> FloatArray:
        index = self._index(column)
        if not self._parsed.cell_kinds[index] & _csv.WORDS:
            return np.ascontiguousarray(_column_of(self._parsed, index))
        values = _column_of(self._parsed, index).copy()
        rows = np.flatnonzero(_is_word(values))
        words, codes = _spelled(self._parsed, values[rows], lambda row: self.location(rows[row]))
        if any("," in word for word in words):  # then a point may mark thousands
            rows, (words, codes) = np.arange(len(self)), self.factorize(index)

        def place(word: int) -> str:
            return f"{self.location(rows[np.argmax(codes == word)])}: {self.columns[index]}"

        values[rows] = parse_numbers(words, place, self._sample)[codes]
        return values

    def matrix(self, columns: Sequence[int | str]) -> FloatArray:
        """Return several columns of numbers, of shape (rows, columns)."""
        indices = [self._index(column) for column in columns]
        places = [self._parsed.places[index] for index in indices]
        if len({id(block) for block, _ in places}) != 1:
            return super().matrix(indices)
        values = _cells_of(self._parsed, block := places[0][0])
        spelled = [
            at for at, index in enumerate(indices) if self._parsed.cell_kinds[index] & _csv.WORDS
        ]
        if spelled or indices != block.columns:
            values = values.take([at for _, at in places], axis=1)
        for at in spelled:
            values[:, at] = self.numbers(indices[at])
        return values

    def _with_spelling_of(self, position: int) -> ParsedTable:
        """Read the file again for the spelling of a column's numbers: as an id, 1.10 is not 1.1."""
        parsed, known = self._parsed, self._as_written
        if known is None or position not in known.positions:
            # If a second column is needed as written, more probably will be.
            positions = [position] if known is None else parsed.positions
            with reporting_os_errors("read", self.name):
                known = scan_rows(parsed.text, parsed.header, positions, set(positions))
            if known.lines != parsed.lines:
                raise InputError(f"{self.name} changed while it was read. Run again.", "file")
            self._as_written = known
        return known

    def _sample(self) -> list[str]:
        """Return some cells that show how the file writes its numbers."""
        text, header, positions, *_ = self._parsed
        head = scan_rows(text, header, positions, set(positions), first_block_only=True)
        cells = np.concatenate([_column_of(head, index)[:200] for index in range(len(positions))])
        return _spelled(head, cells[_is_word(cells)], lambda _: self.name)[0]


def read_table(
    path: PathLike, headers: Iterable[str] = (), grouping: Grouping | None = None
) -> TextTable:
    """Read a table whose header is the row, near the top, that has the most of `headers`.

    If no row has any, it is the first of the widest rows.
    """
    with reporting_os_errors("read", path):
        return TextTable(_scan_table(os.fspath(path), tuple(headers), grouping))


def read_table_under(path: PathLike, header: HeaderRow) -> TextTable:
    """Read a table that has no header row of its own."""
    with reporting_os_errors("read", path):
        text = FileText(path)
        named = [position for position, name in enumerate(header.names) if name]
        return TextTable(scan_rows(text, header, named))


def _cells_of(parsed: ParsedTable, block: ColumnBlock) -> FloatArray:
    return np.frombuffer(block.cells).reshape(len(parsed.lines) // 8, len(block.columns))


def _column_of(parsed: ParsedTable, index: int) -> FloatArray:
    block, at = parsed.places[index]
    return _cells_of(parsed, block)[:, at]


def _is_word(cells: FloatArray) -> BoolArray:
    return cells.view(np.int64) >> 48 == _csv.WORD_BITS >> 48


def _words(
    parsed: ParsedTable, index: int, place: Callable[[int], str]
) -> tuple[list[str], IndexArray]:
    """Factorize a column whose numbers, if it has any, are all plain integers."""
    cells = _column_of(parsed, index)
    if not parsed.cell_kinds[index]:
        integers, codes = encode_integers(cells.astype(np.int64))
        return list(map(str, integers.tolist())), codes
    rows = np.flatnonzero(_is_word(cells))
    if len(rows) == len(cells):
        return _spelled(parsed, cells, place)
    words, word_codes = _spelled(parsed, cells[rows], lambda row: place(rows[row]))
    is_integer = ~np.isnan(cells)
    integers, others = encode_integers(cells[is_integer].astype(np.int64))
    codes = np.full(len(cells), len(words) + len(integers), np.int32)
    codes[rows], codes[is_integer] = word_codes, others + len(words)
    empty = [""] if parsed.cell_kinds[index] & _csv.EMPTY_CELLS else []
    return deduplicate([*words, *map(str, integers.tolist()), *empty], codes)


def _spelled(
    parsed: ParsedTable, cells: FloatArray, place: Callable[[int], str]
) -> tuple[list[str], IndexArray]:
    """Factorize cells that are all words."""
    numbers, codes = encode_integers(cells.view(np.int64) - _csv.WORD_BITS)
    ends = np.frombuffer(parsed.word_ends, np.int64)
    spans = zip(
        np.where(numbers, ends[numbers - 1], 0).tolist(), ends[numbers].tolist(), strict=True
    )
    written = [parsed.string_bytes[start:stop].tobytes() for start, stop in spans]
    words = cell_texts(written, lambda word: place(int(np.argmax(codes == word))))
    return deduplicate(
        [FORMULA_GUARD.sub("", word) if "'" in word else word for word in words], codes
    )


class ColumnBlock(NamedTuple):
    columns: list[int]  # among those that were kept
    cells: memoryview  # doubles, row by row: a number, `MISSING`, or a word's number in a NaN


class ParsedTable(NamedTuple):
    text: FileText
    header: HeaderRow
    positions: Sequence[int]  # in the file, of the columns that were kept
    places: Mapping[int, tuple[ColumnBlock, int]]  # each column's block, and its index there
    lines: memoryview  # each row's
    word_ends: memoryview  # in `string_bytes`; a word is listed once in each block that has it
    string_bytes: memoryview
    cell_kinds: Mapping[int, int]  # the kinds of cell in each column


def _scan_table(path: str, headers: tuple[str, ...], grouping: Grouping | None) -> ParsedTable:
    """Scan the named columns under the header that has the most of `headers`."""
    text = FileText(path)
    header = find_header(path, text.read(0, _HEAD_BYTES), headers)
    named = [
        position
        for position, entry in enumerate(header.names)
        if entry and not re.fullmatch(r"unnamed: ?\d+(\.\d+)?", entry, re.IGNORECASE)
    ]
    separate = grouping(Header(path, (header.names[entry] for entry in named))) if grouping else []
    parsed = scan_rows(text, header, named, separate=separate)
    # A second header would put a word into every column.
    worded = (at for at, entry in enumerate(named) if header.names[entry][0].isalpha())
    if all(parsed.cell_kinds[at] & _csv.WORDS for at in worded) and (
        content := _without_later_headers(text, header)
    ):
        return scan_rows(FileText(HeldFile.of(path, content)), header, named, separate=separate)
    return parsed


def _without_later_headers(text: FileText, header: HeaderRow) -> bytes | None:
    """Blank the repeated headers of files that were joined. Return None if there are none."""
    first_keys = list(map(column_key, header.names))

    def blanked(line: re.Match[bytes]) -> bytes:
        names = cell_names(line[0].decode("utf-8", "replace"), header.separator)
        keys = list(map(column_key, names))
        if keys != first_keys and sorted(keys) == sorted(first_keys):
            raise InputError(
                f"{text.name} has a second header, {short_repr(names)}, with the columns in "
                "another order. Give all rows the order of the first.",
                "ragged-row",
            )
        return b"" if keys == first_keys else line[0]

    body = text.read(header.end, text.size)
    name = re.escape(max(header.names, key=len).encode())
    if not re.search(name, body):
        return None
    kept = re.sub(rb"(?<![^\r\n])[^\r\n]*?" + name + rb"[^\r\n]*", blanked, body)
    return text.read(0, header.end) + kept if len(kept) < len(body) else None


def scan_rows(
    text: FileText,
    header: HeaderRow,
    positions: Sequence[int],
    as_words: Container[int] = (),
    first_block_only: bool = False,
    separate: Sequence[list[int]] = (),
) -> ParsedTable:
    """Scan the rows. Columns in `as_words` stay text; each group in `separate` gets an array."""
    groups = [*separate, sorted(set(range(len(positions))).difference(*separate))]
    order = [column for group in groups for column in group]
    kept = array("q", (positions[column] for column in order))
    split = partial(
        _csv.split_block, header.separator.encode(), len(header.names), kept,
        bytes(column in as_words for column in kept), list(map(len, groups)), MISSING,
    )  # fmt: skip
    lines, word_ends, string_bytes, *cells = buffers = [
        GrowableBuffer() for _ in range(3 + len(groups))
    ]
    line, cell_kinds = header.line, 0
    with closing(scan_blocks(text, header.end, _LINE_END, split)) as blocks:
        for base, block, blocks_left in blocks:
            if block.fault:
                raise _refusal(text, header, block, base, line + block.lines)
            before = line, word_ends.size // 8, string_bytes.size
            sizes = zip(buffers, block.sizes, strict=True)
            block.move_to([buffer.extend(size, blocks_left) for buffer, size in sizes], *before)
            line, cell_kinds = line + block.lines, cell_kinds | int.from_bytes(block.holds)
            if block.is_last or first_block_only:
                break
    column_blocks = [
        ColumnBlock(group, buffer.content) for group, buffer in zip(groups, cells, strict=True)
    ]
    places = {
        column: (column_block, at)
        for column_block in column_blocks
        for at, column in enumerate(column_block.columns)
    }
    contents = lines.content, word_ends.content, string_bytes.content
    kinds = dict(zip(order, cell_kinds.to_bytes(len(order)), strict=True))
    return ParsedTable(text, header, positions, places, *contents, kinds)


def _refusal(
    text: FileText, header: HeaderRow, block: _csv.Block, base: int, line: int
) -> InputError:
    place, start = f"{text.name}, line {line}", base + block.fault_at
    if block.fault == _csv.OPEN_QUOTE:
        return open_quote(place)
    row = text.read(start, start + 400).strip().splitlines()[0].decode("utf-8", "replace")
    advice = f"Put quotes round a value that holds {short_repr(header.separator)}."
    if block.fault == _csv.SHORT_ROWS:
        advice = "So many rows are so much shorter than the header that it cannot be theirs."
    return InputError(
        f"{place} has {block.fault_width} cells, but the header on line {header.line} has "
        f"{len(header.names)}: {short_repr(row)}. {advice}",
        "ragged-row",
    )
