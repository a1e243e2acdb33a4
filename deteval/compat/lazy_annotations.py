"""The annotations of a file, held as its bytes and as columns until their dicts are wanted.

The bytes are kept because the file may be gone or rewritten by then, and because the geometry
that will be scored is not known when it is opened.
"""

from __future__ import annotations

import json
import locale
import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from deteval._utils import parallel
from deteval._utils.arrays import FloatArray, IndexArray, is_missing
from deteval._utils.blocks import PADDING
from deteval.compat.reference import FallbackRequired, require
from deteval.data.ids import Id
from deteval.data.tables import encode_ids
from deteval.formats.coco import _scan
from deteval.formats.coco.records import LOWEST_PLAIN_ID, Records, from_buffers
from deteval.formats.coco.scanning import SHAPE_FIELDS, scan_records
from deteval.formats.coco.text import JsonText
from deteval.shapes.base import Shapes

_SPACE = re.compile(rb"[ \t\r\n]*")
_ANNOTATIONS = re.compile(rb'"annotations"[ \t\r\n]*:[ \t\r\n]*(\[)[ \t\r\n]*(?=\{)')
_RESULTS = re.compile(rb"[ \t\r\n]*(\[)[ \t\r\n]*(?=\{)")
_BYTES_PER_READ = 1 << 23
_BYTES_PER_SEARCH = 1 << 16
_NULL_CROWD = re.compile(rb'"iscrowd"\s*:\s*null')


class _Text(JsonText):
    """A file in memory."""

    def __init__(self, path: Any) -> None:
        require(isinstance(path, str | os.PathLike) and os.path.isfile(path), "not a plain file")
        self.name = os.fspath(path)
        self.size = os.path.getsize(path)
        self._bytes = np.empty(self.size, np.uint8)  # in huge pages, which fill far sooner

        def fill(span: tuple[int, int]) -> None:
            with open(path, "rb") as file:
                file.seek(span[0])
                count = file.readinto(self.content[slice(*span)])
            require(count == span[1] - span[0], f"{self.name} changed while it was read")

        parallel.map_all(fill, parallel.chunks(self.size, _BYTES_PER_READ))

    @property
    def content(self) -> memoryview:
        return self._bytes.data

    def count(self, word: bytes, span: slice) -> int:
        stretch, reach = self.content[span], _BYTES_PER_SEARCH + len(word) - 1
        starts = range(0, len(stretch), _BYTES_PER_SEARCH)
        return sum(bytes(stretch[start : start + reach]).count(word) for start in starts)

    def window(self, start: int, length: int) -> bytearray:
        return bytearray().join([self.content[start : start + length], bytes(PADDING)])

    def record(self, start: int) -> dict[str, Any]:
        return _parse(self.content[start : self.value_end(start)])

    def records(self, first: int, wanted: int) -> tuple[Records, int]:
        """The records from the one at `first` on, all in their usual form, and where they end."""
        piled, end = scan_records(self, first, wanted, lines=False)
        require(piled.regular, f"{self.name} has a record in an unusual form")
        return from_buffers(piled.buffers(), piled.spelled), end


@dataclass(eq=False)
class Scanned:
    """An array of records in a file."""

    text: _Text
    first: int  # where its first record starts
    span: slice  # from bracket to bracket
    wanted: int
    records: Records
    _shapes: dict[str, Shapes] = field(default_factory=dict)
    _ids: dict[str, tuple[list[Id], IndexArray]] = field(default_factory=dict)

    @classmethod
    def at(cls, text: _Text, opening: re.Match[bytes], wanted: int) -> Scanned:
        records, end = text.records(opening.end(), wanted)
        return cls(text, opening.end(), slice(opening.start(1), end), wanted, records)

    def objects(self) -> list[dict[str, Any]]:
        return _parse(self.text.content[self.span])

    def ids(self, key: str) -> tuple[list[Id], IndexArray]:
        """The ids in a column, and each row's index among them."""
        if key not in self._ids:
            codes, index = encode_ids(self.records.columns[key], key)
            spelled: dict[Id, Id] = dict(enumerate(self.records.spelled, _scan.NO_ID + 1))
            self._ids[key] = list(map(spelled.get, codes, codes)), index
        return self._ids[key]

    def shapes(self, iou_type: str) -> Shapes:
        from deteval.compat.shapes import shapes_of

        if iou_type not in self._shapes:
            records, fields = self.records, SHAPE_FIELDS[iou_type]
            if not self.wanted & fields:
                records, _ = self.text.records(self.first, self.wanted | fields)
            if iou_type == "segm" and (records.columns["outline"] == _scan.POLYGONS).any():
                require(
                    not self.text.count(b'"poly"', self.span), "an outline is no `segmentation`"
                )
            self._shapes[iou_type] = shapes_of(records.columns, iou_type)
        return self._shapes[iou_type]


