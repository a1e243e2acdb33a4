"""Convert the annotations that pycocotools would score to the engine's columns.

Images and classes are numbered by their position in `params`, which also decides ties.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import repeat
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from deteval._data import Classes, Detections, GroundTruth, Images, Origin
from deteval._data.shapes.boxes import box_areas
from deteval._io.formats.coco import _scan
from deteval._utils.arrays import BoolArray, is_missing
from deteval._utils.errors import Finding
from deteval._utils.text import pluralize
from deteval.compat._geometries import (
    BOXES,
    KEYPOINTS,
    MASKS,
    NUMBERS,
    Fields,
    Geometry,
    column_of,
    ids_of,
    measure_masks,
    position_by_id,
    positions_of,
    python_ints,
    result_columns,
)
from deteval.compat._lazy_annotations import LazyAnnotations
from deteval.compat._reference import fall_back_on_error, is_inherited, require
from deteval.compat.coco import lazy_annotations_of

Kind = TypeVar("Kind", GroundTruth, Detections)

_FLAG_TYPES = {*NUMBERS, bool, np.bool_, np.uint8}


def to_columns(
    coco: Any, kind: type[Kind], params: Any, geometry: Geometry
) -> tuple[Kind, NDArray[np.int64], list[Finding]]:
    """Return the rows of a `COCO` object that `params` selects, their ids, and any warnings."""
    fields, findings = _read_fields(coco, kind is GroundTruth, params, geometry)
    ids, image, label = fields.pop("ids"), fields.pop("image"), fields.pop("label")
    sizes, image_indices = geometry.image_sizes(coco, params, image), range(len(params.imgIds))
    rows = kind(
        images=Images(tuple(image_indices), tuple(map(sizes.get, image_indices, repeat({})))),
        classes=Classes.of(range(len(params.catIds))),
        origin=Origin(f"{kind.noun}s"),
        # Rows that `params` does not select have index 0 until they are dropped below.
        image=image.clip(0),
        label=label.clip(0),
        **fields,
    )
    is_selected = (image >= 0) & (label >= 0)
    if not (params.useCats and is_selected.all()):
        selected = np.flatnonzero(is_selected)
        if not params.useCats:  # pycocotools pools the rows class by class, which decides ties
            selected = selected[np.argsort(label[selected], kind="stable")]
        rows, ids = rows.take(selected), ids[selected]
    return rows, ids, findings


def _read_fields(
    coco: Any, is_truth: bool, params: Any, geometry: Geometry
) -> tuple[Fields, list[Finding]]:
    """Read the scanned columns if they can be used, and otherwise the annotation dicts."""
    filters_as_usual = is_inherited(coco, "getAnnIds", "loadAnns")
    if filters_as_usual and (lazy := lazy_annotations_of(coco)):
        with fall_back_on_error("reading"):
            if isinstance(lazy, list):
                return _from_list(lazy, is_truth, params, geometry), []
            return _from_columns(lazy, is_truth, params, geometry), []
    filters = {"imgIds": params.imgIds}
    if params.useCats:  # a set, because pycocotools searches it once per annotation
        filters["catIds"] = set(python_ints(params.catIds)) if filters_as_usual else params.catIds
    ids = coco.getAnnIds(**filters)
    fields = _from_dicts(coco.loadAnns(ids), is_truth, params, geometry)
    # An annotation of an unselected image can pass the filter only by sharing its id with another.
    count = len(ids) - len(set(ids)) or int((fields["image"] < 0).sum())
    message = (
        f"Annotations share ids ({pluralize(count, 'repeat')}). As in pycocotools, the last with "
        "each id is scored in place of the others. Give each its own id."
    )
    finding = Finding("duplicate-annotation-id", message, count, tolerated=True)
    return fields, [finding] if count else []


def _from_columns(lazy: LazyAnnotations, is_truth: bool, params: Any, geometry: Geometry) -> Fields:
    require(lazy.are_results != is_truth, "results are given as ground truth, or the reverse")
    scanned, columns = lazy.scanned, lazy.scanned.records.columns
    boxes = lazy.boxes if geometry.uses_boxes else np.zeros((len(lazy.area), 4))
    fields: Fields = {"boxes": boxes, "stated_area": lazy.area, "shapes": scanned.shapes(geometry)}
    for name, key, listed in _id_columns(params):
        distinct, index = scanned.ids(key)
        positions = map(position_by_id(listed).get, distinct, repeat(-1))
        fields[name] = np.fromiter(positions, np.int32, len(distinct)).take(index)
    if not is_truth:
        return fields | {"ids": np.arange(1, len(lazy.area) + 1), "score": columns["score"]}
    ids, flags = columns["id"], columns["flags"]
    require(not is_missing(lazy.area).any(), "an annotation has no area")
    require(np.diff(np.sort(ids)).all(), "annotations share an id")
    require(np.isfinite(boxes).all(), "a bbox is not finite")
    require(lazy.all_have_iscrowd, "an annotation has no iscrowd")
    return fields | {"ids": ids} | _flags(flags & _scan.CROWD != 0, flags & _scan.IGNORE != 0)


def _from_dicts(annotations: list[Any], is_truth: bool, params: Any, geometry: Geometry) -> Fields:
    fields = geometry.from_dicts(annotations, is_truth, params)
    fields["ids"] = ids_of(annotations)
    fields["stated_area"] = column_of(annotations, "area", {*NUMBERS, np.uint32})
    for name, key, listed in _id_columns(params):
        fields[name] = positions_of(annotations, key, listed)
    if not is_truth:
        return fields | {"score": column_of(annotations, "score", NUMBERS)}
    crowd = column_of(annotations, "iscrowd", _FLAG_TYPES)
    require(((crowd == 0) | (crowd == 1)).all(), "an iscrowd is neither 0 nor 1")
    # With `_ignore` present, `ignore` was written by an earlier run of pycocotools, not the user.
    ignore = [bool(record.get("ignore")) and "_ignore" not in record for record in annotations]
    return fields | _flags(crowd == 1, np.array(ignore, bool))


def _flags(crowd: BoolArray, ignore: BoolArray) -> Fields:
    return {"crowd": crowd, "ignore": ignore, "difficult": np.zeros(len(crowd), bool)}


def _id_columns(params: Any) -> list[tuple[str, str, Sequence[Any]]]:
    """For images and classes: the engine's column, the COCO field, and the ids in `params`."""
    return [("image", "image_id", params.imgIds), ("label", "category_id", params.catIds)]


def _from_list(records: list[Any], is_truth: bool, params: Any, geometry: Geometry) -> Fields:
    """Results that are not completed yet, with the ids, areas and boxes that they would get."""
    require(not is_truth, "results are given as ground truth")
    first = records[0]
    fields = result_columns(records, params, with_boxes="bbox" in first)
    shaped = {} if geometry is BOXES else geometry.from_dicts(records, False, params)
    if "bbox" in first:
        with np.errstate(invalid="ignore", over="ignore"):
            area = box_areas(fields["boxes"])
    elif "segmentation" in first:
        require(geometry is not BOXES, "boxes are scored, and the first result has none")
        masks = shaped if geometry is MASKS else MASKS.from_dicts(records, False, params)
        area = measure_masks(masks["shapes"])[0]
    else:
        require(geometry is KEYPOINTS, "the results have only keypoints")
        area = box_areas(shaped["shapes"].bounds())
    return fields | shaped | {"stated_area": area, "ids": np.arange(1, len(records) + 1)}
