"""The annotations of a file, kept as columns and as a copy of the file until dicts are needed.

The copy is kept because the file may be deleted or rewritten by then, and because the geometry to
score is not yet known when the file is opened.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from deteval._data import Id, encode_ids
from deteval._data.shapes.base import Shapes
from deteval._io.formats.coco import _scan
from deteval._io.formats.coco.records import LOWEST_PLAIN_ID, Records, from_buffers
from deteval._io.formats.coco.scanning import JsonText, read_images, scan_records
from deteval._utils.arrays import FloatArray, IndexArray, is_missing
from deteval.compat._file_copies import CopiedText, copying
from deteval.compat._geometries import KEYPOINTS, MASKS, BoxReader, measure_masks
from deteval.compat._reference import require


@dataclass(eq=False)
class ScannedArray:
    """A JSON array of records, and the columns that the scanner read from it."""

    text: CopiedText
    first: int  # the byte at which the first record starts
    span: tuple[int, int]  # the bytes of the array, with its brackets
    fields: int  # the scanner's flags for the fields that were read
    records: Records
    _shapes: dict[int, Shapes | None] = field(default_factory=dict)
    _ids: dict[str, tuple[list[Id], IndexArray]] = field(default_factory=dict)

    def objects(self) -> list[dict[str, Any]]:
        return self.text.decode(*self.span)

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
                records, _ = _scanned(self.text, self.first, self.fields | needed)
            self._shapes[needed] = geometry.shapes(records.columns)
        return self._shapes[needed]


@dataclass(eq=False)
class LazyAnnotations:
    """Scanned annotations, with the box and area that pycocotools would give each one."""

    scanned: ScannedArray
    boxes: FloatArray
    area: FloatArray
    are_results: bool


@dataclass(eq=False)
class LazyImages:
    """The list of images of a file. Boxes and keypoints are scored with only their ids."""

    text: CopiedText
    span: tuple[int, int]
    ids: list[int]  # all different, in the order of the file

    @cached_property
    def entries(self) -> list[dict[str, Any]]:
        """The images' dicts, which a data set shares with its results."""
        return self.text.decode(*self.span)


def _scan_images(text: JsonText, copy: CopiedText, start: int) -> LazyImages | None:
    """Scan the array at byte `start`. Return None unless its ids are distinct plain integers."""
    if (scanned := read_images(text, start)) is None:
        return None
    ids = from_buffers(scanned[0].contents(), []).columns["id"]
    if not np.diff(np.sort(ids)).all():
        return None
    return LazyImages(copy, (start, scanned[1]), ids.tolist())


def _scanned(text: JsonText, first: int, fields: int) -> tuple[Records, int]:
    """Scan an array from the record at byte `first`. Return its records and where it ends."""
    buffers, end = scan_records(text, first, fields | _scan.AS_PYCOCOTOOLS, lines=False)
    return from_buffers(buffers.contents(), buffers.spelled), end


def _scan_array(
    text: JsonText, copy: CopiedText, start: int, fields_of: Callable[[dict[str, Any]], int]
) -> ScannedArray:
    """Scan the array at byte `start`, for the fields that its first record calls for."""
    first, token = text.next_token(start + 1)
    require(text.read(start, start + 1) + token == b"[{", f"{text.name} has no list of records")
    fields = fields_of(text.decode(first, text.value_end(first)))
    records, end = _scanned(text, first, fields)
    return ScannedArray(copy, first, (start, end), fields, records)


def _annotation_fields(first: dict[str, Any]) -> int:
    # A file with keypoints is usually scored on them, so they are read at once. Segmentations
    # are read only on demand: most files with boxes have them, and they are slow to convert.
    return _scan.ANNOTATION | (_scan.KEYPOINTS if "keypoints" in first else 0)


def _result_fields(first: dict[str, Any]) -> int:
    require("caption" not in first, "the results are captions")
    masks = _scan.SEGMENTATION if "segmentation" in first else 0
    return _scan.SCORE | masks | (_scan.KEYPOINTS if "keypoints" in first else 0)


def scan_data_set(path: Any) -> tuple[dict[str, Any], LazyAnnotations, LazyImages | None]:
    """Return a data set with empty lists in place of what was scanned, and the scanned lists."""
    dataset: dict[str, Any] = {}
    arrays: list[ScannedArray] = []
    images = None

    def read(key: str, start: int, token: bytes) -> int:
        nonlocal images
        if key == "images":
            images = _scan_images(text, copy, start) if token == b"[" else None
            if images:
                dataset[key] = []
                return images.span[1]
        if key == "annotations":
            arrays.append(_scan_array(text, copy, start, _annotation_fields))
            dataset[key] = []
            return arrays[-1].span[1]
        dataset[key] = text.decode(start, end := text.value_end(start))
        return end

    with copying(path) as (text, copy):
        start, token = text.first_token()
        require(token == b"{", f"{text.name} is not a data set")
        text.require_end(text.walk_object(start, read))
    require(arrays, f"{text.name} has no annotations")
    columns = arrays[-1].records.columns
    require(columns["id"].min() >= LOWEST_PLAIN_ID, "an annotation's id is not a plain number")
    annotations = LazyAnnotations(arrays[-1], columns["bbox"], columns["area"], are_results=False)
    return dataset, annotations, images


def scan_results(path: str) -> tuple[dict[str, Any], LazyAnnotations]:
    """Return the first result, and all results with the boxes and areas that `loadRes` adds.

    The first result decides how `loadRes` completes all of them.
    """
    with copying(path) as (text, copy):
        scanned = _scan_array(text, copy, text.first_token()[0], _result_fields)
        text.require_end(scanned.span[1])
        first = text.decode(scanned.first, text.value_end(scanned.first))

    boxes = scanned.records.columns["bbox"]
    boxless = is_missing(boxes[:, 0])
    if "bbox" in first:
        require(not boxless.any(), "only some results have a bbox")
    elif "segmentation" in first:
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
