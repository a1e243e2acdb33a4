"""Infers what the unnamed numbers of a row mean, where their values leave no doubt."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

import numpy as np

from deteval._data import Origin
from deteval._data.shapes.boxes import convert_boxes
from deteval._io.options import SourceOptions
from deteval._utils.arrays import FloatArray
from deteval._utils.choices import BoxFormat, ScorePosition
from deteval._utils.errors import Finding, InputError, suggest

FIELDS = {
    "xyxy": "x1 y1 x2 y2",
    "xywh": "x y w h",
    "cxcywh": "cx cy w h",
    "yxyx": "y1 x1 y2 x2",
    "yxhw": "y x h w",
}
_USUAL_FORMATS: tuple[BoxFormat, ...] = ("xyxy", "xywh", "cxcywh")  # values do not show the others
_SAMPLE_SIZE = 5000
MAX_NORMALISED = 1.5  # unclipped boxes reach a little past the image
_EDGE = 0.02  # how far a normalised box may stick out and count as inside
_FEW = 0.02  # the share of rows that may be odd in the right box format


def sample_rows(count: int) -> slice:
    return slice(None, None, count // _SAMPLE_SIZE + 1)


def is_normalised(numbers: FloatArray, options: SourceOptions) -> bool:
    """Whether coordinates are fractions of the image."""
    if options.coordinates:
        return options.coordinates == "normalised"
    sample = _sample(numbers)
    small = sample[np.all(np.abs(sample) <= MAX_NORMALISED, axis=1)]
    return len(small) > len(sample) / 2 and bool(small.any())


def fraction_outside_image(numbers: FloatArray, box_format: BoxFormat) -> float:
    """The share of normalised boxes that are inside out, or leave the image, in a box format."""
    corners = convert_boxes(_sample(numbers), box_format, "xyxy")
    outside = np.any((corners < -_EDGE) | (corners > 1 + _EDGE), axis=1)
    inverted = np.any(corners[:, 2:] < corners[:, :2], axis=1)
    return float(np.mean(outside | inverted)) if len(corners) else 0.0


def infer_box_format(
    numbers: FloatArray,
    normalised: bool,
    options: SourceOptions,
    origin: Origin,
    usual: BoxFormat | None = None,
) -> tuple[BoxFormat, list[Finding]]:
    """The format of the boxes. `usual` is the file format's own, kept unless they defy it."""
    sample = _sample(numbers)
    if options.box_format or not len(sample):
        return options.box_format or usual or "xywh", []

    def doubt(formats: Sequence[str]) -> str:
        choices = " or ".join(f"{name} ({FIELDS[name]})" for name in formats)
        hints = [options.hint("box_format", name) for name in formats]
        return (
            f"{origin.location(0)}: the box {numbers[0].tolist()}, like the others, may be "
            f"{choices}. " + suggest(f"Pass {' or '.join(['{}'] * len(hints))}.", *hints)
        )

    corners = _surely_corners(sample)
    if normalised:
        outside = {
            box_format: fraction_outside_image(sample, box_format) for box_format in _USUAL_FORMATS
        }
        best = min(outside.values())
        fitting = [
            box_format for box_format in _USUAL_FORMATS if outside[box_format] <= best + _FEW
        ]
        # Boxes that start near the top left have the look of corners, and yet fit as they are.
        slack = _FEW if corners else 0.2
        if usual and (outside[usual] <= best + slack or (len(sample) < 10 and not corners)):
            return usual, []
        if usual:
            fitting = [*(name for name in fitting if name != usual), usual]
        elif corners or len(fitting) == 1:
            return "xyxy" if corners else fitting[0], []
    elif corners:
        return "xyxy", []
    elif usual:
        return usual, []
    elif np.mean(np.any(sample[:, 2:] < sample[:, :2], axis=1)) > 5 * _FEW:
        # As centres, a box near the top or the left would stick out of the image.
        if np.mean(np.any(sample[:, :2] < 0.4 * sample[:, 2:], axis=1)) > _FEW / 2:
            return "xywh", []
        message = doubt(["xywh", "cxcywh"]) + " They were read as xywh."
        return "xywh", [Finding("assumed-layout", message, len(numbers))]
    else:
        fitting = ["xyxy", "xywh"]
    raise InputError(doubt(fitting), "ambiguous-layout")


def infer_score_position(
    numbers: FloatArray, numbered: bool, options: SourceOptions, usual: ScorePosition | None
) -> list[ScorePosition]:
    """Where the score stands: both if in doubt, the likelier first; none if unknown."""
    numbers = _sample(numbers)
    positions: tuple[ScorePosition, ...] = ("last", "second")
    is_fraction = np.all((numbers >= 0) & (numbers <= 1), axis=0)[[4, 0]]
    fractions = list(compress(positions, is_fraction))
    if not is_normalised(numbers[:, 1:4], options):
        return fractions if len(fractions) == 1 else [usual] if usual else []
    if len(fractions) == 1 and not is_normalised(numbers[:, ::4], options):
        return list(compress(positions, ~is_fraction))  # scores in percent
    centred = numbered and options.box_format in (None, "cxcywh")  # as YOLO's boxes are
    given = "cxcywh" if centred else options.box_format
    if_last, if_second = (
        min(fraction_outside_image(boxes, name) for name in ([given] if given else _USUAL_FORMATS))
        for boxes in (numbers[:, :4], numbers[:, 1:])
    )
    if centred and usual != "second":  # YOLO's own order wins, unless it is plainly wrong
        if if_last - if_second > 0.25 and len(numbers) >= 5:
            return ["second"] if if_second <= _FEW and len(numbers) >= 50 else ["second", "last"]
        return ["last"] if usual or if_second - if_last > 0.05 else list(positions)
    if abs(if_second - if_last) > 0.05:
        return ["last" if if_second > if_last else "second"]
    return [usual] if usual else []


def has_real_scores(scores: FloatArray) -> bool:
    """Ground truth may have a confidence of 1, or a flag where a score would stand."""
    return not np.isin(scores[~np.isnan(scores)], (0, 1)).all()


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
