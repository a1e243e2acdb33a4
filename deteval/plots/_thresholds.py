"""The chart of precision, recall and F1 against the score threshold."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from deteval._analysis.operating_points import Candidates, Counts, Goal
from deteval._analysis.ranked_matches import MatchesAtIou
from deteval._api.result import DetectionResult
from deteval._data import Id
from deteval._detection.scores import as_deployed
from deteval._utils.errors import InputError
from deteval.classification._samples import class_index
from deteval.plots import _style as style
from deteval.plots._models import checked_result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_POINTS = 2000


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
    if len(ends) > _MAX_POINTS:  # evenly along the axis, where most scores are low
        grid = np.linspace(-score[0], -score[-1], _MAX_POINTS)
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
        ax.plot(best, f1, "o", color=style.INK, mec="white", ms=8, zorder=4, label=text)
    ax.set_title(f"By score at IoU {matched.iou:.2f}: {subject}")
    ax.set(xlabel="Least score kept", ylim=(-0.01, 1.02))
    style.legend_below(ax)
    return style.finish(ax)
