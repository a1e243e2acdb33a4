"""The comparison of two models, and its sentences and tables."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from deteval._analysis.intervals import MIN_IMAGES_OF_CLASS, Interval, Resampling
from deteval._data import GroundTruth, Id
from deteval._detection.benchmarks import metric_set_of
from deteval._detection.scores import DetectionScores
from deteval._utils.arrays import FloatArray, OffsetArray, json_number
from deteval._utils.display import Block, Table
from deteval._utils.errors import Finding
from deteval._utils.records import json_fields, records
from deteval._utils.result import Result
from deteval._utils.text import fraction, pluralize, span

MAX_CLASSES = 20
_MAX_OBJECTS = 5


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
class Comparison(Result):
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
        The same for the number that the protocol ranks by, which `delta`, `interval`, `verdict`,
        `gate` and `conclusion` follow. It is mmAP, except for a benchmark with its own scorer.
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
        """The headline of B minus that of A. The headline is mmAP, except under a benchmark."""
        return self.headline.delta

    @property
    def interval(self) -> Interval:
        """The confidence interval of `delta`; NaN at both ends if there are too few images."""
        return self.headline.interval

    @property
    def verdict(self) -> str:
        """Whether B is "better", "worse", "equal" or "inconclusive", going by `interval`."""
        return self.headline.verdict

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
        low, high = self.interval
        if math.isnan(low):
            return "There are too few images with objects to tell B from A."
        opening = {
            "better": "B is better than A",
            "worse": "B is worse than A",
            "equal": "B and A score the same",
            "inconclusive": "These images do not show that either model is better",
        }[self.verdict]
        return (
            f"{opening}: {self.a.headline.name} changes by {self.delta:+.4f} "
            f"({self.resampling.level} interval {low:+.4f} to {high:+.4f})."
        )

    def _json(self) -> dict[str, Any]:
        return {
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
        }

    def _records(self) -> list[dict[str, Any]]:
        return [difference.to_dict() for difference in self.classes]

    def _blocks(
        self, most: int | None = MAX_CLASSES, models: Sequence[str] = ()
    ) -> Iterator[Block]:
        """List at most `most` classes. `models` are lines that say which files A and B are."""
        classes = most_changed(self, most)
        yield from opening(self)
        yield from ("", Table(score_rows(self), (0, 5)), "")
        yield Table(class_rows(self, classes), (0, 8))
        yield from (*class_notes(self, classes), "", changes(self))
        if examples := object_rows(self):
            yield Table(examples, (0, 1, 2, 3))
        yield from ("", *models, method(self), *self.notes)

    def __repr__(self) -> str:
        low, high = self.interval
        gate = f", gate: {self.gate}" if self.gate else ""
        return (
            f"<Comparison: {self.a.headline.name} {self.delta:+.4f} "
            f"({low:+.4f} to {high:+.4f}), {self.verdict}{gate}>"
        )


def opening(comparison: Comparison) -> Iterator[str]:
    yield comparison.conclusion
    if comparison.gate:
        drop = f"{comparison.max_drop:g}"
        yield {
            "pass": f"Gate passed: B loses no more than {drop}.",
            "fail": f"Gate failed: B loses more than {drop}.",
            "inconclusive": f"Gate inconclusive: B may or may not lose more than {drop}. "
            "More images would narrow the interval.",
        }[comparison.gate]


def _cells(item: Difference) -> list[str]:
    delta = "n/a" if math.isnan(item.delta) else f"{item.delta:+.4f}"
    return [fraction(item.a), fraction(item.b), delta, span(item.interval, "+.4f")]


def _flag(item: Difference) -> str:
    return item.verdict if item.verdict in ("better", "worse") else ""


def _headings(comparison: Comparison) -> list[str]:
    return ["A", "B", "B - A", f"{comparison.resampling.level} interval"]


def score_rows(comparison: Comparison) -> list[list[str]]:
    scores = {comparison.a.headline.name: comparison.headline, "mmAP": comparison.mmap}
    if comparison.a.protocol.find_threshold(0.5) is not None:
        scores["mAP@0.5"] = comparison.map50
    rows = [[name, *_cells(item), _flag(item)] for name, item in scores.items()]
    return [["", *_headings(comparison), ""], *rows]


def most_changed(comparison: Comparison, most: int | None) -> list[ClassDifference]:
    """Choose clear changes first, then large ones, and order them from loss to gain."""
    by_weight = sorted(
        comparison.classes, key=lambda item: (not _flag(item.ap), -abs(item.ap.delta))
    )
    return sorted(by_weight[:most], key=lambda item: item.ap.delta)


def class_rows(comparison: Comparison, classes: Sequence[ClassDifference]) -> list[list[str]]:
    rows = [
        [
            item.name, f"{item.objects:,}", *_cells(item.ap),
            f"{item.newly_found:,}", f"{item.newly_lost:,}", _flag(item.ap),
        ]
        for item in classes
    ]  # fmt: skip
    return [["class", "objects", *_headings(comparison), "found", "lost", ""], *rows]


def class_notes(comparison: Comparison, classes: Sequence[ClassDifference]) -> Iterator[str]:
    if diagnosed := metric_set_of(comparison.a.protocol).diagnosed:
        name = comparison.a.headline.name
        yield f"Only {name} is the benchmark's own number. The others are of {diagnosed}."
    if len(classes) < len(comparison.classes):
        yield f"These {len(classes)} of {len(comparison.classes):,} changed most."
    if any(math.isnan(item.ap.interval.low) for item in classes):
        yield f"A class on fewer than {MIN_IMAGES_OF_CLASS} images gets no interval."
    if len(classes) > 1 and any(_flag(item.ap) for item in classes):
        chance = f"{(1 - comparison.resampling.confidence) * 100:g}%"
        yield f"By chance alone, about {chance} of unchanged classes are marked better or worse."


def changes(comparison: Comparison) -> str:
    score = "any score" if comparison.min_score is None else f"scores from {comparison.min_score:g}"
    return (
        f"B newly finds {pluralize(len(comparison.newly_found), 'object')} and newly loses "
        f"{len(comparison.newly_lost):,}, at IoU {comparison.iou:g} with {score}."
    )


def object_rows(comparison: Comparison) -> list[list[str]]:
    rows = [
        [
            change, str(item["file_name"] or item["image_id"]), item["class"],
            " ".join("n/a" if side is None else f"{side:.5g}" for side in item["bbox"]),
            f"{item['score']:.3f}",
        ]
        for change, objects in (("lost", comparison.newly_lost), ("found", comparison.newly_found))
        for item in objects.to_list()[:_MAX_OBJECTS]
    ]  # fmt: skip
    return rows and [["most confident", "image", "class", "x y width height", "score"], *rows]


def method(comparison: Comparison) -> str:
    protocol, settings = comparison.a.protocol, comparison.resampling
    return (
        f"{protocol.name} protocol, {protocol.iou_type}: {settings.resamples:,} paired resamples "
        f"of {pluralize(comparison.n_images, 'image')}, seed {settings.seed}"
    )
