"""Everything that differs between boxes, masks and keypoints.

Each geometry accepts only the input that the engine and pycocotools read alike. For anything else
it raises, and the evaluation falls back to pycocotools.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import compress
from numbers import Integral
from typing import Any

import numpy as np

from deteval._data import GroundTruth
from deteval._data.shapes.base import Shapes
from deteval._data.shapes.keypoints import Keypoints
from deteval._data.shapes.masks import Masks, Segmentations
from deteval._io.formats.coco import _scan
from deteval._io.formats.coco.records import shape_fields
from deteval._io.formats.coco.shapes import Columns, keypoints_of, segmentations_of
from deteval._utils.arrays import FloatArray, IndexArray, is_missing
from deteval.compat._dict_columns import (
    DOUBLES,
    NUMBERS,
    column_of,
    compressed_masks,
    matrix_of,
    polygons_of,
    values_of,
)
from deteval.compat._reference import FallbackRequired, is_inherited, require

Fields = dict[str, Any]  # keywords of `GroundTruth` or `Detections`
TextCounter = Callable[[bytes], int]  # counts a string in the JSON text of the records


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
        return {"boxes": matrix_of(annotations, "bbox", 4, NUMBERS)}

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


BOXES, MASKS, KEYPOINTS = Geometry(), MaskGeometry(), KeypointGeometry()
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
