"""How each object and each unmatched detection counts, in each area range."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval.data.annotations import Detections, GroundTruth
from deteval.matching._greedy import FALLBACK, IGNORED, REUSABLE
from deteval.matching.selection import discarded_objects, listed_in_image
from deteval.protocols import Protocol

if TYPE_CHECKING:
    from deteval.shapes.keypoints import Keypoints


def crowd_flags(truth: GroundTruth, protocol: Protocol) -> BoolArray:
    """The objects that the protocol treats as regions holding many."""
    return truth.crowd & (protocol.crowds != "object")


def object_weights(truth: GroundTruth, protocol: Protocol) -> FloatArray:
    """What each object adds to the count, and what finding it is worth."""
    return np.where(truth.crowd & (protocol.crowds == "group"), protocol.group_weight, 1.0)


def object_roles(truth: GroundTruth, protocol: Protocol) -> NDArray[np.uint8]:
    """The matcher's IGNORED, FALLBACK and REUSABLE bits, shape (area range, object)."""
    crowd = crowd_flags(truth, protocol)
    set_aside = discarded_objects(truth, protocol) | (object_weights(truth, protocol) == 0)
    set_aside |= crowd & (protocol.crowds == "ignore")
    set_aside |= truth.ignore & protocol.ignore_flagged
    if protocol.iou_type == "keypoints" and protocol.ignore_unlabelled:
        set_aside |= cast("Keypoints", truth.shapes).unlabelled
    set_aside = set_aside | _outside(truth.area, protocol, truth.normalised)
    roles = set_aside * np.uint8(IGNORED | FALLBACK) | crowd * np.uint8(FALLBACK | REUSABLE)
    if protocol.ignore_difficult:
        # Unlike other ignored objects, a difficult one competes with the rest for a detection.
        roles[:, truth.difficult & ~crowd] = IGNORED | REUSABLE
    return roles


def excused_detections(detections: Detections, rows: IndexArray, protocol: Protocol) -> BoolArray:
    """Of the given rows, those that are no false positive if unmatched: (area range, row)."""
    excused = _outside(detections.areas().take(rows), protocol, detections.normalised)
    if protocol.excuse_not_exhaustive:
        excused |= listed_in_image(detections, "not_exhaustive_category_ids")[rows]
    return excused


def _outside(area: FloatArray, protocol: Protocol, normalised: bool) -> BoolArray:
    outside = np.empty((len(protocol.area_ranges), len(area)), bool)
    for row, (_, low, high) in zip(outside, protocol.area_ranges, strict=True):
        np.logical_or(area < low, area > high, out=row)
    if normalised:  # no area in pixels is known, so nothing lies in a size range
        outside[1:] = True
    return outside
