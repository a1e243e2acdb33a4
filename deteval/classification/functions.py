"""Each metric as a plain function. Their arguments are those of `evaluate`.

`average` is "macro", "micro", "weighted" or "auto", which is the positive class's value if there
is a positive class, and otherwise the macro mean.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deteval._utils.params import check_count, check_number
from deteval.classification.comparison import CurveComparison, compare_curves
from deteval.classification.counts import (
    Counts,
    class_mean,
    count,
    f1_of_means,
    kappa_of,
    mean_rate,
    normalised,
    rate_of,
)
from deteval.classification.inputs import read_classes
from deteval.classification.ranked import (
    RocCurve,
    ScoreCurve,
    class_score_curve,
    label_places,
    map_curves,
    pooled_curve,
)
from deteval.classification.samples import Samples, class_index, join
from deteval.curves.single import PrecisionRecallCurve
from deteval.data.ids import Id
from deteval.errors import InputError
from deteval.findings import emit_warnings

Classes = Sequence[Id] | None


def confusion_matrix(
    labels: ArrayLike,
    predictions: ArrayLike,
    *,
    classes: Classes = None,
    normalise: str | None = None,
) -> NDArray[Any]:
    """Rows are truth. Counts, or shares of each "truth", each "prediction" or of "all".

    >>> confusion_matrix(["cat", "cat", "dog"], ["cat", "dog", "dog"]).tolist()
    [[1, 1], [0, 1]]
    """
    return normalised(join(labels, predictions, classes=classes).matrix(), normalise)


def confusion_counts(
    labels: ArrayLike, predictions: ArrayLike, *, classes: Classes = None
) -> Counts:
    """TP, FP, FN and TN of each class, with its precision, recall and other ratios."""
    return join(labels, predictions, classes=classes).counts


def accuracy(labels: ArrayLike, predictions: ArrayLike) -> float:
    """The share of samples that are right; if multi-label, right in every class."""
    return join(labels, predictions).accuracy


def precision(
    labels: ArrayLike,
    predictions: ArrayLike,
    *,
    average: str = "auto",
    positive: Id | None = None,
    classes: Classes = None,
) -> float:
    """TP / (TP + FP). In a mean, a class that is never predicted counts as 0."""
    return _rate(
        join(labels, predictions, classes=classes, positive=positive), "precision", average
    )


def recall(
    labels: ArrayLike,
    predictions: ArrayLike,
    *,
    average: str = "auto",
    positive: Id | None = None,
    classes: Classes = None,
) -> float:
    """TP / (TP + FN), also called sensitivity."""
    return _rate(join(labels, predictions, classes=classes, positive=positive), "recall", average)


def specificity(
    labels: ArrayLike,
    predictions: ArrayLike,
    *,
    average: str = "auto",
    positive: Id | None = None,
    classes: Classes = None,
) -> float:
    """TN / (TN + FP)."""
    return _rate(
        join(labels, predictions, classes=classes, positive=positive), "specificity", average
    )


def false_positive_rate(
    labels: ArrayLike,
    predictions: ArrayLike,
    *,
    average: str = "auto",
    positive: Id | None = None,
    classes: Classes = None,
) -> float:
    """FP / (TN + FP)."""
    return _rate(
        join(labels, predictions, classes=classes, positive=positive),
        "false_positive_rate",
        average,
    )


def miss_rate(
    labels: ArrayLike,
    predictions: ArrayLike,
    *,
    average: str = "auto",
    positive: Id | None = None,
    classes: Classes = None,
) -> float:
    """FN / (TP + FN)."""
    return _rate(
        join(labels, predictions, classes=classes, positive=positive), "miss_rate", average
    )


def f_beta(
    labels: ArrayLike,
    predictions: ArrayLike,
    beta: float = 1.0,
    *,
    average: str = "auto",
    positive: Id | None = None,
    classes: Classes = None,
) -> float:
    """F1 by default. A beta above 1 favours recall, and one below 1 favours precision."""
    samples = join(labels, predictions, classes=classes, positive=positive)
    return _rate(samples, "f_beta", average, beta)


def macro_f1(labels: ArrayLike, predictions: ArrayLike) -> float:
    """The mean of the classes' F1, as in scikit-learn."""
    return f_beta(labels, predictions, average="macro")


def macro_f1_of_means(labels: ArrayLike, predictions: ArrayLike) -> float:
    """The F1 of macro precision and macro recall. It is never less than :func:`macro_f1`."""
    return f1_of_means(confusion_counts(labels, predictions))


def kappa(
    labels: ArrayLike, predictions: ArrayLike, *, subset: Classes = None, classes: Classes = None
) -> float:
    """Cohen's kappa; with `subset`, of the samples whose label and prediction are both in it."""
    samples = join(labels, predictions, classes=classes)
    samples.require_one_label("Kappa")
    if subset is None:
        return kappa_of(samples.counts)
    chosen = [
        class_index(samples.classes, each, "subset") for each in read_classes(subset, "subset")
    ]
    kept = np.isin(samples.truth, chosen) & np.isin(samples.predicted, chosen)
    return kappa_of(count(samples.truth[kept], samples.predicted[kept], len(samples.classes)))


def top_k_accuracy(
    labels: ArrayLike,
    scores: ArrayLike,
    k: int = 1,
    *,
    threshold: float | None = None,
    classes: Classes = None,
) -> float:
    """The share of samples whose class is among their k best, and scores above `threshold`."""
    cut = None if threshold is None else check_number(threshold, "threshold")
    return label_places(join(labels, scores=scores, classes=classes)).accuracy(check_count(k), cut)


