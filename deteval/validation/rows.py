"""Rows that cannot be scored."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import TypeVar

import numpy as np

from deteval._utils.arrays import BoolArray, FloatArray, is_missing
from deteval.data.annotations import Annotations, Detections, GroundTruth
from deteval.data.invalid_rows import FaultyShapesError, InvalidRows
from deteval.data.tables import Table
from deteval.errors import InputError, pluralize, short_repr
from deteval.findings import Finding
from deteval.protocols import Protocol
from deteval.shapes.boxes import convert_boxes

AnyRows = TypeVar("AnyRows", bound=Annotations)
AnyTable = TypeVar("AnyTable", bound=Table)


def validate(
    truth: GroundTruth, detections: Detections, protocol: Protocol, drop_invalid: bool = False
) -> tuple[GroundTruth, Detections, list[Finding]]:
    """Joined sides, ready for the protocol's overlap, with a finding for each repair.

    The first kind of invalid row is refused; with `drop_invalid`, each is left out and counted.
    """
    findings: list[Finding] = []
    if protocol.iou_type != "bbox" or truth.shapes is not None or detections.shapes is not None:
        truth, detections, findings = _with_shapes(truth, detections, protocol, drop_invalid)
    faults = []
    for fault in find_faults(truth, detections):
        _require_some_score(fault)
        if not drop_invalid:
            raise fault.refusal()
        faults.append(fault)
    if faults:
        truth, detections = without_faults(truth, detections, faults)
    return truth, detections, findings + [fault.left_out() for fault in faults]


def _with_shapes(
    truth: GroundTruth, detections: Detections, protocol: Protocol, drop_invalid: bool
) -> tuple[GroundTruth, Detections, list[Finding]]:
    from deteval.checks.shapes import prepare_shapes  # which plain boxes never load

    dropped: list[Finding] = []
    while True:  # once more for each kind of fault
        try:
            truth, detections, repairs = prepare_shapes(truth, detections, protocol)
        except FaultyShapesError as error:
            if not drop_invalid:
                raise error.fault.refusal() from None
            dropped.append(error.fault.left_out())
            truth, detections = (
                valid_rows(truth, [error.fault]),
                valid_rows(detections, [error.fault]),
            )
        else:
            return truth, detections, dropped + repairs


def valid_rows(rows: AnyRows, faults: Sequence[InvalidRows]) -> AnyRows:
    """The rows that none of the faults of their side flags."""
    flags = [fault.flagged for fault in faults if fault.rows.noun == rows.noun]
    return rows.take(~np.any(flags, axis=0)) if flags else rows


def without_faults(
    truth: GroundTruth, detections: Detections, faults: Sequence[InvalidRows]
) -> tuple[GroundTruth, Detections]:
    """Both sides' sound rows, on the images that the ground truth lists."""
    tables = _listed(truth.images), truth.classes
    return (
        valid_rows(truth, faults).reindex(*tables),
        valid_rows(detections, faults).reindex(*tables),
    )


def _require_some_score(fault: InvalidRows) -> None:
    """Without any score the file is no detector's, and leaving out all of it would score 0."""
    if fault.code == "missing-score" and fault.flagged.all():
        raise InputError(
            f"{fault.message()} No row has one. If this is the ground truth, give the ground "
            "truth first and the detections second. Otherwise export the detector's scores"
            f"{', in a column named score' * (fault.rows.origin.format in ('csv', 'parquet'))}.",
            fault.code,
        )


def leave_out_unknown_classes(
    truth: GroundTruth, detections: Detections, protocol: Protocol
) -> tuple[GroundTruth, Detections, list[Finding]]:
    """Drop rows of classes that the ground truth does not list, as pycocotools does."""
    declared = truth.classes.declared
    if declared is None or declared.all() or protocol.class_agnostic:
        return truth, detections, []
    known = _listed(truth.classes)
    findings = []
    renumber = "pass --dt-class-offset or --dt-names"
    if detections.origin.format == "arrays":
        renumber = "give both the same labels; a list of names counts from 0"
    for rows, advice in (
        (truth, "Add them to its list of classes."),
        (detections, f"If the two sides number classes differently, {renumber}."),
    ):
        unknown = ~declared[rows.label]
        if unknown.any():
            row, count = int(unknown.argmax()), int(unknown.sum())
            message = (
                f"{rows.place(row)}: category {short_repr(rows.classes.ids[rows.label[row]])} is not "
                f"among the ground truth's classes, {short_repr(list(known.ids))}. "
                f"{pluralize(count, rows.noun)} of unlisted classes went unscored. {advice}"
            )
            findings.append(Finding("unknown-class", message, count))
    if protocol.cap_scope == "image":  # such detections still use up places under the cap
        return truth.take(declared[truth.label]), detections, findings
    return truth.reindex(truth.images, known), detections.reindex(truth.images, known), findings


