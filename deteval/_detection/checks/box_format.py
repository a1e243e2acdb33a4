"""Finds signs of misread boxes in their numbers alone, which show even if both inputs are."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth
from deteval._data.shapes.boxes import convert_boxes
from deteval._detection.checks.hypotheses import unit_advice
from deteval._detection.matching.table import MatchTable
from deteval._detection.validation import box_format_hint
from deteval._io.box_sample import BoxSample
from deteval._io.parsers.layouts import MAX_NORMALISED, are_corners, are_fractions, may_be_corners
from deteval._utils.arrays import BoolArray, FloatArray
from deteval._utils.errors import Finding, Hint, Message, pass_together, suggest
from deteval._utils.text import pluralize

_SAMPLE_SIZE = 512  # rows
_FEW, _MANY = 5, 30  # rows
_MAY_STICK_OUT, _FAR_OUTSIDE = 1.05, 1.15  # coordinates, as multiples of the image's side
_MIN_OUTSIDE, _MAX_TOO_LARGE = 0.2, 0.01  # shares of the rows


def check_both_corners(truth: GroundTruth, detections: Detections) -> list[Finding]:
    """Refuse two inputs that are misread alike. They match each other, so the search cannot."""
    if not (_leave_images(truth) and _leave_images(detections)):
        return []
    message = f"{_describe_outside(truth)} The boxes of both inputs look like xyxy: "
    advice = _advise_corners(truth, detections)
    return [Finding("box-format", message + advice, len(truth) + len(detections))]


def check_numbers(table: MatchTable, sample: BoxSample) -> list[Finding]:
    """Report boxes that look normalised, or like corners, but were not read so."""
    truth, detections = sample.truth, sample.detections
    findings = list(_units(table, truth, detections))
    for rows in filter(_leave_images, (truth, detections)):
        if _fits_worse_as_corners(rows, sample):  # a model need not clip its boxes
            continue
        message = f"{_describe_outside(rows)} These boxes look like xyxy: "
        advice = suggest("pass {}.", box_format_hint(rows, "xyxy"))
        findings.append(Finding("box-format", message + advice, len(rows), tolerated=True))
    return findings or list(_corners_on_both_sides(truth, detections))


def check_some_fractions(detections: Detections) -> list[Finding]:
    """Report images whose detections are normalised, among others that are in pixels."""
    boxes = detections.boxes
    if detections.normalised or not (boxes[boxes[:, 2] < 1] < 1).all(axis=1).any():
        return []
    from deteval._io.parsers.mixed_units import find_fractions

    return find_fractions(detections)


def _fits_worse_as_corners(rows: Annotations, sample: BoxSample) -> bool:
    if rows is sample.truth:
        fit = sample.fit(objects=convert_boxes(sample.objects.boxes, "xyxy", "xywh"))
    else:
        fit = sample.fit(convert_boxes(sample.predicted.boxes, "xyxy", "xywh"))
    return bool(fit.fit_score.sum() < sample.as_read.fit_score.sum())


def _sample(rows: Annotations) -> FloatArray:
    return rows.boxes[:: len(rows) // _SAMPLE_SIZE + 1]


def _are_fractions(rows: Annotations) -> bool:
    return all(are_fractions(boxes).all() for boxes in (_sample(rows), rows.boxes))


def _is_plain_xywh(rows: Annotations) -> bool:
    return rows.shapes is None and rows.metadata.box_format == "xywh"


def _leave_images(rows: Annotations) -> bool:
    """Whether many boxes leave their images as they were read, and would not as corners."""
    if len(rows) < _FEW or not _is_plain_xywh(rows) or not may_be_corners(_sample(rows)):
        return False
    is_too_large = rows.boxes[:, 2:] > _MAY_STICK_OUT * _image_sizes(rows)
    are_many = _outside(rows).sum() >= max(3, _MIN_OUTSIDE * len(rows))
    return bool(are_many and is_too_large.mean() <= _MAX_TOO_LARGE)


def _image_sizes(rows: Annotations) -> FloatArray:
    return np.ones((1, 2)) if rows.normalised else rows.images.sizes[rows.image]


def _outside(rows: Annotations) -> BoolArray:
    return np.any(rows.boxes[:, :2] + rows.boxes[:, 2:] > _FAR_OUTSIDE * _image_sizes(rows), axis=1)


def _describe_outside(rows: Annotations) -> str:
    outside = _outside(rows)
    row = int(outside.argmax())
    return (
        f"{rows.location(row)}: the box {rows.boxes[row].round(6).tolist()} reaches far outside "
        f"its image when read as xywh, as {int(outside.sum()):,} of {len(rows):,} do."
    )


def _advise_corners(truth: GroundTruth, detections: Detections) -> Message:
    if detections.conventions.box_format_option:  # an Evaluator's option applies to both inputs
        return suggest("pass {}.", box_format_hint(detections, "xyxy"))
    return pass_together(*(box_format_hint(rows, "xyxy") for rows in (truth, detections))) + "."


def _corners_on_both_sides(truth: GroundTruth, detections: Detections) -> Iterator[Finding]:
    """Warn if both inputs look like corners, where no image size can show that they are."""
    for rows in (truth, detections):
        if len(rows) < _MANY or not _is_plain_xywh(rows) or not are_corners(_sample(rows)):
            return
    if (truth.images.sizes[truth.image] > 0).all():
        return
    yield Finding(
        "box-format",
        f"{truth.location(0)}: the box {truth.boxes[0].round(6).tolist()} was read as xywh, but on "
        "both sides the last two numbers stay above the first two and rise with them, as a second "
        "corner does. If the boxes are xyxy, the scores are too high: "
        + _advise_corners(truth, detections),
        len(truth) + len(detections),
        tolerated=True,  # large objects in images of many sizes look the same
    )


def _units(table: MatchTable, truth: GroundTruth, detections: Detections) -> Iterator[Finding]:
    small = [rows for rows in (truth, detections) if _are_fractions(rows)]
    if not small:
        return
    rows, protocol = small[0], table.protocol
    adds_pixel = protocol.pixel_offset and "pixel_offset" in protocol.geometry.specific_rules
    opening = (
        f"{rows.location(0)}: the box is {rows.boxes[0].round(6).tolist()}, and all "
        f"{pluralize(len(rows), rows.noun)} look normalised to the image's size"
    )
    if len(small) == 1:
        other = detections if rows is truth else truth
        if np.median(_sample(other)[:, 2:]) > 2 * MAX_NORMALISED and rows.boxes.any():
            advice = unit_advice(rows, "normalised", needs_sizes=bool(rows.images.lack_size.any()))
            yield Finding(
                "normalised-boxes",
                f"{opening}, while {other.origin.name} is in pixels: " + advice + ".",
                len(rows),
                # A collapsed model gives empty boxes, and a toy example boxes of one pixel.
                tolerated=not 0 < np.median(_sample(rows)[:, 2:]) < 1,
            )
    elif (
        not truth.normalised
        and (len(protocol.area_ranges) > 1 or adds_pixel)
        and len(truth) >= _FEW
        and np.median(_sample(truth)[:, 2:]) < 1
        and (adds_pixel or truth.area.max() <= MAX_NORMALISED**2)
    ):
        effect = "the overlaps are" if adds_pixel else "the scores by size are"
        advice = "Multiply x by each image's width and y by its height"
        if not truth.conventions.from_arrays:
            hints = Hint("gt_coordinates", "normalised"), Hint("dt_coordinates", "normalised")
            advice += ", or " + pass_together(*hints)
        yield Finding(
            "normalised-boxes",
            f"{opening}, as do the detections. They were taken for pixels, so {effect} wrong. "
            + (advice + "."),
            len(rows),
            tolerated=not adds_pixel,
        )