def score_curve(
    labels: ArrayLike, scores: ArrayLike, *, positive: Id | None = None, classes: Classes = None
) -> ScoreCurve:
    """The positive class against the rest, ranked once for any number of questions."""
    samples = join(labels, scores=scores, classes=classes, positive=positive)
    if (index := _positive(samples)) is None:
        raise InputError("A curve is of one class against the rest: name it with positive=.")
    return class_score_curve(samples, index)


def roc_curve(
    labels: ArrayLike, scores: ArrayLike, *, positive: Id | None = None, classes: Classes = None
) -> RocCurve:
    """One point for each distinct score, so that tied scores make a diagonal step."""
    return score_curve(labels, scores, positive=positive, classes=classes).roc


def precision_recall_curve(
    labels: ArrayLike, scores: ArrayLike, *, positive: Id | None = None, classes: Classes = None
) -> PrecisionRecallCurve:
    """One point for each distinct score, from the best down."""
    return score_curve(labels, scores, positive=positive, classes=classes).pr


def roc_auc(
    labels: ArrayLike,
    scores: ArrayLike,
    *,
    average: str = "auto",
    positive: Id | None = None,
    classes: Classes = None,
) -> float:
    """The area under the ROC curve, each class against the rest."""
    samples = join(labels, scores=scores, classes=classes, positive=positive)
    return _of_curves(samples, attrgetter("roc_auc"), average)


def average_precision(
    labels: ArrayLike,
    scores: ArrayLike,
    *,
    interpolation: str = "uninterpolated",
    average: str = "auto",
    positive: Id | None = None,
    classes: Classes = None,
) -> float:
    """AP or, as a macro mean, mAP. The default rule is scikit-learn's."""
    samples = join(labels, scores=scores, classes=classes, positive=positive)
    return _of_curves(samples, methodcaller("average_precision", interpolation), average)


def break_even(
    labels: ArrayLike,
    scores: ArrayLike,
    *,
    average: str = "auto",
    positive: Id | None = None,
    classes: Classes = None,
) -> float:
    """Precision, and recall, at the cut where the two are equal."""
    samples = join(labels, scores=scores, classes=classes, positive=positive)
    return _of_curves(samples, attrgetter("break_even"), average)


def precision_at_k(
    labels: ArrayLike,
    scores: ArrayLike,
    k: int,
    *,
    average: str = "auto",
    positive: Id | None = None,
    classes: Classes = None,
) -> float:
    """The share of the k best-scored samples that are positive."""
    samples = join(labels, scores=scores, classes=classes, positive=positive)
    return _of_curves(samples, methodcaller("precision_at", k), average)


def recall_at_k(
    labels: ArrayLike,
    scores: ArrayLike,
    k: int,
    *,
    average: str = "auto",
    positive: Id | None = None,
    classes: Classes = None,
) -> float:
    """The share of the positives that are among the k best-scored samples."""
    samples = join(labels, scores=scores, classes=classes, positive=positive)
    return _of_curves(samples, methodcaller("recall_at", k), average)


def sensitivity_at_specificity(
    labels: ArrayLike,
    scores: ArrayLike,
    specificity: float,
    *,
    average: str = "auto",
    positive: Id | None = None,
    classes: Classes = None,
) -> float:
    """The highest sensitivity of any cut with at least this specificity."""
    samples = join(labels, scores=scores, classes=classes, positive=positive)
    return _of_curves(samples, lambda curve: curve.at_specificity(specificity).sensitivity, average)


def specificity_at_sensitivity(
    labels: ArrayLike,
    scores: ArrayLike,
    sensitivity: float,
    *,
    average: str = "auto",
    positive: Id | None = None,
    classes: Classes = None,
) -> float:
    """The highest specificity of any cut with at least this sensitivity."""
    samples = join(labels, scores=scores, classes=classes, positive=positive)
    return _of_curves(samples, lambda curve: curve.at_sensitivity(sensitivity).specificity, average)


def compare(
    labels: ArrayLike,
    scores_a: ArrayLike,
    scores_b: ArrayLike,
    *,
    high: float = 0.9,
    positive: Id | None = None,
    classes: Classes = None,
) -> CurveComparison:
    """Whether one model's ROC and PR curves enclose the other's, or where they cross.

    The winner at high specificity has more area under its ROC curve where specificity is `high`
    or more; likewise for sensitivity.

    >>> compare([1, 1, 0, 0], [0.9, 0.8, 0.2, 0.1], [0.9, 0.2, 0.8, 0.1]).verdict
    'a_encloses_b'
    """
    a, b = (
        score_curve(labels, each, positive=positive, classes=classes)
        for each in (scores_a, scores_b)
    )
    return compare_curves(a, b, high)


def _positive(samples: Samples) -> int | None:
    emit_warnings([samples.guess] if samples.guess else [])
    return samples.positive


def _rate(samples: Samples, name: str, average: str, beta: float = 1.0) -> float:
    if average == "auto" and (index := _positive(samples)) is not None:
        return float(rate_of(samples.counts, name, beta)[index])
    return mean_rate(samples.counts, name, "macro" if average == "auto" else average, beta)


def _of_curves(samples: Samples, read: Callable[[ScoreCurve], float], average: str) -> float:
    if average == "auto" and (index := _positive(samples)) is not None:
        return read(class_score_curve(samples, index))
    if average == "micro":
        return read(pooled_curve(samples))
    values = np.array(map_curves(samples, read))
    return class_mean(values, samples.support, "macro" if average == "auto" else average)
