"""The metrics of groups of images or objects, from the matches of the whole set."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from deteval._analysis.diagnosis.groups import Group
from deteval._analysis.operating_points import Counts, counts_by_image
from deteval._analysis.ranked_matches import MatchesAtIou, group_index
from deteval._data import Classes
from deteval._data.ranking import group_rows
from deteval._detection.benchmarks import metrics_of
from deteval._detection.matching.matcher import match_subset
from deteval._detection.matching.roles import object_weights
from deteval._detection.matching.table import MatchTable
from deteval._detection.scores import DetectionScores
from deteval._utils import parallel
from deteval._utils.arrays import IndexArray, json_number, take_ragged
from deteval._utils.records import json_fields
from deteval.aggregate import Metric, compute_metric
from deteval.curves._classes import ClassScores, score_classes


@dataclass(frozen=True, eq=False)
class Slice:
    """The metrics that evaluating one group of images alone would give.

    A group of objects is scored as a size range is: the other objects are ignored.
    """

    by: str  # the field or column
    value: str | None  # None: the images or objects that have no value
    images: IndexArray  # for a group of objects, the images that have any
    n_objects: int
    n_classes: int  # the classes with objects in the slice, over which the means are taken
    mmap: float
    map: float  # at the IoU of the diagnosis
    metrics: dict[str, float]
    kept: Counts  # one entry, at the score threshold of the diagnosis
    of: str = "images"  # or "objects"

    def to_dict(self) -> dict[str, Any]:
        return {
            "by": self.by,
            "value": self.value,
            "of": self.of,
            "images": len(self.images),
            "objects": self.n_objects,
            "classes": self.n_classes,
            "mmAP": json_number(self.mmap),
            "mAP_at_iou": json_number(self.map),
            "metrics": json_fields(self.metrics),
            **self.kept.rows()[0],
        }


def score_slices(
    result: DetectionScores,
    matched: MatchesAtIou,
    deployed: MatchesAtIou,
    groups: Sequence[Group],
    by_image: Counts,
    score: float,
) -> tuple[Slice, ...]:
    """Score each group. The counts at `score` are of `deployed`, which may have no cap."""
    if not groups:
        return ()
    whole = rematched = _Subsets(result.matches, matched, result.classes)
    if matched.table is not result.matches:  # the result was not scored at this IoU
        rematched = _Subsets(matched.table, matched, result.classes)
    protocol, iou_protocol = result.protocol, matched.table.protocol

    def score_group(group: Group) -> Slice:
        if group.of == "images":
            images, kept = group.rows, by_image.total(group.rows)
            scores, classes, n_objects = whole.score(images)
            at_iou = scores if rematched is whole else rematched.score(images)[0]
        else:
            members = np.zeros(len(matched.table.truth), bool)
            members[group.rows] = True
            table = match_subset(matched.table, members, group.detections)
            images, classes = np.unique(table.truth.image[group.rows]), result.classes
            counted = table
            if deployed is not matched:
                counted = match_subset(deployed.table, members, group.detections)
            at_score = counts_by_image(MatchesAtIou.at(counted, matched.iou), score, by_image.beta)
            kept = at_score.total()
            scores = at_iou = score_classes(table.outcomes, iou_protocol)
            if rematched is not whole:
                table = match_subset(result.matches, members, group.detections)
                scores = score_classes(table.outcomes, protocol)
            n_objects = len(group.rows)
        return Slice(
            group.by,
            group.value,
            images,
            of=group.of,
            n_objects=n_objects,
            n_classes=int((scores.n_objects[0] > 0).sum()),
            mmap=compute_metric(Metric("AP"), scores, protocol, classes),
            map=compute_metric(Metric("AP", iou=matched.iou), at_iou, iou_protocol, classes),
            metrics={
                metric.name: compute_metric(metric, scores, protocol, classes)
                for metric in metrics_of(protocol)
            },
            kept=kept,
        )

    return tuple(parallel.map_all(score_group, groups, "Scoring slices"))


class _Subsets:
    """Scores subsets of the images, in time proportional to the size of the subset."""

    def __init__(self, table: MatchTable, matched: MatchesAtIou, classes: Classes) -> None:
        self.table, self._classes, self._object_label = table, classes, matched.object_label
        self._weight = object_weights(table.truth, table.protocol)
        self._label = group_index(table.outcomes.starts)
        image, n_images = table.detections.image[table.ranked], len(table.truth.images)
        self._by_image = [group_rows(column, n_images) for column in (table.truth.image, image)]

    def score(self, images: IndexArray) -> tuple[ClassScores, Classes, int]:
        """Return the scores of the classes with objects here, the classes, and the object count."""
        objects, positions = (
            np.sort(rows[take_ragged(starts, images)[0]]) for rows, starts in self._by_image
        )
        outcomes, counted = self.table.outcomes, self.table.counted[:, objects]
        present, label = np.unique(self._object_label[objects], return_inverse=True)
        positions = positions[np.isin(self._label[positions], present)]
        weight = self._weight[objects]
        n_objects = np.array([np.bincount(label, weight * flags) for flags in counted], float)
        starts = np.append(np.searchsorted(self._label[positions], present), [len(positions)])
        part = outcomes.take(positions, starts, n_objects)
        ids, fields = self._classes.ids, self._classes.fields
        classes = Classes(tuple(ids[at] for at in present), tuple(fields[at] for at in present))
        return score_classes(part, self.table.protocol), classes, int(counted[0].sum())
