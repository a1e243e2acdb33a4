"""Is B better than A? Differences, their paired intervals, and the objects behind them."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

import numpy as np

from deteval._utils import parallel
from deteval._utils.arrays import FloatArray, OffsetArray, json_number
from deteval.analysis.bootstrap import Interval, Resampler, Resampling, scored_classes
from deteval.data.annotations import GroundTruth
from deteval.data.ids import Id
from deteval.data.tables import Classes, Images
from deteval.errors import InputError, pluralize, short_repr
from deteval.findings import Finding, emit_warnings
from deteval.matching.selection import labels_of
from deteval.result import DetectionResult
from deteval.version import JSON_HEADER


@dataclass(frozen=True)
class Difference:
    """One score of both models, and the interval of B - A."""

    a: float
    b: float
    interval: Interval

    @property
    def delta(self) -> float:
        return self.b - self.a

    @property
    def verdict(self) -> str:
        """Of B: "better", "worse", "equal" (on every resample) or "inconclusive"."""
        low, high = self.interval
        if low == high == 0:
            return "equal"
        return "better" if low > 0 else "worse" if high < 0 else "inconclusive"

    def to_dict(self) -> dict[str, Any]:
        return {
            "a": json_number(self.a),
            "b": json_number(self.b),
            "delta": json_number(self.delta),
            "interval": self.interval.to_list(),
            "verdict": self.verdict,
        }


@dataclass(frozen=True)
class ClassDifference:
    id: Id
    name: str
    objects: int
    ap: Difference
    newly_found: int
    newly_lost: int

    def to_dict(self) -> dict[str, Any]:
        return {key: each for key, each in vars(self).items() if key != "ap"} | self.ap.to_dict()


@dataclass(frozen=True, eq=False, repr=False)
class ChangedObjects:
    """Objects that only one model finds, from its most confident detection down."""

    truth: GroundTruth  # A's
    rows: OffsetArray  # into `truth`
    rows_of_b: OffsetArray  # the same objects in B's ground truth, which may be in another order
    scores: FloatArray  # of the detections that found them

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<ChangedObjects: {len(self):,}>"

    def to_list(self) -> list[dict[str, Any]]:
        """One record an object; `bbox` is x, y, width, height."""
        truth, rows = self.truth, self.rows
        images, labels = truth.image[rows].tolist(), truth.label[rows].tolist()
        columns = {
            "id": [None] * len(rows) if truth.ids is None else truth.ids[rows].tolist(),
            "image_id": [truth.images.ids[each] for each in images],
            "file_name": [truth.images.file_names[each] for each in images],
            "class_id": [truth.classes.ids[each] for each in labels],
            "class": [truth.classes.names[each] for each in labels],
            "bbox": [list(map(json_number, box)) for box in truth.boxes[rows].tolist()],
            "score": self.scores.tolist(),
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison:
    """Model B against model A. `delta`, `interval` and `verdict` are those of mmAP."""

    a: DetectionResult
    b: DetectionResult
    n_images: int
    mmap: Difference
    map50: Difference  # NaN if IoU 0.5 was not scored
    classes: tuple[ClassDifference, ...]  # those with objects
    newly_found: ChangedObjects
    newly_lost: ChangedObjects
    iou: float  # at which an object is found
    min_score: float | None
    max_drop: float | None
    resampling: Resampling
    warnings: tuple[Finding, ...]  # of both results, and of the resampling

    @property
    def delta(self) -> float:
        return self.mmap.delta

    @property
    def interval(self) -> Interval:
        return self.mmap.interval

    @property
    def verdict(self) -> str:
        return self.mmap.verdict

    @property
    def notes(self) -> tuple[str, ...]:
        """How the input was read. A note of only one model opens with its letter."""
        a, b = self.a.notes, self.b.notes
        return (
            *(note if note in b else f"A: {note}" for note in a),
            *(f"B: {note}" for note in b if note not in a),
        )

    @property
    def gate(self) -> str | None:
        """ "pass", "fail" or "inconclusive"; None without `max_drop`."""
        if self.max_drop is None:
            return None
        low, high = self.interval
        floor = -self.max_drop
        return "pass" if low >= floor else "fail" if high < floor else "inconclusive"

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
            f"{opening}: mmAP changes by {self.delta:+.4f} "
            f"({self.resampling.level} interval {low:+.4f} to {high:+.4f})."
        )

    def to_dict(self) -> dict[str, Any]:
        """The comparison as JSON's types, with None for undefined."""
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
            "classes": [each.to_dict() for each in self.classes],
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
        low, high = self.interval
        gate = f", gate: {self.gate}" if self.gate else ""
        return (
            f"<Comparison: mmAP {self.delta:+.4f} ({low:+.4f} to {high:+.4f}), "
            f"{self.verdict}{gate}>"
        )


