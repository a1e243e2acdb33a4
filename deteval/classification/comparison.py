"""Two models' curves on the same samples: which lies above, and where.

Both curves are taken as true positives against samples kept. That has no vertical steps, and
whichever is higher there is higher in ROC space and in PR space alike (Davis and Goadrich, 2006).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from deteval._utils.arrays import FloatArray
from deteval._utils.params import check_fraction
from deteval.classification.ranked import ScoreCurve
from deteval.errors import InputError

_NAMES = {1: "a", -1: "b", 0: "neither"}


class Crossing(NamedTuple):
    """A point of both curves at which the lead changes. Sensitivity is recall."""

    sensitivity: float
    specificity: float
    precision: float
    leader: str  # "a" or "b": the higher curve from here on, towards more sensitivity


@dataclass(frozen=True)
class CurveComparison:
    """It holds for the ROC curves and the PR curves alike. It is no test of significance."""

    verdict: str  # "a_encloses_b", "b_encloses_a", "equal" or "cross"
    crossings: tuple[Crossing, ...]  # in order of rising sensitivity
    at_high_specificity: str  # the winner: "a", "b" or "neither"
    at_high_sensitivity: str

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"crossings": [each._asdict() for each in self.crossings]}


def compare_curves(a: ScoreCurve, b: ScoreCurve, high: float = 0.9) -> CurveComparison:
    reach = 1 - check_fraction(high, "high")
    positives, negatives = a.n_positives, a.n_negatives
    if not positives or not negatives:
        raise InputError("Curves can be compared only if there are positives and negatives.")
    kept = np.arange(positives + negatives + 1.0)
    tp_a, tp_b = (
        np.interp(kept, np.r_[0.0, each.pr.tp + each.pr.fp], np.r_[0.0, each.pr.tp])
        for each in (a, b)
    )
    gap = tp_a - tp_b
    gap[np.abs(gap) < 4 * np.spacing(kept[-1])] = 0  # rounding inside a tie
    apart = np.flatnonzero(gap)
    if not len(apart):
        return CurveComparison("equal", (), "neither", "neither")
    signs = np.sign(gap[apart]).astype(int)
    turns = np.flatnonzero(np.diff(signs))
    before = apart[turns]
    where = before + gap[before] / (gap[before] - gap[before + 1])
    tp = np.interp(where, kept, tp_a)
    points = np.column_stack([tp / positives, 1 - (where - tp) / negatives, tp / where]).tolist()
    crossings = tuple(
        Crossing._make([*point, _NAMES[sign]])
        for point, sign in zip(points, signs[turns + 1], strict=True)
    )
    # The outermost lead often hangs on one sample, so it decides only between equal areas.
    leads = np.subtract(_end_areas(a, reach), _end_areas(b, reach)).round(14)
    winners = [_NAMES[int(each)] for each in np.where(leads, np.sign(leads), signs[[0, -1]])]
    verdict = "cross" if crossings else "a_encloses_b" if signs[0] > 0 else "b_encloses_a"
    return CurveComparison(verdict, crossings, *winners)


def _end_areas(curve: ScoreCurve, reach: float) -> tuple[float, float]:
    """The area under the ROC curve within `reach` of full specificity, and of full sensitivity."""
    fpr, tpr, _ = curve.roc
    return _area(fpr, tpr, reach), _area(1 - tpr[::-1], 1 - fpr[::-1], reach)


def _area(x: FloatArray, y: FloatArray, stop: float) -> float:
    """Under straight lines through the points, from x = 0 to `stop`."""
    inside = int(np.searchsorted(x, stop))
    last = slice(max(inside - 1, 0), inside + 1)
    x, y = np.r_[x[:inside], stop], np.r_[y[:inside], np.interp(stop, x[last], y[last])]
    return float((np.diff(x) * (y[1:] + y[:-1])).sum() / 2)
