"""The kinds of invalid row that every geometry has, and rows of unknown classes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth, Rows
from deteval._data.invalid_rows import InvalidRows, invalid_numbers
from deteval._data.shapes.boxes import convert_boxes
from deteval._utils.arrays import BoolArray
from deteval._utils.errors import Finding, Hint, InputError, short_repr, suggest
from deteval._utils.text import pluralize
from deteval.protocols import Protocol


def find_invalid_rows(truth: GroundTruth, detections: Detections) -> Iterator[InvalidRows]:
    """Yield each kind of invalid row. A row of several kinds counts only for the first."""
    seen: dict[str, BoolArray] = {}
    for invalid in _candidates(truth, detections):
        before = seen.get(invalid.rows.noun, np.False_)
        if (flagged := invalid.flagged & ~before).any():
            seen[invalid.rows.noun] = flagged | before
            yield replace(invalid, flagged=flagged)


def refuse_invalid_rows(kinds: Sequence[InvalidRows], drop_invalid: bool) -> None:
    """Raise the first kind's error, unless the rows may be left out."""
    for invalid in kinds:
        # Without any score the file is no detector's, and leaving all of it out would score 0.
        if invalid.code == "missing-score" and invalid.flagged.all():
            raise InputError(
                f"{invalid.message()} No row has one. If this is the ground truth, give the ground "
                "truth first and the detections second. Otherwise export the detector's scores, "
                "in a field or a column named score.",
                invalid.code,
            )
        if not drop_invalid:
            raise invalid.to_error()


def valid_rows(rows: Rows, kinds: Sequence[InvalidRows]) -> Rows:
    """Return the rows that are not flagged, passing over the kinds of the other input."""
    flags = [invalid.flagged for invalid in kinds if invalid.rows.noun == rows.noun]
    return rows.take(~np.any(flags, axis=0)) if flags else rows


def without_invalid_rows(
    truth: GroundTruth, detections: Detections, kinds: Sequence[InvalidRows]
) -> tuple[GroundTruth, Detections]:
    """Return the valid rows of both inputs, on the images that the ground truth lists."""
    tables = truth.images.declared_only(), truth.classes
    return valid_rows(truth, kinds).reindex(*tables), valid_rows(detections, kinds).reindex(*tables)


def leave_out_unknown_classes(
    truth: GroundTruth, detections: Detections, protocol: Protocol
) -> tuple[GroundTruth, Detections, list[Finding]]:
    """Drop the rows of classes that the ground truth does not list, as pycocotools does."""
    declared = truth.classes.declared
    if declared is None or declared.all() or protocol.class_agnostic:
        return truth, detections, []
    known = truth.classes.declared_only()
    findings = []
    renumber: str = suggest("pass {} or {}.", "dt_class_offset", "dt_names")
    if detections.conventions.from_arrays:
        renumber = "give both the same labels; a list of names counts from 0."
    for rows, advice in (
        (truth, "Add them to its list of classes."),
        (detections, "If the two sides number classes differently, " + renumber),
    ):
        if (unknown := ~declared[rows.label]).any():
            row, count = int(unknown.argmax()), int(unknown.sum())
            message = (
                f"{rows.location(row)}: category {short_repr(rows.classes.ids[rows.label[row]])} "
                f"is not among the ground truth's classes, {short_repr(list(known.ids))}. "
                f"{pluralize(count, rows.noun)} of unlisted classes went unscored. "
            )
            findings.append(Finding("unknown-class", message + advice, count))
    if protocol.cap_scope == "image":  # such detections still use up places under max_dets
        return truth.take(declared[truth.label]), detections, findings
    return truth.reindex(truth.images, known), detections.reindex(truth.images, known), findings


def require_classes(truth: GroundTruth, detections: Detections) -> None:
    """Refuse a table without classes if the other input has several."""
    for rows, other in ((truth, detections), (detections, truth)):
        if not rows.metadata.has_classes and len(rows) and len(other) and np.ptp(other.label):
            raise InputError(
                f"{rows.origin.name} has no column named class or label or category, and "
                f"{other.origin.name} has several classes. Name the column or, to set classes "
                + suggest("aside, pass {}.", rules={"class_agnostic": True}),
                "missing-column",
            )


def check_has_objects(truth: GroundTruth) -> list[Finding]:
    """Refuse a data set without objects. Arrays may be a few background images, so they pass."""
    if len(truth):
        return []
    message = (
        f"{truth.origin.name} has no annotations that can be scored, so no score is defined. "
        "Check that it is the labelled split."
    )
    if not truth.conventions.from_arrays:
        raise InputError(message, "no-annotations")
    return [Finding("no-annotations", message)]


def negative_sizes(rows: Annotations) -> InvalidRows | None:
    """Return the boxes whose width or height is below zero, if there are any."""
    # One pass over whole rows: each row's last two flags are read as one 16-bit number.
    flagged = (rows.boxes < 0).view(np.uint16)[:, 1] != 0
    if not flagged.any():
        return None
    box_format = rows.metadata.box_format

    def describe(row: int) -> str:
        (box,) = convert_boxes(rows.boxes[row : row + 1], "xywh", box_format).round(6).tolist()
        which = "width" if rows.boxes[row, 2] < 0 else "height"
        return f"the box {box}, read as {box_format}, has a negative {which}"

    advice: str = "Put its corners in order."
    if box_format == "xyxy" and rows.shapes is None:
        advice = suggest(
            "Put its corners in order or, if the last two numbers are a size, pass {} or cxcywh.",
            box_format_hint(rows, "xywh"),
        )
    return InvalidRows("negative-size", rows, flagged, describe, advice)


def box_format_hint(rows: Annotations, box_format: str) -> Hint:
    """Return the option that makes these rows' boxes be read in another format."""
    role = "gt_" if isinstance(rows, GroundTruth) else "dt_"
    return Hint(rows.conventions.box_format_option or f"{role}box_format", box_format)


def _candidates(truth: GroundTruth, detections: Detections) -> Iterator[InvalidRows]:
    yield from invalid_numbers(truth)
    yield from invalid_numbers(detections)
    if negative := negative_sizes(truth):
        yield negative
    declared = truth.images.declared
    if declared is not None and not declared.all():
        listed, unknown = truth.images.declared_only(), truth.images.ids[declared.argmin()]
        by_name = not str(unknown).isdigit() and all(listed.file_names)
        examples = short_repr(list(listed.file_names if by_name else listed.ids))
        problem = f"this image is not among those of {truth.origin.name}, {examples}"
        advice: str = "Check that both sides are of the same split and number their images alike."
        ends = (-1, listed.ids[:1]), (1, listed.ids[-1:])
        for step, end in () if detections.conventions.from_arrays else ends:
            if isinstance(unknown, int) and end == (unknown - step,):
                advice += suggest(" If they are out of step, pass {}.", dt_image_offset=step)
        for rows in (truth, detections):
            yield InvalidRows(
                "unknown-image", rows, ~declared[rows.image], lambda _: problem, advice
            )
