"""Hypotheses that the detections were made on a mirrored, resized or shifted copy of each image.

They cost more than those on the layout, so they are tried only where the boxes fit loosely.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np

from deteval._data.shapes.resizing import resize_transform, undo_transform
from deteval._detection.checks import fitting
from deteval._detection.checks.hypotheses import (
    RARER,
    SLIGHTLY_RARER,
    UNITS,
    Hypothesis,
    Transform,
    may_be_in_unit,
    reach_of,
    unit_advice,
)
from deteval._io.box_sample import BoxSample, clearly_helps
from deteval._utils.arrays import FloatArray, IndexArray
from deteval._utils.choices import Resize
from deteval._utils.errors import Hint, pass_together

_KINDS: dict[str, fitting.Proposal] = {
    "sideways": partial(fitting.mirrored, 0),
    "upside down": partial(fitting.mirrored, 1),
    "scaled": fitting.scaled,
    "letterboxed": fitting.letterboxed,
    "shifted": fitting.shifted,
}
_RESIZED: dict[Resize, str] = {
    "stretch": "resized to {} by {}",
    "letterbox": "letterboxed to {} by {}",
    "pad": "resized and padded to {} by {}",
    "short-side": "resized to a short side of {}",
}
_SCALE_BACK = "scale them back to each image's own size"
_SIDES_SWAPPED = "scaled with the image's width and height swapped"
_STRIDE, _LARGEST_INPUT = 32, 10_000  # a network's input size is a multiple of the first
_LONG_SIDE = 1333 / 800  # the usual limit, where the short side is set
_SAME_SIZE, _NO_SCALE = 0.02, 0.005  # distances from a scale of 1: for a square, and no change
_NEAR_SIZE = 0.06  # a letterbox fitted to a shift makes up for it with about this much scale
_SHIFTED, _ONE_FIT, _FIT_PER_IMAGE = 1.04, 1.08, 1.3  # penalties
# A transform for each image has so many free numbers that it fits anything a little. It must give
# this share of the detections a fit score, and beat other readings and chance by this factor.
_MIN_SHARE, _MIN_FIT_SCORE, _MARGIN = 0.2, 0.1, 1.5
# Boxes on a grid of 1000 reach its end. Smaller ones may as well be in a network's input pixels.
_GRID, _GRID_END, _NEAR_GRID_END = UNITS["thousandths"][0], (900, 1010), 650

_resizing = partial(Hypothesis, "resized-boxes")


def usual_transforms(sample: BoxSample, sizes: FloatArray | None) -> Iterator[Hypothesis]:
    """Yield the common mistakes with known image sizes, and one fitted scale for all images."""
    if sizes is not None:
        for flipped in ((True, False), (False, True)):
            scale = np.where(flipped, -np.ones_like(sizes), 1)
            yield _mirrored(flipped[0], _undoing(scale, sizes * flipped))
    if sizes is not None and not sample.truth.normalised:
        transform = _undoing(sizes[:, ::-1] / sizes, np.zeros_like(sizes))
        advice = "multiply x by the width and y by the height"
        yield _resizing(_SIDES_SWAPPED, advice, transform, penalty=SLIGHTLY_RARER)
        scale, offset = resize_transform("letterbox", sizes, np.ones(1))
        looks = "stretched to the image's size with a letterbox's padding still in them"
        advice = "take the padding off before scaling"
        transform = _undoing(scale * sizes, offset * sizes)
        yield _resizing(looks, advice, transform, penalty=SLIGHTLY_RARER)
        are_square = (sizes[sample.images, 0] == sizes[sample.images, 1]).all()
        for resize in get_args(Resize)[: 1 if are_square else None]:
            yield from _at_input_size(sample, sizes, resize)
    factors = fitting.fit_scale(sample, sample.objects.boxes, is_uniform=False)
    if factors is not None and np.abs(factors - 1).max() > _NO_SCALE:
        yield _for_all_images(sample, "scaled", factors, np.zeros(2))


def fitted_transforms(sample: BoxSample) -> Iterator[Hypothesis]:
    """Fit each kind of transform to each image. Yield their median, and the separate fits too."""
    for kind, propose in _KINDS.items():
        fits = fitting.fit_each_image(sample, propose)
        if np.count_nonzero(fits.is_fitted) < min(fitting.MIN_PAIRS, len(sample.images)):
            continue
        usual = (np.median(values[fits.is_fitted], axis=0) for values in (fits.scale, fits.offset))
        yield _for_all_images(sample, kind, *usual)
        fitted, as_read = (fit.fit_score[fits.is_evidence] for fit in (fits, sample.as_read))
        if (
            len(fitted) < fitting.MIN_PAIRS
            or np.mean(fitted >= _MIN_FIT_SCORE) < _MIN_SHARE
            or fitted.sum() < _MARGIN * as_read.sum()
        ):
            continue
        chance = fitting.fit_each_image(sample.mismatched(), propose)
        by_chance = np.full(len(fitted), chance.fit_score[chance.is_evidence].sum() / len(fitted))
        if clearly_helps(fitted, as_read) and clearly_helps(fitted, _MARGIN * by_chance):
            shape = len(sample.truth.images), 2
            scale, offset = np.ones(shape), np.zeros(shape)
            scale[sample.images], offset[sample.images] = fits.scale, fits.offset
            named = _named(sample, kind, scale, offset, "")
            yield replace(named, penalty=_FIT_PER_IMAGE * named.penalty, only_images=sample.images)


def _undoing(scale: FloatArray, offset: FloatArray) -> Transform:
    """Return the inverse of a scale and an offset for each image."""
    return lambda boxes, image: undo_transform(boxes, scale[image], offset[image])


def _mirrored(is_sideways: bool, transform: Transform) -> Hypothesis:
    looks, advice = "mirrored left to right", "undo the flip of the images"
    if not is_sideways:
        looks, advice = "mirrored top to bottom", f"{advice}, or count y from the top"
    return Hypothesis("mirrored-boxes", looks, advice, transform)


def _at_input_size(sample: BoxSample, sizes: FloatArray, resize: Resize) -> Iterator[Hypothesis]:
    """Take the detections for pixels of a network's input, whose size is fitted to them."""
    objects, detections = sample.objects, sample.detections
    scale, offset = resize_transform(resize, sizes[objects.image], np.ones(1))
    in_unit_input = undo_transform(objects.boxes, 1 / scale, -offset / scale)
    fitted = fitting.fit_scale(sample, in_unit_input, is_uniform=resize != "stretch")
    if fitted is None or not 2 * _STRIDE <= fitted.min() <= fitted.max() <= _LARGEST_INPUT:
        return
    if abs(fitted[0] / fitted[1] - 1) < _SAME_SIZE:
        fitted = np.full(2, fitted.mean())
    width, height = map(_usual_length, fitted.tolist())
    choices, penalty = [[width, height]], SLIGHTLY_RARER if width == height else RARER
    if resize == "short-side":
        choices, penalty = [[width], [width, round(width * _LONG_SIDE)]], RARER
    for size in choices:
        advice: str = _SCALE_BACK
        if not detections.conventions.from_arrays and detections.shapes is None:
            advice += ", or " + pass_together(
                Hint("dt_input_size", size), Hint("dt_resize", resize)
            )
        looks = f"as if the images were {_RESIZED[resize].format(*size)}"
        transform = partial(_scaled_back, resize, sizes, np.array(size, float))
        yield _resizing(looks, advice, transform, penalty=penalty, is_fitted=True)


