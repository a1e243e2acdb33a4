"""AP by class, and mAP by IoU threshold."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from deteval._utils.params import check_count
from deteval.classification import ClassificationResult
from deteval.errors import InputError, pluralize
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
from deteval.report.plots.models import Result, named, only, view_of
from deteval.result import DetectionResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def class_ap(
    result: Result, ax: Axes | None = None, *, iou: float | None = None, most: int = 40
) -> Axes:
    """Each class's AP as a bar, best first. Of more than `most`, the best and the worst.

    A detector's AP is at `iou` or, by default, the mean over its thresholds.
    """
    model: Any = only(result, ClassificationResult, DetectionResult)
    view = view_of(model, iou)
    ap, setting, mean_name = view.ap, view.setting, "mAP"
    if isinstance(model, DetectionResult) and iou is None and model.ap.shape[1] > 1:
        ap, mean_name = model.ap.mean(axis=1), "mmAP"
        setting = f", mean over {model.ap.shape[1]} IoU thresholds"
    ranked = sorted(np.flatnonzero(~np.isnan(ap)).tolist(), key=lambda each: -ap[each])
    if not ranked:
        raise InputError("There is no AP to draw: no class has ground truth.")
    most = check_count(most, "most")
    labels = distinct_labels(view.names)
    names, values = [labels[each] for each in ranked], ap[ranked].tolist()
    mean, gap = float(np.mean(values)), None
    if len(ranked) > most:
        gap = slice((most + 1) // 2, len(ranked) - most // 2)
        names[gap], values[gap] = [f"{len(ranked) - most:,} more"], [0.0]

    ax = ax or new_axes(7.5, 1.7 + 0.22 * len(names))
    bars = ax.barh(range(len(names)), values, height=0.72, color=PALETTE[0])
    ax.set_yticks(range(len(names)), names, fontsize=9)
    white = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}  # over the line of the mean
    texts = ax.bar_label(bars, fmt="%.3f", padding=3, fontsize=8, bbox=white)
    if gap:
        hidden = ap[ranked[gap]]
        texts[gap.start].set(text=f"from {hidden[0]:.3f} down to {hidden[-1]:.3f}", style="italic")
        ax.get_yticklabels()[gap.start].set(style="italic", color=MUTED)
    ax.axvline(mean, color=INK, linestyle="--", linewidth=1)
    ax.set(xlim=(0, 1.09), ylim=(len(names) - 0.4, -0.6), xlabel=f"AP{setting}")
    ax.set_title(
        f"{mean_name} {mean:.3f} (dashed) over {pluralize(len(ranked), 'class', 'classes')}"
    )
    return finish(ax, "x")


def map_by_iou(
    results: DetectionResult | Mapping[str, DetectionResult], ax: Axes | None = None
) -> Axes:
    """mAP against the IoU threshold, of one detector or of several given by name."""
    models = named(results, DetectionResult)
    ax = ax or new_axes(6.4, 5.0)
    for index, (name, result) in enumerate(
        zip(distinct_labels(models), models.values(), strict=True)
    ):
        thresholds = sorted(result.protocol.iou_thresholds)
        text = f"mmAP {result.mmap:.3f}"
        ax.plot(
            thresholds, [result.map_at(each) for each in thresholds], marker="o", clip_on=False,
            label=f"{name} ({text})" if name else text, **series_style(index),
        )  # fmt: skip
    ax.set(title="mAP by IoU threshold", xlabel="IoU threshold", ylabel="mAP", ylim=(0, 1))
    legend_below(ax)
    return finish(ax)
