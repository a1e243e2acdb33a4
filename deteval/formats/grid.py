"""The rows of a delimited table through the kernel, into a grid that does not need NumPy yet."""

from __future__ import annotations

import re
from array import array
from collections.abc import Container, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

from deteval.errors import InputError, shown
from deteval.formats import _grid
from deteval.formats.blocks import FileText, scan_blocks
from deteval.formats.decoding import open_quote
from deteval.formats.header import HeaderRow, find_header
from deteval.formats.piles import Pile
from deteval.missing import MISSING

_HEAD_BYTES = 1 << 20
_LINE_END = re.compile(rb"\r\n?|\n")


class Grid(NamedTuple):
    text: FileText
    header: HeaderRow
    positions: Sequence[int]  # in the file, of the columns that were kept
    cells: memoryview  # doubles, row by row: a number, `MISSING`, or a word's number in a NaN
    lines: memoryview  # each row's
    word_ends: memoryview  # in `letters`; a word is listed once in each block that has it
    letters: memoryview
    holds: bytes  # the kinds of cell in each column


def scan_table(path: str, headers: tuple[str, ...]) -> Grid:
    """The named columns under the header that has the most of `headers`."""
    text = FileText(path)
    header = find_header(path, text.read(0, _HEAD_BYTES), headers)
    named = [
        position
        for position, each in enumerate(header.names)
        if each and not re.fullmatch(r"unnamed: ?\d+(\.\d+)?", each, re.IGNORECASE)
    ]
    return scan_rows(text, header, named)


def scan_rows(
    text: FileText,
    header: HeaderRow,
    positions: Sequence[int],
    as_words: Container[int] = (),
    first_block_only: bool = False,
) -> Grid:
    """At the positions in `as_words`, numbers are words too."""
    split = partial(
        _grid.split_block, header.separator.encode(), len(header.names), array("q", positions),
        bytes(each in as_words for each in positions), MISSING,
    )  # fmt: skip
    cells, lines, word_ends, letters = piles = Pile(), Pile(), Pile(), Pile()
    line, holds = header.line, 0
    with closing(scan_blocks(text, header.end, _LINE_END, split)) as blocks:
        for base, block, blocks_left in blocks:
            if block.fault:
                raise _refusal(text, header, block, base, line + block.lines)
            before = line, word_ends.size // 8, letters.size
            sizes = zip(piles, block.sizes, strict=True)
            block.move_to([pile.extend(size, blocks_left) for pile, size in sizes], *before)
            line, holds = line + block.lines, holds | int.from_bytes(block.holds)
            if block.is_last or first_block_only:
                break
    contents = cells.content, lines.content, word_ends.content, letters.content
    return Grid(text, header, positions, *contents, holds.to_bytes(len(positions)))


def _refusal(
    text: FileText, header: HeaderRow, block: _grid.Block, base: int, line: int
) -> InputError:
    place, start = f"{text.name}, line {line}", base + block.fault_at
    if block.fault == _grid.OPEN_QUOTE:
        return open_quote(place)
    row = text.read(start, start + 400).strip().splitlines()[0].decode("utf-8", "replace")
    advice = f"Put quotes round a value that holds {shown(header.separator)}."
    if block.fault == _grid.SHORT_ROWS:
        advice = "So many rows are so much shorter than the header that it cannot be theirs."
    return InputError(
        f"{place} has {block.fault_width} cells, but the header on line {header.line} has "
        f"{len(header.names)}: {shown(row)}. {advice}",
        "ragged-row",
    )
