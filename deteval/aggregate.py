"""Means of AP and recall over classes and thresholds."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from deteval._utils.arrays import BoolArray, FloatArray, as_floats
from deteval._utils.errors import InputError

if TYPE_CHECKING:  # segmentation takes its means from here, and needs none of these
    from deteval._data import Classes
    from deteval.curves._classes import ClassScores
    from deteval.protocols import Protocol

__all__ = ["map_per_threshold", "mean_ap"]


def map_per_threshold(ap: ArrayLike) -> FloatArray:
    """Average AP over classes, at each IoU threshold.

    Parameters
    ----------
    ap : array-like of shape (n_classes, n_thresholds)
        NaN marks a class without objects, which is left out of the mean.

    Returns
    -------
    ndarray of shape (n_thresholds,)
        mAP, or NaN if no class has objects.

    Examples
    --------
    >>> map_per_threshold([[0.8, 0.4], [0.6, 0.2], [np.nan, np.nan]]).round(2)
    array([0.7, 0.3])
    """
    table = as_floats(ap, "ap")
    if table.ndim != 2:
        raise InputError(f"ap must have shape (classes, thresholds): got {table.shape}.")
    return np.array([defined_mean(column) for column in table.T])


def mean_ap(ap: ArrayLike) -> float:
    """Average AP over classes and then over IoU thresholds, which gives mmAP.

    Parameters
    ----------
    ap : array-like of shape (n_classes, n_thresholds)
        NaN marks a class without objects, which is left out of the mean.

    Returns
    -------
    float
        The mean of `map_per_threshold`, or NaN if no class has objects.

    Examples
    --------
    >>> mean_ap([[0.75, 0.25], [0.5, 0.5]])
    0.5
    """
    return defined_mean(map_per_threshold(ap))


def defined_mean(values: FloatArray) -> float:
    """Return the mean of the values that are not NaN; NaN if there are none."""
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if defined.size else math.nan


class Metric(NamedTuple):
    """One number of a summary: a mean of AP or of recall over classes and thresholds."""

    name: str
    quantity: str = "ap"  # or "recall", "precision_at_best_f1", "recall_at_best_f1"
    iou: float | None = None  # None: all thresholds
    area: int = 0
    cap: int = -1  # an index into the protocol's max_dets
    frequency: str | None = None  # only classes with this `frequency` field


def compute_metric(
    metric: Metric, scores: ClassScores, protocol: Protocol, classes: Classes
) -> float:
    """Return the metric's value, or NaN where `why_undefined` has a reason."""
    chosen = _chosen_classes(metric, scores, classes)
    thresholds = slice(None)
    if metric.iou is not None:
        index = protocol.find_threshold(metric.iou)
        if index is None:
            return math.nan
        thresholds = slice(index, index + 1)
    if not chosen.any():
        return math.nan
    if metric.quantity.endswith("at_best_f1"):
        from deteval.curves._classes import at_best_mean_f1

        assert scores.by_score is not None
        return at_best_mean_f1(scores.by_score, chosen)[metric.quantity == "recall_at_best_f1"]
    if metric.quantity == "recall":
        values = scores.recall[metric.area, :, thresholds, metric.cap]
    else:
        precision = scores.ap if scores.samples is None else scores.samples
        values = precision[metric.area, :, thresholds]
    # Summed with classes innermost, as pycocotools does, which gives its last bit.
    return float(np.moveaxis(values if chosen.all() else values[chosen], 0, -1).ravel().mean())


def why_undefined(metric: Metric, protocol: Protocol, normalised: bool) -> str:
    if metric.iou is not None and protocol.find_threshold(metric.iou) is None:
        return f"IoU {metric.iou} is not among the thresholds"
    if metric.area and normalised:
        return "image sizes are unknown"
    if metric.area and not protocol.by_size:
        return "the objects' areas do not give their sizes"
    if metric.area:
        name, low, high = protocol.area_ranges[metric.area]
        bounds = f"{low:g} px^2 or more" if high >= 1e10 else f"{low:g} to {high:g} px^2"
        return f"no {name} objects (area {bounds})"
    if metric.frequency:
        return f"no class of frequency '{metric.frequency}' has objects"
    return "no objects to find"


def _chosen_classes(metric: Metric, scores: ClassScores, classes: Classes) -> BoolArray:
    chosen = scores.n_objects[metric.area] > 0
    if metric.frequency:
        frequencies = (entry.get("frequency") for entry in classes.fields)
        chosen &= np.array([group == metric.frequency for group in frequencies], bool)
    return chosen
