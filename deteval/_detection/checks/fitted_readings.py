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
    Hypothesis,
    mirror_reading,
    reach_of,
    undoing,
    unit_advice,
)
from deteval._io.box_sample import BoxSample, clearly_helps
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


def scaled_reading(trial: BoxSample) -> Iterator[Hypothesis]:
    """One scale for all images."""
    factors = fitting.fit_scale(trial, trial.objects.boxes, is_uniform=False)
    if factors is not None and np.abs(factors - 1).max() > 0.005:
        yield _for_all(trial, "scaled", factors, np.zeros(2))


def fitted_readings(trial: BoxSample) -> Iterator[Hypothesis]:
    """For each kind of transform: the usual one of the images, and each image's own."""
    for kind, propose in _KINDS.items():
        fits = fitting.fit_each_image(trial, propose)
        if np.count_nonzero(fits.is_fitted) < min(3, len(trial.images)):
            continue
        usual = (np.median(values[fits.is_fitted], axis=0) for values in (fits.scale, fits.offset))
        yield _for_all(trial, kind, *usual)
        # So many free numbers fit anything a little. They must do far better than the as_read
        # reading, and better than they do with the objects of other images.
        fit_score, as_read = (
            fits.fit_score[fits.is_evidence],
            trial.as_read.fit_score[fits.is_evidence],
        )
        if (
            len(fit_score) < 3
            or np.count_nonzero(fit_score >= 0.1) < _MIN_FOUND * len(fit_score)
            or fit_score.sum() < 1.5 * as_read.sum()
        ):
            continue
        chance = fitting.fit_each_image(trial.mismatched(), propose)
        by_chance = np.full(
            len(fit_score), chance.fit_score[chance.is_evidence].sum() / len(fit_score)
        )
        if clearly_helps(fit_score, as_read) and clearly_helps(fit_score, 1.5 * by_chance):
            scale, offset = (
                np.ones((len(trial.truth.images), 2)),
                np.zeros((len(trial.truth.images), 2)),
            )
            scale[trial.images], offset[trial.images] = fits.scale, fits.offset
            reading = _named(trial, kind, scale, offset, "")
            yield replace(reading, penalty=1.3 * reading.penalty, only_images=trial.images)


def _for_all(trial: BoxSample, kind: str, scale: FloatArray, offset: FloatArray) -> Hypothesis:
    parts = [f"a scale of {scale[0]:.3g} in x and {scale[1]:.3g} in y"] * bool((scale != 1).any())
    parts += [f"an offset of {offset[0]:.3g} in x and {offset[1]:.3g} in y"] * bool(offset.any())
    scale, offset = (
        np.broadcast_to(each, (len(trial.truth.images), 2)) for each in (scale, offset)
    )
    reading = _named(trial, kind, scale, offset, f" ({' and '.join(parts)})")
    return replace(reading, penalty=1.08 * reading.penalty)


def _named(
    trial: BoxSample, kind: str, scale: FloatArray, offset: FloatArray, numbers: str
) -> Hypothesis:
    transform = undoing(scale, offset)
    if kind in ("sideways", "upside down"):
        return mirror_reading(kind == "sideways", transform)
    is_shift = kind != "scaled" and np.median(np.abs(scale[trial.images] - 1)) < _SAME_SIZE
    if is_shift:
        looks = f"shifted, as by a crop, a tile or a letterbox's padding{numbers}"
        advice = "move them back into the whole image"
        reading = Hypothesis("resized-boxes", looks, advice, transform, penalty=1.04, is_shift=True)
    elif kind == "letterboxed":
        looks = f"as if the images were letterboxed{numbers}"
        reading = Hypothesis("resized-boxes", looks, SCALE_BACK, transform, penalty=1.02)
    else:
        return _named_scale(trial, scale, numbers)
    return replace(reading, is_fitted=True)


def _named_scale(trial: BoxSample, scale: FloatArray, numbers: str) -> Hypothesis:
    """A scale is a change of units if the boxes reach just as far as that unit goes."""
    transform, logs = undoing(scale, 0 * scale), np.log(scale[trial.images])
    if np.median(np.abs(logs.sum(axis=1))) < 0.05 < np.median(np.abs(logs)):
        looks = f"scaled with the image's width and height swapped{numbers}"
        return Hypothesis("resized-boxes", looks, SCALE_BACK, transform, is_fitted=True)
    looks = f"as if the images were resized{numbers}"
    reaches = reach_of(trial.predicted.boxes), reach_of(trial.objects.boxes)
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
                return Hypothesis(
                    "normalised-boxes", in_unit, advice, transform, rows is trial.truth
                )
    return Hypothesis("resized-boxes", looks, SCALE_BACK, transform, is_fitted=True)
