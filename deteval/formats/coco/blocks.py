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

from deteval import parallel
from deteval.data.columns import Origin
from deteval.errors import InputError
from deteval.formats.coco import _scan
from deteval.formats.coco.records import Collector, Records, from_objects, from_scan
from deteval.formats.coco.text import JsonText
from deteval.formats.coco.windows import (
    Block,
    block_starts,
    scan_by_guess,
    scan_from,
    scanned_ahead,
)


def scan_records(text: JsonText, first: int, wanted: int, lines: bool) -> tuple[Records, int]:
    """The records from the `first` one's place on, and where their array or their lines end."""
    starts, ready = block_starts(text, first), scanned_ahead(text, wanted, lines)
    collector, position = Collector(wanted), first

    def scan(start: int) -> Block | None:
        if start <= first:
            return scan_from(text, first, wanted, lines)
        return ready.pop(start, None) or scan_by_guess(text, start, wanted, lines)

    with closing(parallel.each(scan, starts, f"Reading {os.path.basename(text.name)}")) as blocks:
        for start, block in zip(starts, blocks, strict=True):
            if position >= start + starts.step:  # one long record covered this block
                continue
            if block is None or block.start != position:
                block = scan_from(text, position, wanted, lines)
            if block.fault != _scan.SOUND:
                raise text.error(block.fault, block.next)
            records = None if block.columns is None else from_scan(block.columns)
            if records is None:
                records = _read_irregular(text, block, wanted, len(collector))
            blocks_left = (text.size - block.next) / max(block.next - position, starts.step)
            collector.add(records, blocks_left)
            position = block.next
            if block.is_last:
                return collector.records(), position
    raise text.error(_scan.BAD_VALUE, position)


def _read_irregular(text: JsonText, block: Block, wanted: int, rows_before: int) -> Records:
    source = text.read(block.start, block.end).decode("utf-8", "surrogatepass")
    decode, gap = json.JSONDecoder().raw_decode, re.compile(r"[ \t\r\n,]*")
    origin = Origin(text.name, unit="record")
    objects: list[object] = []
    position = 0
    while position < len(source):
        try:
            value, position = decode(source, position)
        except ValueError as error:  # sound JSON, but an integer of thousands of digits
            raise InputError(f"{origin.place(rows_before + len(objects))}: {error}") from error
        objects.append(value)
        position = gap.match(source, position).end()  # type: ignore[union-attr]
    return from_objects(objects, wanted, lambda row: origin.place(rows_before + row))
