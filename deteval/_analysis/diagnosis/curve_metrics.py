"""Two summaries of a class's curve other than AP: optimal LRP and the log-average miss rate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from deteval._analysis.ranked_matches import MatchesAtIou, group_argmax, group_index, take_or_nan
from deteval._utils.arrays import FloatArray
from deteval._utils.records import json_fields, records
from deteval.aggregate import defined_mean
from deteval.classification._counts import precision_of
from deteval.curves._points import Curves

_FALSE_POSITIVES_PER_IMAGE = 10.0 ** (np.arange(-8, 1) / 4)
_PARTS = ("olrp", "localisation", "false_positive", "false_negative")


@dataclass(frozen=True, eq=False)
class OptimalLrp:
    """Each class's lowest localisation-recall-precision (LRP) error, and its components there."""

    olrp: FloatArray
    localisation: FloatArray  # the mean of 1 - IoU over true positives
    false_positive: FloatArray  # 1 - precision
    false_negative: FloatArray  # 1 - recall
    threshold: FloatArray

    @property
    def means(self) -> dict[str, float]:
        return {name: defined_mean(getattr(self, name)) for name in _PARTS}

    def rows(self) -> list[dict[str, Any]]:
        return records(vars(self))

    def to_dict(self) -> dict[str, Any]:
        return json_fields(self.means)


def optimal_lrp(matched: MatchesAtIou) -> OptimalLrp:
    # A false positive never lowers the error, so its minimum is at a true positive.
    ranking = matched.by_class
    curves, n_objects = ranking.curves, ranking.n_objects
    label, rows = group_index(curves.starts), ranking.rows[curves.position]
    cumulative = np.r_[0, np.cumsum(matched.gain[rows] * (1 - matched.matches.overlap[rows]))]
    iou_loss = cumulative[1:] - cumulative[curves.starts[label]]
    scaled = iou_loss / (1 - matched.iou) if matched.iou < 1 else 0
    total_error = scaled + curves.fp + n_objects[label] - curves.tp
    error = total_error / (curves.fp + n_objects[label])
    best = group_argmax(-error, curves.starts)
    return OptimalLrp(
        olrp=np.where((best < 0) & (n_objects > 0), 1, take_or_nan(error, best)),
        localisation=take_or_nan(iou_loss / curves.tp, best),
        false_positive=1 - take_or_nan(precision_of(curves.tp, curves.fp), best),
        false_negative=1 - curves.per_object(np.nan_to_num(take_or_nan(curves.tp, best))),
        threshold=take_or_nan(ranking.score[curves.position], best),
    )


def log_average_miss_rate(curves: Curves, n_images: int) -> FloatArray:
    """Return each class's geometric mean miss rate at 0.01 to 1 false positives per image."""
    gains, rate = curves.gains(), curves.fp / max(n_images, 1)
    found = [curves.total(gains * (rate <= limit)) for limit in _FALSE_POSITIVES_PER_IMAGE]
    missed = np.maximum(1 - curves.per_object(np.array(found)), 1e-10)
    logs: FloatArray = np.log(missed).mean(axis=0)
    return np.exp(logs)
