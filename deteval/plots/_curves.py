"""Charts of curves: ROC, precision against recall, and F1 against the score threshold."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from deteval._analysis.operating_points import Candidates, Counts, Goal
from deteval._analysis.ranked_matches import MatchesAtIou
from deteval._api.result import DetectionResult
from deteval._data import Id
from deteval._detection.scores import as_deployed
from deteval._report.palette import INK, MUTED, PALETTE
from deteval._utils.arrays import FloatArray
from deteval._utils.errors import InputError
from deteval.classification import ClassificationResult, ScoreCurve
from deteval.classification._samples import class_index
from deteval.plots import _style as style
from deteval.plots._models import AnyResult, ClassView, checked_result, results_by_name, view_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GRID = np.linspace(0, 1, 501)
_MAX_FAINT_LINES = 100
_MAX_SCORE_POINTS = 2000


@dataclass(frozen=True)
class _Kind:
    """The texts that differ between the ROC and the precision-recall chart."""

    title: str
    x_label: str
    y_label: str
    metric: str
    mean_metric: str


_ROC = _Kind("ROC", "False-positive rate (1 - specificity)", "Sensitivity", "AUC", "mean AUC")
_PR = _Kind("Precision and recall", "Recall", "Precision", "AP", "mAP")


def roc(
    results: ClassificationResult | Mapping[str, ClassificationResult],
    ax: Axes | None = None,
    *,
    label: Id | None = None,
) -> Axes:
    """Plot the ROC curves of one classifier or of several.

    Parameters
    ----------
    results : ClassificationResult or mapping of str to ClassificationResult
        One result, or several by the names to show in the legend. They must have scores.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created, independent of pyplot.
    label : int or str, optional
        The class to plot. The default is the positive class, if there is one. Otherwise, a single
        model shows each class, and several models each show their mean over the classes. With more
        than 7 classes, only the mean and the best, median and worst class are named.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    InputError
        If there are no scores, or the labels lack either positives or negatives.
    """
    models = results_by_name(results, ClassificationResult)
    views = {name: view_of(result, metric="roc_auc") for name, result in models.items()}
    return _chart(_ROC, views, label, ax)


def precision_recall(
    results: AnyResult | Mapping[str, AnyResult],
    ax: Axes | None = None,
    *,
    label: Id | None = None,
    iou: float | None = None,
) -> Axes:
    """Plot precision-recall curves with their envelopes and break-even points.

    Parameters
    ----------
    results : DetectionResult, ClassificationResult, or mapping of str to them
        One result, or several by the names to show in the legend. Classifiers must have scores.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created, independent of pyplot.
    label : int or str, optional
        The class to plot. The default is the positive class, if there is one. Otherwise, a single
        model shows each class, and several models each show their mean over the classes. With more
        than 7 classes, only the mean and the best, median and worst class are named.
    iou : float, optional
        For a detector, one of the evaluated IoU thresholds. The default is 0.5 or, if that was not
        evaluated, the first threshold.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    InputError
        If a classifier has no scores, or no class to plot has ground truth.
    """
    models: dict[str, Any] = results_by_name(results, ClassificationResult, DetectionResult)
    return _chart(_PR, {name: view_of(result, iou) for name, result in models.items()}, label, ax)


def _chart(kind: _Kind, views: dict[str, ClassView], label: Id | None, ax: Axes | None) -> Axes:
    views = dict(zip(style.distinct_labels(views), views.values(), strict=True))
    chosen = {name: _classes_to_draw(view, label) for name, view in views.items()}
    ax = ax or style.new_axes(6.4, 7.2)
    first, classes = next(iter(views.values())), next(iter(chosen.values()))
    names = style.distinct_labels(first.names)
    subject = names[classes[0]] if len(classes) == 1 else f"{len(classes):,} classes"
    if len(views) > 1:
        subject = subject if len(classes) == 1 else f"mean of {subject}"
        for series, (name, view) in enumerate(views.items()):
            if len(chosen[name]) == 1:
                _draw_class(kind, ax, view, chosen[name][0], name, series)
            else:
                _draw_mean(kind, ax, view, chosen[name], name, style.series_style(series))
    elif len(classes) <= len(PALETTE):
        for series, index in enumerate(classes):
            _draw_class(kind, ax, first, index, names[index], series)
    else:
        _draw_overview(kind, ax, first, classes)
    diagonal = "chance" if kind is _ROC else None
    ax.plot([0, 1], [0, 1], color=MUTED, lw=0.8, linestyle=":", zorder=1, label=diagonal)
    if kind is _PR and (len(views) == 1 or len(classes) == 1):
        ax.plot([], [], color=MUTED, linewidth=1, linestyle="--", label="envelope")
        ax.plot([], [], "o", color=MUTED, label="break-even point")
    ax.set_title(f"{kind.title}{first.title_suffix}: {subject}")
    ax.set(xlabel=kind.x_label, ylabel=kind.y_label, xlim=(-0.01, 1.01), ylim=(-0.01, 1.02))
    style.legend_below(ax)
    return style.finish(ax)


def _classes_to_draw(view: ClassView, label: Id | None) -> list[int]:
    """Return the index of `label`, or else of the positive class, or else of all classes."""
    selected = view.positive
    if label is not None:
        selected = class_index(view.names if label in view.names else view.ids, label, "label")
    defined = np.flatnonzero(~np.isnan(view.metric)).tolist()
    if classes := [index for index in defined if selected in (None, index)]:
        return classes
    raise InputError("There is no curve to draw: the labels lack positives, or negatives.")


def _draw_class(kind: _Kind, ax: Axes, view: ClassView, index: int, name: str, series: int) -> None:
    curve, line = view.curve(index), style.series_style(series)
    text = f"{name} ({kind.metric} {view.metric[index]:.3f})"
    if kind is _ROC:
        ax.plot(*curve.roc[:2], label=text, **line)
        return
    pr = curve.pr
    # Each precision spans the recall that its step adds, so the area is the uninterpolated AP.
    recall = np.r_[np.zeros_like(pr.tp[:1]), pr.recall]
    raw, envelope = (np.r_[heights[:1], heights] for heights in (pr.precision, pr.envelope))
    ax.plot(recall, raw, drawstyle="steps-pre", label=text, **line)
    ax.plot(recall, envelope, "--", drawstyle="steps-pre", color=line["color"], linewidth=1)
    # A detector with fewer detections than objects never reaches the break-even point.
    if (pr.tp + pr.fp).max(initial=0) >= pr.n_objects:
        ax.plot(*[[curve.break_even]] * 2, "o", color=line["color"], mec="white", ms=8, zorder=4)


def _draw_mean(
    kind: _Kind, ax: Axes, view: ClassView, classes: list[int], name: str, line: dict[str, Any]
) -> FloatArray:
    """Draw the mean of the classes' curves, and return the heights of each curve."""
    heights = np.array([_heights_on_grid(kind, view.curve(index)) for index in classes])
    text = f"{name} ({kind.mean_metric} {view.metric[classes].mean():.3f})"
    ax.plot(_GRID, heights.mean(axis=0), label=text, linewidth=2.2, zorder=3, **line)
    return heights


