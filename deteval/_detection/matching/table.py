"""The match table, which everything after matching reads."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data import Detections, GroundTruth
from deteval._data.outcomes import Outcomes
from deteval._detection.matching.pairs import Pairs
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval._utils.text import pluralize
from deteval.protocols import Protocol


class Status(IntEnum):
    """What became of a detection.

    Attributes
    ----------
    TRUE_POSITIVE, FALSE_POSITIVE : int
        It matched an object that counts, or it matched none.
    IGNORED : int
        It matched an ignored object, or it matched none and the protocol does not count it.
    LEFT_OUT : int
        It was past the cap, or was filtered out before matching.
    """

    TRUE_POSITIVE = 1
    FALSE_POSITIVE = 0
    IGNORED = -1
    LEFT_OUT = -2


@dataclass(frozen=True, eq=False)
class Matches:
    """The matches at one threshold in one area range. Rows are in input order.

    Attributes
    ----------
    status : ndarray of shape (n_detections,)
        Each detection's `Status`.
    object : ndarray of shape (n_detections,)
        The row of the object that it matched, or -1.
    overlap : ndarray of shape (n_detections,)
        Its overlap with that object, or NaN.
    found_by : ndarray of shape (n_objects,)
        The row of the true positive that matched each object, or -1.
    missed : ndarray of shape (n_objects,)
        Whether each object counts and was not found.
    """

    status: NDArray[np.int8]
    object: IndexArray
    overlap: FloatArray
    found_by: IndexArray
    missed: BoolArray

    @property
    def true_positive(self) -> BoolArray:
        """Whether each detection is a true positive."""
        return self.status == Status.TRUE_POSITIVE

    @property
    def false_positive(self) -> BoolArray:
        """Whether each detection is a false positive."""
        return self.status == Status.FALSE_POSITIVE

    @property
    def ignored(self) -> BoolArray:
        """Whether each detection is neither true nor false, being ignored or left out."""
        return self.status < 0


@dataclass(frozen=True, eq=False, repr=False)
class MatchTable:
    """Every match at every threshold and in every area range. Read it with `at`.

    Attributes
    ----------
    truth : GroundTruth
        The objects, on the same tables of images and classes as the detections.
    detections : Detections
        The detections in input order, less any that a warning says were left out.
    protocol : Protocol
        The rules that they were matched by.
    """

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
        """Give the matches at one threshold, in one area range.

        Parameters
        ----------
        iou : float, default 0.5
            One of the protocol's IoU thresholds.
        area : str, optional
            The name of one of the protocol's area ranges. By default, that of the headline.

        Returns
        -------
        Matches
            What became of each detection and of each object.
        """
        outcomes, pairs = self.outcomes, self.pairs
        size, threshold = self.protocol.area_index(area), self.protocol.threshold_index(iou)
        matched = outcomes.flags(outcomes.matched, size, threshold)
        true_positive = outcomes.flags(outcomes.true_positive, size, threshold)
        matched_rows, true_rows = (
            self.ranked[pairs.position[matched]],
            self.ranked[pairs.position[true_positive]],
        )

        status = np.full(len(self.detections), Status.LEFT_OUT, np.int8)
        status[self.ranked] = Status.FALSE_POSITIVE
        status[self.ranked[outcomes.ignore_if_unmatched[size]]] = Status.IGNORED
        status[matched_rows] = Status.IGNORED
        status[true_rows] = Status.TRUE_POSITIVE
        matched_object = np.full(len(status), -1, np.int32)
        matched_object[matched_rows] = pairs.object[matched]
        overlap = np.full(len(status), np.nan)
        overlap[matched_rows] = pairs.overlap[matched]
        found_by = np.full(len(self.truth), -1, np.int32)
        found_by[pairs.object[true_positive]] = true_rows
        return Matches(
            status, matched_object, overlap, found_by, self.counted[size] & (found_by < 0)
        )


def finds_id_zero(table: MatchTable, ids: NDArray[Any]) -> bool:
    """Whether an object with the id 0 was found, which pycocotools takes for no match."""
    zero = ids == 0
    return bool(zero.any() and table.outcomes.true_positive[..., zero[table.pairs.object]].any())
