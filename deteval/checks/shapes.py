"""Turns the shapes that were read into those that a geometry compares."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

import numpy as np

from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray, OffsetArray, is_missing, offsets_of
from deteval.checks.shape_faults import (
    require_boxes,
    require_coordinates,
    require_equal_sizes,
    require_finite_keypoints,
    require_size_limit,
    require_sound_masks,
)
from deteval.data.annotations import Annotations, Detections, GroundTruth
from deteval.errors import InputError, pluralize
from deteval.findings import Finding
from deteval.protocols import Protocol
from deteval.shapes.base import Shapes
from deteval.shapes.boxes import box_areas
from deteval.shapes.keypoints import Keypoints
from deteval.shapes.masks import MAX_SIDE, Masks, Segmentations
from deteval.shapes.polygons import Polygons

Side = TypeVar("Side", GroundTruth, Detections)


def prepare_shapes(
    truth: GroundTruth, detections: Detections, protocol: Protocol
) -> tuple[GroundTruth, Detections, list[Finding]]:
    """Joined sides with the shapes of the protocol's geometry, and the boxes and areas that
    follow from them. Each repair is stated in a finding."""
    iou_type = protocol.iou_type
    if truth.normalised and (iou_type in ("segm", "keypoints") or _uses_gaussians(protocol)):
        raise InputError(
            f"{truth.origin.name} has normalised coordinates, and this overlap is measured in "
            "pixels. Pass --images or --image-sizes.",
            "unknown-image-size",
        )
    prepared = parallel.run_both(
        lambda: _prepare(truth, protocol), lambda: _prepare(detections, protocol)
    )
    (truth, truth_findings), (detections, findings) = prepared
    if iou_type == "segm":
        require_equal_sizes(truth, detections)
    if iou_type == "keypoints":
        truth, detections = _with_equal_counts(truth, detections)
    return truth, detections, truth_findings + findings


def _uses_gaussians(protocol: Protocol) -> bool:
    return protocol.iou_type == "obb" and protocol.obb_overlap == "probiou"


def _note(rows: Annotations, flagged: BoolArray, code: str, repair: str) -> list[Finding]:
    if not flagged.any():
        return []
    count = int(flagged.sum())
    message = (
        f"{rows.place(int(flagged.argmax()))}: {repair} ({pluralize(count, rows.noun)} in all)."
    )
    return [Finding(code, message, count)]


def _prepare(rows: Side, protocol: Protocol) -> tuple[Side, list[Finding]]:
    boxless = is_missing(rows.boxes[:, 0])
    findings: list[Finding] = []
    shapes: Shapes
    if protocol.iou_type == "keypoints" or isinstance(rows.shapes, Keypoints):
        shapes, areas = _keypoints(rows, protocol), None
    elif protocol.iou_type == "obb":
        shapes, findings = _polygons(rows)
        areas = shapes.areas()
    elif protocol.iou_type == "segm":
        shapes, findings = _masks(rows)
        areas = shapes.areas()
    elif rows.shapes is None or not boxless.any():
        return _with_areas(rows, None), []
    else:
        outlines = _segmentations(rows)
        require_sound_masks(rows, outlines.masks)
        is_mask = outlines.masks.sizes.any(axis=1)
        shapes, areas = outlines, outlines.masks.areas() if is_mask.all() else None
        boxless = boxless & (is_mask | outlines.polygons.drawn())
    scales = protocol.iou_type == "keypoints" and protocol.keypoint_scale == "area"
    if scales and isinstance(rows, GroundTruth):
        repair = "there is no area, which scales the keypoint similarity, so its box's was used. "
        repair += "That scores higher than COCO's areas of outlines. Give the areas, or pass "
        repair += "--rule keypoint_scale=box to take 0.53 of each box"
        findings += _note(rows, is_missing(rows.area), "area-from-box", repair)
    if protocol.iou_type == "bbox":
        own = "keypoints" if isinstance(shapes, Keypoints) else "segm"
        repair = "there is no bbox, so the box round its shape was scored. For the "
        repair += f"shapes themselves, pass --iou-type {own}"
        findings += _note(rows, boxless, "box-from-shape", repair)
    if boxless.any():
        boxes = (
            shapes.bounds()
            if boxless.all()
            else np.where(boxless[:, None], shapes.bounds(), rows.boxes)
        )
        rows = replace(rows, boxes=boxes)
    # As in pycocotools, results that come with boxes are sized by their boxes.
    by_shape = boxless.any() or protocol.detection_area == "shape" or protocol.iou_type == "obb"
    if rows.area is None and not by_shape:
        areas = None
    return _with_areas(replace(rows, shapes=shapes), areas), findings


def _with_areas(rows: Side, areas: FloatArray | None) -> Side:
    """Areas that the source gave stay; the rest come from `areas`, or else from the boxes."""
    if rows.area is None:
        return rows if areas is None else replace(rows, area=areas)
    if not (absent := is_missing(rows.area)).any():
        return rows
    derived = box_areas(rows.boxes) if areas is None else areas
    return replace(rows, area=np.where(absent, derived, rows.area))


def _segmentations(rows: Annotations) -> Segmentations:
    shapes, zeros = rows.shapes, np.zeros(len(rows), np.int64)
    if not isinstance(shapes, Segmentations):
        no_polygons = Polygons(np.empty((0, 2)), offsets_of(zeros[:0]), offsets_of(zeros))
        no_masks = Masks.from_text(b"", zeros, np.zeros((len(rows), 2), np.int64))
        shapes = Segmentations(
            shapes if isinstance(shapes, Polygons) else no_polygons,
            shapes if isinstance(shapes, Masks) else no_masks,
        )
    require_coordinates(rows, shapes.polygons)
    return shapes


def _with_boxes_for(rows: Annotations, polygons: Polygons, blank: BoolArray) -> Polygons:
    """The polygons, with their boxes in place of the `blank` rows."""
    if not blank.any():
        return polygons
    require_boxes(rows, blank)
    owners = np.flatnonzero(blank)
    boxes = Polygons.from_boxes(rows.boxes[owners])
    require_coordinates(rows, boxes, owners)
    order = np.arange(len(rows))
    order[owners] = len(rows) + np.arange(len(owners))
    return Polygons.concatenate([polygons, boxes]).take(order)


def _polygons(rows: Annotations) -> tuple[Polygons, list[Finding]]:
    outlines = _segmentations(rows)
    blank = ~outlines.polygons.drawn()
    polygons = _with_boxes_for(rows, outlines.polygons, blank)
    crossed = "the outline crosses itself, and was taken as all that it encloses"
    return polygons, [
        *_note(rows, blank, "shape-from-box", "there is no polygon, so the upright box was used"),
        *_note(rows, polygons.regions.repaired, "polygon-repaired", crossed),
    ]


def _masks(rows: Annotations) -> tuple[Masks, list[Finding]]:
    outlines = _segmentations(rows)
    masks, findings = outlines.masks, []
    undrawn = (masks.sizes[:, 0] == 0) & (masks.sizes[:, 1] == 0) & (masks.starts == masks.stops)
    if undrawn.any():
        blank = undrawn & ~outlines.polygons.drawn()
        if isinstance(rows, GroundTruth) and blank.all():
            raise InputError(
                f"{rows.origin.name} has no masks or polygons. For boxes, use --iou-type bbox.",
                "missing-shape",
            )
        repair = "there is no mask or polygon of three points, so the whole box was used"
        findings = _note(rows, blank, "shape-from-box", repair)
        polygons = _with_boxes_for(rows, outlines.polygons, blank)
        sizes = _image_sizes(rows, undrawn)
        drawn = Masks.from_polygons(polygons, sizes * undrawn[:, None])
        masks = drawn.replaced(np.flatnonzero(~undrawn), masks.take(np.flatnonzero(~undrawn)))
    require_sound_masks(rows, masks)
    return masks, findings


def _image_sizes(rows: Annotations, needed: BoolArray) -> OffsetArray:
    """Height and width for each row; 1 by 1 on an unknown image, which other checks report."""
    sizes = rows.images.sizes[:, ::-1].copy()
    if rows.images.declared is not None:
        sizes[~rows.images.declared] = 1
    if (sizeless := needed & np.isnan(sizes.sum(axis=1))[rows.image]).any():
        raise InputError(
            f"{rows.place(int(sizeless.argmax()))}: drawing its polygon as a mask needs the "
            "image's width and height. Give them in the ground truth, or pass --images or "
            "--image-sizes.",
            "unknown-image-size",
        )
    whole = np.nan_to_num(sizes).clip(0, 2 * MAX_SIDE).round().astype(np.int64)[rows.image]
    require_size_limit(rows, whole * needed[:, None])
    return whole


def _keypoints(rows: Annotations, protocol: Protocol) -> Keypoints:
    if protocol.iou_type in ("segm", "obb"):
        raise InputError(
            f"{rows.origin.name} has keypoints, not outlines. Use --iou-type keypoints.",
            "missing-shape",
        )
    if not len(rows):
        return rows.shapes if isinstance(rows.shapes, Keypoints) else Keypoints.from_user([])
    if not isinstance(rows.shapes, Keypoints) or not rows.shapes.per_row:
        raise InputError(
            f"{rows.origin.name} has no keypoints. For boxes, use --iou-type bbox.", "missing-shape"
        )
    require_finite_keypoints(rows, rows.shapes)
    return rows.shapes


def _with_equal_counts(
    truth: GroundTruth, detections: Detections
) -> tuple[GroundTruth, Detections]:
    assert isinstance(truth.shapes, Keypoints)
    assert isinstance(detections.shapes, Keypoints)
    wanted, found = truth.shapes.per_row, detections.shapes.per_row
    if not len(truth):
        return replace(truth, shapes=Keypoints.of(np.empty((0, found, 3)))), detections
    if len(detections) and found != wanted:
        raise InputError(
            f"{detections.place(0)}: there are {found} keypoints, but the ground truth has "
            f"{wanted} an object. Use one skeleton on both sides.",
            "keypoint-count",
        )
    return truth, detections
