"""Candidate pairs: a detection, and an object of its image and class that it overlaps enough."""

from __future__ import annotations

from itertools import chain
from typing import NamedTuple

import numpy as np

from deteval._data import Detections, GroundTruth
from deteval._data.geometry.base import OverlapRules, crowd_flags
from deteval._data.shapes.boxes import BoxIndex
from deteval._detection.matching import _greedy
from deteval._detection.matching.selection import (
    class_count,
    discarded_objects,
    labels_of,
    pooled_order,
)
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval._utils.errors import InputError, suggest
from deteval.protocols import Protocol

MAX_PAIRS = 50_000_000  # or MAX_PAIRS_PER_DETECTION each, if that is more
MAX_PAIRS_PER_DETECTION = 20
_DETECTIONS_PER_TASK = 1 << 15

Batch = tuple[IndexArray, IndexArray, FloatArray]  # detection, object, overlap


class Pairs(NamedTuple):
    """In the order of the detections' ranking; those of one detection from the best down."""

    position: IndexArray
    object: IndexArray
    overlap: FloatArray


def find_pairs(
    truth: GroundTruth, detections: Detections, ranked: IndexArray, protocol: Protocol, floor: float
) -> Pairs:
    """The pairs of the `ranked` detections that overlap by at least `floor`."""
    batch = _search(truth, detections, ranked, discarded_objects(truth, protocol), protocol, floor)
    return _arranged(batch, truth, detections, ranked, protocol)


class RememberedPairs:
    """`find_pairs` for many protocols. It searches once for each way to measure an overlap."""

    def __init__(self) -> None:
        self._found: dict[tuple[object, ...], tuple[float, Batch]] = {}

    def __call__(
        self,
        truth: GroundTruth,
        detections: Detections,
        ranked: IndexArray,
        protocol: Protocol,
        floor: float,
    ) -> Pairs:
        rules = OverlapRules.__annotations__.keys() - {"name", "crowds", "detection_area"}
        measure = tuple(getattr(protocol, rule) for rule in sorted(rules))
        crowds = crowd_flags(truth, protocol).tobytes()
        key = truth, detections, protocol.iou_type, protocol.class_agnostic, crowds, *measure
        if floor < self._found.get(key, (np.inf,))[0]:
            every, none = np.arange(len(detections), dtype=np.int32), np.zeros(len(truth), bool)
            lowest = floor * (1 - 1e-6)  # which also serves rules that round it otherwise
            self._found[key] = lowest, _search(truth, detections, every, none, protocol, lowest)
        found, objects, overlaps = self._found[key][1]
        kept = (overlaps >= floor) & ~discarded_objects(truth, protocol)[objects]
        kept &= np.bincount(ranked, minlength=len(detections)).astype(bool)[found]
        batch = found[kept], objects[kept], overlaps[kept]
        return _arranged(batch, truth, detections, ranked, protocol)


def require_few_pairs(n_pairs: int, n_detections: int) -> None:
    if n_pairs > (limit := max(MAX_PAIRS, MAX_PAIRS_PER_DETECTION * n_detections)):
        raise InputError(
            f"More than {limit:,} pairs of a detection and an object overlap enough to match, "
            "which is past the limit. "
            + suggest("Lower {} or raise the lowest {}.", "max_dets", "iou"),
            "too-many-pairs",
        )


def _arranged(
    batch: Batch, truth: GroundTruth, detections: Detections, ranked: IndexArray, protocol: Protocol
) -> Pairs:
    found, objects, overlaps = batch
    pairs = Pairs(np.empty_like(found), np.empty_like(objects), np.empty_like(overlaps))
    order = pooled_order(truth) if protocol.class_agnostic else None
    if order is not None:  # equal overlaps are decided by an object's place in that order
        objects = np.argsort(order).astype(np.int32)[objects]
    _greedy.arrange_pairs(
        ranked, len(detections), found, objects, overlaps, protocol.equal_overlaps == "last",
        pairs.position, pairs.object, pairs.overlap,
    )  # fmt: skip
    return pairs if order is None else pairs._replace(object=order[pairs.object])


def _search(
    truth: GroundTruth,
    detections: Detections,
    ranked: IndexArray,
    discarded: BoolArray,
    protocol: Protocol,
    floor: float,
) -> Batch:
    # Rows that take no part get a label that no row of the other input has.
    unused = np.int32(class_count(truth, protocol))
    object_label = np.where(discarded, unused, labels_of(truth, protocol))
    label = labels_of(detections, protocol)
    if len(ranked) < len(detections):
        selected = np.zeros(len(detections), bool)
        selected[ranked] = True
        label = np.where(selected, label, unused + np.int32(1))
    crowd = crowd_flags(truth, protocol)
    overlap = protocol.geometry.overlap(truth, detections, protocol, floor)
    index = BoxIndex(
        overlap.object_boxes, truth.image, object_label, crowd, len(truth.images), overlap.offset
    )
    sizes: list[int] = []

    def search(span: tuple[int, int]) -> list[Batch]:
        batches = []
        searched = overlap.detection_boxes, detections.image, label
        for found, objects, values in index.pairs(*searched, span, overlap.box_floor):
            if overlap.exact is not None:
                values = overlap.exact(found, objects)
                if protocol.single_precision:
                    values = values.astype(np.float32).astype(np.float64)
                passing = values >= floor
                found, objects, values = found[passing], objects[passing], values[passing]
            batches.append((found, objects, values))
            sizes.append(len(found))
            require_few_pairs(sum(sizes), len(detections))
        return batches

    per_task = _DETECTIONS_PER_TASK if overlap.exact is None else _DETECTIONS_PER_TASK // 8
    spans = parallel.chunks(len(detections), per_task)
    nothing = np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0)
    batches = [nothing, *chain.from_iterable(parallel.imap(search, spans, "Matching"))]
    found, objects, overlaps = (np.concatenate(column) for column in zip(*batches, strict=True))
    return found, objects, overlaps