def _draw_overview(kind: _Kind, ax: Axes, view: ClassView, classes: list[int]) -> None:
    """Draw many classes: the mean, the best, median and worst class, and the rest faintly."""
    ranked = sorted(classes, key=lambda index: -view.metric[index])
    mean = "all classes" if kind is _ROC else "mean envelope"
    heights = _draw_mean(kind, ax, view, ranked, mean, {"color": INK})
    step = math.ceil(len(ranked) / _MAX_FAINT_LINES)
    faint = ax.plot(_GRID, heights[::step].T, color=MUTED, alpha=0.3, linewidth=0.6, zorder=1)
    names = style.distinct_labels(view.names)
    examples = {"best": ranked[0], "median": ranked[len(ranked) // 2], "worst": ranked[-1]}
    for series, (rank, index) in enumerate(examples.items()):
        _draw_class(kind, ax, view, index, f"{rank}: {names[index]}", series)
    faint[0].set_label("each class" if step == 1 else f"one class in {step}")


def _heights_on_grid(kind: _Kind, curve: ScoreCurve) -> FloatArray:
    if kind is _ROC:
        return np.interp(_GRID, *curve.roc[:2])
    return np.r_[curve.pr.envelope, 0.0][np.searchsorted(curve.pr.recall, _GRID)]


def f1_by_score(
    result: DetectionResult,
    ax: Axes | None = None,
    *,
    label: Id | None = None,
    iou: float | None = None,
) -> Axes:
    """Plot precision, recall and F1 against the least score that is kept, and mark the best F1.

    Parameters
    ----------
    result : DetectionResult
        The result of `deteval.evaluate`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created, independent of pyplot.
    label : int or str, optional
        The class to plot. By default, the detections and objects of all classes are pooled.
    iou : float, optional
        The overlap that a match needs. By default 0.5 or, if that was not scored, the first.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    InputError
        If there are no detections or no objects to plot.
    """
    matched = MatchesAtIou.of(as_deployed(checked_result(result, DetectionResult)), iou)
    ranking, group, subject, names = matched.pooled, 0, "all classes", result.classes.names
    if label is not None:
        group = class_index(names if label in names else result.classes.ids, label, "label")
        ranking, subject = matched.by_class, style.label_text(names[group])
    rows = slice(*ranking.starts[group : group + 2])
    score, gain, n_objects = ranking.score[rows], ranking.gain[rows], ranking.n_objects[group]
    if not len(score) or not n_objects:
        raise InputError("There is no curve to draw: detections or objects are lacking.")
    best = Candidates.of(ranking, Goal()).choose()[group]
    ends = np.flatnonzero(np.diff(score, append=-np.inf))  # equal scores are never split
    at_best = ends[score[ends] == best]
    if len(ends) > _MAX_SCORE_POINTS:  # evenly along the axis, where most scores are low
        grid = np.linspace(-score[0], -score[-1], _MAX_SCORE_POINTS)
        ends = np.union1d(np.searchsorted(-score, grid, side="right") - 1, at_best)
    tp = gain.cumsum()[ends]
    counts = Counts(tp, (gain == 0).cumsum()[ends].astype(float), n_objects - tp)
    ax = ax or style.new_axes(6.4, 5.2)
    lines = {"precision": counts.precision, "recall": counts.recall, "F1": counts.f_beta}
    for series, (name, values) in enumerate(lines.items()):
        line, marker = style.series_style(series), "o" if len(ends) == 1 else ""
        ax.plot(score[ends], values, label=name, drawstyle="steps-post", marker=marker, **line)
    for f1 in counts.f_beta[score[ends] == best]:
        text = f"best F1 {f1:.3f}, from {best:.3g}"
        ax.plot(best, f1, "o", color=INK, mec="white", ms=8, zorder=4, label=text)
    ax.set_title(f"By score at IoU {matched.iou:.2f}: {subject}")
    ax.set(xlabel="Least score kept", ylim=(-0.01, 1.02))
    style.legend_below(ax)
    return style.finish(ax)
