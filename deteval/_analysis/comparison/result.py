"""The comparison of two models, and its sentences and tables."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from deteval._analysis.comparison.difference import Difference as Difference
from deteval._analysis.comparison.gate import (
    Condition,
    DataNeeded,
    Sample,
    data_needed,
    drop_condition,
    gate_outcome,
    gate_sentences,
)
from deteval._analysis.comparison.working_point import WorkingPoint
from deteval._analysis.intervals import MIN_IMAGES_OF_CLASS, Interval, Resampling
from deteval._data import GroundTruth, Id
from deteval._detection.benchmarks import metric_set_of
from deteval._detection.scores import DetectionScores
from deteval._utils.arrays import FloatArray, OffsetArray, json_number
from deteval._utils.display import Block, Table
from deteval._utils.errors import Finding
from deteval._utils.records import records
from deteval._utils.result import Result
from deteval._utils.text import fraction, pluralize, span

MAX_CLASSES = 20
_MAX_OBJECTS = 5
_MAX_NAMED = 5  # the classes in one sentence
_MIN_VANISHED = 5  # equal models often differ on all of fewer objects

Quote = Callable[[str], str]  # makes a user's text safe in the output


@dataclass(frozen=True)
class ClassDifference:
    """The AP of one class under both models, and how many objects only one of them finds."""

    id: Id
    name: str
    objects: int
    ap: Difference
    newly_found: int
    newly_lost: int
    clearly_worse: bool  # this and the next allow for the number of classes
    lost_half: bool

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
        The same for the number that the protocol ranks by, which `delta`, `interval`, `verdict`
        and `conclusion` follow. It is mmAP, except for a benchmark with its own scorer.
    classes : tuple of ClassDifference
        One entry per class with objects: `id`, `name`, `objects`, the `Difference` `ap`, the counts
        `newly_found` and `newly_lost`, and the flags `clearly_worse` and `lost_half` (of its AP).
    at_score : WorkingPoint
        The `precision`, `recall` and `f1` of both models at one `score`, each a `Difference`.
    newly_found, newly_lost : ChangedObjects
        The objects that only B finds, and those that only A finds. `to_list()` gives records.
    iou : float
        The IoU threshold at which an object counts as found.
    min_score : float or None
        The lowest score at which an object counts as found; None for any score.
    max_drop : float or None
        The loss that `gate` tolerates in the headline and, with `min_score`, in F1.
    resampling : Resampling
        The `resamples`, `seed`, `confidence` and `group_by` that were used.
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
    at_score: WorkingPoint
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
    def worse_classes(self) -> tuple[ClassDifference, ...]:
        """The classes that got worse beyond doubt, allowing for their number; the worst first."""
        worse = (item for item in self.classes if item.clearly_worse)
        return tuple(sorted(worse, key=lambda item: item.ap.delta))

    @property
    def gate(self) -> str | None:
        """Whether B may replace A: "pass", "fail", "inconclusive", or None without `max_drop`.

        It fails if the headline, or F1 at a given score, drops by more than `max_drop`, or if a
        class has lost over half of its AP. Otherwise it is "inconclusive" if the interval of
        either drop is undefined or has ends on both sides of the limit, or if B never predicts a
        class that is too rare to be judged.
        """
        return gate_outcome(self._conditions())

    @property
    def needed(self) -> tuple[DataNeeded, ...]:
        """How much data would decide an inconclusive gate or, without a gate, the verdict.

        Each undecided `score` has the number of `unit` that it takes `if_as_measured`, and
        `if_equal`: if the models are equally good. None stands for no number.
        """
        if self.gate == "fail":
            return ()
        scores = {self.a.headline.name: self.headline}
        if self.max_drop is not None and self.min_score is not None:
            scores["F1"] = self.at_score.f1
        return data_needed(scores, self.max_drop, Sample.of(self.resampling, self.n_images))

    def _conditions(self, quote: Quote = str) -> list[Condition]:
        """Judge each thing that the gate requires."""
        if self.max_drop is None:
            return []
        conditions = [
            drop_condition("headline", self.a.headline.name, self.headline, self.max_drop)
        ]
        if self.min_score is not None:
            score = f"F1 at score {self.min_score:g}"
            conditions.append(drop_condition("f1", score, self.at_score.f1, self.max_drop))
        if self.a.scorer is not None and len(self.classes) == 1:
            return conditions  # the benchmark's own number has judged that class
        if halved := [item for item in self.worse_classes if item.lost_half]:
            reason = f"B loses over half of the AP of {_named(halved, quote)}"
            return [*conditions, Condition("classes", "fail", reason)]
        if vanished := self._vanished():
            reason = _describe_vanished(vanished, quote)
            return [*conditions, Condition("classes", "inconclusive", reason)]
        return [*conditions, Condition("classes", "pass", "no class clearly loses half of its AP")]

    def _vanished(self) -> list[ClassDifference]:
        """List the classes that A finds and B never predicts, if that loss is not beyond doubt."""
        return [
            item
            for item in self.classes
            if item.newly_lost >= _MIN_VANISHED
            and not item.lost_half
            and not self.b.n_detections[self.b.classes.index[item.id]]
        ]

    @property
    def conclusion(self) -> str:
        """The verdict as a sentence."""
        low, high = self.interval
        if self.resampling.has_too_few_groups:
            return f"Too little is independent to tell B from A: {self.resampling.units}."
        if math.isnan(low):
            return "There are too few images with objects to tell B from A."
        opening = {
            "better": "B is better than A",
            "worse": "B is worse than A",
            "equal": "B and A score the same",
            "inconclusive": "These images do not show that either model is better",
        }[self.verdict]
        if self.verdict == "equal" and self.at_score.f1.delta:
            opening = "B and A differ at a score threshold, but not overall"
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
            "conditions": [condition._asdict() for condition in self._conditions()],
            "needed": list(map(asdict, self.needed)),
            "worse_classes": [item.name for item in self.worse_classes],
            "at_score": self.at_score.to_dict(),
            **self.resampling.to_dict(),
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
        yield from (*opening(self), *qualifications(self))
        yield from ("", Table(score_rows(self), (0, 5)), "")
        yield Table(class_rows(self, classes), (0, 8))
        yield from (*class_notes(self, classes), "", changes(self))
        if examples := object_rows(self):
            yield Table(examples, (0, 1, 2, 3))
        yield from ("", *models, method(self), *self.notes)

    def __repr__(self) -> str:
        low, high = self.interval
        gate = f", gate: {self.gate}" if self.gate else ""
        n_worse = len(self.worse_classes)
        worse = f", {pluralize(n_worse, 'class', 'classes')} worse" if n_worse else ""
        return (
            f"<Comparison: {self.a.headline.name} {self.delta:+.4f} "
            f"({low:+.4f} to {high:+.4f}), {self.verdict}{worse}{gate}>"
        )


def opening(comparison: Comparison, quote: Quote = str) -> Iterator[str]:
    """Yield the verdict and the gate."""
    yield comparison.conclusion
    yield from gate_sentences(comparison._conditions(quote))


def qualifications(comparison: Comparison, quote: Quote = str) -> Iterator[str]:
    """Yield what the verdict alone would hide, and how much data would decide an open one."""
    drop = comparison.max_drop
    for needed in comparison.needed:
        yield needed.describe(f"the limit of -{drop:g}" if drop else "0")
    if worse := comparison.worse_classes:
        yield f"Worse beyond doubt, allowing for the number of classes: {_named(worse, quote)}."
    if (vanished := comparison._vanished()) and comparison.gate != "inconclusive":
        yield _describe_vanished(vanished, quote) + "."
    point = comparison.at_score
    chosen = f" ({point.best_for}'s best F1)" if point.best_for else ""
    precision, recall = (
        f"from {fraction(rate.a, 3)} to {fraction(rate.b, 3)}"
        for rate in (point.precision, point.recall)
    )
    yield f"At score {point.score:g}{chosen}, precision goes {precision} and recall {recall}."


def _describe_vanished(classes: Sequence[ClassDifference], quote: Quote) -> str:
    return f"B has no detection of {_named(classes, quote)}, but too few images show it to be sure"


def _named(classes: Sequence[ClassDifference], quote: Quote) -> str:
    """List the first few classes, each with its AP under both models."""
    listed = ", ".join(
        f"{quote(item.name)} ({item.ap.a:.3f} to {item.ap.b:.3f})" for item in classes[:_MAX_NAMED]
    )
    return f"{listed} and {len(classes) - _MAX_NAMED:,} more" if classes[_MAX_NAMED:] else listed


def difference_cells(item: Difference) -> list[str]:
    delta = "n/a" if math.isnan(item.delta) else f"{item.delta:+.4f}"
    return [fraction(item.a), fraction(item.b), delta, span(item.interval, "+.4f")]


def verdict_flag(item: Difference) -> str:
    return item.verdict if item.verdict in ("better", "worse") else ""


def _headings(comparison: Comparison) -> list[str]:
    return ["A", "B", "B - A", f"{comparison.resampling.level} interval"]


def score_rows(comparison: Comparison) -> list[list[str]]:
    scores = {comparison.a.headline.name: comparison.headline, "mmAP": comparison.mmap}
    if comparison.a.protocol.find_threshold(0.5) is not None:
        scores["mAP@0.5"] = comparison.map50
    point = comparison.at_score
    rates = {"precision": point.precision, "recall": point.recall, "F1": point.f1}
    if point.best_for is None:  # a threshold that was fitted to one model would favour it
        scores |= {f"{name} at {point.score:g}": rate for name, rate in rates.items()}
    rows = [[name, *difference_cells(item), verdict_flag(item)] for name, item in scores.items()]
    return [["", *_headings(comparison), ""], *rows]


def most_changed(comparison: Comparison, most: int | None) -> list[ClassDifference]:
    """Choose clear changes first, then large ones, and order them from loss to gain."""
    by_weight = sorted(
        comparison.classes,
        key=lambda item: (not item.clearly_worse, not verdict_flag(item.ap), -abs(item.ap.delta)),
    )
    return sorted(by_weight[:most], key=lambda item: item.ap.delta)


def class_rows(comparison: Comparison, classes: Sequence[ClassDifference]) -> list[list[str]]:
    rows = [
        [
            item.name, f"{item.objects:,}", *difference_cells(item.ap),
            f"{item.newly_found:,}", f"{item.newly_lost:,}",
            "clearly worse" if item.clearly_worse else verdict_flag(item.ap),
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
        groups = ", or in too few groups," if comparison.resampling.is_grouped else ""
        yield f"A class on fewer than {MIN_IMAGES_OF_CLASS} images{groups} gets no interval."
    if len(classes) > 1 and any(verdict_flag(item.ap) for item in classes):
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
    units = settings.units if settings.is_grouped else pluralize(comparison.n_images, "image")
    return (
        f"{protocol.name} protocol, {protocol.iou_type}: {settings.resamples:,} paired resamples "
        f"of {units}, seed {settings.seed}"
    )
