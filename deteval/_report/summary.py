"""What the first screen says: how good a model is, where it is weak, and what to do first."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from deteval._analysis.comparison.result import Comparison
from deteval._analysis.diagnosis.advice import (
    FEW_HITS,
    FirstSteps,
    f1_of,
    unlabelled_classes,
    weak_classes,
    weakest_slices,
)
from deteval._analysis.diagnosis.error_types import ErrorType
from deteval._analysis.diagnosis.groups import size_groups
from deteval._analysis.diagnosis.result import Diagnosis
from deteval._analysis.diagnosis.slices import Slice, score_slices
from deteval._analysis.operating_points import Counts
from deteval._analysis.ranked_matches import MatchesAtIou
from deteval._analysis.thresholds import Thresholds
from deteval._data import Id
from deteval._detection.scores import DetectionScores


class Totals(NamedTuple):
    """The hits, false alarms and misses of one class or of all, at the page's threshold."""

    hits: float
    alarms: float
    misses: float

    @property
    def objects(self) -> float:
        return self.hits + self.misses


class Regression(NamedTuple):
    """One way in which a class is worse under model B: its "hits", its "alarms" or its "AP"."""

    class_id: Id
    measure: str
    a: float
    b: float
    objects: float


@dataclass(frozen=True, eq=False)
class Summary:
    """One model's diagnosis, reduced to what a reader needs first."""

    diagnosis: Diagnosis
    thresholds: Thresholds
    sizes: tuple[Slice, ...]

    @classmethod
    def of(
        cls,
        diagnosis: Diagnosis,
        thresholds: Thresholds,
        matched: MatchesAtIou,
        deployed: MatchesAtIou,
    ) -> Summary:
        """Score the sizes too, from the matches with and without the limit on detections."""
        sizes, counts = size_groups(matched.table), (diagnosis.by_image, diagnosis.score)
        scored = score_slices(diagnosis.result, matched, deployed, sizes, *counts)
        return cls(diagnosis, thresholds, scored)

    @property
    def result(self) -> DetectionScores:
        return self.diagnosis.result

    @property
    def steps(self) -> FirstSteps:
        return self.diagnosis._steps

    @property
    def leaves_out_classes(self) -> bool:
        """Whether rows went unscored because the labels do not list their classes."""
        result = self.result
        if result.matches.detections.before_join.unlabelled:
            return not result.protocol.class_agnostic
        return any(finding.code == "unknown-class" for finding in result.warnings)

    @property
    def totals(self) -> Totals:
        return next(_totals(self.diagnosis.overall))

    @property
    def by_class(self) -> dict[Id, Totals]:
        return dict(zip(self.result.classes.ids, _totals(self.diagnosis.by_class), strict=True))

    @property
    def weak_classes(self) -> list[int]:
        """The positions of the hidden classes, the worst without labels, and those of low F1."""
        errors, counts = self.diagnosis.errors, self.diagnosis.by_class
        hidden = [row.position for row in self.steps.hidden]
        unlabelled = unlabelled_classes(errors, counts)[:1]
        return list(dict.fromkeys([*hidden, *unlabelled, *weak_classes(counts)]))

    @property
    def weak_groups(self) -> list[Slice]:
        """The worst group of each field, and then the worst size, if it is worse than the whole."""
        slices, overall = self.diagnosis.slices, self.diagnosis.overall
        sizes = () if any(group.by == "size" for group in slices) else self.sizes

        def is_weak(group: Slice) -> bool:
            if group.of == "objects":  # such groups can share their false alarms
                return bool(group.kept.recall[0] < overall.recall[0])
            return bool(f1_of(group.kept)[0] < f1_of(overall)[0])

        return [gap.worst for gap in weakest_slices([*slices, *sizes]) if is_weak(gap.worst)]

    def errors_of(self, error_type: str) -> tuple[int, int]:
        """Count the false alarms and the misses of one type at the page's threshold."""
        kind, kept = ErrorType[error_type.upper()], self.diagnosis._kept
        return int((kept.false_positives == kind).sum()), int((kept.false_negatives == kind).sum())


def _totals(counts: Counts) -> Iterator[Totals]:
    return map(Totals, counts.tp.tolist(), counts.fp.tolist(), counts.fn.tolist())


def regressions(a: Summary, b: Summary, comparison: Comparison) -> list[Regression]:
    """List the worst change of each class that got worse.

    Classes that lose half of their hits come first, then those whose AP fell beyond doubt, and then
    the others, by the number of their new errors.
    """
    worst: dict[Id, Regression] = {}
    for _, regression in sorted(_ranked_changes(a, b, comparison), key=lambda pair: pair[0]):
        worst.setdefault(regression.class_id, regression)
    return list(worst.values())


def _ranked_changes(
    a: Summary, b: Summary, comparison: Comparison
) -> Iterator[tuple[tuple[Any, ...], Regression]]:
    """Yield each change for the worse, after the key that it is sorted by."""
    before, after, nothing = a.by_class, b.by_class, Totals(0, 0, 0)
    for key in {**before, **after}:
        old, new = before.get(key, nothing), after.get(key, nothing)
        if new.hits < old.hits:
            rank = 0 if old.hits >= max(FEW_HITS, 2 * new.hits) else 2
            yield (
                (rank, new.hits - old.hits),
                Regression(key, "hits", old.hits, new.hits, old.objects),
            )
        if new.alarms > old.alarms:
            change = Regression(key, "alarms", old.alarms, new.alarms, old.objects)
            yield (2, old.alarms - new.alarms), change
    for row in comparison.worse_classes:
        yield (1, row.ap.delta), Regression(row.id, "AP", row.ap.a, row.ap.b, row.objects)
