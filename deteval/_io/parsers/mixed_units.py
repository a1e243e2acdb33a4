"""Finds rows in pixels among normalised ones, and normalised rows among those in pixels."""

from __future__ import annotations

import numpy as np

from deteval._data import Annotations, Detections, Rows
from deteval._data.shapes.boxes import convert_boxes
from deteval._io.options import SourceOptions
from deteval._io.parsers.layouts import MAX_NORMALISED
from deteval._utils.arrays import BoolArray, FloatArray
from deteval._utils.errors import Finding, suggest
from deteval._utils.text import pluralize

_CODE = "mixed-coordinates"


def without_mixed_units(rows: Rows, options: SourceOptions) -> Rows:
    """Report the rows that are in the other unit or, if the options say so, leave them out."""
    if options.coordinates and not rows.normalised:
        return rows
    flagged = _in_pixels(rows) if rows.normalised else _in_fractions(rows)
    if flagged is None or not flagged.any():
        return rows
    message, is_weak = _describe(rows, flagged)
    is_weak &= options.is_detections
    others = tuple(finding for finding in rows.metadata.findings if finding.code != _CODE)
    if options.drop_invalid:
        rows, message = rows.take(~flagged), message + "They were left out."
    else:
        message += f"{'Divide' if rows.normalised else 'Multiply'} by the image's width and height"
        message += suggest(" or, to leave such rows out, pass {}.", drop_invalid=True)
    finding = Finding(_CODE, message, int(flagged.sum()), options.drop_invalid or is_weak)
    return rows.with_metadata(findings=(*others, finding))


def find_fractions(detections: Detections) -> list[Finding]:
    """Report normalised detections among those in pixels, unless their reader has done so."""
    if any(finding.code == _CODE for finding in detections.metadata.findings):
        return []
    flagged = _in_fractions(detections)
    if flagged is None or not flagged.any():
        return []
    if np.median(detections.boxes[~flagged, 2:]) <= 2 * MAX_NORMALISED:
        return []  # the others are fractions too, of boxes that reach out of the image
    message, is_weak = _describe(detections, flagged)
    message += "Multiply by the image's width and height."
    return [Finding(_CODE, message, int(flagged.sum()), is_weak)]


def _describe(rows: Annotations, flagged: BoolArray) -> tuple[str, bool]:
    """Say what is odd about the flagged rows, and whether an untrained model could give them."""
    with np.errstate(all="ignore"):  # validation reports numbers that overflow
        numbers = convert_boxes(rows.boxes[flagged], "xywh", rows.metadata.box_format).round(6)
    looks, read = ("pixels", "normalised") if rows.normalised else ("fractions", "pixels")
    message = (
        f"{rows.origin.location(int(flagged.argmax()))}: {numbers[0].tolist()} looks "
        f"like {looks}, but the other rows are {read} ({pluralize(len(numbers), 'such row')}). "
    )
    return message, _may_be_untrained(numbers, rows.normalised)


def _may_be_untrained(numbers: FloatArray, normalised: bool) -> bool:
    """Whether the boxes are only huge, or clipped to a corner, as an untrained model's may be."""
    if normalised:
        return bool(((numbers > MAX_NORMALISED).sum(axis=1) < 3).all())
    return bool((numbers <= 0).any(axis=1).all())


def _in_pixels(rows: Annotations) -> BoolArray | None:
    large = rows.boxes > 2 * MAX_NORMALISED
    return np.asarray(large.any(axis=1)) if large.any() else None


def _in_fractions(rows: Annotations) -> BoolArray | None:
    """Flag the rows of the images whose every box lies within the first pixel."""
    if not (rows.boxes[:, 2] < 1).any():
        return None
    is_tiny = (np.abs(rows.boxes) < 1).all(axis=1) & (rows.boxes[:, 2:] > 0).all(axis=1)
    has_others = np.bincount(rows.image[~is_tiny], minlength=len(rows.images)) > 0
    return ~has_others[rows.image] if has_others.any() else None
