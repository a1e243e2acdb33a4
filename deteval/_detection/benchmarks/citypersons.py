"""CityPersons: the log-average miss rate, in four set-ups of height and visibility."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._data import Detections, GroundTruth
from deteval._data.ranking import places_in_group
from deteval._detection.benchmarks.base import (
    REFERENCE_POINTS,
    REGION,
    BenchmarkScorer,
    Inputs,
    MetricSet,
    by_score,
    log_average,
    overlapping,
    running_counts,
    statuses,
    with_attributes,
)
from deteval._detection.matching.table import MatchTable
from deteval._utils.arrays import BoolArray, IndexArray
from deteval._utils.errors import Log
from deteval._utils.text import pluralize

_PEDESTRIAN = 1
_MAX_DETECTIONS = 1000
_HEIGHT_SLACK = 1.25


class SetUp(NamedTuple):
    heights: tuple[float, float]
    visible: tuple[float, float]

    def people(self, truth: GroundTruth) -> BoolArray:
        height, visible = truth.attributes["height"], truth.attributes["vis_ratio"]
        fits = (self.heights[0] <= height) & (height <= self.heights[1])
        return fits & (self.visible[0] <= visible) & (visible <= self.visible[1]) & ~truth.ignore

    def admits(self, detections: Detections) -> BoolArray:
        height, (low, high) = detections.boxes[:, 3], self.heights
        return (low / _HEIGHT_SLACK <= height) & (height < high * _HEIGHT_SLACK)


SET_UPS = {
    "MR/reasonable": SetUp((50, math.inf), (0.65, math.inf)),
    "MR/reasonable_small": SetUp((50, 75), (0.65, math.inf)),
    "MR/heavy": SetUp((50, math.inf), (0.2, 0.65)),
    "MR/all": SetUp((20, math.inf), (0.2, math.inf)),
}


def prepare(truth: GroundTruth, detections: Detections, log: Log) -> Inputs:
    truth = with_attributes(truth, (), "")  # those of all classes, which a saved result holds
    if _PEDESTRIAN in truth.classes.index and len(truth.classes) > 1:
        tables, before = (truth.images, truth.classes.with_ids([_PEDESTRIAN])), len(detections)
        truth, detections = truth.reindex(*tables), detections.reindex(*tables)
        if others := before - len(detections):
            left_out = pluralize(others, "detection")
            log.notes.append(f"Left out for not being of category {_PEDESTRIAN}: {left_out}.")
    truth = with_attributes(truth, ("height", "vis_ratio"), "Give its own val_gt.json.")
    set_up = SET_UPS[CityPersons.headline]
    return (
        replace(truth, crowd=~set_up.people(truth)),
        replace(detections, never_false=~set_up.admits(detections)),
    )


class CityPersons(BenchmarkScorer):
    headline, lower_is_better = "MR/reasonable", True
    why_undefined = "there are no people in this set-up"

    def __init__(self, table: MatchTable) -> None:
        super().__init__(table)
        order = by_score(self.detections)
        places = places_in_group(self.detections.image[order], len(self.truth.images))
        order = order[places < _MAX_DETECTIONS]
        self._matched = {name: self._match(set_up, order) for name, set_up in SET_UPS.items()}

    def numbers(self) -> dict[str, float]:
        return {name: self._miss_rate(name, self.once) for name in SET_UPS}

    def resampled(self, copies: IndexArray) -> float:
        return self._miss_rate(self.headline, copies)

    def _match(
        self, set_up: SetUp, order: IndexArray
    ) -> tuple[IndexArray, IndexArray, NDArray[np.int8]]:
        """Return the image of each person, and the image and status of each detection in turn."""
        truth, detections = self.truth, self.detections
        regions, order = ~set_up.people(truth), order[set_up.admits(detections)[order]]
        pairs = overlapping(truth, detections, 0.5, regions=regions)
        (status,) = statuses(order, len(detections), pairs, regions * REGION, [0.5], last_wins=True)
        return truth.image[~regions], detections.image[order], status

    def _miss_rate(self, name: str, copies: IndexArray) -> float:
        people, image, status = self._matched[name]
        if not (n_people := copies[people].sum()):
            return math.nan
        true, false = running_counts(status, copies[image])
        # Where no detection has so few false positives, -1 reads the last, as its own code does.
        lasts = np.searchsorted(false / copies.sum(), REFERENCE_POINTS, side="right") - 1
        return log_average(true[lasts] / n_people) if len(true) else 1.0


METRICS = MetricSet(
    scorer=CityPersons,
    prepare=prepare,
    changes=("gt", "dt"),
    diagnosed="the reasonable set-up, in which a short detection may still find a person",
)
