"""The measures of a diagnosis besides AP: confusion, calibration, LRP and the miss rate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._analysis.diagnosis.error_types import Nearest, best_per_target
from deteval._analysis.ranked_matches import MatchesAtIou, group_argmax, group_index, take_or_nan
from deteval._data import Classes
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval._utils.errors import InputError
from deteval._utils.records import json_fields, records
from deteval.aggregate import defined_mean
from deteval.classification._counts import precision_of, ratio
from deteval.curves._points import Curves

MAX_DENSE_CLASSES = 5000
_MAX_JSON_CLASSES = 200
MAX_BINS = 1000
_FALSE_POSITIVES_PER_IMAGE = 10.0 ** (np.arange(-8, 1) / 4)
_PARTS = ("olrp", "localisation", "false_positive", "false_negative")


@dataclass(frozen=True, eq=False)
class Confusion:
    """The non-zero cells of a confusion matrix, largest first.

    `truth` and `predicted` are class indices. The index after the last class is the background.
    """

    classes: Classes
    truth: NDArray[np.int64]
    predicted: NDArray[np.int64]
    count: NDArray[np.int64]

    @property
    def background(self) -> int:
        return len(self.classes)

    def matrix(self) -> NDArray[np.int64]:
        """Return the dense matrix, with one row per true class.

        The last row holds false positives on background, and the last column missed objects.
        """
        if self.background > MAX_DENSE_CLASSES:
            raise InputError(
                f"A full matrix is limited to {MAX_DENSE_CLASSES:,} classes, and there are "
                f"{self.background:,}. Read the arrays truth, predicted and count."
            )
        matrix = np.zeros((self.background + 1,) * 2, np.int64)
        matrix[self.truth, self.predicted] = self.count
        return matrix

    def mix_ups(self, most: int) -> list[tuple[str, str, int]]:
        """Return up to `most` of the commonest class confusions: true, predicted, count."""
        between = np.maximum(self.truth, self.predicted) < self.background
        cells = np.flatnonzero(between & (self.truth != self.predicted))[:most]
        names = self.classes.names
        return [
            (names[self.truth[at]], names[self.predicted[at]], int(self.count[at])) for at in cells
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "labels": [*self.classes.names, "background"],
            "cells": np.column_stack([self.truth, self.predicted, self.count]).tolist(),
            "matrix": self.matrix().tolist() if self.background <= _MAX_JSON_CLASSES else None,
        }


def mistaken_by(matched: MatchesAtIou, other: Nearest) -> IndexArray:
    """Return the best-scoring false positive of another class on each object, or -1."""
    fits = matched.matches.false_positive & (other.overlap >= matched.iou)
    rows = best_per_target(matched, fits, other.object)
    by_object = np.full(len(matched.table.truth), -1, np.int32)
    by_object[other.object[rows]] = rows
    return by_object


def confusion_of(
    matched: MatchesAtIou, other: Nearest, classes: Classes, score: float
) -> Confusion:
    """Count each object that is not ignored, and each true or false positive kept, once."""
    is_false = matched.matches.false_positive & (matched.table.detections.score >= score)
    counted, is_found = matched.table.counted[0], matched.object_scores >= score
    mistaken = mistaken_by(matched, other)
    mistaken = mistaken[~is_found & np.append(is_false, False)[mistaken]]
    background = len(classes)
    predicted_label = np.where(is_found, matched.object_label, background)
    predicted_label[other.object[mistaken]] = matched.label[mistaken]
    is_false[mistaken] = False
    truth = np.r_[matched.object_label[counted], np.full(is_false.sum(), background, np.int64)]
    predicted = np.r_[predicted_label[counted], matched.label[is_false]]
    cells, count = np.unique(truth * (background + 1) + predicted, return_counts=True)
    order = np.argsort(-count, kind="stable")
    return Confusion(classes, *np.divmod(cells[order], background + 1), count[order])


@dataclass(frozen=True, eq=False)
class Calibration:
    """The mean score and the precision of the detections in equal bins of score.

    Bins are closed on the left, and the last also includes 1. Both means are NaN in an empty bin.
    """

    edges: FloatArray
    count: NDArray[np.int64]
    mean_score: FloatArray
    precision: FloatArray

    @classmethod
    def of(cls, score: FloatArray, correct: BoolArray, n_bins: int) -> Calibration:
        edges = np.arange(n_bins + 1) / n_bins  # linspace would put 0.3 in the bin below
        index = np.searchsorted(edges[1:-1], score, side="right")
        count = np.bincount(index, minlength=n_bins)
        means = (ratio(np.bincount(index, values, n_bins), count) for values in (score, correct))
        return cls(edges, count, *means)

    @property
    def ece(self) -> float:
        """D-ECE: the gap between mean score and precision, weighted by the size of each bin."""
        return self._mean(np.abs(self.mean_score - self.precision))

    @property
    def bias(self) -> float:
        """The mean score minus the precision, which is positive for an overconfident detector."""
        return self._mean(self.mean_score - self.precision)

    def to_dict(self) -> dict[str, Any]:
        bins = {"low": self.edges[:-1], "high": self.edges[1:], "count": self.count}
        bins |= {"mean_score": self.mean_score, "precision": self.precision}
        return json_fields({"ece": self.ece, "bias": self.bias, "bins": records(bins)})

    def _mean(self, gaps: FloatArray) -> float:
        return float(ratio(np.nansum(gaps * self.count), self.count.sum()))


@dataclass(frozen=True, eq=False)
class OptimalLrp:
    """Each class's lowest localisation-recall-precision (LRP) error, and its components there."""

    olrp: FloatArray
    localisation: FloatArray  # the mean of 1 - IoU over true positives
    false_positive: FloatArray  # 1 - precision
    false_negative: FloatArray  # 1 - recall
    threshold: FloatArray

    @property
    def means(self) -> dict[str, float]:
        return {name: defined_mean(getattr(self, name)) for name in _PARTS}

    def rows(self) -> list[dict[str, Any]]:
        return records(vars(self))

    def to_dict(self) -> dict[str, Any]:
        return json_fields(self.means)


