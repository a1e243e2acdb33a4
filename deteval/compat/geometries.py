"""Everything that differs between boxes, masks and keypoints.

Each geometry accepts only the input that the engine and pycocotools read alike. For anything else
it raises, and the evaluation falls back to pycocotools.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain
from numbers import Integral
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import FloatArray, IndexArray, is_missing
from deteval.compat.reference import is_inherited, require
from deteval.data import GroundTruth
from deteval.errors import short_repr
from deteval.formats.coco import _scan
from deteval.formats.coco.records import from_objects
from deteval.formats.coco.shapes import Columns, keypoints_of, segmentations_of
from deteval.shapes.base import Shapes
from deteval.shapes.keypoints import Keypoints
from deteval.shapes.masks import Segmentations

Fields = dict[str, Any]  # keywords of `GroundTruth` or `Detections`
TextCounter = Callable[[bytes], int]  # counts a string in the JSON text of the records

INTEGERS = {int, np.int64, np.int32}
DOUBLES = {*INTEGERS, float, np.float64}
NUMBERS = {*DOUBLES, np.float32, np.float16}


class Geometry:
    """How the annotations of one `iouType` are read. The defaults are those of boxes."""

    scan_fields = 0  # the fields that the scanner must read besides the box
    uses_boxes = True
    headline_max_dets = 100  # the entry of `maxDets` at which pycocotools takes `stats[0]`

    def from_columns(self, columns: Columns, count: TextCounter) -> Shapes | None:
        """Return the shapes of scanned records."""
        return None

    def from_dicts(self, annotations: list[Any], is_truth: bool, params: Any) -> Fields:
        """Return the boxes and shapes of annotations in memory."""
        return {"boxes": _matrix(annotations, "bbox", 4, NUMBERS)}

    def image_sizes(self, coco: Any, params: Any, image: IndexArray) -> dict[int, Fields]:
        """Return the image sizes that scoring needs, by index in `params.imgIds`."""
        return {}

    def sigmas(self, params: Any) -> tuple[float, ...]:
        """Return the per-keypoint constants of OKS."""
        return ()

    def check_truth(self, truth: GroundTruth) -> None:
        """Raise if pycocotools would score this ground truth differently."""


class MaskGeometry(Geometry):
    scan_fields = _scan.SEGMENTATION
    uses_boxes = False

    def from_columns(self, columns: Columns, count: TextCounter) -> Shapes:
        # The scanner also takes polygons from "poly", a field that pycocotools does not know.
        has_polygons = (columns["outline"] == _scan.POLYGONS).any()
        require(not (has_polygons and count(b'"poly"')), "a polygon is not under `segmentation`")
        return _segmentations(columns)

    def from_dicts(self, annotations: list[Any], is_truth: bool, params: Any) -> Fields:
        segmentations = values_of(annotations, "segmentation")
        for value in segmentations:
            if type(value) is list:
                is_usual = all(type(ring) is list for ring in value)
            else:
                is_usual = type(value) is dict and type(value["counts"]) in (str, bytes, list)
            require(is_usual, "a segmentation is neither polygons nor an RLE")
        blank = {"image_id": 0, "category_id": 0, "bbox": [0, 0, 0, 0]}
        records = [{**blank, "segmentation": value} for value in segmentations]
        columns = from_objects(records, _scan.SEGMENTATION, str).columns
        return {"boxes": np.zeros((len(records), 4)), "shapes": _segmentations(columns)}

    def image_sizes(self, coco: Any, params: Any, image: IndexArray) -> dict[int, Fields]:
        # `annToRLE` takes the size from the `COCO` object that holds the annotation.
        require(is_inherited(coco, "annToRLE"), "annToRLE is overridden")
        sizes = {}
        for index in np.flatnonzero(np.bincount(image[image >= 0])).tolist():
            entry = coco.imgs[params.imgIds[index]]
            sizes[index] = size = {key: entry[key] for key in ("width", "height")}
            require(all(isinstance(side, Integral) for side in size.values()), "odd image size")
        return sizes


class KeypointGeometry(Geometry):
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
        points = _matrix(annotations, "keypoints", 3 * count, DOUBLES)
        n_labelled, boxes = np.ones(len(points)), np.zeros((len(points), 4))
        if is_truth:
            n_labelled = column_of(annotations, "num_keypoints", NUMBERS)
            boxes = _matrix(annotations, "bbox", 4, DOUBLES)
        return {"boxes": boxes, "shapes": Keypoints(points.reshape(-1, count, 3), n_labelled == 0)}

    def sigmas(self, params: Any) -> tuple[float, ...]:
        require(params.useCats, "keypoints are scored without classes")
        require(params.kpt_oks_sigmas.dtype == np.float64, "the sigmas are not float64")
        return tuple(params.kpt_oks_sigmas)

    def check_truth(self, truth: GroundTruth) -> None:
        require((truth.area >= 0).all(), "an object's area is negative")


BOXES, MASKS, KEYPOINTS = Geometry(), MaskGeometry(), KeypointGeometry()
GEOMETRIES = {"bbox": BOXES, "segm": MASKS, "keypoints": KEYPOINTS}  # by `params.iouType`


def measure_masks(shapes: Shapes | None) -> tuple[FloatArray, FloatArray]:
    """Return the areas and boxes of results that are all RLEs."""
    assert isinstance(shapes, Segmentations)
    masks = shapes.masks
    require(masks.sizes.all() and (masks.areas() >= 0).all(), "an RLE is corrupt")
    return masks.areas(), masks.bounds()


def values_of(annotations: list[Any], key: str) -> list[Any]:
    return list(map(itemgetter(key), annotations))


def column_of(annotations: list[Any], key: str, types: set[Any], dtype: type = float) -> Any:
    """Return one number per annotation. Each must have one of the given types."""
    return _array(values_of(annotations, key), key, types, dtype)


def _matrix(annotations: list[Any], key: str, width: int, types: set[Any]) -> FloatArray:
    """Return `width` numbers per annotation."""
    rows = values_of(annotations, key)
    require(set(map(type, rows)) <= {list, np.ndarray}, f"a {key} is not a list")
    require(set(map(len, rows)) <= {width}, f"a {key} does not have {width} numbers")
    return _array(list(chain.from_iterable(rows)), key, types, float).reshape(-1, width)


def _array(values: list[Any], key: str, types: set[Any], dtype: type) -> NDArray[Any]:
    other_types = set(map(type, values)) - types
    require(not other_types, f"{key} holds {short_repr(other_types)}")
    return np.fromiter(values, dtype, len(values))


def _segmentations(columns: Columns) -> Shapes:
    require((columns["outline"] != _scan.NO_OUTLINE).all(), "a record has no segmentation")
    is_polygon = (columns["outline"] == _scan.POLYGONS).repeat(columns["n_rings"])
    require((columns["ring_lengths"][is_polygon] >= 6).all(), "a polygon has under three corners")
    return segmentations_of(columns, str)
