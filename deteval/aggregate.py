"""The third layer: means over classes and thresholds, and each protocol's own numbers."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from deteval.arrays import Flags, Floats, as_floats
from deteval.curves.classes import ClassScores
from deteval.data.tables import Classes
from deteval.errors import InputError
from deteval.protocols import Protocol

__all__ = ["map_per_threshold", "mean_ap"]

_AREA_SUFFIXES = {"small": "s", "medium": "m", "large": "l"}


def map_per_threshold(ap: ArrayLike) -> Floats:
    """mAP at each threshold, from AP of shape (class, threshold). NaN classes are left out.

    >>> map_per_threshold([[0.8, 0.4], [0.6, 0.2], [np.nan, np.nan]]).round(2)
    array([0.7, 0.3])
    """
    table = as_floats(ap, "ap")
    if table.ndim != 2:
        raise InputError(f"ap must have shape (classes, thresholds): got {table.shape}.")
    return np.array([defined_mean(column) for column in table.T])


def mean_ap(ap: ArrayLike) -> float:
    """mmAP: the mean of :func:`map_per_threshold`.

    >>> mean_ap([[0.75, 0.25], [0.5, 0.5]])
    0.5
    """
    return defined_mean(map_per_threshold(ap))


def defined_mean(values: Floats) -> float:
    """The mean of the values that are not NaN; NaN if there are none."""
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if defined.size else math.nan


@dataclass(frozen=True)
class Metric:
    """One number of a summary: a mean of AP or of recall over classes and thresholds."""

    name: str
    of_recall: bool = False
    iou: float | None = None  # None: all thresholds
    area: int = 0
    cap: int = -1  # an index into the protocol's caps
    frequency: str | None = None  # only classes with this `frequency` field


def metrics_of(protocol: Protocol) -> list[Metric]:
    """The protocol's own numbers, in its own order and names."""
    sizes = [
        (area, _AREA_SUFFIXES.get(each.name, f"_{each.name}"))
        for area, each in enumerate(protocol.area_ranges)
    ][1:]
    size_ap = [Metric(f"AP{suffix}", area=area) for area, suffix in sizes]
    ap = [Metric("AP"), Metric("AP50", iou=0.5), Metric("AP75", iou=0.75), *size_ap]
    ar = [Metric(f"AR{cap}", True, cap=index) for index, cap in enumerate(protocol.max_dets)]
    size_ar = [Metric(f"AR{suffix}", True, area=area) for area, suffix in sizes]
    return [*ap, *(ar or [Metric("AR", True)]), *size_ar]


def compute_metric(
    metric: Metric, scores: ClassScores, protocol: Protocol, classes: Classes
) -> float:
    """The metric's value; NaN where :func:`why_undefined` has a reason."""
    chosen = _chosen_classes(metric, scores, classes)
    thresholds = slice(None)
    if metric.iou is not None:
        index = protocol.find_threshold(metric.iou)
        if index is None:
            return math.nan
        thresholds = slice(index, index + 1)
    if not chosen.any():
        return math.nan
    if metric.of_recall:
        values = scores.recall[metric.area, :, thresholds, metric.cap]
    else:
        values = (scores.ap if scores.samples is None else scores.samples)[
            metric.area, :, thresholds
        ]
    # Summed with classes innermost, as pycocotools does, which gives its last bit.
    return float(np.moveaxis(values if chosen.all() else values[chosen], 0, -1).ravel().mean())


def why_undefined(metric: Metric, protocol: Protocol, normalised: bool) -> str:
    if metric.iou is not None and protocol.find_threshold(metric.iou) is None:
        return f"IoU {metric.iou} is not among the thresholds"
    if metric.area and normalised:
        return "image sizes are unknown"
    if metric.area:
        name, low, high = protocol.area_ranges[metric.area]
        bounds = f"{low:g} px^2 or more" if high >= 1e10 else f"{low:g} to {high:g} px^2"
        return f"no {name} objects (area {bounds})"
    if metric.frequency:
        return f"no class of frequency '{metric.frequency}' has objects"
    return "no objects to find"


def _chosen_classes(metric: Metric, scores: ClassScores, classes: Classes) -> Flags:
    chosen = scores.n_objects[metric.area] > 0
    if metric.frequency:
        chosen &= np.array(
            [each.get("frequency") == metric.frequency for each in classes.fields], bool
        )
    return chosen
