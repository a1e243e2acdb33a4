"""Precision and recall as functions of the score, and the one cut that Ultralytics reports."""

from __future__ import annotations

from itertools import compress

import numpy as np

from deteval._utils.arrays import BoolArray, FloatArray
from deteval.curves.single import class_curve
from deteval.data.outcomes import Outcomes

_SCORES = np.linspace(0, 1, 1000)
_SMOOTHING = 101  # points in the moving mean of F1


def curves_by_score(outcomes: Outcomes, threshold: int) -> FloatArray:
    """(class, 2, score): precision and recall, interpolated; 0 without detections or objects."""
    curves = np.zeros((outcomes.n_classes, 2, len(_SCORES)))
    for label in np.flatnonzero(outcomes.n_objects[0]):
        curve = class_curve(outcomes, int(label), threshold, 0)
        if len(curve.scores):
            curves[label, 0] = np.interp(-_SCORES, -curve.scores, curve.precision, left=1)
            curves[label, 1] = np.interp(-_SCORES, -curve.scores, curve.recall, left=0)
    return curves


def at_best_mean_f1(curves: FloatArray, chosen: BoolArray) -> tuple[float, float]:
    """Mean precision and recall where the chosen classes' smoothed mean F1 peaks."""
    f1 = np.zeros(len(_SCORES))
    for precision, recall in compress(curves, chosen):  # all at once would triple the memory
        f1 += 2 * precision * recall / (precision + recall + 1e-16)
    padded = np.pad(f1 / chosen.sum(), _SMOOTHING // 2, mode="edge")
    best = np.convolve(padded, np.ones(_SMOOTHING) / _SMOOTHING, "valid").argmax()
    return float(curves[chosen, 0, best].mean()), float(curves[chosen, 1, best].mean())
