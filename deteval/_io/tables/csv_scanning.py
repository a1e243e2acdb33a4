"""Splits the rows of a delimited table into cells, with the kernel."""

from __future__ import annotations

import re
from array import array
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

from deteval._io.tables import _csv
from deteval._io.tables.header import Header, HeaderRow, cell_names, column_key, find_header
from deteval._io.tables.quotes import open_quote
from deteval._utils.blocks import FileText, scan_blocks
from deteval._utils.buffer import GrowableBuffer
from deteval._utils.errors import InputError, short_repr
from deteval._utils.files import HeldFile
from deteval._utils.missing import MISSING

_HEAD_BYTES = 1 << 20
_LINE_END = re.compile(rb"\r\n?|\n")

# Picks the groups of columns that get a block each, and so become arrays without a copy.
Grouping = Callable[[Header], list[list[int]]]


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


def scan_table(path: str, headers: tuple[str, ...], grouping: Grouping | None) -> ParsedTable:
    """The named columns under the header that has the most of `headers`."""
    text = FileText(path)
    header = find_header(path, text.read(0, _HEAD_BYTES), headers)
    named = [
        position
        for position, each in enumerate(header.names)
        if each and not re.fullmatch(r"unnamed: ?\d+(\.\d+)?", each, re.IGNORECASE)
    ]
    separate = grouping(Header(path, (header.names[each] for each in named))) if grouping else []
    parsed = scan_rows(text, header, named, separate=separate)
    # A second header would put a word into every column.
    worded = (at for at, each in enumerate(named) if header.names[each][0].isalpha())
    if all(parsed.cell_kinds[at] & _csv.WORDS for at in worded) and (
        content := _without_later_headers(text, header)
    ):
        return scan_rows(FileText(HeldFile.of(path, content)), header, named, separate=separate)
    return parsed


def _without_later_headers(text: FileText, header: HeaderRow) -> bytes | None:
    """The text with blank lines for the headers of files that were joined, if it has any."""
    own = list(map(column_key, header.names))

    def blanked(line: re.Match[bytes]) -> bytes:
        names = cell_names(line[0].decode("utf-8", "replace"), header.separator)
        keys = list(map(column_key, names))
        if keys != own and sorted(keys) == sorted(own):
            raise InputError(
                f"{text.name} has a second header, {short_repr(names)}, with the columns in "
                "another order. Give all rows the order of the first.",
                "ragged-row",
            )
        return b"" if keys == own else line[0]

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
    """Columns in `as_words` are read as text. Each group in `separate` gets its own array."""
    groups = [*separate, sorted(set(range(len(positions))).difference(*separate))]
    order = [column for group in groups for column in group]
    kept = array("q", (positions[column] for column in order))
    split = partial(
        _csv.split_block, header.separator.encode(), len(header.names), kept,
        bytes(each in as_words for each in kept), list(map(len, groups)), MISSING,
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
        each: (column_block, at)
        for column_block in column_blocks
        for at, each in enumerate(column_block.columns)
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
