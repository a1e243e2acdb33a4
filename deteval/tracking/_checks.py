"""Looks for input that would give a tracker a wrong score."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from deteval._data import Detections, GroundTruth, Rows
from deteval._data.invalid_rows import InvalidRows, invalid_numbers
from deteval._data.shapes.boxes import BoxIndex
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval._utils.errors import Finding, InputError, Log, suggest, traits_of
from deteval._utils.text import pluralize
from deteval.tracking._rules import POOLED, Role, Roles
from deteval.tracking._sequences import Sequences

_SAMPLE = 2000  # of the tracker's boxes, to compare two numberings of the frames
_FEW_BOXES = 30  # whose fit alone proves nothing
_CLEARLY_LESS, _NO_MORE = 2 / 3, 1.02  # of the misfit under another numbering, as a share
_NEAR = 0.1  # the IoU below which a box has no object


def with_tracks(rows: Rows) -> Rows:
    """Refuse an input that has boxes and no track ids."""
    if not len(rows):
        return replace(rows, stated_track=np.empty(0, np.int64))
    if rows.track is None or (rows.track < 0).all():
        raise no_tracks(rows.origin.name, is_tracker=isinstance(rows, Detections))
    return rows


def no_tracks(name: str, *, is_tracker: bool) -> InputError:
    advice = (
        "Give a tracker's output, or score a detector with `eval`."
        if is_tracker
        else "Export the labels as tracks, in a format that has them."
    )
    return InputError(
        f"{name} has boxes, but no track ids of 0 or more. In a table or a record, "
        f"name them `track_id`. {advice}",
        "no-tracks",
    )


def valid_roles(
    truth: GroundTruth,
    detections: Detections,
    sequences: Sequences,
    roles: Roles,
    drop_invalid: bool,
    log: Log,
) -> Roles:
    """Refuse the rows that cannot be scored or, with `drop_invalid`, give them no part."""
    is_scored = (roles.role == Role.SCORED) & (roles.object_class >= 0)
    kinds = [
        *invalid_numbers(truth),
        *invalid_numbers(replace(detections, score=np.ones(len(detections)))),  # scores are unused
        InvalidRows(
            "missing-field",
            truth,
            is_scored & (np.asarray(truth.track) < 0),
            lambda _: "this object has no track id",
            "Give it one of 0 or more.",
        ),
        InvalidRows(
            "unknown-image",
            detections,
            _is_unlabelled(truth, sequences)[detections.image] & (roles.box_class >= 0),
            lambda _: f"this frame is not among those of {truth.origin.name}",
            "Check that both sides are of the same part of the video, and number its frames alike.",
        ),
    ]
    for invalid in (kind for kind in kinds if kind.flagged.any()):
        if not drop_invalid:
            raise invalid.to_error()
        log.findings.append(invalid.to_finding())
        column = "object_class" if invalid.rows is truth else "box_class"
        roles = roles._replace(**{column: np.where(invalid.flagged, -1, getattr(roles, column))})  # type: ignore[arg-type]
    for rows in (truth, detections):
        if (rows.boxes[:, 2:] < 0).any():
            flagged = (rows.boxes[:, 2:] < 0).any(axis=1)
            message = (
                f"{rows.location(int(flagged.argmax()))}: the box has a negative width or height, "
                f"so it matches nothing ({pluralize(int(flagged.sum()), rows.noun)} in all)."
            )
            log.warn("negative-detection-size", message, int(flagged.sum()))
    return roles


def _is_unlabelled(truth: GroundTruth, sequences: Sequences) -> BoolArray:
    """Flag the images that the ground truth says are not part of it."""
    declared = truth.images.declared
    return sequences.is_outside() & sequences.has_stated_range if declared is None else ~declared


def check_frame_numbers(
    truth: GroundTruth, detections: Detections, sequences: Sequences
) -> list[Finding]:
    """Refuse frames that one side counts from 0 and the other from 1.

    The tracker then has no boxes at one end of each video. If it has some past the other end, a
    shift need only fit as well. Otherwise it must fit clearly better, since trackers lag.
    """
    is_tracked = detections._per_image > 0
    frame, sequence = sequences.frame[is_tracked], sequences.sequence[is_tracked]
    first, last = sequences.first[sequence], sequences.last[sequence]
    for offset, past, vacated in ((-1, first - 1, last), (1, last + 1, first)):
        is_possible = (first == (1 if offset < 0 else 0)).any()
        if not is_possible or not len(truth) or (frame == vacated).any():
            continue
        # An object may leave before the video ends, but no video starts before its first frame.
        is_past = (frame == past).any() and (offset < 0 or sequences.has_stated_range)
        as_read, shifted = _fits(truth, detections, sequences.neighbours(-offset))
        if len(as_read) < (1 if is_past else _FEW_BOXES):
            continue
        limit = (1 - as_read.mean()) * (_NO_MORE if is_past else _CLEARLY_LESS)
        if 1 - shifted.mean() < limit or (is_past and np.array_equal(as_read, shifted)):
            start = int(offset > 0)
            message = (
                f"{detections.origin.name} seems to count frames from {start}, and "
                f"{truth.origin.name} from {1 - start}. It has frames {frame.min()} to "
                f"{frame.max()}, and the mean IoU of its boxes is {as_read.mean():.3f} as they are "
                f"and {shifted.mean():.3f} when shifted. "
            )
            advice = suggest("Pass {}.", dt_image_offset=offset)
            return [Finding("image-offset", message + advice, len(detections))]
    return []


def check_shift(truth: GroundTruth, detections: Detections, sequences: Sequences) -> list[Finding]:
    """Refuse a video that was moved by a frame with the others, if it fitted as it was.

    A tracker that lags also fits better a frame earlier, but has no boxes past the end.
    """
    frame = sequences.frame[detections.image]
    if not len(truth) or not len(frame):
        return []
    if frame.min() <= sequences.first[0] or frame.max() != sequences.last[0] + 1:
        return []
    moved, as_written = _fits(truth, detections, sequences.neighbours(-1))
    if not len(moved) or 1 - as_written.mean() >= (1 - moved.mean()) * _CLEARLY_LESS:
        return []
    message = (
        f"{detections.origin.name} seems to count frames from 1, and another of the tracker's "
        f"files from 0. The mean IoU of its boxes is {as_written.mean():.3f} as they are and "
        f"{moved.mean():.3f} when shifted. Number the frames of all videos alike."
    )
    return [Finding("image-offset", message, len(detections))]


def _fits(
    truth: GroundTruth, detections: Detections, neighbour: IndexArray
) -> tuple[FloatArray, FloatArray]:
    """Return the best IoU of sampled boxes in their frame, and in its neighbour."""
    rows = np.flatnonzero(neighbour[detections.image] >= 0)
    rows = rows[:: len(rows) // _SAMPLE + 1]
    one_class, no_crowds = np.zeros(len(truth), np.int32), np.zeros(len(truth), bool)
    index = BoxIndex(truth.boxes, truth.image, one_class, no_crowds, len(truth.images))
    best, boxes = np.zeros((2, len(rows))), detections.boxes[rows]
    for fit, image in zip(
        best, (detections.image[rows], neighbour[detections.image[rows]]), strict=True
    ):
        for box, _, iou in index.pairs(boxes, image, np.zeros_like(image), (0, len(rows)), _NEAR):
            np.maximum.at(fit, box, iou)
    as_read, shifted = best[:, best.any(axis=0)]
    return as_read, shifted


def search_misreadings(truth: GroundTruth, detections: Detections, roles: Roles) -> list[Finding]:
    """Ask the checks of detection whether a layout, a scale or the classes were misread."""
    from deteval._detection.checks import search_with_scored_classes

    search = partial(_misreadings, detections=detections, roles=roles)
    return search_with_scored_classes(
        search, truth, lambda: (roles.role == Role.SCORED) & (roles.object_class >= 0)
    )


def _misreadings(truth: GroundTruth, detections: Detections, roles: Roles) -> list[Finding]:
    from deteval._detection.pipeline import ScoringOptions, run_pipeline

    if not np.isfinite(detections.score).all():
        detections = replace(detections, score=np.ones(len(detections)))
    # The rules have decided what a side without classes means.
    truth, detections = (
        truth.with_metadata(has_classes=True),
        detections.with_metadata(has_classes=True),
    )
    rules = {"class_agnostic": roles.classes is POOLED}
    options = ScoringOptions.parse("coco", drop_invalid=True, iou=0.5, rules=rules)
    findings = run_pipeline(truth, detections, options).check().findings
    return [
        finding
        for finding in findings
        if (finding.refuses and traits_of(finding.code).is_misreading)
        or finding.code == "few-matches"
    ]
