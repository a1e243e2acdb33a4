"""AP and recall of every class, at every IoU threshold and in every area range."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress, product
from typing import NamedTuple

import numpy as np

from deteval._data.outcomes import Outcomes
from deteval._data.ranking import group_blocks
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray
from deteval.curves._interpolation import RECALL_GRIDS, average_precisions, envelopes, sample
from deteval.curves._points import Curves, trace_curves
from deteval.curves._single import class_curve
from deteval.protocols import Protocol

_CLASSES_PER_TASK = 256
MAX_SAMPLES = 1 << 24  # 128 MiB
_SCORES = np.linspace(0, 1, 1000)
_SMOOTHING = 101  # width of the moving average of F1, in points of _SCORES


class ClassScores(NamedTuple):
    """AP and recall per class. Both are NaN where a class has no ground truth in an area range.

    Attributes
    ----------
    n_objects : ndarray of shape (area range, class)
        The number of ground-truth objects.
    ap : ndarray of shape (area range, class, threshold)
        AP at the largest `max_dets`.
    recall : ndarray of shape (area range, class, threshold, max_dets)
        The final recall. The last axis has length 1 if the protocol has no `max_dets`.
    samples : ndarray of shape (area range, class, threshold, recall) or None
        The envelope on the recall grid, whose mean is `ap`. Means taken from it equal the
        reference implementation's to the last bit. None if the interpolation has no grid, or if
        there would be more than `MAX_SAMPLES` values.
    by_score : ndarray of shape (class, 2, score) or None
        The result of `curves_by_score`. Only Ultralytics' summary needs it.
    """

    n_objects: FloatArray
    ap: FloatArray
    recall: FloatArray
    samples: FloatArray | None
    by_score: FloatArray | None = None


class CocoArrays(NamedTuple):
    """The arrays that pycocotools' ``accumulate`` computes, with NaN in place of -1.

    Attributes
    ----------
    precision : ndarray of shape (threshold, recall, class, area range, max_dets)
        The precision envelope at each recall of the grid; 0 where that recall is not reached.
    recall : ndarray of shape (threshold, class, area range, max_dets)
        The final recall.
    scores : ndarray of shape (threshold, recall, class, area range, max_dets)
        The score of the detection at which each recall is reached; 0 where it is not reached.
    """

    precision: FloatArray
    recall: FloatArray
    scores: FloatArray


def score_classes(outcomes: Outcomes, protocol: Protocol) -> ClassScores:
    """Compute AP and recall from the outcomes of matching, in parallel over blocks of classes."""
    shape = (*outcomes.n_objects.shape, outcomes.n_thresholds)
    ap, recall = np.empty(shape), np.empty((*shape, len(protocol.max_dets) or 1))
    grid = RECALL_GRIDS.get(protocol.interpolation)
    samples = None
    if grid is not None and ap.size * len(grid) <= MAX_SAMPLES:
        samples = np.empty((*shape, len(grid)))

    def score(task: tuple[tuple[int, int], int]) -> None:
        classes, area = task
        block = area, slice(*classes)
        curves = trace_curves(outcomes, area, classes)
        out = None if samples is None else samples[block].reshape(-1, samples.shape[-1])
        ap[block].flat[:] = average_precisions(curves, protocol.interpolation, out)
        recall[block].flat[:] = _recalls(curves, outcomes, protocol.max_dets)

    blocks = group_blocks(outcomes.starts, _CLASSES_PER_TASK)
    parallel.map_all(score, list(product(blocks, range(len(ap)))), "Scoring")
    by_score = None
    if (
        protocol._traits.needs_curves_by_score
        and (half := protocol.find_threshold(0.5)) is not None
    ):
        by_score = curves_by_score(outcomes, half)
    return ClassScores(outcomes.n_objects, ap, recall, samples, by_score)


def coco_arrays(outcomes: Outcomes, max_dets: Sequence[int], recalls: FloatArray) -> CocoArrays:
    """Sample the envelope and the scores at `recalls`, for each `max_dets` value in `caps`."""
    n_areas, n_classes = outcomes.n_objects.shape
    shape = (n_areas, len(max_dets), n_classes, outcomes.n_thresholds)
    precision, scores = np.empty((2, *shape, len(recalls)))
    recall = np.empty(shape)
    ascending = np.argsort(recalls, kind="stable")
    # Recall 0 is reached by a class's first detection, whether or not it is a true positive.
    best, is_filled = np.zeros(n_classes), np.diff(outcomes.starts) > 0
    best[is_filled] = outcomes.score[outcomes.starts[:-1][is_filled]]
    n_ranks = outcomes.rank_in_image.max(initial=0) + 1
    limited = [outcomes.capped(limit) if limit < n_ranks else outcomes for limit in max_dets]

    def fill(block: tuple[int, int]) -> None:
        area, at = block
        curves = trace_curves(limited[at], area)
        recall[block].flat[:] = _recalls(curves, outcomes, ())
        sources = envelopes(curves, "coco101"), outcomes.score.take(curves.position)
        for target, values in zip((precision[block], scores[block]), sources, strict=True):
            sample(curves, values, recalls[ascending], target.reshape(-1, len(recalls)))
        scores[block][..., recalls[ascending] <= 0] = best[:, None, None]
        empty = outcomes.n_objects[area] == 0
        precision[block][empty] = scores[block][empty] = np.nan

    parallel.map_all(fill, list(product(range(n_areas), range(len(max_dets)))))
    if (np.diff(recalls) < 0).any():
        precision, scores = (array[..., np.argsort(ascending)] for array in (precision, scores))
    axes = (3, 4, 2, 0, 1)
    return CocoArrays(
        precision.transpose(axes), recall.transpose(3, 2, 0, 1), scores.transpose(axes)
    )


def _recalls(curves: Curves, outcomes: Outcomes, max_dets: Sequence[int]) -> FloatArray:
    """The final recall, of shape (curve, cap). Matching must have used the last of `caps`."""
    gains = None if outcomes.credit is None else curves.gains()
    totals = [np.diff(curves.starts).astype(float) if gains is None else curves.total(gains)]
    if len(max_dets) > 1:
        rank_in_image = outcomes.rank_in_image[curves.position]
        within = (rank_in_image < limit for limit in max_dets[:-1])
        totals[:0] = [curves.total(kept if gains is None else kept * gains) for kept in within]
    return curves.per_object(np.array(totals)).T


def curves_by_score(outcomes: Outcomes, threshold: int) -> FloatArray:
    """Interpolate each class's precision and recall at 1,000 score thresholds.

    `threshold` is the index of the IoU threshold. The result has shape (class, 2, score), with
    precision first. It is 0 for a class that has no detections or no ground truth.
    """
    curves = np.zeros((outcomes.n_classes, 2, len(_SCORES)))
    for label in np.flatnonzero(outcomes.n_objects[0]):
        curve = class_curve(outcomes, int(label), threshold, 0)
        if len(curve.scores):
            curves[label, 0] = np.interp(-_SCORES, -curve.scores, curve.precision, left=1)
            curves[label, 1] = np.interp(-_SCORES, -curve.scores, curve.recall, left=0)
    return curves


def at_best_mean_f1(curves: FloatArray, chosen: BoolArray) -> tuple[float, float]:
    """Return the chosen classes' mean precision and recall where their smoothed F1 is highest."""
    f1 = np.zeros(len(_SCORES))
    for precision, recall in compress(curves, chosen):  # vectorising would triple the memory
        f1 += 2 * precision * recall / (precision + recall + 1e-16)
    padded = np.pad(f1 / chosen.sum(), _SMOOTHING // 2, mode="edge")
    best = np.convolve(padded, np.ones(_SMOOTHING) / _SMOOTHING, "valid").argmax()
    return float(curves[chosen, 0, best].mean()), float(curves[chosen, 1, best].mean())
