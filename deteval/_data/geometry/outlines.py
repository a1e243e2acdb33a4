"""What masks and polygons share: the checks of an outline."""

from __future__ import annotations

import numpy as np

from deteval._data import Annotations
from deteval._data.invalid_rows import stop_at
from deteval._data.shapes.masks import MAX_COORDINATE, MAX_PIXELS, MAX_SIDE, Masks, Segmentations
from deteval._data.shapes.polygons import Polygons
from deteval._utils.arrays import (
    BoolArray,
    OffsetArray,
    is_missing,
    offsets_of,
)
from deteval._utils.errors import InputError, suggest


def segmentations(rows: Annotations) -> Segmentations:
    """Return the rows' polygons and masks, whichever they have, and check the polygons."""
    shapes, zeros = rows.shapes, np.zeros(len(rows), np.int64)
    if shapes is not None and shapes.kind == "keypoints":
        advice = suggest("Pass {}.", iou_type="keypoints")
        raise InputError(
            f"{rows.origin.name} has keypoints, not outlines. " + advice, "missing-shape"
        )
    if not isinstance(shapes, Segmentations):
        no_polygons = Polygons(np.empty((0, 2)), offsets_of(zeros[:0]), offsets_of(zeros))
        no_masks = Masks.from_text(b"", zeros, np.zeros((len(rows), 2), np.int64))
        shapes = Segmentations(
            shapes if isinstance(shapes, Polygons) else no_polygons,
            shapes if isinstance(shapes, Masks) else no_masks,
        )
    _require_coordinates(rows, shapes.polygons)
    return shapes


def fill_with_boxes(rows: Annotations, polygons: Polygons, blank: BoolArray) -> Polygons:
    """Put the box of each `blank` row in place of its outline."""
    if not blank.any():
        return polygons
    stop_at(
        rows, blank & is_missing(rows.boxes[:, 0]), "missing-shape",
        lambda row: "there is no segmentation of three points or more, and no bbox",
        f"Every {rows.noun} needs one of them.",
    )  # fmt: skip
    filled = polygons.replaced(np.flatnonzero(blank), Polygons.from_boxes(rows.boxes[blank]))
    _require_coordinates(rows, filled)
    return filled


def require_size_limit(rows: Annotations, sizes: OffsetArray) -> None:
    if sizes.min(initial=0) >= 0 and int(sizes.max(initial=0)) ** 2 <= MAX_PIXELS:
        return
    height, width = sizes.T
    too_long = (np.minimum(height, width) < 0) | (np.maximum(height, width) > MAX_SIDE)
    stop_at(
        rows, too_long | (height * width > MAX_PIXELS), "mask-size",
        lambda row: f"a mask of height and width {sizes[row].tolist()} is outside the limits",
        f"They are {MAX_SIDE:,} pixels a side and {MAX_PIXELS:,} in all.",
    )  # fmt: skip


def require_valid_masks(rows: Annotations, masks: Masks) -> None:
    require_size_limit(rows, masks.sizes)
    stop_at(
        rows, masks.estimates.areas < 0, "invalid-mask",
        lambda row: f"the RLE is corrupt: its counts, {masks.counts(row)[:24]!r}, are not "
        f"runs that fill its size, {masks.sizes[row].tolist()}",
        "Encode the mask again.",
    )  # fmt: skip


def _require_coordinates(rows: Annotations, polygons: Polygons) -> None:
    coordinates = polygons.points.ravel()
    if not max(coordinates.max(initial=0), -coordinates.min(initial=0)) <= MAX_COORDINATE:
        invalid = ~(np.abs(coordinates) <= MAX_COORDINATE)
        flagged = np.zeros(len(rows), bool)
        flagged[
            np.searchsorted(polygons.point_offsets, np.flatnonzero(invalid) // 2, "right") - 1
        ] = 1
        stop_at(
            rows, flagged, "invalid-polygon",
            lambda row: f"the outline has the coordinate {coordinates[invalid.argmax()]}",
            f"Coordinates must be finite and within {MAX_COORDINATE:,.0f}.",
        )  # fmt: skip
