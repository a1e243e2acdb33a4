"""Describe a set of labels, and find the boxes that cannot be right."""

from __future__ import annotations

from typing import Any

import numpy as np

from deteval._data import GroundTruth
from deteval._utils.arrays import BoolArray
from deteval._utils.records import records
from deteval.protocols import COCO, Protocol

FEW_OBJECTS = 10
_OVERHANG = 0.5  # the share of a box that may lie outside its image


def impossible_boxes(truth: GroundTruth, protocol: Protocol) -> dict[str, BoolArray]:
    """Flag the rows with each problem. A row is flagged only for the first that it has."""
    corner, size = truth.boxes[:, :2], truth.boxes[:, 2:]
    is_finite = np.isfinite(truth.boxes).all(axis=1)
    has_area = is_finite & (size > 0).all(axis=1)
    frame = np.ones(2) if truth.normalised else truth.images.sizes[truth.image]
    with np.errstate(all="ignore"):
        inside = (np.fmin(corner + size, frame) - np.maximum(corner, 0)).clip(0) / size
        is_outside = has_area & (inside.prod(axis=1) < 1 - _OVERHANG)
    in_image = protocol.geometry.lies_in_image
    return {
        "not_finite": ~is_finite,
        "no_area": is_finite & ~has_area & in_image,
        "outside_image": is_outside & in_image,
    }


def class_counts(truth: GroundTruth, protocol: Protocol) -> list[dict[str, Any]]:
    """Count each class's objects, images and crowds, and its objects by COCO's sizes if known."""
    n_classes, is_plain = len(truth.classes), ~truth.crowd

    def count(flags: BoolArray) -> Any:
        return np.bincount(truth.label[flags], minlength=n_classes)

    cells = np.unique((truth.label.astype(np.int64) * len(truth.images) + truth.image)[is_plain])
    sizes = {
        name: [None] * n_classes
        if truth.normalised or not protocol.by_size
        else count(is_plain & (truth.area >= low) & (truth.area < high))
        for name, low, high in COCO.area_ranges[1:]
    }
    return records({
        "id": truth.classes.ids,
        "name": truth.classes.names,
        "objects": count(is_plain),
        "images": np.bincount(cells // max(len(truth.images), 1), minlength=n_classes),
        "crowds": count(truth.crowd),
        **sizes,
        "rare": count(is_plain) < FEW_OBJECTS,
    })  # fmt: skip
