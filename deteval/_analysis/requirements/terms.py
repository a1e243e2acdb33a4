"""The terms that required numbers are made of, and their values on resamples of the images.

Any number is a mean of ratios of terms. Requirements share terms, and each is computed once.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._analysis.intervals import Resampling
from deteval._analysis.ranked_matches import group_index
from deteval._detection.matching.roles import object_weights
from deteval._detection.matching.selection import labels_of
from deteval._detection.matching.table import MatchTable
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, offsets_of
from deteval.classification._counts import ratio
from deteval.curves._resampling import ResampledRanking

Sampler = Callable[[IndexArray], FloatArray]  # from the copies of each image to some terms


@dataclass(frozen=True, eq=False)
class Scope:
    """One model's matches on a slice. For a slice of objects, the others are ignored in `table`."""

    table: MatchTable
    is_member: BoolArray  # (image of the table,)
    position: IndexArray  # of each image of the table among those that are resampled

    def sum_of(self, by_image: NDArray[Any]) -> Sum:
        """Return the sum, over the slice, of a value for each image of the table."""
        images = np.flatnonzero(self.is_member & (by_image != 0))
        return Sum(self.position[images], by_image[images].astype(np.float64))

    def weights(self, area: int = 0) -> FloatArray:
        """Return what each object counts for in an area range of this slice."""
        truth = self.table.truth
        is_counted = self.table.counted[area] & self.is_member[truth.image]
        return object_weights(truth, self.table.protocol) * is_counted


@dataclass(frozen=True, eq=False)
class Sum:
    """A sum over images. Only those that add something are listed."""

    image: IndexArray
    values: FloatArray

    @property
    def total(self) -> float:
        return float(self.values.sum())


class ClassAp(NamedTuple):
    """The AP of one class, at the IoU threshold of this index or, for None, over all of them."""

    scope: Scope
    area: int
    threshold: int | None
    label: int


@dataclass(frozen=True, eq=False)
class BenchmarkHeadline:
    """The headline of a benchmark, which its scorer computes from the copies of each image."""

    scope: Scope
    resampled: Callable[[IndexArray], float]

    def sample(self, copies: IndexArray) -> FloatArray:
        return np.array([self.resampled(copies[self.scope.position] * self.scope.is_member)])


Term = Sum | ClassAp | BenchmarkHeadline
Ratio = tuple[Term, Term | None]  # None stands for a denominator of 1


class Draws:
    """The values of some terms on the same resamples."""

    def __init__(self, ratios: Iterable[Ratio], resampling: Resampling, n_images: int) -> None:
        terms = dict.fromkeys(term for pair in ratios for term in pair if term is not None)
        sums = [term for term in terms if isinstance(term, Sum)]
        headlines = [term for term in terms if isinstance(term, BenchmarkHeadline)]
        by_ranking: dict[tuple[Scope, int], list[ClassAp]] = defaultdict(list)
        for term in terms:
            if isinstance(term, ClassAp):
                by_ranking[term.scope, term.area].append(term)
        samplers = [_sampler_of_sums(sums), *(term.sample for term in headlines)]
        samplers += parallel.map_all(_sampler_of_aps, list(by_ranking.values()))
        ordered = [*sums, *headlines, *(term for aps in by_ranking.values() for term in aps)]
        self._column = {term: column for column, term in enumerate(ordered)}
        self._values = resampling.draw(
            lambda copies: np.concatenate([sample(copies) for sample in samplers]), n_images
        )

    def mean(self, ratios: Sequence[Ratio]) -> FloatArray:
        """Return, for each resample, the mean of those ratios that are defined in it."""
        values = np.array([self._ratio(*pair) for pair in ratios])
        return ratio(np.nansum(values, axis=0), (~np.isnan(values)).sum(axis=0))

    def _ratio(self, numerator: Term, denominator: Term | None) -> FloatArray:
        values = self._values[:, self._column[numerator]]
        if denominator is None:
            return values
        return ratio(values, self._values[:, self._column[denominator]])


def _sampler_of_sums(sums: Sequence[Sum]) -> Sampler:
    # Each sum ends with a zero, because `reduceat` cannot sum an empty run.
    image = np.concatenate([np.empty(0, np.intp), *(np.r_[one.image, 0] for one in sums)])
    values = np.concatenate([np.empty(0), *(np.r_[one.values, 0] for one in sums)])
    starts = offsets_of(np.array([len(one.image) + 1 for one in sums], np.int64))[:-1]
    return lambda copies: np.add.reduceat(values * copies.take(image), starts)


def _sampler_of_aps(terms: Sequence[ClassAp]) -> Sampler:
    """Rank only the detections of the slice, the classes and the thresholds that are needed."""
    scope, area = terms[0].scope, terms[0].area
    table, outcomes = scope.table, scope.table.outcomes
    labels, column = np.unique([term.label for term in terms], return_inverse=True)
    image, label = table.detections.image[table.ranked], group_index(outcomes.starts)
    kept = np.flatnonzero(scope.is_member[image] & np.isin(label, labels))
    starts = np.append(np.searchsorted(label[kept], labels), [len(kept)])
    thresholds = [term.threshold for term in terms]
    n_thresholds = max(outcomes.n_thresholds if at is None else at + 1 for at in thresholds)
    row = np.array([n_thresholds if at is None else at for at in thresholds])
    in_area = replace(
        outcomes,
        n_thresholds=n_thresholds,
        ignore_if_unmatched=outcomes.ignore_if_unmatched[area : area + 1],
        matched=outcomes.matched[area : area + 1],
        true_positive=outcomes.true_positive[area : area + 1],
    )
    ranking = ResampledRanking(
        in_area.take(kept, starts, outcomes.n_objects[area : area + 1, labels]),
        scope.position[image[kept]].astype(np.int32),
        table.protocol.interpolation,
    )
    weights, object_label = scope.weights(area), labels_of(table.truth, table.protocol)
    objects = [np.flatnonzero((object_label == one) & (weights > 0)) for one in labels]
    count_objects = _sampler_of_sums(
        [Sum(scope.position[table.truth.image[rows]], weights[rows]) for rows in objects]
    )

    def sample(copies: IndexArray) -> FloatArray:
        ap = ranking.average_precisions(copies, count_objects(copies))
        return np.vstack([ap, ap.mean(axis=0)])[row, column]

    return sample
