"""A run of COCO records through the scanner, into columns that do not need NumPy yet."""

from __future__ import annotations

import json
import re
from contextlib import closing
from functools import partial

from deteval._utils.blocks import scan_blocks
from deteval._utils.buffer import GrowableBuffer
from deteval._utils.missing import MISSING
from deteval.data.ids import Id, as_id
from deteval.formats.coco import _scan
from deteval.formats.coco.text import JsonText

SHAPE_FIELDS = {
    "bbox": 0,
    "segm": _scan.SEGMENTATION,
    "obb": _scan.SEGMENTATION,
    "keypoints": _scan.KEYPOINTS,
}
_BETWEEN_ITEMS = re.compile(rb"\}\s*,\s*(?=\{)")
_BETWEEN_LINES = re.compile(rb"\}\s*(?=\{)")


def fields_wanted(iou_type: str, scored: bool) -> int:
    if not scored:
        return _scan.ANNOTATION | SHAPE_FIELDS[iou_type]
    # A pose without a box is sized by its mask, if it has one.
    return _scan.SCORE | SHAPE_FIELDS[iou_type] | _scan.SEGMENTATION * (iou_type == "keypoints")


class ColumnBuffers:
    """The columns of the blocks so far."""

    def __init__(self, wanted: int) -> None:
        self._wanted = wanted
        self._piles = {name: GrowableBuffer() for name in _scan.column_names(wanted)}
        self.spelled: list[Id] = []  # as in `Records`
        self.regular = True  # whether the scanner could convert every record

    def buffers(self) -> dict[str, memoryview]:
        return {name: pile.content for name, pile in self._piles.items()}

    def add(self, text: JsonText, base: int, block: _scan.Scanner, blocks_left: float) -> None:
        if block.sizes is not None:
            spelled = [as_id(value) for value in json.loads(b"[%s]" % block.tokens_text)]
            if None not in spelled:
                sizes = block.sizes.items()
                room = [self._piles[name].extend(size, blocks_left) for name, size in sizes]
                block.move_to(room, len(self.spelled))
                self.spelled += spelled  # type: ignore[arg-type]
                return
        self._add_irregular(text.name, text.read(base + block.start, base + block.end), blocks_left)

    def _add_irregular(self, file: str, source: bytes, blocks_left: float) -> None:
        from deteval.formats.coco.records import from_text

        before = self._piles["image_id"].size // 8
        records = from_text(
            source.decode("utf-8", "surrogatepass"),
            self._wanted,
            lambda row: f"{file}, record {before + row + 1}",
        )
        for name, column in records.as_buffers(len(self.spelled)).items():
            self._piles[name].extend(len(column), blocks_left)[:] = column
        self.spelled += records.spelled
        self.regular = False


def scan_records(text: JsonText, first: int, wanted: int, lines: bool) -> tuple[ColumnBuffers, int]:
    """The records from the `first` one's place on, and where their array or their lines end."""
    piled, gap = ColumnBuffers(wanted), _BETWEEN_LINES if lines else _BETWEEN_ITEMS
    scan = partial(_scan.scan_records, wanted, lines, MISSING)
    with closing(scan_blocks(text, first, gap, scan)) as blocks:
        for base, block, blocks_left in blocks:
            if block.fault != _scan.SOUND:
                raise text.error(block.fault, base + block.reached)
            piled.add(text, base, block, blocks_left)
            if block.is_last:
                return piled, base + block.reached
    raise text.error(_scan.BAD_VALUE, text.size)
