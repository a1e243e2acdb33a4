"""Many precision-recall curves in flat arrays, traced from the outcomes of matching."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from deteval._data.outcomes import THRESHOLDS_PER_WORD, Outcomes
from deteval._utils import parallel
from deteval._utils.arrays import FloatArray, IndexArray, OffsetArray, offsets_of
from deteval.curves import _sweep


class Curves(NamedTuple):
    """The points of many curves, concatenated.

    Only the points where recall rises are kept, because the envelope depends on no others.
    """

    starts: OffsetArray  # curve c has the points starts[c]:starts[c + 1]
    tp: FloatArray  # (point,): cumulative true positives
    fp: FloatArray  # (point,): cumulative false positives
    position: IndexArray  # (point,): the detection's position in the ranking
    n_objects: FloatArray  # (curve,): the number of ground-truth objects
    final_fp: FloatArray  # (curve,): false positives at the end of the ranking

    def gains(self) -> FloatArray:
        """The increase in TP at each point."""
        gains = np.diff(self.tp, prepend=0.0)
        firsts = self.starts[:-1][np.diff(self.starts) > 0]
        gains[firsts] = self.tp[firsts]
        return gains

    def total(self, values: np.typing.NDArray[np.generic]) -> FloatArray:
        """Sum `values`, which has one entry per point, over each curve."""
        totals, filled = np.zeros(len(self.n_objects)), np.diff(self.starts) > 0
        totals[filled] = np.add.reduceat(values, self.starts[:-1][filled], dtype=np.float64)
        return totals

    def per_object(self, totals: FloatArray) -> FloatArray:
        """Divide one total per curve by its number of objects; NaN if it has none."""
        return totals / np.where(self.n_objects > 0, self.n_objects, np.nan)


def trace_curves(
    outcomes: Outcomes, area: int = 0, classes: tuple[int, int] | None = None
) -> Curves:
    """Build one curve per class and IoU threshold, ordered by class and then by threshold.

    `area` is the index of the area range. `classes` is a (start, stop) range of class indices, and
    defaults to all classes.
    """
    first, stop = classes or (0, outcomes.n_classes)
    class_starts = outcomes.starts[first : stop + 1]
    pair_starts = np.searchsorted(outcomes.position, class_starts.astype(np.int32))
    words = list(enumerate(parallel.chunks(outcomes.n_thresholds, THRESHOLDS_PER_WORD)))
    counts = np.zeros((stop - first, outcomes.n_thresholds), np.int64)
    for word, (low, high) in words:
        _sweep.count_true_positives(
            pair_starts, outcomes.true_positive[area, word], counts[:, low:high]
        )
    starts = offsets_of(counts.ravel())
    (tp, fp), position = np.empty((2, starts[-1])), np.empty(starts[-1], np.int32)
    final_fp = np.empty(counts.shape)
    for word, (low, high) in words:
        _sweep.trace_points(
            class_starts, outcomes.ignore_if_unmatched[area].view(np.uint8),
            pair_starts, outcomes.position,
            outcomes.matched[area, word], outcomes.true_positive[area, word], outcomes.credit,
            starts[:-1].reshape(counts.shape)[:, low:high], tp, fp, position, final_fp[:, low:high],
        )  # fmt: skip
    objects = outcomes.n_objects[area, first:stop]
    return Curves(starts, tp, fp, position, objects.repeat(outcomes.n_thresholds), final_fp.ravel())
