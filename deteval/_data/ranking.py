"""The one order of scores: highest first, then by image, then as given."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from deteval._data import _ranking
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, OffsetArray

_ROWS_PER_TASK = 1 << 16


class Ranking(NamedTuple):
    """Rows in groups (classes, as a rule), each group from its best score down."""

    rows: IndexArray  # the row at each position
    starts: OffsetArray  # the positions of each group
    rank_in_image: IndexArray  # at each position, the earlier rows of the same group and image

    def keep(self, kept: BoolArray) -> Ranking:
        """Keep the flagged positions. Ranks within images stay as they were."""
        if kept.all():
            return self
        starts = self.starts - np.searchsorted(np.flatnonzero(~kept), self.starts)
        return Ranking(self.rows[kept], starts, self.rank_in_image[kept])


def group_rows(group: IndexArray, n_groups: int) -> tuple[IndexArray, OffsetArray]:
    """Sort the rows by group, stably. Return them and the offsets of the groups."""
    rows, starts = np.empty(len(group), np.int32), np.zeros(n_groups + 1, np.int64)
    _ranking.group_rows(group, starts, rows)
    return rows, starts


def rank(
    scores: FloatArray,
    group: IndexArray | None = None,
    n_groups: int = 1,
    image: IndexArray | None = None,
) -> Ranking:
    """Rank scores, none of them NaN, within each group. By default there is one group and image."""
    zeros = np.zeros(len(scores), np.int32)
    rows, starts = group_rows(zeros if group is None else group, n_groups)
    images = zeros if image is None else image
    n_images = int(images.max(initial=0)) + 1
    rank_in_image = np.empty(len(rows), np.int32)

    def sort(block: tuple[int, int]) -> None:
        bounds = starts[block[0] : block[1] + 1]
        scratch = np.empty((2, 2 * np.diff(bounds).max(initial=1)), np.uint64)
        _ranking.sort_groups(scores, images, n_images, bounds, rows, rank_in_image, scratch)

    parallel.map_all(sort, group_blocks(starts), "Ranking")
    return Ranking(rows, starts, rank_in_image)


def rank_in_group(starts: OffsetArray) -> IndexArray:
    """At each position, count the earlier rows of the same group."""
    return (np.arange(starts[-1]) - starts[:-1].repeat(np.diff(starts))).astype(np.int32)


def group_blocks(starts: OffsetArray, max_groups: int = 1 << 30) -> list[tuple[int, int]]:
    """Divide the groups into blocks (first, stop), each with about enough rows for one task."""
    n_groups = len(starts) - 1
    by_rows = np.searchsorted(starts, np.arange(0, starts[-1], _ROWS_PER_TASK)).tolist()
    edges = sorted({0, *by_rows, *range(0, n_groups, max_groups), n_groups})
    return list(pairwise(edges)) or [(0, 0)]


def places_in_group(group: IndexArray, n_groups: int) -> IndexArray:
    """For each row, count the earlier rows of its group."""
    rows, starts = group_rows(group, n_groups)
    places = np.empty(len(group), np.int32)
    places[rows] = rank_in_group(starts)
    return places
