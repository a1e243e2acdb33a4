"""The tasks of an evaluation: survey and split each part, match by image, and score by class."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from deteval._data import Annotations, Classes, GroundTruth, Images
from deteval._data.invalid_rows import InvalidRows
from deteval._data.outcomes import Outcomes
from deteval._data.ranking import group_rows, rank, rank_in_group
from deteval._detection.matching.selection import discarded_objects, labels_of
from deteval._detection.matching.table import MatchTable
from deteval._detection.pipeline import PipelineRun, ScoringOptions, run_pipeline
from deteval._utils.arrays import IndexArray, OffsetArray, is_missing, offsets_of
from deteval._utils.errors import InputError, Log
from deteval.curves._classes import ClassScores, score_classes
from deteval.distributed._cluster import unpack
from deteval.distributed._diagnostics import check_partition, first_invalid_row
from deteval.distributed._joining import Link
from deteval.distributed._parts import Part, extract, with_tables, without_tables
from deteval.protocols import Protocol

Links = tuple[Link, Link]
_SAMPLE = 1000  # objects of each part


@dataclass(frozen=True)
class Plan:
    """How the work is divided, and what partitions must know about the whole input."""

    options: ScoringOptions  # with one protocol, which no partition amends
    log: Log  # of reading and joining
    n_partitions: int  # image i is image i // n of partition i % n
    class_starts: tuple[int, ...]  # where each block of classes starts, and where the last stops
    sized_by_shape: bool = False  # for all detections, since some have no box


class PartitionFindings(NamedTuple):
    """What the caller needs from one partition, besides the scores."""

    log: Log
    invalid: list[InvalidRows]  # the first example of each kind
    n_images: int
    has_objects: bool
    sized_by_shape: bool | None  # None without detections


class Matched(NamedTuple):
    """What one partition has of one block of classes. It holds no boxes or shapes."""

    outcomes: Outcomes
    image: IndexArray  # (position,): in the whole data set
    counts: OffsetArray  # (2, class): the objects that count, and the detections
    reports: list[PartitionFindings]  # only the first block gets the partition's report


class Scored(NamedTuple):
    """The scores of one block of classes."""

    scores: ClassScores
    counts: OffsetArray
    reports: list[PartitionFindings]


def sample_objects(part: Part, links: Links, classes: Classes, for_poses: bool) -> Annotations:
    """Sample a part's objects. Those that may decide a rule on their own are all included."""
    truth = replace(cast(GroundTruth, links[0].adopt(part)), shapes=None)
    truth = truth.reindex(truth.images, classes)
    sampled = truth.ignore | (is_missing(truth.stated_area) & for_poses)
    sampled[np.flatnonzero(~sampled)[:: len(truth) // _SAMPLE + 1]] = True
    return without_tables(truth.take(sampled))


def count_detections(part: Part, links: Links) -> OffsetArray:
    """Count a part's detections of each joined class."""
    detections = links[1].adopt(part)
    return np.bincount(detections.label, minlength=len(detections.classes))


def split(part: Part, links: Links, role: int, plan: Plan) -> list[tuple[int, Annotations]]:
    """Return a parcel of the part's rows for each partition that has any."""
    rows = without_tables(links[role].adopt(part))
    image, partition = np.divmod(rows.image, np.int32(plan.n_partitions))
    rows = replace(rows, image=image)
    order, starts = group_rows(partition, plan.n_partitions)
    spans = enumerate(pairwise(starts))
    return [(at, extract(rows, order[start:stop])) for at, (start, stop) in spans if start < stop]


def most_objects(received: Any, links: Links, partition: int, plan: Plan) -> int:
    """Return the largest number of scored objects in one image of a partition."""
    table = _run(received, links, partition, plan)[0].table
    image = table.truth.image[~discarded_objects(table.truth, table.protocol)]
    return int(np.bincount(image).max(initial=0))


def match(received: Any, links: Links, partition: int, plan: Plan) -> list[tuple[int, Matched]]:
    """Match one partition, and return its outcomes for each block of classes."""
    run, image_index = _run(received, links, partition, plan)
    table, detections = run.table, run.table.detections
    log = check_partition(run, partition, plan.n_partitions)
    sized_by_shape = run.detections.sized_by_shape if len(run.detections) else None
    invalid = list(map(first_invalid_row, run.invalid))
    report = PartitionFindings(
        log, invalid, len(table.truth.images), bool(len(run.truth)), sized_by_shape
    )
    outcomes, rows = _to_send(table)
    object_labels = labels_of(table.truth, table.protocol)[table.counted[0]]
    labels = object_labels, labels_of(detections, table.protocol)
    counts = np.array([np.bincount(label, minlength=outcomes.n_classes) for label in labels])
    parcels = []
    for block, (first, stop) in enumerate(pairwise(plan.class_starts)):
        starts = outcomes.starts[first : stop + 1]
        positions = np.arange(starts[0], starts[-1])
        of_block = outcomes.take(positions, starts - starts[0], outcomes.n_objects[:, first:stop])
        image = image_index[detections.image[rows[positions]]]
        reports = [] if block else [report]
        parcels.append((block, Matched(of_block, image, counts[:, first:stop], reports)))
    return parcels


def score(received: Any, protocol: Protocol) -> Scored:
    """Score one block of classes, from every partition's outcomes."""
    parts: list[Matched] = unpack(received)
    counts = np.sum([part.counts for part in parts], axis=0)
    reports = [report for part in parts for report in part.reports]
    outcomes = _merge(parts)
    del parts
    if protocol.cap_scope == "class" and protocol.max_dets:
        outcomes = replace(outcomes, rank_in_image=rank_in_group(outcomes.starts))
        outcomes = outcomes.capped(min(protocol.max_dets[-1], len(outcomes.score)))
    return Scored(score_classes(outcomes, protocol), counts, reports)


def _run(received: Any, links: Links, partition: int, plan: Plan) -> tuple[PipelineRun, IndexArray]:
    """Run the pipeline on one partition. Also return each image's index in the whole data set."""
    parcels, whole = unpack(received), links[0].like.images
    chosen = slice(partition, None, plan.n_partitions)
    declared = None if whole.declared is None else whole.declared[chosen]
    images = Images(whole.ids[chosen], whole.fields[chosen], declared)
    inputs: list[Any] = [
        with_tables(
            replace(link.like, images=images, classes=links[0].like.classes),
            [parcel for parcel in parcels if parcel.noun == link.like.noun],
        )
        for link in links
    ]
    if plan.sized_by_shape:
        inputs[1] = replace(inputs[1], sized_by_shape=True)

    def run_with(options: ScoringOptions) -> PipelineRun:
        log = Log(list(plan.log.notes), list(plan.log.findings))
        return run_pipeline(inputs[0], inputs[1], options, log)

    try:
        run = run_with(plan.options)
    except InputError:
        # For invalid rows, the caller raises the error, once it has every partition's count.
        run = run_with(replace(plan.options, drop_invalid=True))
        if not run.invalid:
            raise
    return run, images.positions(run.table.truth.images.ids) * plan.n_partitions + partition


def _to_send(table: MatchTable) -> tuple[Outcomes, IndexArray]:
    """Return the outcomes without their unmatched pairs, and the row at each position."""
    outcomes, protocol, detections = table.outcomes, table.protocol, table.detections
    outcomes = outcomes.take_pairs(np.flatnonzero(outcomes.matched.any(axis=(0, 1))))
    if protocol.cap_scope != "class" or not protocol.max_dets:
        return outcomes, table.ranked
    # A class's best detections are among the best of each partition, and worse ones never change
    # their matches. Those that a filter removed use up places too, so they are sent as ignored.
    label = labels_of(detections, protocol)
    ranking = rank(detections.score, label, outcomes.n_classes, detections.image)
    ranking = ranking.keep(rank_in_group(ranking.starts) < min(protocol.max_dets[-1], len(label)))
    position_of_row = np.empty(len(label), np.int32)
    position_of_row[ranking.rows] = np.arange(len(ranking.rows))
    moved = position_of_row[table.ranked]
    ignored = np.ones((len(outcomes.ignore_if_unmatched), len(ranking.rows)), bool)
    ignored[:, moved] = outcomes.ignore_if_unmatched
    widened = replace(
        outcomes,
        starts=ranking.starts,
        score=detections.score[ranking.rows],
        rank_in_image=ranking.rank_in_image,
        ignore_if_unmatched=ignored,
        position=moved[outcomes.position],
    )
    return widened, ranking.rows


def _merge(parts: Sequence[Matched]) -> Outcomes:
    """Rank all partitions together. Ties on score and image keep their partition's order."""
    every = [part.outcomes for part in parts]
    names = "score", "rank_in_image", "ignore_if_unmatched", "matched", "true_positive"
    columns = {name: np.concatenate([getattr(item, name) for item in every], -1) for name in names}
    shifts = offsets_of(np.array([len(item.score) for item in every]))[:-1]
    columns["position"] = np.concatenate(
        [item.position + shift for item, shift in zip(every, shifts, strict=True)]
    )
    if any(item.credit is not None for item in every):
        columns["credit"] = np.concatenate(
            [np.ones(len(item.position)) if item.credit is None else item.credit for item in every]
        )
    classes = np.arange(every[0].n_classes, dtype=np.int32)
    rows, starts, _ = rank(
        columns["score"],
        np.concatenate([classes.repeat(np.diff(item.starts)) for item in every]),
        len(classes),
        np.concatenate([part.image for part in parts]),
    )
    n_objects = np.sum([item.n_objects for item in every], axis=0)
    return replace(every[0], **cast(Any, columns)).take(rows, starts, n_objects)
