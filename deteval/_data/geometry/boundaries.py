"""Masks, compared by the smaller of their own IoU and that of their rims (Cheng et al., 2021)."""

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
    own_rules = ("boundary_ratio",)
    in_pycocotools = False

    def overlap(
        self, truth: GroundTruth, detections: Detections, rules: OverlapRules, floor: float
    ) -> Overlap:
        of_masks, crowd = (
            super().overlap(truth, detections, rules, floor),
            crowd_flags(truth, rules),
        )

        def rims(masks: object, rows: IndexArray) -> tuple[Masks, NDArray[np.intp]]:
            distinct, places = np.unique(rows, return_inverse=True)
            return cast(Masks, masks).take(distinct).rims(rules.boundary_ratio), places

        def exact(rows: IndexArray, objects: IndexArray) -> FloatArray:
            assert of_masks.exact is not None
            overlaps = of_masks.exact(rows, objects)
            near = np.flatnonzero(
                (overlaps >= floor * (1 - 1e-6)) & (overlaps > 0) & ~crowd[objects]
            )
            found, own = rims(detections.shapes, rows[near])
            wanted, other = rims(truth.shapes, objects[near])
            shared = found.shared_areas(own, wanted, other)
            union = found.areas()[own] + wanted.areas()[other] - shared
            overlaps[near] = np.minimum(overlaps[near], shared / union)
            return overlaps

        return of_masks._replace(exact=exact)


GEOMETRY = BoundaryGeometry()
