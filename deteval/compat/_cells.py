"""pycocotools' per-image methods, for scripts that drive them. A *cell* is one class in one image.

Such scripts may replace the overlaps or edit the entries, so the engine's own search cannot serve.
"""

from __future__ import annotations

from operator import itemgetter
from typing import Any

import numpy as np

from deteval._data.outcomes import THRESHOLDS_PER_WORD, Outcomes
from deteval._data.ranking import rank_in_group
from deteval._utils.arrays import FloatArray, offsets_of
from deteval.compat._geometries import values_of
from deteval.compat._reference import require
from deteval.curves._classes import coco_arrays

_SCORE = itemgetter("score")


def by_score(detections: list[Any], cap: int) -> list[Any] | None:
    """The best ones, with equal scores in their order. None unless the scores are plain floats."""
    for detection in detections:
        if type(score := detection["score"]) is not float or score != score:
            return None
    return sorted(detections, key=_SCORE, reverse=True)[:cap]


def cell_entry(
    objects: list[Any], detections: list[Any], overlaps: Any, thresholds: FloatArray, bounds: Any
) -> dict[str, Any]:
    """The fields of one entry of `evalImgs` that describe matches. `detections` are ranked."""
    low, high = bounds[0], bounds[1]
    for one in objects:
        one["_ignore"] = 1 if one["ignore"] or one["area"] < low or one["area"] > high else 0
    order, shape = [0] * len(objects), (len(thresholds), len(detections))
    if len(objects) > 1:
        order = sorted(range(len(objects)), key=lambda column: objects[column]["_ignore"])
        objects = [objects[column] for column in order]
    dt_matches, gt_matches = np.zeros(shape), np.zeros((shape[0], len(objects)))
    dt_ignore = np.empty(shape, bool)
    dt_ignore[:] = [one["area"] < low or one["area"] > high for one in detections]
    if len(overlaps):
        limits = np.minimum(thresholds, 1 - 1e-10).tolist()
        for step, row, column in _matches(objects, detections, overlaps.tolist(), order, limits):
            found = objects[column]
            dt_matches[step, row], gt_matches[step, column] = found["id"], detections[row]["id"]
            if found["_ignore"] or found["id"]:  # a match to id 0 is read as none
                dt_ignore[step, row] = found["_ignore"]
    return {
        "dtIds": [one["id"] for one in detections],
        "gtIds": [one["id"] for one in objects],
        "dtMatches": dt_matches,
        "gtMatches": gt_matches,
        "dtScores": [one["score"] for one in detections],
        "gtIgnore": np.array([one["_ignore"] for one in objects]),
        "dtIgnore": dt_ignore,
    }


def _matches(
    objects: list[Any],
    detections: list[Any],
    overlaps: list[list[float]],
    order: list[int],
    limits: list[float],
) -> list[tuple[int, int, int]]:
    """Each match's threshold, detection and object. Only pairs that can pass are gone through."""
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
    """`precision`, `recall` and `scores` from a list by class, area range and image."""
    n_images, n_areas = len(axes.images), len(axes.areas)
    require(len(entries) == len(axes.classes) * n_areas * n_images > 0, "evalImgs has another size")
    parts = []
    for area in range(n_areas):
        starts = range(area * n_images, len(entries), n_areas * n_images)
        by_class = [list(filter(None, entries[start : start + n_images])) for start in starts]
        outcomes = _outcomes(by_class, axes.n_thresholds)
        parts.append(arrays := coco_arrays(outcomes, axes.caps, recalls))
        for values in arrays:
            values[..., outcomes.n_objects[0] == 0, :, :] = -1
    joined = (np.concatenate(arrays, axis=-2) for arrays in zip(*parts, strict=True))
    return dict(zip(parts[0]._fields, joined, strict=True))


def _outcomes(by_class: list[list[Any]], n_thresholds: int) -> Outcomes:
    """One area range as the engine's outcomes. An ignored detection is a match that is no hit."""
    require(n_thresholds <= THRESHOLDS_PER_WORD, "there are many thresholds")
    cells = [cell for of_class in by_class for cell in of_class]
    cell_class = np.arange(len(by_class)).repeat(list(map(len, by_class)))
    scores, flags = values_of(cells, "dtScores"), values_of(cells, "gtIgnore")
    counts = np.fromiter(map(len, scores), np.int64, len(cells))
    score = np.array([value for values in scores for value in values])
    require(score.dtype.kind == "f" and not np.isnan(score).any(), "a score is odd")
    found, ignored = (
        np.concatenate([np.empty((n_thresholds, 0), bool), *values_of(cells, key)], axis=1) != 0
        for key in ("dtMatches", "dtIgnore")
    )
    require(found.shape == ignored.shape == (n_thresholds, len(score)), "an entry's shapes differ")
    label = cell_class.repeat(counts)
    order = np.lexsort((-score, label))
    bits = np.uint32(1) << np.arange(n_thresholds, dtype=np.uint32)
    matched, true_positive = ((bits @ one)[order] for one in (found | ignored, found & ~ignored))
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
