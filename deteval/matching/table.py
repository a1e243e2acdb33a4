"""The match table, which everything after matching reads."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval.data.annotations import Detections, GroundTruth
from deteval.data.outcomes import Outcomes
from deteval.errors import pluralize
from deteval.matching.pairs import Pairs
from deteval.protocols import Protocol


class Status(IntEnum):
    """What became of a detection."""

    TRUE_POSITIVE = 1
    FALSE_POSITIVE = 0
    IGNORED = -1  # it took an ignored object, or took none and is excused
    LEFT_OUT = -2  # past the cap, or filtered out before matching


@dataclass(frozen=True, eq=False)
class Matches:
    """The matches at one threshold in one area range. Rows are in input order."""

    status: NDArray[np.int8]  # (detection,): a Status
    object: IndexArray  # (detection,): the object that it took, or -1
    overlap: FloatArray  # (detection,): with that object, or NaN
    found_by: IndexArray  # (object,): the true positive that took it, or -1
    missed: BoolArray  # (object,): it counts, and was not found

    @property
    def true_positive(self) -> BoolArray:
        return self.status == Status.TRUE_POSITIVE

    @property
    def false_positive(self) -> BoolArray:
        return self.status == Status.FALSE_POSITIVE

    @property
    def ignored(self) -> BoolArray:
        """Neither true nor false: ignored, or left out."""
        return self.status < 0


@dataclass(frozen=True, eq=False, repr=False)
class MatchTable:
    """Every match at every threshold and in every area range. Read it with :meth:`at`."""

    truth: GroundTruth
    detections: Detections
    protocol: Protocol
    ranked: IndexArray  # the detection at each position of `outcomes`
    pairs: Pairs
    counted: BoolArray  # (area range, object): it is there to be found
    outcomes: Outcomes

    def __repr__(self) -> str:
        return (
            f"<MatchTable: {pluralize(len(self.detections), 'detection')}, "
            f"{pluralize(len(self.truth), 'object')}, "
            f"{pluralize(self.outcomes.n_thresholds, 'threshold')}>"
        )

    def at(self, iou: float = 0.5, area: str | None = None) -> Matches:
        """The matches at one of the protocol's thresholds; `area` names one of its ranges."""
        outcomes, pairs = self.outcomes, self.pairs
        lane = self.protocol.area_index(area), self.protocol.threshold_index(iou)
        claimed, hit = (
            outcomes.flags(outcomes.matched, *lane),
            outcomes.flags(outcomes.true_positive, *lane),
        )
        claimants, finders = self.ranked[pairs.position[claimed]], self.ranked[pairs.position[hit]]

        status = np.full(len(self.detections), Status.LEFT_OUT, np.int8)
        status[self.ranked] = Status.FALSE_POSITIVE
        status[self.ranked[outcomes.ignore_if_unmatched[lane[0]]]] = Status.IGNORED
        status[claimants] = Status.IGNORED
        status[finders] = Status.TRUE_POSITIVE
        taken = np.full(len(status), -1, np.int32)
        taken[claimants] = pairs.object[claimed]
        overlap = np.full(len(status), np.nan)
        overlap[claimants] = pairs.overlap[claimed]
        found_by = np.full(len(self.truth), -1, np.int32)
        found_by[pairs.object[hit]] = finders
        return Matches(status, taken, overlap, found_by, self.counted[lane[0]] & (found_by < 0))
