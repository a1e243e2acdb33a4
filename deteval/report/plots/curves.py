"""ROC and precision-recall charts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from deteval._utils.arrays import FloatArray
from deteval.classification import ClassificationResult, ScoreCurve
from deteval.classification.samples import class_index
from deteval.data.ids import Id
from deteval.errors import InputError
from deteval.report.chart_style import (
    INK,
    MUTED,
    PALETTE,
    distinct_labels,
    finish,
    legend_below,
    new_axes,
    series_style,
)
from deteval.report.plots.models import ClassView, Result, named, view_of
from deteval.result import DetectionResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GRID = np.linspace(0, 1, 501)
_MAX_FAINT_LINES = 100


@dataclass(frozen=True)
class _Kind:
    """What differs between the two charts."""

    title: str
    x: str
    y: str
    score: str
    mean_score: str


_ROC = _Kind("ROC", "False-positive rate (1 - specificity)", "Sensitivity", "AUC", "mean AUC")
_PR = _Kind("Precision and recall", "Recall", "Precision", "AP", "mAP")


def roc(
    results: ClassificationResult | Mapping[str, ClassificationResult],
    ax: Axes | None = None,
    *,
    label: Id | None = None,
) -> Axes:
    """ROC curves of one classifier, or of several given by name.

    It shows the class `label`, or the positive class. Without either, it shows every class of one
    model, or each model's mean over its classes.
    """
    models = named(results, ClassificationResult)
    views = {name: (view_of(each), each.class_metrics["roc_auc"]) for name, each in models.items()}
    return _chart(_ROC, views, label, ax)


def precision_recall(
    results: Result | Mapping[str, Result],
    ax: Axes | None = None,
    *,
    label: Id | None = None,
    iou: float | None = None,
) -> Axes:
    """PR curves, chosen as in :func:`roc`, with their envelopes and break-even points.

    A detector's are at `iou`, by default 0.5.
    """
    models: dict[str, Any] = named(results, ClassificationResult, DetectionResult)
    views = {name: view_of(each, iou) for name, each in models.items()}
    return _chart(_PR, {name: (view, view.ap) for name, view in views.items()}, label, ax)


def _chart(
    kind: _Kind, models: dict[str, tuple[ClassView, FloatArray]], label: Id | None, ax: Axes | None
) -> Axes:
    models = dict(zip(distinct_labels(models), models.values(), strict=True))
    chosen = {name: _classes(*model, label) for name, model in models.items()}
    ax = ax or new_axes(6.4, 7.2)
    (view, scores), classes = next(iter(models.values())), next(iter(chosen.values()))
    names = distinct_labels(view.names)
    subject = names[classes[0]] if len(classes) == 1 else f"{len(classes):,} classes"
    if len(models) > 1:
        subject = subject if len(classes) == 1 else f"mean of {subject}"
        for index, (name, (own, values)) in enumerate(models.items()):
            if len(chosen[name]) == 1:
                _one(kind, ax, own, values, chosen[name][0], name, series_style(index))
            else:
                _mean(kind, ax, own, values, chosen[name], name, series_style(index))
    elif len(classes) <= len(PALETTE):
        for index, each in enumerate(classes):
            _one(kind, ax, view, scores, each, names[each], series_style(index))
    else:
        _many(kind, ax, view, scores, classes)
    ax.plot([0, 1], [0, 1], color=MUTED, linewidth=0.8, linestyle=":", zorder=1,
            label="chance" if kind is _ROC else None)  # fmt: skip
    if kind is _PR and (len(models) == 1 or len(classes) == 1):
        ax.plot([], [], color=MUTED, linewidth=1, linestyle="--", label="envelope")
        ax.plot([], [], "o", color=MUTED, label="break-even point")
    ax.set(title=f"{kind.title}{view.setting}: {subject}", xlabel=kind.x, ylabel=kind.y)
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.02))
    legend_below(ax)
    return finish(ax)


def _classes(view: ClassView, scores: FloatArray, label: Id | None) -> list[int]:
    """The indices of the classes to draw."""
    only = view.positive
    if label is not None:
        only = class_index(view.names if label in view.names else view.ids, label, "label")
    defined = np.flatnonzero(~np.isnan(scores)).tolist()
    if classes := [each for each in defined if only in (None, each)]:
        return classes
    raise InputError("There is no curve to draw: the labels lack positives, or negatives.")


def _one(
    kind: _Kind, ax: Axes, view: ClassView, scores: FloatArray, index: int, name: str,
    style: dict[str, Any],
) -> None:  # fmt: skip
    curve, text = view.curve(index), f"{name} ({kind.score} {scores[index]:.3f})"
    if kind is _ROC:
        ax.plot(*curve.roc[:2], label=text, **style)
        return
    pr = curve.pr
    # Each precision holds for the recall that its step adds, so the area is the plain AP.
    recall = np.r_[np.zeros_like(pr.tp[:1]), pr.recall]
    raw, envelope = (np.r_[each[:1], each] for each in (pr.precision, pr.envelope))
    ax.plot(recall, raw, drawstyle="steps-pre", label=text, **style)
    ax.plot(recall, envelope, "--", drawstyle="steps-pre", color=style["color"], linewidth=1)
    # A detector with fewer detections than objects never comes to it.
    if (pr.tp + pr.fp).max(initial=0) >= pr.n_objects:
        ax.plot(*[[curve.break_even]] * 2, "o", color=style["color"], mec="white", ms=8, zorder=4)


def _mean(
    kind: _Kind, ax: Axes, view: ClassView, scores: FloatArray, classes: list[int], name: str,
    style: dict[str, Any],
) -> FloatArray:  # fmt: skip
    """Draw the mean height of the classes' curves, and return all the heights."""
    heights = np.array([_heights(kind, view.curve(each)) for each in classes])
    text = f"{name} ({kind.mean_score} {scores[classes].mean():.3f})"
    ax.plot(_GRID, heights.mean(axis=0), label=text, linewidth=2.2, zorder=3, **style)
    return heights


def _many(kind: _Kind, ax: Axes, view: ClassView, scores: FloatArray, classes: list[int]) -> None:
    """Too many classes to name: their mean, three of them, and the spread of the rest."""
    ranked = sorted(classes, key=lambda each: -scores[each])
    mean = "all classes" if kind is _ROC else "mean envelope"
    heights = _mean(kind, ax, view, scores, ranked, mean, {"color": INK})
    step = -(-len(ranked) // _MAX_FAINT_LINES)
    faint = ax.plot(_GRID, heights[::step].T, color=MUTED, alpha=0.3, linewidth=0.6, zorder=1)
    names = distinct_labels(view.names)
    picks = {"best": ranked[0], "median": ranked[len(ranked) // 2], "worst": ranked[-1]}
    for index, (place, each) in enumerate(picks.items()):
        _one(kind, ax, view, scores, each, f"{place}: {names[each]}", series_style(index))
    faint[0].set_label("each class" if step == 1 else f"one class in {step}")


def _heights(kind: _Kind, curve: ScoreCurve) -> FloatArray:
    if kind is _ROC:
        return np.interp(_GRID, *curve.roc[:2])
    return np.r_[curve.pr.envelope, 0.0][np.searchsorted(curve.pr.recall, _GRID)]