def compare(
    a: DetectionResult,
    b: DetectionResult,
    *,
    resamples: int = 1000,
    seed: int = 0,
    confidence: float = 0.95,
    max_drop: float | None = None,
    iou: float | None = None,
    min_score: float | None = None,
    strict: bool = False,
    threads: int | None = None,
) -> Comparison:
    """Compare two results of :func:`evaluate` on one ground truth, under one protocol.

    Both models are scored on the same resamples of the images, so what makes an image hard for
    both cancels out.

    Parameters
    ----------
    a, b : DetectionResult
        The baseline and the candidate. Differences are B - A.
    resamples, seed : int
        The intervals depend on these, and not on `threads`.
    confidence : float, default 0.95
    max_drop : float, optional
        The loss of mmAP that is tolerated, as a fraction. It decides :attr:`Comparison.gate`.
    iou, min_score : float, optional
        What finds an object, for `newly_found` and `newly_lost`. By default a match at IoU 0.5
        (or else at the lowest threshold) with any score.
    strict : bool, default False
        Refuse to resample where that would get a warning.

    Raises
    ------
    InputError
        If the ground truth or the protocol differs.
    """
    settings = Resampling(resamples, seed, confidence)
    check_limits(max_drop, min_score)
    _require_same_protocol(a, b)
    if iou is None:
        iou = 0.5 if a.protocol.find_threshold(0.5) is not None else min(a.protocol.iou_thresholds)
    # Where the ground truth has no lists, each result also has what only its detections name.
    truth, other = a.matches.truth, b.matches.truth
    images = Images.of([*truth.images.ids, *other.images.ids])
    twin = _pair_objects(a, b, images)
    by_a, by_b = _finding_scores(a, iou, min_score), _finding_scores(b, iou, min_score)[twin]
    found, lost = _only_first(truth, twin, by_b, by_a), _only_first(truth, twin, by_a, by_b)

    class_ids = scored_classes(a)
    with parallel.using(threads):
        old, new = parallel.map_all(lambda each: Resampler(each, images, class_ids), [a, b])
        cautions = settings.cautions(old.n_images_with_objects)
        emit_warnings(cautions, strict=strict)
        draws = settings.draw(lambda each: new.statistics(each) - old.statistics(each), len(images))
    draws[:, ~old.supported] = np.nan
    mmap, map50, *by_class = (
        Difference(before, after, settings.interval(after - before, own))
        for before, after, own in zip(
            old.estimates.tolist(), new.estimates.tolist(), draws.T, strict=True
        )
    )
    label = labels_of(truth, a.protocol)
    counts = [np.bincount(label[each.rows], minlength=len(a.classes)) for each in (found, lost)]
    classes = tuple(
        ClassDifference(
            a.classes.ids[at], a.classes.names[at], int(a.n_objects[at]), ap,
            int(counts[0][at]), int(counts[1][at]),
        )
        for at, ap in zip(a.classes.positions(class_ids), by_class, strict=True)
    )  # fmt: skip
    return Comparison(
        a=a,
        b=b,
        n_images=len(images),
        mmap=mmap,
        map50=map50,
        classes=classes,
        newly_found=found,
        newly_lost=lost,
        iou=float(iou),
        min_score=None if min_score is None else float(min_score),
        max_drop=None if max_drop is None else float(max_drop),
        resampling=settings,
        warnings=tuple(dict.fromkeys((*a.warnings, *b.warnings, *cautions))),
    )


