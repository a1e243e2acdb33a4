"""Reads and aligns two inputs. Where one leaves its layout open, the other settles it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from deteval._data import Detections, GroundTruth
from deteval._detection.matching.matcher import match_joined
from deteval._detection.validation import validate
from deteval._io.box_sample import BoxSample, far_more
from deteval._io.files.identify import read_pair, read_source
from deteval._io.join import align
from deteval._io.options import ReadOptions, SourceOptions
from deteval._utils import parallel
from deteval._utils.errors import Finding, Hint, InputError, Log, Message
from deteval._utils.files import hold_if_pipe, is_pipe
from deteval.aggregate import defined_mean
from deteval.curves._classes import score_classes
from deteval.protocols import COCO

ROLES: tuple[Literal["gt", "dt"], ...] = ("gt", "dt")
Aligned = tuple[GroundTruth, Detections, Log]


class _Outcome(NamedTuple):
    n_matched: int  # confident detections that lie on an object
    chosen: tuple[Hint, ...]
    aligned: Aligned


def load_pair(
    gt: Any, dt: Any, iou_type: str, options: ReadOptions, drop_invalid: bool = False
) -> Aligned:
    """Both inputs on the same tables, with the notes and warnings so far."""
    gt, dt = hold_pipes(gt, dt)
    # A stream, too, can be read only once.
    gt, dt = (
        read_source(given, SourceOptions.of(role, iou_type, options, drop_invalid))
        if isinstance(given, Iterator)
        else given
        for role, given in zip(ROLES, (gt, dt), strict=True)
    )

    def load(chosen: tuple[Hint, ...]) -> Aligned | InputError:
        given = replace(options, **dict(chosen))
        try:
            inputs = read_pair(gt, dt, iou_type, given, drop_invalid)
            return align(*inputs, given, drop_invalid=drop_invalid, may_scale=True)
        except InputError as error:
            return error

    def outcomes(chosen: tuple[Hint, ...], loaded: Aligned | InputError) -> Iterator[_Outcome]:
        if choices := _open_choices(_said(loaded)):
            for hint in choices:
                if hint.option not in dict(chosen):
                    yield from outcomes((*chosen, hint), load((*chosen, hint)))
        elif not isinstance(loaded, InputError):
            yield _Outcome(_count_found(*loaded[:2]), chosen, loaded)

    first = load(())
    if _open_choices(_said(first)):
        tried = sorted(outcomes((), first), key=lambda outcome: -outcome.n_matched)
        if len(tried) > 1 and far_more(tried[0].n_matched, tried[1].n_matched):
            n_matched, chosen, (truth, detections, log) = tried[0]
            flags = Message(*(Message(" and " * bool(at), hint) for at, hint in enumerate(chosen)))
            log.notes.append(
                "The layout was in doubt, and was read as with "
                + flags
                + f": {n_matched:,} sampled "
                f"detections then lie on objects, and at most {tried[1].n_matched:,} otherwise."
            )
            return truth, detections, log
        if len(tried) > 1 and not isinstance(first, InputError) and _score_alike(tried):
            for at, finding in enumerate(findings := first[2].findings):
                if _open_choices([finding]):
                    findings[at] = replace(finding, tolerated=True)
    if isinstance(first, InputError):
        raise first
    return first


def read_if_settled(gt: Any, iou_type: str, options: ReadOptions, drop_invalid: bool) -> Any:
    """The ground truth's rows or, if detections must settle its layout, the source itself."""
    gt = hold_if_pipe(gt)
    try:
        truth = read_source(gt, SourceOptions.of("gt", iou_type, options, drop_invalid))
    except InputError as error:
        if _open_choices([error]):
            return gt
        raise
    return gt if _open_choices(truth.metadata.findings) else truth


def hold_pipes(gt: Any, dt: Any) -> tuple[Any, Any]:
    """The inputs in a form that can be read again. One program may be writing both pipes."""
    if not is_pipe(gt) or not is_pipe(dt):
        return hold_if_pipe(gt), hold_if_pipe(dt)
    return parallel.run_both(partial(hold_if_pipe, gt), partial(hold_if_pipe, dt))


def _said(loaded: Aligned | InputError) -> Sequence[Finding | InputError]:
    return [loaded] if isinstance(loaded, InputError) else loaded[2].findings


def _open_choices(said: Sequence[Finding | InputError]) -> list[Hint]:
    """The options that a reader has asked the user to choose between."""
    doubt = next((one for one in said if one.code in ("ambiguous-layout", "assumed-layout")), None)
    return (
        [hint for hint in doubt.hints if hint.option in ReadOptions.__annotations__]
        if doubt
        else []
    )


def _score_alike(outcomes: Sequence[_Outcome]) -> bool:
    """Whether the readings give the same mmAP and mAP@0.5 for boxes, to the digits printed."""
    scores = []
    for truth, detections, _ in (outcome.aligned for outcome in outcomes):
        try:
            truth, detections, _ = validate(truth, detections, COCO, drop_invalid=True)
        except InputError:
            return False
        ap = score_classes(match_joined(truth, detections, COCO).outcomes, COCO).ap[0]
        scores.append([defined_mean(ap), defined_mean(ap[:, 0])])
    return bool(np.allclose(scores, scores[0], rtol=0, atol=5e-4, equal_nan=True))


def _count_found(truth: GroundTruth, detections: Detections) -> int:
    """At an overlap of 0.6, which a misread box seldom reaches."""
    truth = truth.take(np.isfinite(truth.boxes).all(axis=1))
    detections = detections.take(
        np.isfinite(detections.boxes).all(axis=1) & ~np.isnan(detections.score)
    )
    with np.errstate(all="ignore"):
        return int(np.count_nonzero(BoxSample.of(truth, detections).as_read.overlap >= 0.6))
