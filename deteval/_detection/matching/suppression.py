"""Overlaps among the rows of one input, and non-maximum suppression, in any geometry."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth
from deteval._data.geometry.base import TOUCHING
from deteval._data.ranking import rank
from deteval._detection.matching import _greedy
from deteval._detection.matching.pairs import Pairs, find_pairs
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray
from deteval.protocols import COCO, Protocol

_ROWS_PER_TASK = 1 << 15


def plain_overlap(protocol: Protocol, across_classes: bool) -> Protocol:
    """Return rules that measure overlap in the protocol's geometry, and leave no row out."""
    shape_rules = {name: getattr(protocol, name) for name in protocol.geometry.specific_rules}
    return COCO.derive(iou_type=protocol.iou_type, class_agnostic=across_classes, **shape_rules)


def pairs_within(rows: Annotations, rules: Protocol, floor: float) -> Pairs:
    """Return the pairs of prepared rows that overlap by `floor`, once, by their earlier row."""
    shared = {
        name: getattr(rows, name)
        for name in ("images", "classes", "image", "label", "boxes", "shapes", "origin")
    }
    no = np.zeros(len(rows), bool)
    earlier = Detections(**shared, score=np.zeros(len(rows)))
    later = GroundTruth(**shared, stated_area=rows.areas(), crowd=no, difficult=no, ignore=no)
    if rows.shapes is not None:
        later = replace(later, shapes=rows.shapes.as_labelled())
    every = np.arange(len(rows), dtype=np.int32)
    pairs = find_pairs(later, earlier, every, rules, max(floor, TOUCHING))
    is_once = pairs.position < pairs.object
    return Pairs._make(column[is_once] for column in pairs)


def survivors(detections: Detections, rules: Protocol, thresholds: Sequence[float]) -> BoolArray:
    """Flag the detections that greedy suppression keeps, with shape (threshold, detection).

    A detection goes if a kept one of a higher score overlaps it by more than the threshold. Of
    equal scores, the earlier row counts as the higher.
    """
    order, starts, _ = rank(detections.score, detections.image, len(detections.images))
    kept = np.ones((len(thresholds), len(detections)), bool)

    def of_some_images(span: tuple[int, int]) -> None:
        rows = order[slice(*span)]
        pairs = pairs_within(detections.take(rows), rules, min(thresholds))
        for threshold, flags in zip(thresholds, kept, strict=True):
            survives = np.ones(len(rows), np.uint8)
            _greedy.suppress(*pairs, threshold, survives)
            flags[rows] = survives

    # Raw output has many pairs, so only those of some images are held at a time.
    edges = starts[np.searchsorted(starts, np.arange(0, len(order), _ROWS_PER_TASK))]
    spans = list(pairwise(sorted({*edges.tolist(), len(order)})))
    parallel.map_all(of_some_images, spans, "Suppressing")
    return kept
