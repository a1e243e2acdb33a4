"""Choose score thresholds, with confidence bounds and cross-validated counts."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from decimal import Decimal
from fractions import Fraction
from numbers import Integral
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._analysis.intervals import check_seed
from deteval._analysis.operating_points import Candidates, Counts, Goal, json_counts
from deteval._analysis.ranked_matches import MatchesAtIou, RankedMatches
from deteval._data import Classes
from deteval._detection.matching.table import Status
from deteval._detection.scores import DetectionScores, as_deployed
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval._utils.errors import Accept, Finding, InputError, emit_warnings, short_repr, suggest
from deteval._utils.params import check_fraction, check_number
from deteval._utils.records import records
from deteval._utils.text import pluralize
from deteval._utils.version import JSON_HEADER

MAX_FOLDS = 100


@dataclass(frozen=True, eq=False)
class ChosenThresholds:
    """One threshold per class, or a single one for all. NaN where none meets the goal."""

    threshold: FloatArray  # the lowest score that is kept
    printed: tuple[str | None, ...]  # a short number that keeps the same detections
    n_objects: FloatArray
    kept: Counts
    precision_bound: FloatArray
    recall_bound: FloatArray
    held_out: Counts  # summed over the folds
    highest_precision: FloatArray  # of any threshold; with `by_bound`, of the lower bound
    highest_recall: FloatArray

    # The counts and ratios of the JSON, under the same names.
    tp, fp, fn, precision, recall, f_beta = (
        property(attrgetter(f"kept.{name}"))
        for name in ("tp", "fp", "fn", "precision", "recall", "f_beta")
    )

    @property
    def status(self) -> NDArray[np.str_]:
        status = np.where(np.isnan(self.threshold), "out-of-reach", "reached")
        return np.where(self.n_objects > 0, status, "no-objects")

    def rows(self) -> list[dict[str, Any]]:
        limits = ("precision_bound", "recall_bound", "highest_precision", "highest_recall")
        columns = {
            "status": self.status,
            "objects": json_counts(self.n_objects),
            "threshold": self.threshold,
            "printed": self.printed,
            **self.kept.columns(),
            **{name: getattr(self, name) for name in limits},
            "held_out": self.held_out.rows(),
        }
        return records(columns)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Thresholds:
    """Score thresholds for a goal, as `deteval.thresholds` returns them.

    A detection is kept if its score is at or above its threshold.

    Attributes
    ----------
    result : DetectionResult
        The result that the thresholds were chosen on, without the cap if that was lifted.
    iou : float
        The IoU threshold of a true positive.
    goal : Goal
        The `precision`, `recall`, `beta`, `by_bound` and `confidence` that were asked for.
    folds : int
        The number of cross-validation folds that were used; 0 if it was skipped.
    seed : int
        The seed that assigned the images to folds.
    by_class : ChosenThresholds
        Arrays with one entry per class: `threshold` (NaN if none meets the goal), `tp`, `fp`,
        `fn`, `precision`, `recall`, and the other keys of docs/thresholds.md.
    overall : ChosenThresholds
        The same with one entry, for a single threshold on the pooled counts of all classes.
    warnings : tuple of Finding
        The warnings about the thresholds. Those about the input are in `result`.
    """

    result: DetectionScores
    iou: float
    goal: Goal
    folds: int
    seed: int
    by_class: ChosenThresholds
    overall: ChosenThresholds
    warnings: tuple[Finding, ...]

    @property
    def classes(self) -> Classes:
        """The classes of the result, in the order of `by_class`."""
        return self.result.classes

    @property
    def threshold(self) -> float:
        """The single threshold for all classes; NaN if none meets the goal."""
        return float(self.overall.threshold[0])

    def per_class(self) -> list[dict[str, Any]]:
        """List the threshold of each class, with its counts and bounds.

        Returns
        -------
        list of dict
            One record per class, with "id", "name" and the keys listed in docs/thresholds.md.
            Undefined values are None.
        """
        named = zip(self.classes.ids, self.classes.names, self.by_class.rows(), strict=True)
        return [{"id": key, "name": name} | row for key, name, row in named]

    def to_dict(self) -> dict[str, Any]:
        """Convert the thresholds to JSON types, with None for undefined values.

        Returns
        -------
        dict
            What ``deteval thresholds`` writes as JSON. The keys are listed in docs/thresholds.md.
        """
        return {
            **JSON_HEADER,
            "protocol": self.result.protocol.to_dict(),
            "iou": self.iou,
            "goal": asdict(self.goal),
            "folds": self.folds,
            "seed": self.seed,
            "overall": self.overall.rows()[0],
            "classes": self.per_class(),
            "notes": list(map(str, self.result.notes)),
            "warnings": [item.to_dict() for item in (*self.result.warnings, *self.warnings)],
        }

    def __repr__(self) -> str:
        reached = int((~np.isnan(self.by_class.threshold)).sum())
        return (
            f"<Thresholds for {describe(self.goal)} at IoU {self.iou:g}: "
            f"{self.overall.printed[0] or 'none'} for all, "
            f"{reached:,} of {pluralize(len(self.classes), 'class', 'classes')} with their own>"
        )


def thresholds(
    result: DetectionScores,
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
    accept: Accept = None,
) -> Thresholds:
    """Choose a score threshold for each class, and a single one for all classes.

    Equal scores are never split. Of equally good thresholds, the lowest is chosen. A deployed
    detector has no cap on detections, so none applies unless it was chosen for `deteval.evaluate`.

    Parameters
    ----------
    result : DetectionResult
        The result of `deteval.evaluate`.
    precision, recall : float, optional
        The minimum to reach, from 0 to 1. With `precision` alone, recall is maximised; with
        `recall` alone, precision is. With neither or both, F-beta is maximised among the
        thresholds that qualify.
    beta : float, default 1
        The beta of F-beta: recall has beta squared times the weight of precision.
    iou : float, optional
        The IoU threshold of a true positive. By default 0.5 if it was scored, and otherwise the
        first threshold that was. A threshold that was not scored is matched anew.
    by_bound : bool, default False
        Require the lower confidence bound to reach `precision` or `recall`, one of which must
        be given.
    confidence : float, default 0.95
        The level of the one-sided Wilson bounds, between 0.5 and 1.
    folds : int, default 5
        The number of folds of the cross-validation over images, from 2 to 100, or 0 to skip it.
        It is lowered to the number of images.
    seed : int, default 0
        The seed that assigns the images to folds.
    strict : bool, default False
        Raise an `InputError` instead of issuing a warning.
    accept : list of str, optional
        The codes of warnings that `strict` lets pass.

    Returns
    -------
    Thresholds
        The thresholds, with their counts, confidence bounds and cross-validated counts.

    Raises
    ------
    InputError
        If an argument is out of range. A goal that cannot be met gives NaN, not an error.

    Examples
    --------
    >>> from deteval import evaluate
    >>> gt = {"annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 10]}]}
    >>> dt = [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 8], "score": 0.9}]
    >>> thresholds(evaluate(gt, dt), precision=0.9).threshold
    0.9
    """
    goal = checked_goal(Goal(precision, recall, beta, by_bound, confidence))
    if not isinstance(folds, Integral) or folds == 1 or not 0 <= folds <= MAX_FOLDS:
        raise InputError(
            f"folds must be from 2 to {MAX_FOLDS}, or 0 for none: got {short_repr(folds)}."
        )
    check_seed(seed)
    result = as_deployed(result)
    matched = MatchesAtIou.of(result, iou)
    n_folds = min(int(folds), result.n_images) if result.n_images > 1 else 0
    fold = np.random.default_rng(seed).permutation(result.n_images) % max(n_folds, 1)
    held_out = [fold == index for index in range(n_folds)]
    by_class = _choose(matched, matched.by_class, matched.label, goal, held_out)
    overall = _choose(matched, matched.pooled, np.zeros_like(matched.label), goal, held_out)
    findings = _cap_warnings(matched, by_class.threshold)
    emit_warnings(findings, strict=strict, accept=accept)
    return Thresholds(
        result=result, iou=round(matched.iou, 12), goal=goal, folds=n_folds, seed=int(seed),
        by_class=by_class, overall=overall, warnings=findings,
    )  # fmt: skip


def checked_goal(goal: Goal) -> Goal:
    """Validate a goal that holds a user's arguments, and convert them to plain numbers."""
    precision = None if goal.precision is None else check_fraction(goal.precision, "precision")
    recall = None if goal.recall is None else check_fraction(goal.recall, "recall")
    if goal.by_bound and precision is None and recall is None:
        raise InputError("Choosing by the bound needs a wanted precision or recall: give one.")
    if not 0 < (beta := check_number(goal.beta, "beta")) < math.inf:
        raise InputError(f"beta must be a number above 0, such as 1 or 2: got {beta:g}.")
    if not 0.5 < (level := check_number(goal.confidence, "confidence")) < 1:
        raise InputError(f"confidence must lie between 0.5 and 1, such as 0.95: got {level:g}.")
    return Goal(precision, recall, beta, bool(goal.by_bound), level)


