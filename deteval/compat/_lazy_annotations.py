"""The annotations of a file, kept as bytes and as columns until their dicts are needed.

The bytes are kept because the file may be deleted or rewritten by then, and because the geometry
to score is not yet known when the file is opened.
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

from deteval._data import Id, encode_ids
from deteval._data.shapes.base import Shapes
from deteval._io.formats.coco import _scan
from deteval._io.formats.coco.records import LOWEST_PLAIN_ID, Records, from_buffers
from deteval._io.formats.coco.scanning import JsonText, scan_records
from deteval._utils import parallel
from deteval._utils.arrays import FloatArray, IndexArray, is_missing
from deteval._utils.blocks import PADDING
from deteval.compat._geometries import KEYPOINTS, MASKS, BoxReader, measure_masks
from deteval.compat._reference import FallbackRequired, require

_SPACE = re.compile(rb"[ \t\r\n]*")
_ANNOTATIONS = re.compile(rb'"annotations"[ \t\r\n]*:[ \t\r\n]*(\[)[ \t\r\n]*(?=\{)')
_RESULTS = re.compile(rb"[ \t\r\n]*(\[)[ \t\r\n]*(?=\{)")
_BYTES_PER_READ = 1 << 23
_BYTES_PER_SEARCH = 1 << 16
_NULL_CROWD = re.compile(rb'"iscrowd"\s*:\s*null')


class _FileInMemory(JsonText):
    """The bytes of a JSON file, read in parallel."""

    def __init__(self, path: Any) -> None:
        require(isinstance(path, str | os.PathLike) and os.path.isfile(path), "not a plain file")
        self.name = os.fspath(path)
        self.size = os.path.getsize(path)
        self._bytes = np.empty(self.size, np.uint8)  # NumPy uses huge pages, which fill faster

        def fill(span: tuple[int, int]) -> None:
            with open(path, "rb") as file:
                file.seek(span[0])
                count = file.readinto(self.content[slice(*span)])
            require(count == span[1] - span[0], f"{self.name} changed while it was read")

        parallel.map_all(fill, parallel.chunks(self.size, _BYTES_PER_READ))

    @property
    def content(self) -> memoryview:
        return self._bytes.data

    def window(self, start: int, length: int) -> memoryview:
        return memoryview(b"".join([self.content[start : start + length], bytes(PADDING)]))

    def record(self, start: int) -> dict[str, Any]:
        return _parse(self.content[start : self.value_end(start)])

    def records(self, first: int, fields: int) -> tuple[Records, int]:
        """Scan an array from the record at byte `first`. Return its records and where it ends."""
        buffers, end = scan_records(self, first, fields, lines=False)
        return from_buffers(buffers.contents(), buffers.spelled), end


@dataclass(eq=False)
class ScannedArray:
    """A JSON array of records, and the columns that the scanner read from it."""

    text: _FileInMemory
    first: int  # the byte at which the first record starts
    span: slice  # the bytes of the array, with its brackets
    fields: int  # the scanner's flags for the fields that were read
    records: Records
    _shapes: dict[int, Shapes | None] = field(default_factory=dict)
    _ids: dict[str, tuple[list[Id], IndexArray]] = field(default_factory=dict)

    @classmethod
    def at(cls, text: _FileInMemory, opening: re.Match[bytes], fields: int) -> ScannedArray:
        records, end = text.records(opening.end(), fields)
        return cls(text, opening.end(), slice(opening.start(1), end), fields, records)

    def objects(self) -> list[dict[str, Any]]:
        return _parse(self.text.content[self.span])

    def ids(self, key: str) -> tuple[list[Id], IndexArray]:
        """Return the distinct ids of a column, and each row's index among them."""
        if key not in self._ids:
            codes, index = encode_ids(self.records.columns[key], key)
            spelled: dict[Id, Id] = dict(enumerate(self.records.spelled, _scan.NO_ID + 1))
            self._ids[key] = list(map(spelled.get, codes, codes)), index
        return self._ids[key]

    def shapes(self, geometry: BoxReader) -> Shapes | None:
        """Return the shapes of a geometry. Fields that were not read yet need a second scan."""
        needed = geometry.scan_fields
        if needed not in self._shapes:
            records = self.records
            if needed & ~self.fields:
                records, _ = self.text.records(self.first, self.fields | needed)
            self._shapes[needed] = geometry.from_columns(records.columns, self.count)
        return self._shapes[needed]

    def count(self, word: bytes) -> int:
        """Count a string in the array's text, copying only one small block at a time."""
        content, length = self.text.content[self.span], _BYTES_PER_SEARCH + len(word) - 1
        starts = range(0, len(content), _BYTES_PER_SEARCH)
        return sum(bytes(content[start : start + length]).count(word) for start in starts)


