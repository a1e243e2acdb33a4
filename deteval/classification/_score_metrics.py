"""The metrics of a classifier's scores, each as a plain function.

The arguments mean the same as in `evaluate`, which computes all metrics in one call.
"""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter, methodcaller

import numpy as np
from numpy.typing import ArrayLike

from deteval._data import Id
from deteval._utils.choices import Interpolation
from deteval._utils.errors import Accept, Finding, InputError, emit_warnings, suggest
from deteval._utils.params import check_count, check_number
from deteval.classification._comparison import CurveComparison, compare_curves
from deteval.classification._counts import Average, class_mean
from deteval.classification._ranked import (
    RocCurve,
    ScoreCurve,
    class_score_curve,
    map_curves,
    pooled_curve,
    top_k_accuracies,
)
from deteval.classification._samples import Classes, Samples, check_positive, guess_positive, join
from deteval.curves._single import PrecisionRecallCurve


def top_k_accuracy(
    labels: ArrayLike,
    scores: ArrayLike,
    k: int = 1,
    *,
    threshold: float | None = None,
    positive: Id | None = None,
    classes: Classes = None,
    accept: Accept = None,
) -> float:
    """Compute the fraction of samples whose true class is among their k highest scores.

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot matrix. Multi-label data is refused.
    scores : array-like of shape (n_samples,) or (n_samples, n_classes)
        Higher means more likely. A single column belongs to the positive class.
    k : int, default 1
        How many classes to consider per sample. Of two classes with equal scores, the later one
        ranks first, as in scikit-learn.
    threshold : float, optional
        If given, the true class must also score strictly more than this. It needs one score
        column per class.
    positive : int or str, optional
        The class of a single score column, if it is not the larger number or a word such as "yes".
    classes : list of int or str, optional
        The classes, in the order of any columns. By default they are inferred from the data.
    accept : str or list of str, optional
        The codes of refusals to turn into warnings.

    Returns
    -------
    float
        From 0 to 1. Without `threshold`, it is 1 if there are at most k classes.

    Examples
    --------
    >>> top_k_accuracy([0, 2], [[0.3, 0.6, 0.1], [0.5, 0.4, 0.1]], k=2)
    0.5
    """
    threshold = None if threshold is None else check_number(threshold, "threshold")
    samples = join(labels, scores=scores, classes=classes, positive=positive)
    emit_warnings(check_positive(samples), accept=accept)
    if k == 1 and not samples.multi_label and not samples.has_predictions:
        problem = "Scores that are neither probabilities nor logits predict no class. "
        advice = suggest("For their accuracy, call evaluate with {}.", "threshold")
        emit_warnings([Finding("score-range", problem + advice)])
    (value,) = top_k_accuracies(samples, [check_count(k)], [threshold]).values()
    return value


def score_curve(
    labels: ArrayLike,
    scores: ArrayLike,
    *,
    positive: Id | None = None,
    classes: Classes = None,
    accept: Accept = None,
) -> ScoreCurve:
    """Rank the samples once, to compute any number of metrics of the positive class.

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot or multi-label matrix of 0 and 1.
    scores : array-like of shape (n_samples,) or (n_samples, n_classes)
        Higher means more likely. A single column belongs to the positive class.
    positive : int or str, optional
        The positive class. Of two classes, the default is the larger number or a word such as
        "yes". Otherwise it is required.
    classes : list of int or str, optional
        The classes, in the order of any columns. By default they are inferred from the data.
    accept : str or list of str, optional
        The codes of refusals to turn into warnings.

    Returns
    -------
    ScoreCurve
        The ROC and precision-recall curves of the positive class against the rest.

    Examples
    --------
    >>> curve = score_curve([1, 0, 1, 0], [0.9, 0.8, 0.7, 0.1])
    >>> curve.roc_auc, curve.at_sensitivity(1.0).threshold
    (0.75, 0.7)
    """
    samples = guess_positive(join(labels, scores=scores, classes=classes, positive=positive))
    emit_warnings(check_positive(samples), accept=accept)
    if (index := samples.positive) is None:
        raise InputError(
            suggest("A curve is of one class against the rest: name it with {}.", "positive")
        )
    return class_score_curve(samples, index)


