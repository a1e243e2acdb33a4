"""Confidence intervals from a seeded bootstrap over images, or over groups of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from deteval._analysis import CONFIDENCE, RESAMPLES, SEED
from deteval._analysis.image_groups import Groups, check_group_by, group_images
from deteval._data import Id, Images
from deteval._detection.matching.roles import object_weights
from deteval._detection.matching.selection import labels_of
from deteval._detection.scores import DetectionScores, require_scores
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, json_number
from deteval._utils.display import Block, Table
from deteval._utils.errors import Finding, InputError, emit_warnings, short_repr, suggest
from deteval._utils.result import Result
from deteval._utils.text import pluralize, span
from deteval.aggregate import defined_mean
from deteval.curves._resampling import ResampledRanking

MAX_RESAMPLES = 100_000
_FEW_RESAMPLES = 100
_FEW_IMAGES = 30
MIN_IMAGES_OF_CLASS = 10  # with fewer, a class's 95% interval covers far less than 95%
_RESAMPLES_PER_TASK = 20


class Interval(NamedTuple):
    """A confidence interval. Both ends are NaN if there are too few images to estimate it."""

    low: float
    high: float

    def to_list(self) -> list[float | None]:
        return [json_number(self.low), json_number(self.high)]

    def clipped(self) -> Interval:
        """Return the part that lies from 0 to 1, as every score does."""
        return Interval(*np.clip(self, 0, 1).tolist())


def check_seed(seed: object) -> None:
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a whole number of 0 or more: got {short_repr(seed)}.")


@dataclass(frozen=True)
class Resampling:
    """The settings of a bootstrap. `over` adds the groups of the images that it is to draw."""

    resamples: int = RESAMPLES
    seed: int = SEED
    confidence: float = CONFIDENCE
    group_by: str | None = None
    groups: Groups | None = field(default=None, compare=False, repr=False)
    # What the groups are worth, as `Groups.effective_counts` gives it for all objects.
    n_effective: float = field(default=np.inf, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.resamples, Integral) or not 2 <= self.resamples <= MAX_RESAMPLES:
            raise InputError(
                f"resamples must be a whole number from 2 to {MAX_RESAMPLES:,}, such as 1000: "
                f"got {short_repr(self.resamples)}."
            )
        check_seed(self.seed)
        check_group_by(self.group_by)
        if not isinstance(self.confidence, Real) or not 0 < float(self.confidence) < 1:
            raise InputError(
                f"confidence must be a fraction such as 0.95: got {short_repr(self.confidence)}."
            )
        for name, kind in (("resamples", int), ("seed", int), ("confidence", float)):
            object.__setattr__(self, name, kind(getattr(self, name)))

    @property
    def level(self) -> str:
        return f"{self.confidence * 100:g}%"

    def over(self, results: Sequence[DetectionScores], images: Images) -> Resampling:
        """Group `images`, which include those of all results, for one model or a comparison."""
        groups = group_images([result.matches for result in results], images, self.group_by)
        return self.with_groups(groups, results[0], images)

    def with_groups(self, groups: Groups, result: DetectionScores, images: Images) -> Resampling:
        """Draw these groups of `images`, on which the objects of `result` lie."""
        truth = result.matches.truth
        image = images.positions(truth.images.ids)[truth.image[result.matches.counted[0]]]
        grouped = replace(self, groups=groups)
        return replace(grouped, n_effective=grouped.effective_count(image))

    def effective_count(self, image: IndexArray) -> float:
        """Return the `n_effective` of a statistic, given the image of each of its objects."""
        return float(self.effective_counts(image, np.zeros_like(image), 1)[0])

    def effective_counts(self, image: IndexArray, label: IndexArray, n_labels: int) -> FloatArray:
        """Return the `n_effective` of each class, given the image and the class of each object."""
        return (self.groups or Groups.independent(0)).effective_counts(image, label, n_labels)

    @property
    def is_grouped(self) -> bool:
        """Whether any images are drawn together."""
        return self.groups is not None and self.groups.by is not None

    @property
    def has_too_few_groups(self) -> bool:
        """Whether too little is independent to decide anything. Every interval is then NaN."""
        return bool(np.isnan(self.n_effective))

    @property
    def units(self) -> str:
        """What is drawn, as a phrase such as "the images" or "20 sequences"."""
        return (self.groups or Groups.independent(0)).description

    def to_dict(self) -> dict[str, Any]:
        settings = {"resamples": self.resamples, "seed": self.seed, "confidence": self.confidence}
        return settings | (self.groups.to_dict() if self.groups else {})

    def widening(self, level: float, n_effective: float | None = None) -> float:
        """Return the factor that corrects a quantile of the draws for few groups."""
        n_effective = self.n_effective if n_effective is None else n_effective
        return self.groups.widening(n_effective, level) if self.groups else 1.0

    def copies(self, resample: int, n_images: int) -> IndexArray:
        """Return how often each image is drawn in one resample.

        Each resample has its own random stream, so the result does not depend on the threads.
        """
        groups = self.groups if self.is_grouped else None
        count = groups.count if groups else n_images
        drawn = np.random.default_rng([self.seed, resample]).integers(count, size=count)
        copies = np.bincount(drawn, minlength=count).astype(np.int32)
        return copies.take(groups.of_image) if groups else copies

    def draw(self, statistics: Callable[[IndexArray], FloatArray], n_images: int) -> FloatArray:
        """Compute the statistics of every resample, in an array of shape (resample, statistic)."""

        def batch(span: tuple[int, int]) -> FloatArray:
            return np.array([statistics(self.copies(index, n_images)) for index in range(*span)])

        spans = parallel.chunks(self.resamples, _RESAMPLES_PER_TASK)
        return np.concatenate(parallel.map_all(batch, spans, "Resampling"))

    def interval(
        self, estimate: float, draws: FloatArray, n_effective: float | None = None
    ) -> Interval:
        """Return the percentile interval of the draws that are not NaN, widened by their bias.

        Resampled AP is biased upwards, especially for rare classes. With many rare classes, the
        percentiles alone would both lie on one side of the estimate. With groups, the interval
        is widened as Student's is. Give `n_effective` for a statistic of only some of the objects.
        """
        defined = draws[~np.isnan(draws)]
        if len(defined) < 2:
            return Interval(np.nan, np.nan)
        tail = (1 - self.confidence) / 2
        low, middle, high = np.quantile(defined, [tail, 0.5, 1 - tail], method="weibull")
        if self.is_grouped:
            factor = self.widening(1 - tail, n_effective)
            low, high = middle + factor * (low - middle), middle + factor * (high - middle)
        bias = middle - estimate
        return Interval(float(low - max(bias, 0)), float(high - min(bias, 0)))

    def intervals(
        self,
        estimates: FloatArray,
        draws: FloatArray,
        has_interval: BoolArray,
        n_effective: FloatArray | None = None,
    ) -> list[Interval]:
        """Return an interval for each estimate. `draws` has a column for each that is flagged."""
        listed = [Interval(np.nan, np.nan)] * len(estimates)
        for column, at in enumerate(np.flatnonzero(has_interval)):
            count = None if n_effective is None else n_effective[at]
            listed[at] = self.interval(estimates[at], draws[:, column], count)
        return listed

    def findings(self, n_images: int) -> tuple[Finding, ...]:
        """Warn of too few resamples, groups, or images (`n_images`) that have objects."""
        findings = []
        if self.groups and self.has_too_few_groups:
            findings.append(self.groups.too_few())
        elif n_images < _FEW_IMAGES and not self.is_grouped:
            message = (
                f"The objects lie on only {pluralize(n_images, 'image')}. Below {_FEW_IMAGES}, "
                "intervals tend to be too narrow, and one image gives none. Score more images."
            )
            findings.append(Finding("few-images-to-resample", message, n_images))
        if self.resamples < _FEW_RESAMPLES:
            message = (
                f"With {self.resamples} resamples, the ends of an interval depend much on the "
                "seed. " + suggest("Pass {}.", resamples=RESAMPLES)
            )
            findings.append(Finding("few-resamples", message))
        return tuple(findings)


class Resampler:
    """Scores one result on resamples of `images`, without matching again.

    The statistics are the headline, mmAP, mAP@0.5 and the AP of each class in `class_ids`.
    """

    def __init__(self, result: DetectionScores, images: Images, class_ids: Sequence[Id]) -> None:
        require_scores(result)
        table, protocol = result.matches, result.protocol
        truth, counted = table.truth, table.counted[0]
        self._scorer = result.scorer
        self._positions = image = images.positions(truth.images.ids)
        ranked_image = image[table.detections.image[table.ranked]]
        self._ranking = ResampledRanking(table.outcomes, ranked_image, protocol.interpolation)
        self._image = image[truth.image[counted]].astype(np.intp)
        self._label = labels_of(truth, protocol)[counted].astype(np.intp)
        self._weight = object_weights(truth, protocol)[counted]
        self._n_classes = len(result.classes)
        self._classes = result.classes.positions(class_ids)
        self._index50 = protocol.find_threshold(0.5)
        cells = np.unique(self._label * len(images) + self._image)
        by_class = np.bincount(cells // max(len(images), 1), minlength=self._n_classes)
        self.n_images_with_objects = len(np.unique(self._image))
        # Flags the statistics that are based on enough images to get an interval.
        self.has_interval = np.r_[
            [self.n_images_with_objects > 1] * 3, by_class[self._classes] >= MIN_IMAGES_OF_CLASS
        ]
        self.estimates = np.r_[
            result.headline.value,
            result.mmap,
            np.nan if self._index50 is None else result.map_at(0.5),
            result.ap[self._classes].mean(axis=1),
        ]

    def n_effective(self, resampling: Resampling) -> FloatArray:
        """Return what the groups are worth for each of the `estimates`."""
        by_class = resampling.effective_counts(self._image, self._label, self._n_classes)
        return np.r_[[resampling.n_effective] * 3, by_class[self._classes]]

    def statistics(self, copies: IndexArray) -> FloatArray:
        """Return the statistics that get an interval, with each image counted `copies` times."""
        ap = self._average_precisions(copies)
        by_class = ap.mean(axis=0)
        headline = mmap = defined_mean(by_class)
        if self._scorer is not None:
            headline = self._scorer.resampled(copies[self._positions])
        map50 = np.nan if self._index50 is None else defined_mean(ap[self._index50])
        return np.concatenate([(headline, mmap, map50), by_class[self._classes]])[self.has_interval]

    def mmap(self, copies: IndexArray) -> float:
        """Return the mmAP alone, with each image counted `copies` times."""
        return defined_mean(self._average_precisions(copies).mean(axis=0))

    def _average_precisions(self, copies: IndexArray) -> FloatArray:
        weights = self._weight * copies.take(self._image)
        n_objects = np.bincount(self._label, weights, self._n_classes).astype(np.float64)
        return self._ranking.average_precisions(copies, n_objects)


def scored_classes(result: DetectionScores) -> list[Id]:
    """Return the ids of the classes that have objects."""
    return [result.classes.ids[label] for label in np.flatnonzero(result.n_objects)]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Intervals(Result):
    """Confidence intervals for one model's scores, as `deteval.intervals` returns them.

    Each interval is a named tuple ``(low, high)``, with NaN at both ends if it is undefined.

    Attributes
    ----------
    mmap : Interval
        The interval of the mean AP over classes and IoU thresholds. Undefined unless at least
        two images have objects.
    map50 : Interval
        The interval of mAP@0.5. Also undefined if IoU 0.5 was not scored.
    headline : Interval
        The interval of the number that the protocol ranks by. It is that of mmAP, except for a
        benchmark with a scorer of its own.
    classes : dict
        The interval of the AP of each class that has objects, by class id. Undefined for a class
        with objects on fewer than 10 images, or in too few groups.
    resampling : Resampling
        The `resamples`, `seed`, `confidence` and `group_by` that were used.
    warnings : tuple of Finding
        The warnings about too few images, groups or resamples.
    """

    mmap: Interval
    map50: Interval
    headline: Interval
    classes: dict[Id, Interval]
    resampling: Resampling
    warnings: tuple[Finding, ...]
    _result: DetectionScores

    @property
    def notes(self) -> tuple[str, ...]:
        """How the input was read."""
        return self._result.notes

    def _json(self) -> dict[str, Any]:
        return self.resampling.to_dict() | {
            "mmAP": self.mmap.to_list(),
            "mAP50": self.map50.to_list(),
            "headline": self.headline.to_list(),
            "classes": [{"id": key, "AP": ap.to_list()} for key, ap in self.classes.items()],
        }

    def _records(self) -> list[dict[str, Any]]:
        return [{"score": name, **interval._asdict()} for name, interval in self._named(True)]

    def _blocks(self, per_class: bool = True) -> Iterator[Block]:
        settings = self.resampling
        yield (
            f"{settings.level} intervals, from {settings.resamples:,} resamples of "
            f"{settings.units} (seed {settings.seed}):"
        )
        rows = [[name, span(interval)] for name, interval in self._named(per_class)]
        yield Table(rows, has_header=False)

    def _named(self, per_class: bool) -> Iterator[tuple[str, Interval]]:
        """Yield the intervals that are shown, each with the name of its score."""
        result, classes = self._result, self._result.classes
        yield result.headline.name, self.headline
        if result.scorer is None and result.protocol.find_threshold(0.5) is not None:
            yield "mAP@0.5", self.map50
        for key, interval in self.classes.items() if per_class else ():
            yield f"AP of {classes.names[classes.index[key]]}", interval

    def __repr__(self) -> str:
        name, (low, high) = self._result.headline.name, self.headline
        return f"<Intervals: {name} {low:.4f} to {high:.4f} at {self.resampling.level}>"


def intervals(
    result: DetectionScores,
    *,
    resamples: int = RESAMPLES,
    seed: int = SEED,
    confidence: float = CONFIDENCE,
    group_by: str | None = None,
    strict: bool = False,
    threads: int | None = None,
) -> Intervals:
    """Estimate confidence intervals for the headline, mmAP, mAP@0.5 and each class's AP.

    The images are resampled with replacement. To decide between two models, use
    `deteval.compare`: their own intervals may overlap even when the difference is clear.

    Parameters
    ----------
    result : DetectionResult
        The result of `deteval.evaluate`.
    resamples : int, default 1000
        The number of bootstrap resamples of the images, from 2 to 100,000.
    seed : int, default 0
        The seed of the resampling, 0 or more.
    confidence : float, default 0.95
        The level of the two-sided intervals, between 0 and 1.
    group_by : str, optional
        The field of the images whose groups are kept together, such as a patient, or "none". By
        default their sequences, if they have any; a few are divided into blocks of frames.
    strict : bool, default False
        Raise an `InputError` instead of issuing a warning.
    threads : int, optional
        The maximum number of threads. It does not affect the intervals.

    Returns
    -------
    Intervals
        The intervals, clipped to [0, 1].

    Raises
    ------
    InputError
        If a setting is out of range.
    """
    images, class_ids = result.matches.truth.images, scored_classes(result)
    settings = Resampling(resamples, seed, confidence, group_by).over([result], images)
    model = Resampler(result, images, class_ids)
    findings = settings.findings(model.n_images_with_objects)
    emit_warnings(findings, strict=strict)
    with parallel.using(threads):
        draws = settings.draw(model.statistics, len(images))
    unclipped = settings.intervals(
        model.estimates, draws, model.has_interval, model.n_effective(settings)
    )
    headline, mmap, map50, *by_class = map(Interval.clipped, unclipped)
    return Intervals(
        mmap=mmap,
        map50=map50,
        headline=headline,
        classes=dict(zip(class_ids, by_class, strict=True)),
        resampling=settings,
        warnings=findings,
        _result=result,
    )
