"""The work of a run: split by image, match each partition, and score each run of classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from deteval._data import Detections, GroundTruth, Images
from deteval._data.outcomes import Outcomes
from deteval._data.ranking import group_rows, rank, rank_in_group
from deteval._detection.matching.matcher import match_joined
from deteval._detection.matching.selection import labels_of
from deteval._detection.matching.table import MatchTable
from deteval._detection.validation import apply_zero_area
from deteval._detection.validation.rows import leave_out_unknown_classes
from deteval._utils.arrays import FloatArray, IndexArray, OffsetArray, offsets_of
from deteval._utils.errors import Finding
from deteval.curves._classes import ClassScores, score_classes
from deteval.distributed._cluster import unpack
from deteval.distributed._diagnostics import review_partition
from deteval.distributed._parts import Columns, Part, columns_of, rows_of
from deteval.distributed._statistics import Links, valid_part
from deteval.protocols import Protocol

Review = tuple[list[Finding], list[str]]


@dataclass(frozen=True)
class Plan:
    protocol: Protocol  # with a cap that follows objects already raised
    n_partitions: int  # image i is image i // n of partition i % n
    class_cuts: tuple[int, ...]  # where each run of classes starts, and where the last stops


class Matched(NamedTuple):
    """What one partition has of one run of classes. It holds no boxes."""

    outcomes: Outcomes
    image: IndexArray  # (position,): in the whole data set
    n_objects: OffsetArray  # (class,)
    reviews: Review | None  # sent to the first run only


class Scored(NamedTuple):
    scores: ClassScores
    n_objects: OffsetArray
    reviews: list[Review]


def split(part: Part, links: Links, role: int, plan: Plan) -> list[tuple[int, tuple[int, Columns]]]:
    """A part's valid rows, for each partition that has any."""
    columns = columns_of(valid_part(part, links, role)[0])
    columns["image"], partition = np.divmod(columns["image"], np.int32(plan.n_partitions))
    order, starts = group_rows(partition, plan.n_partitions)
    return [
        (at, (role, {name: item.take(order[a:b], axis=0) for name, item in columns.items()}))
        for at, (a, b) in enumerate(pairwise(starts))
        if a < b
    ]


def match(received: Any, links: Links, partition: int, plan: Plan) -> list[tuple[int, Matched]]:
    """One partition's outcomes, for each run of classes."""
    truth, detections = _assemble(received, links, slice(partition, None, plan.n_partitions))
    truth = apply_zero_area(truth, plan.protocol)
    objects, found, unknown = leave_out_unknown_classes(truth, detections, plan.protocol)
    table = match_joined(objects, found, plan.protocol)
    findings, notes = review_partition(table, truth, detections, partition, plan.n_partitions)
    outcomes, rows = _to_send(table)
    image = found.image.take(rows) * np.int32(plan.n_partitions) + np.int32(partition)
    label = labels_of(objects, plan.protocol)[table.counted[0]]
    n_objects = np.bincount(label, minlength=outcomes.n_classes)
    parcels = []
    for run, (first, stop) in enumerate(pairwise(plan.class_cuts)):
        mine = image[outcomes.starts[first] : outcomes.starts[stop]]
        reviews = None if run else ([*findings, *unknown], notes)
        matched = Matched(_of_classes(outcomes, first, stop), mine, n_objects[first:stop], reviews)
        parcels.append((run, matched))
    return parcels


def score(received: Any, protocol: Protocol) -> Scored:
    """One run of classes, from every partition's outcomes."""
    parts: list[Matched] = unpack(received)
    n_objects = np.sum([part.n_objects for part in parts], axis=0)
    reviews = [part.reviews for part in parts if part.reviews]
    outcomes = _merge(parts)
    del parts
    if protocol.cap_scope == "class" and protocol.max_dets:
        outcomes = replace(outcomes, rank_in_image=rank_in_group(outcomes.starts))
        outcomes = outcomes.capped(min(protocol.max_dets[-1], len(outcomes.score)))
    return Scored(score_classes(outcomes, protocol), n_objects, reviews)


def _assemble(received: Any, links: Links, chosen: slice) -> tuple[GroundTruth, Detections]:
    parcels, whole = unpack(received), links[0].like.images
    declared = None if whole.declared is None else whole.declared[chosen]
    images = Images(whole.ids[chosen], whole.fields[chosen], declared)
    truth, detections = (
        rows_of(replace(link.like, images=images), [mine for role, mine in parcels if role == at])
        for at, link in enumerate(links)
    )
    return cast(GroundTruth, truth), replace(cast(Detections, detections), classes=truth.classes)