def roc_curve(
    labels: ArrayLike,
    scores: ArrayLike,
    *,
    positive: Id | None = None,
    classes: Classes = None,
    accept: Accept = None,
) -> RocCurve:
    """Compute the ROC curve of the positive class against the rest.

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot or multi-label matrix of 0 and 1.
    scores : array-like of shape (n_samples,) or (n_samples, n_classes)
        Higher means more likely. A single column belongs to the positive class.
    positive : int or str, optional
        The positive class. Of two classes, the default is the larger number or a word such as
        "yes". Otherwise it is required.
    classes : list of int or str, optional
        The classes, in the order of any columns. By default they are inferred from the data.
    accept : str or list of str, optional
        The codes of refusals to turn into warnings.

    Returns
    -------
    RocCurve
        A named tuple of `false_positive_rate`, `true_positive_rate` and `thresholds`. After (0, 0)
        there is one point per distinct score, so tied scores make a diagonal step.
    """
    return score_curve(labels, scores, positive=positive, classes=classes, accept=accept).roc


def precision_recall_curve(
    labels: ArrayLike,
    scores: ArrayLike,
    *,
    positive: Id | None = None,
    classes: Classes = None,
    accept: Accept = None,
) -> PrecisionRecallCurve:
    """Compute the precision-recall curve of the positive class against the rest.

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot or multi-label matrix of 0 and 1.
    scores : array-like of shape (n_samples,) or (n_samples, n_classes)
        Higher means more likely. A single column belongs to the positive class.
    positive : int or str, optional
        The positive class. Of two classes, the default is the larger number or a word such as
        "yes". Otherwise it is required.
    classes : list of int or str, optional
        The classes, in the order of any columns. By default they are inferred from the data.
    accept : str or list of str, optional
        The codes of refusals to turn into warnings.

    Returns
    -------
    PrecisionRecallCurve
        One point per distinct score, from the highest score down.
    """
    return score_curve(labels, scores, positive=positive, classes=classes, accept=accept).pr


def roc_auc(
    labels: ArrayLike,
    scores: ArrayLike,
    *,
    average: Average = "auto",
    positive: Id | None = None,
    classes: Classes = None,
    accept: Accept = None,
) -> float:
    """Compute the area under the ROC curve, taking each class against the rest.

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot or multi-label matrix of 0 and 1.
    scores : array-like of shape (n_samples,) or (n_samples, n_classes)
        Higher means more likely. A single column belongs to the positive class.
    average : {"auto", "macro", "micro", "weighted"}, default "auto"
        "auto" reports the positive class if there is one, and is otherwise "macro", the mean over
        the classes in `labels`. "weighted" weights them by size, and "micro" pools their scores.
    positive : int or str, optional
        The positive class. Of two classes, the default is the larger number or a word such as
        "yes". Otherwise there is none by default, and a single score column needs one.
    classes : list of int or str, optional
        The classes, in the order of any columns. By default they are inferred from the data.
    accept : str or list of str, optional
        The codes of refusals to turn into warnings.

    Returns
    -------
    float
        NaN for a class unless it has both positive and negative samples.

    Examples
    --------
    >>> roc_auc([1, 0, 1, 0], [0.9, 0.8, 0.7, 0.1])
    0.75
    """
    samples = join(labels, scores=scores, classes=classes, positive=positive)
    return _of_curves(samples, attrgetter("roc_auc"), average, accept)


def average_precision(
    labels: ArrayLike,
    scores: ArrayLike,
    *,
    interpolation: Interpolation = "uninterpolated",
    average: Average = "auto",
    positive: Id | None = None,
    classes: Classes = None,
    accept: Accept = None,
) -> float:
    """Compute average precision (AP), whose macro mean over classes is mAP.

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot or multi-label matrix of 0 and 1.
    scores : array-like of shape (n_samples,) or (n_samples, n_classes)
        Higher means more likely. A single column belongs to the positive class.
    interpolation : {"coco101", "voc11", "all_points", "uninterpolated", "trapezoid101", \
            "trapezoid101_to_one"}, default "uninterpolated"
        The default is scikit-learn's sum, in which equal scores form one step. Under the other
        rules (see `deteval.curves.average_precision`), they keep their input order.
    average : {"auto", "macro", "micro", "weighted"}, default "auto"
        "auto" reports the positive class if there is one, and is otherwise "macro", the mean over
        the classes in `labels`. "weighted" weights them by size, and "micro" pools their scores.
    positive : int or str, optional
        The positive class. Of two classes, the default is the larger number or a word such as
        "yes". Otherwise there is none by default, and a single score column needs one.
    classes : list of int or str, optional
        The classes, in the order of any columns. By default they are inferred from the data.
    accept : str or list of str, optional
        The codes of refusals to turn into warnings.

    Returns
    -------
    float
        NaN for a class that does not occur in `labels`.

    Examples
    --------
    >>> round(average_precision([1, 0, 1, 0], [0.9, 0.8, 0.7, 0.1]), 4)
    0.8333
    """
    samples = join(labels, scores=scores, classes=classes, positive=positive)
    return _of_curves(samples, methodcaller("average_precision", interpolation), average, accept)