@dataclass(eq=False)
class LazyAnnotations:
    """Scanned annotations, with the box and area that pycocotools would give each one."""

    scanned: ScannedArray
    boxes: FloatArray
    area: FloatArray
    are_results: bool

    @cached_property
    def all_have_iscrowd(self) -> bool:
        """Whether every record has `iscrowd`. The scanner reads a missing or null one as 0."""
        if self.scanned.count(b'"iscrowd"') != len(self.area):
            return False
        return not (self.scanned.count(b"null") and _NULL_CROWD.search(self.scanned.text.content))


def scan_data_set(path: Any) -> tuple[dict[str, Any], LazyAnnotations]:
    """Return a data set with an empty list of annotations, and its scanned annotations."""
    text = _FileInMemory(path)
    opening = _ANNOTATIONS.search(text.content)
    if opening is None:
        raise FallbackRequired(f"{text.name} has no annotations")
    # A file with keypoints is usually scored on them, so they are read at once. Segmentations
    # are read only on demand: most files with boxes have them, and they are slow to convert.
    has_pose = "keypoints" in text.record(opening.end())
    scanned = ScannedArray.at(text, opening, _scan.ANNOTATION | has_pose * _scan.KEYPOINTS)
    # The key may have been found inside a nested value. To rule that out, replace the array with
    # a random marker, and check that the marker is parsed as the top-level value.
    marker = os.urandom(16).hex()
    before, after = text.content[: scanned.span.start], text.content[scanned.span.stop :]
    dataset = _parse(b"".join([before, json.dumps(marker).encode(), after]))
    require(dataset["annotations"] == marker, f"{text.name} has several lists of annotations")
    columns = scanned.records.columns
    require(columns["id"].min() >= LOWEST_PLAIN_ID, "an annotation's id is not a plain number")
    annotations = LazyAnnotations(scanned, columns["bbox"], columns["area"], are_results=False)
    return dataset | {"annotations": []}, annotations


def scan_results(path: str) -> tuple[dict[str, Any], LazyAnnotations]:
    """Return the first result, and all results with the boxes and areas that `loadRes` adds.

    The first result decides how `loadRes` completes all of them.
    """
    text = _FileInMemory(path)
    opening = _RESULTS.match(text.content)
    if opening is None:
        raise FallbackRequired(f"{text.name} is not a list of results")
    first = text.record(opening.end())
    require("caption" not in first, "the results are captions")
    has_mask, has_pose = "segmentation" in first, "keypoints" in first
    fields = _scan.SCORE | has_mask * _scan.SEGMENTATION | has_pose * _scan.KEYPOINTS
    scanned = ScannedArray.at(text, opening, fields)
    require(_SPACE.fullmatch(text.content, scanned.span.stop), "text follows the results")

    boxes = scanned.records.columns["bbox"]
    boxless = is_missing(boxes[:, 0])
    if "bbox" in first:
        require(not boxless.any(), "only some results have a bbox")
    elif has_mask:
        is_compressed = scanned.records.columns["outline"] == _scan.COMPRESSED_RLE
        require(is_compressed.all(), "a result is not a compressed RLE")
        area, bounds = measure_masks(scanned.shapes(MASKS))
        boxes = bounds if boxless.all() else np.where(boxless[:, None], bounds, boxes)
        return first, LazyAnnotations(scanned, boxes, area, are_results=True)
    else:
        keypoints = scanned.shapes(KEYPOINTS)
        assert keypoints is not None
        boxes = keypoints.bounds()
    with np.errstate(invalid="ignore", over="ignore"):  # such rows are left to pycocotools
        return first, LazyAnnotations(scanned, boxes, boxes[:, 2] * boxes[:, 3], are_results=True)


def _parse(text: bytes | memoryview) -> Any:
    return json.loads(str(text, locale.getpreferredencoding(False)))  # the encoding of `open`
