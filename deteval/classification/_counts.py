"""The counts TP, FP, FN and TN, and the ratios that are computed from them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval._utils.errors import InputError, short_repr
from deteval._utils.params import check_choice
from deteval.aggregate import defined_mean

Tally = NDArray[np.int64]
# One class index per sample or, for multi-label data, an indicator matrix of shape (sample, class).
LabelArray = IndexArray | BoolArray
Average = Literal["auto", "macro", "micro", "weighted"]
Normalise = Literal["truth", "prediction", "all"]


def ratio(part: ArrayLike, whole: ArrayLike) -> FloatArray:
    """Divide `part` by `whole`, giving NaN where `whole` is 0."""
    return np.divide(part, np.where(np.equal(whole, 0), np.nan, whole))


def precision_of(tp: NDArray[Any], fp: NDArray[Any]) -> FloatArray:
    return ratio(tp, tp + fp)


def recall_of(tp: NDArray[Any], fn: NDArray[Any]) -> FloatArray:
    return ratio(tp, tp + fn)


def f_beta_of(
    tp: NDArray[Any], fp: NDArray[Any], fn: NDArray[Any], beta: float = 1.0
) -> FloatArray:
    """The weighted harmonic mean of precision (weight 1) and recall (weight beta squared)."""
    if not isinstance(beta, Real) or not beta >= 0:
        raise InputError(f"beta must be a number of 0 or more: got {short_repr(beta)}.")
    weight = 1 / (1 + float(beta) * float(beta))  # the weight of precision; 0 if beta is infinite
    return ratio(tp, tp + weight * fp + (1 - weight) * fn)


def class_mean(values: FloatArray, support: Tally, average: str) -> float:
    """The "macro" or "weighted" mean of the classes that have samples and a defined value."""
    check_choice(average, "average", get_args(Average))
    if average == "macro":
        return defined_mean(values[support > 0])
    defined = ~np.isnan(values)
    return float(ratio((values[defined] * support[defined]).sum(), support[defined].sum()))


@dataclass(frozen=True, eq=False)
class Counts:
    """The confusion counts of each class against the rest.

    Every attribute and ratio is an array with one value per class. A ratio of 0 / 0 is NaN.

    Attributes
    ----------
    tp : ndarray of int
        True positives: samples of the class that are predicted as the class.
    fp : ndarray of int
        False positives: other samples that are predicted as the class.
    fn : ndarray of int
        False negatives: samples of the class that are not predicted as the class.
    tn : ndarray of int
        True negatives: other samples that are not predicted as the class.
    """

    tp: Tally
    fp: Tally
    fn: Tally
    tn: Tally

    @property
    def support(self) -> Tally:
        """TP + FN: the number of samples that truly belong to each class."""
        return self.tp + self.fn

    @property
    def precision(self) -> FloatArray:
        """TP / (TP + FP)."""
        return precision_of(self.tp, self.fp)

    @property
    def recall(self) -> FloatArray:
        """TP / (TP + FN), also called sensitivity."""
        return recall_of(self.tp, self.fn)

    @property
    def specificity(self) -> FloatArray:
        """TN / (TN + FP)."""
        return ratio(self.tn, self.tn + self.fp)

    @property
    def false_positive_rate(self) -> FloatArray:
        """FP / (TN + FP)."""
        return ratio(self.fp, self.tn + self.fp)

    @property
    def miss_rate(self) -> FloatArray:
        """FN / (TP + FN)."""
        return ratio(self.fn, self.support)

    def f_beta(self, beta: float = 1.0) -> FloatArray:
        """Compute the F-beta score of each class.

        Parameters
        ----------
        beta : float, default 1.0
            0 or more. Values above 1 favour recall, and values below 1 favour precision.

        Returns
        -------
        ndarray of shape (n_classes,)
            NaN for a class that is in neither the labels nor the predictions.
        """
        return f_beta_of(self.tp, self.fp, self.fn, beta)


def count(truth: LabelArray, predicted: LabelArray, n_classes: int) -> Counts:
    """Count TP, FP, FN and TN. `truth` and `predicted` must have the same shape."""
    correct = truth & predicted if truth.ndim == 2 else truth[truth == predicted]
    tp, n_true, n_predicted = (class_sizes(rows, n_classes) for rows in (correct, truth, predicted))
    return Counts(tp, n_predicted - tp, n_true - tp, len(truth) - n_true - n_predicted + tp)


def class_sizes(labels: NDArray[Any], n_classes: int) -> Tally:
    """The number of samples in each class."""
    return labels.sum(axis=0) if labels.ndim == 2 else np.bincount(labels, minlength=n_classes)


def rate_of(counts: Counts, name: str, beta: float = 1.0) -> FloatArray:
    """The ratio that `Counts` calls `name`, for each class."""
    return counts.f_beta(beta) if name == "f_beta" else getattr(counts, name)


def mean_rate(counts: Counts, name: str, average: str, beta: float = 1.0) -> float:
    """Average a ratio over the classes: "micro" pools the counts; else see `class_mean`."""
    if average == "micro":
        pooled = Counts(*(column.sum(keepdims=True) for column in vars(counts).values()))
        return float(rate_of(pooled, name, beta)[0])
    values = rate_of(counts, name, beta)
    if name in ("precision", "f_beta"):
        # Count NaN as 0. Otherwise a model would gain by never predicting a hard class.
        values = np.nan_to_num(values)
    return class_mean(values, counts.support, average)


def f1_of_means(counts: Counts) -> float:
    """The harmonic mean of macro precision and macro recall."""
    precision, recall = (mean_rate(counts, name, "macro") for name in ("precision", "recall"))
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def kappa_of(counts: Counts) -> float:
    """Cohen's kappa of single-label data; NaN if the agreement expected by chance is 1."""
    support, n_predicted = counts.support, counts.tp + counts.fp
    n, chance = int(support.sum()), int(support @ n_predicted)
    return (n * int(counts.tp.sum()) - chance) / (n * n - chance) if n * n > chance else math.nan


def normalised(matrix: NDArray[Any], over: str | None) -> NDArray[Any]:
    """Divide a confusion matrix by its row sums ("truth"), column sums ("prediction") or total."""
    check_choice(over, "normalise", (*get_args(Normalise), None))
    if over is None:
        return matrix
    axis = {"truth": 1, "prediction": 0, "all": None}[over]
    return ratio(matrix, matrix.sum(axis=axis, keepdims=True))
