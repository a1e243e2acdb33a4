"""The precision-recall curve and AP of a single class, from plain arrays."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from deteval._data.outcomes import Outcomes
from deteval._data.ranking import rank
from deteval._utils.arrays import BoolArray, FloatArray, as_booleans, as_floats, check_column
from deteval._utils.choices import Interpolation
from deteval._utils.errors import InputError, short_repr
from deteval.curves._interpolation import average_precisions, precisions, raise_to_envelope
from deteval.curves._points import Curves


@dataclass(frozen=True, eq=False)
class PrecisionRecallCurve:
    """The points of one class's precision-recall curve, from the highest score down.

    Attributes
    ----------
    scores : ndarray of shape (n_points,)
        The score at each point, in descending order.
    tp, fp : ndarray of shape (n_points,)
        The cumulative numbers of true positives and of false positives.
    n_objects : float
        The number of ground-truth objects, which is the denominator of recall.
    """

    scores: FloatArray
    tp: FloatArray
    fp: FloatArray
    n_objects: float

    def __post_init__(self) -> None:
        for name in ("scores", "tp", "fp"):  # the compiled code assumes equal lengths
            object.__setattr__(self, name, as_floats(getattr(self, name), name))
            check_column(getattr(self, name), name, self.scores.size)

    @property
    def precision(self) -> FloatArray:
        """TP / (TP + FP) at each point, without interpolation."""
        return precisions(self.tp, self.fp)

    @property
    def recall(self) -> FloatArray:
        """TP / `n_objects` at each point; NaN without ground truth."""
        return self.tp / (self.n_objects or np.nan)

    @property
    def envelope(self) -> FloatArray:
        """The highest precision at each point or any later one."""
        return raise_to_envelope(self.precision)

    def merge_ties(self) -> PrecisionRecallCurve:
        """Merge the points that have equal scores.

        Returns
        -------
        PrecisionRecallCurve
            One point per distinct score, which counted everything with that score or a higher one.
        """
        last = np.ones(len(self.scores), bool)
        np.not_equal(self.scores[1:], self.scores[:-1], out=last[:-1])
        return PrecisionRecallCurve(self.scores[last], self.tp[last], self.fp[last], self.n_objects)

    def average_precision(self, interpolation: Interpolation = "coco101") -> float:
        """Summarise the curve as a number in [0, 1].

        Parameters
        ----------
        interpolation : {"coco101", "voc11", "all_points", "uninterpolated", "trapezoid101", \
                "trapezoid101_to_one"}, default "coco101"
            How the curve is sampled; see `deteval.curves.average_precision`.

        Returns
        -------
        float
            NaN without ground truth; 0.0 with ground truth but no true positives.
        """
        rises = np.flatnonzero(np.diff(self.tp, prepend=0.0)).astype(np.int32)
        curves = Curves(
            starts=np.array([0, len(rises)]),
            tp=self.tp[rises],
            fp=self.fp[rises],
            position=rises,
            n_objects=np.array([self.n_objects], np.float64),
            final_fp=np.array([self.fp.max(initial=0.0)]),
        )
        return float(average_precisions(curves, interpolation)[0])


def ranked_curve(
    scores: FloatArray, gain: FloatArray | BoolArray, n_objects: float
) -> PrecisionRecallCurve:
    """Build the curve of detections that are already sorted by descending score.

    `gain` is what each detection adds to TP. A gain of 0 marks a false positive.
    """
    tp, fp = np.cumsum(gain, dtype=np.float64), np.cumsum(gain == 0, dtype=np.float64)
    return PrecisionRecallCurve(scores, tp, fp, n_objects)


def class_curve(outcomes: Outcomes, label: int, threshold: int, area: int) -> PrecisionRecallCurve:
    """The curve of one class without its ignored detections. All three integers are indices."""
    start, stop = outcomes.starts[label : label + 2]
    pairs = slice(*np.searchsorted(outcomes.position, np.array([start, stop], np.int32)))
    position = outcomes.position[pairs] - start
    is_tp = outcomes.flags(outcomes.true_positive[..., pairs], area, threshold)
    gain = np.zeros(stop - start)
    gain[position[is_tp]] = 1.0 if outcomes.credit is None else outcomes.credit[pairs][is_tp]
    counted = ~outcomes.ignore_if_unmatched[area, start:stop]
    counted[position[outcomes.flags(outcomes.matched[..., pairs], area, threshold)]] = False
    counted[position[is_tp]] = True
    n_objects = float(outcomes.n_objects[area, label])
    return ranked_curve(outcomes.score[start:stop][counted], gain[counted], n_objects)


def precision_recall_curve(
    scores: ArrayLike, is_match: ArrayLike, n_ground_truth: int
) -> PrecisionRecallCurve:
    """Compute the precision-recall curve of one class from its matched detections.

    Parameters
    ----------
    scores : array-like of shape (n_detections,)
        The confidence of each detection. Equal scores keep their input order.
    is_match : array-like of bool, shape (n_detections,)
        True for a true positive and False for a false positive. Leave ignored detections out.
    n_ground_truth : int
        The number of ground-truth objects, including those that were missed.

    Returns
    -------
    PrecisionRecallCurve
        One point per detection, from the highest score down.

    Raises
    ------
    InputError
        If the lengths differ, a score is NaN, or there are more matches than objects.

    Examples
    --------
    >>> curve = precision_recall_curve([0.9, 0.8, 0.7], [True, False, True], 4)
    >>> curve.recall, curve.precision.round(2), curve.envelope.round(2)
    (array([0.25, 0.25, 0.5 ]), array([1.  , 0.5 , 0.67]), array([1.  , 0.67, 0.67]))
    """
    values, matched = as_floats(scores, "scores"), as_booleans(is_match, "is_match")
    check_column(values, "scores", values.size)
    check_column(matched, "is_match", len(values))
    if np.isnan(values).any():
        raise InputError(f"scores[{np.isnan(values).argmax()}] is NaN, which has no rank.")
    if not isinstance(n_ground_truth, Real) or not n_ground_truth >= matched.sum():
        raise InputError(
            f"n_ground_truth must be at least the number of matches, {matched.sum()}: "
            f"got {short_repr(n_ground_truth)}."
        )
    order = rank(values).rows
    return ranked_curve(values[order], matched[order], float(n_ground_truth))


def envelope(precision: ArrayLike) -> FloatArray:
    """Replace each precision by the highest at that point or any later one.

    Parameters
    ----------
    precision : array-like of shape (n_points,)
        Precisions in order of rising recall. The input is not modified.

    Returns
    -------
    ndarray of shape (n_points,)
        The interpolated precision, which never increases.

    Examples
    --------
    >>> envelope([1.0, 0.5, 0.6, 0.4])
    array([1. , 0.6, 0.6, 0.4])
    """
    values = as_floats(precision, "precision")
    check_column(values, "precision", values.size)
    return raise_to_envelope(values.copy())


def average_precision(
    scores: ArrayLike,
    is_match: ArrayLike,
    n_ground_truth: int,
    *,
    interpolation: Interpolation = "coco101",
) -> float:
    """Summarise one class's precision-recall curve as a number in [0, 1].

    Parameters
    ----------
    scores : array-like of shape (n_detections,)
        The confidence of each detection. Equal scores keep their input order.
    is_match : array-like of bool, shape (n_detections,)
        True for a true positive and False for a false positive. Leave ignored detections out.
    n_ground_truth : int
        The number of ground-truth objects, including those that were missed.
    interpolation : {"coco101", "voc11", "all_points", "uninterpolated", "trapezoid101", \
            "trapezoid101_to_one"}, default "coco101"
        "coco101" and "voc11" average the envelope at 101 and 11 recalls, and "all_points" is
        the exact area under it. "uninterpolated" is scikit-learn's sum, and the trapezoid rules
        are Ultralytics' (see docs/metrics.md). Values from different rules are not comparable.

    Returns
    -------
    float
        NaN without ground truth; 0.0 with ground truth but no detections.

    Raises
    ------
    InputError
        If the lengths differ, a score is NaN, or there are more matches than objects.

    Examples
    --------
    >>> round(average_precision([0.9, 0.8, 0.7], [True, False, True], 4), 4)
    0.4224
    """
    return precision_recall_curve(scores, is_match, n_ground_truth).average_precision(interpolation)
