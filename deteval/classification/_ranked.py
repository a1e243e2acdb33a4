"""Metrics that rank by score: ROC and PR curves, AP, operating points and top-k accuracy."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from deteval._data.ranking import rank
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray
from deteval._utils.choices import Interpolation
from deteval._utils.errors import InputError
from deteval._utils.params import check_count, check_fraction
from deteval.classification._counts import Tally, ratio
from deteval.classification._samples import Samples
from deteval.curves._single import PrecisionRecallCurve, ranked_curve

Output = TypeVar("Output")

_CLASSES_PER_TASK = 16  # 16 float32 scores of a row fill one cache line
_SCORES_PER_TASK = 1 << 20


class RocCurve(NamedTuple):
    """The points of an ROC curve: (0, 0), and then one point per distinct score.

    Attributes
    ----------
    false_positive_rate : ndarray of shape (n_points,)
        Rises from 0 to 1. NaN if there are no negative samples.
    true_positive_rate : ndarray of shape (n_points,)
        Rises from 0 to 1. NaN if there are no positive samples.
    thresholds : ndarray of shape (n_points,)
        The lowest score that is predicted positive at each point. The first is infinite.
    """

    false_positive_rate: FloatArray
    true_positive_rate: FloatArray
    thresholds: FloatArray


class OperatingPoint(NamedTuple):
    """A score threshold, with the sensitivity and specificity that it gives.

    Attributes
    ----------
    threshold : float
        A sample is predicted positive if its score is at least this.
    sensitivity : float
        TP / (TP + FN), also called recall.
    specificity : float
        TN / (TN + FP).
    """

    threshold: float
    sensitivity: float
    specificity: float


@dataclass(frozen=True, eq=False)
class ScoreCurve:
    """The ROC and precision-recall curves of one class against the rest.

    Get one from `score_curve` or `ClassificationResult.curve`. The samples are ranked
    once, and all metrics reuse that ranking. Undefined values are NaN.
    """

    _ranked: PrecisionRecallCurve  # one point per sample

    @property
    def n_positives(self) -> int:
        """The number of samples that belong to the class."""
        return int(self._ranked.n_objects)

    @property
    def n_negatives(self) -> int:
        """The number of samples that do not belong to the class."""
        return len(self._ranked.tp) - self.n_positives

    @cached_property
    def pr(self) -> PrecisionRecallCurve:
        """The precision-recall curve, with one point per distinct score."""
        return self._ranked.merge_ties()

    @property
    def roc(self) -> RocCurve:
        """The ROC curve: (0, 0), and then one point per distinct score."""
        return RocCurve(
            ratio(np.r_[0.0, self.pr.fp], self.n_negatives),
            ratio(np.r_[0.0, self.pr.tp], self.n_positives),
            np.r_[np.inf, self.pr.scores],
        )

    @property
    def roc_auc(self) -> float:
        """The probability that a positive scores higher than a negative; a tie counts half."""
        tp, fp = self.pr.tp, self.pr.fp
        twice_the_area = fp[0] * tp[0] + (np.diff(fp) * (tp[1:] + tp[:-1])).sum()
        return float(ratio(twice_the_area, 2.0 * self.n_positives * self.n_negatives))

    def average_precision(self, interpolation: Interpolation = "uninterpolated") -> float:
        """Summarise the precision-recall curve as a number in [0, 1].

        Parameters
        ----------
        interpolation : {"coco101", "voc11", "all_points", "uninterpolated", "trapezoid101", \
                "trapezoid101_to_one"}, default "uninterpolated"
            "uninterpolated" is scikit-learn's sum, in which equal scores form one step. Under the
            other rules, equal scores keep their input order, as detections do.

        Returns
        -------
        float
            The average precision, or NaN if there are no positive samples.
        """
        curve = self.pr if interpolation == "uninterpolated" else self._ranked
        return curve.average_precision(interpolation)

    @property
    def break_even(self) -> float:
        """The value at which precision equals recall: that of the top `n_positives` samples."""
        return self.recall_at(self.n_positives) if self.n_positives else math.nan

    def precision_at(self, k: int) -> float:
        """Compute the precision among the k highest-scoring samples.

        Parameters
        ----------
        k : int
            How many samples to keep, 1 or more. If k splits a group of equal scores, the group's
            positives count in proportion to the part that is kept.

        Returns
        -------
        float
            The fraction of those samples that are positive; of all samples if there are fewer.
        """
        return self._true_positives_at(k) / min(check_count(k), len(self._ranked.tp))

    def recall_at(self, k: int) -> float:
        """Compute the recall among the k highest-scoring samples.

        Parameters
        ----------
        k : int
            How many samples to keep, 1 or more. If k splits a group of equal scores, the group's
            positives count in proportion to the part that is kept.

        Returns
        -------
        float
            The fraction of the positives that are among them; NaN if there are no positives.
        """
        return float(ratio(self._true_positives_at(k), self.n_positives))

    def at_specificity(self, specificity: float) -> OperatingPoint:
        """Find the threshold with the highest sensitivity that has at least this specificity.

        Parameters
        ----------
        specificity : float
            The minimum specificity, from 0 to 1. Nothing is interpolated between thresholds.

        Returns
        -------
        OperatingPoint
            A named tuple of `threshold`, `sensitivity` and `specificity`. All three are NaN unless
            there are both positive and negative samples.
        """
        minimum = check_fraction(specificity, "specificity")
        _, sensitivities, specificities = points = self._operating_points()
        return self._select(points, np.where(specificities >= minimum, sensitivities, 0).argmax())

    def at_sensitivity(self, sensitivity: float) -> OperatingPoint:
        """Find the threshold with the highest specificity that has at least this sensitivity.

        Parameters
        ----------
        sensitivity : float
            The minimum sensitivity, from 0 to 1. Nothing is interpolated between thresholds.

        Returns
        -------
        OperatingPoint
            A named tuple of `threshold`, `sensitivity` and `specificity`. All three are NaN unless
            there are both positive and negative samples.
        """
        minimum = check_fraction(sensitivity, "sensitivity")
        _, sensitivities, specificities = points = self._operating_points()
        most_specific = specificities == specificities[(sensitivities >= minimum).argmax()]
        return self._select(points, np.where(most_specific, sensitivities, -1).argmax())

    def _operating_points(self) -> tuple[FloatArray, ...]:
        """The threshold, sensitivity and specificity at each point of the ROC curve."""
        _, sensitivities, thresholds = self.roc
        # Not 1 - FPR, which rounding can leave just below a target such as 0.93.
        specificities = ratio(self.n_negatives - np.r_[0.0, self.pr.fp], self.n_negatives)
        return thresholds, sensitivities, specificities

    def _select(self, points: tuple[FloatArray, ...], index: np.intp) -> OperatingPoint:
        defined = self.n_positives and self.n_negatives
        return OperatingPoint(*(float(values[index]) if defined else math.nan for values in points))

    def _true_positives_at(self, k: int) -> float:
        """The positives among the k highest scores. A tie that k splits counts proportionally."""
        k = check_count(k)
        # Every point adds at least one sample, so later points cannot matter.
        tp, fp = np.r_[0.0, self.pr.tp[: k + 1]], np.r_[0.0, self.pr.fp[: k + 1]]
        return float(np.interp(k, tp + fp, tp))


def curve_of(scores: NDArray[Any], is_positive: BoolArray) -> ScoreCurve:
    """Rank the samples by score. Equal scores keep their input order."""
    values = np.ascontiguousarray(scores, np.float64)
    order = rank(values).rows
    n_positives = float(np.count_nonzero(is_positive))
    return ScoreCurve(ranked_curve(values.take(order), is_positive.take(order), n_positives))


def class_score_curve(samples: Samples, index: int) -> ScoreCurve:
    """The curve of one class. A single score column is negated for the negative class."""
    scores = samples.require_scores()
    if scores.ndim == 2:
        return curve_of(scores[:, index], samples.is_member(index))
    return curve_of(scores if index == samples.positive else -scores, samples.is_member(index))


def pooled_curve(samples: Samples) -> ScoreCurve:
    """The curve for a micro average, which ranks all pairs of a sample and a class together."""
    scores = samples.require_scores()
    if scores.ndim == 1:
        raise InputError("A micro average needs one score column per class.")
    is_member = np.column_stack([samples.is_member(index) for index in range(scores.shape[1])])
    return curve_of(scores.ravel(), is_member.ravel())


def map_curves(samples: Samples, metric: Callable[[ScoreCurve], Output]) -> list[Output]:
    """Apply `metric` to the curve of each class. Only a few curves are in memory at a time."""
    scores = samples.require_scores()
    if scores.ndim == 1:
        return parallel.map_all(lambda index: metric(class_score_curve(samples, index)), range(2))

    def score_block(span: tuple[int, int]) -> list[Output]:
        columns = np.array(scores[:, slice(*span)]).T  # one strided pass for the whole block
        return [
            metric(curve_of(column, samples.is_member(index)))
            for index, column in enumerate(columns, span[0])
        ]

    size = min(_CLASSES_PER_TASK, max(1, _SCORES_PER_TASK // len(scores)))
    blocks = parallel.imap(score_block, parallel.chunks(scores.shape[1], size), "Ranking classes")
    return [output for outputs in blocks for output in outputs]


def top_k_accuracies(
    samples: Samples, ks: Sequence[int], thresholds: Sequence[float | None]
) -> dict[str, float]:
    """Top-k accuracy for each threshold and k, under keys such as "top5" (None) and "top5@0.3"."""
    samples.require_one_label("Top-k accuracy")
    scores, truth = samples.require_scores(), samples.truth
    if scores.ndim == 1:
        if any(threshold is not None for threshold in thresholds):
            raise InputError("A top-k threshold needs one score column per class.")
        return {f"top{k}": samples.accuracy if k == 1 else 1.0 for k in ks}
    true_score = np.take_along_axis(scores, truth[:, None].astype(np.intp), axis=1)
    columns = np.arange(scores.shape[1], dtype=np.int32)

    def count_classes_ahead(span: tuple[int, int]) -> Tally:
        rows = slice(*span)
        # Of two classes with equal scores, the later one ranks first, as in scikit-learn.
        wins_tie = (scores[rows] == true_score[rows]) & (columns > truth[rows, None])
        return ((scores[rows] > true_score[rows]) | wins_tie).sum(axis=1)

    spans = parallel.chunks(len(scores), max(1, _SCORES_PER_TASK // len(columns)))
    n_ahead = np.concatenate(parallel.map_all(count_classes_ahead, spans))
    accuracies: dict[str, float] = {}
    for threshold in thresholds:
        above = threshold is None or true_score[:, 0].astype(np.float64) > threshold
        suffix = "" if threshold is None else f"@{threshold:g}"
        accuracies |= {f"top{k}{suffix}": float(((n_ahead < k) & above).mean()) for k in ks}
    return accuracies
