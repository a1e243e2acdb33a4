"""Upright boxes, compared by IoU."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth, Rows
from deteval._data.geometry.base import (
    TOUCHING,
    Drawing,
    Geometry,
    Overlap,
    OverlapRules,
    crowd_flags,
    repaired,
    with_shapes,
)
from deteval._data.shapes.boxes import single_precision_iou
from deteval._utils.arrays import FloatArray, IndexArray, is_missing
from deteval._utils.errors import Finding, suggest

_ROUNDING = 1e-2  # far more than single precision can move the overlap of real boxes


class BoxGeometry(Geometry):
    noun, key = "upright boxes", "boxes"
    specific_rules = ("pixel_offset",)

    def prepare(self, rows: Rows, rules: OverlapRules) -> tuple[Rows, list[Finding]]:
        """As in pycocotools, a row that has only a shape is scored by the box around it."""
        if rows.shapes is None:
            return rows, []
        from deteval._data.geometry.keypoints import checked_keypoints
        from deteval._data.geometry.outlines import require_valid_masks, segmentations

        has_no_box = is_missing(rows.boxes[:, 0])
        if not has_no_box.any():
            return replace(rows, sized_by_shape=False), []
        if rows.shapes.kind == "keypoints":
            iou_type, rows = "keypoints", with_shapes(rows, checked_keypoints(rows), False)
        else:
            outlines = segmentations(rows)
            require_valid_masks(rows, outlines.masks)
            is_mask = outlines.masks.sizes.any(axis=1)
            has_no_box &= is_mask | outlines.polygons.drawn()
            boxes = np.where(has_no_box[:, None], outlines.bounds(), rows.boxes)
            shapes = outlines.masks if is_mask.all() else outlines
            iou_type = "segm"
            rows = replace(rows, boxes=boxes, shapes=shapes, sized_by_shape=bool(is_mask.all()))
        what = "there is no bbox, so the box round its shape was scored"
        advice = suggest(" If both sides have such shapes, {} scores them.", iou_type=iou_type)
        return rows, repaired(rows, has_no_box, "box-from-shape", what, advice)

    def overlap(
        self, truth: GroundTruth, detections: Detections, rules: OverlapRules, floor: float
    ) -> Overlap:
        offset, crowd = rules.pixel_offset, crowd_flags(truth, rules)
        if not rules.single_precision:
            return Overlap(detections.boxes, truth.boxes, floor, offset)

        def exact(rows: IndexArray, objects: IndexArray) -> FloatArray:
            pair = detections.boxes[rows], truth.boxes[objects]
            return single_precision_iou(*pair, crowd[objects], offset, guarded=not truth.normalised)

        search_floor = max(floor - _ROUNDING, min(floor, TOUCHING))
        return Overlap(detections.boxes, truth.boxes, search_floor, offset, exact)

    def needs_pixels(self, rules: OverlapRules) -> bool:
        return rules.pixel_offset > 0

    def draw(self, rows: Annotations, chosen: IndexArray) -> Drawing:
        return Drawing(rows.boxes[chosen])


GEOMETRY = BoxGeometry()
