"""Candidate pairs: a detection, and an object of its image and class that it overlaps enough."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._data import Annotations, Detections, GroundTruth
from deteval._data.geometry.base import Overlap, OverlapRules, crowd_flags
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


class Candidates(NamedTuple):
    """Pairs as the search gives them, with those of one detection together."""

    detection: IndexArray
    object: IndexArray
    overlap: FloatArray

    @classmethod
    def concatenate(cls, parts: Iterable[Candidates]) -> Candidates:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def where(self, kept: NDArray[Any]) -> Candidates:
        return Candidates(*(column[kept] for column in self))


class Pairs(NamedTuple):
    """Pairs in the order of the detections' ranking, each detection's from the best down."""

    position: IndexArray
    object: IndexArray
    overlap: FloatArray


def find_pairs(
    truth: GroundTruth, detections: Detections, ranked: IndexArray, protocol: Protocol, floor: float
) -> Pairs:
    """Return the pairs of the `ranked` detections that overlap by at least `floor`."""
    discarded = discarded_objects(truth, protocol)
    candidates = _candidates(truth, detections, ranked, discarded, protocol, floor)
    return _arranged(candidates, truth, detections, ranked, protocol)


def find_more_pairs(
    earlier: tuple[IndexArray, Pairs],
    truth: GroundTruth,
    detections: Detections,
    ranked: IndexArray,
    protocol: Protocol,
    floor: float,
) -> Pairs:
    """Do as `find_pairs`, given the ranked rows and the pairs under a lower `max_dets`."""
    searched, pairs = earlier
    is_new = np.ones(len(detections), bool)
    is_new[searched] = False
    discarded = discarded_objects(truth, protocol)
    new = _candidates(truth, detections, ranked[is_new[ranked]], discarded, protocol, floor)
    known = Candidates(searched.take(pairs.position), pairs.object, pairs.overlap)
    candidates = Candidates.concatenate([known, new])
    require_few_pairs(len(candidates.object), len(detections))
    return _arranged(candidates, truth, detections, ranked, protocol)


class RememberedPairs:
    """Stands in for `find_pairs` under many protocols, and searches once per kind of overlap."""

    def __init__(self) -> None:
        self._searches: dict[tuple[object, ...], tuple[float, Candidates]] = {}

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
        if floor < self._searches.get(key, (np.inf,))[0]:
            every, none = np.arange(len(detections), dtype=np.int32), np.zeros(len(truth), bool)
            lowest = floor * (1 - 1e-6)  # which also serves rules that round it otherwise
            self._searches[key] = (
                lowest,
                _candidates(truth, detections, every, none, protocol, lowest),
            )
        candidates = self._searches[key][1]
        kept = (candidates.overlap >= floor) & ~discarded_objects(truth, protocol)[
            candidates.object
        ]
        kept &= np.bincount(ranked, minlength=len(detections)).astype(bool)[candidates.detection]
        return _arranged(candidates.where(kept), truth, detections, ranked, protocol)


def search_pairs(
    truth: GroundTruth,
    detections: Annotations,
    overlap: Overlap,
    labels: tuple[IndexArray, IndexArray],
    crowd: BoolArray,
    floor: float,
    single_precision: bool = False,
) -> Candidates:
    """Find the pairs of one image and label that overlap by at least `floor`.

    `labels` has those of the objects, and then those of the detections.
    """
    index = BoxIndex(
        overlap.object_boxes, truth.image, labels[0], crowd, len(truth.images), overlap.offset
    )
    sizes: list[int] = []

    def search(span: tuple[int, int]) -> list[Candidates]:
        batches = []
        searched = overlap.detection_boxes, detections.image, labels[1]
        for batch in map(Candidates._make, index.pairs(*searched, span, overlap.box_floor)):
            if overlap.exact is not None:
                values = overlap.exact(batch.detection, batch.object)
                if single_precision:
                    values = values.astype(np.float32).astype(np.float64)
                batch = batch._replace(overlap=values).where(values >= floor)
            batches.append(batch)
            sizes.append(len(batch.object))
            require_few_pairs(sum(sizes), len(detections))
        return batches

    per_task = _DETECTIONS_PER_TASK if overlap.exact is None else _DETECTIONS_PER_TASK // 8
    spans = parallel.chunks(len(detections), per_task)
    nothing = Candidates(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))
    batches = chain.from_iterable(parallel.imap(search, spans, "Matching"))
    return Candidates.concatenate([nothing, *batches])


def arrange_pairs(
    candidates: Candidates, ranked: IndexArray, n_rows: int, last_wins: bool
) -> Pairs:
    """Sort the candidates of the `ranked` rows, of `n_rows` in all, for the greedy matcher."""
    pairs = Pairs(*map(np.empty_like, candidates))
    _greedy.arrange_pairs(ranked, n_rows, *candidates, last_wins, *pairs)
    return pairs


def require_few_pairs(n_pairs: int, n_detections: int) -> None:
    """Refuse a number of pairs that would fill the memory."""
    if n_pairs > (limit := max(MAX_PAIRS, MAX_PAIRS_PER_DETECTION * n_detections)):
        raise InputError(
            f"More than {limit:,} pairs of a detection and an object overlap enough to match, "
            "which is past the limit. "
            + suggest("Lower {} or raise the lowest {}.", "max_dets", "iou"),
            "too-many-pairs",
        )


def _arranged(
    candidates: Candidates,
    truth: GroundTruth,
    detections: Detections,
    ranked: IndexArray,
    protocol: Protocol,
) -> Pairs:
    order = pooled_order(truth) if protocol.class_agnostic else None
    if order is not None:  # equal overlaps are decided by an object's place in that order
        candidates = candidates._replace(
            object=np.argsort(order).astype(np.int32)[candidates.object]
        )
    pairs = arrange_pairs(candidates, ranked, len(detections), protocol.equal_overlaps == "last")
    return pairs if order is None else pairs._replace(object=order[pairs.object])


def _candidates(
    truth: GroundTruth,
    detections: Detections,
    ranked: IndexArray,
    discarded: BoolArray,
    protocol: Protocol,
    floor: float,
) -> Candidates:
    # Rows that take no part get a label that no row of the other input has.
    unused = np.int32(class_count(truth, protocol))
    object_label = np.where(discarded, unused, labels_of(truth, protocol))
    label = labels_of(detections, protocol)
    if len(ranked) < len(detections):
        selected = np.zeros(len(detections), bool)
        selected[ranked] = True
        label = np.where(selected, label, unused + np.int32(1))
    overlap = protocol.geometry.overlap(truth, detections, protocol, floor)
    labels, crowd = (object_label, label), crowd_flags(truth, protocol)
    return search_pairs(truth, detections, overlap, labels, crowd, floor, protocol.single_precision)
