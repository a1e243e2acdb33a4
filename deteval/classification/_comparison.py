"""Compare the curves of two models on the same samples: which one is higher, and where.

Both curves are expressed as true positives against the number of samples predicted positive. Such
a curve has no vertical steps, and the model that is higher on it is also higher in both ROC space
and PR space (Davis and Goadrich, 2006).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from deteval._utils.arrays import FloatArray
from deteval._utils.display import Block, Table
from deteval._utils.errors import InputError
from deteval._utils.params import check_fraction
from deteval._utils.result import Result
from deteval._utils.text import pluralize
from deteval.classification._ranked import ScoreCurve

VERDICT_HEADER = ("ROC and PR curves", "wins at high specificity", "wins at high sensitivity")
_LEADER_BY_SIGN = {1: "a", -1: "b"}
_WORDS = {
    "a_encloses_b": "A encloses B",
    "b_encloses_a": "B encloses A",
    "equal": "equal",
    "a": "A",
    "b": "B",
    "neither": "neither",
}


class Crossing(NamedTuple):
    """A point at which the two curves cross.

    Attributes
    ----------
    sensitivity, specificity, precision : float
        The values that both models have at this point. Sensitivity is recall.
    leader : {"a", "b"}
        The model whose curve is higher after this point, towards higher sensitivity.
    """

    sensitivity: float
    specificity: float
    precision: float
    leader: str


@dataclass(frozen=True)
class CurveComparison(Result):
    """How the curves of two models, a and b, lie relative to each other.

    The result holds for both the ROC curves and the PR curves. It is not a test of significance.

    Attributes
    ----------
    verdict : {"a_encloses_b", "b_encloses_a", "equal", "cross"}
        A curve encloses another if it is higher somewhere and lower nowhere.
    crossings : tuple of Crossing
        In order of rising sensitivity. Each has a `sensitivity`, a `specificity`, a `precision`
        and a `leader`, which is the model that is higher from there on.
    at_high_specificity, at_high_sensitivity : {"a", "b", "neither"}
        The model with the larger area under that end of its ROC curve. If the areas are equal,
        the model that leads nearest to that end; "neither" only if the curves are equal.
    """

    verdict: str
    crossings: tuple[Crossing, ...]
    at_high_specificity: str
    at_high_sensitivity: str
    warnings = notes = ()

    def to_dict(self) -> dict[str, Any]:
        """Convert the comparison to JSON types.

        Returns
        -------
        dict
            The attributes by name, with each crossing as a dict.
        """
        return self._json()

    def _json(self) -> dict[str, Any]:
        return vars(self) | {"crossings": self._records()}

    def _records(self) -> list[dict[str, Any]]:
        return [crossing._asdict() for crossing in self.crossings]

    def _blocks(self) -> Iterator[Block]:
        yield Table([VERDICT_HEADER, self._verdict_row()], left=range(3))
        yield from self._crossing_lines()

    def _verdict_row(self) -> list[str]:
        """Return the cells that go under `VERDICT_HEADER`."""
        verdict = _WORDS.get(self.verdict) or pluralize(len(self.crossings), "crossing")
        return [verdict, _WORDS[self.at_high_specificity], _WORDS[self.at_high_sensitivity]]

    def _crossing_lines(self, limit: int | None = None) -> list[str]:
        return [
            f"{_WORDS[point.leader]} takes the lead at sensitivity {point.sensitivity:.4f}, "
            f"specificity {point.specificity:.4f}, precision {point.precision:.4f}"
            for point in self.crossings[:limit]
        ]


def compare_curves(a: ScoreCurve, b: ScoreCurve, high: float = 0.9) -> CurveComparison:
    """Compare two curves of the same samples. See `deteval.classification.compare`."""
    width = 1 - check_fraction(high, "high")
    positives, negatives = a.n_positives, a.n_negatives
    if not positives or not negatives:
        raise InputError("Curves can be compared only if there are positives and negatives.")
    kept = np.arange(positives + negatives + 1.0)
    tp_a, tp_b = (
        np.interp(kept, np.r_[0.0, pr.tp + pr.fp], np.r_[0.0, pr.tp]) for pr in (a.pr, b.pr)
    )
    gap = tp_a - tp_b
    gap[np.abs(gap) < 4 * np.spacing(kept[-1])] = 0  # rounding errors within a tie
    unequal = np.flatnonzero(gap)
    if not len(unequal):
        return CurveComparison("equal", (), "neither", "neither")
    signs = np.sign(gap[unequal]).astype(int)
    sign_changes = np.flatnonzero(np.diff(signs))
    before = unequal[sign_changes]
    n_kept = before + gap[before] / (gap[before] - gap[before + 1])
    tp = np.interp(n_kept, kept, tp_a)
    points = np.column_stack([tp / positives, 1 - (n_kept - tp) / negatives, tp / n_kept]).tolist()
    crossings = tuple(
        Crossing._make([*point, _LEADER_BY_SIGN[sign]])
        for point, sign in zip(points, signs[sign_changes + 1], strict=True)
    )
    # The lead at the very end often depends on one sample, so it only breaks ties between areas.
    leads = np.subtract(_end_areas(a, width), _end_areas(b, width)).round(14)
    end_signs = np.where(leads, np.sign(leads), signs[[0, -1]])
    winners = [_LEADER_BY_SIGN[int(sign)] for sign in end_signs]
    verdict = "cross" if crossings else "a_encloses_b" if signs[0] > 0 else "b_encloses_a"
    return CurveComparison(verdict, crossings, *winners)


def _end_areas(curve: ScoreCurve, width: float) -> tuple[float, float]:
    """The partial ROC areas within `width` of specificity 1 and of sensitivity 1."""
    fpr, tpr, _ = curve.roc
    return _area(fpr, tpr, width), _area(1 - tpr[::-1], 1 - fpr[::-1], width)


def _area(x: FloatArray, y: FloatArray, stop: float) -> float:
    """The trapezoid area under the points, from x = 0 to x = `stop`."""
    inside = int(np.searchsorted(x, stop))
    last = slice(max(inside - 1, 0), inside + 1)
    x, y = np.r_[x[:inside], stop], np.r_[y[:inside], np.interp(stop, x[last], y[last])]
    return float((np.diff(x) * (y[1:] + y[:-1])).sum() / 2)
