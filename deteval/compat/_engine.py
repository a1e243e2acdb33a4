"""Run deteval's matcher on the annotations that one `COCOeval.evaluate` would score.

Images and classes are numbered by their position in `params`, which also decides ties.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, repeat
from numbers import Integral
from operator import is_
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from deteval._data import Classes, Detections, GroundTruth, Images, Origin
from deteval._data.id_tables import look_up
from deteval._data.outcomes import Outcomes
from deteval._data.shapes.boxes import box_areas
from deteval._detection.matching.matcher import match_joined
from deteval._detection.matching.table import MatchTable, finds_id_zero
from deteval._detection.validation import validate
from deteval._io.formats.coco import _dicts, _scan
from deteval._io.formats.coco.records import NUMPY_FLOATS
from deteval._io.formats.coco.shapes import Columns
from deteval._utils.arrays import BoolArray, FloatArray, is_missing
from deteval._utils.errors import Finding
from deteval._utils.text import pluralize
from deteval.compat._geometries import (
    BOXES,
    DOUBLES,
    GEOMETRIES,
    KEYPOINTS,
    MASKS,
    BoxReader,
    ColumnKinds,
    Dicts,
    Fields,
    box_column,
    columns_of,
    measure_masks,
    positions_in,
    python_ints,
)
from deteval.compat._lazy_annotations import LazyAnnotations
from deteval.compat._reference import (
    INPUT_ERRORS,
    FallbackRequired,
    fall_back_on_error,
    is_inherited,
    require,
)
from deteval.compat.coco import lazy_annotations_of
from deteval.curves._classes import coco_arrays
from deteval.protocols import Protocol

Kind = TypeVar("Kind", GroundTruth, Detections)

_FLAG_TYPES = {*NUMPY_FLOATS, bool, np.bool_, np.uint8}


class ParamAxes(NamedTuple):
    """The entries of `params` by which `accumulate` indexes `evalImgs`."""

    images: list[Any]
    classes: list[Any]
    areas: list[list[Any]]
    max_dets: list[Any]
    n_thresholds: int

    @classmethod
    def of(cls, params: Any) -> ParamAxes:
        require(params.useCats in (0, 1), "useCats is neither 0 nor 1")
        return cls(
            list(params.imgIds),
            list(params.catIds) if params.useCats else [-1],
            [list(bounds) for bounds in params.areaRng],
            list(params.maxDets),
            len(params.iouThrs),
        )


@dataclass(frozen=True, eq=False)
class EngineMatches:
    """The matches of one evaluation. Nothing here refers to an object that a user can edit."""

    axes: ParamAxes
    table: MatchTable
    threshold_indices: list[int]  # into the table, per entry of `iouThrs`, which may have repeats
    object_ids: NDArray[np.int64]
    detection_ids: NDArray[np.int64]
    # The matches of detections with an id below 1. pycocotools does not record that their objects
    # are taken, and the engine cannot reproduce that.
    n_unrecorded: int
    findings: list[Finding]

    @classmethod
    def of(cls, coco_gt: Any, coco_dt: Any, params: Any) -> EngineMatches:
        require(params.iouType in GEOMETRIES, "the iouType is unknown")
        geometry = GEOMETRIES[params.iouType]
        axes, protocol = ParamAxes.of(params), _protocol(params, geometry)
        require(len(params.imgIds) and len(params.catIds), "params lists no image or no class")
        params = copy.copy(params)
        params.imgIds, params.catIds = python_ints(params.imgIds), python_ints(params.catIds)
        truth, object_ids, gt_findings = _to_columns(coco_gt, GroundTruth, params, geometry)
        detections, detection_ids, dt_findings = _to_columns(coco_dt, Detections, params, geometry)
        valid_truth, valid_detections, repairs = validate(truth, detections, protocol)
        require(not repairs, "a shape needs repair")
        require(np.isfinite(detections.areas()).all(), "a detection's area is not finite")
        geometry.check_truth(truth)
        table = match_joined(valid_truth, valid_detections, protocol)
        indices = [protocol.iou_thresholds.index(float(iou)) for iou in params.iouThrs]
        taken = table.outcomes.matched.any(axis=(0, 1)) & ~table.truth.crowd[table.pairs.object]
        n_unrecorded = int((detection_ids[table.ranked[table.pairs.position[taken]]] < 1).sum())
        findings = [*gt_findings, *dt_findings, *_quirk_warnings(table, object_ids, n_unrecorded)]
        return cls(axes, table, indices, object_ids, detection_ids, n_unrecorded, findings)

    def arrays(self, recalls: FloatArray) -> dict[str, FloatArray]:
        """Return `precision`, `recall` and `scores`, with -1 where a class has no objects."""
        outcomes = self._outcomes()
        arrays = coco_arrays(outcomes, self.axes.max_dets, recalls)._asdict()
        for values in arrays.values():
            values[..., outcomes.n_objects.T == 0, :] = -1
        if len(self.threshold_indices) > outcomes.n_thresholds:
            return {name: values[self.threshold_indices] for name, values in arrays.items()}
        return arrays

    def _outcomes(self) -> Outcomes:
        """Drop the matches to object id 0, because pycocotools reads that id as no match."""
        outcomes = self.table.outcomes
        if self.object_ids.all():
            return outcomes
        lost = outcomes.true_positive * (self.object_ids[self.table.pairs.object] == 0)
        return replace(
            outcomes, true_positive=outcomes.true_positive & ~lost, matched=outcomes.matched & ~lost
        )


def _protocol(params: Any, geometry: BoxReader) -> Protocol:
    thresholds = np.asarray(params.iouThrs)
    require(thresholds.ndim == 1 and thresholds.dtype.kind in "fi", "iouThrs is not numeric")
    require(thresholds.itemsize == 8 or thresholds.max() < 1, "iouThrs has 1 in single precision")
    require(
        all(isinstance(limit, Integral) for limit in params.maxDets), "maxDets has a non-integer"
    )
    require(all(np.asarray(pair).dtype.kind in "fi" for pair in params.areaRng), "odd areaRng")
    require(params.maxDets, "maxDets is empty")
    ranges: Any = [(number, *bounds) for number, bounds in enumerate(params.areaRng)]
    return Protocol(
        iou_type=params.iouType,
        iou_thresholds=tuple(thresholds),
        max_dets=tuple(params.maxDets),
        area_ranges=ranges,
        class_agnostic=not params.useCats,
        sigmas=geometry.sigmas(params),
    )


def _quirk_warnings(table: MatchTable, ids: NDArray[np.int64], n_unrecorded: int) -> list[Finding]:
    """Warn of each quirk of pycocotools that affects these scores."""
    findings = []
    if finds_id_zero(table, ids):
        message = (
            "The annotation with id 0 was found. As in pycocotools, it counts as missed and its "
            "detection as false. Number the annotations from 1."
        )
        findings.append(Finding("annotation-id-zero", message, 1))
    if count := int((table.truth.ignore & table.counted.any(axis=0)).sum()):
        message = (
            f"`ignore` is set on {pluralize(count, 'object')}. As in pycocotools, it has no "
            "effect. To leave them out, mark them `iscrowd`."
        )
        findings.append(Finding("ignore-flag", message, count))
    if n_unrecorded:
        message = (
            f"Detections with an id below 1 made {pluralize(n_unrecorded, 'match', 'matches')}. "
            "As in pycocotools, their objects can be found again. Number detections from 1."
        )
        findings.append(Finding("detection-id-zero", message, n_unrecorded))
    return findings


def _to_columns(
    coco: Any, kind: type[Kind], params: Any, geometry: BoxReader
) -> tuple[Kind, NDArray[np.int64], list[Finding]]:
    """Return the rows of a `COCO` object that `params` selects, their ids, and any warnings."""
    fields, findings = _read_fields(coco, kind is GroundTruth, params, geometry)
    ids, image, label = fields.pop("ids"), fields.pop("image"), fields.pop("label")
    sizes, image_indices = geometry.image_sizes(coco, params, image), range(len(params.imgIds))
    all_selected = min(image.min(initial=0), label.min(initial=0)) >= 0
    rows = kind(
        images=Images(tuple(image_indices), tuple(map(sizes.get, image_indices, repeat({})))),
        classes=Classes.of(range(len(params.catIds))),
        origin=Origin(f"{kind.noun}s"),
        # Rows that `params` does not select have index 0 until they are dropped below.
        image=image if all_selected else image.clip(0),
        label=label if all_selected else label.clip(0),
        **fields,
    )
    if not (params.useCats and all_selected):
        selected = np.flatnonzero((image >= 0) & (label >= 0))
        if not params.useCats:  # pycocotools pools the rows class by class, which decides ties
            selected = selected[np.argsort(label[selected], kind="stable")]
        rows, ids = rows.take(selected), ids[selected]
    return rows, ids, findings


def _read_fields(
    coco: Any, is_truth: bool, params: Any, geometry: BoxReader
) -> tuple[Fields, list[Finding]]:
    """Read the scanned columns if they can be used, and otherwise the annotation dicts."""
    filters_as_usual = is_inherited(coco, "getAnnIds", "loadAnns")
    if filters_as_usual and (lazy := lazy_annotations_of(coco)) is not None:
        with fall_back_on_error("reading"):
            if isinstance(lazy, LazyAnnotations):
                return _from_columns(lazy, is_truth, params, geometry), []
            return _from_list(lazy, is_truth, params, geometry), []
    if filters_as_usual:
        with suppress(FallbackRequired, *INPUT_ERRORS):
            return _from_index(coco, is_truth, params, geometry), []
    filters = {"imgIds": params.imgIds}
    if params.useCats:  # a set, because pycocotools searches it once per annotation
        filters["catIds"] = set(params.catIds) if filters_as_usual else params.catIds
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


def _from_columns(
    lazy: LazyAnnotations, is_truth: bool, params: Any, geometry: BoxReader
) -> Fields:
    require(lazy.are_results != is_truth, "results are given as ground truth, or the reverse")
    scanned, columns = lazy.scanned, lazy.scanned.records.columns
    boxes = lazy.boxes if geometry.uses_boxes else np.zeros((len(lazy.area), 4))
    fields: Fields = {"boxes": boxes, "stated_area": lazy.area, "shapes": scanned.shapes(geometry)}
    for name, key, listed in _id_columns(params):
        distinct, index = scanned.ids(key)
        fields[name] = look_up(positions_in(listed, distinct), index)
    if not is_truth:
        return fields | {"ids": np.arange(1, len(lazy.area) + 1), "score": columns["score"]}
    ids, flags = columns["id"], columns["flags"]
    require(not is_missing(lazy.area).any(), "an annotation has no area")
    require(np.diff(np.sort(ids)).all(), "annotations share an id")
    require(np.isfinite(boxes).all(), "a bbox is not finite")
    require((flags & _scan.HAS_CROWD).all(), "an annotation has no iscrowd")
    return fields | {"ids": ids} | _flags(flags & _scan.CROWD != 0, flags & _scan.IGNORE != 0)


def _from_index(coco: Any, is_truth: bool, params: Any, geometry: BoxReader) -> Fields:
    """Read all annotations of the selected images, if `loadAnns` would give the same for their ids.

    That spares the passes over the dicts that `getAnnIds` and `loadAnns` make.
    """
    annotations = list(chain.from_iterable(map(coco.imgToAnns.get, params.imgIds, repeat(()))))
    fields = _from_dicts(annotations, is_truth, params, geometry)
    ids = fields["ids"]
    require(all(map(is_, map(coco.anns.get, ids.tolist()), annotations)), "an id was edited")
    require(np.diff(np.sort(ids)).all() and (fields["image"] >= 0).all(), "annotations share ids")
    return fields


def _from_dicts(annotations: list[Any], is_truth: bool, params: Any, geometry: BoxReader) -> Fields:
    kinds = geometry.dict_columns(is_truth)
    kinds |= {"id": _dicts.Integers(), "area": _dicts.Numbers({*NUMPY_FLOATS, np.uint32})}
    if is_truth:
        kinds["iscrowd"] = _dicts.Numbers(_FLAG_TYPES)
    keys = set[Any]() if is_truth else None
    fields, columns = _copied(annotations, kinds, is_truth, params, keys)
    fields |= {"ids": columns["id"], "stated_area": columns["area"]}
    fields["shapes"] = geometry.shapes(columns)
    if not is_truth:
        return fields
    crowd = columns["iscrowd"]
    require(((crowd == 0) | (crowd == 1)).all(), "an iscrowd is neither 0 nor 1")
    # With `_ignore` present, `ignore` was written by an earlier run of pycocotools, not the user.
    ignore = np.zeros(len(annotations), bool)
    if keys and "ignore" in keys:
        ignore[:] = [
            bool(record.get("ignore")) and "_ignore" not in record for record in annotations
        ]
    return fields | _flags(crowd == 1, ignore)


def _copied(
    records: Dicts, kinds: ColumnKinds, is_truth: bool, params: Any, keys: set[Any] | None = None
) -> tuple[Fields, Columns]:
    """Return the images, classes, boxes and scores of records, and the columns of `kinds`."""
    scores: ColumnKinds = {} if is_truth else {"score": _dicts.Numbers(NUMPY_FLOATS)}
    listed = {key: ids for _, key, ids in _id_columns(params)}
    columns = columns_of(records, kinds | scores, listed, keys)
    fields = {name: columns[key] for name, key, _ in _id_columns(params)}
    fields["boxes"] = columns["bbox"] if "bbox" in kinds else np.zeros((len(records), 4))
    return fields | {key: columns[key] for key in scores}, columns


def _flags(crowd: BoolArray, ignore: BoolArray) -> Fields:
    return {"crowd": crowd, "ignore": ignore, "difficult": np.zeros(len(crowd), bool)}


def _id_columns(params: Any) -> list[tuple[str, str, Sequence[Any]]]:
    """Return the engine's column, the COCO field and the ids in `params`, of images and classes."""
    return [("image", "image_id", params.imgIds), ("label", "category_id", params.catIds)]


def _from_list(records: Dicts, is_truth: bool, params: Any, geometry: BoxReader) -> Fields:
    """Read results that `loadRes` has not completed yet, with the ids and areas it would add."""
    require(not is_truth, "results are given as ground truth")
    first, kinds = records[0], geometry.dict_columns(is_truth)
    is_sized_by_mask = "bbox" not in first and "segmentation" in first
    if "bbox" in first:
        kinds |= box_column(DOUBLES)  # their precision would be that of the area
    elif is_sized_by_mask:
        require(geometry is not BOXES, "boxes are scored, and the first result has none")
        kinds |= MASKS.dict_columns(is_truth)
    else:
        require(geometry is KEYPOINTS, "the results have only keypoints")
    fields, columns = _copied(records, kinds, is_truth, params)
    shapes = geometry.shapes(columns)
    if is_sized_by_mask:
        area = measure_masks(shapes if geometry is MASKS else MASKS.shapes(columns))[0]
    else:
        with np.errstate(invalid="ignore", over="ignore"):
            area = box_areas(fields["boxes"] if "bbox" in first or not shapes else shapes.bounds())
    return fields | {"shapes": shapes, "stated_area": area, "ids": np.arange(1, len(records) + 1)}
