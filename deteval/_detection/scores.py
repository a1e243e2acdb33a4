"""The scores that the pipeline gives, and how to score the same rows again."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from deteval._data import Classes, Detections, GroundTruth, Id
from deteval._detection.benchmarks import metric_set_of, metrics_of
from deteval._detection.benchmarks.base import BenchmarkScorer, Headline
from deteval._detection.matching.matcher import match_joined
from deteval._detection.matching.pairs import Pairs, find_more_pairs, find_pairs
from deteval._detection.matching.selection import labels_of
from deteval._detection.matching.table import MatchTable
from deteval._detection.unranked import unranked_scores
from deteval._io.join.selection import chosen_classes, chosen_images
from deteval._utils.arrays import FloatArray, OffsetArray, json_number
from deteval._utils.errors import Finding, InputError, short_repr, suggest
from deteval._utils.records import json_fields, records
from deteval._utils.text import pluralize
from deteval._utils.version import JSON_HEADER
from deteval.aggregate import Metric, compute_metric, why_undefined
from deteval.curves._classes import ClassScores, CocoArrays, coco_arrays, score_classes
from deteval.curves._interpolation import RECALL_GRIDS
from deteval.curves._single import PrecisionRecallCurve, class_curve
from deteval.protocols import Protocol

Scores = TypeVar("Scores", bound="DetectionScores")


class UnfilteredRows(NamedTuple):
    """The rows before a benchmark filtered them, and the classes that were chosen afterwards."""

    truth: GroundTruth
    detections: Detections
    classes: tuple[Id, ...] | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DetectionScores:
    """The numbers of a `DetectionResult` and the matches behind them, which the analyses read."""

    protocol: Protocol
    classes: Classes
    n_images: int
    n_objects: OffsetArray
    n_detections: OffsetArray
    warnings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    _scores: ClassScores
    _matches: MatchTable | None = None
    _unfiltered: UnfilteredRows | None = None  # only under a benchmark
    # A benchmark matches on first use, once for all the copies that `replace` makes.
    _scorers: list[BenchmarkScorer] = field(default_factory=list)
    _normalised: bool = False
    _withheld: str | None = None  # why every score is undefined, if it is known to be wrong
    _keeps_cap: bool = False  # the caller chose max_dets, so score thresholds obey it
    _means: dict[Metric, float] = field(default_factory=dict, init=False)

    @property
    def mmap(self) -> float:
        """The mean over classes and IoU thresholds: COCO's "AP"."""
        return self._mean(Metric("AP"))

    @cached_property
    def mmap_without_cap(self) -> float | None:
        """mmAP if every detection is scored. It is None unless a warning says to raise the cap."""
        if not any(map(advises_higher_cap, self.warnings)) or not self.has_matches:
            return None
        if self._withheld or self.protocol._traits.is_benchmark:
            return None
        try:
            return _without_cap(self, area_ranges=self.protocol.area_ranges[:1]).mmap
        except InputError:  # too many pairs, which must not cost the caller the capped score
            return None

    def map_at(self, iou: float) -> float:
        """The mean AP over classes at one IoU threshold.

        Parameters
        ----------
        iou : float
            One of the protocol's thresholds.

        Returns
        -------
        float
            The mean over the classes that have objects, or NaN if none has.
        """
        threshold = self.protocol.iou_thresholds[self.protocol.threshold_index(iou)]
        return self._mean(Metric("AP", iou=threshold))

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The protocol's own numbers, in its own order and names."""
        if self.scorer is not None:
            numbers = self.scorer.numbers()
            return dict.fromkeys(numbers, math.nan) if self._withheld else numbers
        return {metric.name: self._mean(metric) for metric in metrics_of(self.protocol)}

    @property
    def headline(self) -> Headline:
        """The ``name`` and ``value`` that models are ranked by, and whether ``lower_is_better``.

        It is mmAP, except for a benchmark with a scorer of its own.
        """
        if (scorer := self.scorer) is None:
            return Headline("mmAP", self.mmap)
        return Headline(scorer.headline, self.metrics[scorer.headline], scorer.lower_is_better)

    @cached_property
    def details(self) -> dict[str, float]:
        """A benchmark's further numbers, such as nuScenes' errors for each class."""
        return {} if self.scorer is None or self._withheld else self.scorer.details()

    @property
    def scorer(self) -> BenchmarkScorer | None:
        if not self._scorers and (make := metric_set_of(self.protocol).scorer):
            self._scorers.append(make(self.matches))
        return self._scorers[0] if self._scorers else None

    @cached_property
    def unranked(self) -> dict[str, float] | None:
        """For detections without scores: tp, fp, fn, precision, recall and f1 at IoU 0.5.

        They are pooled over all classes. It is None if the scores rank the detections.
        """
        return None if self._matches is None or self._withheld else unranked_scores(self._matches)

    @property
    def undefined(self) -> dict[str, str]:
        """For each metric that is NaN, the reason."""
        names = [name for name, value in self.metrics.items() if math.isnan(value)]
        if self._withheld:
            return dict.fromkeys(names, self._withheld)
        if self.scorer is not None:
            return dict.fromkeys(names, self.scorer.why_undefined)
        return {
            metric.name: why_undefined(metric, self.protocol, self._normalised)
            for metric in metrics_of(self.protocol)
            if metric.name in names
        }

    @property
    def ap(self) -> FloatArray:
        """AP of shape (class, IoU threshold); NaN for a class without objects."""
        return self._scores.ap[0].copy()

    @property
    def recall(self) -> FloatArray:
        """The final recall at the largest cap, shaped as `ap`; a class's mean is its AR."""
        return self._scores.recall[0, ..., -1].copy()

    @property
    def has_matches(self) -> bool:
        """Whether `matches` can be read, as it can unless the result is from a cluster."""
        return self._matches is not None

    @property
    def matches(self) -> MatchTable:
        """Every match at every threshold. A result from a cluster has none."""
        if self._matches is None:
            raise InputError("This result was reduced from partitions, and holds no match table.")
        return self._matches

    def curve(self, label: Id, iou: float = 0.5, area: str | None = None) -> PrecisionRecallCurve:
        """Give one class's precision-recall curve.

        Parameters
        ----------
        label : int or str
            The class's id or name.
        iou : float, default 0.5
            One of the protocol's thresholds.
        area : str, optional
            The name of one of the protocol's area ranges. By default, that of the headline.

        Returns
        -------
        PrecisionRecallCurve
            One point per detection that counts, from the highest score down.
        """
        require_scores(self)
        index = self.classes.index.get(label)
        if index is None and label not in self.classes.names:
            raise InputError(f"There is no class {short_repr(label)}: see result.classes.")
        index = self.classes.names.index(label) if index is None else index
        threshold, size = self.protocol.threshold_index(iou), self.protocol.area_index(area)
        return class_curve(self.matches.outcomes, index, threshold, size)

    def coco_arrays(self) -> CocoArrays:
        """Give the arrays of pycocotools' ``COCOeval.eval``.

        Returns
        -------
        named tuple
            ``precision`` and ``scores`` of shape (threshold, recall, class, area range, cap), and
            ``recall`` of shape (threshold, class, area range, cap). NaN stands for its -1.
        """
        require_scores(self)
        limits = self.protocol.max_dets or (len(self.matches.detections),)
        return coco_arrays(self.matches.outcomes, limits, RECALL_GRIDS["coco101"])

    def per_class(self) -> list[dict[str, Any]]:
        """Give the table of classes.

        Returns
        -------
        list of dict
            For each class: id, name, objects, detections, AP, AP50, AP75 and AR. None stands for
            an undefined number.
        """
        ap = self.ap
        columns = {
            "id": self.classes.ids,
            "name": self.classes.names,
            "objects": self.n_objects,
            "detections": self.n_detections,
            "AP": ap.mean(axis=1),
        }
        for name, iou in (("AP50", 0.5), ("AP75", 0.75)):
            index = self.protocol.find_threshold(iou)
            columns[name] = np.full(len(ap), np.nan) if index is None else ap[:, index]
        return records(columns | {"AR": self.recall.mean(axis=1)})

    def subset(
        self, images: Iterable[Id] | None = None, classes: Iterable[Id] | None = None
    ) -> Self:
        """Give the result that scoring only some images or classes would give.

        Parameters
        ----------
        images : collection, optional
            Ids or file names. By default, all images.
        classes : collection, optional
            Names or ids. By default, all classes.

        Returns
        -------
        DetectionResult
            A new result. It keeps this one's warnings, which are about the whole input.
        """
        return subset_of(self, images, classes)

    def to_dict(self) -> dict[str, Any]:
        """Give the result as JSON's types.

        Returns
        -------
        dict
            What ``deteval eval --json`` writes, with None for undefined numbers.
        """
        protocol, uncapped = self.protocol, self.mmap_without_cap
        thresholds = zip(protocol.threshold_names, protocol.iou_thresholds, strict=True)
        return {
            **JSON_HEADER,
            "protocol": protocol.to_dict(),
            "images": self.n_images,
            "mmAP": json_number(self.mmap),
            **({} if uncapped is None else {"mmAP_without_cap": json_number(uncapped)}),
            "mAP": {name: json_number(self.map_at(iou)) for name, iou in thresholds},
            "metrics": json_fields(self.metrics),
            "headline": self.headline._asdict() | {"value": json_number(self.headline.value)},
            **({"details": json_fields(self.details)} if self.details else {}),
            **({"unranked": json_fields(self.unranked)} if self.unranked else {}),
            "undefined": self.undefined,
            "classes": self.per_class(),
            "warnings": [finding.to_dict() for finding in self.warnings],
            "notes": list(map(str, self.notes)),
        }

    def to_flat_dict(self, prefix: str = "", *, per_class: bool = True) -> dict[str, float]:
        """Give numbers for a logger, under keys such as ``val/mmAP`` and ``val/AP/person``.

        Parameters
        ----------
        prefix : str, default ""
            Put before every key, with a slash if it ends in a letter or a digit.
        per_class : bool, default True
            Whether to add each class's AP. Classes that share a name get their ids after it.
            ``AP`` itself is then ``AP_mean``, since MLflow takes no key that is also a folder.

        Returns
        -------
        dict of str to float
            Undefined numbers are NaN, so that every epoch has the same keys. Names lose their
            brackets, and other characters that MLflow refuses become underscores.
        """
        values = {"mmAP": self.mmap}
        for name, value in self.metrics.items():
            key = "/".join(map(_logger_name, name.split("/")))
            values["AP_mean" if per_class and key == "AP" else key] = value
        if per_class:
            names = list(map(_logger_name, self.classes.names))
            uses = Counter(map(str.casefold, names))  # some file systems ignore case
            for class_id, name, ap in zip(self.classes.ids, names, self.ap, strict=True):
                key = f"AP/{name}"
                if uses[name.casefold()] > 1:
                    key += f" {_logger_name(str(class_id))}"
                while key in values:
                    key += "_"
                values[key] = float(ap.mean())
        prefix += "/" if prefix[-1:].isalnum() else ""
        return {prefix + name: value for name, value in values.items()}

    def to_torchmetrics(self, *, per_class: bool = False) -> dict[str, Any]:
        """Give the numbers under the keys of torchmetrics' MeanAveragePrecision.

        Parameters
        ----------
        per_class : bool, default False
            Whether to add the lists ``classes``, ``map_per_class`` and ``mar_100_per_class``.

        Returns
        -------
        dict
            Floats, and lists of them, with NaN where torchmetrics has -1.
        """
        sizes = list(enumerate(self.protocol.area_ranges))[1:]
        recalls = [f"mar_{limit}" for limit in self.protocol.max_dets] or ["mar"]
        metrics = [
            Metric("map"),
            *(Metric(f"map_{iou}", iou=iou / 100) for iou in (50, 75)),
            *(Metric(f"map_{size.name}", area=area) for area, size in sizes),
            *(Metric(name, "recall", cap=at) for at, name in enumerate(recalls)),
            *(Metric(f"mar_{size.name}", "recall", area=area) for area, size in sizes),
        ]
        values: dict[str, Any] = {metric.name: self._mean(metric) for metric in metrics}
        if per_class:
            values["map_per_class"] = self.ap.mean(axis=1).tolist()
            values[f"{recalls[-1]}_per_class"] = self.recall.mean(axis=1).tolist()
            values["classes"] = list(self.classes.ids)
        return values

    def __repr__(self) -> str:
        parts = [f"F1 {self.unranked['f1']:.4f}"] if self.unranked else []
        parts.append(f"{self.headline.name} {self.headline.value:.4f}")
        if self.scorer is None and self.protocol.find_threshold(0.5) is not None:
            parts.append(f"mAP@0.5 {self.map_at(0.5):.4f}")
        parts.append(pluralize(self.n_images, "image"))
        parts.append(pluralize(int((self.n_objects > 0).sum()), "class", "classes"))
        if self.warnings:
            parts.append(pluralize(len(self.warnings), "warning"))
        rules = f"{self.protocol.name} {self.protocol.iou_type}"
        return f"<{type(self).__name__} {rules}: {', '.join(parts)}>"

    @classmethod
    def _of(cls, scores: DetectionScores) -> Self:
        """Return the same scores as an instance of this class."""
        return cls(**{one.name: getattr(scores, one.name) for one in fields(scores) if one.init})

    def _mean(self, metric: Metric) -> float:
        if metric not in self._means:
            self._means[metric] = compute_metric(metric, self._scores, self.protocol, self.classes)
        return self._means[metric]


