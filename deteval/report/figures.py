"""Compute the data for the report's charts.

SVG paths lie in a square of 1,000 units, with y pointing upwards.
"""

from __future__ import annotations

from collections.abc import Container
from typing import Any

import numpy as np

from deteval._utils.arrays import FloatArray
from deteval.aggregate import map_per_threshold
from deteval.analysis.diagnosis import Diagnosis
from deteval.analysis.ranked_matches import MatchesAtIou
from deteval.curves.interpolation import RECALL_GRIDS, envelopes, sample
from deteval.data import Id
from deteval.result import DetectionResult

_MAX_MATRIX_CLASSES = 14


def precision_recall(diagnosis: Diagnosis, listed: Container[Id]) -> dict[str, Any]:
    """Return the envelope of each listed class with objects, best AP first, and the mean of all."""
    result, grid = diagnosis.result, RECALL_GRIDS["coco101"]
    curves = MatchesAtIou.of(result, diagnosis.iou).by_class.curves
    heights = sample(curves, envelopes(curves, "all_points"), grid)
    ap, ids, names = diagnosis.errors.ap, result.classes.ids, result.classes.names
    ranked = sorted(np.flatnonzero(result.n_objects), key=lambda label: -ap[label])
    return {
        "classes": [
            {"id": ids[label], "name": names[label], "ap": ap[label], "path": _path(heights[label])}
            for label in ranked
            if ids[label] in listed
        ],
        "mean": _path(heights[ranked].mean(axis=0)) if ranked else "",
    }


def by_threshold(result: DetectionResult) -> list[tuple[float, float]]:
    """Return the (IoU threshold, mAP) pairs that are defined, by increasing threshold."""
    points = zip(result.protocol.iou_thresholds, map_per_threshold(result.ap).tolist(), strict=True)
    return sorted((iou, value) for iou, value in points if not np.isnan(value))


def confusion_grid(diagnosis: Diagnosis) -> dict[str, Any]:
    """Return the confusion matrix. With many classes, all but the most confused are pooled."""
    confusion = diagnosis.confusion
    background, truth, predicted = confusion.background, confusion.truth, confusion.predicted
    is_confused = (truth != predicted) & (np.maximum(truth, predicted) < background)
    pairs = np.c_[truth, predicted]
    by_priority = np.r_[pairs[is_confused].ravel(), pairs.ravel()]
    present = list(dict.fromkeys(by_priority[by_priority < background].tolist()))
    chosen = [*sorted(present[:_MAX_MATRIX_CLASSES]), background]
    position = np.full(background + 1, len(chosen))  # the other classes share a row and a column
    position[chosen] = range(len(chosen))
    counts = np.zeros((len(chosen) + 1,) * 2, np.int64)
    np.add.at(counts, (position[truth], position[predicted]), confusion.count)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    names = [confusion.classes.names[label] for label in chosen[:-1]]
    order = list(range(len(chosen)))
    if others := len(present) - len(names):
        names.append(f"{others:,} more")
        order.insert(-1, len(chosen))
    cells = np.ix_(order, order)
    return {
        "names": [*names, "background"],
        "ids": [confusion.classes.ids[label] for label in chosen[:-1]],
        "counts": counts[cells].tolist(),
        "shares": shares[cells].tolist(),
        "others": others,
    }


def _path(heights: FloatArray) -> str:
    """Return an envelope as an SVG path. Each height extends left to the previous recall."""
    units = (heights * 1000).round().astype(int).tolist()
    drops = (f"H{10 * step}V{units[step + 1]}" for step in np.flatnonzero(np.diff(units)).tolist())
    return f"M0 {units[0]}{''.join(drops)}{'H1000' if units[-1] else ''}"
