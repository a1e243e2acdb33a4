"""Choose score thresholds, with confidence bounds and cross-validated counts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from numbers import Integral
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._analysis.base import Analysis, footer_lines
from deteval._analysis.image_groups import Groups, group_images
from deteval._analysis.intervals import check_seed
from deteval._analysis.operating_points import (
    Candidates,
    Counts,
    Goal,
    checked_goal,
    describe,
    json_counts,
    printed_thresholds,
    worth_of_counts,
)
from deteval._analysis.ranked_matches import MatchesAtIou, RankedMatches
from deteval._data import Classes
from deteval._detection.matching.table import Status
from deteval._detection.scores import DetectionScores, as_deployed
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval._utils.display import Block, Table
from deteval._utils.errors import Accept, Finding, InputError, emit_warnings, short_repr, suggest
from deteval._utils.records import records
from deteval._utils.text import amount, fraction, pluralize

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
    has_too_few_groups: BoolArray  # to give a bound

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
class Thresholds(Analysis):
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
    groups : Groups
        The images that were kept together. Their `count` is that of the images, if none were.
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
    groups: Groups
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

    @property
    def is_reached(self) -> bool:
        """Whether the single threshold meets the minimums, or every class with objects does."""
        if self.goal.precision is None and self.goal.recall is None:
            return True
        statuses = set(self.by_class.status.tolist()) - {"no-objects"}
        return not np.isnan(self.threshold) or statuses == {"reached"}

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

    def _json(self) -> dict[str, Any]:
        return {
            "protocol": self.result.protocol.to_dict(),
            "iou": self.iou,
            "goal": asdict(self.goal),
            "folds": self.folds,
            "seed": self.seed,
            **self.groups.to_dict(),
            "reached": self.is_reached,
            "overall": self.overall.rows()[0],
            "classes": self.per_class(),
        }

    def _records(self) -> list[dict[str, Any]]:
        return self.per_class()

    def _blocks(self) -> Iterator[Block]:
        goal, classes = self.goal, self.per_class()
        yield f"Thresholds for {describe(goal)}, at IoU {self.iou:g}"
        yield "Keep a detection if its score is at or above the threshold."
        listed = [row for row in classes if row["status"] != "no-objects"]
        header = ["class", "threshold", "TP", "FP", "FN", "precision", "bound", "held out"]
        header += ["recall", "bound", "held out", f"F{goal.beta:g}"]
        overall = _cells(self.overall.rows()[0] | {"name": "one for all"}, goal)
        yield from ("", Table([header, overall, "", *(_cells(row, goal) for row in listed)]), "")
        if len(listed) < len(classes):
            without = pluralize(len(classes) - len(listed), "class", "classes")
            yield f"No threshold can be chosen for {without} without objects."
        yield f"bound: the {goal.confidence * 100:g}% lower confidence bound, from the counts."
        if self.groups.by is not None:
            yield f"Bounds and folds keep images together, in {self.groups.description}."
        if count := int(self.by_class.has_too_few_groups.sum()):
            yield f"The groups are too few for a bound in {pluralize(count, 'class', 'classes')}."
        if self.folds:
            yield (
                f"held out: on images that the threshold was not chosen on ({self.folds} folds, "
                f"seed {self.seed}). Cautious on small sets."
            )
        for name, minimum in (("precision", goal.precision), ("recall", goal.recall)):
            bounds = [row[f"{name}_bound"] for row in listed if row["printed"]]
            if minimum and (n_uncertain := sum((bound or 0) < minimum for bound in bounds)):
                yield (
                    f"For {pluralize(n_uncertain, 'class', 'classes')}, the counts do not show "
                    f"that {name} is at least {minimum:g}."
                )
                yield suggest("{} requires that they do.", by_bound=True)
        if not self.is_reached:
            yield "The goal is out of reach."
        yield from ("", *footer_lines(self.result))

    def __repr__(self) -> str:
        reached = int((~np.isnan(self.by_class.threshold)).sum())
        return (
            f"<Thresholds for {describe(self.goal)} at IoU {self.iou:g}: "
            f"{self.overall.printed[0] or 'none'} for all, "
            f"{reached:,} of {pluralize(len(self.classes), 'class', 'classes')} with their own>"
        )


def _cells(row: dict[str, Any], goal: Goal) -> list[str]:
    """Format one row of the table."""
    if row["printed"] is None:
        return [row["name"], "none", _why_none(row, goal)]
    cells = [row["name"], row["printed"], *(amount(row[name]) for name in ("tp", "fp", "fn"))]
    for name in ("precision", "recall"):
        ratios = row[name], row[f"{name}_bound"], row["held_out"][name]
        cells += [fraction(value, 3) for value in ratios]
    return [*cells, fraction(row["f_beta"], 3)]


def _why_none(row: dict[str, Any], goal: Goal) -> str:
    """Explain why a row has no threshold."""
    if row["status"] == "no-objects":
        return "no objects"
    for name, minimum in (("precision", goal.precision), ("recall", goal.recall)):
        if minimum is not None and (best := row[f"highest_{name}"]) < minimum:
            peak = f"{best:.3f}" if round(best, 3) < minimum else str(best)
            measure = f"{name} bound" if goal.by_bound else name
            return f"out of reach: {measure} peaks at {peak}"
    return "out of reach: not both at once" if row["highest_recall"] else "no true positive"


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
    group_by: str | None = None,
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
        It is lowered to the number of images, or of their groups.
    seed : int, default 0
        The seed that assigns the images to folds.
    group_by : str, optional
        The field of the images whose groups are kept together, such as a patient, or "none". By
        default their sequences, if they have any; a few are divided into blocks of frames.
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
    groups = group_images([result.matches], result.matches.truth.images, group_by)
    chosen = thresholds_by_groups(result, goal, groups, iou, int(folds), int(seed))
    emit_warnings(chosen.warnings, strict=strict, accept=accept)
    return chosen


def thresholds_by_groups(
    result: DetectionScores,
    goal: Goal,
    groups: Groups,
    iou: float | None = None,
    folds: int = 5,
    seed: int = 0,
) -> Thresholds:
    """Do the work of `thresholds` on checked arguments, without issuing its warnings."""
    matched = MatchesAtIou.of(result, iou)
    n_folds = min(folds, groups.count) if groups.count > 1 else 0
    fold = np.random.default_rng(seed).permutation(groups.count) % max(n_folds, 1)
    held_out = [fold[groups.of_image] == index for index in range(n_folds)]
    by_class = _choose(matched, matched.by_class, matched.label, goal, held_out, groups)
    overall = _choose(matched, matched.pooled, np.zeros_like(matched.label), goal, held_out, groups)
    findings = _cap_warnings(matched, by_class.threshold)
    if overall.has_too_few_groups[0]:
        findings += (groups.too_few(),)
    return Thresholds(
        result=result,
        iou=round(matched.iou, 12),
        goal=goal,
        folds=n_folds,
        seed=seed,
        groups=groups,
        by_class=by_class,
        overall=overall,
        warnings=findings,
    )


def _choose(
    matched: MatchesAtIou,
    ranking: RankedMatches,
    group: IndexArray,
    goal: Goal,
    folds: list[BoolArray],
    image_groups: Groups,
) -> ChosenThresholds:
    """Choose a threshold per group. Each fold flags the images that it holds out."""
    worth = worth_of_counts(matched, ranking, image_groups, goal.confidence)
    lacks_worth = False if worth is None else np.isnan(worth[0])
    candidates = Candidates.of(ranking, goal, worth)
    threshold = candidates.choose()
    chosen = ~np.isnan(threshold)
    held_out = np.zeros((3, len(threshold)))
    for images in folds:
        trained = Candidates.of(matched.on_images(ranking, ~images), goal, worth).choose()
        held_out += matched.on_images(ranking, images).counts_at(trained)
    kept = Counts.of(np.where(chosen, ranking.counts_at(threshold), np.nan), goal.beta)
    return ChosenThresholds(
        threshold,
        printed_thresholds(threshold, matched.table.detections.score, group),
        ranking.n_objects,
        kept,
        *kept.lower_bounds(goal.confidence, worth),
        Counts.of(np.where(chosen & bool(folds), held_out, np.nan), goal.beta),
        *candidates.highest(),
        (ranking.n_objects > 0) & lacks_worth,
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
        f"with more than {protocol.max_dets[-1]:,}. Apply the thresholds after that limit, or "
        + suggest("raise {}; otherwise precision and recall may not be as stated.", "max_dets")
    )
    return (Finding("cap-limits-recall", message, count),) if count else ()
