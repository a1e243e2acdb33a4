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
MIN_PAIRS = 3  # to fit anything to
SAME_SCALE = 0.05  # the largest difference between the logarithms of two scales that agree
_IOU_TO_VOTE, _IOU_TO_PROPOSE = 0.7, 0.6  # of a pair, under the transform that it gives
_SAME_CLASS_BONUS = 0.2  # added to a pair's IoU when proposals are ranked
_ENOUGH_MATCHED = 0.45  # the share of the sample that, matched as read, makes a vote needless
_TRIES, _MAX_TRIES = 5, 25  # proposals for each image

# From the boxes (xywh) of pairs of a detection and an object to their scale and offset.
Proposal = Callable[[FloatArray, FloatArray], tuple[FloatArray, FloatArray]]


def _far(boxes: FloatArray) -> FloatArray:
    return boxes[:, :2] + boxes[:, 2:]


def _centre(boxes: FloatArray) -> FloatArray:
    return boxes[:, :2] + boxes[:, 2:] / 2


def scaled(predicted: FloatArray, objects: FloatArray) -> tuple[FloatArray, FloatArray]:
    scale = _far(predicted) / _far(objects)
    return np.where(scale > 0, scale, np.nan), np.zeros_like(scale)


def letterboxed(predicted: FloatArray, objects: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Propose one scale, and padding along the axis on which the far corner has moved more."""
    ratios = scaled(predicted, objects)[0]
    scale = np.minimum(ratios[:, :1], ratios[:, 1:])
    offset = (_centre(predicted) - scale * _centre(objects)) * (ratios > scale)
    return scale.repeat(2, axis=1), offset


def shifted(predicted: FloatArray, objects: FloatArray) -> tuple[FloatArray, FloatArray]:
    return np.ones((len(predicted), 2)), _centre(predicted) - _centre(objects)


def mirrored(
    axis: int, predicted: FloatArray, objects: FloatArray
) -> tuple[FloatArray, FloatArray]:
    is_flipped = np.arange(2) == axis
    offset = (_centre(predicted) + _centre(objects)) * is_flipped
    return np.where(is_flipped, -np.ones_like(offset), 1), offset


def _pairs(sample: BoxSample, limit: int) -> tuple[IndexArray, IndexArray]:
    """Pair each image's best few detections with all its objects, as indices into the sample."""
    image = sample.image_in_sample
    object_image = np.searchsorted(sample.images, sample.objects.image).astype(np.int32)
    objects, starts = group_rows(object_image, len(sample.images))
    place = np.arange(len(image)) - np.maximum.accumulate(
        np.arange(len(image)) * (np.diff(image, prepend=-1) != 0)
    )
    by_place = np.argsort(place, kind="stable")
    counts = np.diff(starts)[image[by_place]]
    kept = np.cumsum(counts) - counts < limit
    predicted, counts = by_place[kept], counts[kept]
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(predicted, counts), objects[
        np.repeat(starts[image[predicted]], counts) + within
    ]


def _proposals(
    propose: Proposal, predicted: FloatArray, objects: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each pair's scale and offset, and its IoU under them."""
    scale, offset = propose(predicted, objects)
    undone, no_crowds = undo_transform(predicted, scale, offset), np.zeros(len(objects), bool)
    return scale, offset, single_precision_iou(undone, objects, no_crowds, 0, False)


def _voted_scale(sample: BoxSample, objects: FloatArray, is_uniform: bool) -> FloatArray | None:
    one, other = _pairs(sample, _MAX_PAIRS)
    scale, _, overlap = _proposals(scaled, sample.predicted.boxes[one], objects[other])
    logs = np.log(scale, dtype=np.float32)
    is_valid = (overlap >= _IOU_TO_VOTE) & np.isfinite(logs).all(axis=1)
    if is_uniform:
        is_valid &= np.abs(logs[:, 0] - logs[:, 1]) < 2 * SAME_SCALE
    if (count := int(is_valid.sum())) < MIN_PAIRS:
        return None
    tried, votes = (spread(logs[is_valid], most / count) for most in (_MAX_VOTES, 4 * _MAX_VOTES))
    x, y = (np.abs(tried[:, axis, None] - votes[:, axis]) < SAME_SCALE for axis in (0, 1))
    agree = x & y
    return np.exp(np.median(votes[agree[agree.sum(axis=1).argmax()]], axis=0)).astype(float)


def fit_scale(sample: BoxSample, objects: FloatArray, *, is_uniform: bool) -> FloatArray | None:
    """Fit the factors in x and y that take these boxes of the objects to the detections."""
    fit = sample.as_read
    if fit.n_matched < _ENOUGH_MATCHED * len(sample):
        if (voted := _voted_scale(sample, objects, is_uniform)) is None:
            return None
        fit = sample.fit(objects=objects * np.tile(voted, 2))
    if np.count_nonzero(paired := fit.overlap >= MATCH_IOU) < MIN_PAIRS:
        return None
    predicted, actual = (
        _centre(sample.predicted.boxes[paired]),
        _centre(objects[fit.object[paired]]),
    )
    weights = actual / objects[fit.object[paired], 2:] ** 2  # a small box is placed more exactly
    sums = np.array([(weights * predicted).sum(axis=0), (weights * actual).sum(axis=0)])
    sums = sums.sum(axis=1, keepdims=True).repeat(2, axis=1) if is_uniform else sums
    factors = sums[0] / sums[1]
    return factors if (factors > 0).all() and np.isfinite(factors).all() else None


class ImageFits(NamedTuple):
    """A transform for each image of a sample, where their sizes are unknown or differ."""

    scale: FloatArray
    offset: FloatArray
    is_fitted: BoolArray  # of the images
    fit_score: FloatArray  # of each detection
    is_evidence: BoolArray  # of the detections; false for one that proposed its image's transform


def fit_each_image(sample: BoxSample, propose: Proposal) -> ImageFits:
    """For each image, keep the best of the transforms that its likeliest pairs propose."""
    one, other = _pairs(sample, 4 * _MAX_PAIRS)
    scales, offsets, overlap = _proposals(
        propose, sample.predicted.boxes.take(one, axis=0), sample.objects.boxes.take(other, axis=0)
    )
    same_class = (
        sample.detections.label[sample.predicted.rows[one]]
        == sample.truth.label[sample.objects.rows[other]]
    )
    image, n_images = sample.image_in_sample, len(sample.images)
    valid = np.flatnonzero(overlap >= _IOU_TO_PROPOSE)
    valid = valid[
        np.lexsort((-overlap[valid] - _SAME_CLASS_BONUS * same_class[valid], image[one[valid]]))
    ]
    place = np.arange(len(valid)) - np.searchsorted(image[one[valid]], image[one[valid]])
    shape, n_rows = (n_images, 2), len(sample)
    is_fitted, is_evidence = np.zeros(n_images, bool), np.ones(n_rows, bool)
    fits = ImageFits(np.ones(shape), np.zeros(shape), is_fitted, np.zeros(n_rows), is_evidence)
    best, seed = np.zeros(n_images), np.zeros(n_images, np.int64)
    # Among many small objects, more pairs look right by chance.
    for attempt in range(np.clip(len(sample.objects.rows) // (8 * n_images), _TRIES, _MAX_TRIES)):
        pairs = valid[place == attempt]
        tried = image[one[pairs]]
        scale, offset = np.full((2, n_images, 2), np.nan)
        scale[tried], offset[tried] = scales[pairs], offsets[pairs]
        fit_score = sample.fit(
            undo_transform(sample.predicted.boxes, scale[image], offset[image])
        ).fit_score
        total = np.bincount(image, fit_score, n_images)
        is_better = total > best
        best[is_better], fits.is_fitted[is_better] = total[is_better], True
        fits.scale[is_better], fits.offset[is_better] = scale[is_better], offset[is_better]
        fits.fit_score[is_better[image]] = fit_score[is_better[image]]
        seed[tried[is_better[tried]]] = one[pairs][is_better[tried]]
    fits.is_evidence[seed[fits.is_fitted]] = False
    return fits
