"""The analyses of the whole set that a page shows beside its own counts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from deteval._utils import parallel
from deteval._utils.params import check_count
from deteval.analysis.bootstrap import Resampling
from deteval.analysis.comparison import Comparison, check_limits, compare
from deteval.analysis.diagnosis import Diagnosis, diagnose
from deteval.analysis.groups import SliceSource
from deteval.analysis.operating_points import Candidates, Goal
from deteval.analysis.ranked_matches import MatchesAtIou
from deteval.analysis.score_thresholds import (
    Thresholds,
    best_score,
    checked_goal,
    checked_score,
    thresholds,
)
from deteval.errors import Finding, InputError, pluralize, short_repr
from deteval.result import DetectionResult

MAX_PAGE_LENGTH = 200


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keywords of `deteval.write_report` that decide what is computed."""

    top: int = 12
    score: float | None = None
    precision: float | None = None
    recall: float | None = None
    beta: float = 1.0
    by_bound: bool = False
    slice_by: str | Sequence[str] = ()
    slices: SliceSource | None = None
    min_score: float | None = None
    resamples: int = 1000
    seed: int = 0
    confidence: float = 0.95
    strict: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "top", check_count(self.top, "top"))
        if self.top > MAX_PAGE_LENGTH:
            raise InputError(f"top must be at most {MAX_PAGE_LENGTH}: got {self.top:,}.")
        Resampling(self.resamples, self.seed, self.confidence)
        check_limits(None, self.min_score)
        checked_goal(self.goal)

    @property
    def goal(self) -> Goal:
        return Goal(self.precision, self.recall, self.beta, self.by_bound, self.confidence)


def working_score(matched: MatchesAtIou, settings: Settings) -> float:
    """The score that was given, or else the one for the goal, or else that of the best F-score."""
    for given in (settings.score, settings.min_score):
        if given is not None:
            return checked_score(given)
    goal = checked_goal(settings.goal)
    has_minimum = goal.precision is not None or goal.recall is not None
    if has_minimum and math.isnan(Candidates.of(matched.pooled, goal).choose()[0]):
        goal = Goal(beta=goal.beta)  # `thresholds` warns that the goal is out of reach
    return best_score(matched, goal)


@dataclass(frozen=True, eq=False)
class Analyses:
    diagnoses: tuple[Diagnosis, ...]
    thresholds: tuple[Thresholds, ...]
    comparison: Comparison | None

    @property
    def warnings(self) -> tuple[Finding, ...]:
        """From the evaluation onwards."""
        results = [diagnosis.result for diagnosis in self.diagnoses]
        sources = (*results, *self.diagnoses, *self.thresholds, self.comparison)
        return tuple(dict.fromkeys(item for each in sources if each for item in each.warnings))


def analyse(
    results: Sequence[DetectionResult], scores: Sequence[float], settings: Settings
) -> Analyses:
    """Diagnose each result at its working score, and compare two."""
    strict, seed, confidence = settings.strict, settings.seed, settings.confidence

    def of_one(result: DetectionResult, score: float) -> tuple[Thresholds, Diagnosis]:
        return parallel.run_both(
            lambda: thresholds(result, **vars(settings.goal), seed=seed, strict=strict),
            lambda: diagnose(
                result, score=score, slice_by=settings.slice_by, slices=settings.slices,
                strict=strict,
            ),
        )  # fmt: skip

    recommended, diagnoses = zip(*map(of_one, results, scores), strict=True)
    comparison = None
    if len(results) == 2:
        comparison = compare(
            *results, iou=diagnoses[0].iou, resamples=settings.resamples, seed=seed,
            score=settings.score if settings.min_score is None else settings.min_score,
            confidence=confidence, strict=strict,
        )  # fmt: skip
    return Analyses(diagnoses, recommended, comparison)


def model_names(results: Sequence[DetectionResult], names: Sequence[str] | None) -> tuple[str, ...]:
    """By default, each model has the shortest end of its detections' path that is unique."""
    if names is not None:
        if isinstance(names, str) or len(names) != len(results):
            raise InputError(
                f"names must list {pluralize(len(results), 'name')}: got {short_repr(names)}."
            )
        return tuple(map(str, names))
    paths = [PurePath(result.matches.detections.origin.name).parts for result in results]
    for length in range(1, max(map(len, paths)) + 1):
        ends = tuple(str(PurePath(*parts[-length:])) for parts in paths)
        if len(set(ends)) == len(ends):
            return ends
    return ("model A", "model B")[: len(results)]
