"""The noise that rare classes add to a difference in mean AP, and that resampling cannot show."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from deteval._analysis.intervals import MIN_IMAGES_OF_CLASS, Interval, Resampling, scored_classes
from deteval._data import Images
from deteval._detection.matching.selection import labels_of
from deteval._detection.scores import DetectionScores
from deteval._utils.arrays import FloatArray, IndexArray


def rare_parts(
    results: Sequence[DetectionScores],
    images: Images,
    settings: Resampling,
    threshold: int | None = None,
) -> FloatArray:
    """Return the parts of mmAP, or of mAP at the IoU with this index, by model and rare class."""
    first = results[0]
    if first.scorer is not None:  # the headline is not a mean over classes
        return np.zeros((len(results), 0))
    truth, counted, class_ids = first.matches.truth, first.matches.counted[0], scored_classes(first)
    image = images.positions(truth.images.ids)[truth.image[counted]]
    label = labels_of(truth, first.protocol)[counted]
    ious = slice(None) if threshold is None else slice(threshold, threshold + 1)
    ap = np.array([one.ap[one.classes.positions(class_ids), ious].mean(axis=1) for one in results])
    return parts_of_mean(ap, first.classes.positions(class_ids), image, label, settings)


def parts_of_mean(
    values: FloatArray,
    classes: IndexArray,
    image: IndexArray,
    label: IndexArray,
    settings: Resampling,
) -> FloatArray:
    """Scale the `values` of those `classes` that are rare, given each object's image and label.

    A class on n images has the same few objects in every resample, which hides 1 / n of the
    variance of its AP. About half of that returns, as the class is missing from some resamples.
    The square of a difference in these parts estimates the other half.
    """
    groups = settings.groups
    assert groups is not None
    counts = groups.sums(image, label, int(classes.max(initial=0)) + 1)[0][classes]
    is_rare = counts < min(MIN_IMAGES_OF_CLASS, groups.count / 2)
    return (values / len(counts) / np.sqrt(2 * counts))[..., is_rare]


def with_rare_classes(
    change: float, interval: Interval, parts: FloatArray, settings: Resampling
) -> Interval:
    """Widen the interval of a change by the noise in the two models' `rare_parts`."""
    if not (error := float(np.linalg.norm(parts[1] - parts[0]))):
        return interval
    level = (1 + settings.confidence) / 2
    margin = error * NormalDist().inv_cdf(level) * settings.widening(level)
    below, above = (math.hypot(end - change, margin) for end in interval)
    return Interval(change - below, change + above)
