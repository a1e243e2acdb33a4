"""Read the fields of COCO annotations as columns, for boxes, masks and keypoints.

Only input that the engine and pycocotools read alike is accepted. For anything else an error is
raised, and the evaluation falls back to pycocotools.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import repeat
from numbers import Integral
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data import GroundTruth, encode_ids
from deteval._data.id_tables import look_up
from deteval._data.shapes.base import Shapes
from deteval._data.shapes.masks import Masks, Segmentations
from deteval._io.formats.coco import _dicts, _scan
from deteval._io.formats.coco.records import NUMPY_FLOATS
from deteval._io.formats.coco.shapes import Columns, keypoints_of, segmentations_of
from deteval._utils.arrays import FloatArray, IndexArray, is_missing
from deteval.compat._reference import FallbackRequired, is_inherited, require

# The types of numbers, besides Python's and NumPy's usual integers and Python's floats.
DOUBLES = frozenset({np.float64})
_ARRAYS = frozenset({np.ndarray})  # what pycocotools takes in place of a list
Fields = dict[str, Any]  # keywords of `GroundTruth` or `Detections`
Dicts = list[Any] | NDArray[np.object_]
ColumnKinds = dict[str, _dicts.Column]  # empty columns, by the key of their field


def values_of(annotations: Dicts, key: str) -> list[Any]:
    return list(map(itemgetter(key), annotations))


def columns_of(
    annotations: Dicts,
    kinds: ColumnKinds,
    listed: dict[str, Sequence[Any]],
    keys: set[Any] | None = None,
) -> Columns:
    """Read fields that every annotation must have, in one pass.

    For each key of `listed`, the column has the position of the annotation's id there, or -1.
    The keys of all annotations are added to `keys`.
    """
    ids = {key: _dicts.Integers() for key in listed}
    _dicts.copy_fields(annotations, {**kinds, **ids}, keys)
    columns: Columns = {}
    for key, column in kinds.items():
        require(column.is_regular and not column.has_blanks, f"{key} is missing or unusual")
        columns |= column.arrays(key)
    for key, column in ids.items():
        if column.is_regular and not column.has_blanks:
            distinct, index = encode_ids(column.arrays(key)[key], key)
            columns[key] = look_up(positions_in(listed[key], distinct), index)
        else:
            columns[key] = positions_in(listed[key], values_of(annotations, key))
    return columns


def box_column(types: frozenset[Any]) -> ColumnKinds:
    return {"bbox": _dicts.Boxes(types, _ARRAYS)}


def positions_in(listed: Sequence[Any], ids: Iterable[Any]) -> IndexArray:
    """Return the position in `listed` of each id, or -1 if it is absent."""
    position = dict(zip(listed, range(len(listed)), strict=True))
    require(len(position) == len(listed), "params lists an id twice")
    return np.fromiter(map(position.get, ids, repeat(-1)), np.int32)


def python_ints(ids: Iterable[Any]) -> list[Any]:
    """Replace NumPy's integers with Python's, which compare far more quickly."""
    return [int(value) if type(value) is np.int64 else value for value in ids]


class BoxReader:
    """Reads the annotations of one `iouType`. Subclasses read masks and keypoints."""

    scan_fields = 0  # the fields that the scanner must read besides the box
    uses_boxes = True
    headline_max_dets = 100  # the entry of `maxDets` at which pycocotools takes `stats[0]`

    def dict_columns(self, is_truth: bool) -> ColumnKinds:
        """Return the columns to fill from annotations in memory."""
        return box_column(NUMPY_FLOATS)

    def shapes(self, columns: Columns) -> Shapes | None:
        """Return the shapes in columns that were scanned or filled from annotations."""
        return None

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

    def dict_columns(self, is_truth: bool) -> ColumnKinds:
        return {"segmentation": _dicts.Outlines(NUMPY_FLOATS)}

    def shapes(self, columns: Columns) -> Shapes:
        require((columns["outline"] != _scan.NO_OUTLINE).all(), "a record has no segmentation")
        is_polygon = (columns["outline"] == _scan.POLYGONS).repeat(columns["n_rings"])
        lengths = columns["ring_lengths"][is_polygon]
        require((lengths >= 6).all(), "a polygon has under three corners")
        return segmentations_of(columns, str)

    def image_sizes(self, coco: Any, params: Any, image: IndexArray) -> dict[int, Fields]:
        # `annToRLE` takes the size from the `COCO` object that holds the annotation.
        require(is_inherited(coco, "annToRLE"), "annToRLE is overridden")
        sizes, ids, entries = {}, params.imgIds, coco.imgs
        for index in np.flatnonzero(np.bincount(image[image >= 0])).tolist():
            entry = entries[ids[index]]
            sizes[index] = {"width": entry["width"], "height": entry["height"]}
        types = {type(side) for size in sizes.values() for side in size.values()}
        require(all(issubclass(kind, Integral) for kind in types), "odd image size")
        return sizes


class KeypointReader(BoxReader):
    scan_fields = _scan.KEYPOINTS
    headline_max_dets = 20

    def dict_columns(self, is_truth: bool) -> ColumnKinds:
        # pycocotools computes OKS in the precision of its input, so only doubles are accepted.
        poses: ColumnKinds = {"keypoints": _dicts.Poses(DOUBLES, _ARRAYS, is_truth)}
        if not is_truth:
            return poses
        return poses | box_column(DOUBLES) | {"num_keypoints": _dicts.Numbers(NUMPY_FLOATS)}

    def shapes(self, columns: Columns) -> Shapes:
        is_truth = "score" not in columns
        require(columns["n_keypoints"].all(), "a record has no keypoints")
        require(not (is_truth and is_missing(columns["num_keypoints"]).any()), "no num_keypoints")
        return keypoints_of(columns, str, may_be_absent=is_truth)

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
