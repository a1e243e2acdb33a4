"""Fields of annotation dicts as columns. Only what pycocotools would read alike is accepted."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data.shapes.masks import Masks
from deteval._data.shapes.polygons import Polygons
from deteval._utils.arrays import FloatArray, IndexArray, offsets_of
from deteval.compat import _dicts
from deteval.compat._reference import require

INTEGERS = {int, np.int64, np.int32}
DOUBLES = {*INTEGERS, float, np.float64}
NUMBERS = {*DOUBLES, np.float32, np.float16}
_RECORDS_IN_CACHE = 512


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
        some = records[rows := slice(start, start + _RECORDS_IN_CACHE)]
        if with_boxes:  # their precision would be that of the area
            _dicts.copy_rows(some, "bbox", DOUBLES, (np.ndarray,), boxes[rows])
        _dicts.look_up(some, "image_id", images, image[rows])
        _dicts.look_up(some, "category_id", classes, label[rows])
        _dicts.copy_numbers(some, "score", NUMBERS, score[rows])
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
    n_rings, lengths = (np.fromiter(map(len, one), np.int64, len(one)) for one in (outlines, rings))
    require(n_rings.all(), "a record has no segmentation")
    require((lengths >= 6).all(), "a polygon has under three corners")
    require(not (lengths % 2).any(), "a polygon has an x without its y")
    numbers = [{"polygon": list(chain.from_iterable(rings))}]
    points = matrix_of(numbers, "polygon", int(lengths.sum()), NUMBERS).reshape(-1, 2)
    return Polygons(points, offsets_of(lengths // 2), offsets_of(n_rings))