def advises_higher_cap(finding: Finding) -> bool:
    """Whether a warning says that the cap on detections keeps objects from being found."""
    return any(hint.option == "max_dets" for hint in finding.hints)


def require_scores(result: DetectionScores) -> None:
    """Refuse to analyse anything but a result, or one whose scores are known to be wrong."""
    if not isinstance(result, DetectionScores):
        raise InputError(
            f"This needs the result of deteval.evaluate(gt, dt): got {short_repr(result)}."
        )
    if result._withheld:
        raise InputError(
            f"This result has no scores to analyse: {result._withheld.removesuffix('.')}. "
            "Correct the input as its warnings say, and score it again."
        )


def _logger_name(name: str) -> str:
    """Return a name that MLflow takes on any system. TensorBoard and W&B are less strict."""
    plain = re.sub(r"[^\w. -]", "_", re.sub(r"[()\[\]]", "", name))
    return plain.encode()[:200].decode(errors="ignore").rstrip(" .") or "_"


def without_scores(result: Scores, reason: str) -> Scores:
    """Make every score undefined. A training loop gets this where `evaluate` would refuse."""
    undefined = {
        name: np.full_like(values, np.nan)
        for name, values in result._scores._asdict().items()
        if values is not None and name != "n_objects"
    }
    return replace(result, _scores=result._scores._replace(**undefined), _withheld=reason)


