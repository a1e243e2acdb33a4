"""Build `evalImgs` and `ious` from the match table. A *cell* is one class in one image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import numpy as np

from deteval._data import Annotations
from deteval._detection.matching.pairs import find_pairs
from deteval._detection.matching.selection import labels_of
from deteval._detection.matching.table import MatchTable
from deteval._utils.arrays import IndexArray, OffsetArray, offsets_of
from deteval.compat._engine import EngineMatches

_PAIRS_PER_SEARCH = 1 << 22


@dataclass(frozen=True, eq=False)
class _Cells:
    """The cells that are not empty, and the objects and detections grouped by cell."""

    numbers: list[int]  # class index * number of images + image index
    object_cell: OffsetArray  # (object,): an index into `numbers`
    detection_cell: OffsetArray  # (ranked detection,): an index into `numbers`
    object_starts: OffsetArray
    detection_starts: OffsetArray
    positions: OffsetArray  # the ranked detections, sorted by cell and then by descending score

    @classmethod
    def of(cls, table: MatchTable) -> _Cells:
        def number(rows: Annotations) -> OffsetArray:
            return labels_of(rows, table.protocol) * np.int64(len(rows.images)) + rows.image

        both = np.concatenate([number(table.truth), number(table.detections)[table.ranked]])
        numbers, cell = np.unique(both, return_inverse=True)
        gt_cell, dt_cell = np.split(cell, [len(table.truth)])
        starts = [
            offsets_of(np.bincount(part, minlength=len(numbers))) for part in (gt_cell, dt_cell)
        ]
        order = np.argsort(dt_cell, kind="stable")
        return cls(numbers.tolist(), gt_cell, dt_cell, starts[0], starts[1], order)

    def spans(self) -> list[tuple[int, slice, slice]]:
        """Return each cell's number, and the slices of its objects and of its detections."""
        gt_spans, dt_spans = (
            [slice(*span) for span in pairwise(starts.tolist())]
            for starts in (self.object_starts, self.detection_starts)
        )
        return list(zip(self.numbers, gt_spans, dt_spans, strict=True))


def eval_images(matches: EngineMatches) -> list[dict[str, Any] | None]:
    """Return one entry per class, area range and image, in that order; None for an empty cell."""
    axes, table, cells = matches.axes, matches.table, _Cells.of(matches.table)
    outcomes, pairs, spans = table.outcomes, table.pairs, cells.spans()
    n_images, n_areas = len(axes.images), len(axes.areas)
    entries: list[dict[str, Any] | None] = [None] * (len(axes.classes) * n_areas * n_images)
    ranked_ids = matches.detection_ids[table.ranked]
    ids, scores = ranked_ids[cells.positions].tolist(), outcomes.score[cells.positions].tolist()

    for area, bounds in enumerate(axes.areas):
        ignored = ~table.counted[area]
        dt_matches = np.zeros((axes.n_thresholds, len(ranked_ids)))
        gt_matches = np.zeros((axes.n_thresholds, len(ignored)))
        dt_ignore = np.zeros(dt_matches.shape, bool)
        for row, threshold in enumerate(matches.threshold_indices):
            is_matched = outcomes.flags(outcomes.matched, area, threshold)
            position, gt_row = pairs.position[is_matched], pairs.object[is_matched]
            dt_matches[row, position] = matches.object_ids[gt_row]
            gt_matches[row, gt_row] = ranked_ids[position]  # a crowd keeps its last match
            dt_ignore[row, position] = ignored[gt_row]
        dt_ignore |= (dt_matches == 0) & outcomes.ignore_if_unmatched[area]

        order = np.lexsort((ignored, cells.object_cell))
        object_ids, flags = matches.object_ids[order].tolist(), ignored[order].astype(int)
        dt_matches = dt_matches.take(cells.positions, axis=1)
        dt_ignore = dt_ignore.take(cells.positions, axis=1)
        gt_matches = gt_matches.take(order, axis=1)
        area_range = list(bounds)
        for number, gt_span, dt_span in spans:
            label, image = divmod(number, n_images)
            entries[(label * n_areas + area) * n_images + image] = {
                "image_id": axes.images[image],
                "category_id": axes.classes[label],
                "aRng": area_range,
                "maxDet": axes.caps[-1],
                "dtIds": ids[dt_span],
                "gtIds": object_ids[gt_span],
                "dtMatches": dt_matches[:, dt_span],
                "gtMatches": gt_matches[:, gt_span],
                "dtScores": scores[dt_span],
                "gtIgnore": flags[gt_span] if gt_span.stop > gt_span.start else np.empty(0),
                "dtIgnore": dt_ignore[:, dt_span],
            }
    return entries


def overlaps(
    table: MatchTable, images: Sequence[Any], classes: Sequence[Any]
) -> dict[tuple[Any, Any], Any]:
    """Return a (detection, object) matrix per image and class, or [] if it would be empty."""
    cells = _Cells.of(table)
    order = np.argsort(cells.object_cell, kind="stable")
    column = np.argsort(order) - cells.object_starts[cells.object_cell]
    # The matrices are stored one after another in a flat array, with one row per detection.
    rows = offsets_of(np.diff(cells.object_starts)[cells.detection_cell[cells.positions]])
    values = np.zeros(rows[-1])
    detections: IndexArray = table.ranked[cells.positions]
    block_starts = np.searchsorted(rows, np.arange(0, rows[-1], _PAIRS_PER_SEARCH)).tolist()
    for start, stop in pairwise([*block_starts, len(detections)]):
        pairs = find_pairs(table.truth, table.detections, detections[start:stop], table.protocol, 0)
        values[rows[start + pairs.position] + column[pairs.object]] = pairs.overlap

    ious: dict[tuple[Any, Any], Any] = {key: [] for key in product(images, classes)}
    for number, gt_span, dt_span in cells.spans():
        if (matrix := values[rows[dt_span.start] : rows[dt_span.stop]]).size:
            label, image = divmod(number, len(images))
            ious[images[image], classes[label]] = matrix.reshape(-1, gt_span.stop - gt_span.start)
    return ious
