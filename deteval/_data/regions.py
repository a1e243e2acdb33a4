"""Ignore regions, such as KITTI's DontCare, in which no detection is a false positive.

A region is held as one crowd box for each class, which is how COCO would write it. Unlike other
crowds, it is honoured by every protocol. A class that only the detections bring gets copies only
on the images where it is detected.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from deteval._data.annotations import Detections, GroundTruth, Rows
from deteval._data.attributes import Attributes
from deteval._data.id_tables import used_ids
from deteval._utils.arrays import BoolArray

_MARK = "ignore_region"  # the attribute that tells a region from a crowd in a converted file


def region_flags(truth: GroundTruth) -> BoolArray:
    return np.zeros(len(truth), bool) if truth.region is None else truth.region


def distinct_regions(truth: GroundTruth) -> BoolArray:
    """Flag one copy of each region."""
    is_region = region_flags(truth)
    return is_region & (truth.label == truth.label[is_region][:1].sum())


def as_regions(rows: Rows, flagged: BoolArray) -> Rows:
    """Make regions of some objects. A class that only they have is removed."""
    if not isinstance(rows, GroundTruth) or not flagged.any():
        return rows
    old = rows.classes
    classes = old.with_ids(used_ids(rows.label[~flagged], old.ids) or old.ids[:1])
    label = np.where(flagged, 0, classes.recode(rows.label, old.ids))
    changes = {"classes": classes, "label": label, "crowd": rows.crowd | flagged, "region": flagged}
    return for_every_class(replace(rows, **changes))  # type: ignore[arg-type,return-value]


def for_every_class(truth: GroundTruth) -> GroundTruth:
    """Repeat each region once for each class in the table, after the other objects."""
    if truth.region is None or not truth.region.any():
        return truth
    regions = np.flatnonzero(distinct_regions(truth))
    objects, n_classes = np.flatnonzero(~truth.region), len(truth.classes)
    if len(objects) + len(regions) * n_classes == len(truth):
        return truth
    label = np.concatenate([truth.label[objects], np.tile(np.arange(n_classes), len(regions))])
    return replace(truth.take(np.concatenate([objects, regions.repeat(n_classes)])), label=label)


def for_detected_classes(truth: GroundTruth, detections: Detections) -> GroundTruth:
    """Add the copies that detections of other classes need. Both inputs are on the same tables."""
    if truth.region is None or not truth.region.any():
        return truth
    n_classes = len(truth.classes)
    covered = (truth.image.astype(np.int64) * n_classes + truth.label)[truth.region]
    detected = detections.image.astype(np.int64) * n_classes + detections.label
    image, label = np.divmod(np.setdiff1d(detected, covered), n_classes)
    regions = np.flatnonzero(distinct_regions(truth))
    regions = regions[np.argsort(truth.image[regions], kind="stable")]
    starts, stops = (np.searchsorted(truth.image[regions], image + step) for step in (0, 1))
    if not (counts := stops - starts).any():
        return truth
    copies = regions[np.arange(counts.sum()) + np.repeat(stops - counts.cumsum(), counts)]
    extended = truth.take(np.concatenate([np.arange(len(truth)), copies]))
    return replace(extended, label=np.concatenate([truth.label, label.repeat(counts)]))


def as_marked_crowds(truth: GroundTruth) -> GroundTruth:
    """Prepare the regions for a format that has only crowds, so that they can be told apart."""
    if not region_flags(truth).any():
        return truth
    truth = for_every_class(truth)
    columns = {**truth.attributes, _MARK: np.where(region_flags(truth), 1.0, np.nan)}
    return replace(truth, attributes=Attributes(columns.copy))


def with_marked_regions(truth: GroundTruth) -> GroundTruth:
    """Undo `as_marked_crowds`. This reads the attributes of ground truth that has crowds."""
    if truth.region is not None or not truth.crowd.any():
        return truth
    if (marks := truth.attributes.readable([]).get(_MARK)) is None:
        return truth
    is_marked = np.array([mark in (1, "1") for mark in marks.tolist()], bool)
    return replace(truth, region=truth.crowd & is_marked)
