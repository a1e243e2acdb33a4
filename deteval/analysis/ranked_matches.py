"""The match table at one IoU threshold, as ranked hits and false alarms."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, OffsetArray, offsets_of
from deteval._utils.params import check_fraction
from deteval.curves.classes import score_classes
from deteval.curves.points import Curves, trace_curves
from deteval.data.outcomes import Outcomes
from deteval.data.ranking import rank
from deteval.errors import InputError, short_repr
from deteval.matching.matcher import match_joined
from deteval.matching.roles import object_weights
from deteval.matching.selection import labels_of
from deteval.matching.table import Matches, MatchTable
from deteval.protocols import Protocol
from deteval.result import DetectionResult


def group_of_each(starts: OffsetArray) -> IndexArray:
    return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))


def best_of_each(values: FloatArray, starts: OffsetArray, *, last: bool = False) -> OffsetArray:
    """Where each group first (or last) has its highest value; -1 if it has none but NaN."""
    group, highest = group_of_each(starts), np.full(len(starts) - 1, np.nan)
    filled = np.diff(starts) > 0
    highest[filled] = np.fmax.reduceat(values, starts[:-1][filled])
    peaks = np.flatnonzero(values == highest[group])[:: -1 if last else 1]
    groups, firsts = np.unique(group[peaks], return_index=True)
    best = np.full(len(highest), -1)
    best[groups] = peaks[firsts]
    return best


def picked(values: FloatArray, places: OffsetArray | IndexArray) -> FloatArray:
    """The values at these places; NaN for -1."""
    return np.append(values, np.nan)[places]


@dataclass(frozen=True, eq=False)
class RankedMatches:
    """Detections that are true or false, in groups (classes, as a rule), from the best down."""

    rows: IndexArray
    starts: OffsetArray
    score: FloatArray
    gain: FloatArray  # what a true positive is worth; 0 for a false one
    n_objects: FloatArray  # (group,)

    def keep(self, kept: BoolArray) -> RankedMatches:
        starts = offsets_of(kept)[self.starts]
        return RankedMatches(
            self.rows[kept], starts, self.score[kept], self.gain[kept], self.n_objects
        )

    @cached_property
    def group(self) -> IndexArray:
        return group_of_each(self.starts)

    @cached_property
    def curves(self) -> Curves:
        return trace_curves(self._outcomes())

    def average_precisions(self, protocol: Protocol) -> FloatArray:
        plain = protocol.derive(summary="map", max_dets=())
        return score_classes(self._outcomes(), plain).ap[0, :, 0]

    def counts_from(self, thresholds: FloatArray) -> FloatArray:
        """TP, FP and FN of each group, keeping scores at or above its threshold. NaN keeps none."""
        kept = self.score >= thresholds[self.group]
        group, gain = self.group[kept], self.gain[kept]
        tp, fp = (np.bincount(group, each, len(thresholds)) for each in (gain, gain == 0))
        return np.array([tp, fp, self.n_objects - tp])

    def _outcomes(self) -> Outcomes:
        position = np.flatnonzero(self.gain).astype(np.int32)
        hit = np.ones((1, 1, len(position)), np.uint32)
        return Outcomes(
            n_thresholds=1,
            n_objects=self.n_objects[None],
            starts=self.starts,
            score=self.score,
            rank_in_image=np.zeros(len(self.rows), np.int32),
            ignore_if_unmatched=np.zeros((1, len(self.rows)), bool),
            position=position,
            matched=hit,
            true_positive=hit,
            credit=self.gain[position],
        )


@dataclass(frozen=True, eq=False)
class MatchesAtIou:
    """A result at one IoU threshold. Detections and objects are in input order."""

    table: MatchTable
    iou: float
    matches: Matches
    label: IndexArray  # (detection,): an index into the result's classes
    object_label: IndexArray
    weight: FloatArray  # (object,): what it adds to the count; 0 if it is not there to be found
    gain: FloatArray  # (detection,): the weight of the object that it found, or 0

    @classmethod
    def of(cls, result: DetectionResult, iou: float | None) -> MatchesAtIou:
        """By default at 0.5 or, if that was not scored, at the first threshold that was."""
        if not isinstance(result, DetectionResult):
            raise InputError(
                f"This needs the result of deteval.evaluate(gt, dt): got {short_repr(result)}."
            )
        table, protocol = result.matches, result.protocol
        if iou is None:
            iou = protocol.iou_thresholds[protocol.find_threshold(0.5) or 0]
        elif protocol.find_threshold(check_fraction(iou, "iou")) is None:
            protocol = protocol.derive(iou_thresholds=iou)
            table = match_joined(table.truth, table.detections, protocol)
        iou = protocol.iou_thresholds[protocol.threshold_index(iou)]
        matches = table.at(iou)
        weight = object_weights(table.truth, protocol) * table.counted[0]
        gain, found = np.zeros(len(table.detections)), matches.found_by >= 0
        gain[matches.found_by[found]] = weight[found]
        labels = labels_of(table.detections, protocol), labels_of(table.truth, protocol)
        return cls(table, iou, matches, *labels, weight, gain)

    @cached_property
    def by_class(self) -> RankedMatches:
        rows, outcomes = self.table.ranked, self.table.outcomes
        everything = RankedMatches(
            rows, outcomes.starts, outcomes.score, self.gain[rows], outcomes.n_objects[0]
        )
        return everything.keep(~self.matches.ignored[rows])

    @cached_property
    def pooled(self) -> RankedMatches:
        """All classes in one ranking."""
        total = self.by_class.n_objects.sum(keepdims=True)
        return self.ranked(~self.matches.ignored, np.zeros_like(self.label), self.gain, total)

    def ranked(
        self, chosen: BoolArray, group: IndexArray, gain: FloatArray, n_objects: FloatArray
    ) -> RankedMatches:
        """The chosen detections in other groups, or with other verdicts."""
        detections, rows = self.table.detections, np.flatnonzero(chosen).astype(np.int32)
        ranking = rank(detections.score[rows], group[rows], len(n_objects), detections.image[rows])
        rows = rows[ranking.rows]
        return RankedMatches(rows, ranking.starts, detections.score[rows], gain[rows], n_objects)

    def among(self, verdicts: RankedMatches, images: BoolArray) -> RankedMatches:
        """`by_class` or `pooled`, on the flagged images alone."""
        weight = self.weight * images[self.table.truth.image]
        n_groups = len(verdicts.n_objects)
        n_objects = np.bincount(self.object_label * (n_groups > 1), weight, n_groups)
        kept = verdicts.keep(images[self.table.detections.image[verdicts.rows]])
        return replace(kept, n_objects=n_objects.astype(np.float64))

    def found_from(self, score: float) -> BoolArray:
        """The objects that a true positive of at least this score found."""
        scores = picked(self.table.detections.score, self.matches.found_by)
        return scores >= score
