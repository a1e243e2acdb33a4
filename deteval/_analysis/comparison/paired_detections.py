"""Pair the detections of two models, to tell which false positives are new."""

from __future__ import annotations

import numpy as np

from deteval._data.shapes.boxes import BoxIndex
from deteval._utils.arrays import FloatArray, IndexArray

_SAME_PLACE = 0.5  # the IoU of two boxes
_SLACK = 1e-6  # added to each side, so that equal boxes without area overlap too

Placed = tuple[FloatArray, IndexArray, IndexArray]  # box, image and class, by descending score


def twins_of(detections: Placed, others: Placed, n_images: int) -> IndexArray:
    """For each detection, the one of `others` with its class and place, or -1.

    From the highest score down, each takes the highest-scoring one that is still free.
    """
    index = BoxIndex(*others, np.zeros(len(others[0]), bool), n_images, _SLACK)
    twins, taken = np.full(len(detections[0]), -1, np.int32), np.zeros(len(others[0]), bool)
    for rows, candidates, _ in index.pairs(*detections, (0, len(twins)), _SAME_PLACE):
        order = np.lexsort((candidates, rows))
        rows, candidates = rows[order], candidates[order]
        while (is_open := (twins[rows] < 0) & ~taken[candidates]).any():
            rows, candidates = rows[is_open], candidates[is_open]
            # A pair that is the first choice of both would be made in any case.
            firsts = np.unique(candidates, return_index=True)[1]
            agreed = firsts[np.diff(rows, prepend=-1)[firsts] != 0]
            twins[rows[agreed]], taken[candidates[agreed]] = candidates[agreed], True
    return twins
