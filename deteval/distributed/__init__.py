"""Scoring on a Dask cluster, for data that outgrows one machine. It needs the extra ``dask``."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Unpack, cast

import numpy as np

from deteval._api.result import DetectionResult
from deteval._data import GroundTruth
from deteval._detection.checks.given_options import obey_options
from deteval._detection.pipeline import Options, ScoringOptions, evaluate_quietly, run_pipeline
from deteval._detection.scores import DetectionScores, summarise
from deteval._detection.validation import check_has_objects
from deteval._io.join.selection import chosen_classes
from deteval._utils import parallel
from deteval._utils.arrays import OffsetArray, offsets_of
from deteval._utils.choices import IouType, ProtocolName
from deteval._utils.errors import InputError, emit_warnings, short_repr
from deteval._utils.text import pluralize
from deteval.curves._classes import MAX_SAMPLES, ClassScores
from deteval.distributed import _stages as stages
from deteval.distributed._cluster import broadcast, connected, exchange, results, task
from deteval.distributed._diagnostics import merge_findings, merge_invalid_rows
from deteval.distributed._joining import Joined, join_sources
from deteval.distributed._parts import BYTES_PER_PART, with_tables
from deteval.protocols import Protocol
from deteval.protocols._published import RuleOptions
from deteval.protocols._stated import protocol_for

__all__ = ["evaluate"]


def evaluate(
    gt: Any,
    dt: Any,
    protocol: ProtocolName | str | Protocol | None = None,
    iou_type: IouType | None = None,
    *,
    scheduler: Any = None,
    partitions: int | None = None,
    **options: Unpack[Options],
) -> DetectionResult:
    """Run `deteval.evaluate` on a cluster, with the same scores to the last bit.

    Parameters
    ----------
    gt, dt : Parquet file or folder, or Dask frame
        In any row order. Workers must see the same paths. Anything else that
        `deteval.evaluate` takes is read whole by this process, and sent to them.
    protocol : str or Protocol, optional
        The rules, as for `deteval.evaluate`.
    iou_type : {"bbox", "segm", "keypoints", "obb", "box3d", "boundary"}, optional
        The geometry, as for `deteval.evaluate`.
    scheduler : "local", address or ``distributed.Client``, optional
        "local" starts one worker per core (or `threads` of them) on loopback, for this call.
        By default the current client, or else "local".
    partitions : int, optional
        Into how many groups the images are divided. By default one for every 32 MB of rows,
        which is about 500,000 boxes. The scores do not depend on it.
    **options
        The other keywords of `deteval.evaluate`.

    Returns
    -------
    DetectionResult
        Without a match table, so without curves. A benchmark with a scorer of its own, such as
        KITTI, needs all matches at once, so this process scores it and the result has them.
    """
    scoring = ScoringOptions.parse(protocol, iou_type, **options)
    _require_distributable(scoring.rules.protocol, partitions)
    with parallel.using(scoring.threads), connected(scheduler) as client:
        if scoring.rules.protocol._traits.is_benchmark:
            gt, dt = (data.compute() if hasattr(data, "to_delayed") else data for data in (gt, dt))
            scores = evaluate_quietly(gt, dt, protocol, iou_type, **options)
            note = f"This process scored all rows, as {scores.protocol.name} needs them at once."
            scores = replace(scores, notes=(*scores.notes, note))
        else:
            scores = _score(client, join_sources(client, gt, dt, scoring), scoring, partitions)
    findings = emit_warnings(scores.warnings, strict=scoring.strict, accept=scoring.accept)
    return DetectionResult._of(replace(scores, warnings=findings))


def _require_distributable(protocol: Protocol, partitions: int | None) -> None:
    if partitions is not None and (not isinstance(partitions, Integral) or partitions < 1):
        raise InputError(
            f"partitions must be a whole number of at least 1, not {short_repr(partitions)}."
        )
    if protocol.crowds == "group" and not (protocol.group_weight * 1024).is_integer():
        raise InputError(
            f"Sums of a group_weight of {protocol.group_weight} depend on their order, so a "
            "cluster cannot give them exactly. Use a multiple of 1/1024, such as 0.5.",
            "not-distributed",
        )


def _score(
    client: Any, joined: Joined, options: ScoringOptions, partitions: int | None
) -> DetectionScores:
    """Plan the work, run it, and put the scores of all classes together."""
    links = broadcast(client, joined.links)
    protocol = _protocol_of(client, joined, links, options)
    options = replace(options, rules=RuleOptions(protocol))
    # Without rows, the pipeline still tells which classes are scored, and under which rules.
    truth, detections = cast(Any, [link.like for link in joined.links])
    empty = summarise(run_pipeline(truth, detections, options).table)
    tasks = [task(stages.count_detections, part, links) for part in joined.parts[1]]
    counts = sum(results(client, tasks), np.zeros(len(truth.classes), np.int64))
    counts = (
        counts[:1]
        if protocol.class_agnostic
        else counts[truth.classes.positions(empty.classes.ids)]
    )

    def plan_for(count: int) -> stages.Plan:
        count = max(min(count, len(truth.images)), 1)
        return stages.Plan(options, joined.log, count, _class_starts(counts, count))

    usual = plan_for(-(-joined.size // BYTES_PER_PART))
    plan = plan_for(int(partitions)) if partitions else usual
    try:
        scored = _match_and_score(client, joined, links, plan)
    except InputError:
        if plan.n_partitions <= usual.n_partitions:
            raise
        # A few images can lack what the input as a whole has, such as any mask or any score.
        plan = usual
        scored = _match_and_score(client, joined, links, plan)
    reports = scored[0].reports
    findings = [kind.to_finding() for kind in merge_invalid_rows(one.invalid for one in reports)]
    findings += merge_findings(report.log.findings for report in reports)
    if not any(report.has_objects for report in reports):
        findings += check_has_objects(truth)
    n_objects, n_detections = np.hstack([block.counts for block in scored])
    note = f"Scored on a Dask cluster, in {pluralize(plan.n_partitions, 'partition')}."
    return replace(
        empty,
        n_images=sum(report.n_images for report in reports),
        n_objects=n_objects,
        n_detections=n_detections,
        warnings=tuple(obey_options(findings, options.reading)),
        notes=(*reports[0].log.notes, note),
        _scores=_side_by_side([block.scores for block in scored]),
        _matches=None,
    )


def _protocol_of(client: Any, joined: Joined, links: Any, options: ScoringOptions) -> Protocol:
    """Decide once which rules the ground truth states, so that all partitions follow the same."""
    rules, truth = options.rules, cast(GroundTruth, joined.links[0].like)
    if rules.named is not None:
        return rules.protocol
    if options.reading.classes is not None:
        truth = replace(truth, classes=chosen_classes(truth.classes, options.reading.classes, []))
    for_poses = rules.protocol.geometry.scales_by_area
    tasks = [
        task(stages.sample_objects, part, links, classes=truth.classes, for_poses=for_poses)
        for part in joined.parts[0]
    ]
    return protocol_for(with_tables(truth, list(results(client, tasks))), rules, joined.log.notes)


def _match_and_score(
    client: Any, joined: Joined, links: Any, plan: stages.Plan
) -> list[stages.Scored]:
    """Bring each image's rows together to match them, and then each class's to score them."""

    def for_partitions(stage: Any, plan: stages.Plan, *roles: int) -> list[Any]:
        parts = [(role, part) for role in roles for part in joined.parts[role]]
        parcels = [task(stages.split, part, links, role=role, plan=plan) for role, part in parts]
        received = enumerate(exchange(parcels, plan.n_partitions))
        return [task(stage, rows, links, partition=at, plan=plan) for at, rows in received]

    protocol, matching = plan.options.rules.protocol, plan
    if protocol.cap_follows_objects and protocol.max_dets:
        most = max(results(client, for_partitions(stages.most_objects, plan, 0)))
        raised = {"max_dets": max(protocol.max_dets[-1], most), "cap_follows_objects": False}
        matching = replace(plan, options=replace(plan.options, rules=RuleOptions(protocol, raised)))
    blocks = exchange(for_partitions(stages.match, matching, 0, 1), len(plan.class_starts) - 1)
    scored = list(results(client, [task(stages.score, one, protocol=protocol) for one in blocks]))
    reports = scored[0].reports
    if not plan.options.drop_invalid and any(report.invalid for report in reports):
        raise merge_invalid_rows(report.invalid for report in reports)[0].to_error()
    if {report.sized_by_shape for report in reports} >= {True, False}:
        # If any detection has no box, all are sized by their masks.
        return _match_and_score(client, joined, links, replace(plan, sized_by_shape=True))
    return scored


def _class_starts(n_detections: OffsetArray, n_blocks: int) -> tuple[int, ...]:
    """Divide the classes into blocks of similar size. A large class gets a block to itself."""
    starts = offsets_of(n_detections)
    at_edges = starts[1:].searchsorted(np.arange(1, n_blocks) * starts[-1] // n_blocks)
    inner = {at for at in np.r_[at_edges, at_edges + 1].tolist() if 0 < at < len(n_detections)}
    return (0, *sorted(inner), len(n_detections))


def _side_by_side(blocks: Sequence[ClassScores]) -> ClassScores:
    """Join the scores of consecutive blocks of classes."""

    def joined(name: str, axis: int = 1) -> Any:
        parts = [getattr(block, name) for block in blocks]
        return None if any(item is None for item in parts) else np.concatenate(parts, axis)

    # With very many classes one process keeps no samples, which changes the last bit of a mean.
    sampled = (
        sum(0 if block.samples is None else block.samples.size for block in blocks) <= MAX_SAMPLES
    )
    return ClassScores(
        joined("n_objects"),
        joined("ap"),
        joined("recall"),
        joined("samples") if sampled else None,
        joined("by_score", 0),
    )
