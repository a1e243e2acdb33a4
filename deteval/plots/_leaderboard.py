"""The chart of a leaderboard."""

from __future__ import annotations

from typing import TYPE_CHECKING

from deteval._analysis.comparison.leaderboard import Leaderboard
from deteval._report.palette import MUTED, PALETTE
from deteval._utils.errors import InputError, short_repr
from deteval.plots._style import distinct_labels, finish, label_text, legend_below, new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_HEIGHT = 40  # inches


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
    ax = ax or new_axes(6.4, min(1.8 + 0.3 * len(models), _MAX_HEIGHT))
    for is_worse, label, colour, marker in (
        (False, "may be the best", PALETTE[0], "o"),
        (True, "worse", MUTED, "x"),
    ):
        rows = [at for at, model in enumerate(models) if (model.verdict == "worse") == is_worse]
        if rows:
            low, high = zip(*(models[at].headline_interval for at in rows), strict=True)
            ax.hlines(rows, low, high, colors=colour)
            ax.plot([models[at].headline for at in rows], rows, marker, color=colour, label=label)
    ax.set_yticks(range(len(models)), distinct_labels(model.name for model in models))
    ax.set_ylim(len(models) - 0.5, -0.5)
    ax.set_xlabel(f"{label_text(board.metric)}, with its {board.resampling.level} interval")
    legend_below(ax)
    return finish(ax, "x")
