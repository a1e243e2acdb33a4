"""Ignore regions, such as KITTI's DontCare, in which no detection is a false positive.

A region is held as one crowd box for each class, which is how COCO would write it. Unlike other
crowds, it is honoured by every protocol.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from deteval._data.annotations import GroundTruth, Rows
from deteval._data.id_tables import used_ids
from deteval._utils.arrays import BoolArray


def region_flags(truth: GroundTruth) -> BoolArray:
    return np.zeros(len(truth), bool) if truth.region is None else truth.region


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
    regions = np.flatnonzero(truth.region & (truth.label == truth.label[truth.region.argmax()]))
    objects, n_classes = np.flatnonzero(~truth.region), len(truth.classes)
    if len(objects) + len(regions) * n_classes == len(truth):
        return truth
    label = np.concatenate([truth.label[objects], np.tile(np.arange(n_classes), len(regions))])
    return replace(truth.take(np.concatenate([objects, regions.repeat(n_classes)])), label=label)
