"""The analyses of the whole set that a page shows beside its own counts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from deteval._analysis.comparison.compare import Comparison, check_limits, compare
from deteval._analysis.diagnosis.diagnose import Diagnosis, diagnose
from deteval._analysis.diagnosis.groups import SliceSource
from deteval._analysis.intervals import Resampling
from deteval._analysis.operating_points import Candidates, Goal
from deteval._analysis.ranked_matches import MatchesAtIou
from deteval._analysis.short_paths import shortest_endings
from deteval._analysis.thresholds import (
    Thresholds,
    best_score,
    checked_goal,
    checked_score,
    thresholds,
)
from deteval._detection.scores import DetectionScores
from deteval._utils import parallel
from deteval._utils.errors import Accept, Finding, InputError, short_repr
from deteval._utils.params import check_count
from deteval._utils.text import pluralize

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
    resamples: int = 1000
    seed: int = 0
    confidence: float = 0.95
    strict: bool = False
    accept: Accept = None
    option_files: Sequence[str] = ()  # paths that messages may hold, beside those of the inputs

    def __post_init__(self) -> None:
        object.__setattr__(self, "top", check_count(self.top, "top"))
        if self.top > MAX_PAGE_LENGTH:
            raise InputError(f"top must be at most {MAX_PAGE_LENGTH}: got {self.top:,}.")
        Resampling(self.resamples, self.seed, self.confidence)
        check_limits(None, self.score)
        checked_goal(self.goal)

    @property
    def goal(self) -> Goal:
        return Goal(self.precision, self.recall, self.beta, self.by_bound, self.confidence)


def working_score(matched: MatchesAtIou, settings: Settings) -> float:
    """The score that was given, or else the one for the goal, or else that of the best F-score."""
    if settings.score is not None:
        return checked_score(settings.score)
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
    results: Sequence[DetectionScores], scores: Sequence[float], settings: Settings
) -> Analyses:
    """Diagnose each result at its working score, and compare two."""
    strict, accept, seed = settings.strict, settings.accept, settings.seed

    def of_one(result: DetectionScores, score: float) -> tuple[Thresholds, Diagnosis]:
        return parallel.run_both(
            lambda: thresholds(
                result, **vars(settings.goal), seed=seed, strict=strict, accept=accept
            ),
            lambda: diagnose(
                result, score=score, slice_by=settings.slice_by, slices=settings.slices,
                strict=strict, accept=accept,
            ),
        )  # fmt: skip

    recommended, diagnoses = zip(*map(of_one, results, scores), strict=True)
    comparison = None
    if len(results) == 2:
        comparison = compare(
            *results, iou=diagnoses[0].iou, resamples=settings.resamples, seed=seed,
            score=settings.score, confidence=settings.confidence, strict=strict, accept=accept,
        )  # fmt: skip
    return Analyses(diagnoses, recommended, comparison)


def model_names(results: Sequence[DetectionScores], names: Sequence[str] | None) -> tuple[str, ...]:
    """By default, each model has the shortest end of its detections' path that is unique."""
    if names is not None:
        if isinstance(names, str) or len(names) != len(results):
            raise InputError(
                f"names must list {pluralize(len(results), 'name')}: got {short_repr(names)}."
            )
        return tuple(map(str, names))
    endings = shortest_endings([result.matches.detections.origin.name for result in results])
    return tuple(endings) if len(set(endings)) == len(endings) else ("model A", "model B")