def break_even(
    labels: ArrayLike,
    scores: ArrayLike,
    *,
    average: Average = "auto",
    positive: Id | None = None,
    classes: Classes = None,
    accept: Accept = None,
) -> float:
    """Compute the break-even point, where precision equals recall.

    That is the precision among the n highest-scoring samples, where n is the number of positives.

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot or multi-label matrix of 0 and 1.
    scores : array-like of shape (n_samples,) or (n_samples, n_classes)
        Higher means more likely. A single column belongs to the positive class.
    average : {"auto", "macro", "micro", "weighted"}, default "auto"
        "auto" reports the positive class if there is one, and is otherwise "macro", the mean over
        the classes in `labels`. "weighted" weights them by size, and "micro" pools their scores.
    positive : int or str, optional
        The positive class. Of two classes, the default is the larger number or a word such as
        "yes". Otherwise there is none by default, and a single score column needs one.
    classes : list of int or str, optional
        The classes, in the order of any columns. By default they are inferred from the data.
    accept : str or list of str, optional
        The codes of refusals to turn into warnings.

    Returns
    -------
    float
        NaN for a class that does not occur in `labels`.
    """
    samples = join(labels, scores=scores, classes=classes, positive=positive)
    return _of_curves(samples, attrgetter("break_even"), average, accept)


def precision_at_k(
    labels: ArrayLike,
    scores: ArrayLike,
    k: int,
    *,
    average: Average = "auto",
    positive: Id | None = None,
    classes: Classes = None,
    accept: Accept = None,
) -> float:
    """Compute the precision among the k highest-scoring samples.

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot or multi-label matrix of 0 and 1.
    scores : array-like of shape (n_samples,) or (n_samples, n_classes)
        Higher means more likely. A single column belongs to the positive class.
    k : int
        How many samples to keep, 1 or more. If k splits a group of equal scores, the group's
        positives count in proportion to the part that is kept.
    average : {"auto", "macro", "micro", "weighted"}, default "auto"
        "auto" reports the positive class if there is one, and is otherwise "macro", the mean over
        the classes in `labels`. "weighted" weights them by size, and "micro" pools their scores.
    positive : int or str, optional
        The positive class. Of two classes, the default is the larger number or a word such as
        "yes". Otherwise there is none by default, and a single score column needs one.
    classes : list of int or str, optional
        The classes, in the order of any columns. By default they are inferred from the data.
    accept : str or list of str, optional
        The codes of refusals to turn into warnings.

    Returns
    -------
    float
        The fraction of those samples that are positive; of all samples if there are fewer than k.
    """
    samples = join(labels, scores=scores, classes=classes, positive=positive)
    return _of_curves(samples, methodcaller("precision_at", k), average, accept)


def recall_at_k(
    labels: ArrayLike,
    scores: ArrayLike,
    k: int,
    *,
    average: Average = "auto",
    positive: Id | None = None,
    classes: Classes = None,
    accept: Accept = None,
) -> float:
    """Compute the fraction of the positives that are among the k highest-scoring samples.

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot or multi-label matrix of 0 and 1.
    scores : array-like of shape (n_samples,) or (n_samples, n_classes)
        Higher means more likely. A single column belongs to the positive class.
    k : int
        How many samples to keep, 1 or more. If k splits a group of equal scores, the group's
        positives count in proportion to the part that is kept.
    average : {"auto", "macro", "micro", "weighted"}, default "auto"
        "auto" reports the positive class if there is one, and is otherwise "macro", the mean over
        the classes in `labels`. "weighted" weights them by size, and "micro" pools their scores.
    positive : int or str, optional
        The positive class. Of two classes, the default is the larger number or a word such as
        "yes". Otherwise there is none by default, and a single score column needs one.
    classes : list of int or str, optional
        The classes, in the order of any columns. By default they are inferred from the data.
    accept : str or list of str, optional
        The codes of refusals to turn into warnings.

    Returns
    -------
    float
        NaN for a class that does not occur in `labels`.
    """
    samples = join(labels, scores=scores, classes=classes, positive=positive)
    return _of_curves(samples, methodcaller("recall_at", k), average, accept)


