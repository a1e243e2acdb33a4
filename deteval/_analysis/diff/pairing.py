"""Gives each box of A at most one partner in B, by several passes of the shared matcher."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from deteval._analysis.comparison.paired_detections import Placed, pair_detections
from deteval._data import Annotations
from deteval._detection.matching.matcher import match_greedily
from deteval._detection.matching.pairs import Candidates, Pairs, find_pairs
from deteval._detection.matching.table import MatchTable
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray

_TIERS = np.linspace(1, 0, 21).round(2)  # of overlap; closer pairs are made first
_DIGITS = 9  # of an overlap, so that equal shapes overlap by exactly 1


class Partners(NamedTuple):
    """The pairs that have been made. Each row is in at most one."""

    of_a: IndexArray  # each row's partner in B, or -1
    of_b: IndexArray
    overlap: FloatArray  # of each row of A with its partner; NaN for shapes without area

    def add(self, a: IndexArray, b: IndexArray, overlap: FloatArray | float) -> None:
        self.of_a[a], self.of_b[b], self.overlap[a] = b, a, overlap


def find_partners(
    table: MatchTable, scores: FloatArray, counts_in_a: BoolArray, counts_in_b: BoolArray
) -> Partners:
    """Pair the table's objects, which are A and have these `scores`, with its detections.

    Boxes of one class that both count come first, so that a faint duplicate takes nobody's place.
    Then come the other boxes of one class, and last the boxes that count and differ in class.
    """
    a, b, protocol = table.truth, table.detections, table.protocol
    partners = Partners(
        np.full(len(a), -1, np.int32), np.full(len(b), -1, np.int32), np.full(len(a), np.nan)
    )

    def pair(candidates: Candidates) -> None:
        gaps = np.abs(scores[candidates.object] - b.score[candidates.detection])
        _pair_closest_first(candidates, gaps, partners)

    alike = Candidates(table.ranked[table.pairs.position], *table.pairs[1:])
    pair(alike.where(counts_in_a[alike.object] & counts_in_b[alike.detection]))
    pair(alike)
    _pair_empty_shapes(table, scores, partners)

    rows = np.flatnonzero(counts_in_b & (partners.of_b < 0)).astype(np.int32)
    objects = np.flatnonzero(counts_in_a & (partners.of_a < 0)).astype(np.int32)
    if len(rows) and len(objects) and not protocol.class_agnostic:
        pooled, floor = protocol.derive(class_agnostic=True), protocol.iou_thresholds[0] - 1e-10
        every = np.arange(len(rows), dtype=np.int32)
        pairs = find_pairs(a.take(objects), b.take(rows), every, pooled, floor)
        pair(Candidates(rows[pairs.position], objects[pairs.object], pairs.overlap))
    return partners


def _pair_closest_first(candidates: Candidates, score_gaps: FloatArray, partners: Partners) -> None:
    """Pair the rows that are still free. Between equal overlaps, the nearer score decides.

    A single greedy pass would let a box whose partner is gone take that of its neighbour.
    """
    candidates = candidates._replace(overlap=candidates.overlap.round(_DIGITS))
    candidates = candidates.where(np.lexsort((score_gaps, -candidates.overlap)))
    roles = np.zeros((1, len(partners.of_a)), np.uint8)
    for floor in _TIERS:
        is_free = (partners.of_a[candidates.object] < 0) & (partners.of_b[candidates.detection] < 0)
        candidates = candidates.where(is_free)
        tier = candidates.where(candidates.overlap >= floor)
        # Each row of B takes its turn at the place of its best pair.
        _, first, row = np.unique(tier.detection, return_index=True, return_inverse=True)
        order = np.argsort(first[row], kind="stable")
        tier = tier.where(order)
        pairs = Pairs(first[row][order].astype(np.int32), tier.object, tier.overlap)
        matched = match_greedily(pairs, pairs.overlap, np.array([floor]), roles, True)[0]
        made = tier.where(matched[0, 0] > 0)
        partners.add(made.object, made.detection, made.overlap)


def _pair_empty_shapes(table: MatchTable, scores: FloatArray, partners: Partners) -> None:
    """Pair the rows without area by their boxes. They overlap nothing, not even their copies."""

    def empty(
        rows: Annotations, score: FloatArray, partner: IndexArray
    ) -> tuple[IndexArray, Placed]:
        free = np.flatnonzero(partner < 0).astype(np.int32)
        is_empty = (rows.boxes[free, 2:] <= 0).any(axis=1)
        if table.protocol.geometry.shape_type is not None and rows.shapes is not None:
            is_empty |= rows.shapes.take(free).areas() <= 0
        free = free[is_empty][np.argsort(-score[free[is_empty]], kind="stable")]
        return free, (rows.boxes[free], rows.image[free], rows.label[free])

    in_a, placed_a = empty(table.truth, scores, partners.of_a)
    in_b, placed_b = empty(table.detections, table.detections.score, partners.of_b)
    if len(in_a) and len(in_b):
        paired = pair_detections(placed_a, placed_b, len(table.truth.images))
        partners.add(in_a[paired >= 0], in_b[paired[paired >= 0]], np.nan)
