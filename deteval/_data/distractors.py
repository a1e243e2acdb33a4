"""What MOTChallenge's classes and flags mean: which rows are scored, and which are distractors."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data.annotations import GroundTruth
from deteval._data.id_tables import encode_integers
from deteval._data.regions import as_regions
from deteval._utils.arrays import BoolArray
from deteval._utils.errors import short_repr, suggest
from deteval._utils.ids import Id

PEDESTRIAN, NO_CLASS = 1, -1
PEDESTRIAN_ENTRIES: dict[Id, dict[str, Any]] = {
    PEDESTRIAN: {"name": "pedestrian", "synonyms": ["pedestrian", "person"]}
}
# A person on a vehicle, a static person, a distractor and a reflection.
_DISTRACTORS = (2, 7, 8, 12)
_NON_MOTORISED_VEHICLE = 6  # a distractor in MOT20 alone


def class_flags(truth: GroundTruth) -> set[tuple[int, bool]]:
    """Return each class number of MOT text, with whether a row of it is flagged 0, or otherwise."""
    if truth.benchmark_class is None:
        return set()
    return flags_by_class(truth.benchmark_class, truth.crowd)


def flags_by_class(number: NDArray[np.int64], is_flagged_zero: BoolArray) -> set[tuple[int, bool]]:
    """Return what `class_flags` does, from the columns of rows that have not been built yet."""
    return {
        (value, is_zero)
        for is_zero in (False, True)
        for value in encode_integers(number[is_flagged_zero == is_zero].astype(np.int64))[
            0
        ].tolist()
    }


def are_custom_classes(flags: Iterable[tuple[int, bool]]) -> bool:
    """Whether the classes are the user's. MOTChallenge flags 0 every row but a pedestrian's."""
    return {is_zero for number, is_zero in flags if number not in (PEDESTRIAN, NO_CLASS)} == {False}


def custom_classes_note(numbers: Iterable[int]) -> str:
    """Say why all classes of MOT text count, and how to name them."""
    classes = short_repr(sorted({abs(number) for number in numbers}))
    reason = f"The classes {classes} are not MOTChallenge's, since their rows are not flagged 0. "
    return reason + suggest("{} names them.", "gt_names")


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
