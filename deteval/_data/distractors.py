"""What MOTChallenge's classes and flags mean: which rows are scored, and which are distractors."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from deteval._data.annotations import GroundTruth
from deteval._data.regions import as_regions
from deteval._utils.arrays import BoolArray

PEDESTRIAN, NO_CLASS = 1, -1
# A person on a vehicle, a static person, a distractor and a reflection.
_DISTRACTORS = (2, 7, 8, 12)
_NON_MOTORISED_VEHICLE = 6  # a distractor in MOT20 alone


def scored(truth: GroundTruth, edition: str | None = None) -> BoolArray:
    """Flag the rows that count: pedestrians, or in "mot15" all rows, with a flag other than 0."""
    if truth.benchmark_class is None or edition == "mot15":
        return ~truth.crowd
    return ~truth.crowd & np.isin(truth.benchmark_class, (PEDESTRIAN, NO_CLASS))


def distractors(truth: GroundTruth, edition: str | None = None) -> BoolArray:
    """Flag the rows that excuse one detection. By default, the sequence's name tells MOT20."""
    if truth.benchmark_class is None or edition == "mot15":
        return np.zeros(len(truth), bool)
    names = (edition or name or "" for name in truth.images.sequence)
    is_mot20 = np.array(["mot20" in name.lower() for name in names], bool)[truth.image]
    is_vehicle = truth.benchmark_class == _NON_MOTORISED_VEHICLE
    return np.isin(truth.benchmark_class, _DISTRACTORS) | (is_vehicle & is_mot20)


def with_distractors_as_regions(truth: GroundTruth) -> GroundTruth:
    """Keep the rows that count, and make ignore regions of the distractors, for other formats."""
    is_distractor = distractors(truth)
    kept = scored(truth) | is_distractor
    return as_regions(replace(truth.take(kept), benchmark_class=None), is_distractor[kept])
