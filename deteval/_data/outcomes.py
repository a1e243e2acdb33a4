"""What matching leaves for the curves: ranked true and false positives, with no geometry."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, OffsetArray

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
        """One threshold of `matched` or `true_positive`, as one flag per pair."""
        word, bit = divmod(threshold, THRESHOLDS_PER_WORD)
        return words[area, word] & np.uint32(1 << bit) != 0

    def capped(self, cap: int) -> Outcomes:
        """The outcomes under a lower cap. Better detections choose first, so no match changes."""
        beyond = self.rank_in_image >= cap
        within = ~beyond[self.position]
        return replace(
            self,
            ignore_if_unmatched=self.ignore_if_unmatched | beyond,
            matched=self.matched * within,
            true_positive=self.true_positive * within,
        )
