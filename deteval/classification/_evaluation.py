"""Compute all classification metrics in one call, with warnings and notes about the input."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter, methodcaller
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from deteval._data import Id
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray
from deteval._utils.choices import Interpolation
from deteval._utils.errors import Accept, Finding, emit_warnings, short_repr, suggest
from deteval._utils.params import check_choice, check_counts, check_fraction, check_numbers
from deteval._utils.text import pluralize
from deteval.classification._codings import MIN_TELLING_SAMPLES
from deteval.classification._counts import class_mean, f1_of_means, kappa_of, mean_rate, rate_of
from deteval.classification._inputs import are_numbers
from deteval.classification._ranked import ScoreCurve, map_curves, top_k_accuracies
from deteval.classification._result import ClassificationResult
from deteval.classification._samples import Samples, as_positive_scores, check_positive, join

Numbers = float | Sequence[float]
CurveMetrics = dict[str, Callable[[ScoreCurve], float]]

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
    interpolation: Interpolation = "uninterpolated",
    strict: bool = False,
    accept: Accept = None,
    threads: int | None = None,
) -> ClassificationResult:
    """Evaluate a classifier from its predicted labels, its scores, or both.

    Parameters
    ----------
    labels : array-like of shape (n_samples,) or (n_samples, n_classes)
        The true class of each sample, as integers or text. One-hot and multi-label data are
        matrices of 0 and 1 with one column per class.
    predictions : array-like of shape (n_samples,) or (n_samples, n_classes), optional
        The predicted classes, in either form that `labels` takes. By default they are derived
        from `scores`: the class with the highest score, or the classes that reach `threshold`.
    scores : array-like of shape (n_samples,) or (n_samples, n_classes), optional
        Higher means more likely. A single column belongs to the positive class. Without scores,
        the metrics that need a ranking are NaN.
    top_k : int or list of int, default (1, 5)
        The values of k for top-k accuracy, reported as `top1`, `top5` and so on.
    classes : list of int or str, optional
        The classes, in the order of any columns. Other labels are refused. If the classes are
        names, integer labels are indices into them. By default they are inferred from the data.
    positive : int or str, optional
        The class that `precision`, `roc_auc` and so on describe. With two classes, the default is
        the larger number or a word such as "yes". Without a positive class these metrics are the
        macro mean, and a single score column is refused.
    threshold : float, optional
        The lowest score that predicts a class, for a single score column or multi-label scores.
        By default 0.5 for probabilities and 0 for logits. For scores on another scale, the metrics
        that need it are NaN until it is given. It is refused where it has no effect.
    multi_label : bool, default False
        Treat the data as multi-label even if every sample has exactly one label.
    softmax : bool, default False
        Turn each row of scores into probabilities first.
    beta : float or list of float, optional
        Also report F-beta for these values, as `f2` or `f0.5`. F1 is always reported.
    top_k_thresholds : float or list of float, optional
        Also report `top5@0.3` and so on, for which the true class must be in the top k and score
        strictly more than the threshold.
    at_k : int or list of int, optional
        Also report `precision@10` and `recall@10`, among the 10 highest-scoring samples.
    at_specificity : float or list of float, optional
        Also report `sensitivity@specificity0.95`: the highest sensitivity of any threshold with
        at least that specificity.
    at_sensitivity : float or list of float, optional
        Also report `specificity@sensitivity0.95`, which is the reverse.
    interpolation : {"coco101", "voc11", "all_points", "uninterpolated", "trapezoid101", \
            "trapezoid101_to_one"}, default "uninterpolated"
        The rule for average precision. The default is scikit-learn's; the others are those of
        detection benchmarks (see `deteval.curves.average_precision`).
    strict : bool, default False
        Raise an error for input that would otherwise get a warning.
    accept : str or list of str, optional
        The codes of refusals to turn into warnings.
    threads : int, optional
        The number of threads, by default chosen from the number of cores. The result does not
        depend on it.

    Returns
    -------
    ClassificationResult
        The summary and per-class metrics, with access to the confusion matrix and the curves.

    Raises
    ------
    InputError
        For mismatched lengths, NaN scores, unknown labels and invalid options.

    Examples
    --------
    >>> result = evaluate([1, 1, 0, 1, 0], scores=[0.9, 0.8, 0.7, 0.6, 0.1])
    >>> result.metrics["accuracy"], round(result.metrics["roc_auc"], 4)
    (0.8, 0.8333)
    """
    samples = join(
        labels, predictions, scores, classes=classes, positive=positive, threshold=threshold,
        multi_label=multi_label, softmax=softmax,
    )  # fmt: skip
    result = score_samples(
        as_positive_scores(samples),
        top_k=top_k,
        beta=beta,
        top_k_thresholds=top_k_thresholds,
        at_k=at_k,
        at_specificity=at_specificity,
        at_sensitivity=at_sensitivity,
        interpolation=interpolation,
        threads=threads,
    )
    return replace(result, warnings=emit_warnings(result.warnings, strict=strict, accept=accept))


def score_samples(
    samples: Samples,
    *,
    top_k: int | Sequence[int],
    beta: Numbers,
    top_k_thresholds: Numbers,
    at_k: int | Sequence[int],
    at_specificity: Numbers,
    at_sensitivity: Numbers,
    interpolation: Interpolation,
    threads: int | None,
) -> ClassificationResult:
    """Compute the result of `evaluate`. Its warnings may include refusals, and none is issued."""
    check_choice(interpolation, "interpolation", get_args(Interpolation))
    ks, betas = check_counts(top_k, "top_k"), check_numbers(beta, "beta")
    thresholds = check_numbers(top_k_thresholds, "top_k_thresholds")
    requested = _requested_metrics(at_k, at_specificity, at_sensitivity)
    if requested or thresholds:
        samples.require_scores()
    standard: CurveMetrics = {
        "roc_auc": attrgetter("roc_auc"),
        "average_precision": methodcaller("average_precision", interpolation),
        "break_even": attrgetter("break_even"),
    }
    with parallel.using(threads):
        ranked = _curve_metrics(samples, standard | requested)
        top = _top_k(samples, ks, thresholds)
    # Each key of the result maps to the name of a ratio in Counts and its beta.
    rates = {name: (name, 1.0) for name in RATES}
    rates |= {f"f{weight:g}": ("f_beta", weight) for weight in (1.0, *betas)}
    counts = samples.counts if samples.has_predictions else None
    by_class = {
        key: rate_of(counts, *rate) if counts else np.full(len(samples.classes), np.nan)
        for key, rate in rates.items()
    } | ranked
    means = {
        f"{average}_{key}": mean_rate(counts, name, average, weight) if counts else math.nan
        for average in ("macro", "micro", "weighted")
        for key, (name, weight) in rates.items()
    } | {
        f"{average}_{key}": class_mean(values, samples.support, average)
        for average in ("macro", "weighted")
        for key, values in ranked.items()
    }
    positive_or_macro = {
        key: means[f"macro_{key}"] if samples.positive is None else float(values[samples.positive])
        for key, values in by_class.items()
    }
    overall = {
        "accuracy": samples.accuracy,
        "kappa": kappa_of(counts) if counts and not samples.multi_label else math.nan,
        "macro_f1_of_means": f1_of_means(counts) if counts else math.nan,
    }
    return ClassificationResult(
        metrics=overall | top | positive_or_macro | means,
        class_metrics=by_class,
        interpolation=interpolation,
        warnings=tuple(_findings(samples)),
        notes=tuple(_notes(samples, top.get("top1", math.nan))),
        _samples=samples,
    )


def _requested_metrics(at_k: Any, at_specificity: Any, at_sensitivity: Any) -> CurveMetrics:
    """The curve metrics that are computed only on request, by their keys in the result."""

    def metric_at(metric: str, fixed: str, level: float) -> CurveMetrics:
        find_point = methodcaller(f"at_{fixed}", check_fraction(level, f"at_{fixed}"))
        return {f"{metric}@{fixed}{level:g}": lambda curve: getattr(find_point(curve), metric)}

    metrics: CurveMetrics = {}
    for k in check_counts(at_k, "at_k"):
        metrics[f"precision@{k}"] = methodcaller("precision_at", k)
        metrics[f"recall@{k}"] = methodcaller("recall_at", k)
    for level in check_numbers(at_specificity, "at_specificity"):
        metrics |= metric_at("sensitivity", "specificity", level)
    for level in check_numbers(at_sensitivity, "at_sensitivity"):
        metrics |= metric_at("specificity", "sensitivity", level)
    return metrics


def _curve_metrics(samples: Samples, metrics: CurveMetrics) -> dict[str, FloatArray]:
    """Each metric's value for each class; all NaN without scores."""
    if samples.scores is None:
        return {name: np.full(len(samples.classes), np.nan) for name in metrics}
    rows = map_curves(samples, lambda curve: [metric(curve) for metric in metrics.values()])
    return dict(zip(metrics, np.array(rows).T, strict=True))


