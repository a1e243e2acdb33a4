"""What the first screen says: how good a model is, where it is weak, and what to do first."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from deteval._analysis.comparison.result import Comparison
from deteval._analysis.diagnosis.advice import (
    costly_types,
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

_FEW_HITS = 5  # a class with fewer may lose half of them by chance
# A threshold hides a class if another would multiply its hits, and add to its F1, by this much.
_GAIN_IN_HITS, _GAIN_IN_F1 = 4, 0.25


class Totals(NamedTuple):
    """The hits, false alarms and misses of one class or of all, at the page's threshold."""

    hits: float
    alarms: float
    misses: float

    @property
    def objects(self) -> float:
        return self.hits + self.misses

    @property
    def f1(self) -> float:
        return self.hits and 2 * self.hits / (self.objects + self.hits + self.alarms)


class Regression(NamedTuple):
    """One way in which a class is worse under model B: its "hits", its "alarms" or its "AP"."""

    class_id: Id
    measure: str
    a: float
    b: float
    objects: float


class HiddenClass(NamedTuple):
    """A class that the page's threshold hides, with the counts at its recommended threshold."""

    class_id: Id
    score: str  # the recommended threshold, as it is printed
    totals: Totals


class Remedy(NamedTuple):
    """The costliest type of error, the mAP that it costs, and its number at the threshold."""

    type: str
    cost: float
    alarms: int
    misses: int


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
    def scores_differ(self) -> bool:
        """Whether a threshold can choose among the detections, as it cannot without scores."""
        scores = self.result.matches.detections.score
        return bool((scores != scores[:1]).any())

    @property
    def depends_on_threshold(self) -> bool:
        scores = self.result.matches.detections.score
        return self.scores_differ or bool((scores < self.diagnosis.score).any())

    @property
    def totals(self) -> Totals:
        return next(_totals(self.diagnosis.overall))

    @property
    def by_class(self) -> dict[Id, Totals]:
        return dict(zip(self.result.classes.ids, _totals(self.diagnosis.by_class), strict=True))

    @property
    def hidden_classes(self) -> list[HiddenClass]:
        """The classes that a threshold of their own would find far more often, by their gain.

        AP does not depend on the threshold, so no cost in AP points to them.
        """
        chosen, now = self.thresholds.by_class, self.by_class
        rows = zip(self.thresholds.classes.ids, chosen.printed, _totals(chosen.kept), strict=True)
        hidden = [
            HiddenClass(key, score, totals)
            for key, score, totals in rows
            if score and totals.hits >= max(_FEW_HITS, _GAIN_IN_HITS * now[key].hits)
            if totals.f1 - now[key].f1 >= _GAIN_IN_F1
        ]
        return sorted(hidden, key=lambda row: now[row.class_id].hits - row.totals.hits)

    @property
    def weak_classes(self) -> list[tuple[Id, Totals]]:
        """The hidden classes, the worst one without labels, and then those with a low AP."""
        errors, counts, totals = self.diagnosis.errors, self.diagnosis.by_class, self.by_class
        places = [*unlabelled_classes(errors, counts)[:1], *weak_classes(errors, counts)]
        weak = [row.class_id for row in self.hidden_classes]
        weak += [self.result.classes.ids[at] for at in places]
        return [(key, totals[key]) for key in dict.fromkeys(weak)]

    @property
    def weak_groups(self) -> list[Slice]:
        """The worst group of each field that the user slices by, and then the worst size."""
        slices = self.diagnosis.slices
        sizes = () if any(group.by == "size" for group in slices) else self.sizes
        return [gap.worst for gap in weakest_slices([*slices, *sizes])]

    @property
    def remedy(self) -> Remedy | None:
        errors, kept = self.diagnosis.errors, self.diagnosis._kept
        if not (costly := costly_types(errors)):
            return None
        kind = ErrorType[costly[0].upper()]
        counts = (
            int((types == kind).sum()) for types in (kept.false_positives, kept.false_negatives)
        )
        return Remedy(costly[0], errors.costs[costly[0]], *counts)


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
            rank = 0 if old.hits >= max(_FEW_HITS, 2 * new.hits) else 2
            yield (
                (rank, new.hits - old.hits),
                Regression(key, "hits", old.hits, new.hits, old.objects),
            )
        if new.alarms > old.alarms:
            change = Regression(key, "alarms", old.alarms, new.alarms, old.objects)
            yield (2, old.alarms - new.alarms), change
    for row in comparison.worse_classes:
        yield (1, row.ap.delta), Regression(row.id, "AP", row.ap.a, row.ap.b, row.objects)
