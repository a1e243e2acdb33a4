"""Judge the difference between two models' scores. Nothing here depends on what was scored."""

from __future__ import annotations

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from deteval._analysis.intervals import Interval, Resampling
from deteval._utils.arrays import BoolArray, FloatArray
from deteval._utils.records import json_fields


@dataclass(frozen=True)
class Difference:
    """One score of both models, and the interval of B - A."""

    a: float
    b: float
    interval: Interval
    lower_is_better: bool = False

    @property
    def gain(self) -> Interval:
        """The interval, with the sign that makes B better above 0."""
        low, high = self.interval
        return Interval(-high, -low) if self.lower_is_better else self.interval

    @property
    def delta(self) -> float:
        return self.b - self.a

    @property
    def verdict(self) -> str:
        """Whether B is "better", "worse", "equal" (both ends are 0) or "inconclusive"."""
        low, high = self.gain
        if low == high == 0:
            return "equal"
        return "better" if low > 0 else "worse" if high < 0 else "inconclusive"

    def gate(self, max_drop: float) -> str:
        """Say whether B loses at most `max_drop`: "pass", "fail" or "inconclusive"."""
        low, high = self.gain
        return "pass" if low >= -max_drop else "fail" if high < -max_drop else "inconclusive"

    def to_dict(self) -> dict[str, Any]:
        scores = json_fields({"a": self.a, "b": self.b, "delta": self.delta})
        return scores | {"interval": self.interval.to_list(), "verdict": self.verdict}


def clearly_negative(
    estimates: FloatArray,
    draws: FloatArray,
    n_images: FloatArray,
    n_effective: FloatArray,
    resampling: Resampling,
) -> BoolArray:
    """Flag the estimates that lie below 0 beyond doubt, allowing for their number (Bonferroni).

    `draws` has the shape (resample, estimate). Each estimate rests on `n_images`, whose groups are
    worth `n_effective`. A thousand resamples cannot give a percentile so far out, so this is a
    t-test with the resamples' standard error.
    """
    n_draws = np.count_nonzero(~np.isnan(draws), axis=0)
    n_units = np.minimum(np.minimum(n_images, n_effective), n_draws)  # NaN if groups are too few
    tail = (1 - resampling.confidence) / 2 / max(int((n_units > 1).sum()), 1)
    normal_limit = -NormalDist().inv_cdf(tail)
    # However alike the losses are, chance alone makes all of n images lose once in 2**n times.
    is_negative = (estimates < 0) & (n_units > 1) & (n_images >= -math.log2(tail))
    for at in np.flatnonzero(is_negative):
        margin = normal_limit * resampling.widening(1 - tail, n_units[at])
        is_negative[at] = estimates[at] + margin * np.nanstd(draws[:, at], ddof=1) < 0
    return is_negative
