"""Calibration: whether detections with a score of 0.8 are correct eight times in ten."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import BoolArray, FloatArray
from deteval._utils.records import json_fields, records
from deteval.classification._counts import ratio

MAX_BINS = 1000


@dataclass(frozen=True, eq=False)
class Calibration:
    """The mean score and the precision of the detections in equal bins of score.

    Bins are closed on the left, and the last also includes 1. Both means are NaN in an empty bin.
    """

    edges: FloatArray
    count: NDArray[np.int64]
    mean_score: FloatArray
    precision: FloatArray

    @classmethod
    def of(cls, score: FloatArray, correct: BoolArray, n_bins: int) -> Calibration:
        edges = np.arange(n_bins + 1) / n_bins  # linspace would put 0.3 in the bin below
        index = np.searchsorted(edges[1:-1], score, side="right")
        count = np.bincount(index, minlength=n_bins)
        means = (ratio(np.bincount(index, values, n_bins), count) for values in (score, correct))
        return cls(edges, count, *means)

    @property
    def ece(self) -> float:
        """D-ECE: the gap between mean score and precision, weighted by the size of each bin."""
        return self._mean(np.abs(self.mean_score - self.precision))

    @property
    def bias(self) -> float:
        """The mean score minus the precision, which is positive for an overconfident detector."""
        return self._mean(self.mean_score - self.precision)

    def to_dict(self) -> dict[str, Any]:
        bins = {"low": self.edges[:-1], "high": self.edges[1:], "count": self.count}
        bins |= {"mean_score": self.mean_score, "precision": self.precision}
        return json_fields({"ece": self.ece, "bias": self.bias, "bins": records(bins)})

    def _mean(self, gaps: FloatArray) -> float:
        return float(ratio(np.nansum(gaps * self.count), self.count.sum()))
