"""The numbers of one detector that a requirement can name, by class and by slice."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from deteval._analysis.comparison.rare_classes import parts_of_mean
from deteval._analysis.diagnosis.groups import Group, SliceSource, groups_of
from deteval._analysis.intervals import Resampling
from deteval._analysis.operating_points import counts_by_image
from deteval._analysis.ranked_matches import MatchesAtIou
from deteval._analysis.requirements.requirement import EACH_CLASS, Requirement, nearest_of
from deteval._analysis.requirements.terms import BenchmarkHeadline, ClassAp, Ratio, Scope, Sum
from deteval._data import Id, Images, parse_ids
from deteval._data.names import fold_case
from deteval._detection.benchmarks import metrics_of
from deteval._detection.matching.matcher import match_subset
from deteval._detection.matching.selection import labels_of
from deteval._detection.matching.table import MatchTable, Status
from deteval._detection.scores import DetectionScores, as_deployed
from deteval._io.join.selection import class_ids
from deteval._utils.arrays import BoolArray, FloatArray
from deteval._utils.errors import Finding, InputError, short_repr
from deteval.aggregate import Metric, compute_metric, why_undefined
from deteval.curves._classes import ClassScores, score_classes

PER_IMAGE = ("false_alarms_per_image", "count_error")
AT_SCORE = ("precision", "recall", "f1", *PER_IMAGE)


class Unmeasurable(Exception):
    """The data lack what a requirement is about. The message says what."""


@dataclass(frozen=True, eq=False)
class Statistic:
    """A number, and how to compute it on a resample."""

    value: float
    support: Sum  # the objects, detections or images that it rests on
    ratios: tuple[Ratio, ...]  # whose mean it is; none if it cannot be resampled
    lower_is_better: bool = False
    rare_parts: Callable[[Resampling], FloatArray] | None = None  # of a mean AP over classes


def require_known_metric(
    requirement: Requirement, result: DetectionScores, of_other_tasks: Sequence[str]
) -> None:
    """Refuse a metric that this protocol does not give, or a limit on another scale."""
    name, numbers = requirement.metric, ["mmAP", *result.metrics]
    if name not in (*numbers, *AT_SCORE):
        plain = re.sub(r"(?i)m?AP@0?\.(\d\d?)$", lambda iou: f"AP{iou[1]:0<2}", name)  # mAP@0.5
        nearest = nearest_of(plain, [*numbers, *AT_SCORE, *of_other_tasks])
        raise InputError(f"there is no metric {short_repr(name)}. {nearest}")
    if requirement.score is None and name not in numbers:
        raise InputError(f"{name} depends on a score threshold. Add one, as in score = 0.4.")
    if requirement.score is not None and name not in AT_SCORE:
        raise InputError(f"{name} is measured over all scores. Leave out score.")
    is_fraction = name not in PER_IMAGE and (result.scorer is None or name not in result.metrics)
    for key, limit in requirement.limits.items():
        if is_fraction and not 0 <= limit <= 1:
            raise InputError(f"{key} is {limit:g}, but {name} is a fraction from 0 to 1.")


class Statistics:
    """Measures one result. What several requirements need is computed once."""

    def __init__(self, result: DetectionScores, images: Images, slices: SliceSource | None) -> None:
        self.result, self._slices = result, slices
        self.findings: dict[Finding, None] = {}
        self._position = images.positions(result.matches.truth.images.ids)
        self._groups = cache(self._find_groups)
        self._scope = cache(self._make_scope)
        self._scores = cache(self._score_classes)
        self._matched = cache(self._match_at_iou)
        self._counts = cache(self._count)
        self._found = cache(self._found_shares)
        self._sum_of_images = cache(lambda scope: scope.sum_of(scope.is_member))

    @cached_property
    def deployed(self) -> DetectionScores:
        """The result that counts at a score are taken from."""
        return as_deployed(self.result)

    def classes(self, requirement: Requirement) -> list[Id | None]:
        """Return the ids of the classes to measure, one by one. None stands for all together."""
        classes, label = self.result.classes, requirement.label
        if label is None:
            return [None]
        if label != EACH_CLASS:
            if not (named := class_ids(classes, label)):
                nearest = nearest_of(label, classes.names)
                raise Unmeasurable(f"There is no class {short_repr(label)}. {nearest}")
            return list(named)
        if requirement.metric in PER_IMAGE:  # a class without objects can raise false alarms
            present = self.result.n_objects + self.result.n_detections > 0
        else:
            scope = self._scope(requirement.slice, self.result.matches)
            present = self._has_objects(scope, self._metric(requirement.metric) or Metric(""))
        if not present.any():
            raise Unmeasurable("No class has such objects.")
        return [classes.ids[at] for at in np.flatnonzero(present)]

    def measure(self, requirement: Requirement, class_id: Id | None) -> Statistic:
        """Return a requirement's number for one class, or for all. It is never NaN."""
        classes, name = self.result.classes, requirement.metric
        if class_id is not None and class_id not in classes.index:
            raise Unmeasurable("It has no objects and no detections of this class.")
        label = None if class_id is None else classes.index[class_id]
        if requirement.score is not None:
            return self._at_score(name, requirement.slice, requirement.score, label)
        if (metric := self._metric(name)) is None:
            return self._of_benchmark(name, requirement.slice, label)
        return self._mean(metric, self._scope(requirement.slice, self.result.matches), label)

    def _metric(self, name: str) -> Metric | None:
        means = (Metric("mmAP"), *metrics_of(self.result.protocol))
        return next((metric for metric in means if metric.name == name), None)

    def _mean(self, metric: Metric, scope: Scope, label: int | None) -> Statistic:
        """Measure a mean of AP or of recall."""
        table, classes, protocol = scope.table, self.result.classes, self.result.protocol
        chosen = self._has_objects(scope, metric)
        if label is not None:
            chosen &= np.arange(len(classes)) == label
            if metric.quantity not in ("ap", "recall"):
                raise Unmeasurable(f"{metric.name} is of all classes. Use precision or recall.")
        scores = self._scores(scope)
        scores = scores._replace(n_objects=scores.n_objects * chosen)
        if math.isnan(value := compute_metric(metric, scores, protocol, classes)):
            reason = why_undefined(metric, protocol, table.truth.normalised)
            raise Unmeasurable(f"It is undefined: {reason}.")
        weights, object_label = scope.weights(metric.area), labels_of(table.truth, protocol)

        def total(values: FloatArray, objects: BoolArray) -> Sum:
            image = table.truth.image[objects]
            return scope.sum_of(np.bincount(image, values[objects], len(scope.is_member)))

        threshold = None if metric.iou is None else protocol.find_threshold(metric.iou)
        ratios: list[Ratio] = []
        for one in np.flatnonzero(chosen).tolist():
            if metric.quantity == "ap":
                ratios.append((ClassAp(scope, metric.area, threshold, one), None))
            elif metric.quantity == "recall":
                found, objects = self._found(scope, metric), object_label == one
                ratios.append((total(weights * found, objects), total(weights, objects)))
        statistic = Statistic(value, total(weights, chosen[object_label]), tuple(ratios))
        if metric.quantity != "ap" or label is not None:
            return statistic
        # The order of ids is the same for two models, whose tables of classes may differ.
        by_id = sorted(np.flatnonzero(chosen).tolist(), key=lambda at: str(classes.ids[at]))
        order = np.array(by_id, np.int32)
        ap, objects = scores.ap[metric.area, order], weights > 0
        values = ap.mean(axis=1) if threshold is None else ap[:, threshold]
        image = scope.position[table.truth.image[objects]]
        parts = partial(parts_of_mean, values, order, image, object_label[objects])
        return replace(statistic, rare_parts=parts)

    def _has_objects(self, scope: Scope, metric: Metric) -> BoolArray:
        """Flag the classes that a metric's mean is taken over."""
        present = self._scores(scope).n_objects[metric.area] > 0
        if metric.frequency:
            fields = self.result.classes.fields
            present &= np.array([entry.get("frequency") == metric.frequency for entry in fields])
        return present

    def _score_classes(self, scope: Scope) -> ClassScores:
        table, outcomes = scope.table, scope.table.outcomes
        if table is self.result.matches and scope.is_member.all():
            return self.result._scores
        kept = np.flatnonzero(scope.is_member[table.detections.image[table.ranked]])
        label = labels_of(table.truth, table.protocol)
        n_objects = [
            np.bincount(label, scope.weights(area), outcomes.n_classes)
            for area in range(len(table.counted))
        ]
        starts = np.searchsorted(kept, outcomes.starts)
        return score_classes(
            outcomes.take(kept, starts, np.array(n_objects, float)), table.protocol
        )

    @staticmethod
    def _found_shares(scope: Scope, metric: Metric) -> FloatArray:
        """Return the share of a metric's IoU thresholds at which each object is found."""
        table, protocol = scope.table, scope.table.protocol
        outcomes = table.outcomes
        if protocol.max_dets:
            outcomes = outcomes.capped(protocol.max_dets[metric.cap])
        ious = protocol.iou_thresholds if metric.iou is None else [metric.iou]
        hits = [
            outcomes.flags(outcomes.true_positive, metric.area, protocol.threshold_index(iou))
            for iou in ious
        ]
        shares = np.bincount(table.pairs.object, np.mean(hits, axis=0), len(table.truth))
        return shares.astype(np.float64)

    def _at_score(self, name: str, part: str | None, score: float, label: int | None) -> Statistic:
        """Measure a ratio of counts at a score threshold. All classes together are pooled."""
        scope = self._scope(part, self.deployed.matches)
        group = None if part is None else self._group(part, self.deployed.matches)
        if name == "count_error" and group and group.of == "objects" and group.detections is None:
            raise Unmeasurable(f"Detections have no {short_repr(group.by)}, to count them by.")
        tp, fp, fn = self._counts(scope, score, label)
        if name in PER_IMAGE:
            errors = np.abs(fp - fn) if name == "count_error" else fp
            above, below = scope.sum_of(errors), self._sum_of_images(scope)
        else:
            mistakes = {"precision": fp, "recall": fn, "f1": (fp + fn) / 2}[name]
            above, below = scope.sum_of(tp), scope.sum_of(tp + mistakes)
        if not below.total:
            absent = "detections at this score" if name == "precision" else "objects to find"
            raise Unmeasurable(f"It is undefined: no {absent}.")
        return Statistic(above.total / below.total, below, ((above, below),), name in PER_IMAGE)

    def _match_at_iou(self, table: MatchTable) -> MatchesAtIou:
        protocol = table.protocol
        return MatchesAtIou.at(table, protocol.iou_thresholds[protocol.find_threshold(0.5) or 0])

    def _count(self, scope: Scope, score: float, label: int | None) -> FloatArray:
        """Count TP, FP and FN on each image, for one class or for all."""
        matched = self._matched(scope.table)
        if label is not None:
            status = np.where(matched.label == label, matched.matches.status, Status.IGNORED)
            matched = replace(
                matched,
                weight=matched.weight * (matched.object_label == label),
                matches=replace(matched.matches, status=status),
            )
        counts = counts_by_image(matched, score, 1.0)
        return np.array([counts.tp, counts.fp, counts.fn])

    def _of_benchmark(self, name: str, part: str | None, label: int | None) -> Statistic:
        """Measure a number that a benchmark's own scorer gives."""
        result, scope = self.result, self._scope(part, self.result.matches)
        if label is not None or scope.table is not result.matches:
            raise Unmeasurable(f"{name} cannot be split by class or by a field of the objects.")
        truth, scorer = scope.table.truth, result.scorer
        assert scorer is not None
        if part is not None:
            result = result.subset([truth.images.ids[at] for at in np.flatnonzero(scope.is_member)])
        if math.isnan(value := result.metrics.get(name, math.nan)):
            raise Unmeasurable(f"It is undefined: {scorer.why_undefined}.")
        support = scope.sum_of(np.bincount(truth.image, scope.weights(), len(truth.images)))
        if name != scorer.headline:
            return Statistic(value, support, ())
        headline = BenchmarkHeadline(scope, scorer.resampled)
        return Statistic(value, support, ((headline, None),), scorer.lower_is_better)

    def _make_scope(self, part: str | None, table: MatchTable) -> Scope:
        is_member = np.ones(len(table.truth.images), bool)
        if part is not None:
            group = self._group(part, table)
            flags = np.zeros(len(is_member if group.of == "images" else table.truth), bool)
            flags[group.rows] = True
            if group.of == "images":
                is_member = flags
            else:
                table = match_subset(table, flags, group.detections)
        return Scope(table, is_member, self._position)

    def _group(self, part: str, table: MatchTable) -> Group:
        """Find the group that FIELD=VALUE names, whatever the case and the spelling of numbers."""
        field, _, value = map(str.strip, part.partition("="))
        named = {one.value: one for one in self._groups(field, table) if one.value is not None}
        for name, group in named.items():
            if parse_ids([fold_case(name)]) == parse_ids([fold_case(value)]):
                return group
        problem = f"Nothing has the value {short_repr(value)} of {short_repr(field)}."
        raise Unmeasurable(f"{problem} {nearest_of(value, named)}")

    def _find_groups(self, field: str, table: MatchTable) -> list[Group]:
        try:
            groups, findings = groups_of(table, self._slices, field)
        except InputError as error:
            if error.code != "unknown-slice":
                raise
            raise Unmeasurable(str(error)) from None
        self.findings |= dict.fromkeys(findings)
        return groups
