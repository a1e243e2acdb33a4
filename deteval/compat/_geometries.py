"""Read the fields of COCO annotations as columns, for boxes, masks and keypoints.

Only input that the engine and pycocotools read alike is accepted. For anything else an error is
raised, and the evaluation falls back to pycocotools.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, compress
from numbers import Integral
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data import GroundTruth
from deteval._data.shapes.base import Shapes
from deteval._data.shapes.keypoints import Keypoints
from deteval._data.shapes.masks import Masks, Segmentations
from deteval._data.shapes.polygons import Polygons
from deteval._io.formats.coco import _scan
from deteval._io.formats.coco.records import shape_fields
from deteval._io.formats.coco.shapes import Columns, keypoints_of, segmentations_of
from deteval._utils.arrays import FloatArray, IndexArray, is_missing, offsets_of
from deteval.compat import _dicts
from deteval.compat._reference import FallbackRequired, is_inherited, require

INTEGERS = {int, np.int64, np.int32}
DOUBLES = {*INTEGERS, float, np.float64}
NUMBERS = {*DOUBLES, np.float32, np.float16}
_RECORDS_IN_CACHE = 512
Fields = dict[str, Any]  # keywords of `GroundTruth` or `Detections`
TextCounter = Callable[[bytes], int]  # counts a string in the JSON text of the records


def values_of(annotations: list[Any], key: str) -> list[Any]:
    return list(map(itemgetter(key), annotations))


def ids_of(annotations: list[Any]) -> NDArray[np.int64]:
    ids = values_of(annotations, "id")
    require(set(map(type, ids)) <= INTEGERS, "an id is not an integer")
    return np.fromiter(ids, np.int64, len(ids))


def column_of(annotations: list[Any], key: str, types: set[Any]) -> FloatArray:
    """Return one number per annotation. Each must have one of the given types."""
    column = np.zeros(len(annotations))
    _dicts.copy_numbers(annotations, key, types, column)
    return column


def matrix_of(annotations: list[Any], key: str, width: int, types: set[Any]) -> FloatArray:
    """Return `width` numbers per annotation."""
    matrix = np.zeros((len(annotations), width))
    _dicts.copy_rows(annotations, key, types, (np.ndarray,), matrix)
    return matrix


def positions_of(annotations: list[Any], key: str, listed: Sequence[Any]) -> IndexArray:
    """Return the position in `listed` of each annotation's value, or -1 if it is absent."""
    positions = np.zeros(len(annotations), np.int32)
    _dicts.look_up(annotations, key, position_by_id(listed), positions)
    return positions


def position_by_id(listed: Sequence[Any]) -> dict[Any, int]:
    position = dict(zip(python_ints(listed), range(len(listed)), strict=True))
    require(len(position) == len(listed), "params lists an id twice")
    return position


def python_ints(ids: Iterable[Any]) -> list[Any]:
    """Replace NumPy's integers with Python's, which compare far more quickly."""
    return [int(value) if type(value) is np.int64 else value for value in ids]


def result_columns(records: list[Any], params: Any, with_boxes: bool) -> dict[str, Any]:
    """Return the image, label, score and perhaps the box of each result.

    The dicts are taken a few at a time, so that each is fetched from memory once for all fields.
    """
    images, classes = position_by_id(params.imgIds), position_by_id(params.catIds)
    image, label = np.zeros((2, len(records)), np.int32)
    score, boxes = np.zeros(len(records)), np.zeros((len(records), 4))
    for start in range(0, len(records), _RECORDS_IN_CACHE):
        block = records[rows := slice(start, start + _RECORDS_IN_CACHE)]
        if with_boxes:  # their precision would be that of the area
            _dicts.copy_rows(block, "bbox", DOUBLES, (np.ndarray,), boxes[rows])
        _dicts.look_up(block, "image_id", images, image[rows])
        _dicts.look_up(block, "category_id", classes, label[rows])
        _dicts.copy_numbers(block, "score", NUMBERS, score[rows])
    return {"image": image, "label": label, "score": score, "boxes": boxes}


