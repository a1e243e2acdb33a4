"""Scans a long run of records in blocks, on threads.

A thread has to guess where its block's first record starts, and a brace inside a string can
fool it. So a block is used only if it starts exactly where the one before it ended; any other
is scanned again from there.
"""

from __future__ import annotations

import json
import os
import re
from contextlib import closing
from dataclasses import dataclass

from deteval import parallel
from deteval.arrays import MISSING
from deteval.data.columns import Origin
from deteval.errors import InputError
from deteval.formats.coco import _scan
from deteval.formats.coco.records import Collector, Records, from_objects, from_scan
from deteval.formats.coco.text import JsonText

BLOCK_BYTES = 1 << 20
_OVERHANG = 1 << 14  # read past a block's end, to finish its last record
_BETWEEN_ITEMS = re.compile(rb"\}\s*,\s*\{")
_BETWEEN_LINES = re.compile(rb"\}\s*\{")


@dataclass(frozen=True, eq=False)
class _Block:
    start: int
    fault: int
    next: int  # where the fault is, or else what follows the block
    end: int  # of its last record
    is_last: bool
    records: Records | None  # None: irregular


def scan_records(text: JsonText, start: int, wanted: int, lines: bool) -> tuple[Records, int]:
    """The records from `start`, where the first stands, and where their array or lines end."""
    scanner = _BlockScanner(text, wanted, lines)
    collector = Collector(wanted)
    spans = [(at, at + BLOCK_BYTES) for at in range(start, text.size + 1, BLOCK_BYTES)]

    def scan(span: tuple[int, int]) -> _Block | None:
        return scanner.scan(*span, guess=span[0] != start)

    position = start
    with closing(parallel.each(scan, spans, f"Reading {os.path.basename(text.name)}")) as blocks:
        for (_, stop), block in zip(spans, blocks, strict=True):
            if position >= stop:  # one long record covered this block
                continue
            if block is None or block.start != position:
                block = scanner.scan(position, stop, guess=False)
                assert block is not None
            if block.fault != _scan.SOUND:
                raise text.error(block.fault, block.next)
            records = block.records or scanner.read_irregular(block, len(collector))
            collector.add(
                records, (text.size - block.next) / max(block.next - position, BLOCK_BYTES)
            )
            position = block.next
            if block.is_last:
                return collector.records(), position
    raise text.error(_scan.BAD_VALUE, position)


@dataclass(frozen=True)
class _BlockScanner:
    text: JsonText
    wanted: int
    lines: bool

    def scan(self, start: int, stop: int, guess: bool) -> _Block | None:
        """The records up to the first that ends past `stop`. A guess may come to nothing."""
        length = stop - start + _OVERHANG
        while True:
            window, first = self.text.window(start, length), 0
            if guess:
                gap = (_BETWEEN_LINES if self.lines else _BETWEEN_ITEMS).search(window)
                if gap is None:
                    return None
                first = gap.end() - 1
            fault, offset, end, is_last, raw = _scan.scan_records(
                window, first, stop - start, self.wanted, self.lines, MISSING
            )
            if not self.text.cuts_short(start, length, offset):
                records = None if raw is None else from_scan(raw, self.wanted)
                return _Block(start + first, fault, start + offset, start + end, is_last, records)
            if guess and length > 2 * BLOCK_BYTES:
                return None
            length *= 2

    def read_irregular(self, block: _Block, rows_before: int) -> Records:
        source = self.text.read(block.start, block.end).decode("utf-8", "surrogatepass")
        decode, gap = json.JSONDecoder().raw_decode, re.compile(r"[ \t\r\n,]*")
        origin = Origin(self.text.name, unit="record")
        objects: list[object] = []
        position = 0
        while position < len(source):
            try:
                value, position = decode(source, position)
            except ValueError as error:  # sound JSON, but an integer of thousands of digits
                raise InputError(f"{origin.place(rows_before + len(objects))}: {error}") from error
            objects.append(value)
            position = gap.match(source, position).end()  # type: ignore[union-attr]
        return from_objects(objects, self.wanted, lambda row: origin.place(rows_before + row))
