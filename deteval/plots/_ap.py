"""Charts of AP: by class, by IoU threshold, and by model on a leaderboard."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from deteval._analysis.comparison.leaderboard import Leaderboard
from deteval._api.result import DetectionResult
from deteval._report.palette import INK, MUTED, PALETTE
from deteval._utils.errors import InputError, short_repr
from deteval._utils.params import check_count
from deteval._utils.text import pluralize
from deteval.classification import ClassificationResult
from deteval.plots import _style as style
from deteval.plots._models import AnyResult, checked_result, results_by_name, view_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_MAX_HEIGHT = 40  # inches


def class_ap(
    result: AnyResult, ax: Axes | None = None, *, iou: float | None = None, most: int = 40
) -> Axes:
    """Plot the AP of each class as a bar, highest first, with the mean as a dashed line.

    Parameters
    ----------
    result : DetectionResult or ClassificationResult
        The result to plot. A classifier must have scores. Classes with undefined AP are left out.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created, independent of pyplot.
    iou : float, optional
        For a detector, one of the evaluated IoU thresholds. By default AP is averaged over them.
    most : int, default 40
        The maximum number of bars. With more classes, only the best and the worst are shown.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    InputError
        If no class has ground truth.
    """
    model: Any = checked_result(result, ClassificationResult, DetectionResult)
    view = view_of(model, iou)
    ap, suffix, mean_name = view.metric, view.title_suffix, "mAP"
    if isinstance(model, DetectionResult) and iou is None and model.ap.shape[1] > 1:
        ap, mean_name = model.ap.mean(axis=1), "mmAP"
        suffix = f", mean over {model.ap.shape[1]} IoU thresholds"
    ranked = sorted(np.flatnonzero(~np.isnan(ap)).tolist(), key=lambda index: -ap[index])
    if not ranked:
        raise InputError("There is no AP to draw: no class has ground truth.")
    most = check_count(most, "most")
    labels = style.distinct_labels(view.names)
    names, values = [labels[index] for index in ranked], ap[ranked].tolist()
    mean, gap = float(np.mean(values)), None
    if len(ranked) > most:
        gap = slice((most + 1) // 2, len(ranked) - most // 2)
        names[gap], values[gap] = [f"{len(ranked) - most:,} more"], [0.0]

    ax = ax or style.new_axes(7.5, 1.7 + 0.22 * len(names))
    bars = ax.barh(range(len(names)), values, height=0.72, color=PALETTE[0])
    ax.set_yticks(range(len(names)), names, fontsize=9)
    white = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}  # hides the mean's line
    texts = ax.bar_label(bars, fmt="%.3f", padding=3, fontsize=8, bbox=white)
    if gap:
        hidden = ap[ranked[gap]]
        texts[gap.start].set(text=f"from {hidden[0]:.3f} down to {hidden[-1]:.3f}", style="italic")
        ax.get_yticklabels()[gap.start].set(style="italic", color=MUTED)
    ax.axvline(mean, color=INK, linestyle="--", linewidth=1)
    ax.set(xlim=(0, 1.09), ylim=(len(names) - 0.4, -0.6), xlabel=f"AP{suffix}")
    n_classes = pluralize(len(ranked), "class", "classes")
    ax.set_title(f"{mean_name} {mean:.3f} (dashed) over {n_classes}")
    return style.finish(ax, "x")


def map_by_iou(
    results: DetectionResult | Mapping[str, DetectionResult], ax: Axes | None = None
) -> Axes:
    """Plot mAP against the IoU threshold, with one line per detector.

    Parameters
    ----------
    results : DetectionResult or mapping of str to DetectionResult
        One result, or several by the names to show in the legend.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created, independent of pyplot.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    models = results_by_name(results, DetectionResult)
    ax = ax or style.new_axes(6.4, 5.0)
    names = style.distinct_labels(models)
    for index, (name, result) in enumerate(zip(names, models.values(), strict=True)):
        thresholds = sorted(result.protocol.iou_thresholds)
        text = f"mmAP {result.mmap:.3f}"
        ax.plot(
            thresholds, [result.map_at(iou) for iou in thresholds], marker="o", clip_on=False,
            label=f"{name} ({text})" if name else text, **style.series_style(index),
        )  # fmt: skip
    ax.set(title="mAP by IoU threshold", xlabel="IoU threshold", ylabel="mAP", ylim=(0, 1))
    style.legend_below(ax)
    return style.finish(ax)


def standings(board: Leaderboard, *, ax: Axes | None = None) -> Axes:
    """Draw each model's score with its interval, from the best down.

    Parameters
    ----------
    board : Leaderboard
        The result of `deteval.leaderboard`.
    ax : Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.
    """
    if not isinstance(board, Leaderboard):
        raise InputError(f"This chart draws a Leaderboard: got {short_repr(board)}.")
    models = board.models
    ax = ax or style.new_axes(6.4, min(1.8 + 0.3 * len(models), _MAX_HEIGHT))
    for is_worse, label, colour, marker in (
        (False, "may be the best", PALETTE[0], "o"),
        (True, "worse", MUTED, "x"),
    ):
        rows = [at for at, model in enumerate(models) if (model.verdict == "worse") == is_worse]
        if rows:
            low, high = zip(*(models[at].headline_interval for at in rows), strict=True)
            ax.hlines(rows, low, high, colors=colour)
            ax.plot([models[at].headline for at in rows], rows, marker, color=colour, label=label)
    ax.set_yticks(range(len(models)), style.distinct_labels(model.name for model in models))
    ax.set_ylim(len(models) - 0.5, -0.5)
    ax.set_xlabel(f"{style.label_text(board.metric)}, with its {board.resampling.level} interval")
    style.legend_below(ax)
    return style.finish(ax, "x")