def optimal_lrp(matched: MatchesAtIou) -> OptimalLrp:
    # A false positive never lowers the error, so its minimum is at a true positive.
    ranking = matched.by_class
    curves, n_objects = ranking.curves, ranking.n_objects
    label, rows = group_index(curves.starts), ranking.rows[curves.position]
    cumulative = np.r_[0, np.cumsum(matched.gain[rows] * (1 - matched.matches.overlap[rows]))]
    iou_loss = cumulative[1:] - cumulative[curves.starts[label]]
    scaled = iou_loss / (1 - matched.iou) if matched.iou < 1 else 0
    total_error = scaled + curves.fp + n_objects[label] - curves.tp
    error = total_error / (curves.fp + n_objects[label])
    best = group_argmax(-error, curves.starts)
    return OptimalLrp(
        olrp=np.where((best < 0) & (n_objects > 0), 1, take_or_nan(error, best)),
        localisation=take_or_nan(iou_loss / curves.tp, best),
        false_positive=1 - take_or_nan(precision_of(curves.tp, curves.fp), best),
        false_negative=1 - curves.per_object(np.nan_to_num(take_or_nan(curves.tp, best))),
        threshold=take_or_nan(ranking.score[curves.position], best),
    )


def log_average_miss_rate(curves: Curves, n_images: int) -> FloatArray:
    """Return each class's geometric mean miss rate at 0.01 to 1 false positives per image."""
    gains, rate = curves.gains(), curves.fp / max(n_images, 1)
    n_found = [curves.total(gains * (rate <= limit)) for limit in _FALSE_POSITIVES_PER_IMAGE]
    missed = np.maximum(1 - curves.per_object(np.array(n_found)), 1e-10)
    logs: FloatArray = np.log(missed).mean(axis=0)
    return np.exp(logs)
