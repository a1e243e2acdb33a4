"""Scoring on a Dask cluster, for boxes that outgrow one machine. It needs the extra ``dask``."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Unpack, cast

import numpy as np

from deteval._api.result import DetectionResult
from deteval._data import Classes, Detections, GroundTruth
from deteval._detection.checks.stated import obey_options
from deteval._detection.pipeline import Options
from deteval._detection.validation.rows import leave_out_unknown_classes
from deteval._io.options import ReadOptions
from deteval._utils import parallel
from deteval._utils.arrays import OffsetArray, offsets_of
from deteval._utils.choices import IouType, ProtocolName
from deteval._utils.errors import Hint, InputError, emit_warnings, short_repr, suggest
from deteval._utils.text import pluralize
from deteval.curves._classes import MAX_SAMPLES, ClassScores
from deteval.distributed import _stages as stages
from deteval.distributed._cluster import broadcast, connected, exchange, results, task
from deteval.distributed._diagnostics import merge_findings
from deteval.distributed._joining import Joined, join_sources
from deteval.distributed._statistics import Statistics, gather_statistics
from deteval.protocols import Protocol, resolve_protocol
from deteval.protocols._stated import stated_protocol

__all__ = ["evaluate"]

_ROWS_PER_PARTITION = 500_000
_RULE_OPTIONS = ("iou", "max_dets", "area_ranges", "sigmas", "rules")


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
        Any geometry but "bbox" is refused.
    scheduler : "local", address or ``distributed.Client``, optional
        "local" starts one worker per core (or `threads` of them) on loopback, for this call.
        By default the current client, or else "local".
    partitions : int, optional
        Into how many groups the images are divided. By default one for every 500,000 rows.
        The scores do not depend on it.
    **options
        The other keywords of `deteval.evaluate`.

    Returns
    -------
    DetectionResult
        Without a match table, so without curves.
    """
    given: dict[str, Any] = dict(options)
    changes = {name: given.pop(name, None) for name in _RULE_OPTIONS}
    rules = resolve_protocol(protocol, iou_type, **changes)
    accept = given.pop("accept", None)
    strict, drop_invalid = given.pop("strict", False), given.pop("drop_invalid", False)
    threads = given.pop("threads", None)
    reading = ReadOptions.parse(given)
    _require_distributable(rules, partitions)
    with parallel.using(threads), connected(scheduler) as client:
        joined = join_sources(client, gt, dt, reading, drop_invalid)
        links = broadcast(client, joined.links)
        statistics = gather_statistics(client, joined, links, drop_invalid)
        if protocol is None:
            rules = stated_protocol(statistics.sample, iou_type, changes, joined.log.notes)
        result = _score(client, joined, links, statistics, rules, partitions)
    findings = obey_options(result.warnings, reading)
    return replace(result, warnings=emit_warnings(findings, strict=strict, accept=accept))


def _require_distributable(protocol: Protocol, partitions: int | None) -> None:
    if partitions is not None and (not isinstance(partitions, Integral) or partitions < 1):
        raise InputError(
            f"partitions must be a whole number of at least 1, not {short_repr(partitions)}."
        )
    protocol.refuse_benchmark("Scoring on a cluster")
    if protocol.geometry.shape_type is not None:
        raise InputError(
            f"A cluster scores only boxes, not {protocol.iou_type}. "
            + suggest("Pass {}, or leave out {}.", Hint("iou_type", "bbox"), "scheduler"),
            "not-distributed",
        )
    if protocol.crowds == "group" and not (protocol.group_weight * 1024).is_integer():
        raise InputError(
            f"Sums of a group_weight of {protocol.group_weight} depend on their order, so a "
            "cluster cannot give them exactly. Use a multiple of 1/1024, such as 0.5.",
            "not-distributed",
        )


def _score(
    client: Any,
    joined: Joined,
    links: Any,
    statistics: Statistics,
    protocol: Protocol,
    partitions: int | None,
) -> DetectionResult:
    classes, n_detections = _scored_classes(joined, statistics, protocol)
    plan = _plan(protocol, statistics, n_detections, partitions)
    parts = [
        task(stages.split, part, links, role=role, plan=plan)
        for role, mine in enumerate(joined.parts)
        for part in mine
    ]
    matched = [
        task(stages.match, received, links, partition=at, plan=plan)
        for at, received in enumerate(exchange(parts, plan.n_partitions))
    ]
    runs = exchange(matched, len(plan.class_cuts) - 1)
    scored = list(results(client, [task(stages.score, run, protocol=protocol) for run in runs]))
    reviews = scored[0].reviews
    findings = merge_findings(findings for findings, _ in reviews)
    how = f"Scored on a Dask cluster, in {pluralize(plan.n_partitions, 'partition')}."
    return DetectionResult(
        protocol=protocol,
        classes=classes,
        n_images=statistics.n_images,
        n_objects=np.concatenate([item.n_objects for item in scored]),
        n_detections=n_detections,
        warnings=(*joined.log.findings, *statistics.findings, *findings),
        notes=(*joined.log.notes, *reviews[0][1], how),
        _scores=_side_by_side([item.scores for item in scored]),
        _normalised=joined.links[0].like.normalised,
    )


def _scored_classes(
    joined: Joined, statistics: Statistics, protocol: Protocol
) -> tuple[Classes, OffsetArray]:
    """The classes of the result, and the detections of each."""
    truth, detections = cast(tuple[GroundTruth, Detections], [item.like for item in joined.links])
    classes = leave_out_unknown_classes(truth, detections, protocol)[0].classes
    counts = statistics.detections_by_class[truth.classes.positions(classes.ids)]
    if protocol.class_agnostic:
        return Classes.of(["all"]), counts.sum(keepdims=True)
    return classes, counts


def _plan(
    protocol: Protocol, statistics: Statistics, n_detections: OffsetArray, partitions: int | None
) -> stages.Plan:
    if protocol.cap_follows_objects and protocol.max_dets:
        cap = max(protocol.max_dets[-1], statistics.most_objects)
        protocol = protocol.derive(max_dets=cap, cap_follows_objects=False)
    count = int(partitions or -(-statistics.n_rows // _ROWS_PER_PARTITION))
    count = max(min(count, statistics.n_images), 1)
    # A class that holds a cut is scored on its own, so a large one has a worker to itself.
    starts = offsets_of(n_detections)
    holders = starts[1:].searchsorted(np.arange(1, count) * starts[-1] // count)
    inner = {cut for cut in np.r_[holders, holders + 1].tolist() if 0 < cut < len(n_detections)}
    return stages.Plan(protocol, count, (0, *sorted(inner), len(n_detections)))


def _side_by_side(runs: Sequence[ClassScores]) -> ClassScores:
    def joined(name: str, axis: int = 1) -> Any:
        parts = [getattr(run, name) for run in runs]
        return None if any(item is None for item in parts) else np.concatenate(parts, axis)

    # With very many classes one process keeps no samples, which changes the last bit of a mean.
    sampled = sum(0 if run.samples is None else run.samples.size for run in runs) <= MAX_SAMPLES
    return ClassScores(
        joined("n_objects"), joined("ap"), joined("recall"),
        joined("samples") if sampled else None, joined("by_score", 0),
    )  # fmt: skip
