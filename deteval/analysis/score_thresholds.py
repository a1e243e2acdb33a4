"""Choose where to cut scores, and say how far the choice can be trusted."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from decimal import Decimal
from fractions import Fraction
from numbers import Integral
from typing import Any

import numpy as np

from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval._utils.params import check_fraction, check_number
from deteval.analysis.operating_points import Cuts, Goal, Kept, json_counts, json_numbers, records
from deteval.analysis.ranked_matches import MatchesAtIou, RankedMatches
from deteval.data.tables import Classes
from deteval.errors import InputError, pluralize, short_repr
from deteval.findings import Finding, emit_warnings
from deteval.matching.table import Status
from deteval.result import DetectionResult
from deteval.version import JSON_HEADER

MAX_FOLDS = 100


@dataclass(frozen=True, eq=False)
class Choices:
    """One threshold a class, or one for all. NaN where no threshold meets the goal."""

    threshold: FloatArray  # the lowest score that is kept
    printed: tuple[str | None, ...]  # a short number that keeps the same detections
    n_objects: FloatArray
    kept: Kept
    precision_bound: FloatArray
    recall_bound: FloatArray
    held_out: Kept  # summed over the folds
    highest_precision: FloatArray  # of any threshold; of the bound, when choosing by it
    highest_recall: FloatArray

    def rows(self) -> list[dict[str, Any]]:
        status = np.where(np.isnan(self.threshold), "out-of-reach", "reached")
        first = records(
            {
                "status": np.where(self.n_objects > 0, status, "no-objects").tolist(),
                "objects": json_counts(self.n_objects),
                "threshold": json_numbers(self.threshold),
                "printed": self.printed,
            }
        )
        names = ("precision_bound", "recall_bound", "highest_precision", "highest_recall")
        last = records(
            {name: json_numbers(getattr(self, name)) for name in names}
            | {"held_out": self.held_out.rows()}
        )
        return [a | b | c for a, b, c in zip(first, self.kept.rows(), last, strict=True)]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Thresholds:
    """The chosen thresholds. A detection is kept if its score is at or above its threshold."""

    result: DetectionResult
    iou: float
    goal: Goal
    folds: int  # 0 without cross-validation
    seed: int
    by_class: Choices
    overall: Choices  # one entry: a single threshold, with the classes' counts pooled
    warnings: tuple[Finding, ...]  # its own; those of the input are in `result`

    @property
    def classes(self) -> Classes:
        return self.result.classes

    @property
    def threshold(self) -> float:
        """The one threshold for all classes."""
        return float(self.overall.threshold[0])

    def per_class(self) -> list[dict[str, Any]]:
        named = zip(self.classes.ids, self.classes.names, self.by_class.rows(), strict=True)
        return [{"id": each, "name": name} | row for each, name, row in named]

    def to_dict(self) -> dict[str, Any]:
        return {
            **JSON_HEADER,
            "protocol": self.result.protocol.to_dict(),
            "iou": self.iou,
            "goal": asdict(self.goal),
            "folds": self.folds,
            "seed": self.seed,
            "overall": self.overall.rows()[0],
            "classes": self.per_class(),
            "notes": list(self.result.notes),
            "warnings": [each.to_dict() for each in (*self.result.warnings, *self.warnings)],
        }

    def __repr__(self) -> str:
        reached = int((~np.isnan(self.by_class.threshold)).sum())
        return (
            f"<Thresholds for {describe(self.goal)} at IoU {self.iou:g}: "
            f"{self.overall.printed[0] or 'none'} for all, "
            f"{reached:,} of {pluralize(len(self.classes), 'class', 'classes')} with their own>"
        )


def thresholds(
    result: DetectionResult,
    *,
    precision: float | None = None,
    recall: float | None = None,
    beta: float = 1.0,
    iou: float | None = None,
    by_bound: bool = False,
    confidence: float = 0.95,
    folds: int = 5,
    seed: int = 0,
    strict: bool = False,
) -> Thresholds:
    """Choose a score threshold for each class, and one for all. Equal scores are never split.

    Parameters
    ----------
    result : DetectionResult
    precision, recall : float, optional
        With `precision`, the threshold with the most recall among those that reach it; with
        `recall`, the reverse. With neither or both, the best F-beta of those that qualify.
    beta : float, default 1
        Recall weighs beta squared as much as precision.
    iou : float, optional
        By default 0.5 or, if that was not scored, the first threshold that was.
    by_bound : bool, default False
        Require the lower confidence bound to reach `precision` or `recall`.
    confidence : float, default 0.95
        Of the one-sided bounds.
    folds, seed : int, default 5 and 0
        The cross-validation over images; 0 folds skips it.
    strict : bool, default False
        Refuse what would get a warning.

    Examples
    --------
    >>> from deteval import evaluate
    >>> gt = {"annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 10]}]}
    >>> dt = [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 8], "score": 0.9}]
    >>> thresholds(evaluate(gt, dt), precision=0.9).threshold
    0.9
    """
    goal = read_goal(precision, recall, beta, by_bound, confidence)
    if not isinstance(folds, Integral) or folds == 1 or not 0 <= folds <= MAX_FOLDS:
        raise InputError(
            f"folds must be from 2 to {MAX_FOLDS}, or 0 for none: got {short_repr(folds)}."
        )
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a whole number of 0 or more: got {short_repr(seed)}.")
    judged = MatchesAtIou.of(result, iou)
    n_folds = min(int(folds), result.n_images) if result.n_images > 1 else 0
    fold = np.random.default_rng(seed).permutation(result.n_images) % max(n_folds, 1)
    held_out = [fold == each for each in range(n_folds)]
    by_class = _choose(judged, judged.by_class, judged.label, goal, held_out)
    overall = _choose(judged, judged.pooled, np.zeros_like(judged.label), goal, held_out)
    findings = _past_the_cap(judged, by_class.threshold)
    emit_warnings(findings, strict=strict)
    return Thresholds(
        result=result, iou=round(judged.iou, 12), goal=goal, folds=n_folds, seed=int(seed),
        by_class=by_class, overall=overall, warnings=findings,
    )  # fmt: skip


def read_goal(
    precision: float | None = None,
    recall: float | None = None,
    beta: float = 1.0,
    by_bound: bool = False,
    confidence: float = 0.95,
) -> Goal:
    floors = [
        None if value is None else check_fraction(value, name)
        for name, value in (("precision", precision), ("recall", recall))
    ]
    if by_bound and floors == [None, None]:
        raise InputError("Choosing by the bound needs a wanted precision or recall: give one.")
    if not 0 < (beta := check_number(beta, "beta")) < math.inf:
        raise InputError(f"beta must be a number above 0, such as 1 or 2: got {beta:g}.")
    if not 0.5 < (confidence := check_number(confidence, "confidence")) < 1:
        raise InputError(
            f"confidence must lie between 0.5 and 1, such as 0.95: got {confidence:g}."
        )
    return Goal(floors[0], floors[1], beta, bool(by_bound), confidence)


def describe(goal: Goal) -> str:
    floors = {"precision": goal.precision, "recall": goal.recall}
    wanted = " and ".join(f"{name} {each:g}" for name, each in floors.items() if each is not None)
    if goal.by_bound:
        return f"{wanted} by the {goal.confidence * 100:g}% lower bound"
    return wanted or f"the best F{goal.beta:g}"


def printed_thresholds(
    threshold: FloatArray, score: FloatArray, group: IndexArray
) -> tuple[str | None, ...]:
    """Each group's threshold, rounded down only so far that it lets no further score in."""
    dropped = score < threshold[group]
    next_lower = np.full(len(threshold), -np.inf)
    np.maximum.at(next_lower, group[dropped], score[dropped])
    return tuple(map(_printed, threshold.tolist(), next_lower.tolist()))


