"""Oriented boxes and other polygons, compared by their exact IoU or by ProbIoU."""

from __future__ import annotations

from typing import cast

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
    shapes_from_boxes,
    with_shapes,
)
from deteval._data.geometry.outlines import fill_with_boxes, segmentations
from deteval._data.shapes.boxes import iou_of_areas
from deteval._data.shapes.gaussians import gaussians, prob_iou, reach_boxes
from deteval._data.shapes.polygons import Polygons
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval._utils.errors import Finding


class PolygonGeometry(Geometry):
    noun, key, shape_type = "polygons", "polygons", Polygons
    specific_rules = ("obb_overlap",)
    has_four_corners = True
    in_pycocotools = False

    def prepare(self, rows: Rows, rules: OverlapRules) -> tuple[Rows, list[Finding]]:
        outlines = segmentations(rows).polygons
        blank = ~outlines.drawn()
        polygons = fill_with_boxes(rows, outlines, blank)
        boxed = "there is no polygon, so the upright box stands in for it"
        crossed = "the outline crosses itself, and was taken as all that it encloses"
        return with_shapes(rows, polygons, sized_by_shape=True), [
            *shapes_from_boxes(rows, blank, boxed),
            *repaired(rows, polygons.regions.repaired, "polygon-repaired", crossed),
        ]

    def overlap(
        self, truth: GroundTruth, detections: Detections, rules: OverlapRules, floor: float
    ) -> Overlap:
        detected, labelled = cast(Polygons, detections.shapes), cast(Polygons, truth.shapes)
        if rules.obb_overlap == "polygon":
            return _overlap_by_area(detected, labelled, crowd_flags(truth, rules), floor)
        first, second = gaussians(detected), gaussians(labelled)
        return Overlap(
            reach_boxes(first, floor), reach_boxes(second, floor), min(floor, TOUCHING),
            exact=lambda rows, objects: prob_iou(first[rows], second[objects]),
        )  # fmt: skip

    def needs_pixels(self, rules: OverlapRules) -> bool:
        return rules.obb_overlap == "probiou"

    def draw(self, rows: Annotations, chosen: IndexArray) -> Drawing:
        polygons = cast(Polygons, rows.shapes).take(chosen)
        return Drawing(polygons.bounds(), rings=list(map(polygons.rings, range(len(chosen)))))


def _overlap_by_area(
    detected: Polygons, labelled: Polygons, crowd: BoolArray, floor: float
) -> Overlap:
    """Compare the polygons of detections and of objects by the area that they share."""
    detection_areas, object_areas = detected.areas(), labelled.areas()

    def exact(rows: IndexArray, objects: IndexArray) -> FloatArray:
        areas, is_crowd = (detection_areas[rows], object_areas[objects]), crowd[objects]
        # No two shapes share more than the smaller holds, which rules most pairs out.
        shared = np.minimum(*areas)
        possible = iou_of_areas(shared, *areas, is_crowd) >= floor * (1 - 1e-6)
        shared[~possible] = 0
        shared[possible] = detected.shared_areas(rows[possible], labelled, objects[possible])
        return iou_of_areas(shared, *areas, is_crowd)

    return Overlap(detected.bounds(), labelled.bounds(), min(floor, TOUCHING), exact=exact)


GEOMETRY = PolygonGeometry()