def check_limits(max_drop: object, min_score: object) -> None:
    if max_drop is not None and not (isinstance(max_drop, Real) and 0 <= float(max_drop) < 1):
        raise InputError(
            "max_drop must be a fraction, at least 0 and below 1, such as 0.01 for one point of "
            f"mmAP: got {short_repr(max_drop)}."
        )
    if min_score is not None and not (isinstance(min_score, Real) and math.isfinite(min_score)):
        raise InputError(f"min_score must be a finite number: got {short_repr(min_score)}.")


def _require_same_protocol(a: DetectionResult, b: DetectionResult) -> None:
    if not isinstance(a, DetectionResult) or not isinstance(b, DetectionResult):
        raise InputError(
            f"Two results of deteval.evaluate are needed: got {short_repr(a)} and {short_repr(b)}."
        )
    ours, theirs = a.protocol.to_dict(), b.protocol.to_dict()
    for switch in ours:
        if switch != "name" and ours[switch] != theirs[switch]:
            raise InputError(
                f"A was scored with {switch} {short_repr(ours[switch])}, and B with "
                f"{short_repr(theirs[switch])}. Score both under one protocol.",
                "not-comparable",
            )


def _pair_objects(a: DetectionResult, b: DetectionResult, images: Images) -> OffsetArray:
    """For each row of A's ground truth, the row of the same object in B's."""
    classes = Classes.of([*a.matches.truth.classes.ids, *b.matches.truth.classes.ids])

    def described(result: DetectionResult) -> FloatArray:
        truth = result.matches.truth
        image = images.positions(truth.images.ids)[truth.image]
        label = classes.positions(truth.classes.ids)[truth.label]
        boxes = truth.boxes.T[::-1]  # sorted by corner before size, which rounding disturbs more
        return np.vstack([boxes, result.matches.counted[0], truth.crowd, label, image])

    ours, theirs = described(a), described(b)
    if _are_alike(ours, theirs):
        return np.arange(ours.shape[1])
    our_order, their_order = np.lexsort(ours), np.lexsort(theirs)
    if not _are_alike(ours[:, our_order], theirs[:, their_order]):
        raise InputError(
            f"A and B were scored on different ground truth: {pluralize(ours.shape[1], 'object')} "
            f"and {theirs.shape[1]:,}, whose images, classes, boxes or flags are not all the same. "
            "Score both on the same annotations, with the same image ids.",
            "not-comparable",
        )
    return their_order[np.argsort(our_order)]


def _are_alike(ours: FloatArray, theirs: FloatArray) -> bool:
    """Equal, but that the boxes in the first four rows may have been through single precision."""
    slack = 1e-6 * np.abs(ours[:4]).max(initial=0)
    return np.array_equal(ours[4:], theirs[4:]) and np.allclose(ours[:4], theirs[:4], 0, slack)


def _finding_scores(result: DetectionResult, iou: float, min_score: float | None) -> FloatArray:
    """For each object, the score of the detection that found it; NaN if none did."""
    table = result.matches
    scores = np.append(table.detections.score, np.nan)[table.at(iou).found_by]
    return scores if min_score is None else np.where(scores >= min_score, scores, np.nan)


def _only_first(
    truth: GroundTruth, twin: OffsetArray, first: FloatArray, second: FloatArray
) -> ChangedObjects:
    rows = np.flatnonzero(~np.isnan(first) & np.isnan(second))
    rows = rows[np.argsort(-first[rows], kind="stable")]
    return ChangedObjects(truth, rows, twin[rows], first[rows])
