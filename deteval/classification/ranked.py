"""What is read from a ranking of samples: ROC, PR, AP, cuts, and top-k accuracy."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray
from deteval._utils.params import check_count, check_fraction
from deteval.classification.counts import Tally, ratio
from deteval.classification.samples import Samples
from deteval.curves.single import PrecisionRecallCurve, ranked_curve
from deteval.data.ranking import rank
from deteval.errors import InputError

Output = TypeVar("Output")

_CLASSES_PER_TASK = 16  # a cache line of float32 from each row
_SCORES_PER_TASK = 1 << 20


class RocCurve(NamedTuple):
    """From (0, 0) at an infinite threshold, one point for each distinct score."""

    false_positive_rate: FloatArray
    true_positive_rate: FloatArray
    thresholds: FloatArray


class OperatingPoint(NamedTuple):
    """What comes of calling a sample positive if its score is `threshold` or more."""

    threshold: float
    sensitivity: float
    specificity: float


@dataclass(frozen=True, eq=False)
class ScoreCurve:
    """One class against the rest, at every cut of its scores. What is undefined is NaN."""

    _ranked: PrecisionRecallCurve  # one point a sample

    @property
    def n_positives(self) -> int:
        return int(self._ranked.n_objects)

    @property
    def n_negatives(self) -> int:
        return len(self._ranked.tp) - self.n_positives

    @cached_property
    def pr(self) -> PrecisionRecallCurve:
        """`precision`, `recall`, `envelope` and `scores`, one point for each distinct score."""
        return self._ranked.merge_ties()

    @property
    def roc(self) -> RocCurve:
        return RocCurve(
            ratio(np.r_[0.0, self.pr.fp], self.n_negatives),
            ratio(np.r_[0.0, self.pr.tp], self.n_positives),
            np.r_[np.inf, self.pr.scores],
        )

    @property
    def roc_auc(self) -> float:
        """The chance that a positive outscores a negative, where a tie counts half."""
        tp, fp = self.pr.tp, self.pr.fp
        twice = fp[0] * tp[0] + (np.diff(fp) * (tp[1:] + tp[:-1])).sum()
        return float(ratio(twice, 2.0 * self.n_positives * self.n_negatives))

    def average_precision(self, interpolation: str = "uninterpolated") -> float:
        """Equal scores are one step of the plain sum. Other rules keep their order, as boxes do."""
        curve = self.pr if interpolation == "uninterpolated" else self._ranked
        return curve.average_precision(interpolation)

    @property
    def break_even(self) -> float:
        """Precision and recall where they are equal: with as many kept as there are positives."""
        return self.recall_at(self.n_positives) if self.n_positives else math.nan

    def precision_at(self, k: int) -> float:
        """Among the k best-scored samples, or among all if there are fewer."""
        return self._hits(k) / min(check_count(k), len(self._ranked.tp))

    def recall_at(self, k: int) -> float:
        return float(ratio(self._hits(k), self.n_positives))

    def at_specificity(self, specificity: float) -> OperatingPoint:
        """The most sensitive cut that has at least this specificity."""
        least = check_fraction(specificity, "specificity")
        _, sensitivities, specificities = cuts = self._cuts()
        best = np.where(specificities >= least, sensitivities, 0).argmax()
        return self._point(cuts, best)

    def at_sensitivity(self, sensitivity: float) -> OperatingPoint:
        """The most specific cut that has at least this sensitivity."""
        least = check_fraction(sensitivity, "sensitivity")
        _, sensitivities, specificities = cuts = self._cuts()
        as_specific = specificities == specificities[(sensitivities >= least).argmax()]
        return self._point(cuts, np.where(as_specific, sensitivities, -1).argmax())

    def _cuts(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        roc = self.roc
        # Not 1 - FPR, which can fall a last bit short of a target such as 0.93.
        specificities = ratio(self.n_negatives - np.r_[0.0, self.pr.fp], self.n_negatives)
        return roc.thresholds, roc.true_positive_rate, specificities

    def _point(
        self, cuts: tuple[FloatArray, FloatArray, FloatArray], index: np.intp
    ) -> OperatingPoint:
        defined = self.n_positives and self.n_negatives
        return OperatingPoint(*(float(each[index]) if defined else math.nan for each in cuts))

    def _hits(self, k: int) -> float:
        """Positives among the k best. A tie that k divides gives its share of them."""
        kept = check_count(k)
        stop = kept + 1  # every point adds a sample, so no later one matters
        tp, fp = np.r_[0.0, self.pr.tp[:stop]], np.r_[0.0, self.pr.fp[:stop]]
        return float(np.interp(kept, tp + fp, tp))


def curve_of(scores: NDArray[Any], members: BoolArray) -> ScoreCurve:
    values = np.ascontiguousarray(scores, np.float64)
    order = rank(values).rows
    n_positives = float(np.count_nonzero(members))
    return ScoreCurve(ranked_curve(values.take(order), members.take(order), n_positives))


def class_score_curve(samples: Samples, index: int) -> ScoreCurve:
    scores = samples.require_scores()
    if scores.ndim == 2:
        return curve_of(scores[:, index], samples.members(index))
    return curve_of(scores if index == samples.positive else -scores, samples.members(index))


def pooled_curve(samples: Samples) -> ScoreCurve:
    """Every pair of a sample and a class, in one ranking: the micro average."""
    scores = samples.require_scores()
    if scores.ndim == 1:
        raise InputError("A micro average needs one score column a class.")
    members = np.column_stack([samples.members(index) for index in range(scores.shape[1])])
    return curve_of(scores.ravel(), members.ravel())


def map_curves(samples: Samples, read: Callable[[ScoreCurve], Output]) -> list[Output]:
    """`read` of each class's curve. Only a few curves exist at any time."""
    scores = samples.require_scores()
    if scores.ndim == 1:
        return parallel.map_all(lambda index: read(class_score_curve(samples, index)), range(2))

    def block(span: tuple[int, int]) -> list[Output]:
        columns = np.array(scores[:, slice(*span)]).T  # one pass over the rows of the whole matrix
        return [
            read(curve_of(column, samples.members(index)))
            for index, column in enumerate(columns, span[0])
        ]

    size = min(_CLASSES_PER_TASK, max(1, _SCORES_PER_TASK // len(scores)))
    blocks = parallel.imap(block, parallel.chunks(scores.shape[1], size), "Ranking classes")
    return [output for outputs in blocks for output in outputs]


@dataclass(frozen=True, eq=False)
class LabelPlaces:
    """Where each sample's true class stands among its scores."""

    ahead: Tally  # the classes before it; of equal scores the later is first, as in scikit-learn
    score: FloatArray | None  # None where there is only one score a sample

    def accuracy(self, k: int, threshold: float | None = None) -> float:
        if threshold is None:
            return float((self.ahead < k).mean())
        if self.score is None:
            raise InputError("A top-k threshold needs one score column a class.")
        return float(((self.ahead < k) & (self.score > threshold)).mean())


def label_places(samples: Samples) -> LabelPlaces:
    samples.require_one_label("Top-k accuracy")
    scores, truth = samples.require_scores(), samples.truth
    if scores.ndim == 1:
        return LabelPlaces((truth != samples.predicted).astype(np.int64), None)
    own = np.take_along_axis(scores, truth[:, None].astype(np.intp), axis=1)
    columns = np.arange(scores.shape[1], dtype=np.int32)

    def ahead(span: tuple[int, int]) -> Tally:
        rows = slice(*span)
        tied = (scores[rows] == own[rows]) & (columns > truth[rows, None])
        return ((scores[rows] > own[rows]) | tied).sum(axis=1)

    spans = parallel.chunks(len(scores), max(1, _SCORES_PER_TASK // len(columns)))
    return LabelPlaces(np.concatenate(parallel.map_all(ahead, spans)), own[:, 0].astype(np.float64))