def subset_of(result: Scores, images: Any, classes: Any) -> Scores:
    """Match again, because a cap on detections may reach across classes or images."""
    truth, detections, notes = result.matches.truth, result.matches.detections, list(result.notes)
    kept_images, kept_classes = truth.images, truth.classes
    if images is not None:
        kept_images = truth.images.with_ids(chosen_images(truth, images))
        notes.append(f"Only {len(kept_images):,} of {len(truth.images):,} images were scored.")
    if classes is not None:
        kept_classes = chosen_classes(truth.classes, classes, notes)
    truth = truth.reindex(kept_images, kept_classes)
    subset = rescored(result, truth, detections.reindex(kept_images, kept_classes))
    if (unfiltered := result._unfiltered) is not None and classes is not None:
        unfiltered = unfiltered._replace(classes=kept_classes.ids)
    return replace(subset, warnings=result.warnings, notes=tuple(notes), _unfiltered=unfiltered)


def rescored(
    result: Scores,
    truth: GroundTruth | None = None,
    detections: Detections | None = None,
    protocol: Protocol | None = None,
    find: Callable[..., Pairs] = find_pairs,
) -> Scores:
    """Match again with other rows or rules. The new result has no warnings or notes."""
    table = match_joined(
        result.matches.truth if truth is None else truth,
        result.matches.detections if detections is None else detections,
        protocol or result.protocol,
        find,
    )
    again = replace(type(result)._of(summarise(table)), _keeps_cap=result._keeps_cap)
    return without_scores(again, result._withheld) if result._withheld else again


