"""The annotated confusion matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from deteval._report.palette import INK
from deteval._utils.params import check_count
from deteval.classification import ClassificationResult
from deteval.classification._counts import Normalise, Tally, normalised
from deteval.plots._models import checked_result
from deteval.plots._style import SEQUENTIAL, distinct_labels, finish, new_axes
from deteval.semantic import SemanticResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHARES = {"truth": "each true class", "prediction": "each predicted class", "all": "all samples"}


def confusion_matrix(
    result: ClassificationResult | SemanticResult,
    ax: Axes | None = None,
    *,
    normalise: Normalise | None = None,
    most: int = 24,
) -> Axes:
    """Plot a classifier's confusion matrix, with true classes in rows and predictions in columns.

    Parameters
    ----------
    result : ClassificationResult or SemanticResult
        The result of `deteval.classification.evaluate`, or of
        `deteval.semantic.evaluate`, whose samples are pixels.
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
    """
    if not isinstance(result, SemanticResult):
        checked_result(result, ClassificationResult)
    return draw_matrix(result.confusion_matrix(), result.classes, ax, normalise, most)


def draw_matrix(
    matrix: Tally,
    classes: Sequence[object],
    ax: Axes | None,
    normalise: Normalise | None,
    most: int,
) -> Axes:
    """Draw counts by true and predicted class. The options are those of `confusion_matrix`."""
    most = check_count(most, "most")
    names, title = distinct_labels(classes, 24), "Confusion matrix"
    if len(names) > most:
        kept = _most_confused(matrix, most)
        title += f": the {most} most confused of {len(names):,} classes"
        names = [*(names[index] for index in kept), f"({len(names) - most:,} others)"]
        rest = np.setdiff1d(np.arange(len(matrix)), kept)
        for _ in range(2):
            matrix = np.vstack([matrix[kept], matrix[rest].sum(axis=0)]).T
    # Counts are coloured by their share of the row, because rare classes would otherwise be blank.
    shares = np.nan_to_num(normalised(matrix, normalise or "truth"))
    cells = {
        (row, column): _format_share(shares[row, column]) if normalise else str(matrix[row, column])
        for row, column in np.argwhere(matrix >= (len(names) > 6)).tolist()
    }
    if len(classes) > most:  # the pooled cell would add correct and wrong predictions together
        shares[-1, -1] = np.nan
        cells.pop((most, most), None)
    n, longest = len(names), max(map(len, names))
    size = max(3.2, n * max(0.34, 0.1 + 0.065 * max(map(len, cells.values()), default=1)))
    slanted = 0.09 * longest > size / n
    ax = ax or new_axes(size + 2 + 0.085 * longest, size + 1.1 + 0.06 * longest * slanted)
    image = ax.imshow(shares, cmap=SEQUENTIAL, vmin=0, vmax=1)
    for (row, column), text in cells.items():
        colour = "white" if shares[row, column] > 0.6 else INK
        ax.text(column, row, text, ha="center", va="center", color=colour, size=8 if n > 6 else 11)
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    ax.set_xticks(range(n), names, fontsize=9, **slant)  # type: ignore[arg-type]
    ax.set_yticks(range(n), names, fontsize=9)
    for draw in (ax.hlines, ax.vlines):
        draw(np.arange(1, n) - 0.5, -0.5, n - 0.5, color="white", linewidth=1)
    ax.set(title=title, xlabel="Predicted", ylabel="True")
    scale = ax.inset_axes((1.03, 0, 0.2 / size, 1))
    ax.figure.colorbar(image, cax=scale, label=f"Share of {_SHARES[normalise or 'truth']}")
    return finish(ax, None)


def _most_confused(matrix: Tally, most: int) -> list[int]:
    """Return the classes of the most frequent errors, each next to the one it is mistaken for."""
    rows, columns = np.nonzero(matrix)
    mistakes = np.where(rows == columns, 0, matrix[rows, columns])
    order = np.argsort(-mistakes, kind="stable")
    pairs = np.column_stack([rows[order], columns[order]]).ravel().tolist()
    return list(dict.fromkeys([*pairs, *range(len(matrix))]))[:most]


def _format_share(share: float) -> str:
    return "<.01" if 0 < share < 0.005 else f"{share:.2f}"
