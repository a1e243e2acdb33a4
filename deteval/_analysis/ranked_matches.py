"""The matches at one IoU threshold, and their ranking into true and false positives."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from deteval._data.outcomes import Outcomes
from deteval._data.ranking import rank
from deteval._detection.matching.matcher import match_joined
from deteval._detection.matching.roles import object_weights
from deteval._detection.matching.selection import labels_of
from deteval._detection.matching.table import Matches, MatchTable
from deteval._detection.scores import DetectionScores, require_scores
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, OffsetArray, offsets_of
from deteval._utils.params import check_fraction
from deteval.curves._classes import score_classes
from deteval.curves._points import Curves, trace_curves
from deteval.protocols import Protocol


def group_index(starts: OffsetArray) -> IndexArray:
    """Return the group of each row, given the offset at which each group starts."""
    return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))


def group_argmax(values: FloatArray, starts: OffsetArray, *, last: bool = False) -> OffsetArray:
    """Return the first (or last) index of each group's maximum; -1 if it is empty or all NaN."""
    group, highest = group_index(starts), np.full(len(starts) - 1, np.nan)
    is_filled = np.diff(starts) > 0
    highest[is_filled] = np.fmax.reduceat(values, starts[:-1][is_filled])
    peaks = np.flatnonzero(values == highest[group])[:: -1 if last else 1]
    groups, firsts = np.unique(group[peaks], return_index=True)
    best = np.full(len(highest), -1)
    best[groups] = peaks[firsts]
    return best


def take_or_nan(values: FloatArray, indices: OffsetArray | IndexArray) -> FloatArray:
    """Return the values at these indices, with NaN for -1."""
    return np.append(values, [np.nan])[indices]


@dataclass(frozen=True, eq=False)
class RankedMatches:
    """True and false positives by group (usually the class), then by descending score."""

    rows: IndexArray  # into the detections
    starts: OffsetArray  # the offset of each group
    score: FloatArray
    gain: FloatArray  # the weight of a true positive; 0 for a false positive
    n_objects: FloatArray  # (group,)

    def keep(self, kept: BoolArray) -> RankedMatches:
        """Return the ranking of the flagged detections. The object counts stay the same."""
        rows, starts = self.rows[kept], offsets_of(kept)[self.starts]
        return RankedMatches(rows, starts, self.score[kept], self.gain[kept], self.n_objects)

    @cached_property
    def group(self) -> IndexArray:
        return group_index(self.starts)

    @cached_property
    def curves(self) -> Curves:
        return trace_curves(self._outcomes())

    def average_precisions(self, protocol: Protocol) -> FloatArray:
        plain = protocol.derive(summary="map", max_dets=())
        return score_classes(self._outcomes(), plain).ap[0, :, 0]

    def counts_at(self, thresholds: FloatArray) -> FloatArray:
        """Count TP, FP and FN per group, at scores of at least its threshold. NaN keeps nothing."""
        kept = self.score >= thresholds[self.group]
        group, gain = self.group[kept], self.gain[kept]
        tp, fp = (np.bincount(group, part, len(thresholds)) for part in (gain, gain == 0))
        return np.array([tp, fp, self.n_objects - tp])

    def _outcomes(self) -> Outcomes:
        position = np.flatnonzero(self.gain).astype(np.int32)
        all_matched = np.ones((1, 1, len(position)), np.uint32)
        return Outcomes(
            n_thresholds=1,
            n_objects=self.n_objects[None],
            starts=self.starts,
            score=self.score,
            rank_in_image=np.zeros(len(self.rows), np.int32),
            ignore_if_unmatched=np.zeros((1, len(self.rows)), bool),
            position=position,
            matched=all_matched,
            true_positive=all_matched,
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
    weight: FloatArray  # (object,): its weight in the count of objects; 0 if it is ignored
    gain: FloatArray  # (detection,): the weight of the object that it found, or 0

    @classmethod
    def of(cls, result: DetectionScores, iou: float | None) -> MatchesAtIou:
        """By default, use IoU 0.5 if it was scored, and otherwise the first threshold that was."""
        require_scores(result)
        table, protocol = result.matches, result.protocol
        if iou is None:
            iou = protocol.iou_thresholds[protocol.find_threshold(0.5) or 0]
        elif protocol.find_threshold(check_fraction(iou, "iou")) is None:
            protocol = protocol.derive(iou_thresholds=iou)
            table = match_joined(table.truth, table.detections, protocol)
        return cls.at(table, iou)

    @classmethod
    def at(cls, table: MatchTable, iou: float) -> MatchesAtIou:
        """Read the matches at one of the thresholds that the table holds."""
        protocol = table.protocol
        iou = protocol.iou_thresholds[protocol.threshold_index(iou)]
        matches = table.at(iou)
        weight = object_weights(table.truth, protocol) * table.counted[0]
        gain, is_found = np.zeros(len(table.detections)), matches.found_by >= 0
        gain[matches.found_by[is_found]] = weight[is_found]
        labels = labels_of(table.detections, protocol), labels_of(table.truth, protocol)
        return cls(table, iou, matches, *labels, weight, gain)

    @cached_property
    def by_class(self) -> RankedMatches:
        """The detections, ranked within each class."""
        rows, outcomes = self.table.ranked, self.table.outcomes
        everything = RankedMatches(
            rows, outcomes.starts, outcomes.score, self.gain[rows], outcomes.n_objects[0]
        )
        return everything.keep(~self.matches.ignored[rows])

    @cached_property
    def pooled(self) -> RankedMatches:
        """The detections of all classes, in one ranking."""
        total = self.by_class.n_objects.sum(keepdims=True)
        return self.rerank(~self.matches.ignored, np.zeros_like(self.label), self.gain, total)

    def rerank(
        self, chosen: BoolArray, group: IndexArray, gain: FloatArray, n_objects: FloatArray
    ) -> RankedMatches:
        """Rank the chosen detections again, with other groups or other gains."""
        detections, rows = self.table.detections, np.flatnonzero(chosen).astype(np.int32)
        ranking = rank(detections.score[rows], group[rows], len(n_objects), detections.image[rows])
        rows = rows[ranking.rows]
        return RankedMatches(rows, ranking.starts, detections.score[rows], gain[rows], n_objects)

    def on_images(self, ranking: RankedMatches, images: BoolArray) -> RankedMatches:
        """Restrict `by_class` or `pooled` to the flagged images."""
        kept = ranking.keep(images[self.table.detections.image[ranking.rows]])
        return self.with_objects(kept, images[self.table.truth.image])

    def with_objects(self, ranking: RankedMatches, objects: BoolArray) -> RankedMatches:
        """Count only the flagged objects in `by_class` or `pooled`."""
        n_groups = len(ranking.n_objects)
        n_objects = np.bincount(self.object_label * (n_groups > 1), self.weight * objects, n_groups)
        return replace(ranking, n_objects=n_objects.astype(np.float64))

    @property
    def object_scores(self) -> FloatArray:
        """The score of the true positive that found each object; NaN if none did."""
        return take_or_nan(self.table.detections.score, self.matches.found_by)