def check_has_objects(truth: GroundTruth) -> list[Finding]:
    """Refuse a data set without objects. Arrays may be a few background images, so they pass."""
    if len(truth):
        return []
    message = (
        f"{truth.origin.name} has no annotations that can be scored, so no score is defined. "
        "Check that it is the labelled split."
    )
    if truth.origin.format != "arrays":
        raise InputError(message, "no-annotations")
    return [Finding("no-annotations", message)]


def negative_sizes(rows: Annotations) -> InvalidRows | None:
    """The boxes whose width or height is below zero, if there are any."""
    # One pass over whole rows: each row's last two flags are read as one 16-bit number.
    flagged = (rows.boxes < 0).view(np.uint16)[:, 1] != 0
    if not flagged.any():
        return None
    layout = rows.origin.box_format

    def describe(row: int) -> str:
        (given,) = convert_boxes(rows.boxes[row : row + 1], "xywh", layout)
        side = "width" if rows.boxes[row, 2] < 0 else "height"
        return f"the box {np.round(given, 6).tolist()}, read as {layout}, has a negative {side}"

    advice = "Put its corners in order."
    if layout == "xyxy" and rows.shapes is None:
        advice = (
            "Put its corners in order or, if the last two numbers are a size, pass "
            f"{box_format_option(rows, 'xywh')} or cxcywh."
        )
    return InvalidRows("negative-size", rows, flagged, describe, advice)


def box_format_option(rows: Annotations, layout: str) -> str:
    """What to pass so that this side's boxes are read in another layout."""
    if rows.origin.format == "arrays":
        return f'box_format="{layout}"'
    return f"--{'gt' if isinstance(rows, GroundTruth) else 'dt'}-box-format {layout}"


def _listed(table: AnyTable) -> AnyTable:
    if table.declared is None:
        return table
    return table.with_ids(compress(table.ids, table.declared.tolist()))


def find_faults(truth: GroundTruth, detections: Detections) -> Iterator[InvalidRows]:
    """The faults that occur. A row with several is flagged by the first only."""
    taken: dict[str, BoolArray] = {}
    for fault in _candidates(truth, detections):
        before = taken.get(fault.rows.noun, np.False_)
        if (flagged := fault.flagged & ~before).any():
            taken[fault.rows.noun] = flagged | before
            yield replace(fault, flagged=flagged)


def _candidates(truth: GroundTruth, detections: Detections) -> Iterator[InvalidRows]:
    for rows in (truth, detections):
        yield from _number_faults(rows, "bbox", rows.boxes, "missing-bbox")
    yield from _number_faults(truth, "area", truth.area, "missing-area")
    yield from _number_faults(detections, "score", detections.score, "missing-score")
    if fault := negative_sizes(truth):
        yield fault
    declared = truth.images.declared
    if declared is not None and not declared.all():
        listed, stranger = _listed(truth.images), truth.images.ids[declared.argmin()]
        by_name = not str(stranger).isdigit() and all(listed.file_names)
        examples = short_repr(list(listed.file_names if by_name else listed.ids))
        for rows in (truth, detections):
            yield InvalidRows(
                "unknown-image",
                rows,
                ~declared[rows.image],
                lambda row: f"this image is not among those of {truth.origin.name}, {examples}",
                "Check that both sides are of the same split and number their images alike.",
            )


def _number_faults(
    rows: Annotations, field: str, values: FloatArray, if_missing: str
) -> Iterator[InvalidRows]:
    if np.isfinite(values).all():
        return
    table = values.reshape(len(rows), -1)
    yield InvalidRows(
        if_missing,
        rows,
        np.all(is_missing(table), axis=1),
        lambda row: f"there is no {field}",
        f"Every {rows.noun} needs one.",
    )
    yield InvalidRows(
        "non-finite",
        rows,
        ~np.all(np.isfinite(table), axis=1),
        lambda row: f"the {field} is {values[row].tolist()}".replace("nan", "NaN"),
        "Only finite numbers can be scored.",
    )
