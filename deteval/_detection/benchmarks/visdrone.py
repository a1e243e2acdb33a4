"""VisDrone-DET: AP and AR, with classes weighted by the images that hold them."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from deteval._data import Annotations, Detections, GroundTruth
from deteval._data.ranking import group_rows, places_in_group
from deteval._data.regions import distinct_regions, region_flags
from deteval._detection.benchmarks.base import (
    REGION,
    BenchmarkScorer,
    Inputs,
    MetricSet,
    area_under_envelope,
    by_score,
    overlapping,
    running_counts,
    statuses,
)
from deteval._detection.matching.table import MatchTable, Status
from deteval._io.formats.visdrone import UNSCORED_CLASS
from deteval._io.join.sizes import find_sizes
from deteval._io.options import ReadOptions
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval._utils.errors import Log, suggest
from deteval._utils.text import pluralize

_IOUS = np.arange(50, 100, 5) / 100
_MAX_DETS = (1, 10, 100, 500)


def prepare(truth: GroundTruth, detections: Detections, log: Log) -> Inputs:
    """Remove what lies in the ignored regions, and then the regions."""
    is_region = region_flags(truth)
    if is_region.any():
        regions = truth.take(distinct_regions(truth))
        has_regions = np.bincount(regions.image, minlength=len(truth.images)) > 0
        images = find_sizes(truth, has_regions, ReadOptions(), truth.metadata.image_folders)[0]
        if sizeless := int((has_regions & images.lack_size).sum()):
            log.warn(
                "unknown-image-size",
                "VisDrone clips ignored regions at the edge of their image, but the size of "
                f"{pluralize(sizeless, 'such image')} is unknown, so a score may differ slightly. "
                + suggest("Pass {} or {}.", "images", "image_sizes"),
                sizeless,
            )
        sizes, before = np.nan_to_num(images.sizes, nan=np.inf), len(detections)
        truth = replace(truth, images=images)  # so that a saved result keeps the sizes
        truth = truth.take(~is_region & ~_in_regions(truth, regions, sizes))
        detections = detections.take(~_in_regions(detections, regions, sizes))
        log.notes.append(f"In ignored regions: {pluralize(before - len(detections), 'detection')}.")
    return truth, replace(detections, never_false=~_is_scored(detections)[detections.label])


def _is_scored(rows: Annotations) -> BoolArray:
    return np.array([name != UNSCORED_CLASS for name in rows.classes.names], bool)


def _in_regions(rows: Annotations, regions: GroundTruth, sizes: FloatArray) -> BoolArray:
    """Whether the union of its image's regions holds half of a box, on a grid of pixels from 1."""
    inside = np.zeros(len(rows), bool)
    (by_image, starts), (marks, mark_starts) = (
        group_rows(side.image, len(sizes)) for side in (rows, regions)
    )
    for image in np.flatnonzero(np.diff(mark_starts)).tolist():
        chosen, size = by_image[starts[image] : starts[image + 1]], sizes[image]
        marked = regions.boxes[marks[mark_starts[image] : mark_starts[image + 1]]].clip(1)
        near, far = marked[:, :2] - 1, np.minimum(marked[:, :2] + marked[:, 2:], size)
        boxes = np.floor(rows.boxes[chosen] + 0.5).clip(1)
        corner = np.minimum(boxes[:, :2], size)
        end = np.minimum(corner + boxes[:, 2:], size)
        # The regions' edges cut each axis into strips, and a cell is in the union or wholly out.
        spanned, shared = [], []
        for axis in (0, 1):
            edges = np.sort(np.r_[near[:, axis], far[:, axis]])
            spanned.append((near[:, axis, None] <= edges[:-1]) & (edges[1:] <= far[:, axis, None]))
            lows, highs = (
                np.clip(side[:, axis, None], edges[:-1], edges[1:]) for side in (corner, end)
            )
            shared.append(highs - lows)
        count = ((shared[0] @ (spanned[0].T @ spanned[1])) * shared[1]).sum(axis=1)
        inside[chosen] = count / boxes[:, 2:].prod(axis=1) >= 0.5
    return inside


class VisDrone(BenchmarkScorer):
    headline = "AP"

    def __init__(self, table: MatchTable) -> None:
        super().__init__(table)
        truth, detections = self.truth, self.detections
        pairs = overlapping(truth, detections, _IOUS[0], regions=truth.crowd)
        line, order = places_in_group(detections.image, len(truth.images)), by_score(detections)
        self._matched: dict[int, tuple[IndexArray, NDArray[np.int8]]] = {}
        for limit in _MAX_DETS:  # the first lines of each file, whatever their scores
            kept = order[line[order] < limit]
            status = statuses(
                kept, len(detections), pairs, truth.crowd * REGION, _IOUS, last_wins=True
            )
            self._matched[limit] = kept, status
        cells = np.unique(truth.label.astype(np.int64) * len(truth.images) + truth.image)
        self._cells = np.divmod(cells, max(len(truth.images), 1))
        self._by_class = group_rows(detections.label[kept], len(truth.classes))

    def numbers(self) -> dict[str, float]:
        ap, n_classes = self._mean(self._ap(self.once), self.once), len(self.truth.classes)
        numbers = {"AP": ap.mean(), "AP50": ap[0], "AP75": ap[5]}
        for limit, (kept, status) in self._matched.items():
            n_true = (status == Status.TRUE_POSITIVE).mean(axis=0)
            n_matched = np.bincount(self.detections.label[kept], n_true, n_classes)
            numbers[f"AR{limit}"] = self._mean(n_matched / self._n_objects(self.once), self.once)
        return {name: float(value) for name, value in numbers.items()}

    def details(self) -> dict[str, float]:
        rows = zip(
            self.truth.classes.names, self._ap(self.once), self._weights(self.once), strict=True
        )
        return {f"{name}/AP": float(ap.mean()) for name, ap, weight in rows if weight}

    def resampled(self, copies: IndexArray) -> float:
        return float(self._mean(self._ap(copies), copies).mean())

    def _n_objects(self, copies: IndexArray) -> FloatArray:
        """Count the objects, even those marked to be ignored, which no detection can match."""
        truth = self.truth
        return (
            np.bincount(truth.label, copies[truth.image], len(truth.classes)).clip(1).astype(float)
        )

    def _ap(self, copies: IndexArray) -> FloatArray:
        """Return AP with shape (class, IoU)."""
        (kept, status), (places, starts) = self._matched[_MAX_DETS[-1]], self._by_class
        weight, ap = copies[self.detections.image[kept]], np.zeros((len(starts) - 1, len(_IOUS)))
        for label, n_objects in enumerate(self._n_objects(copies)):
            chosen = places[starts[label] : starts[label + 1]]
            counts = (running_counts(row[chosen], weight[chosen]) for row in status)
            ap[label] = [area_under_envelope(*pair, n_objects) for pair in counts]
        return ap

    def _weights(self, copies: IndexArray) -> FloatArray:
        label, image = self._cells
        counts = np.bincount(label, copies[image], len(self.truth.classes))
        return np.where(_is_scored(self.truth), counts, 0.0)

    def _mean(self, by_class: FloatArray, copies: IndexArray) -> FloatArray:
        weights = self._weights(copies)
        return weights @ by_class / (weights.sum() or math.nan)


METRICS = MetricSet(
    scorer=VisDrone,
    prepare=prepare,
    changes=("gt", "dt"),
    drops_regions=True,
    diagnosed="the same matching, with a plain mean over the classes, and the 500 best of an image",
)
