"""Masks, compared by the smaller of their own IoU and that of their boundaries.

The measure is that of Cheng et al. (2021).
"""

from __future__ import annotations

from typing import cast

import numpy as np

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
        detected, labelled = cast(Masks, detections.shapes), cast(Masks, truth.shapes)

        def exact(rows: IndexArray, objects: IndexArray) -> FloatArray:
            assert of_masks.exact is not None
            overlaps = of_masks.exact(rows, objects)
            near = np.flatnonzero(
                (overlaps >= floor * (1 - 1e-6)) & (overlaps > 0) & ~crowd[objects]
            )
            of_rims = detected.overlaps(
                rows[near], labelled, objects[near], crowd, rim_ratio=rules.boundary_ratio
            )
            overlaps[near] = np.minimum(overlaps[near], of_rims)
            return overlaps

        return of_masks._replace(exact=exact)


GEOMETRY = BoundaryGeometry()
