"""Matches detections to objects under a protocol."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data import Detections, GroundTruth
from deteval._data.outcomes import THRESHOLDS_PER_WORD, Outcomes, Words
from deteval._detection.matching import _greedy
from deteval._detection.matching.pairs import Pairs, find_pairs
from deteval._detection.matching.roles import ignored_if_unmatched, object_roles, object_weights
from deteval._detection.matching.selection import class_count, labels_of, select_detections
from deteval._detection.matching.table import MatchTable
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray
from deteval.protocols import Protocol


def match_joined(
    truth: GroundTruth,
    detections: Detections,
    protocol: Protocol,
    find: Callable[..., Pairs] = find_pairs,
) -> MatchTable:
    """Match aligned and validated inputs, at every threshold and in every area range."""
    protocol.geometry.require_pixels(truth, protocol)
    ranking = select_detections(truth, detections, protocol)
    floor = float(_lowest_passing_overlaps(protocol).min())
    ranked = ranking.rows
    by_position, pairs = parallel.run_both(
        lambda: (detections.score[ranked], ignored_if_unmatched(detections, ranked, protocol)),
        lambda: find(truth, detections, ranked, protocol, floor),
    )
    score, ignore_if_unmatched = by_position
    counts, matches = _match_pairs(truth, protocol, pairs, score, object_roles(truth, protocol))
    outcomes = Outcomes(
        starts=ranking.starts,
        score=score,
        rank_in_image=ranking.rank_in_image,
        ignore_if_unmatched=ignore_if_unmatched,
        **matches,
    )
    return MatchTable(truth, detections, protocol, ranked, pairs, counts, outcomes)


def match_subset(table: MatchTable, objects: BoolArray, detections: BoolArray | None) -> MatchTable:
    """Match the same pairs as a size range does: only these objects count.

    With `detections`, only those are false positives if they match nothing.
    """
    outcomes, roles = table.outcomes, object_roles(table.truth, table.protocol)
    roles[~objects & (roles & _greedy.IGNORED == 0)] |= _greedy.IGNORED | _greedy.FALLBACK
    counts, matches = _match_pairs(table.truth, table.protocol, table.pairs, outcomes.score, roles)
    if detections is not None:
        matches["ignore_if_unmatched"] = outcomes.ignore_if_unmatched | ~detections[table.ranked]
    return replace(table, counted=counts, outcomes=replace(outcomes, **matches))


def _match_pairs(
    truth: GroundTruth,
    protocol: Protocol,
    pairs: Pairs,
    score: FloatArray,
    roles: NDArray[np.uint8],
) -> tuple[BoolArray, dict[str, Any]]:
    """Return which objects count, and the fields of `Outcomes` that depend on the objects."""
    min_overlaps = _lowest_passing_overlaps(protocol)
    matched, true_positive = match_greedily(
        pairs, pairs.overlap, min_overlaps, roles, protocol.matcher == "best_free"
    )
    if protocol.crowds == "group":  # a group is found only by a score above 0
        true_positive[..., truth.crowd[pairs.object] & (score[pairs.position] <= 0)] = 0
    weights, counts = object_weights(truth, protocol), roles & _greedy.IGNORED == 0
    label, n_classes = labels_of(truth, protocol), class_count(truth, protocol)
    n_objects = [np.bincount(label, weights * counted, n_classes) for counted in counts]
    return counts, {
        "n_thresholds": len(min_overlaps),
        "n_objects": np.array(n_objects, float),
        "position": pairs.position,
        "matched": matched,
        "true_positive": true_positive,
        "credit": None if (weights == 1).all() else weights[pairs.object],
    }


def _lowest_passing_overlaps(protocol: Protocol) -> FloatArray:
    thresholds = np.array(protocol.iou_thresholds)
    if protocol.single_precision:
        thresholds = thresholds.astype(np.float32).astype(np.float64)
    if protocol.comparison == ">":
        return np.nextafter(thresholds, np.inf)
    return np.minimum(thresholds, 1 - 1e-10)  # so that rounding cannot fail a perfect box at 1


def match_greedily(
    pairs: Pairs,
    values: FloatArray,
    floors: FloatArray,
    roles: NDArray[np.uint8],
    second_choice: bool,
) -> tuple[Words, Words]:
    """Let each detection in turn take its best object, among the pairs whose value reaches a floor.

    Returns the bits of the pairs that were made and of the true positives among them, with one
    matching for each row of `roles` and each floor.
    """
    words = parallel.chunks(len(floors), THRESHOLDS_PER_WORD)
    passes = np.empty((len(words), len(values)), np.uint32)
    for (start, stop), word in zip(words, passes, strict=True):
        _greedy.passing_thresholds(values, floors[start:stop], word)
    matched, true_positive = np.empty((2, len(roles), *passes.shape), np.uint32)

    def match_one(at: tuple[int, int]) -> None:
        area, word = at
        rules = passes[word], roles[area], second_choice
        _greedy.match_objects(pairs.position, pairs.object, *rules, matched[at], true_positive[at])

    parallel.map_all(match_one, list(product(range(len(roles)), range(len(words)))))
    return matched, true_positive
