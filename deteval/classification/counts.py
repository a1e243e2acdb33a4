"""TP, FP, FN and TN, and the one home of each ratio that is made of them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval.aggregate import defined_mean
from deteval.errors import InputError, short_repr

Tally = NDArray[np.int64]


def ratio(part: ArrayLike, whole: ArrayLike) -> FloatArray:
    """part / whole; NaN where the whole is 0."""
    return np.divide(part, np.where(np.equal(whole, 0), np.nan, whole))


def precision_of(tp: NDArray[Any], fp: NDArray[Any]) -> FloatArray:
    return ratio(tp, tp + fp)


def recall_of(tp: NDArray[Any], fn: NDArray[Any]) -> FloatArray:
    return ratio(tp, tp + fn)


def f_beta_of(
    tp: NDArray[Any], fp: NDArray[Any], fn: NDArray[Any], beta: float = 1.0
) -> FloatArray:
    """The harmonic mean of precision and recall, in which recall weighs beta squared as much."""
    if not isinstance(beta, Real) or not beta >= 0:
        raise InputError(f"beta must be a number of 0 or more: got {short_repr(beta)}.")
    share = 1 / (1 + float(beta) * float(beta))  # precision's; 0 for an infinite beta
    return ratio(tp, tp + share * fp + (1 - share) * fn)


def class_mean(values: FloatArray, support: Tally, average: str) -> float:
    """The "macro" or "weighted" mean over the classes that have samples and a value."""
    if average not in ("macro", "weighted"):
        raise InputError(
            f"Unknown average {short_repr(average)}: use auto, macro, micro or weighted."
        )
    if average == "macro":
        return defined_mean(values[support > 0])
    kept = ~np.isnan(values)
    return float(ratio((values[kept] * support[kept]).sum(), support[kept].sum()))


@dataclass(frozen=True, eq=False)
class Counts:
    """Each class against the rest. Every field and ratio has one value a class; 0/0 is NaN."""

    tp: Tally
    fp: Tally
    fn: Tally
    tn: Tally

    @property
    def support(self) -> Tally:
        """The samples that truly belong to each class."""
        return self.tp + self.fn

    @property
    def precision(self) -> FloatArray:
        return precision_of(self.tp, self.fp)

    @property
    def recall(self) -> FloatArray:
        """Also called sensitivity."""
        return recall_of(self.tp, self.fn)

    @property
    def specificity(self) -> FloatArray:
        return ratio(self.tn, self.tn + self.fp)

    @property
    def false_positive_rate(self) -> FloatArray:
        return ratio(self.fp, self.tn + self.fp)

    @property
    def miss_rate(self) -> FloatArray:
        return ratio(self.fn, self.support)

    def f_beta(self, beta: float = 1.0) -> FloatArray:
        return f_beta_of(self.tp, self.fp, self.fn, beta)


def count(
    truth: IndexArray | BoolArray, predicted: IndexArray | BoolArray, n_classes: int
) -> Counts:
    """From one class index a sample, or from indicator matrices."""
    both = truth & predicted if truth.ndim == 2 else truth[truth == predicted]
    tp, support, chosen = (class_sizes(each, n_classes) for each in (both, truth, predicted))
    return Counts(tp, chosen - tp, support - tp, len(truth) - support - chosen + tp)


def class_sizes(labels: NDArray[Any], n_classes: int) -> Tally:
    return labels.sum(axis=0) if labels.ndim == 2 else np.bincount(labels, minlength=n_classes)


def rate_of(counts: Counts, name: str, beta: float = 1.0) -> FloatArray:
    """The ratio of this name, for each class."""
    return counts.f_beta(beta) if name == "f_beta" else getattr(counts, name)


def mean_rate(counts: Counts, name: str, average: str, beta: float = 1.0) -> float:
    """One ratio over all classes: "micro" pools the counts; the rest are :func:`class_mean`."""
    if average == "micro":
        cells = (counts.tp, counts.fp, counts.fn, counts.tn)
        return float(rate_of(Counts(*(each.sum(keepdims=True) for each in cells)), name, beta)[0])
    values = rate_of(counts, name, beta)
    if name in ("precision", "f_beta"):
        # Were it left out, a model would gain by never predicting a hard class.
        values = np.nan_to_num(values)
    return class_mean(values, counts.support, average)


def f1_of_means(counts: Counts) -> float:
    precision, recall = (mean_rate(counts, name, "macro") for name in ("precision", "recall"))
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def kappa_of(counts: Counts) -> float:
    """Cohen's kappa of samples that have one class each; NaN if chance alone always agrees."""
    support, chosen = counts.support, counts.tp + counts.fp
    n, chance = int(support.sum()), int(support @ chosen)
    return (n * int(counts.tp.sum()) - chance) / (n * n - chance) if n * n > chance else math.nan


def normalised(matrix: NDArray[Any], over: str | None) -> NDArray[Any]:
    """A confusion matrix as shares of each row ("truth"), column ("prediction") or of "all"."""
    if over is None:
        return matrix
    axes = {"truth": 1, "prediction": 0, "all": None}
    if over not in axes:
        raise InputError(
            f"Unknown normalise {short_repr(over)}: use truth, prediction, all or None."
        )
    return ratio(matrix, matrix.sum(axis=axes[over], keepdims=True))
