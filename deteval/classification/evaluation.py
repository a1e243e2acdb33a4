"""The whole report in one call."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deteval._utils import parallel
from deteval._utils.arrays import FloatArray
from deteval._utils.params import check_counts, check_fraction, check_numbers
from deteval.classification.counts import class_mean, f1_of_means, kappa_of, mean_rate, rate_of
from deteval.classification.diagnostics import findings_of, notes_of
from deteval.classification.ranked import ScoreCurve, label_places, map_curves
from deteval.classification.result import ClassificationResult
from deteval.classification.samples import Samples, join
from deteval.data.ids import Id
from deteval.findings import emit_warnings
from deteval.protocols import Protocol

Numbers = float | Sequence[float]
Readers = dict[str, Callable[[ScoreCurve], float]]

RATES = ("precision", "recall", "specificity", "false_positive_rate", "miss_rate")


def evaluate(
    labels: ArrayLike,
    predictions: ArrayLike | None = None,
    scores: ArrayLike | None = None,
    top_k: int | Sequence[int] = (1, 5),
    *,
    classes: Sequence[Id] | None = None,
    positive: Id | None = None,
    threshold: float | None = None,
    multi_label: bool = False,
    softmax: bool = False,
    beta: Numbers = (),
    top_k_thresholds: Numbers = (),
    at_k: int | Sequence[int] = (),
    at_specificity: Numbers = (),
    at_sensitivity: Numbers = (),
    interpolation: str = "uninterpolated",
    strict: bool = False,
    threads: int | None = None,
) -> ClassificationResult:
    """Score a classifier from its predicted labels, its scores, or both.

    Parameters
    ----------
    labels, predictions : array-like of shape (n_samples,) or (n_samples, n_classes)
        Integers or text; or 0 and 1 in one column a class, for one-hot and multi-label data.
    scores : array-like of shape (n_samples,) or (n_samples, n_classes)
        Higher is more likely. A single column belongs to the positive class.
    top_k : int or list, default (1, 5)
    classes : list, optional
        The classes, in the order of any columns. Other labels are refused.
    positive : int or str, optional
        The class that `precision`, `roc_auc` and the like are about. By default the second of
        two classes, or the macro mean of more.
    threshold : float, optional
        The least score that predicts a class, for one score column or multi-label scores.
        By default 0.5, or 0 if any score is negative.
    multi_label : bool, default False
        Take the data as multi-label even if every sample has exactly one label.
    softmax : bool, default False
        Turn each row of scores into probabilities first.
    beta : number or list, optional
        Adds F-beta, as `f2` or `f0.5`.
    top_k_thresholds : number or list, optional
        Adds `top5@0.3`, for which the true class must also score strictly more than 0.3.
    at_k : int or list, optional
        Adds `precision@10` and `recall@10`, among the 10 best-scored samples.
    at_specificity, at_sensitivity : number or list, optional
        Adds `sensitivity@specificity0.95`, or the reverse.
    interpolation : str, default "uninterpolated"
        The rule for AP: scikit-learn's sum, or one of detection's, such as "all_points".
    strict : bool, default False
        Refuse input that would get a warning.
    threads : int, optional
        By default, one a core. The result does not depend on it.

    Raises
    ------
    InputError
        For mismatched lengths, NaN scores and unknown labels.

    Examples
    --------
    >>> result = evaluate([1, 1, 0, 1, 0], scores=[0.9, 0.8, 0.7, 0.6, 0.1])
    >>> result.metrics["accuracy"], round(result.metrics["roc_auc"], 4)
    (0.8, 0.8333)
    """
    Protocol(interpolation=interpolation)  # refuses an unknown rule, even without scores
    ks, cuts = check_counts(top_k, "top_k"), check_numbers(top_k_thresholds, "top_k_thresholds")
    betas = check_numbers(beta, "beta")
    extras = _extra_readers(at_k, at_specificity, at_sensitivity)
    samples = join(
        labels, predictions, scores, classes=classes, positive=positive, threshold=threshold,
        multi_label=multi_label, softmax=softmax,
    )  # fmt: skip
    if extras or cuts:
        samples.require_scores()
    readers: Readers = {
        "roc_auc": attrgetter("roc_auc"),
        "average_precision": methodcaller("average_precision", interpolation),
        "break_even": attrgetter("break_even"),
    }
    with parallel.using(threads):
        ranked = _curve_metrics(samples, readers | extras)
        top = _top_k(samples, ks, cuts)
    rates = {name: (name, 1.0) for name in RATES}
    rates |= {f"f{each:g}": ("f_beta", each) for each in (1.0, *betas)}
    by_class = {key: rate_of(samples.counts, *rate) for key, rate in rates.items()} | ranked
    means = {
        f"{average}_{key}": mean_rate(samples.counts, name, average, weight)
        for average in ("macro", "micro", "weighted")
        for key, (name, weight) in rates.items()
    } | {
        f"{average}_{key}": class_mean(values, samples.support, average)
        for average in ("macro", "weighted")
        for key, values in ranked.items()
    }
    headline = {
        key: means[f"macro_{key}"] if samples.positive is None else float(values[samples.positive])
        for key, values in by_class.items()
    }
    overall = {
        "accuracy": samples.accuracy,
        "kappa": math.nan if samples.multi_label else kappa_of(samples.counts),
        "macro_f1_of_means": f1_of_means(samples.counts),
    }
    result = ClassificationResult(
        metrics=overall | top | headline | means,
        class_metrics=by_class,
        interpolation=interpolation,
        warnings=tuple(findings_of(samples)),
        notes=tuple(notes_of(samples, top.get("top1", math.nan))),
        _samples=samples,
    )
    emit_warnings(result.warnings, strict=strict)
    return result


def _extra_readers(at_k: Any, at_specificity: Any, at_sensitivity: Any) -> Readers:
    def other_side(wanted: str, given: str, level: float) -> Callable[[ScoreCurve], float]:
        find = methodcaller(f"at_{given}", check_fraction(level, f"at_{given}"))
        return lambda curve: getattr(find(curve), wanted)

    readers: Readers = {
        f"{name}@{k}": methodcaller(f"{name}_at", k)
        for k in check_counts(at_k, "at_k")
        for name in ("precision", "recall")
    }
    for wanted, given, levels in (
        ("sensitivity", "specificity", at_specificity),
        ("specificity", "sensitivity", at_sensitivity),
    ):
        for level in check_numbers(levels, f"at_{given}"):
            readers[f"{wanted}@{given}{level:g}"] = other_side(wanted, given, level)
    return readers


def _curve_metrics(samples: Samples, readers: Readers) -> dict[str, FloatArray]:
    if samples.scores is None:
        return {name: np.full(len(samples.classes), np.nan) for name in readers}
    rows = map_curves(samples, lambda curve: [read(curve) for read in readers.values()])
    return dict(zip(readers, np.array(rows).T, strict=True))


def _top_k(samples: Samples, ks: tuple[int, ...], cuts: tuple[float, ...]) -> dict[str, float]:
    if not cuts and (samples.multi_label or samples.scores is None):
        top1 = math.nan if samples.multi_label else samples.accuracy
        return {f"top{k}": top1 if k == 1 else math.nan for k in ks}
    places = label_places(samples)
    return {
        f"top{k}" if cut is None else f"top{k}@{cut:g}": places.accuracy(k, cut)
        for cut in (None, *cuts)
        for k in ks
    }
