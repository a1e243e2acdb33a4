"""Pair the detections of two models, to tell which false positives are new."""

from __future__ import annotations

import numpy as np

from deteval._data.shapes.boxes import BoxIndex
from deteval._detection.matching import _greedy
from deteval._utils.arrays import FloatArray, IndexArray

_SAME_PLACE = 0.5  # the IoU of two boxes
_SLACK = 1e-6  # added to each side, so that equal boxes without area overlap too

Placed = tuple[FloatArray, IndexArray, IndexArray]  # box, image and class, by descending score


def pair_detections(detections: Placed, others: Placed, n_images: int) -> IndexArray:
    """Return, for each detection, the one of `others` with the same class and place, or -1.

    From the highest score down, each takes the highest-scoring one that is still free.
    """
    index = BoxIndex(*others, np.zeros(len(others[0]), bool), n_images, _SLACK)
    paired, is_taken = np.full(len(detections[0]), -1, np.int32), np.zeros(len(others[0]), bool)
    roles = np.zeros(len(is_taken), np.uint8)
    for rows, candidates, _ in index.pairs(*detections, (0, len(paired)), _SAME_PLACE):
        order = np.lexsort((candidates, rows))
        order = order[~is_taken[candidates[order]]]  # an earlier batch may have taken some
        rows, candidates = rows[order], candidates[order]
        passes, matched, counted = np.ones((3, len(rows)), np.uint32)
        _greedy.match_objects(rows, candidates, passes, roles, True, matched, counted)
        paired[rows[matched > 0]], is_taken[candidates[matched > 0]] = candidates[matched > 0], True
    return paired
