"""Infers what the unnamed numbers of a row mean, from the values of one input alone.

A choice that the values leave open becomes an `OpenLayout`, which `_io.inference` decides with the
help of the other input.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

import numpy as np

from deteval._data import Origin
from deteval._data.origin import OpenLayout
from deteval._data.shapes.boxes import convert_boxes
from deteval._io.options import SourceOptions
from deteval._utils.arrays import BoolArray, FloatArray
from deteval._utils.choices import BoxFormat, ScorePosition
from deteval._utils.errors import Finding, InputError, suggest

FIELDS = {
    "xyxy": "x1 y1 x2 y2",
    "xywh": "x y w h",
    "cxcywh": "cx cy w h",
    "yxyx": "y1 x1 y2 x2",
    "yxhw": "y x h w",
}
MAX_NORMALISED = 1.5  # unclipped boxes reach a little past the image
_USUAL_FORMATS: tuple[BoxFormat, ...] = ("xyxy", "xywh", "cxcywh")  # values do not show the others
_SAMPLE_SIZE = 5000
_EDGE = 0.02  # how far a normalised box may stick out and count as inside
_FEW = 0.02  # the share of rows that may be odd in the right box format
_MIN_CORRELATION = 0.3  # of the two corners of a box
_MIN_EXPECTED_INVERTED = 12  # chance then gives none less than once in 100,000 times
_NEIGHBOURS = 10


class OpenLayoutError(InputError):
    """A reader cannot go on, because none of the candidates is safe to assume."""

    layout: OpenLayout

    @classmethod
    def of(cls, message: str, option: str, candidates: Sequence[str]) -> OpenLayoutError:
        error = cls(message, "ambiguous-layout")
        error.layout = OpenLayout(Finding(error.code, message), option, tuple(candidates))
        return error


def assumed_layout(message: str, count: int, option: str, candidates: Sequence[str]) -> OpenLayout:
    """Record that `count` rows were read with the first of the candidates."""
    finding = Finding("assumed-layout", message + f" It was read as {candidates[0]}.", count)
    return OpenLayout(finding, option, tuple(candidates))


def sample_rows(count: int) -> slice:
    return slice(None, None, count // _SAMPLE_SIZE + 1)


def are_fractions(numbers: FloatArray) -> BoolArray:
    """Flag the rows whose numbers are all small enough to be fractions of the image."""
    return np.asarray(np.all(np.abs(numbers) <= MAX_NORMALISED, axis=1))


def is_normalised(numbers: FloatArray, options: SourceOptions) -> bool:
    """Whether the options, or else most of the rows, say that coordinates are fractions."""
    if options.coordinates:
        return options.coordinates == "normalised"
    sample = _sample(numbers)
    small = sample[are_fractions(sample)]
    return len(small) > len(sample) / 2 and bool(small.any())


def may_be_corners(numbers: FloatArray) -> bool:
    """Whether the last two numbers are at least as large as the first two in nearly every row."""
    return _share_inverted(numbers) <= _FEW


def are_corners(numbers: FloatArray) -> bool:
    """Whether the last two numbers exceed the first two, and also rise with them.

    True sizes can exceed their corners, if objects are large, but then shrink as the corner
    nears the far border.
    """
    if len(numbers) < 5 or not may_be_corners(numbers):
        return False
    with np.errstate(all="ignore"):
        near, far = np.hsplit(numbers - numbers.mean(axis=0), 2)
        correlation = (near * far).sum() / np.sqrt((near**2).sum() * (far**2).sum())
    by_chance = 2.8 / np.sqrt(near.size)  # 2.8 standard errors
    return bool(correlation > max(_MIN_CORRELATION, by_chance))


def _are_never_inverted(numbers: FloatArray) -> bool:
    """Whether no box is inside out as corners, though many would be if the last two were sizes.

    This tells the corners of large objects, which hardly rise together. A size would fall below
    its own box's start at least as often as below another's. Only boxes that reach equally far on
    the other axis are compared, because small images make both numbers small.
    """
    if len(numbers) <= _NEIGHBOURS or _share_inverted(numbers):
        return False
    expected = 0.0
    for axis in (0, 1):
        ordered = numbers[np.argsort(numbers[:, 3 - axis], kind="stable")]
        near, far = ordered[:, axis], ordered[:, axis + 2]
        for step in range(1, _NEIGHBOURS + 1):
            n_inverted = np.sum(far[step:] < near[:-step]) + np.sum(far[:-step] < near[step:])
            expected += n_inverted / (2 * _NEIGHBOURS)
    return bool(expected >= _MIN_EXPECTED_INVERTED)


def infer_box_format(
    numbers: FloatArray,
    normalised: bool,
    options: SourceOptions,
    origin: Origin,
    usual: BoxFormat | None = None,
) -> tuple[BoxFormat, tuple[OpenLayout, ...]]:
    """Return the format of the boxes and, if it was only assumed, the other candidates.

    `usual` is the file format's own box format, which is kept unless the values contradict it.
    """
    sample = _sample(numbers)
    if options.box_format or not len(sample):
        return options.box_format or usual or "xywh", ()
    formats = (_normalised_formats if normalised else _pixel_formats)(sample, usual)
    if len(formats) == 1:
        return formats[0], ()
    choices = " or ".join(f"{name} ({FIELDS[name]})" for name in formats)
    hints = [options.hint("box_format", name) for name in formats]
    message = (
        f"{origin.location(0)}: the box {numbers[0].tolist()}, like the others, may be "
        f"{choices}. " + suggest(f"Pass {' or '.join(['{}'] * len(hints))}.", *hints)
    )
    if normalised or "xyxy" in formats:  # only centres in pixels are too rare to stop for
        raise OpenLayoutError.of(message, "box_format", formats)
    return formats[0], (assumed_layout(message, len(numbers), "box_format", formats),)


def _normalised_formats(sample: FloatArray, usual: BoxFormat | None) -> list[BoxFormat]:
    """List the formats in which normalised boxes stay inside the image best."""
    outside = {name: _share_outside(sample, name) for name in _USUAL_FORMATS}
    best, corners = min(outside.values()), are_corners(sample)
    fitting = [name for name in _USUAL_FORMATS if outside[name] <= best + _FEW]
    if not usual:
        return ["xyxy"] if corners else fitting
    # Boxes that start near the top left look like corners, and yet fit as they are.
    slack = _FEW if corners else 10 * _FEW
    if outside[usual] <= best + slack or (len(sample) < 10 and not corners):
        return [usual]
    return [*(name for name in fitting if name != usual), usual]


def _pixel_formats(sample: FloatArray, usual: BoxFormat | None) -> list[BoxFormat]:
    """List the formats that boxes in pixels may have."""
    if are_corners(sample):
        return ["xyxy"]
    if usual:
        return [usual]
    if _are_never_inverted(sample):
        return ["xyxy"]
    if _share_inverted(sample) <= 5 * _FEW:
        return ["xyxy", "xywh"]
    # As centres, a box near the top or the left would stick out of the image.
    sticks_out = np.any(sample[:, :2] < 0.4 * sample[:, 2:], axis=1)
    return ["xywh"] if sticks_out.mean() > _FEW / 2 else ["xywh", "cxcywh"]


def infer_score_position(
    numbers: FloatArray, numbered: bool, options: SourceOptions, usual: ScorePosition | None
) -> list[ScorePosition]:
    """List where the score may stand, the likelier place first. An empty list means either."""
    numbers = _sample(numbers)
    positions: tuple[ScorePosition, ...] = ("last", "second")
    is_fraction = np.all((numbers >= 0) & (numbers <= 1), axis=0)[[4, 0]]
    fractions = list(compress(positions, is_fraction))
    if not is_normalised(numbers[:, 1:4], options):
        return fractions if len(fractions) == 1 else [usual] if usual else []
    if len(fractions) == 1 and not is_normalised(numbers[:, ::4], options):
        return list(compress(positions, ~is_fraction))  # scores in percent
    centred = numbered and options.box_format in (None, "cxcywh")  # as YOLO's boxes are
    stated = "cxcywh" if centred else options.box_format
    if_last, if_second = (
        min(_share_outside(boxes, name) for name in ([stated] if stated else _USUAL_FORMATS))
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
    """Whether any score is not 0 or 1, which ground truth may have in that column too."""
    return not np.isin(scores[~np.isnan(scores)], (0, 1)).all()


def _share_inverted(corners: FloatArray) -> float:
    return float(np.any(corners[:, 2:] < corners[:, :2], axis=1).mean())


def _share_outside(numbers: FloatArray, box_format: BoxFormat) -> float:
    """Return the share of normalised boxes that are inside out, or leave the image, in a format."""
    corners = convert_boxes(_sample(numbers), box_format, "xyxy")
    outside = np.any((corners < -_EDGE) | (corners > 1 + _EDGE), axis=1)
    inverted = np.any(corners[:, 2:] < corners[:, :2], axis=1)
    return float(np.mean(outside | inverted)) if len(corners) else 0.0


def _sample(numbers: FloatArray) -> FloatArray:
    sample = numbers[sample_rows(len(numbers))]
    return sample[np.isfinite(sample).all(axis=1)]
