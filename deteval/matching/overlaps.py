"""Each geometry as the pair search sees it: boxes to search by, and the overlap of a pair."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval.data.annotations import Detections, GroundTruth
from deteval.protocols import Protocol
from deteval.shapes.base import overlap_ratio
from deteval.shapes.boxes import box_areas, single_precision_iou

if TYPE_CHECKING:
    from deteval.shapes.keypoints import Keypoints
    from deteval.shapes.masks import Masks
    from deteval.shapes.polygons import Polygons

_TOUCHING = np.finfo(np.float64).tiny
_ROUNDING = 1e-2  # far more than single precision can move an overlap of real boxes
_BOX_TO_BODY = 0.53  # the share of a person's box that stands in for their area


class Overlap(NamedTuple):
    """Every pair that can pass has search boxes that overlap by at least `box_floor`."""

    detection_boxes: FloatArray
    object_boxes: FloatArray
    box_floor: float
    offset: float = 0.0
    # The overlap of (detections, objects); None where the boxes' own is the answer. It may be
    # given as 0 for a pair that cannot reach the floor.
    exact: Callable[[IndexArray, IndexArray], FloatArray] | None = None


def overlap_of(
    truth: GroundTruth, detections: Detections, crowd: BoolArray, protocol: Protocol, floor: float
) -> Overlap:
    """The protocol's overlap, for pairs of at least `floor`. Shapes have been prepared for it."""
    build = {"bbox": _boxes, "segm": _masks, "keypoints": _keypoints, "obb": _polygons}
    return build[protocol.iou_type](truth, detections, crowd, protocol, floor)


def _boxes(
    truth: GroundTruth, detections: Detections, crowd: BoolArray, protocol: Protocol, floor: float
) -> Overlap:
    offset = protocol.pixel_offset
    if not protocol.single_precision:
        return Overlap(detections.boxes, truth.boxes, floor, offset)

    def exact(found: IndexArray, objects: IndexArray) -> FloatArray:
        pair = detections.boxes[found], truth.boxes[objects]
        return single_precision_iou(*pair, crowd[objects], offset, guarded=not truth.normalised)

    nearly = max(floor - _ROUNDING, min(floor, _TOUCHING))
    return Overlap(detections.boxes, truth.boxes, nearly, offset, exact)


def _by_area(
    truth: GroundTruth,
    detections: Detections,
    areas: tuple[FloatArray, FloatArray],
    shared_areas: Callable[[IndexArray, IndexArray], FloatArray],
    crowd: BoolArray,
    floor: float,
) -> Overlap:
    def exact(found: IndexArray, objects: IndexArray) -> FloatArray:
        own, other = areas[0][found], areas[1][objects]
        # No two shapes share more than the smaller holds, which rules most pairs out.
        shared = np.minimum(own, other)
        possible = overlap_ratio(shared, own, other, crowd[objects]) >= floor * (1 - 1e-6)
        shared[~possible] = 0
        shared[possible] = shared_areas(found[possible], objects[possible])
        return overlap_ratio(shared, own, other, crowd[objects])

    assert detections.shapes is not None
    assert truth.shapes is not None
    boxes = detections.shapes.bounds(), truth.shapes.bounds()
    return Overlap(*boxes, min(floor, _TOUCHING), exact=exact)


def _masks(
    truth: GroundTruth, detections: Detections, crowd: BoolArray, protocol: Protocol, floor: float
) -> Overlap:
    own, other = cast("Masks", detections.shapes), cast("Masks", truth.shapes)
    return _by_area(
        truth, detections, (own.areas(), other.areas()),
        lambda found, objects: own.shared_areas(found, other, objects), crowd, floor,
    )  # fmt: skip


def _polygons(
    truth: GroundTruth, detections: Detections, crowd: BoolArray, protocol: Protocol, floor: float
) -> Overlap:
    from deteval.shapes.gaussians import gaussians, prob_iou, reach_boxes

    polygons = cast("Polygons", detections.shapes), cast("Polygons", truth.shapes)
    if protocol.obb_overlap == "probiou":
        first, second = map(gaussians, polygons)
        return Overlap(
            reach_boxes(first, floor), reach_boxes(second, floor), min(floor, _TOUCHING),
            exact=lambda found, objects: prob_iou(first[found], second[objects]),
        )  # fmt: skip
    own, other = (each.regions for each in polygons)
    return _by_area(
        truth, detections, (own.areas, other.areas),
        lambda found, objects: own.shared_areas(found, other, objects), crowd, floor,
    )  # fmt: skip


def _keypoints(
    truth: GroundTruth, detections: Detections, crowd: BoolArray, protocol: Protocol, floor: float
) -> Overlap:
    from deteval.shapes.keypoints import Targets

    own, other = cast("Keypoints", detections.shapes), cast("Keypoints", truth.shapes)
    areas = truth.area
    if protocol.keypoint_scale == "box":
        areas = box_areas(truth.boxes) * _BOX_TO_BODY
    targets = Targets(other, truth.boxes, areas, protocol.sigmas_for(other.per_row))
    unmatchable = other.unlabelled & (not protocol.ignore_unlabelled)

    def exact(found: IndexArray, objects: IndexArray) -> FloatArray:
        return np.where(unmatchable[objects], 0, targets.similarity(objects, own, found))

    extents = own.bounds() + np.array([-1, -1, 2, 2])  # a single point would touch nothing
    reach = targets.reach_boxes(max(floor, _TOUCHING))
    return Overlap(extents, reach, min(floor, _TOUCHING), exact=exact)
