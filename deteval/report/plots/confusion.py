"""The annotated confusion matrix."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from deteval._utils.params import check_count
from deteval.classification import ClassificationResult
from deteval.classification.counts import Tally, normalised
from deteval.report.chart_style import INK, SEQUENTIAL, distinct_labels, finish, new_axes
from deteval.report.plots.models import only

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHARES = {"truth": "each true class", "prediction": "each predicted class", "all": "all samples"}


def confusion_matrix(
    result: ClassificationResult,
    ax: Axes | None = None,
    *,
    normalise: str | None = None,
    most: int = 24,
) -> Axes:
    """Rows are truth. Cells hold counts, or shares as in `result.confusion_matrix`.

    Of more than `most` classes, those most confused with each other are shown, and the rest pooled.
    """
    matrix = only(result, ClassificationResult).confusion_matrix()
    classes, most = result.classes, check_count(most, "most")
    names, title = distinct_labels(classes, 24), "Confusion matrix"
    if len(names) > most:
        kept = _most_confused(matrix, most)
        title += f": the {most} most confused of {len(names):,} classes"
        names = [*(names[each] for each in kept), f"({len(names) - most:,} others)"]
        rest = np.setdiff1d(np.arange(len(matrix)), kept)
        for _ in range(2):
            matrix = np.vstack([matrix[kept], matrix[rest].sum(axis=0)]).T
    # Colour follows the share of the row even beside counts, or rare classes would all be blank.
    shares = np.nan_to_num(normalised(matrix, normalise or "truth"))
    cells = {
        (row, column): _share(shares[row, column]) if normalise else str(matrix[row, column])
        for row, column in np.argwhere(matrix >= (len(names) > 6)).tolist()
    }
    if len(classes) > most:  # among the pooled classes, hits and mistakes would be one number
        shares[-1, -1] = np.nan
        cells.pop((most, most), None)
    n, longest = len(names), max(map(len, names))
    side = max(3.2, n * max(0.34, 0.1 + 0.065 * max(map(len, cells.values()), default=1)))
    slanted = 0.09 * longest > side / n
    ax = ax or new_axes(side + 2 + 0.085 * longest, side + 1.1 + 0.06 * longest * slanted)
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
    scale = ax.inset_axes((1.03, 0, 0.2 / side, 1))
    ax.figure.colorbar(image, cax=scale, label=f"Share of {_SHARES[normalise or 'truth']}")
    return finish(ax, None)


def _most_confused(matrix: Tally, most: int) -> list[int]:
    """The classes of the commonest mistakes, each beside the one that it is mistaken for."""
    rows, columns = np.nonzero(matrix)
    mistakes = np.where(rows == columns, 0, matrix[rows, columns])
    order = np.argsort(-mistakes, kind="stable")
    pairs = np.column_stack([rows[order], columns[order]]).ravel().tolist()
    return list(dict.fromkeys([*pairs, *range(len(matrix))]))[:most]


def _share(share: float) -> str:
    return "<.01" if 0 < share < 0.005 else f"{share:.2f}"
