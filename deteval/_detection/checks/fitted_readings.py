"""Readings that need no image sizes: a transform is fitted to the boxes, and then named."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from deteval._detection.checks import fitting
from deteval._detection.checks.readings import (
    SCALE_BACK,
    UNITS,
    Reading,
    mirror_reading,
    reach_of,
    undoing,
    unit_advice,
)
from deteval._io.box_sample import Trial, clearly_helps
from deteval._utils.arrays import FloatArray

_KINDS: dict[str, fitting.Proposal] = {
    "sideways": partial(fitting.mirrored, 0),
    "upside down": partial(fitting.mirrored, 1),
    "scaled": fitting.scaled,
    "letterboxed": fitting.letterboxed,
    "shifted": fitting.shifted,
}
_SAME_SIZE = 0.02  # a fitted scale so near to 1 is no resizing
_MIN_FOUND = 0.2  # of the detections that proposed nothing


def scaled_reading(trial: Trial) -> Iterator[Reading]:
    """One scale for all images."""
    factors = fitting.fit_scale(trial, trial.objects.boxes, is_uniform=False)
    if factors is not None and np.abs(factors - 1).max() > 0.005:
        yield _for_all(trial, "scaled", factors, np.zeros(2))


def fitted_readings(trial: Trial) -> Iterator[Reading]:
    """For each kind of transform: the usual one of the images, and each image's own."""
    for kind, propose in _KINDS.items():
        fits = fitting.fit_each_image(trial, propose)
        if np.count_nonzero(fits.is_fitted) < min(3, len(trial.images)):
            continue
        usual = (np.median(values[fits.is_fitted], axis=0) for values in (fits.scale, fits.offset))
        yield _for_all(trial, kind, *usual)
        # So many free numbers fit anything a little. They must do far better than the literal
        # reading, and better than they do with the objects of other images.
        merit, literal = fits.merit[fits.is_evidence], trial.literal.merit[fits.is_evidence]
        if (
            len(merit) < 3
            or np.count_nonzero(merit >= 0.1) < _MIN_FOUND * len(merit)
            or merit.sum() < 1.5 * literal.sum()
        ):
            continue
        chance = fitting.fit_each_image(trial.mismatched(), propose)
        by_chance = np.full(len(merit), chance.merit[chance.is_evidence].sum() / len(merit))
        if clearly_helps(merit, literal) and clearly_helps(merit, 1.5 * by_chance):
            scale, offset = (
                np.ones((len(trial.truth.images), 2)),
                np.zeros((len(trial.truth.images), 2)),
            )
            scale[trial.images], offset[trial.images] = fits.scale, fits.offset
            reading = _named(trial, kind, scale, offset, "")
            yield replace(reading, doubt=1.3 * reading.doubt, only_images=trial.images)


def _for_all(trial: Trial, kind: str, scale: FloatArray, offset: FloatArray) -> Reading:
    parts = [f"a scale of {scale[0]:.3g} in x and {scale[1]:.3g} in y"] * bool((scale != 1).any())
    parts += [f"an offset of {offset[0]:.3g} in x and {offset[1]:.3g} in y"] * bool(offset.any())
    scale, offset = (
        np.broadcast_to(each, (len(trial.truth.images), 2)) for each in (scale, offset)
    )
    reading = _named(trial, kind, scale, offset, f" ({' and '.join(parts)})")
    return replace(reading, doubt=1.08 * reading.doubt)


def _named(trial: Trial, kind: str, scale: FloatArray, offset: FloatArray, numbers: str) -> Reading:
    transform = undoing(scale, offset)
    if kind in ("sideways", "upside down"):
        return mirror_reading(kind == "sideways", transform)
    is_shift = kind != "scaled" and np.median(np.abs(scale[trial.images] - 1)) < _SAME_SIZE
    if is_shift:
        looks = f"shifted, as by a crop, a tile or a letterbox's padding{numbers}"
        advice = "move them back into the whole image"
        reading = Reading("resized-boxes", looks, advice, transform, doubt=1.04, is_shift=True)
    elif kind == "letterboxed":
        looks = f"as if the images were letterboxed{numbers}"
        reading = Reading("resized-boxes", looks, SCALE_BACK, transform, doubt=1.02)
    else:
        return _named_scale(trial, scale, numbers)
    return replace(reading, is_fitted=True)


def _named_scale(trial: Trial, scale: FloatArray, numbers: str) -> Reading:
    """A scale is a change of units if the boxes reach just as far as that unit goes."""
    transform, logs = undoing(scale, 0 * scale), np.log(scale[trial.images])
    if np.median(np.abs(logs.sum(axis=1))) < 0.05 < np.median(np.abs(logs)):
        looks = f"scaled with the image's width and height swapped{numbers}"
        return Reading("resized-boxes", looks, SCALE_BACK, transform, is_fitted=True)
    looks = f"as if the images were resized{numbers}"
    reaches = reach_of(trial.found.boxes), reach_of(trial.objects.boxes)
    for unit, (side, in_unit) in UNITS.items() if not trial.truth.normalised else ():
        for rows, own, other in ((trial.detections, *reaches), (trial.truth, *reaches[::-1])):
            if not side / 10 < own.max() <= 1.1 * side + 0.4 or other.max() < 1.1 * side < 1000:
                continue
            fills_grid = own.min() >= 900 and own.max() <= 1010
            if side == 1000 and not fills_grid:  # it may as well be a network's input
                may_be = rows is trial.detections and own.max() >= 650
                looks += f", or {in_unit}" * bool(may_be)
            elif other.max() > 1.1 * side or rows is trial.detections:
                advice = unit_advice(rows, unit, needs_sizes=True)
                if rows is trial.truth:
                    transform = undoing(1 / scale, 0 * scale)
                in_unit += " (or as if the images were resized to about that)" * (side == 1000)
                return Reading("normalised-boxes", in_unit, advice, transform, rows is trial.truth)
    return Reading("resized-boxes", looks, SCALE_BACK, transform, is_fitted=True)
