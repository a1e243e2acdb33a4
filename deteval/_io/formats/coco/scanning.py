"""Runs the scanner over COCO records. It does not need NumPy, so that files can be prefetched."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from contextlib import closing
from functools import partial

from deteval._io.formats.coco import _scan
from deteval._io.formats.coco.text import JsonText
from deteval._utils.blocks import scan_blocks
from deteval._utils.buffer import GrowableBuffer
from deteval._utils.choices import ShapeKind
from deteval._utils.errors import InputError
from deteval._utils.ids import Id, as_id
from deteval._utils.missing import MISSING

SHAPE_FIELDS = {"boxes": 0, "outlines": _scan.SEGMENTATION, "keypoints": _scan.KEYPOINTS}
_BETWEEN_ITEMS = re.compile(rb"\}\s*,\s*(?=\{)")
_BETWEEN_LINES = re.compile(rb"\}\s*(?=\{)")


# Converts records that the scanner cannot: (their text, the fields, the columns so far, the file).
Convert = Callable[[bytes, int, "ColumnBuffers", str], dict[str, bytes]]


def fields_wanted(shapes: ShapeKind, is_detections: bool) -> int:
    if not is_detections:
        return _scan.ANNOTATION | SHAPE_FIELDS.get(shapes, 0)
    # A pose without a box is sized by its mask, if it has one.
    masks = _scan.SEGMENTATION if shapes == "keypoints" else 0
    return _scan.SCORE | SHAPE_FIELDS.get(shapes, 0) | masks


class ColumnBuffers:
    """The columns of the blocks so far."""

    def __init__(self, wanted: int) -> None:
        self.columns = {name: GrowableBuffer() for name in _scan.column_names(wanted)}
        self.spelled: list[Id] = []  # as in `Records`

    def contents(self) -> dict[str, memoryview]:
        return {name: buffer.content for name, buffer in self.columns.items()}

    def add(self, block: _scan.Scanner, blocks_left: float) -> bool:
        """Append a block's columns. False if the scanner could not read one of its records."""
        if block.sizes is None:
            return False
        spelled = [as_id(value) for value in json.loads(b"[%s]" % block.tokens_text)]
        if None in spelled:
            return False
        room = [self.columns[name].extend(size, blocks_left) for name, size in block.sizes.items()]
        block.move_to(room, len(self.spelled))
        self.spelled += spelled  # type: ignore[arg-type]
        return True


def scan_records(
    text: JsonText, first: int, wanted: int, lines: bool, convert: Convert | None = None
) -> tuple[ColumnBuffers, int]:
    """The records from offset `first` on, and where their array or their lines end.

    Without `convert`, a record in an unusual form is an error.
    """
    buffers, gap = ColumnBuffers(wanted), _BETWEEN_LINES if lines else _BETWEEN_ITEMS
    spare: list[_scan.Scanner] = []
    scan = partial(_scan.scan_records, wanted, lines, MISSING, spare)
    with closing(scan_blocks(text, first, gap, scan)) as blocks:
        for base, block, blocks_left in blocks:
            if block.fault != _scan.SOUND:
                raise text.error(block.fault, base + block.reached)
            if not buffers.add(block, blocks_left):
                if convert is None:
                    raise InputError(f"{text.name} has a record in an unusual form")
                source = text.read(base + block.start, base + block.end)
                for name, column in convert(source, wanted, buffers, text.name).items():
                    buffers.columns[name].extend(len(column), blocks_left)[:] = column
            if block.is_last:
                return buffers, base + block.reached
            spare.append(block)
    raise text.error(_scan.BAD_VALUE, text.size)
