"""Fits a scale and an offset that take objects to detections, without knowing which are pairs.

Every detection is paired with every object of its image, and each pair proposes the transform that
would make it one. True pairs agree with each other, and the rest scatter.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from deteval._data.ranking import group_rows
from deteval._data.shapes.boxes import single_precision_iou
from deteval._data.shapes.resizing import undo_transform
from deteval._io.box_sample import MATCH_IOU, BoxSample, spread
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray

_MAX_PAIRS = 4000
_MAX_VOTES = 160
_AGREEMENT = 0.05  # between the logarithms of two scales
_TRIES, _MAX_TRIES = 5, 25  # proposals for each image

# From the boxes (xywh) of pairs of a detection and an object to their scale and offset.
Proposal = Callable[[FloatArray, FloatArray], tuple[FloatArray, FloatArray]]


def _far(boxes: FloatArray) -> FloatArray:
    return boxes[:, :2] + boxes[:, 2:]


def _centre(boxes: FloatArray) -> FloatArray:
    return boxes[:, :2] + boxes[:, 2:] / 2


def scaled(found: FloatArray, objects: FloatArray) -> tuple[FloatArray, FloatArray]:
    scale = _far(found) / _far(objects)
    return np.where(scale > 0, scale, np.nan), np.zeros_like(scale)


def letterboxed(found: FloatArray, objects: FloatArray) -> tuple[FloatArray, FloatArray]:
    """One scale, and padding along one axis, where it makes the far corner's ratio the larger."""
    ratios = scaled(found, objects)[0]
    scale = ratios.min(axis=1, keepdims=True)
    offset = (_centre(found) - scale * _centre(objects)) * (ratios > scale)
    return scale.repeat(2, axis=1), offset


def shifted(found: FloatArray, objects: FloatArray) -> tuple[FloatArray, FloatArray]:
    return np.ones((len(found), 2)), _centre(found) - _centre(objects)


def mirrored(axis: int, found: FloatArray, objects: FloatArray) -> tuple[FloatArray, FloatArray]:
    is_flipped = np.arange(2) == axis
    offset = (_centre(found) + _centre(objects)) * is_flipped
    return np.where(is_flipped, -np.ones_like(offset), 1), offset


def _pairs(trial: BoxSample, limit: int) -> tuple[IndexArray, IndexArray]:
    """The best few detections of each image, each with all objects there; indices in the trial."""
    image = np.searchsorted(trial.images, trial.predicted.image)
    object_image = np.searchsorted(trial.images, trial.objects.image).astype(np.int32)
    objects, starts = group_rows(object_image, len(trial.images))
    place = np.arange(len(image)) - np.maximum.accumulate(
        np.arange(len(image)) * (np.diff(image, prepend=-1) != 0)
    )
    by_place = np.argsort(place, kind="stable")
    counts = np.diff(starts)[image[by_place]]
    kept = np.cumsum(counts) - counts < limit
    found, counts = by_place[kept], counts[kept]
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(found, counts), objects[np.repeat(starts[image[found]], counts) + within]