def describe(goal: Goal) -> str:
    """Return a phrase such as "precision 0.9" or "the best F1"."""
    minimums = {"precision": goal.precision, "recall": goal.recall}
    wanted = " and ".join(f"{name} {low:g}" for name, low in minimums.items() if low is not None)
    if goal.by_bound:
        return f"{wanted} by the {goal.confidence * 100:g}% lower bound"
    return wanted or f"the best F{goal.beta:g}"


def best_score(matched: MatchesAtIou, goal: Goal) -> float:
    """The one threshold for all classes, as it is printed. If none is best, it keeps everything."""
    best, scores = Candidates.of(matched.pooled, goal).choose(), matched.table.detections.score
    (printed,) = printed_thresholds(best, scores, np.zeros_like(matched.label))
    return float(printed or scores.min(initial=0))


def checked_score(score: float) -> float:
    if not math.isfinite(score := check_number(score, "score")):
        raise InputError(f"score must be a finite number, such as 0.25: got {score}.")
    return score


def printed_thresholds(
    threshold: FloatArray, score: FloatArray, group: IndexArray
) -> tuple[str | None, ...]:
    """Round each group's threshold down to the fewest decimals that keep the same detections."""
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
    matched: MatchesAtIou,
    ranking: RankedMatches,
    group: IndexArray,
    goal: Goal,
    folds: list[BoolArray],
) -> ChosenThresholds:
    """Choose a threshold per group. Each fold flags the images that it holds out."""
    candidates = Candidates.of(ranking, goal)
    threshold = candidates.choose()
    chosen = ~np.isnan(threshold)
    held_out = np.zeros((3, len(threshold)))
    for images in folds:
        trained = Candidates.of(matched.on_images(ranking, ~images), goal).choose()
        held_out += matched.on_images(ranking, images).counts_at(trained)
    kept = Counts.of(np.where(chosen, ranking.counts_at(threshold), np.nan), goal.beta)
    return ChosenThresholds(
        threshold,
        printed_thresholds(threshold, matched.table.detections.score, group),
        ranking.n_objects,
        kept,
        *kept.lower_bounds(goal.confidence),
        Counts.of(np.where(chosen & bool(folds), held_out, np.nan), goal.beta),
        *candidates.highest(),
    )


def _cap_warnings(matched: MatchesAtIou, threshold: FloatArray) -> tuple[Finding, ...]:
    """Warn if thresholds would admit detections that a chosen cap on each image left out."""
    protocol, detections = matched.table.protocol, matched.table.detections
    if protocol.cap_scope != "image" or not protocol.max_dets:
        return ()
    is_over_cap = np.bincount(detections.image)[detections.image] > protocol.max_dets[-1]
    is_unscored = is_over_cap & (matched.matches.status == Status.LEFT_OUT)
    count = int((is_unscored & (detections.score >= threshold[matched.label])).sum())
    message = (
        f"The class thresholds keep {pluralize(count, 'detection')} that went unscored in images "
        f"with more than {protocol.max_dets[-1]:,}. Apply the thresholds after that cap, or raise "
        + suggest("{}; otherwise precision and recall may differ from those stated.", "max_dets")
    )
    return (Finding("cap-limits-recall", message, count),) if count else ()
