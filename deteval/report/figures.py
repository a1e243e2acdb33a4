"""The numbers behind the page's charts. Paths lie in a square of 1,000 units, with y upwards."""

from __future__ import annotations

from typing import Any

import numpy as np

from deteval._utils.arrays import FloatArray
from deteval.aggregate import map_per_threshold
from deteval.analysis.diagnosis import Diagnosis
from deteval.curves.interpolation import RECALL_GRIDS, envelopes, sample
from deteval.curves.points import trace_curves
from deteval.result import DetectionResult

_MAX_MATRIX_CLASSES = 14


def precision_recall(found: Diagnosis) -> dict[str, Any]:
    """The envelope of each class that has objects, from the best AP down, and their mean."""
    result, grid = found.result, RECALL_GRIDS["coco101"]
    curves = trace_curves(result.matches.outcomes)
    shape = len(result.classes), len(result.protocol.iou_thresholds), len(grid)
    heights = sample(curves, envelopes(curves, "all_points"), grid).reshape(shape)
    heights = heights[:, result.protocol.threshold_index(found.iou)]
    ap, ids, names = found.errors.ap, result.classes.ids, result.classes.names
    ranked = sorted(np.flatnonzero(result.n_objects), key=lambda label: -ap[label])
    return {
        "classes": [
            {"id": ids[at], "name": names[at], "ap": ap[at], "path": _steps(heights[at])}
            for at in ranked
        ],
        "mean": _steps(heights[ranked].mean(axis=0)) if ranked else "",
    }


def by_threshold(result: DetectionResult) -> list[tuple[float, float]]:
    """mAP at each IoU threshold, in rising order of these."""
    points = zip(result.protocol.iou_thresholds, map_per_threshold(result.ap).tolist(), strict=True)
    return sorted(each for each in points if not np.isnan(each[1]))


def confusion_grid(found: Diagnosis) -> dict[str, Any]:
    """The matrix or, of many classes, its part for those in the commonest mix-ups."""
    confusion = found.confusion
    background, truth, predicted = confusion.background, confusion.truth, confusion.predicted
    mixed = (truth != predicted) & (np.maximum(truth, predicted) < background)
    by_weight = np.r_[np.c_[truth, predicted][mixed].ravel(), np.c_[truth, predicted].ravel()]
    present = list(dict.fromkeys(by_weight[by_weight < background].tolist()))
    chosen = [*sorted(present[:_MAX_MATRIX_CLASSES]), background]
    place = np.full(background + 1, len(chosen))  # the other classes share a row and a column
    place[chosen] = range(len(chosen))
    counts = np.zeros((len(chosen) + 1,) * 2, np.int64)
    np.add.at(counts, (place[truth], place[predicted]), confusion.count)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    names = [confusion.classes.names[each] for each in chosen[:-1]]
    order = list(range(len(chosen)))
    if others := len(present) - len(names):
        names.append(f"{others:,} more")
        order.insert(-1, len(chosen))
    cells = np.ix_(order, order)
    return {
        "names": [*names, "background"],
        "ids": [confusion.classes.ids[each] for each in chosen[:-1]],
        "counts": counts[cells].tolist(),
        "shares": shares[cells].tolist(),
        "others": others,
    }


def _steps(heights: FloatArray) -> str:
    """A path of the envelope: each height holds back to the recall before its own."""
    units = (heights * 1000).round().astype(int).tolist()
    drops = (f"H{10 * at}V{units[at + 1]}" for at in np.flatnonzero(np.diff(units)).tolist())
    return f"M0 {units[0]}{''.join(drops)}{'H1000' if units[-1] else ''}"