def sensitivity_at_specificity(
    labels: ArrayLike,
    scores: ArrayLike,
    specificity: float,
    *,
    average: Average = "auto",
    positive: Id | None = None,
    classes: Classes = None,
    accept: Accept = None,
) -> float:
    """Find the highest sensitivity of any threshold that has at least this specificity.

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot or multi-label matrix of 0 and 1.
    scores : array-like of shape (n_samples,) or (n_samples, n_classes)
        Higher means more likely. A single column belongs to the positive class.
    specificity : float
        The minimum specificity, from 0 to 1. Nothing is interpolated between thresholds.
    average : {"auto", "macro", "micro", "weighted"}, default "auto"
        "auto" reports the positive class if there is one, and is otherwise "macro", the mean over
        the classes in `labels`. "weighted" weights them by size, and "micro" pools their scores.
    positive : int or str, optional
        The positive class. Of two classes, the default is the larger number or a word such as
        "yes". Otherwise there is none by default, and a single score column needs one.
    classes : list of int or str, optional
        The classes, in the order of any columns. By default they are inferred from the data.
    accept : str or list of str, optional
        The codes of refusals to turn into warnings.

    Returns
    -------
    float
        NaN for a class unless it has both positive and negative samples.
    """
    samples = join(labels, scores=scores, classes=classes, positive=positive)
    return _of_curves(
        samples, lambda curve: curve.at_specificity(specificity).sensitivity, average, accept
    )


def specificity_at_sensitivity(
    labels: ArrayLike,
    scores: ArrayLike,
    sensitivity: float,
    *,
    average: Average = "auto",
    positive: Id | None = None,
    classes: Classes = None,
    accept: Accept = None,
) -> float:
    """Find the highest specificity of any threshold that has at least this sensitivity.

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot or multi-label matrix of 0 and 1.
    scores : array-like of shape (n_samples,) or (n_samples, n_classes)
        Higher means more likely. A single column belongs to the positive class.
    sensitivity : float
        The minimum sensitivity, from 0 to 1. Nothing is interpolated between thresholds.
    average : {"auto", "macro", "micro", "weighted"}, default "auto"
        "auto" reports the positive class if there is one, and is otherwise "macro", the mean over
        the classes in `labels`. "weighted" weights them by size, and "micro" pools their scores.
    positive : int or str, optional
        The positive class. Of two classes, the default is the larger number or a word such as
        "yes". Otherwise there is none by default, and a single score column needs one.
    classes : list of int or str, optional
        The classes, in the order of any columns. By default they are inferred from the data.
    accept : str or list of str, optional
        The codes of refusals to turn into warnings.

    Returns
    -------
    float
        NaN for a class unless it has both positive and negative samples.
    """
    samples = join(labels, scores=scores, classes=classes, positive=positive)
    return _of_curves(
        samples, lambda curve: curve.at_sensitivity(sensitivity).specificity, average, accept
    )


def compare(
    labels: ArrayLike,
    scores_a: ArrayLike,
    scores_b: ArrayLike,
    *,
    high: float = 0.9,
    positive: Id | None = None,
    classes: Classes = None,
    accept: Accept = None,
) -> CurveComparison:
    """Find whether one model's ROC and PR curves enclose another's, or where they cross.

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot or multi-label matrix of 0 and 1.
    scores_a, scores_b : array-like of shape (n_samples,) or (n_samples, n_classes)
        The scores of the two models. A single column belongs to the positive class.
    high : float, default 0.9
        The winner at high specificity has the larger area under its ROC curve where specificity
        is at least this. The same holds for sensitivity.
    positive : int or str, optional
        The positive class. Of two classes, the default is the larger number or a word such as
        "yes". Otherwise it is required.
    classes : list of int or str, optional
        The classes, in the order of any columns. By default they are inferred from the data.
    accept : str or list of str, optional
        The codes of refusals to turn into warnings.

    Returns
    -------
    CurveComparison
        The verdict, the crossings and the winner at each end of the curve.

    Raises
    ------
    InputError
        Unless there are both positive and negative samples.

    Examples
    --------
    >>> compare([1, 1, 0, 0], [0.9, 0.8, 0.2, 0.1], [0.9, 0.2, 0.8, 0.1]).verdict
    'a_encloses_b'
    """
    a = score_curve(labels, scores_a, positive=positive, classes=classes, accept=accept)
    b = score_curve(labels, scores_b, positive=positive, classes=classes, accept=accept)
    return compare_curves(a, b, high)


def _of_curves(
    samples: Samples, metric: Callable[[ScoreCurve], float], average: str, accept: Accept
) -> float:
    """Compute a metric of a curve for the positive class, or average it over the classes."""
    emit_warnings(check_positive(samples), accept=accept)
    if average == "auto" and (index := samples.positive) is not None:
        return metric(class_score_curve(samples, index))
    if average == "micro":
        return metric(pooled_curve(samples))
    values = np.array(map_curves(samples, metric))
    return class_mean(values, samples.support, "macro" if average == "auto" else average)