def _usual_length(length: float) -> int:
    """Round a fitted length to a hundred or to the stride, if the fit's error may reach so far."""
    for step, tolerance in ((100, 0.003), (_STRIDE, 0.012), (100, 0.012)):
        if abs((nearest := step * round(length / step)) - length) < tolerance * length:
            return nearest
    return round(length)


def _scaled_back(
    resize: Resize, sizes: FloatArray, lengths: FloatArray, boxes: FloatArray, image: IndexArray
) -> FloatArray:
    return undo_transform(boxes, *resize_transform(resize, sizes[image], lengths))


def _for_all_images(
    sample: BoxSample, kind: str, scale: FloatArray, offset: FloatArray
) -> Hypothesis:
    numbers = " and ".join(
        f"{name} of {values[0]:.3g} in x and {values[1]:.3g} in y"
        for name, values, neutral in (("a scale", scale, 1), ("an offset", offset, 0))
        if (values != neutral).any()
    )
    shape = len(sample.truth.images), 2
    scale, offset = np.broadcast_to(scale, shape), np.broadcast_to(offset, shape)
    named = _named(sample, kind, scale, offset, f" ({numbers})")
    return replace(named, penalty=_ONE_FIT * named.penalty)


def _named(
    sample: BoxSample, kind: str, scale: FloatArray, offset: FloatArray, numbers: str
) -> Hypothesis:
    """Describe a fitted scale and offset for each image by their likely cause."""
    transform = _undoing(scale, offset)
    if kind in ("sideways", "upside down"):
        return _mirrored(kind == "sideways", transform)
    if kind == "scaled":
        return _named_scale(sample, scale, numbers)
    if np.median(np.abs(scale[sample.images] - 1)) < _NEAR_SIZE:
        looks = f"shifted, as by a crop, a tile or a letterbox's padding{numbers}"
        advice = "move them back into the whole image"
        return _resizing(looks, advice, transform, penalty=_SHIFTED, is_fitted=True, is_shift=True)
    looks = f"as if the images were letterboxed{numbers}"
    return _resizing(looks, _SCALE_BACK, transform, penalty=SLIGHTLY_RARER, is_fitted=True)


def _named_scale(sample: BoxSample, scale: FloatArray, numbers: str) -> Hypothesis:
    """Describe a scale as a change of unit, if the boxes reach just as far as that unit goes."""
    truth, detections = sample.truth, sample.detections
    transform, logs = _undoing(scale, 0 * scale), np.log(scale[sample.images])
    # Swapped sides stretch x by as much as they shrink y.
    if np.median(np.abs(logs.sum(axis=1))) < fitting.SAME_SCALE < np.median(np.abs(logs)):
        return _resizing(_SIDES_SWAPPED + numbers, _SCALE_BACK, transform, is_fitted=True)
    looks = f"as if the images were resized{numbers}"
    reaches = reach_of(sample.predicted.boxes), reach_of(sample.objects.boxes)
    for unit, (side, in_unit) in UNITS.items() if not truth.normalised else ():
        for rows, reach, other in ((detections, *reaches), (truth, *reaches[::-1])):
            other_is_larger = other.max() > 1.1 * side
            if not may_be_in_unit(reach, side) or not (other_is_larger or side == _GRID):
                continue
            if side == _GRID and not _GRID_END[0] <= reach.min() <= reach.max() <= _GRID_END[1]:
                if rows is detections and reach.max() >= _NEAR_GRID_END:
                    looks += f", or {in_unit}"
            elif other_is_larger or rows is detections:
                advice = unit_advice(rows, unit, needs_sizes=True)
                if rows is truth:
                    transform = _undoing(1 / scale, 0 * scale)
                if side == _GRID:
                    in_unit += " (or as if the images were resized to about that)"
                return Hypothesis("normalised-boxes", in_unit, advice, transform, rows is truth)
    return _resizing(looks, _SCALE_BACK, transform, is_fitted=True)
