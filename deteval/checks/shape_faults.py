"""Masks, outlines and keypoints that cannot be scored."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from deteval._utils.arrays import BoolArray, FloatArray, OffsetArray, is_missing
from deteval.data.annotations import Annotations, Detections, GroundTruth
from deteval.data.invalid_rows import FaultyShapesError, InvalidRows
from deteval.shapes.keypoints import Keypoints
from deteval.shapes.masks import MAX_COORDINATE, MAX_PIXELS, MAX_SIDE, Masks
from deteval.shapes.polygons import Polygons


def _stop_at(
    rows: Annotations, flagged: BoolArray, code: str, describe: Callable[[int], str], advice: str
) -> None:
    if flagged.any():
        raise FaultyShapesError(InvalidRows(code, rows, flagged, describe, advice))


def require_coordinates(
    rows: Annotations, polygons: Polygons, owners: OffsetArray | None = None
) -> None:
    """`owners` gives each polygon's row, unless there is one for every row."""
    coordinates = polygons.points.ravel()
    wild = ~(np.abs(coordinates) <= MAX_COORDINATE)
    if wild.any():
        flagged = np.zeros(len(rows), bool)
        own = np.searchsorted(polygons.point_offsets, np.flatnonzero(wild) // 2, "right") - 1
        flagged[own if owners is None else owners[own]] = True
        _stop_at(
            rows, flagged, "invalid-polygon",
            lambda row: f"the outline has the coordinate {coordinates[wild.argmax()]}",
            f"Coordinates must be finite and within {MAX_COORDINATE:,.0f}.",
        )  # fmt: skip


def require_boxes(rows: Annotations, without_outline: BoolArray) -> None:
    _stop_at(
        rows, without_outline & is_missing(rows.boxes[:, 0]), "missing-shape",
        lambda row: "there is no segmentation of three points or more, and no bbox",
        f"Every {rows.noun} needs one of them.",
    )  # fmt: skip


def require_size_limit(rows: Annotations, sizes: OffsetArray) -> None:
    height, width = sizes.T
    odd = (np.minimum(height, width) < 0) | (np.maximum(height, width) > MAX_SIDE)
    _stop_at(
        rows, odd | (height * width > MAX_PIXELS), "mask-size",
        lambda row: f"a mask of height and width {sizes[row].tolist()} is outside the limits",
        f"They are {MAX_SIDE:,} pixels a side and {MAX_PIXELS:,} in all.",
    )  # fmt: skip


def require_sound_masks(rows: Annotations, masks: Masks) -> None:
    require_size_limit(rows, masks.sizes)
    _stop_at(
        rows, masks.areas() < 0, "invalid-mask",
        lambda row: f"the RLE is corrupt: its counts, {masks.counts(row)[:24]!r}, are not "
        f"runs that fill its size, {masks.sizes[row].tolist()}",
        "Encode the mask again.",
    )  # fmt: skip


def require_equal_sizes(truth: GroundTruth, detections: Detections) -> None:
    """All masks of an image have one size: its own, unless all its objects' masks have another."""
    expected = np.nan_to_num(truth.images.sizes[:, ::-1]).round()
    assert isinstance(truth.shapes, Masks)
    sizes = truth.shapes.sizes
    fitting = truth.image[(sizes == expected[truth.image]).all(axis=1)]
    odd = np.flatnonzero(~np.isin(truth.image, fitting))[::-1]
    expected[truth.image[odd]] = sizes[odd]
    if truth.images.declared is not None:
        expected[~truth.images.declared] = 0
    for rows in (truth, detections):
        _require_sizes(rows, expected.take(rows.image, axis=0))


def _require_sizes(rows: Annotations, wanted: FloatArray) -> None:
    assert isinstance(rows.shapes, Masks)
    sizes = rows.shapes.sizes
    differs = (sizes[:, 0] != wanted[:, 0]) | (sizes[:, 1] != wanted[:, 1])
    _stop_at(
        rows, differs & (wanted[:, 0] > 0) & (wanted[:, 1] > 0), "mask-size",
        lambda row: f"the mask's height and width are {sizes[row].tolist()}, but the image's are "
        f"{wanted[row].astype(int).tolist()}",
        "Resize masks to the original image.",
    )  # fmt: skip


def require_finite_keypoints(rows: Annotations, keypoints: Keypoints) -> None:
    if not np.isfinite(keypoints.bounds()).all():
        _stop_at(
            rows, ~np.all(np.isfinite(keypoints.points[..., :2]), axis=(1, 2)), "non-finite",
            lambda row: "a keypoint is NaN or infinite",
            "Write 0, 0, 0 for one that is absent.",
        )  # fmt: skip
