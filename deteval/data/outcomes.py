"""What matching leaves for the curves: ranked hits and misses, with no geometry."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from deteval.arrays import Flags, Floats, Indices, Offsets

THRESHOLDS_PER_WORD = 32
Words = NDArray[np.uint32]


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Detections by *position*: class by class, each from its best score down.

    A *pair* is a detection and an object that it might take. Most detections have none, so
    verdicts are kept by pair: threshold t is bit ``t % 32`` of word ``t // 32``.
    """

    n_thresholds: int
    n_objects: Floats  # (area range, class): the denominator of recall
    starts: Offsets  # each class's positions
    score: Floats  # (position,)
    depth: Indices  # (position,): how many better detections share its cap
    excused: Flags  # (area range, position): no false positive if it takes nothing
    position: Indices  # (pair,), ascending
    claimed: Words  # (area range, word, pair): the detection took the object
    hit: Words  # likewise: and is a true positive for it
    credit: Floats | None = None  # (pair,): what such a hit is worth; None: 1

    @property
    def n_classes(self) -> int:
        return len(self.starts) - 1

    def flags(self, words: Words, area: int, threshold: int) -> Flags:
        """One threshold of `claimed` or `hit`, as a flag a pair."""
        word, bit = divmod(threshold, THRESHOLDS_PER_WORD)
        return words[area, word] & np.uint32(1 << bit) != 0

    def capped(self, cap: int) -> Outcomes:
        """The outcomes under a lower cap. Better detections choose first, so none changes."""
        beyond = self.depth >= cap
        within = ~beyond[self.position]
        return replace(
            self,
            excused=self.excused | beyond,
            claimed=self.claimed * within,
            hit=self.hit * within,
        )
