"""One block of a JSON file through the scanner.

Nothing here needs NumPy, so the command line starts on its files while NumPy is still loading.
"""

from __future__ import annotations

import mmap
import os
import re
import threading
from contextlib import suppress
from typing import Any, NamedTuple

from deteval.formats.coco import _scan
from deteval.formats.coco.text import JsonText
from deteval.missing import MISSING

BLOCK_BYTES = 1 << 20
SHAPE_FIELDS = {
    "bbox": 0,
    "segm": _scan.SEGMENTATION,
    "obb": _scan.SEGMENTATION,
    "keypoints": _scan.KEYPOINTS,
}
_OVERHANG = 1 << 14  # read past a block's end, to finish its last record
_MOST_AHEAD = 128 << 20
_BETWEEN_ITEMS = re.compile(rb"\}\s*,\s*\{")
_BETWEEN_LINES = re.compile(rb"\}\s*\{")


class Block(NamedTuple):
    start: int
    fault: int
    next: int  # where the fault is, or else what follows the block
    end: int  # of its last record
    is_last: bool
    columns: dict[str, bytes] | None  # None: irregular


def block_starts(text: JsonText, position: int = 0) -> range:
    """Where each block starts, from the one that holds `position` on."""
    return range(position - position % BLOCK_BYTES, text.size + 1, BLOCK_BYTES)


def scan_from(text: JsonText, position: int, wanted: int, lines: bool) -> Block:
    """From a record's known start, the records up to the first that ends past its block."""
    block = _scan_block(text, position, wanted, lines, guess=False)
    assert block is not None
    return block


def scan_by_guess(text: JsonText, start: int, wanted: int, lines: bool) -> Block | None:
    """The same from what looks like a block's first record; None if nothing does."""
    return _scan_block(text, start, wanted, lines, guess=True)


def _scan_block(text: JsonText, start: int, wanted: int, lines: bool, guess: bool) -> Block | None:
    limit = BLOCK_BYTES - start % BLOCK_BYTES
    length = limit + _OVERHANG
    while True:
        window, first = text.window(start, length), 0
        if guess:
            gap = (_BETWEEN_LINES if lines else _BETWEEN_ITEMS).search(window)
            if gap is None:
                return None
            first = gap.end() - 1
        fault, offset, end, is_last, columns = _scan.scan_records(
            window, first, limit, wanted, lines, MISSING
        )
        if not text.cuts_short(start, length, offset):
            return Block(start + first, fault, start + offset, start + end, is_last, columns)
        if guess and length > 2 * BLOCK_BYTES:
            return None
        length *= 2


_ahead: dict[tuple[str, int], dict[int, Block | None]] = {}
_reading_has_begun = threading.Event()


def scan_ahead(gt: str, dt: str, iou_type: str) -> None:
    """Guess blocks of these files on an idle core, until their reading really begins."""
    shapes = SHAPE_FIELDS.get(iou_type, 0)
    jobs = [
        (path, fields | shapes)
        for path, fields in ((dt, _scan.SCORE), (gt, _scan.ANNOTATION))
        if path.lower().endswith(".json") and os.path.isfile(path)
    ]

    def work() -> None:
        with suppress(OSError):  # the real reading will report it
            for path, wanted in jobs:
                text, blocks = JsonText(path), _ahead.setdefault((path, wanted), {})
                for start in block_starts(text)[1 : _MOST_AHEAD // BLOCK_BYTES]:
                    if _reading_has_begun.is_set():
                        return
                    blocks[start] = _in_own_pages(scan_by_guess(text, start, wanted, lines=False))

    threading.Thread(target=work, name="deteval", daemon=True).start()


def _in_own_pages(block: Block | None) -> Block | None:
    """The heap would keep a waiting block's memory after its use; a mapping gives it back."""
    columns: dict[str, Any] = (block and block.columns) or {}
    for name, column in columns.items():
        if len(column) > 8 * mmap.PAGESIZE and name != "tokens":
            columns[name] = mmap.mmap(-1, len(column), access=mmap.ACCESS_COPY)
            columns[name].write(column)
    return block


def scanned_ahead(text: JsonText, wanted: int, lines: bool) -> dict[int, Block | None]:
    """What :func:`scan_ahead` has guessed of this file, by block; it is handed over once."""
    _reading_has_begun.set()
    return {} if lines else _ahead.pop((text.name, wanted), {})
