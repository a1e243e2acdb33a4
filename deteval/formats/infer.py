"""Tells what four unnamed numbers mean, where their values leave no doubt."""

from __future__ import annotations

import numpy as np

from deteval._utils.arrays import FloatArray
from deteval.data.annotations import Origin
from deteval.errors import InputError, pluralize
from deteval.findings import Finding
from deteval.formats.options import Side
from deteval.shapes.boxes import BOX_FORMATS, convert_boxes

FIELDS = {"xyxy": "x1 y1 x2 y2", "xywh": "x y w h", "cxcywh": "cx cy w h"}
_SAMPLE = 5000
_MAX_NORMALISED = 1.5  # unclipped boxes reach a little past the image
_EDGE = 0.02  # how far a normalised box may stick out and count as inside
_FEW = 0.02  # the share of rows that may be odd under the right layout


def sample_rows(count: int) -> slice:
    return slice(None, None, count // _SAMPLE + 1)


def is_normalised(numbers: FloatArray, side: Side) -> bool:
    """Whether coordinates are fractions of the image."""
    if side.coordinates:
        return side.coordinates == "normalised"
    sample = _sample(numbers)
    small = sample[np.all(np.abs(sample) <= _MAX_NORMALISED, axis=1)]
    return len(small) > len(sample) / 2 and bool(small.any())


def stray_pixels(numbers: FloatArray, origin: Origin) -> list[Finding]:
    """A finding for rows in pixels among normalised ones."""
    if not (large := numbers > 2 * _MAX_NORMALISED).any():
        return []
    rows = np.flatnonzero(large.any(axis=1))
    message = (
        f"{origin.place(rows[0])}: {numbers[rows[0]].tolist()} looks like pixels, but was read as "
        f"normalised like the other rows ({pluralize(len(rows), 'such row')}). Divide by the "
        "image's width and height."
    )
    return [Finding("mixed-coordinates", message, len(rows))]


def misfit(numbers: FloatArray, layout: str) -> float:
    """The share of normalised boxes that are inside out, or leave the image, in a layout."""
    corners = convert_boxes(_sample(numbers), layout, "xyxy")
    outside = np.any((corners < -_EDGE) | (corners > 1 + _EDGE), axis=1)
    inverted = np.any(corners[:, 2:] < corners[:, :2], axis=1)
    return float(np.mean(outside | inverted)) if len(corners) else 0.0


def box_layout(
    numbers: FloatArray, normalised: bool, side: Side, origin: Origin, usual: str | None = None
) -> tuple[str, list[Finding]]:
    """The layout of the boxes. `usual` is the format's own, which holds unless they defy it."""
    sample = _sample(numbers)
    if side.box_format or not len(sample):
        return side.box_format or usual or "xywh", []
    flag = side.flag("box-format")

    def doubt(layouts: list[str]) -> str:
        return (
            f"{origin.place(0)}: the box {numbers[0].tolist()}, like the others, may be "
            f"{' or '.join(f'{each} ({FIELDS[each]})' for each in layouts)}. "
            f"Pass {' or '.join(f'{flag} {each}' for each in layouts)}."
        )

    corners = _surely_corners(sample)
    if normalised:
        misfits = {layout: misfit(sample, layout) for layout in BOX_FORMATS}
        best = min(misfits.values())
        fitting = [layout for layout in BOX_FORMATS if misfits[layout] <= best + _FEW]
        if usual and not corners and (misfits[usual] <= best + 0.2 or len(sample) < 10):
            return usual, []
        if usual:
            fitting = [*(each for each in fitting if each != usual), usual]
        elif corners or len(fitting) == 1:
            return "xyxy" if corners else fitting[0], []
    elif corners:
        return "xyxy", []
    elif np.mean(np.any(sample[:, 2:] < sample[:, :2], axis=1)) > 5 * _FEW:
        # As centres, a box near the top or the left would stick out of the image.
        if np.mean(np.any(sample[:, :2] < 0.4 * sample[:, 2:], axis=1)) > _FEW / 2:
            return "xywh", []
        message = f"{doubt(['xywh', 'cxcywh'])} They were read as xywh."
        return "xywh", [Finding("assumed-layout", message, len(numbers))]
    else:
        fitting = ["xyxy", "xywh"]
    raise InputError(doubt(fitting), "ambiguous-layout")


def _surely_corners(sample: FloatArray) -> bool:
    """Whether the last two numbers exceed the first two, and rise with them as sizes would not."""
    near, far = sample[:, :2], sample[:, 2:]
    if len(sample) < 5 or np.mean(np.any(far < near, axis=1)) > _FEW:
        return False
    with np.errstate(all="ignore"):
        near, far = near - near.mean(axis=0), far - far.mean(axis=0)
        correlation = (near * far).sum() / np.sqrt((near**2).sum() * (far**2).sum())
    return bool(correlation > max(0.3, 2.8 / np.sqrt(near.size)))


def _sample(numbers: FloatArray) -> FloatArray:
    sample = numbers[sample_rows(len(numbers))]
    return sample[np.isfinite(sample).all(axis=1)]
