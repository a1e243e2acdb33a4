"""Charts of a diagnosis: reliability, the cost of each type of error, and confusion."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from deteval._analysis.diagnosis.advice import TITLES
from deteval._analysis.diagnosis.error_types import NAMES
from deteval._analysis.diagnosis.result import Diagnosis
from deteval._report.palette import INK, MUTED, PALETTE
from deteval._utils.errors import InputError, short_repr
from deteval.classification._counts import Normalise
from deteval.classification._samples import MAX_MATRIX_CLASSES
from deteval.plots._confusion import draw_matrix
from deteval.plots._style import finish, legend_below, new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_LABELLED_BINS = 15


def reliability(diagnosis: Diagnosis, ax: Axes | None = None) -> Axes:
    """Plot a reliability diagram: the precision of each score bin against its mean score.

    Parameters
    ----------
    diagnosis : Diagnosis
        The result of `deteval.diagnose`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created, independent of pyplot.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    InputError
        If there are no detections, or some scores lie outside [0, 1].
    """
    calibration = _checked(diagnosis).calibration
    if calibration is None or not calibration.count.any():
        raise InputError("A reliability diagram needs detections with scores from 0 to 1.")
    filled = calibration.count > 0
    score, precision = calibration.mean_score[filled], calibration.precision[filled]
    left, width = calibration.edges[:-1][filled], calibration.edges[1]
    ax = ax or new_axes(6.4, 6.6)
    ax.bar(
        left, precision, width, align="edge", color=PALETTE[5], edgecolor="white", label="precision"
    )
    ax.vlines(score, precision, score, color=PALETTE[1], linewidth=2, label="gap to the mean score")
    ax.plot(score, precision, "o", color=PALETTE[0], mec="white", clip_on=False, zorder=4)
    ax.plot([0, 1], [0, 1], color=MUTED, linewidth=1, linestyle="--", label="calibrated")
    if len(filled) <= _MAX_LABELLED_BINS:
        above = ax.secondary_xaxis("top")
        above.set_xticks(left + width / 2, [f"{n:,}" for n in calibration.count[filled]])
        above.tick_params(length=0, labelsize=8, labelcolor=INK)
        above.set_xlabel("Detections", fontsize=8)
        above.spines["top"].set_visible(False)
    ax.set(xlim=(0, 1), ylim=(0, 1.02), xlabel="Score", ylabel="Precision")
    ax.set_title(f"Reliability at IoU {diagnosis.iou:g}: D-ECE {calibration.ece:.3f}")
    legend_below(ax)
    return finish(ax)


def error_costs(diagnosis: Diagnosis, ax: Axes | None = None) -> Axes:
    """Plot the mAP that fixing each type of error alone would gain, largest first.

    Parameters
    ----------
    diagnosis : Diagnosis
        The result of `deteval.diagnose`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created, independent of pyplot.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    InputError
        If no class has ground truth.
    """
    errors = _checked(diagnosis).errors
    if np.isnan(diagnosis.map):
        raise InputError("There is no cost to draw: no class has ground truth.")
    names = sorted(NAMES, key=lambda name: -errors.costs[name])
    costs = [errors.costs[name] for name in names]
    ax = ax or new_axes(6.4, 3.2)
    labels = [f"{TITLES[name]} ({errors.counts[name]:,})" for name in names]
    ax.bar_label(ax.barh(labels, costs, height=0.72, color=PALETTE[0]), fmt="%.3f", padding=3)
    ax.set(xlim=(0, max(costs[0], 0.01) * 1.15), ylim=(len(names) - 0.4, -0.6))
    ax.set(xlabel="mAP gained by fixing the type alone")
    ax.set_title(f"Errors at IoU {diagnosis.iou:g}, where mAP is {diagnosis.map:.3f}")
    return finish(ax, "x")


def detection_confusion(
    diagnosis: Diagnosis,
    ax: Axes | None = None,
    *,
    normalise: Normalise | None = None,
    most: int = 24,
) -> Axes:
    """Plot a detector's confusion matrix, with "(no match)" as an additional class.

    Rows are true classes and columns are predictions, at the diagnosis's score and IoU thresholds.

    Parameters
    ----------
    diagnosis : Diagnosis
        The result of `deteval.diagnose`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created, independent of pyplot.
    normalise : {"truth", "prediction", "all"}, optional
        Show each cell as a share of its row, its column or the total. By default the cells show
        counts, and their colour shows the share of the row.
    most : int, default 24
        The maximum number of classes. With more, the most confused classes are shown, and the rest
        are pooled into one row and column.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    InputError
        If there are no objects, and no detections reach the score threshold.
    """
    confusion = _checked(diagnosis).confusion
    if not len(confusion.count):
        raise InputError("There is no matrix to draw: no objects, and no detections that are kept.")
    names = [*confusion.classes.names, "(no match)"]
    if len(set(names)) < len(names):
        names = [f"{name} #{number}" for number, name in enumerate(names, 1)]
    if len(names) > MAX_MATRIX_CLASSES:
        raise InputError(f"A confusion matrix has at most {MAX_MATRIX_CLASSES:,} classes.")
    matrix = np.zeros((len(names), len(names)), np.int64)
    np.add.at(matrix, (confusion.truth, confusion.predicted), confusion.count)
    ax = draw_matrix(matrix, names, ax, normalise, most)
    ax.set_xlabel(f"Predicted, at scores of {diagnosis.score} or more and IoU {diagnosis.iou:g}")
    return ax


def _checked(diagnosis: Diagnosis) -> Diagnosis:
    if not isinstance(diagnosis, Diagnosis):
        raise InputError(f"This chart draws the result of diagnose(): got {short_repr(diagnosis)}.")
    return diagnosis
