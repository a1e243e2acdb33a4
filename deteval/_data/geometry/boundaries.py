"""Masks, compared by the smaller of their own IoU and that of their boundaries.

The measure is that of Cheng et al. (2021).
."""

from __future__ import annotations

from typing import cast

import numpy as np
from numpy.typing import NDArray

from deteval._data import Detections, GroundTruth
from deteval._data.geometry.base import Overlap, OverlapRules, crowd_flags
from deteval._data.geometry.masks import MaskGeometry
from deteval._data.shapes.masks import Masks
from deteval._utils.arrays import FloatArray, IndexArray


class BoundaryGeometry(MaskGeometry):
    noun, overlap_name = "boundaries of masks", "Boundary IoU"
    specific_rules = ("boundary_ratio",)
    in_pycocotools = False

    def overlap(
        self, truth: GroundTruth, detections: Detections, rules: OverlapRules, floor: float
    ) -> Overlap:
        of_masks = super().overlap(truth, detections, rules, floor)
        crowd = crowd_flags(truth, rules)

        def boundaries(masks: object, rows: IndexArray) -> tuple[Masks, NDArray[np.intp]]:
            distinct, places = np.unique(rows, return_inverse=True)
            return cast(Masks, masks).take(distinct).rims(rules.boundary_ratio), places

        def exact(rows: IndexArray, objects: IndexArray) -> FloatArray:
            assert of_masks.exact is not None
            overlaps = of_masks.exact(rows, objects)
            near = np.flatnonzero(
                (overlaps >= floor * (1 - 1e-6)) & (overlaps > 0) & ~crowd[objects]
            )
            detected, detected_rows = boundaries(detections.shapes, rows[near])
            labelled, labelled_rows = boundaries(truth.shapes, objects[near])
            shared = detected.shared_areas(detected_rows, labelled, labelled_rows)
            union = detected.areas()[detected_rows] + labelled.areas()[labelled_rows] - shared
            overlaps[near] = np.minimum(overlaps[near], shared / union)
            return overlaps

        return of_masks._replace(exact=exact)


GEOMETRY = BoundaryGeometry()