def compressed_masks(records: list[Any]) -> Masks | None:
    """Return the masks if all are compressed RLEs of one kind, as a model's are."""
    sizes, lengths = np.zeros((len(records), 2)), np.zeros(len(records), np.int64)
    counts = _dicts.copy_masks(records, INTEGERS, (tuple, np.ndarray), sizes, lengths)
    if not counts or len(set(map(type, counts))) > 1:
        return None
    text = "".join(counts).encode("ascii") if type(counts[0]) is str else b"".join(counts)
    require(((sizes >= 0) & (sizes < 2**31) & (sizes == sizes.round())).all(), "an odd RLE size")
    return Masks.from_text(text, lengths, sizes.astype(np.int64))


def polygons_of(outlines: list[list[Any]]) -> Polygons:
    """Return the polygons of segmentations that are lists of rings."""
    rings = list(chain.from_iterable(outlines))
    require(set(map(type, rings)) <= {list}, "a segmentation is neither polygons nor an RLE")
    n_rings, lengths = (
        np.fromiter(map(len, part), np.int64, len(part)) for part in (outlines, rings)
    )
    require(n_rings.all(), "a record has no segmentation")
    require((lengths >= 6).all(), "a polygon has under three corners")
    require(not (lengths % 2).any(), "a polygon has an x without its y")
    numbers = [{"polygon": list(chain.from_iterable(rings))}]
    points = matrix_of(numbers, "polygon", int(lengths.sum()), NUMBERS).reshape(-1, 2)
    return Polygons(points, offsets_of(lengths // 2), offsets_of(n_rings))


class BoxReader:
    """Reads the annotations of one `iouType`. Subclasses read masks and keypoints."""

    scan_fields = 0  # the fields that the scanner must read besides the box
    uses_boxes = True
    headline_max_dets = 100  # the entry of `maxDets` at which pycocotools takes `stats[0]`

    def from_columns(self, columns: Columns, count: TextCounter) -> Shapes | None:
        """Return the shapes of scanned records."""
        return None

    def from_dicts(self, annotations: list[Any], is_truth: bool, params: Any) -> Fields:
        """Return the boxes and shapes of annotations in memory."""
        return {"boxes": matrix_of(annotations, "bbox", 4, NUMBERS)}

    def image_sizes(self, coco: Any, params: Any, image: IndexArray) -> dict[int, Fields]:
        """Return the image sizes that scoring needs, by index in `params.imgIds`."""
        return {}

    def sigmas(self, params: Any) -> tuple[float, ...]:
        """Return the per-keypoint constants of OKS."""
        return ()

    def check_truth(self, truth: GroundTruth) -> None:
        """Raise if pycocotools would score this ground truth differently."""


class MaskReader(BoxReader):
    scan_fields = _scan.SEGMENTATION
    uses_boxes = False

    def from_columns(self, columns: Columns, count: TextCounter) -> Shapes:
        # The scanner also takes polygons from "poly", a field that pycocotools does not know.
        has_polygons = (columns["outline"] == _scan.POLYGONS).any()
        require(not (has_polygons and count(b'"poly"')), "a polygon is not under `segmentation`")
        return _segmentations(columns)

    def from_dicts(self, annotations: list[Any], is_truth: bool, params: Any) -> Fields:
        boxes = np.zeros((len(annotations), 4))
        if (masks := compressed_masks(annotations)) is not None:
            return {"boxes": boxes, "shapes": masks}
        values = values_of(annotations, "segmentation")
        is_polygon = np.array([type(value) is list for value in values], bool)
        polygons = polygons_of(list(compress(values, is_polygon)))
        zeros = np.zeros(len(polygons), np.int64)
        drawn = Segmentations(
            polygons, Masks.from_text(b"", zeros, np.column_stack([zeros, zeros]))
        )
        others = [{"segmentation": value} for value in compress(values, ~is_polygon)]
        for value in values_of(others, "segmentation"):
            is_usual = type(value) is dict and type(value["counts"]) in (str, bytes, list)
            require(is_usual, "a segmentation is neither polygons nor an RLE")
        encoded = _segmentations(shape_fields(others, _scan.SEGMENTATION, str))
        order = np.argsort(np.argsort(~is_polygon, kind="stable"))
        return {"boxes": boxes, "shapes": Segmentations.concatenate([drawn, encoded]).take(order)}

    def image_sizes(self, coco: Any, params: Any, image: IndexArray) -> dict[int, Fields]:
        # `annToRLE` takes the size from the `COCO` object that holds the annotation.
        require(is_inherited(coco, "annToRLE"), "annToRLE is overridden")
        sizes = {}
        for index in np.flatnonzero(np.bincount(image[image >= 0])).tolist():
            entry = coco.imgs[params.imgIds[index]]
            sizes[index] = size = {key: entry[key] for key in ("width", "height")}
            require(all(isinstance(side, Integral) for side in size.values()), "odd image size")
        return sizes


class KeypointReader(BoxReader):
    scan_fields = _scan.KEYPOINTS
    headline_max_dets = 20

    def from_columns(self, columns: Columns, count: TextCounter) -> Shapes:
        is_truth = "score" not in columns
        require(columns["n_keypoints"].all(), "a record has no keypoints")
        require(not (is_truth and is_missing(columns["num_keypoints"]).any()), "no num_keypoints")
        return keypoints_of(columns, str, may_be_absent=is_truth)

    def from_dicts(self, annotations: list[Any], is_truth: bool, params: Any) -> Fields:
        # pycocotools computes OKS in the precision of its input, so only doubles are accepted.
        count = len(params.kpt_oks_sigmas)
        points = matrix_of(annotations, "keypoints", 3 * count, DOUBLES)
        n_labelled, boxes = np.ones(len(points)), np.zeros((len(points), 4))
        if is_truth:
            n_labelled = column_of(annotations, "num_keypoints", NUMBERS)
            boxes = matrix_of(annotations, "bbox", 4, DOUBLES)
        return {"boxes": boxes, "shapes": Keypoints(points.reshape(-1, count, 3), n_labelled == 0)}

    def sigmas(self, params: Any) -> tuple[float, ...]:
        require(params.useCats, "keypoints are scored without classes")
        require(params.kpt_oks_sigmas.dtype == np.float64, "the sigmas are not float64")
        return tuple(params.kpt_oks_sigmas)

    def check_truth(self, truth: GroundTruth) -> None:
        require((truth.area >= 0).all(), "an object's area is negative")


BOXES, MASKS, KEYPOINTS = BoxReader(), MaskReader(), KeypointReader()
GEOMETRIES = {"bbox": BOXES, "segm": MASKS, "keypoints": KEYPOINTS}  # by `params.iouType`


def measure_masks(shapes: Shapes | None) -> tuple[FloatArray, FloatArray]:
    """Return the areas and boxes of results that are all RLEs."""
    masks = shapes.masks if isinstance(shapes, Segmentations) else shapes
    if not isinstance(masks, Masks):
        raise FallbackRequired("a result is not a compressed RLE")
    require(masks.sizes.all() and (masks.areas() >= 0).all(), "an RLE is corrupt")
    return masks.areas(), masks.bounds()


def _segmentations(columns: Columns) -> Segmentations:
    require((columns["outline"] != _scan.NO_OUTLINE).all(), "a record has no segmentation")
    is_polygon = (columns["outline"] == _scan.POLYGONS).repeat(columns["n_rings"])
    require((columns["ring_lengths"][is_polygon] >= 6).all(), "a polygon has under three corners")
    return segmentations_of(columns, str)
