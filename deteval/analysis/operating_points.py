"""Where a ranking can be cut, what each cut keeps, and which one serves a goal best."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from deteval._utils.arrays import FloatArray, OffsetArray, json_number, offsets_of
from deteval.analysis.ranked_matches import RankedMatches, best_of_each, group_of_each, picked
from deteval.classification.counts import f_beta_of, precision_of, ratio, recall_of


def lower_bound(successes: FloatArray, trials: FloatArray, confidence: float) -> FloatArray:
    """Wilson's one-sided bound on a proportion, with continuity correction; NaN without trials."""
    z = NormalDist().inv_cdf(confidence)
    fewer = np.maximum(successes - 0.5, 0)
    spread = z * np.sqrt(fewer * (1 - ratio(fewer, trials)) + z * z / 4)
    return np.maximum(ratio(fewer + z * z / 2 - spread, trials + z * z), 0)


@dataclass(frozen=True, eq=False)
class Kept:
    """What a score threshold leaves of each class, image or cut. 0/0 is NaN."""

    tp: FloatArray
    fp: FloatArray
    fn: FloatArray
    beta: float = 1.0

    @classmethod
    def of(cls, counts: FloatArray, beta: float) -> Kept:
        return cls(counts[0], counts[1], counts[2], beta)

    @property
    def precision(self) -> FloatArray:
        return precision_of(self.tp, self.fp)

    @property
    def recall(self) -> FloatArray:
        return recall_of(self.tp, self.fn)

    @property
    def f_beta(self) -> FloatArray:
        return f_beta_of(self.tp, self.fp, self.fn, self.beta)

    def lower_bounds(self, confidence: float) -> tuple[FloatArray, FloatArray]:
        """On precision, and on recall."""
        return (
            lower_bound(self.tp, self.tp + self.fp, confidence),
            lower_bound(self.tp, self.tp + self.fn, confidence),
        )

    def total(self, members: Any = slice(None)) -> Kept:
        """The counts of all entries, or of some, pooled into one."""
        sums = [[each[members].sum()] for each in (self.tp, self.fp, self.fn)]
        return Kept.of(np.array(sums, np.float64), self.beta)

    def rows(self) -> list[dict[str, Any]]:
        ratios = {name: getattr(self, name) for name in ("precision", "recall", "f_beta")}
        counts = {name: json_counts(getattr(self, name)) for name in ("tp", "fp", "fn")}
        return records({name: json_numbers(each) for name, each in ratios.items()} | counts)


def json_numbers(values: FloatArray) -> list[float | None]:
    return list(map(json_number, values.tolist()))


def json_counts(values: FloatArray) -> list[float | None]:
    """Whole numbers, unless a protocol's weights make fractions of them."""
    return [each if each is None or each % 1 else int(each) for each in json_numbers(values)]


def records(columns: dict[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@dataclass(frozen=True)
class Goal:
    """What a threshold is chosen for: the best F-beta, unless one floor alone is set."""

    precision: float | None = None
    recall: float | None = None
    beta: float = 1.0
    by_bound: bool = False  # the floors apply to the lower bounds
    confidence: float = 0.95


@dataclass(frozen=True, eq=False)
class Cuts:
    """Each distinct score of a true positive. A cut elsewhere would only add false ones."""

    goal: Goal
    starts: OffsetArray  # each group's cuts
    score: FloatArray
    kept: Kept

    @classmethod
    def of(cls, verdicts: RankedMatches, goal: Goal) -> Cuts:
        curves, score = verdicts.curves, verdicts.score
        ends_tie = np.ones(len(score), bool)
        ends_tie[:-1] = (score[1:] != score[:-1]) | (verdicts.group[1:] != verdicts.group[:-1])
        ends = np.flatnonzero(ends_tie)
        end = ends[np.searchsorted(ends, curves.position)]
        # After the last true positive of a tie come only false ones.
        last = np.diff(end, append=-1) != 0
        starts = offsets_of(last)[curves.starts]
        tp, fp = curves.tp[last], (curves.fp + (end - curves.position))[last]
        kept = Kept(tp, fp, verdicts.n_objects[group_of_each(starts)] - tp, goal.beta)
        return cls(goal, starts, score[end[last]], kept)

    def choose(self) -> FloatArray:
        """Each group's threshold; NaN where no cut meets the goal."""
        goal, kept = self.goal, self.kept
        if (goal.precision is None) == (goal.recall is None):
            merit = kept.f_beta
        else:
            merit = kept.recall if goal.recall is None else kept.precision
        for floor, values in zip((goal.precision, goal.recall), self._tested(), strict=True):
            if floor is not None:
                merit = np.where(values >= floor, merit, np.nan)
        return picked(self.score, best_of_each(merit, self.starts, last=True))

    def reach(self) -> tuple[FloatArray, FloatArray]:
        """The highest precision and the highest recall, or bounds on them, that any cut gives."""
        precision, recall = (
            np.nan_to_num(picked(each, best_of_each(each, self.starts))) for each in self._tested()
        )
        return precision, recall

    def _tested(self) -> tuple[FloatArray, FloatArray]:
        if self.goal.by_bound:
            return self.kept.lower_bounds(self.goal.confidence)
        return self.kept.precision, self.kept.recall
