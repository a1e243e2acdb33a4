"""The per-image attributes of pycocotools: `evalImgs` and `ious`.

They are built from the match table or, for scripts that replace the overlaps or edit the entries,
one cell at a time. A *cell* is one class in one image.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from operator import itemgetter
from typing import Any

import numpy as np

from deteval._data import Annotations
from deteval._data.outcomes import THRESHOLDS_PER_WORD, Outcomes
from deteval._data.ranking import rank_in_group
from deteval._detection.matching.pairs import find_pairs
from deteval._detection.matching.selection import labels_of
from deteval._detection.matching.table import MatchTable
from deteval._utils.arrays import FloatArray, IndexArray, OffsetArray, offsets_of
from deteval.compat._engine import EngineMatches
from deteval.compat._geometries import values_of
from deteval.compat._reference import require
from deteval.curves._classes import coco_arrays

_PAIRS_PER_SEARCH = 1 << 22
_SCORE = itemgetter("score")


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
                "maxDet": axes.max_dets[-1],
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


def by_score(detections: list[Any], max_dets: int) -> list[Any] | None:
    """Return the top detections in stable order, or None unless the scores are plain floats."""
    for detection in detections:
        if type(score := detection["score"]) is not float or score != score:
            return None
    return sorted(detections, key=_SCORE, reverse=True)[:max_dets]


def cell_entry(
    objects: list[Any], detections: list[Any], overlaps: Any, thresholds: FloatArray, bounds: Any
) -> dict[str, Any]:
    """Return the fields of an entry of `evalImgs` that describe matches of ranked detections."""
    low, high = bounds[0], bounds[1]
    for record in objects:
        record["_ignore"] = (
            1 if record["ignore"] or record["area"] < low or record["area"] > high else 0
        )
    order, shape = [0] * len(objects), (len(thresholds), len(detections))
    if len(objects) > 1:
        order = sorted(range(len(objects)), key=lambda column: objects[column]["_ignore"])
        objects = [objects[column] for column in order]
    dt_matches, gt_matches = np.zeros(shape), np.zeros((shape[0], len(objects)))
    dt_ignore = np.empty(shape, bool)
    dt_ignore[:] = [record["area"] < low or record["area"] > high for record in detections]
    if len(overlaps):
        limits = np.minimum(thresholds, 1 - 1e-10).tolist()
        for step, row, column in _matches(objects, detections, overlaps.tolist(), order, limits):
            match = objects[column]
            dt_matches[step, row], gt_matches[step, column] = match["id"], detections[row]["id"]
            if match["_ignore"] or match["id"]:  # a match to id 0 is read as none
                dt_ignore[step, row] = match["_ignore"]
    return {
        "dtIds": [record["id"] for record in detections],
        "gtIds": [record["id"] for record in objects],
        "dtMatches": dt_matches,
        "gtMatches": gt_matches,
        "dtScores": [record["score"] for record in detections],
        "gtIgnore": np.array([record["_ignore"] for record in objects]),
        "dtIgnore": dt_ignore,
    }


def _matches(
    objects: list[Any],
    detections: list[Any],
    overlaps: list[list[float]],
    order: list[int],
    limits: list[float],
) -> list[tuple[int, int, int]]:
    """Match greedily, and return the threshold, detection and object of each match."""
    lowest, taken, matches = min(limits), set[tuple[int, int]](), []
    for row, detection in enumerate(detections):
        values = overlaps[row]
        near = [(at, values[column]) for at, column in enumerate(order) if values[column] >= lowest]
        for step, best in enumerate(limits if near else ()):
            chosen = -1
            for at, overlap in near:
                if overlap < best or ((step, at) in taken and not int(objects[at]["iscrowd"])):
                    continue
                if chosen >= 0 and objects[at]["_ignore"] > objects[chosen]["_ignore"]:
                    break
                best, chosen = overlap, at
            if chosen >= 0:
                matches.append((step, row, chosen))
                if detection["id"] > 0:
                    taken.add((step, chosen))
    return matches


def arrays_of(entries: list[Any], axes: Any, recalls: FloatArray) -> dict[str, FloatArray]:
    """Compute `precision`, `recall` and `scores` from entries by class, area range and image."""
    n_images, n_areas = len(axes.images), len(axes.areas)
    require(len(entries) == len(axes.classes) * n_areas * n_images > 0, "evalImgs has another size")
    parts = []
    for area in range(n_areas):
        starts = range(area * n_images, len(entries), n_areas * n_images)
        by_class = [list(filter(None, entries[start : start + n_images])) for start in starts]
        outcomes = _outcomes(by_class, axes.n_thresholds)
        parts.append(arrays := coco_arrays(outcomes, axes.max_dets, recalls))
        for values in arrays:
            values[..., outcomes.n_objects[0] == 0, :, :] = -1
    joined = (np.concatenate(arrays, axis=-2) for arrays in zip(*parts, strict=True))
    return dict(zip(parts[0]._fields, joined, strict=True))


def _outcomes(by_class: list[list[Any]], n_thresholds: int) -> Outcomes:
    """Convert one area range to outcomes. An ignored detection is matched, but no true positive."""
    require(n_thresholds <= THRESHOLDS_PER_WORD, "there are many thresholds")
    cells = [cell for of_class in by_class for cell in of_class]
    cell_class = np.arange(len(by_class)).repeat(list(map(len, by_class)))
    scores, flags = values_of(cells, "dtScores"), values_of(cells, "gtIgnore")
    counts = np.fromiter(map(len, scores), np.int64, len(cells))
    score = np.array([value for values in scores for value in values])
    require(score.dtype.kind == "f" and not np.isnan(score).any(), "a score is odd")
    has_match, ignored = (
        np.concatenate([np.empty((n_thresholds, 0), bool), *values_of(cells, key)], axis=1) != 0
        for key in ("dtMatches", "dtIgnore")
    )
    require(
        has_match.shape == ignored.shape == (n_thresholds, len(score)), "an entry's shapes differ"
    )
    label = cell_class.repeat(counts)
    order = np.lexsort((-score, label))
    bits = np.uint32(1) << np.arange(n_thresholds, dtype=np.uint32)
    matched, true_positive = (
        (bits @ mask)[order] for mask in (has_match | ignored, has_match & ~ignored)
    )
    position = np.flatnonzero(matched).astype(np.int32)
    object_class = cell_class.repeat(list(map(len, flags)))
    n_objects = np.bincount(object_class, np.concatenate([[], *flags]) == 0, len(by_class))
    return Outcomes(
        n_thresholds=n_thresholds,
        n_objects=n_objects[None].astype(np.float64),
        starts=offsets_of(np.bincount(label, minlength=len(by_class))),
        score=score[order].astype(np.float64),
        rank_in_image=rank_in_group(offsets_of(counts))[order],
        ignore_if_unmatched=np.zeros((1, len(score)), bool),
        position=position,
        matched=matched[None, None, position].copy(),
        true_positive=true_positive[None, None, position].copy(),
    )
