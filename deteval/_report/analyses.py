"""The analyses of the whole set that a page shows beside its own counts."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from deteval._analysis.comparison.compare import check_limits, compare
from deteval._analysis.comparison.result import Comparison
from deteval._analysis.diagnosis.advice import hidden_classes
from deteval._analysis.diagnosis.diagnose import diagnose
from deteval._analysis.diagnosis.groups import SliceSource
from deteval._analysis.diagnosis.result import Diagnosis
from deteval._analysis.image_groups import group_images
from deteval._analysis.intervals import Resampling
from deteval._analysis.operating_points import (
    Candidates,
    Goal,
    best_score,
    checked_goal,
    checked_score,
    worth_of_counts,
)
from deteval._analysis.ranked_matches import MatchesAtIou
from deteval._analysis.requirements.result import Check
from deteval._analysis.short_paths import shortest_endings
from deteval._analysis.thresholds import Thresholds, thresholds
from deteval._detection.scores import DetectionScores
from deteval._utils import parallel
from deteval._utils.errors import Accept, Finding, InputError, short_repr
from deteval._utils.files import PathLike
from deteval._utils.params import check_count, check_number
from deteval._utils.text import pluralize
from deteval.tracking import TrackingResult

MAX_PAGE_LENGTH = 200
_MIN_MB, _MAX_MB = 1, 500  # a browser cannot hold a much longer text


@dataclass(frozen=True, kw_only=True)
class PageSettings:
    """The keywords of `deteval.write_report`, which `report` and `view` take as flags."""

    images: PathLike | None = None
    title: str | None = None
    names: Sequence[str] | None = None
    check: Check | None = None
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
    group_by: str | None = None
    strict: bool = False
    accept: Accept = None
    threads: int | None = None
    max_size: float = 9  # in MB
    # Each model as `track` scores its files, or refuses them. By default, from the results' rows.
    trackers: Sequence[TrackingResult | InputError | None] = ()
    option_files: Sequence[str] = ()  # paths that messages may hold, beside those of the inputs

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> PageSettings:
        """Pick the options out of a mapping, such as the arguments of a call or a command."""
        names = {field.name for field in fields(cls)}
        return cls(**{name: value for name, value in keywords.items() if name in names})

    def __post_init__(self) -> None:
        object.__setattr__(self, "top", check_count(self.top, "top"))
        if self.top > MAX_PAGE_LENGTH:
            raise InputError(f"top must be at most {MAX_PAGE_LENGTH}: got {self.top:,}.")
        if not isinstance(self.check, Check | None):
            raise InputError(
                f"check must be a result of deteval.check: got {short_repr(self.check)}."
            )
        Resampling(self.resamples, self.seed, self.confidence, self.group_by)
        check_limits(None, self.score)
        checked_goal(self.goal)
        object.__setattr__(self, "max_size", size := check_number(self.max_size, "max_size"))
        if not _MIN_MB <= size <= _MAX_MB:
            raise InputError(f"max_size must be from {_MIN_MB} to {_MAX_MB} MB: got {size:g}.")

    @property
    def goal(self) -> Goal:
        return Goal(self.precision, self.recall, self.beta, self.by_bound, self.confidence)


def working_score(matched: MatchesAtIou, settings: PageSettings) -> float:
    """Return the user's score threshold, or else the one for the goal or the best F-score."""
    if settings.score is not None:
        return checked_score(settings.score)
    goal = checked_goal(settings.goal)
    has_minimum = goal.precision is not None or goal.recall is not None
    worth = None
    if goal.by_bound:
        groups = group_images([matched.table], matched.table.truth.images, settings.group_by)
        worth = worth_of_counts(matched, matched.pooled, groups, goal.confidence)
    if has_minimum and math.isnan(Candidates.of(matched.pooled, goal, worth).choose()[0]):
        goal = Goal(beta=goal.beta)  # `thresholds` warns that the goal is out of reach
    return best_score(matched, goal, worth)


@dataclass(frozen=True, eq=False)
class Analyses:
    diagnoses: tuple[Diagnosis, ...]
    thresholds: tuple[Thresholds, ...]
    comparison: Comparison | None
    check: Check | None

    @property
    def warnings(self) -> tuple[Finding, ...]:
        """The distinct warnings of the evaluations and of all analyses."""
        results = [diagnosis.result for diagnosis in self.diagnoses]
        sources = (*results, *self.diagnoses, *self.thresholds, self.comparison, self.check)
        return tuple(
            dict.fromkeys(item for source in sources if source for item in source.warnings)
        )


def analyse(results: Sequence[DetectionScores], score: float, settings: PageSettings) -> Analyses:
    """Diagnose the results at one score threshold, and compare two at it."""
    strict, accept = settings.strict, settings.accept
    seed, group_by = settings.seed, settings.group_by

    def analyse_model(result: DetectionScores) -> tuple[Thresholds, Diagnosis]:
        chosen, diagnosis = parallel.run_both(
            lambda: thresholds(
                result, **vars(settings.goal), seed=seed, group_by=group_by, strict=strict,
                accept=accept,
            ),
            lambda: diagnose(
                result, score=score, slice_by=settings.slice_by, slices=settings.slices,
                strict=strict, accept=accept,
            ),
        )  # fmt: skip
        # A threshold that the advice names must meet the user's goal, which `diagnose` lacks.
        hidden = hidden_classes(diagnosis.by_class, chosen.by_class.printed, chosen.by_class.kept)
        return chosen, replace(diagnosis, _steps=diagnosis._steps._replace(hidden=hidden))

    recommended, diagnoses = zip(*map(analyse_model, results), strict=True)
    comparison = None
    if len(results) == 2:
        # Without a score or a goal, `compare` takes A's best F1 too, and says so.
        best_f1 = Goal(confidence=settings.confidence)
        is_default = settings.score is None and settings.goal == best_f1
        comparison = compare(
            *results, iou=diagnoses[0].iou, resamples=settings.resamples, seed=seed,
            score=None if is_default else score, confidence=settings.confidence,
            group_by=group_by, strict=strict, accept=accept,
        )  # fmt: skip
    return Analyses(diagnoses, recommended, comparison, settings.check)


def model_names(results: Sequence[DetectionScores], names: Sequence[str] | None) -> tuple[str, ...]:
    """Check the names or, by default, take the shortest unique end of each model's path."""
    if names is not None:
        if isinstance(names, str) or len(names) != len(results):
            raise InputError(
                f"names must list {pluralize(len(results), 'name')}: got {short_repr(names)}."
            )
        return tuple(map(str, names))
    endings = shortest_endings([result.matches.detections.origin.name for result in results])
    return tuple(endings) if len(set(endings)) == len(endings) else ("model A", "model B")
