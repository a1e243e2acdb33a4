"""3-D boxes, compared by the IoU of their volumes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth, Rows
from deteval._data.geometry.base import (
    SCORE_BOXES,
    TOUCHING,
    Drawing,
    Geometry,
    Overlap,
    OverlapRules,
    crowd_flags,
    with_shapes,
)
from deteval._data.invalid_rows import stop_at
from deteval._data.shapes.boxes3d import Boxes3D
from deteval._utils.arrays import FloatArray, IndexArray
from deteval._utils.errors import Finding, InputError

_REACH, _PIXELS_PER_METRE = 80, 12  # of the view from above


class Box3DGeometry(Geometry):
    noun, key, shape_type = "3-D boxes", "boxes3d", Boxes3D
    overlap_name = "3-D IoU"
    coco_rules: Mapping[str, Any] = {"area_ranges": (("all", 0, 1e10),)}  # its sizes are pixels
    in_pycocotools = lies_in_image = False

    def prepare(self, rows: Rows, rules: OverlapRules) -> tuple[Rows, list[Finding]]:
        if len(rows) and not isinstance(rows.shapes, Boxes3D):
            raise InputError(
                f"{rows.origin.name} has no 3-D boxes. " + SCORE_BOXES, "missing-shape"
            )
        boxes = cast(Boxes3D, rows.shapes) if len(rows) else Boxes3D.from_user([])
        for flagged, code, what in (
            (~np.isfinite(boxes.values), "non-finite", "a number that is NaN or infinite"),
            (boxes.sizes < 0, "negative-size", "a size below 0"),
        ):
            if flagged.any():
                stop_at(
                    rows, np.any(flagged, axis=1), code,
                    lambda row, what=what: f"the 3-D box {boxes.values[row].tolist()} has {what}",  # type: ignore[misc]
                    "It is the centre's x, y and z, the length, width and height, and the yaw.",
                )  # fmt: skip
        return with_shapes(rows, boxes, sized_by_shape=True), []

    def overlap(
        self, truth: GroundTruth, detections: Detections, rules: OverlapRules, floor: float
    ) -> Overlap:
        detected, labelled = cast(Boxes3D, detections.shapes), cast(Boxes3D, truth.shapes)
        crowd = crowd_flags(truth, rules)

        def exact(rows: IndexArray, objects: IndexArray) -> FloatArray:
            return detected.overlaps(rows, labelled, objects, crowd[objects])[1]

        return Overlap(detected.bounds(), labelled.bounds(), min(floor, TOUCHING), exact=exact)

    def draw(self, rows: Annotations, chosen: IndexArray) -> Drawing:
        """Draw the 2-D boxes if the rows have any, and otherwise a view from above."""
        boxes = cast(Boxes3D, rows.shapes).take(chosen)
        if not np.allclose(rows.boxes[chosen], boxes.bounds()):
            return Drawing(rows.boxes[chosen])
        fields = (rows.images.fields[image] for image in rows.image[chosen].tolist())
        sensors = np.array([(entry.get("ego_x", 0), entry.get("ego_y", 0)) for entry in fields])
        corners = (boxes.footprints() - sensors.reshape(-1, 1, 2)) * [1, -1]
        corners = (corners + _REACH) * _PIXELS_PER_METRE
        extents = np.hstack([corners.min(axis=1), np.ptp(corners, axis=1)])
        return Drawing(extents, rings=[[ring] for ring in corners])


GEOMETRY = Box3DGeometry()