def _top_k(samples: Samples, ks: Sequence[int], thresholds: Sequence[float]) -> dict[str, float]:
    """Top-k accuracies, NaN where undefined. Asking for `thresholds` makes that an error."""
    if not thresholds and (samples.multi_label or samples.scores is None):
        top1 = math.nan if samples.multi_label else samples.accuracy
        return {f"top{k}": top1 if k == 1 else math.nan for k in ks}
    return top_k_accuracies(samples, ks, (None, *thresholds))


def _findings(samples: Samples) -> Iterator[Finding]:
    """The warnings of `evaluate`. docs/warnings.md lists their codes."""
    yield from check_positive(samples)
    if not samples.has_predictions:
        yield samples.unknown_threshold()
        return
    conflicts = [samples.coding_conflict] if samples.coding_conflict else []
    yield from list(_check_numbering(samples)) or conflicts or _check_shared_classes(samples)
    commonest = int(samples.support.argmax())
    if not samples.multi_label and samples.counts.tp.sum() <= samples.support[commonest]:
        yield Finding(
            "majority-baseline",
            f"Accuracy {samples.accuracy:.4f} is no better than always answering the commonest "
            f"class, {short_repr(samples.classes[commonest])}, which gives "
            f"{samples.support[commonest] / len(samples.truth):.4f}.",
        )


