"""Two summaries of a class's curve other than AP: optimal LRP and the log-average miss rate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from deteval._utils.arrays import FloatArray, json_number
from deteval.aggregate import defined_mean
from deteval.analysis.operating_points import json_numbers, records
from deteval.analysis.ranked_matches import MatchesAtIou, best_of_each, group_of_each, picked
from deteval.classification.counts import precision_of
from deteval.curves.points import Curves

_FALSE_POSITIVES_PER_IMAGE = 10.0 ** (np.arange(-8, 1) / 4)
_PARTS = ("olrp", "localisation", "false_positive", "false_negative")


@dataclass(frozen=True, eq=False)
class OptimalLrp:
    """Each class's lowest localisation-recall-precision error, and its parts at that score."""

    olrp: FloatArray
    localisation: FloatArray  # the mean of 1 - IoU over true positives
    false_positive: FloatArray  # 1 - precision
    false_negative: FloatArray  # 1 - recall
    threshold: FloatArray

    @property
    def means(self) -> dict[str, float]:
        return {name: defined_mean(getattr(self, name)) for name in _PARTS}

    def rows(self) -> list[dict[str, Any]]:
        return records({name: json_numbers(each) for name, each in vars(self).items()})

    def to_dict(self) -> dict[str, Any]:
        return {name: json_number(mean) for name, mean in self.means.items()}


def optimal_lrp(judged: MatchesAtIou) -> OptimalLrp:
    # A false positive never lowers the error, so its minimum lies at a true one.
    verdicts = judged.by_class
    curves, n_objects = verdicts.curves, verdicts.n_objects
    label, rows = group_of_each(curves.starts), verdicts.rows[curves.position]
    running = np.r_[0, np.cumsum(judged.gain[rows] * (1 - judged.matches.overlap[rows]))]
    misfit = running[1:] - running[curves.starts[label]]
    scaled = misfit / (1 - judged.iou) if judged.iou < 1 else 0
    wrong = scaled + curves.fp + n_objects[label] - curves.tp
    error = wrong / (curves.fp + n_objects[label])
    best = best_of_each(-error, curves.starts)
    return OptimalLrp(
        olrp=np.where((best < 0) & (n_objects > 0), 1, picked(error, best)),
        localisation=picked(misfit / curves.tp, best),
        false_positive=1 - picked(precision_of(curves.tp, curves.fp), best),
        false_negative=1 - curves.per_object(np.nan_to_num(picked(curves.tp, best))),
        threshold=picked(verdicts.score[curves.position], best),
    )


def log_average_miss_rate(curves: Curves, n_images: int) -> FloatArray:
    """Each class's geometric mean of the miss rate at 0.01 to 1 false positives an image."""
    gains, rate = curves.gains(), curves.fp / max(n_images, 1)
    found = [curves.total(gains * (rate <= most)) for most in _FALSE_POSITIVES_PER_IMAGE]
    missed = np.maximum(1 - curves.per_object(np.array(found)), 1e-10)
    logs: FloatArray = np.log(missed).mean(axis=0)
    return np.exp(logs)
