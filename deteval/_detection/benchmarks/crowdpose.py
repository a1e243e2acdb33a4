"""CrowdPose: COCO's numbers for poses, and AP on images by how crowded they are."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from deteval._data import Detections, GroundTruth
from deteval._data.shapes.keypoints import Keypoints
from deteval._detection.benchmarks.base import BenchmarkScorer, Inputs, MetricSet
from deteval._detection.matching.matcher import match_subset
from deteval._detection.matching.table import MatchTable
from deteval._utils.arrays import IndexArray
from deteval._utils.errors import InputError, Log, short_repr
from deteval._utils.text import pluralize
from deteval.aggregate import Metric, compute_metric, defined_mean
from deteval.curves._classes import score_classes
from deteval.curves._resampling import ResampledRanking

LEVELS = ("easy", "medium", "hard")
_LEVEL_STARTS = (0.2, 0.8)  # of the crowd index
_MEANS = [
    Metric(name + suffix, quantity, iou)
    for name, quantity in (("AP", "ap"), ("AR", "recall"))
    for suffix, iou in (("", None), ("50", 0.5), ("75", 0.75))
]


def prepare(truth: GroundTruth, detections: Detections, log: Log) -> Inputs:
    for name, entry in zip(truth.images.names, truth.images.fields, strict=True):
        if not isinstance(entry.get("crowdIndex"), int | float):
            raise InputError(
                f"{truth.origin.name}: the image {short_repr(name)} has no crowdIndex. "
                "Give CrowdPose's own annotations.",
                "missing-field",
            )
    if isinstance(detections.shapes, Keypoints):
        points = detections.shapes.points
        if (is_blank := ~points[..., :2].any(axis=(1, 2))).any():
            log.notes.append(
                f"Left out for having no keypoint: {pluralize(is_blank.sum(), 'pose')}."
            )
            detections = detections.take(~is_blank)
    return truth, detections


class CrowdPose(BenchmarkScorer):
    headline = "AP"

    def __init__(self, table: MatchTable) -> None:
        super().__init__(table)
        self._table = table

    def numbers(self) -> dict[str, float]:
        table, truth = self._table, self.truth
        numbers = _means(table, _MEANS)
        indices = [entry["crowdIndex"] for entry in truth.images.fields]
        level = np.searchsorted(_LEVEL_STARTS, indices, side="right")
        for at, name in enumerate(LEVELS):
            part = match_subset(table, level[truth.image] == at, level[self.detections.image] == at)
            numbers[name] = round(_means(part, _MEANS[:1])["AP"], 4)  # as xtcocotools does
        return numbers

    def resampled(self, copies: IndexArray) -> float:
        truth, counted = self.truth, self._table.counted[0]
        n_objects = np.bincount(truth.label, copies[truth.image] * counted, len(truth.classes))
        return defined_mean(self._ranking.average_precisions(copies, n_objects.astype(float)))

    @cached_property
    def _ranking(self) -> ResampledRanking:
        table = self._table
        image = table.detections.image[table.ranked]
        return ResampledRanking(table.outcomes, image, table.protocol.interpolation)


def _means(table: MatchTable, metrics: list[Metric]) -> dict[str, float]:
    scores, classes = score_classes(table.outcomes, table.protocol), table.truth.classes
    return {one.name: compute_metric(one, scores, table.protocol, classes) for one in metrics}


METRICS = MetricSet(scorer=CrowdPose, prepare=prepare, changes=("dt",))