def _check_shared_classes(samples: Samples) -> Iterator[Finding]:
    """Report predictions that have none of the labels' classes.

    Of two classes, or among a few samples, a model may just be wrong every time.
    """
    is_small = len(samples.classes) <= 2 or len(samples.truth) < MIN_TELLING_SAMPLES
    if is_small or samples.classes_are_listed or samples.multi_label:
        return
    is_true, is_predicted = samples.support > 0, samples.counts.tp + samples.counts.fp > 0
    if not (is_true & is_predicted).any():
        yield Finding(
            "no-shared-classes",
            f"The labels have {_listed(samples, is_true)}, and the predictions have none of them, "
            f"but {_listed(samples, is_predicted)}. Check that the labels are the true classes, "
            "and name each class alike on both sides.",
        )


def _check_numbering(samples: Samples) -> Iterator[Finding]:
    """Report predictions whose range of numbers is that of the labels, shifted by one."""
    if samples.predictions is None or samples.multi_label or not are_numbers(samples.classes):
        return
    counts, numbers = samples.counts, np.array(samples.classes)
    labels, predicted = numbers[counts.support > 0], numbers[counts.tp + counts.fp > 0]
    for step in (1, -1):
        is_shifted = np.isin(predicted + step, labels).all() and len(predicted) > 1
        if not is_shifted or np.isin(predicted, labels).all():
            continue
        n_right = int((numbers[samples.predictions] + step == numbers[samples.truth]).sum())
        if n_right >= max(2 * counts.tp.sum(), MIN_TELLING_SAMPLES):
            yield Finding(
                "label-offset",
                f"The labels run from {labels.min()} to {labels.max()}, but the predictions from "
                f"{predicted.min()} to {predicted.max()}. "
                f"{'Add 1 to' if step > 0 else 'Subtract 1 from'} the predictions, which makes "
                f"{n_right:,} right, not {counts.tp.sum():,}.",
            )


def _notes(samples: Samples, top1: float) -> Iterator[str]:
    """The notes of `evaluate`. `top1` is the top-1 accuracy, or NaN if there is none."""
    yield from samples.notes
    if samples.positive is not None:
        yield f"The positive class is {short_repr(samples.classes[samples.positive])}."
    if samples.threshold is not None:
        logits = samples.chosen_threshold is None and samples.threshold == 0
        reason = ", since negative scores suggest logits" if logits else ""
        yield f"A score of {samples.threshold:g} or more is a positive prediction{reason}."
    elif samples.scores_ndim == 2 and not samples.multi_label:
        if samples.score_range[0] < 0 or samples.score_range[1] > 1:
            advice = "For ROC and AP of the probabilities behind logits, use {}."
            yield "Scores were ranked as given. " + suggest(advice, softmax=True)
        if samples.predictions is None and not np.isnan(top1) and top1 != samples.accuracy:
            yield (
                "top1 and accuracy differ because best scores tie: a prediction is the first of "
                "the tied classes, while top-k ranks the last of them first, as scikit-learn does."
            )
    if (absent := samples.support == 0).any():
        yield f"Absent from the labels, and left out of the means: {_listed(samples, absent)}."
    if not samples.has_predictions:
        return
    counts = samples.counts
    if (unused := ~absent & (counts.tp + counts.fp == 0)).any():
        yield f"Never predicted, so precision counts as 0 in the means: {_listed(samples, unused)}."


def _listed(samples: Samples, selected: BoolArray) -> str:
    labels = [samples.classes[index] for index in np.flatnonzero(selected)]
    return f"{pluralize(len(labels), 'class', 'classes')}, {short_repr(labels)}"