def _to_send(table: MatchTable) -> tuple[Outcomes, IndexArray]:
    """The outcomes without the pairs that came to nothing, and the row at each position."""
    outcomes, protocol, detections = table.outcomes, table.protocol, table.detections
    outcomes = _with_pairs(outcomes, np.flatnonzero(outcomes.matched.any(axis=(0, 1))))
    if protocol.cap_scope != "class" or not protocol.max_dets:
        return outcomes, table.ranked
    # A class's best detections are among the best of each partition, and worse ones never change
    # their matches. Those that a filter removed use up places too, so they go along, excused.
    label = labels_of(detections, protocol)
    ranking = rank(detections.score, label, outcomes.n_classes, detections.image)
    ranking = ranking.keep(rank_in_group(ranking.starts) < min(protocol.max_dets[-1], len(label)))
    moved = _inverse(ranking.rows, len(label))[table.ranked]
    excused = np.ones((len(outcomes.ignore_if_unmatched), len(ranking.rows)), bool)
    excused[:, moved] = outcomes.ignore_if_unmatched
    widened = replace(
        outcomes, starts=ranking.starts, score=detections.score[ranking.rows],
        rank_in_image=ranking.rank_in_image, ignore_if_unmatched=excused,
        position=moved[outcomes.position],
    )  # fmt: skip
    return widened, ranking.rows


def _with_pairs(outcomes: Outcomes, pairs: NDArray[Any]) -> Outcomes:
    return replace(
        outcomes,
        position=outcomes.position.take(pairs),
        matched=outcomes.matched.take(pairs, axis=-1),
        true_positive=outcomes.true_positive.take(pairs, axis=-1),
        credit=None if outcomes.credit is None else outcomes.credit.take(pairs),
    )


def _of_classes(outcomes: Outcomes, first: int, stop: int) -> Outcomes:
    low, high = bounds = outcomes.starts[[first, stop]].astype(np.int32)
    mine = _with_pairs(outcomes, np.arange(*outcomes.position.searchsorted(bounds)))
    return replace(
        mine,
        n_objects=mine.n_objects[:, first:stop],
        starts=mine.starts[first : stop + 1] - low,
        score=mine.score[low:high],
        rank_in_image=mine.rank_in_image[low:high],
        ignore_if_unmatched=mine.ignore_if_unmatched[:, low:high],
        position=mine.position - low,
    )


def _merge(parts: Sequence[Matched]) -> Outcomes:
    """All partitions in one ranking. Rows that tie on score and image are of one partition, whose
    order they keep."""
    every = [part.outcomes for part in parts]

    def joined(name: str) -> Any:
        return np.concatenate([getattr(item, name) for item in every], axis=-1)

    classes = np.arange(every[0].n_classes, dtype=np.int32)
    scores = joined("score")
    ranking = rank(
        scores,
        np.concatenate([classes.repeat(np.diff(item.starts)) for item in every]),
        len(classes),
        np.concatenate([part.image for part in parts]),
    )
    rows, starts, scores = ranking.rows, ranking.starts, scores[ranking.rows]
    del ranking
    shifts = offsets_of(np.array([len(item.score) for item in every]))[:-1]
    paired = joined("position") + shifts.repeat([len(item.position) for item in every])
    credit: FloatArray | None = None
    if any(item.credit is not None for item in every):
        credit = np.concatenate(
            [np.ones(len(item.position)) if item.credit is None else item.credit for item in every]
        )
    merged = Outcomes(
        n_thresholds=every[0].n_thresholds,
        n_objects=np.sum([item.n_objects for item in every], axis=0),
        starts=starts,
        score=scores,
        rank_in_image=joined("rank_in_image")[rows],
        ignore_if_unmatched=np.array([item[rows] for item in joined("ignore_if_unmatched")]),
        position=_inverse(rows, len(rows))[paired],
        matched=joined("matched"),
        true_positive=joined("true_positive"),
        credit=credit,
    )
    return _with_pairs(merged, merged.position.argsort(kind="stable"))


def _inverse(rows: IndexArray, n_rows: int) -> IndexArray:
    """The position of each row that has one."""
    position = np.empty(n_rows, np.int32)
    position[rows] = np.arange(len(rows), dtype=np.int32)
    return position