def _printed(threshold: float, next_lower: float) -> str | None:
    if math.isnan(threshold):
        return None
    if abs(threshold) < 1e9:
        for digits in range(3, 13):
            units = math.floor(Fraction(repr(threshold)) * 10**digits)
            if float(text := f"{Decimal(f'{units}e-{digits}'):f}") > next_lower:
                return text
    return repr(threshold)


def _choose(
    judged: MatchesAtIou,
    verdicts: RankedMatches,
    group: IndexArray,
    goal: Goal,
    folds: list[BoolArray],
) -> Choices:
    cuts = Cuts.of(verdicts, goal)
    threshold = cuts.choose()
    chosen = ~np.isnan(threshold)
    held_out = np.zeros((3, len(threshold)))
    for images in folds:
        trained = Cuts.of(judged.among(verdicts, ~images), goal).choose()
        held_out += judged.among(verdicts, images).counts_from(trained)
    kept = Kept.of(np.where(chosen, verdicts.counts_from(threshold), np.nan), goal.beta)
    return Choices(
        threshold,
        printed_thresholds(threshold, judged.table.detections.score, group),
        verdicts.n_objects,
        kept,
        *kept.lower_bounds(goal.confidence),
        Kept.of(np.where(chosen & bool(folds), held_out, np.nan), goal.beta),
        *cuts.reach(),
    )


def _past_the_cap(judged: MatchesAtIou, threshold: FloatArray) -> tuple[Finding, ...]:
    """Under a cap that classes share, dropping one class's detections lets another's back in."""
    protocol, detections = judged.table.protocol, judged.table.detections
    if protocol.cap_scope != "image" or not protocol.max_dets:
        return ()
    full = np.bincount(detections.image)[detections.image] > protocol.max_dets[-1]
    waiting = full & (judged.matches.status == Status.LEFT_OUT)
    count = int((waiting & (detections.score >= threshold[judged.label])).sum())
    message = (
        f"The class thresholds keep {pluralize(count, 'detection')} that went unscored in images "
        f"with more than {protocol.max_dets[-1]:,}. Apply the thresholds after that cap, or raise "
        "--max-dets; otherwise precision and recall may differ from those stated."
    )
    return (Finding("thresholds-past-cap", message, count),) if count else ()
