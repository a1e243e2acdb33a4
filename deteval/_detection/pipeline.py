"""The one path from input to scores: read, join, validate, match and check."""

from __future__ import annotations

import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from deteval._data import Annotations, Detections, GroundTruth, Id
from deteval._data.geometry import get_geometry
from deteval._detection.benchmarks import summary_of
from deteval._detection.checks import review
from deteval._detection.checks.stated import obey_options
from deteval._detection.matching.matcher import match_joined
from deteval._detection.scores import DetectionScores, summarise
from deteval._detection.validation import validate
from deteval._detection.validation.rows import check_has_objects, leave_out_unknown_classes
from deteval._io.inference import Aligned, hold_pipes, load_pair, read_if_settled
from deteval._io.join.selection import chosen_classes
from deteval._io.options import ReadKeywords, ReadOptions
from deteval._utils import parallel
from deteval._utils.choices import IouType
from deteval._utils.errors import (
    Accept,
    InputError,
    Log,
    suggest,
    traits_of,
)
from deteval._utils.files import PathLike, hold_if_pipe
from deteval.protocols import Protocol, resolve_protocol
from deteval.protocols._published import BENCHMARKS
from deteval.protocols._stated import (
    has_shapes_for,
    held_geometry,
    is_upright_as_obb,
    stated_protocol,
)

_RULE_OPTIONS = ("iou", "max_dets", "area_ranges", "sigmas", "rules")


class Frame(typing.Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class CocoObject(typing.Protocol):
    dataset: Any


Input = PathLike | Mapping[Any, Any] | Iterable[Any] | CocoObject | Frame | Annotations


class Options(ReadKeywords, total=False):
    """The keywords of `evaluate`, for a function that passes them on."""

    iou: float | Sequence[float] | None
    max_dets: int | Sequence[int] | None
    area_ranges: Mapping[str, tuple[float, float]] | None
    sigmas: Sequence[float] | None
    rules: Mapping[str, Any] | None
    strict: bool
    accept: Accept
    drop_invalid: bool
    threads: int | None


def evaluate_several(
    gt: Any,
    models: Sequence[Any],
    protocol: str | Protocol | None,
    iou_type: IouType | None,
    **options: Unpack[Options],
) -> list[DetectionScores]:
    """Score each model as `evaluate_quietly` does, on ground truth that is read once."""
    rules = resolve_protocol(protocol, iou_type, rules=options.get("rules"))
    with parallel.using(options.get("threads")):
        gt = hold_if_pipe(gt)
        reading = ReadOptions.parse(
            {key: value for key, value in options.items() if key in ReadKeywords.__annotations__}
        )
        read = read_if_settled(gt, rules.iou_type, reading, options.get("drop_invalid", False))
    truth = read if isinstance(read, GroundTruth) else None
    return [evaluate_quietly(gt, dt, protocol, iou_type, truth, **options) for dt in models]


def evaluate_quietly(
    gt: Any,
    dt: Any,
    protocol: str | Protocol | None = None,
    iou_type: IouType | None = None,
    truth: GroundTruth | None = None,
    /,
    **options: Unpack[Options],
) -> DetectionScores:
    """Score as `evaluate` does, but neither warn nor refuse: the caller emits the findings.

    `truth` is `gt` as it has been read already. `strict` and `accept` are left to the caller.
    """
    reading: Any = {key: value for key, value in options.items() if key not in ("strict", "accept")}
    changes = {key: reading.pop(key, None) for key in _RULE_OPTIONS}
    drop_invalid, named = reading.pop("drop_invalid", False), changes["rules"] or {}
    chosen = resolve_protocol(protocol, iou_type, **changes)
    with parallel.using(reading.pop("threads", None)):
        # A benchmark's rules for one class may look at the objects of another.
        classes = reading.pop("classes", None) if summary_of(chosen).scorer else None
        reading = ReadOptions.parse(reading)
        gt, dt = hold_pipes(gt, dt)
        if truth is None:
            aligned = load_pair(gt, dt, chosen.iou_type, reading, drop_invalid)
        else:  # its reader has applied the box format
            remaining = replace(reading, gt_box_format=None)
            aligned = load_pair(truth, dt, chosen.iou_type, remaining, drop_invalid)
        if protocol is None:
            if iou_type is None and "iou_type" not in named:
                iou_type, aligned = _with_held_shapes(gt, dt, aligned, reading, drop_invalid)
            chosen = stated_protocol(aligned[0], iou_type, changes, aligned[2].notes)
        result = score_aligned(*aligned[:2], chosen, drop_invalid, aligned[2], classes)
    # Class thresholds change which detections a cap on the whole image admits, so a protocol's
    # name alone does not keep such a cap.
    keeps_cap = protocol is not None and chosen.cap_scope != "image"
    keeps_cap |= changes["max_dets"] is not None or "max_dets" in named
    findings = tuple(obey_options(result.warnings, reading))
    return replace(result, warnings=findings, _keeps_cap=keeps_cap)


def _with_held_shapes(
    gt: Any, dt: Any, aligned: Aligned, reading: ReadOptions, drop_invalid: bool
) -> tuple[IouType | None, Aligned]:
    """Read the inputs again if the detections have only shapes, and the ground truth has such."""
    held = held_geometry(*aligned[:2])
    if held is None or isinstance(gt, Iterator) or isinstance(dt, Iterator):  # these are used up
        return None, aligned
    try:
        truth, detections, log = load_pair(gt, dt, held, reading, drop_invalid)
    except InputError as error:
        if error.code != "missing-shape":
            raise
        return None, aligned
    if detections.shapes is None or not has_shapes_for(truth, held):
        return None, aligned
    log.notes.append(
        f"The detections are {get_geometry(held).noun} without boxes, and were scored as such. "
        + suggest("{} scores the upright boxes around them.", iou_type="bbox")
    )
    return held, (truth, detections, log)


def score_aligned(
    truth: GroundTruth,
    detections: Detections,
    protocol: Protocol,
    drop_invalid: bool = False,
    log: Log | None = None,
    classes: Sequence[Id] | None = None,
) -> DetectionScores:
    """Validate, match and score. The result holds the warnings, but none is emitted."""
    protocol = protocol.for_truth(truth)
    is_upright = is_upright_as_obb(truth, protocol)
    truth, detections, repairs = validate(truth, detections, protocol, drop_invalid)
    repairs = [replace(finding, tolerated=True) for finding in repairs] if is_upright else repairs
    objects, found, unknown = leave_out_unknown_classes(truth, detections, protocol)
    repairs += check_has_objects(truth)
    log = log or Log([], [])
    objects, found = summary_of(protocol).prepare(objects, found, log)
    if classes is not None:
        tables = objects.images, chosen_classes(objects.classes, classes, log.notes)
        objects, found = objects.reindex(*tables), found.reindex(*tables)
    log.notes.extend(_on_changed_rules(protocol))
    table = match_joined(objects, found, protocol)
    reviewed, result = parallel.run_both(
        lambda: review(table, truth, detections, repairs + unknown), lambda: summarise(table)
    )
    findings, notes = reviewed
    # A misreading may explain what went wrong in reading and joining, and has the better advice.
    misread = [finding for finding in findings if traits_of(finding.code).is_misreading]
    others = [finding for finding in findings if finding not in misread]
    return replace(result, warnings=(*misread, *log.findings, *others), notes=(*log.notes, *notes))


def _on_changed_rules(protocol: Protocol) -> list[str]:
    if (own := BENCHMARKS.get(protocol.summary)) is None or own == protocol:
        return []
    return [f"The numbers of {own.name} follow its own rules; those that were changed serve mmAP."]