def _without_cap(result: Scores, **changes: Any) -> Scores:
    """Match every detection. Only those that `max_dets` left out need their pairs found."""
    find = partial(find_more_pairs, (result.matches.ranked, result.matches.pairs))
    return rescored(result, protocol=result.protocol.derive(max_dets=(), **changes), find=find)


def as_deployed(result: Scores) -> Scores:
    """Return the result without its cap on detections, since a deployed detector has none.

    It is the same result if the caller chose the cap, or if the cap left nothing out.
    """
    require_scores(result)
    table, protocol = result.matches, result.protocol
    is_kept = result._keeps_cap or not protocol.max_dets or protocol._traits.is_benchmark
    if is_kept or len(table.ranked) == len(table.detections):
        return result
    uncapped = _without_cap(result)
    if not (count := len(uncapped.matches.ranked) - len(table.ranked)):
        return result
    note = (
        f"Counted too, as a deployed detector has no limit: {pluralize(count, 'detection')} past "
        "that of the protocol. " + suggest("{} keeps it.", max_dets=list(protocol.max_dets))
    )
    findings = tuple(finding for finding in result.warnings if not advises_higher_cap(finding))
    return replace(uncapped, warnings=findings, notes=(*result.notes, note))


def summarise(table: MatchTable) -> DetectionScores:
    """Compute the scores of a match table."""
    protocol, truth = table.protocol, table.truth
    classes = Classes.of(["all"]) if protocol.class_agnostic else truth.classes
    return DetectionScores(
        protocol=protocol,
        classes=classes,
        n_images=len(truth.images),
        n_objects=np.bincount(labels_of(truth, protocol)[table.counted[0]], minlength=len(classes)),
        n_detections=np.bincount(labels_of(table.detections, protocol), minlength=len(classes)),
        _scores=score_classes(table.outcomes, protocol),
        _matches=table,
        _normalised=truth.normalised,
    )
