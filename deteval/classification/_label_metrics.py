"""The metrics of predicted labels, each as a plain function.

The arguments mean the same as in `evaluate`, which computes all metrics in one call.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deteval._data import Id
from deteval.classification._counts import (
    Average,
    Counts,
    Normalise,
    count,
    f1_of_means,
    kappa_of,
    mean_rate,
    normalised,
    rate_of,
)
from deteval.classification._inputs import read_classes
from deteval.classification._samples import Classes, Samples, class_index, join


def confusion_matrix(
    labels: ArrayLike,
    predictions: ArrayLike,
    *,
    classes: Classes = None,
    normalise: Normalise | None = None,
) -> NDArray[Any]:
    """Count the samples of each true class by their predicted class.

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot matrix. Multi-label data is refused.
    predictions : array-like of shape (n_samples,) or (n_samples, n_classes)
        The predicted classes, in either form that `labels` takes.
    classes : list of int or str, optional
        The classes, in the order of any columns. By default they are inferred from the data.
    normalise : {"truth", "prediction", "all"}, optional
        Divide by the sum of each row, of each column or of the whole matrix. A sum of 0 gives
        NaN. By default, the counts are returned.

    Returns
    -------
    ndarray of shape (n_classes, n_classes)
        Rows are the true classes and columns are the predicted classes.

    Raises
    ------
    InputError
        For multi-label data, and for more than 5,000 classes.

    Examples
    --------
    >>> confusion_matrix(["cat", "cat", "dog"], ["cat", "dog", "dog"]).tolist()
    [[1, 1], [0, 1]]
    """
    return normalised(join(labels, predictions, classes=classes).confusion_matrix(), normalise)


def confusion_counts(
    labels: ArrayLike, predictions: ArrayLike, *, classes: Classes = None
) -> Counts:
    """Count TP, FP, FN and TN for each class against the rest.

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot or multi-label matrix of 0 and 1.
    predictions : array-like of shape (n_samples,) or (n_samples, n_classes)
        The predicted classes, in either form that `labels` takes.
    classes : list of int or str, optional
        The classes, in the order of any columns. By default they are inferred from the data.

    Returns
    -------
    Counts
        The four counts per class, with precision, recall and the other ratios as properties.

    Examples
    --------
    >>> confusion_counts(["cat", "cat", "dog"], ["cat", "dog", "dog"]).fp.tolist()
    [0, 1]
    """
    return join(labels, predictions, classes=classes).counts


def accuracy(labels: ArrayLike, predictions: ArrayLike) -> float:
    """Compute the fraction of samples that are predicted correctly.

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot or multi-label matrix of 0 and 1.
    predictions : array-like of shape (n_samples,) or (n_samples, n_classes)
        The predicted classes, in either form that `labels` takes.

    Returns
    -------
    float
        From 0 to 1. A multi-label sample is correct only if it is correct for every class.
    """
    return join(labels, predictions).accuracy


def precision(
    labels: ArrayLike,
    predictions: ArrayLike,
    *,
    average: Average = "auto",
    positive: Id | None = None,
    classes: Classes = None,
) -> float:
    """Compute precision, TP / (TP + FP).

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot or multi-label matrix of 0 and 1.
    predictions : array-like of shape (n_samples,) or (n_samples, n_classes)
        The predicted classes, in either form that `labels` takes.
    average : {"auto", "macro", "micro", "weighted"}, default "auto"
        "auto" reports the positive class if there is one, and is otherwise "macro", the mean over
        the classes in `labels`. "weighted" weights them by size, and "micro" pools their counts.
    positive : int or str, optional
        The positive class. Of two classes, the default is the larger number or a word such as
        "yes". Otherwise there is none by default.
    classes : list of int or str, optional
        The classes, in the order of any columns. By default they are inferred from the data.

    Returns
    -------
    float
        NaN if the positive class is never predicted. In a mean, such a class counts as 0.

    Examples
    --------
    >>> precision([1, 1, 0, 0], [1, 1, 1, 1])
    0.5
    """
    samples = join(labels, predictions, classes=classes, positive=positive)
    return _rate(samples, "precision", average)


def recall(
    labels: ArrayLike,
    predictions: ArrayLike,
    *,
    average: Average = "auto",
    positive: Id | None = None,
    classes: Classes = None,
) -> float:
    """Compute recall, TP / (TP + FN), also called sensitivity.

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot or multi-label matrix of 0 and 1.
    predictions : array-like of shape (n_samples,) or (n_samples, n_classes)
        The predicted classes, in either form that `labels` takes.
    average : {"auto", "macro", "micro", "weighted"}, default "auto"
        "auto" reports the positive class if there is one, and is otherwise "macro", the mean over
        the classes in `labels`. "weighted" weights them by size, and "micro" pools their counts.
    positive : int or str, optional
        The positive class. Of two classes, the default is the larger number or a word such as
        "yes". Otherwise there is none by default.
    classes : list of int or str, optional
        The classes, in the order of any columns. By default they are inferred from the data.

    Returns
    -------
    float
        NaN for a class that does not occur in `labels`.

    Examples
    --------
    >>> recall(["cat", "cat", "dog", "fox"], ["cat", "dog", "dog", "fox"], average="weighted")
    0.75
    """
    samples = join(labels, predictions, classes=classes, positive=positive)
    return _rate(samples, "recall", average)


def specificity(
    labels: ArrayLike,
    predictions: ArrayLike,
    *,
    average: Average = "auto",
    positive: Id | None = None,
    classes: Classes = None,
) -> float:
    """Compute specificity, TN / (TN + FP).

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot or multi-label matrix of 0 and 1.
    predictions : array-like of shape (n_samples,) or (n_samples, n_classes)
        The predicted classes, in either form that `labels` takes.
    average : {"auto", "macro", "micro", "weighted"}, default "auto"
        "auto" reports the positive class if there is one, and is otherwise "macro", the mean over
        the classes in `labels`. "weighted" weights them by size, and "micro" pools their counts.
    positive : int or str, optional
        The positive class. Of two classes, the default is the larger number or a word such as
        "yes". Otherwise there is none by default.
    classes : list of int or str, optional
        The classes, in the order of any columns. By default they are inferred from the data.

    Returns
    -------
    float
        NaN for a class to which every sample belongs.
    """
    samples = join(labels, predictions, classes=classes, positive=positive)
    return _rate(samples, "specificity", average)


def false_positive_rate(
    labels: ArrayLike,
    predictions: ArrayLike,
    *,
    average: Average = "auto",
    positive: Id | None = None,
    classes: Classes = None,
) -> float:
    """Compute the false positive rate, FP / (TN + FP), which is 1 - specificity.

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot or multi-label matrix of 0 and 1.
    predictions : array-like of shape (n_samples,) or (n_samples, n_classes)
        The predicted classes, in either form that `labels` takes.
    average : {"auto", "macro", "micro", "weighted"}, default "auto"
        "auto" reports the positive class if there is one, and is otherwise "macro", the mean over
        the classes in `labels`. "weighted" weights them by size, and "micro" pools their counts.
    positive : int or str, optional
        The positive class. Of two classes, the default is the larger number or a word such as
        "yes". Otherwise there is none by default.
    classes : list of int or str, optional
        The classes, in the order of any columns. By default they are inferred from the data.

    Returns
    -------
    float
        NaN for a class to which every sample belongs.
    """
    samples = join(labels, predictions, classes=classes, positive=positive)
    return _rate(samples, "false_positive_rate", average)


def miss_rate(
    labels: ArrayLike,
    predictions: ArrayLike,
    *,
    average: Average = "auto",
    positive: Id | None = None,
    classes: Classes = None,
) -> float:
    """Compute the miss rate, FN / (TP + FN), which is 1 - recall.

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot or multi-label matrix of 0 and 1.
    predictions : array-like of shape (n_samples,) or (n_samples, n_classes)
        The predicted classes, in either form that `labels` takes.
    average : {"auto", "macro", "micro", "weighted"}, default "auto"
        "auto" reports the positive class if there is one, and is otherwise "macro", the mean over
        the classes in `labels`. "weighted" weights them by size, and "micro" pools their counts.
    positive : int or str, optional
        The positive class. Of two classes, the default is the larger number or a word such as
        "yes". Otherwise there is none by default.
    classes : list of int or str, optional
        The classes, in the order of any columns. By default they are inferred from the data.

    Returns
    -------
    float
        NaN for a class that does not occur in `labels`.
    """
    samples = join(labels, predictions, classes=classes, positive=positive)
    return _rate(samples, "miss_rate", average)


def f_beta(
    labels: ArrayLike,
    predictions: ArrayLike,
    beta: float = 1.0,
    *,
    average: Average = "auto",
    positive: Id | None = None,
    classes: Classes = None,
) -> float:
    """Compute F-beta, the weighted harmonic mean of precision and recall; F1 by default.

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot or multi-label matrix of 0 and 1.
    predictions : array-like of shape (n_samples,) or (n_samples, n_classes)
        The predicted classes, in either form that `labels` takes.
    beta : float, default 1.0
        0 or more. Values above 1 favour recall, and values below 1 favour precision.
    average : {"auto", "macro", "micro", "weighted"}, default "auto"
        "auto" reports the positive class if there is one, and is otherwise "macro", the mean over
        the classes in `labels`. "weighted" weights them by size, and "micro" pools their counts.
    positive : int or str, optional
        The positive class. Of two classes, the default is the larger number or a word such as
        "yes". Otherwise there is none by default.
    classes : list of int or str, optional
        The classes, in the order of any columns. By default they are inferred from the data.

    Returns
    -------
    float
        NaN if the positive class is in neither `labels` nor `predictions`.
    """
    samples = join(labels, predictions, classes=classes, positive=positive)
    return _rate(samples, "f_beta", average, beta)


def macro_f1(labels: ArrayLike, predictions: ArrayLike) -> float:
    """Compute the mean of the F1 scores of the classes.

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot or multi-label matrix of 0 and 1.
    predictions : array-like of shape (n_samples,) or (n_samples, n_classes)
        The predicted classes, in either form that `labels` takes.

    Returns
    -------
    float
        scikit-learn's macro F1, except that classes absent from `labels` are left out.
    """
    return f_beta(labels, predictions, average="macro")


def macro_f1_of_means(labels: ArrayLike, predictions: ArrayLike) -> float:
    """Compute the harmonic mean of macro precision and macro recall.

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot or multi-label matrix of 0 and 1.
    predictions : array-like of shape (n_samples,) or (n_samples, n_classes)
        The predicted classes, in either form that `labels` takes.

    Returns
    -------
    float
        From 0 to 1. It is never less than `macro_f1`.
    """
    return f1_of_means(confusion_counts(labels, predictions))


def kappa(
    labels: ArrayLike, predictions: ArrayLike, *, subset: Classes = None, classes: Classes = None
) -> float:
    """Compute Cohen's kappa, the agreement of predictions and labels beyond chance.

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true classes, as integers or text, or as a one-hot matrix. Multi-label data is refused.
    predictions : array-like of shape (n_samples,) or (n_samples, n_classes)
        The predicted classes, in either form that `labels` takes.
    subset : list of int or str, optional
        Use only the samples whose label and prediction are both among these classes.
    classes : list of int or str, optional
        The classes, in the order of any columns. By default they are inferred from the data.

    Returns
    -------
    float
        1 for perfect agreement and 0 for chance. NaN if chance alone would always agree.
    """
    samples = join(labels, predictions, classes=classes)
    samples.require_one_label("Kappa")
    if subset is None:
        return kappa_of(samples.counts)
    subset = read_classes(subset, "subset")
    chosen = [class_index(samples.classes, label, "subset") for label in subset]
    kept = np.isin(samples.truth, chosen) & np.isin(samples.predicted, chosen)
    return kappa_of(count(samples.truth[kept], samples.predicted[kept], len(samples.classes)))


def _rate(samples: Samples, name: str, average: str, beta: float = 1.0) -> float:
    """Compute a ratio of `Counts` for the positive class, or average it over the classes."""
    if average == "auto" and samples.positive is not None:
        return float(rate_of(samples.counts, name, beta)[samples.positive])
    return mean_rate(samples.counts, name, "macro" if average == "auto" else average, beta)
