"""Precision, recall and F1 of two models at the one score threshold that both are used at."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from deteval._analysis.comparison.difference import Difference
from deteval._analysis.intervals import Resampling
from deteval._analysis.operating_points import Counts, Goal, best_score, counts_by_image
from deteval._analysis.ranked_matches import MatchesAtIou
from deteval._data import Images
from deteval._detection.scores import DetectionScores, as_deployed
from deteval._utils.arrays import FloatArray, IndexArray


@dataclass(frozen=True)
class WorkingPoint:
    """Both models at one score threshold, with the counts of all classes pooled."""

    score: float
    best_for: str | None  # "A" or "B", whose best F1 chose the score; None if the user gave it
    precision: Difference
    recall: Difference
    f1: Difference

    def to_dict(self) -> dict[str, Any]:
        rates = {name: getattr(self, name).to_dict() for name in ("precision", "recall", "f1")}
        return {"score": self.score, "best_for": self.best_for, **rates}


class PairedCounts:
    """The TP, FP and FN of both models on each of `images`, at `score` or else the best F1."""

    def __init__(
        self,
        results: tuple[DetectionScores, DetectionScores],
        images: Images,
        iou: float,
        score: float | None,
    ) -> None:
        matched = [MatchesAtIou.of(as_deployed(result), iou) for result in results]
        self._best_for = None
        if score is None:
            # If A has no scores or finds nothing, no threshold is its best.
            is_of_b = results[0].unranked is not None or not matched[0].gain.any()
            self._best_for = "B" if is_of_b else "A"
            score = best_score(matched[is_of_b], Goal())
        self._score = float(score)
        self._counts = np.zeros((3, 2, len(images)))  # (TP, FP or FN; model; image)
        for model, matches in enumerate(matched):
            counts = counts_by_image(matches, score, 1.0)
            position = images.positions(matches.table.truth.images.ids)
            self._counts[:, model, position] = counts.tp, counts.fp, counts.fn

    def totals(self, copies: IndexArray) -> FloatArray:
        """Return the six sums, with each image counted `copies` times."""
        return (self._counts * copies).sum(axis=2).ravel()

    def working_point(self, draws: FloatArray, resampling: Resampling) -> WorkingPoint:
        """Compare the models, given the `totals` of each resample."""
        measured = Counts.of(self._counts.sum(axis=2), 1.0)
        resampled = Counts.of(draws.T.reshape(3, 2, len(draws)), 1.0)

        def difference(rate: str) -> Difference:
            (a, b), (old, new) = getattr(measured, rate).tolist(), getattr(resampled, rate)
            return Difference(a, b, resampling.interval(b - a, new - old))

        rates = map(difference, ("precision", "recall", "f_beta"))
        return WorkingPoint(self._score, self._best_for, *rates)
