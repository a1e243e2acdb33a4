"""What matching leaves for the curves: ranked hits and misses, with no geometry."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, OffsetArray

THRESHOLDS_PER_WORD = 32
Words = NDArray[np.uint32]


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Detections by *position*: class by class, each from its best score down.

    A *pair* is a detection and an object that it might take. Most detections have none, so
    verdicts are kept by pair: threshold t is bit ``t % 32`` of word ``t // 32``.
    """

    n_thresholds: int
    n_objects: FloatArray  # (area range, class): the denominator of recall
    starts: OffsetArray  # each class's positions
    score: FloatArray  # (position,)
    rank_in_image: IndexArray  # (position,): how many better detections share its cap
    ignore_if_unmatched: BoolArray  # (area range, position): no false positive if it takes nothing
    position: IndexArray  # (pair,), ascending
    matched: Words  # (area range, word, pair): the detection took the object
    true_positive: Words  # likewise: and is a true positive for it
    credit: FloatArray | None = None  # (pair,): what such a hit is worth; None: 1

    @property
    def n_classes(self) -> int:
        return len(self.starts) - 1

    def flags(self, words: Words, area: int, threshold: int) -> BoolArray:
        """One threshold of `claimed` or `hit`, as a flag a pair."""
        word, bit = divmod(threshold, THRESHOLDS_PER_WORD)
        return words[area, word] & np.uint32(1 << bit) != 0

    def capped(self, cap: int) -> Outcomes:
        """The outcomes under a lower cap. Better detections choose first, so none changes."""
        beyond = self.rank_in_image >= cap
        within = ~beyond[self.position]
        return replace(
            self,
            ignore_if_unmatched=self.ignore_if_unmatched | beyond,
            matched=self.matched * within,
            true_positive=self.true_positive * within,
        )
