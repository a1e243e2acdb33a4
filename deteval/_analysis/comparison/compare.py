"""Compare two models: differences, paired intervals, and the objects that only one finds."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

import numpy as np

from deteval._analysis.intervals import (
    Interval,
    Resampler,
    Resampling,
    headline_resampler,
    scored_classes,
)
from deteval._analysis.misread import checked_model
from deteval._analysis.pairing import pair_objects, require_same_headline, require_same_protocol
from deteval._analysis.ranked_matches import take_or_nan
from deteval._data import GroundTruth, Id, Images
from deteval._data.regions import region_flags
from deteval._detection.matching.selection import labels_of
from deteval._detection.scores import DetectionScores
from deteval._utils import parallel
from deteval._utils.arrays import FloatArray, OffsetArray, json_number
from deteval._utils.errors import Accept, Finding, InputError, emit_warnings, short_repr
from deteval._utils.records import json_fields, records
from deteval._utils.version import JSON_HEADER


@dataclass(frozen=True)
class Difference:
    """One score of both models, and the interval of B - A."""

    a: float
    b: float
    interval: Interval
    lower_is_better: bool = False

    @property
    def gain(self) -> Interval:
        """The interval, with the sign that makes B better above 0."""
        low, high = self.interval
        return Interval(-high, -low) if self.lower_is_better else self.interval

    @property
    def delta(self) -> float:
        return self.b - self.a

    @property
    def verdict(self) -> str:
        """Whether B is "better", "worse", "equal" (both ends are 0) or "inconclusive"."""
        low, high = self.gain
        if low == high == 0:
            return "equal"
        return "better" if low > 0 else "worse" if high < 0 else "inconclusive"

    def to_dict(self) -> dict[str, Any]:
        scores = json_fields({"a": self.a, "b": self.b, "delta": self.delta})
        return scores | {"interval": self.interval.to_list(), "verdict": self.verdict}


@dataclass(frozen=True)
class ClassDifference:
    """The AP of one class under both models, and how many objects only one of them finds."""

    id: Id
    name: str
    objects: int
    ap: Difference
    newly_found: int
    newly_lost: int

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "ap"} | self.ap.to_dict()


@dataclass(frozen=True, eq=False, repr=False)
class ChangedObjects:
    """The objects that only one model finds, by descending score of the detection."""

    truth: GroundTruth  # that of A
    rows: OffsetArray  # into `truth`
    rows_of_b: OffsetArray  # the same objects in B's ground truth, which may be in another order
    scores: FloatArray  # of the detections that found them

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<ChangedObjects: {len(self):,}>"

    def to_list(self) -> list[dict[str, Any]]:
        """Return one record per object. `bbox` is x, y, width, height."""
        truth, rows = self.truth, self.rows
        images, labels = truth.image[rows].tolist(), truth.label[rows].tolist()
        columns = {
            "id": [None] * len(rows) if truth.ids is None else truth.ids[rows],
            "image_id": [truth.images.ids[image] for image in images],
            "file_name": [truth.images.file_names[image] for image in images],
            "class_id": [truth.classes.ids[label] for label in labels],
            "class": [truth.classes.names[label] for label in labels],
            "bbox": truth.boxes[rows],
            "score": self.scores.tolist(),
        }
        return records(columns)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison:
    """Model B compared with model A, as `deteval.compare` returns it.

    Attributes
    ----------
    a, b : DetectionResult
        The baseline and the candidate.
    n_images : int
        The number of images that were resampled.
    mmap : Difference
        The mmAP of both models (`a`, `b`), with the `delta`, `interval` and `verdict` of B - A.
    map50 : Difference
        The same for mAP@0.5. Its numbers are NaN if IoU 0.5 was not scored.
    headline : Difference
        The same for the number that the protocol ranks by, which `gate` and `conclusion` follow.
        It is mmAP, except for a benchmark with a scorer of its own.
    classes : tuple of ClassDifference
        One entry per class with objects: `id`, `name`, `objects`, the `Difference` `ap`, and the
        counts `newly_found` and `newly_lost`.
    newly_found, newly_lost : ChangedObjects
        The objects that only B finds, and those that only A finds. `to_list()` gives records.
    iou : float
        The IoU threshold at which an object counts as found.
    min_score : float or None
        The lowest score at which an object counts as found; None for any score.
    max_drop : float or None
        The loss in the headline that `gate` tolerates.
    resampling : Resampling
        The `resamples`, `seed` and `confidence` that were used.
    warnings : tuple of Finding
        The warnings of both results, and those of the resampling.
    """

    a: DetectionScores
    b: DetectionScores
    n_images: int
    mmap: Difference
    map50: Difference
    headline: Difference
    classes: tuple[ClassDifference, ...]
    newly_found: ChangedObjects
    newly_lost: ChangedObjects
    iou: float
    min_score: float | None
    max_drop: float | None
    resampling: Resampling
    warnings: tuple[Finding, ...]

    @property
    def delta(self) -> float:
        """The mmAP of B minus that of A."""
        return self.mmap.delta

    @property
    def interval(self) -> Interval:
        """The confidence interval of `delta`; NaN at both ends if there are too few images."""
        return self.mmap.interval

    @property
    def verdict(self) -> str:
        """Whether B is "better", "worse", "equal" or "inconclusive" in mmAP, by `interval`."""
        return self.mmap.verdict

    @property
    def notes(self) -> tuple[str, ...]:
        """How the input was read. A note about only one model starts with its letter."""
        a, b = self.a.notes, self.b.notes
        return (
            *(note if note in b else "A: " + note for note in a),
            *("B: " + note for note in b if note not in a),
        )

    @property
    def gate(self) -> str | None:
        """Whether B loses at most `max_drop`: "pass", "fail", "inconclusive", or None if unset.

        It is "inconclusive" if the interval is undefined or has ends on both sides of the limit.
        """
        if self.max_drop is None:
            return None
        low, high = self.headline.gain
        limit = -self.max_drop
        return "pass" if low >= limit else "fail" if high < limit else "inconclusive"

    @property
    def conclusion(self) -> str:
        """The verdict as a sentence."""
        low, high = self.headline.interval
        if math.isnan(low):
            return "There are too few images with objects to tell B from A."
        opening = {
            "better": "B is better than A",
            "worse": "B is worse than A",
            "equal": "B and A score the same",
            "inconclusive": "These images do not show that either model is better",
        }[self.headline.verdict]
        return (
            f"{opening}: {self.a.headline.name} changes by {self.headline.delta:+.4f} "
            f"({self.resampling.level} interval {low:+.4f} to {high:+.4f})."
        )

    def to_dict(self) -> dict[str, Any]:
        """Convert the comparison to JSON types, with None for undefined values.

        Returns
        -------
        dict
            What ``deteval compare`` writes as JSON. The keys are listed in docs/compare.md.
        """
        return {
            **JSON_HEADER,
            "delta": json_number(self.delta),
            "interval": self.interval.to_list(),
            "verdict": self.verdict,
            "max_drop": self.max_drop,
            "gate": self.gate,
            **asdict(self.resampling),
            "protocol": self.a.protocol.to_dict(),
            "images": self.n_images,
            "mmAP": self.mmap.to_dict(),
            "mAP50": self.map50.to_dict(),
            "headline": {
                "name": self.a.headline.name,
                "lower_is_better": self.headline.lower_is_better,
                **self.headline.to_dict(),
            },
            "classes": [difference.to_dict() for difference in self.classes],
            "objects": {
                "iou": self.iou,
                "min_score": self.min_score,
                "newly_found": self.newly_found.to_list(),
                "newly_lost": self.newly_lost.to_list(),
            },
            "notes": list(map(str, self.notes)),
            "warnings": [finding.to_dict() for finding in self.warnings],
        }

    def __repr__(self) -> str:
        low, high = self.headline.interval
        gate = f", gate: {self.gate}" if self.gate else ""
        return (
            f"<Comparison: {self.a.headline.name} {self.headline.delta:+.4f} "
            f"({low:+.4f} to {high:+.4f}), {self.headline.verdict}{gate}>"
        )

    def __str__(self) -> str:
        from deteval._analysis import score_text as scores
        from deteval._analysis.comparison import text as comparison
        from deteval._utils import display as blocks

        shown = scores.with_warnings(comparison.overview(self), self.warnings)
        return "\n".join(blocks.as_lines(shown))

    def _repr_html_(self) -> str:
        from deteval._analysis import score_text as scores
        from deteval._analysis.comparison import text as comparison
        from deteval._utils import display as blocks

        return blocks.as_html(scores.with_warnings(comparison.overview(self), self.warnings))


def compare(
    a: DetectionScores,
    b: DetectionScores,
    *,
    resamples: int = 1000,
    seed: int = 0,
    confidence: float = 0.95,
    max_drop: float | None = None,
    iou: float | None = None,
    score: float | None = None,
    strict: bool = False,
    accept: Accept = None,
    threads: int | None = None,
) -> Comparison:
    """Compare two results on the same ground truth and protocol, with paired intervals.

    Both models are scored on the same resamples of the images, so difficulty that affects both
    cancels out.

    Parameters
    ----------
    a, b : DetectionResult
        The results of `deteval.evaluate` for the baseline and the candidate. Differences
        are B - A.
    resamples : int, default 1000
        The number of bootstrap resamples of the images, from 2 to 100,000.
    seed : int, default 0
        The seed of the resampling, 0 or more.
    confidence : float, default 0.95
        The level of the two-sided intervals, between 0 and 1.
    max_drop : float, optional
        The loss of mmAP that is tolerated, as a fraction: 0.01 is one point. It decides
        `Comparison.gate`. For a benchmark, it is the loss in its headline.
    iou : float, optional
        The IoU threshold at which an object counts as found, for `newly_found` and `newly_lost`.
        It must have been scored. By default 0.5 if it was, and otherwise the lowest threshold.
    score : float, optional
        The lowest score at which an object counts as found; by default, any. It changes no AP.
    strict : bool, default False
        Raise an `InputError` instead of warning of too few images or resamples.
    accept : list of str, optional
        The codes of refusals that are to be warnings instead. With `max_drop`, any sign that `a`
        was misread refuses unless its code is given here.
    threads : int, optional
        The maximum number of threads. It does not affect the intervals.

    Returns
    -------
    Comparison
        The differences in mmAP, mAP@0.5 and class AP, and the objects that only one model finds.

    Raises
    ------
    InputError
        If the ground truth or the protocol differs, a score is known to be wrong, or a setting is
        out of range.
    """
    settings = Resampling(resamples, seed, confidence)
    check_limits(max_drop, score)
    require_same_protocol(a, b)
    a = checked_model(a, "model A", accept, is_gates_baseline=max_drop is not None)
    b = checked_model(b, "model B", accept)
    if iou is None:
        iou = 0.5 if a.protocol.find_threshold(0.5) is not None else min(a.protocol.iou_thresholds)
    # If the ground truth does not list its images and classes, each result also has those that
    # only its own detections name. So the two are joined by id.
    truth, other = a.matches.truth, b.matches.truth
    images = Images.of([*truth.images.ids, *other.images.ids])
    rows_of_b = pair_objects(a, b, images)
    by_a = _scores_per_object(a, iou, score)
    by_b = _scores_per_object(b, iou, score)[rows_of_b]
    by_b = np.where(region_flags(truth), by_a, by_b)
    found = _found_only_by_first(truth, rows_of_b, by_b, by_a)
    lost = _found_only_by_first(truth, rows_of_b, by_a, by_b)

    class_ids = scored_classes(a)
    with parallel.using(threads):
        old, new = parallel.map_all(lambda result: Resampler(result, images, class_ids), [a, b])
        findings = settings.findings(old.n_images_with_objects)
        emit_warnings(findings, strict=strict, accept=accept)
        draws = settings.draw(lambda n: new.statistics(n) - old.statistics(n), len(images))
        headline = _headline_difference(a, b, images, settings) if a.scorer else None
    intervals = settings.intervals(new.estimates - old.estimates, draws, old.has_interval)
    estimates = old.estimates.tolist(), new.estimates.tolist()
    mmap, map50, *by_class = map(Difference, *estimates, intervals)
    label, ids, names = labels_of(truth, a.protocol), a.classes.ids, a.classes.names
    n_found = np.bincount(label[found.rows], minlength=len(ids)).tolist()
    n_lost = np.bincount(label[lost.rows], minlength=len(ids)).tolist()
    classes = tuple(
        ClassDifference(ids[at], names[at], int(a.n_objects[at]), ap, n_found[at], n_lost[at])
        for at, ap in zip(a.classes.positions(class_ids), by_class, strict=True)
    )
    return Comparison(
        a=a,
        b=b,
        n_images=len(images),
        mmap=mmap,
        map50=map50,
        headline=headline or mmap,
        classes=classes,
        newly_found=found,
        newly_lost=lost,
        iou=float(iou),
        min_score=None if score is None else float(score),
        max_drop=None if max_drop is None else float(max_drop),
        resampling=settings,
        warnings=tuple(dict.fromkeys((*a.warnings, *b.warnings, *findings))),
    )


def _headline_difference(
    a: DetectionScores, b: DetectionScores, images: Images, settings: Resampling
) -> Difference:
    require_same_headline(a, b)
    (_, before, lower_is_better), after = a.headline, b.headline.value
    old, new = (headline_resampler(result, images) for result in (a, b))
    draws = settings.draw(lambda copies: new(copies) - old(copies), len(images))
    interval = settings.interval(after - before, draws[:, 0] if len(images) > 1 else draws[:0, 0])
    return Difference(before, after, interval, lower_is_better)


def check_limits(max_drop: object, min_score: object) -> None:
    if max_drop is not None and not (isinstance(max_drop, Real) and 0 <= float(max_drop) < 1):
        raise InputError(
            "max_drop must be a fraction, at least 0 and below 1, such as 0.01 for one point of "
            f"mmAP: got {short_repr(max_drop)}."
        )
    if min_score is not None and not (isinstance(min_score, Real) and math.isfinite(min_score)):
        raise InputError(f"The score must be a finite number: got {short_repr(min_score)}.")


def _scores_per_object(result: DetectionScores, iou: float, min_score: float | None) -> FloatArray:
    """Return the score of the detection that found each object; NaN if none did."""
    scores = take_or_nan(result.matches.detections.score, result.matches.at(iou).found_by)
    return scores if min_score is None else np.where(scores >= min_score, scores, np.nan)


def _found_only_by_first(
    truth: GroundTruth, rows_of_b: OffsetArray, first: FloatArray, second: FloatArray
) -> ChangedObjects:
    rows = np.flatnonzero(~np.isnan(first) & np.isnan(second))
    rows = rows[np.argsort(-first[rows], kind="stable")]
    return ChangedObjects(truth, rows, rows_of_b[rows], first[rows])
