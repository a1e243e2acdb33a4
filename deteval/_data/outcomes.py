"""What matching leaves for the curves: ranked true and false positives, with no geometry."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import (
    BoolArray,
    FloatArray,
    IndexArray,
    OffsetArray,
    offsets_of,
    take_ragged,
)

THRESHOLDS_PER_WORD = 32
Words = NDArray[np.uint32]


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Detections by *position*: class by class, each from its highest score down.

    A *pair* is a detection and an object that it might match. Most detections have none, so
    outcomes are kept by pair: threshold t is bit ``t % 32`` of word ``t // 32``.
    """

    n_thresholds: int
    n_objects: FloatArray  # (area range, class): the denominator of recall
    starts: OffsetArray  # each class's positions
    score: FloatArray  # (position,)
    rank_in_image: IndexArray  # (position,): by score, in its `cap_scope`; compared with `max_dets`
    ignore_if_unmatched: BoolArray  # (area range, position): never a false positive
    position: IndexArray  # (pair,), ascending
    matched: Words  # (area range, word, pair): the detection matched the object
    true_positive: Words  # likewise, and the object is one that counts
    credit: FloatArray | None = None  # (pair,): what a true positive is worth; None for 1

    @property
    def n_classes(self) -> int:
        return len(self.starts) - 1

    def flags(self, words: Words, area: int, threshold: int) -> BoolArray:
        """Return one threshold of `matched` or `true_positive`, as one flag per pair."""
        word, bit = divmod(threshold, THRESHOLDS_PER_WORD)
        return words[area, word] & np.uint32(1 << bit) != 0

    def take(self, positions: NDArray[Any], starts: OffsetArray, n_objects: FloatArray) -> Outcomes:
        """Select the detections at `positions`, with their pairs, as a new ranking.

        `starts` and `n_objects` describe the classes of that ranking.
        """
        pairs, pair_starts = take_ragged(self._pair_starts, positions)
        return replace(
            self.take_pairs(pairs),
            n_objects=n_objects,
            starts=starts,
            score=self.score[positions],
            rank_in_image=self.rank_in_image[positions],
            ignore_if_unmatched=self.ignore_if_unmatched.take(positions, axis=1),
            position=np.arange(len(positions), dtype=np.int32).repeat(np.diff(pair_starts)),
        )

    def take_pairs(self, pairs: NDArray[Any]) -> Outcomes:
        """Select some pairs, and keep every detection."""
        return replace(
            self,
            position=self.position[pairs],
            matched=self.matched.take(pairs, axis=-1),
            true_positive=self.true_positive.take(pairs, axis=-1),
            credit=None if self.credit is None else self.credit[pairs],
        )

    @cached_property
    def _pair_starts(self) -> OffsetArray:
        return offsets_of(np.bincount(self.position, minlength=len(self.score)))

    def capped(self, max_dets: int) -> Outcomes:
        """Apply a lower `max_dets`. Better detections choose first, so no match changes."""
        beyond = self.rank_in_image >= max_dets
        within = ~beyond[self.position]
        return replace(
            self,
            ignore_if_unmatched=self.ignore_if_unmatched | beyond,
            matched=self.matched * within,
            true_positive=self.true_positive * within,
        )
