"""Precision and recall as functions of the score threshold, as Ultralytics reports them."""

from __future__ import annotations

from itertools import compress

import numpy as np

from deteval._data.outcomes import Outcomes
from deteval._utils.arrays import BoolArray, FloatArray
from deteval.curves._single import class_curve

_SCORES = np.linspace(0, 1, 1000)
_SMOOTHING = 101  # width of the moving average of F1, in points of _SCORES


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
    """Mean precision and recall of the chosen classes where their smoothed mean F1 is highest."""
    f1 = np.zeros(len(_SCORES))
    for precision, recall in compress(curves, chosen):  # vectorising would triple the memory
        f1 += 2 * precision * recall / (precision + recall + 1e-16)
    padded = np.pad(f1 / chosen.sum(), _SMOOTHING // 2, mode="edge")
    best = np.convolve(padded, np.ones(_SMOOTHING) / _SMOOTHING, "valid").argmax()
    return float(curves[chosen, 0, best].mean()), float(curves[chosen, 1, best].mean())
