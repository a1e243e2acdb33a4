"""Signs that boxes were misread, in their numbers alone. They show even if both inputs are."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from deteval._utils.arrays import BoolArray, FloatArray
from deteval.data import Annotations, Detections, GroundTruth
from deteval.errors import Finding, Hint, pluralize, suggest
from deteval.matching.table import MatchTable
from deteval.validation.rows import box_format_hint

_SAMPLE_SIZE = 512  # rows
_MANY = 30  # rows
_MIN_CORRELATION = 0.3
_LARGEST_FRACTION = 1.5  # boxes may reach over the border


def check_numbers(table: MatchTable, truth: GroundTruth, detections: Detections) -> list[Finding]:
    corners = [*_corners(truth), *_corners(detections)]
    if len(corners) == 2:  # they still match each other, so the search would not find it
        hints = _corner_hints(truth, detections)
        advice = suggest(f"pass {' and '.join(['{}'] * len(hints))}.", *hints)
        message = f"{_describe_outside(truth)} The boxes of both inputs look like xyxy: " + advice
        corners = [Finding("box-format", message, len(truth) + len(detections))]
    findings = [*_units(table, truth, detections), *corners]
    return findings or list(_corners_on_both_sides(truth, detections))


def _sample(rows: Annotations) -> FloatArray:
    return rows.boxes[:: len(rows) // _SAMPLE_SIZE + 1]


def _are_fractions(rows: Annotations) -> bool:
    return all(np.abs(item).max() <= _LARGEST_FRACTION for item in (_sample(rows), rows.boxes))


def _may_be_corners(rows: Annotations) -> bool:
    """Two corners read as a corner and a size give a size that is never less than the corner."""
    if rows.shapes is not None or rows.metadata.box_format == "xyxy":
        return False
    boxes = _sample(rows)
    first = boxes[:, :2] + boxes[:, 2:] / 2 * (rows.metadata.box_format == "cxcywh")
    return bool((boxes[:, 2:] >= first).all(axis=1).mean() >= 0.98)


def _corners(rows: Annotations) -> Iterator[Finding]:
    """Boxes that leave their images as read, and not as corners.

    This needs no match, so it also shows when both sides are misread alike.
    """
    if len(rows) < 5 or rows.metadata.box_format != "xywh" or not _may_be_corners(rows):
        return
    is_too_large = rows.boxes[:, 2:] > _room(rows)
    if _outside(rows).sum() >= max(3, 0.2 * len(rows)) and is_too_large.mean() <= 0.01:
        advice = suggest("pass {}.", box_format_hint(rows, "xyxy"))
        message = f"{_describe_outside(rows)} These boxes look like xyxy: " + advice
        yield Finding("box-format", message, len(rows), tolerated=True)


def _room(rows: Annotations) -> FloatArray:
    """The size of each row's image, with a small margin."""
    return 1.05 * (np.ones((1, 2)) if rows.normalised else rows.images.sizes[rows.image])


def _outside(rows: Annotations) -> BoolArray:
    return np.any(rows.boxes[:, :2] + rows.boxes[:, 2:] > 1.1 * _room(rows), axis=1)


def _describe_outside(rows: Annotations) -> str:
    outside = _outside(rows)
    row = int(outside.argmax())
    return (
        f"{rows.location(row)}: the box {rows.boxes[row].round(6).tolist()} reaches far outside "
        f"its image when read as xywh, as {int(outside.sum()):,} of {len(rows):,} do."
    )


def _corner_hints(truth: GroundTruth, detections: Detections) -> list[Hint]:
    """The options that read both inputs as corners. An Evaluator's `box_format` applies to both."""
    sides = [detections] if detections.conventions.box_format_option else [truth, detections]
    return [box_format_hint(rows, "xyxy") for rows in sides]


def _corners_on_both_sides(truth: GroundTruth, detections: Detections) -> Iterator[Finding]:
    """Where no image size can show it: sizes that never fall below the corner, and rise with it.

    True sizes can exceed their corners, if objects are large, but then shrink as the corner
    nears the far border.
    """
    for rows in (truth, detections):
        if len(rows) < _MANY or rows.metadata.box_format != "xywh" or not _may_be_corners(rows):
            return
        boxes = _sample(rows)
        corner, size = np.hsplit(boxes - boxes.mean(axis=0), 2)
        spread = np.sqrt((corner**2).sum(axis=0) * (size**2).sum(axis=0))
        if not ((corner * size).sum(axis=0) > _MIN_CORRELATION * spread).all():
            return
    if (truth.images.sizes[truth.image] > 0).all():
        return
    hints = _corner_hints(truth, detections)
    yield Finding(
        "box-format",
        f"{truth.location(0)}: the box {truth.boxes[0].round(6).tolist()} was read as xywh, but on "
        "both sides the last two numbers stay above the first two and rise with them, as a second "
        "corner does. If the boxes are xyxy, the scores are too high: "
        + suggest(f"pass {' and '.join(['{}'] * len(hints))}.", *hints),
        len(truth) + len(detections),
        tolerated=True,  # large objects in images of many sizes look the same
    )


def _units(table: MatchTable, truth: GroundTruth, detections: Detections) -> Iterator[Finding]:
    small = [rows for rows in (truth, detections) if _are_fractions(rows)]
    if not small:
        return
    rows, protocol = small[0], table.protocol
    adds_pixel = protocol.pixel_offset and "pixel_offset" in protocol.geometry.own_rules
    opening = (
        f"{rows.location(0)}: the box is {rows.boxes[0].round(6).tolist()}, and all "
        f"{pluralize(len(rows), rows.noun)} look normalised to the image's size"
    )
    if len(small) == 1:
        other = detections if rows is truth else truth
        if np.median(_sample(other)[:, 2:]) > 2 * _LARGEST_FRACTION and rows.boxes.any():
            yield Finding(
                "normalised-boxes",
                f"{opening}, while {other.origin.name} is in pixels. Multiply x by each image's "
                "width and y by its height or, for a normalised format, "
                + suggest("pass {} or {}.", "images", "image_sizes"),
                len(rows),
                # A collapsed model gives empty boxes, and a toy example boxes of one pixel.
                tolerated=not 0 < np.median(_sample(rows)[:, 2:]) < 1,
            )
    elif (
        not truth.normalised
        and (len(protocol.area_ranges) > 1 or adds_pixel)
        and len(truth) >= 5
        and np.median(_sample(truth)[:, 2:]) < 1
        and (adds_pixel or truth.area.max() <= _LARGEST_FRACTION**2)
    ):
        effect = "the overlaps are" if adds_pixel else "the scores by size are"
        yield Finding(
            "normalised-boxes",
            f"{opening}, as do the detections. They were taken for pixels, so {effect} wrong. "
            "Multiply x by each image's width and y by its height.",
            len(rows),
            tolerated=not adds_pixel,
        )