def _proposals(
    propose: Proposal, found: FloatArray, objects: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Each pair's scale and offset, and its overlap under them."""
    scale, offset = propose(found, objects)
    undone = undo_transform(found, scale, offset)
    return (
        scale,
        offset,
        single_precision_iou(undone, objects, np.zeros(len(found), bool), 0, False),
    )


def _voted_scale(trial: BoxSample, objects: FloatArray, is_uniform: bool) -> FloatArray | None:
    one, other = _pairs(trial, _MAX_PAIRS)
    scale, _, overlap = _proposals(scaled, trial.predicted.boxes[one], objects[other])
    logs = np.log(scale, dtype=np.float32)
    is_sound = (overlap >= 0.7) & np.isfinite(logs).all(axis=1)
    if is_uniform:
        is_sound &= np.abs(logs[:, 0] - logs[:, 1]) < 2 * _AGREEMENT
    if (count := int(is_sound.sum())) < 3:
        return None
    tried, votes = (spread(logs[is_sound], most / count) for most in (_MAX_VOTES, 4 * _MAX_VOTES))
    x, y = (np.abs(tried[:, axis, None] - votes[:, axis]) < _AGREEMENT for axis in (0, 1))
    agree = x & y
    return np.exp(np.median(votes[agree[agree.sum(axis=1).argmax()]], axis=0)).astype(float)


def fit_scale(trial: BoxSample, objects: FloatArray, *, is_uniform: bool) -> FloatArray | None:
    """The factors in x and y from these boxes of the trial's objects to its detections."""
    fit = trial.as_read  # if many pairs are found as they are, no vote is needed
    if fit.n_matched < 0.45 * len(trial):
        if (voted := _voted_scale(trial, objects, is_uniform)) is None:
            return None
        fit = trial.fit(objects=objects * np.tile(voted, 2))
    if np.count_nonzero(paired := fit.overlap >= MATCH_IOU) < 3:
        return None
    found, wanted = _centre(trial.predicted.boxes[paired]), _centre(objects[fit.object[paired]])
    weights = wanted / objects[fit.object[paired], 2:] ** 2  # a small box is placed more exactly
    sums = np.array([(weights * found).sum(axis=0), (weights * wanted).sum(axis=0)])
    sums = sums.sum(axis=1, keepdims=True).repeat(2, axis=1) if is_uniform else sums
    factors = sums[0] / sums[1]
    return factors if (factors > 0).all() and np.isfinite(factors).all() else None


class ImageFits(NamedTuple):
    """A transform for each image of a trial, where their sizes are unknown or differ."""

    scale: FloatArray
    offset: FloatArray
    is_fitted: BoolArray  # of the images
    fit_score: FloatArray  # of each detection
    is_evidence: BoolArray  # of the detections: the one that proposed a transform is none


def fit_each_image(trial: BoxSample, propose: Proposal) -> ImageFits:
    """For each image, the best of the transforms that its likeliest pairs propose."""
    one, other = _pairs(trial, 4 * _MAX_PAIRS)
    scales, offsets, overlap = _proposals(
        propose, trial.predicted.boxes[one], trial.objects.boxes[other]
    )
    same_class = (
        trial.detections.label[trial.predicted.rows[one]]
        == trial.truth.label[trial.objects.rows[other]]
    )
    image, n_images = np.searchsorted(trial.images, trial.predicted.image), len(trial.images)
    sound = np.flatnonzero(overlap >= 0.6)
    sound = sound[np.lexsort((-overlap[sound] - 0.2 * same_class[sound], image[one[sound]]))]
    place = np.arange(len(sound)) - np.searchsorted(image[one[sound]], image[one[sound]])
    fits = ImageFits(
        np.ones((n_images, 2)), np.zeros((n_images, 2)), np.zeros(n_images, bool),
        np.zeros(len(trial)), np.ones(len(trial), bool),
    )  # fmt: skip
    best, seed = np.zeros(n_images), np.zeros(n_images, np.int64)
    # Among many small objects, more pairs look right by chance.
    for attempt in range(np.clip(len(trial.objects.rows) // (8 * n_images), _TRIES, _MAX_TRIES)):
        pairs = sound[place == attempt]
        tried = image[one[pairs]]
        scale, offset = np.full((2, n_images, 2), np.nan)
        scale[tried], offset[tried] = scales[pairs], offsets[pairs]
        fit_score = trial.fit(
            undo_transform(trial.predicted.boxes, scale[image], offset[image])
        ).fit_score
        total = np.bincount(image, fit_score, n_images)
        is_better = total > best
        best[is_better], fits.is_fitted[is_better] = total[is_better], True
        fits.scale[is_better], fits.offset[is_better] = scale[is_better], offset[is_better]
        fits.fit_score[is_better[image]] = fit_score[is_better[image]]
        seed[tried[is_better[tried]]] = one[pairs][is_better[tried]]
    fits.is_evidence[seed[fits.is_fitted]] = False
    return fits
