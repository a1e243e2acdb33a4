"""Decides how each object and each unmatched detection counts, in each area range."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from deteval._data import Detections, GroundTruth
from deteval._data.geometry.base import crowd_flags
from deteval._data.regions import region_flags
from deteval._detection.matching._greedy import FALLBACK, IGNORED, REUSABLE
from deteval._detection.matching.selection import discarded_objects, listed_in_image
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval.protocols import Protocol


def object_weights(truth: GroundTruth, protocol: Protocol) -> FloatArray:
    """Return what each object adds to the count, which is also what matching it is worth."""
    return np.where(truth.crowd & (protocol.crowds == "group"), protocol.group_weight, 1.0)


def object_roles(truth: GroundTruth, protocol: Protocol) -> NDArray[np.uint8]:
    """Return the matcher's IGNORED, FALLBACK and REUSABLE bits, shape (area range, object)."""
    crowd = crowd_flags(truth, protocol)
    ignored = discarded_objects(truth, protocol) | (object_weights(truth, protocol) == 0)
    ignored |= crowd & (protocol.crowds == "ignore") | region_flags(truth)
    ignored |= truth.ignore & protocol.ignore_flagged
    ignored |= protocol.geometry.ignored_objects(truth, protocol)
    ignored = ignored | _outside(truth.area, protocol, truth.normalised)
    roles = ignored * np.uint8(IGNORED | FALLBACK) | crowd * np.uint8(FALLBACK | REUSABLE)
    if protocol.ignore_difficult:
        # Unlike other ignored objects, a difficult one competes with the rest for a detection.
        roles[:, truth.difficult & ~crowd] = IGNORED | REUSABLE
    return roles


def ignored_if_unmatched(detections: Detections, rows: IndexArray, protocol: Protocol) -> BoolArray:
    """Flag the rows that are no false positives if unmatched, with shape (area range, row)."""
    areas, ignored = detections.areas(), np.empty((len(protocol.area_ranges), len(rows)), bool)
    for start, stop in parallel.chunks(len(rows), 1 << 14):  # which keeps the temporaries small
        ignored[:, start:stop] = _outside(
            areas.take(rows[start:stop]), protocol, detections.normalised
        )
    if detections.never_false is not None:
        ignored |= detections.never_false[rows]
    if protocol.excuse_not_exhaustive:
        ignored |= listed_in_image(detections, "not_exhaustive_category_ids")[rows]
    return ignored


def _outside(area: FloatArray, protocol: Protocol, normalised: bool) -> BoolArray:
    outside = np.empty((len(protocol.area_ranges), len(area)), bool)
    for row, (_, low, high) in zip(outside, protocol.area_ranges, strict=True):
        np.logical_or(area < low, area > high, out=row)
    if normalised or not protocol.by_size:  # no area in pixels is known
        outside[1:] = True
    return outside
