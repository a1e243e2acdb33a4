"""Every class's AP and recall, at every threshold, in every area range."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from deteval._utils import parallel
from deteval._utils.arrays import FloatArray
from deteval.curves.by_score import curves_by_score
from deteval.curves.interpolation import RECALL_GRIDS, average_precisions, envelopes, sample
from deteval.curves.points import Curves, trace_curves
from deteval.data.outcomes import Outcomes
from deteval.data.ranking import group_blocks
from deteval.protocols import Protocol

_CLASSES_PER_TASK = 256
MAX_SAMPLES = 1 << 24  # 128 MiB


class ClassScores(NamedTuple):
    """NaN where a class has no objects in the range."""

    n_objects: FloatArray  # (area range, class)
    ap: FloatArray  # (area range, class, threshold), at the largest cap
    recall: FloatArray  # (area range, class, threshold, cap); one entry where there is no cap
    # (area range, class, threshold, recall): the envelope on the grid, whose mean is `ap`. Means
    # taken from it have the reference's last bit. None without a grid, or with very many classes.
    samples: FloatArray | None
    by_score: FloatArray | None = (
        None  # (class, 2, score), for a summary with a cut: see by_score.py
    )


class CocoArrays(NamedTuple):
    """pycocotools' accumulated arrays, with NaN for its -1."""

    precision: FloatArray  # (threshold, recall, class, area range, cap)
    recall: FloatArray  # (threshold, class, area range, cap)
    scores: FloatArray  # as precision


def score_classes(outcomes: Outcomes, protocol: Protocol) -> ClassScores:
    shape = (*outcomes.n_objects.shape, outcomes.n_thresholds)
    ap, recall = np.empty(shape), np.empty((*shape, len(protocol.max_dets) or 1))
    grid = RECALL_GRIDS.get(protocol.interpolation)
    keeps_samples = grid is not None and ap.size * len(grid) <= MAX_SAMPLES
    samples = np.empty((*shape, len(grid))) if keeps_samples and grid is not None else None

    def score(task: tuple[tuple[int, int], int]) -> None:
        classes, area = task
        block = area, slice(*classes)
        curves = trace_curves(outcomes, area, classes)
        own = None if samples is None else samples[block].reshape(-1, samples.shape[-1])
        ap[block].flat[:] = average_precisions(curves, protocol.interpolation, own)
        recall[block].flat[:] = _recalls(curves, outcomes, protocol.max_dets)

    blocks = group_blocks(outcomes.starts, _CLASSES_PER_TASK)
    parallel.map_all(score, list(product(blocks, range(len(ap)))), "Scoring")
    by_score = None
    if protocol.summary == "ultralytics" and (half := protocol.find_threshold(0.5)) is not None:
        by_score = curves_by_score(outcomes, half)
    return ClassScores(outcomes.n_objects, ap, recall, samples, by_score)


def coco_arrays(outcomes: Outcomes, caps: Sequence[int], recalls: FloatArray) -> CocoArrays:
    """The envelope and its scores at the given recalls, under each cap."""
    n_areas, n_classes = outcomes.n_objects.shape
    shape = (n_areas, len(caps), n_classes, outcomes.n_thresholds)
    precision, scores = np.empty((2, *shape, len(recalls)))
    recall = np.empty(shape)
    ascending = np.argsort(recalls, kind="stable")
    # Recall 0 is reached by a class's first detection, whatever became of it.
    best = np.where(np.diff(outcomes.starts), np.append(outcomes.score, 0)[outcomes.starts[:-1]], 0)
    capped = [outcomes.capped(cap) for cap in caps]

    def fill(lane: tuple[int, int]) -> None:
        curves = trace_curves(capped[lane[1]], lane[0])
        recall[lane].flat[:] = _recalls(curves, outcomes, ())
        sources = envelopes(curves, "coco101"), outcomes.score[curves.position]
        for target, values in zip((precision[lane], scores[lane]), sources, strict=True):
            sample(curves, values, recalls[ascending], target.reshape(-1, len(recalls)))
        scores[lane][..., recalls[ascending] <= 0] = best[:, None, None]
        empty = outcomes.n_objects[lane[0]] == 0
        precision[lane][empty] = scores[lane][empty] = np.nan

    parallel.map_all(fill, list(product(range(n_areas), range(len(caps)))))
    if (np.diff(recalls) < 0).any():
        precision, scores = (each[..., np.argsort(ascending)] for each in (precision, scores))
    axes = (3, 4, 2, 0, 1)
    return CocoArrays(
        precision.transpose(axes), recall.transpose(3, 2, 0, 1), scores.transpose(axes)
    )


def _recalls(curves: Curves, outcomes: Outcomes, caps: Sequence[int]) -> FloatArray:
    """Each curve's final recall under each cap, the last of which it was matched with."""
    gains = None if outcomes.credit is None else curves.gains()
    found = [np.diff(curves.starts).astype(float) if gains is None else curves.total(gains)]
    if len(caps) > 1:
        depth = outcomes.rank_in_image.take(curves.position)
        within = (depth < cap for cap in caps[:-1])
        found[:0] = [curves.total(each if gains is None else each * gains) for each in within]
    return curves.per_object(np.array(found)).T