@dataclass(eq=False)
class LazyAnnotations:
    """What pycocotools' dicts would say of each row."""

    scanned: Scanned
    boxes: FloatArray
    area: FloatArray
    are_results: bool

    @cached_property
    def states_crowds(self) -> bool:
        """Whether every record has `iscrowd`. The scanner takes its absence for 0."""
        text, span = self.scanned.text, self.scanned.span
        if text.count(b'"iscrowd"', span) != len(self.area):
            return False
        return not (text.count(b"null", span) and _NULL_CROWD.search(text.content))


def hold_data_set(path: Any) -> tuple[dict[str, Any], LazyAnnotations]:
    """A data set with an empty list of annotations, and its annotations."""
    text = _Text(path)
    opening = _ANNOTATIONS.search(text.content)
    if opening is None:
        raise FallbackRequired(f"{text.name} has no annotations")
    # Poses are there to be scored. Outlines come with boxes as a rule, and are dear to convert.
    has_pose = "keypoints" in text.record(opening.end())
    scanned = Scanned.at(text, opening, _scan.ANNOTATION | has_pose * _scan.KEYPOINTS)
    # The key may have been found inside another value: a mark in the array's place proves not.
    mark = os.urandom(16).hex()
    before, after = text.content[: scanned.span.start], text.content[scanned.span.stop :]
    dataset = _parse(b"".join([before, json.dumps(mark).encode(), after]))
    require(dataset["annotations"] == mark, f"{text.name} has several lists of annotations")
    columns = scanned.records.columns
    require(columns["id"].min() >= LOWEST_PLAIN_ID, "an annotation's id is no plain number")
    annotations = LazyAnnotations(scanned, columns["bbox"], columns["area"], are_results=False)
    return dataset | {"annotations": []}, annotations


def hold_results(path: str) -> tuple[dict[str, Any], LazyAnnotations]:
    """The first result, which decides how `loadRes` completes them all, and all as completed."""
    text = _Text(path)
    opening = _RESULTS.match(text.content)
    if opening is None:
        raise FallbackRequired(f"{text.name} is no list of results")
    first = text.record(opening.end())
    require("caption" not in first, "the results are captions")
    has_mask, has_pose = "segmentation" in first, "keypoints" in first
    wanted = _scan.SCORE | has_mask * _scan.SEGMENTATION | has_pose * _scan.KEYPOINTS
    scanned = Scanned.at(text, opening, wanted)
    require(_SPACE.fullmatch(text.content, scanned.span.stop), "text follows the results")

    boxes = scanned.records.columns["bbox"]
    boxless = is_missing(boxes[:, 0])
    if "bbox" in first:
        require(not boxless.any(), "only some results have a bbox")
    elif has_mask:
        from deteval.compat.shapes import measure_masks

        is_compressed = scanned.records.columns["outline"] == _scan.COMPRESSED_RLE
        require(is_compressed.all(), "a result is no compressed RLE")
        area, bounds = measure_masks(scanned.shapes("segm"))
        boxes = bounds if boxless.all() else np.where(boxless[:, None], bounds, boxes)
        return first, LazyAnnotations(scanned, boxes, area, are_results=True)
    else:
        boxes = scanned.shapes("keypoints").bounds()
    with np.errstate(invalid="ignore", over="ignore"):  # such rows are left to pycocotools
        return first, LazyAnnotations(scanned, boxes, boxes[:, 2] * boxes[:, 3], are_results=True)


def _parse(text: bytes | memoryview) -> Any:
    return json.loads(str(text, locale.getpreferredencoding(False)))  # as `open` would
