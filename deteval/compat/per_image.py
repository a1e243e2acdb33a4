"""`evalImgs` and `ious`, read off the match table. A *cell* is one class in one image."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from deteval._utils.arrays import IndexArray, OffsetArray, offsets_of
from deteval.compat.matched import Matched
from deteval.data.annotations import Annotations
from deteval.matching.pairs import find_pairs
from deteval.matching.selection import labels_of

_PAIRS_PER_SEARCH = 1 << 22


@dataclass(frozen=True, eq=False)
class _Cells:
    """The cells that hold anything, and the rows of both sides in the order of their cells."""

    numbers: list[int]  # class x number of images + image
    object_cell: OffsetArray  # (object,): an index into `numbers`
    detection_cell: OffsetArray  # (position,)
    object_starts: OffsetArray
    detection_starts: OffsetArray
    positions: OffsetArray  # by cell, each cell's from its best score down

    @classmethod
    def of(cls, matched: Matched) -> _Cells:
        table = matched.table

        def number(rows: Annotations) -> OffsetArray:
            return labels_of(rows, table.protocol) * np.int64(len(rows.images)) + rows.image

        both = np.concatenate([number(table.truth), number(table.detections)[table.ranked]])
        numbers, cell = np.unique(both, return_inverse=True)
        objects, found = np.split(cell, [len(table.truth)])
        starts = [
            offsets_of(np.bincount(each, minlength=len(numbers))) for each in (objects, found)
        ]
        order = np.argsort(found, kind="stable")
        return cls(numbers.tolist(), objects, found, starts[0], starts[1], order)

    def spans(self) -> list[tuple[int, slice, slice]]:
        """Each cell's number, objects and detections."""
        objects, found = (
            [slice(*span) for span in pairwise(starts.tolist())]
            for starts in (self.object_starts, self.detection_starts)
        )
        return list(zip(self.numbers, objects, found, strict=True))


def eval_images(matched: Matched) -> list[dict[str, Any] | None]:
    """One entry for each class, area range and image, in that order; None for an empty cell."""
    axes, table, cells = matched.axes, matched.table, _Cells.of(matched)
    outcomes, pairs, spans = table.outcomes, table.pairs, cells.spans()
    n_images, n_areas = len(axes.images), len(axes.areas)
    entries: list[dict[str, Any] | None] = [None] * (len(axes.classes) * n_areas * n_images)
    ranked_ids = matched.detection_ids[table.ranked]
    ids, scores = ranked_ids[cells.positions].tolist(), outcomes.score[cells.positions].tolist()

    for area, bounds in enumerate(axes.areas):
        ignored = ~table.counted[area]
        taken = np.zeros((axes.n_thresholds, len(ranked_ids)))
        takers = np.zeros((axes.n_thresholds, len(ignored)))
        spared = np.zeros(taken.shape, bool)
        for row, lane in enumerate(matched.lanes):
            claimed = outcomes.flags(outcomes.matched, area, lane)
            position, partner = pairs.position[claimed], pairs.object[claimed]
            taken[row, position] = matched.object_ids[partner]
            takers[row, partner] = ranked_ids[position]  # of a crowd's, the last stays
            spared[row, position] = ignored[partner]
        spared |= (taken == 0) & outcomes.ignore_if_unmatched[area]

        order = np.lexsort((ignored, cells.object_cell))
        object_ids, flags = matched.object_ids[order].tolist(), ignored[order].astype(int)
        taken, spared = taken.take(cells.positions, axis=1), spared.take(cells.positions, axis=1)
        takers = takers.take(order, axis=1)
        own_bounds = list(bounds)
        for number, objects, found in spans:
            label, image = divmod(number, n_images)
            entries[(label * n_areas + area) * n_images + image] = {
                "image_id": axes.images[image],
                "category_id": axes.classes[label],
                "aRng": own_bounds,
                "maxDet": axes.caps[-1],
                "dtIds": ids[found],
                "gtIds": object_ids[objects],
                "dtMatches": taken[:, found],
                "gtMatches": takers[:, objects],
                "dtScores": scores[found],
                "gtIgnore": flags[objects] if objects.stop > objects.start else np.empty(0),
                "dtIgnore": spared[:, found],
            }
    return entries


def overlaps(matched: Matched) -> dict[tuple[Any, Any], Any]:
    """For each image and class, detections by objects; an empty list if either side is empty."""
    axes, table, cells = matched.axes, matched.table, _Cells.of(matched)
    order = np.argsort(cells.object_cell, kind="stable")
    column = np.argsort(order) - cells.object_starts[cells.object_cell]
    # All matrices lie end to end, with one row for each detection.
    rows = offsets_of(np.diff(cells.object_starts)[cells.detection_cell[cells.positions]])
    values = np.zeros(rows[-1])
    detections: IndexArray = table.ranked[cells.positions]
    cuts = np.searchsorted(rows, np.arange(0, rows[-1], _PAIRS_PER_SEARCH)).tolist()
    for start, stop in pairwise([*cuts, len(detections)]):
        pairs = find_pairs(table.truth, table.detections, detections[start:stop], table.protocol, 0)
        values[rows[start + pairs.position] + column[pairs.object]] = pairs.overlap

    ious: dict[tuple[Any, Any], Any] = {
        (image, label): [] for image in axes.images for label in axes.classes
    }
    for number, objects, found in cells.spans():
        if (matrix := values[rows[found.start] : rows[found.stop]]).size:
            label, image = divmod(number, len(axes.images))
            key = axes.images[image], axes.classes[label]
            ious[key] = matrix.reshape(-1, objects.stop - objects.start)
    return ious
