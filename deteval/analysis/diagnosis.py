"""What the errors are, what each kind costs, and where to look."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import FloatArray, json_number
from deteval._utils.params import check_count, check_fraction, check_number
from deteval.aggregate import defined_mean
from deteval.analysis import summary_text
from deteval.analysis.calibration import MAX_BINS, Calibration
from deteval.analysis.confusion import Confusion, LabelErrors, confusion_of, label_errors_of
from deteval.analysis.curve_metrics import OptimalLrp, log_average_miss_rate, optimal_lrp
from deteval.analysis.error_types import NAMES, Errors, find_errors, nearest_objects
from deteval.analysis.image_groups import SliceSource, image_groups
from deteval.analysis.operating_points import Cuts, Kept, json_counts, json_numbers, records
from deteval.analysis.ranked_matches import MatchesAtIou
from deteval.analysis.score_thresholds import printed_thresholds, read_goal
from deteval.analysis.slices import Slice, score_slices
from deteval.errors import InputError
from deteval.findings import Finding, emit_warnings
from deteval.matching.table import Matches
from deteval.result import DetectionResult
from deteval.version import JSON_HEADER

_BACKGROUND_IOU = 0.1


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diagnosis:
    """A result's errors at one IoU threshold; see `docs/diagnose.md`.

    Arrays follow the rows of `result.matches.detections` and `result.matches.truth`, the
    ground truth's images, or `result.classes`.
    """

    result: DetectionResult
    iou: float
    background_iou: float
    matches: Matches
    errors: Errors
    lrp: OptimalLrp
    miss_rate: FloatArray  # (class,): the log-average
    calibration: Calibration | None  # None if scores are no probabilities

    # What remains of the detections that score at least `score`
    score: float
    by_class: Kept
    by_image: Kept
    confusion: Confusion
    kept_calibration: Calibration | None

    label_errors: LabelErrors
    slices: tuple[Slice, ...]
    warnings: tuple[Finding, ...]  # its own; those of the input are in `result`

    @property
    def map(self) -> float:
        """The mAP at `iou`, from which costs are measured."""
        return defined_mean(self.errors.ap)

    @property
    def overall(self) -> Kept:
        """One entry: the counts of all classes, pooled."""
        return self.by_class.total()

    @property
    def log_average_miss_rate(self) -> float:
        return defined_mean(self.miss_rate)

    @cached_property
    def summary(self) -> tuple[str, ...]:
        """A few plain sentences on what to fix first."""
        named = self.result.classes.names
        return (
            *summary_text.on_errors(self.errors, self.iou, named, self.confusion),
            *summary_text.on_threshold(self.overall, self.score, self.kept_calibration),
            *summary_text.on_slices(self.slices),
            *summary_text.on_labels(self.label_errors),
        )

    @cached_property
    def worst_images(self) -> NDArray[np.intp]:
        """The images that have errors at `score`, those with the most first."""
        errors = self.by_image.fp + self.by_image.fn
        return np.lexsort((self.by_image.tp, -errors))[: np.count_nonzero(errors)]

    def per_class(self) -> list[dict[str, Any]]:
        errors, classes = self.errors, self.result.classes
        first = {
            "id": classes.ids,
            "name": classes.names,
            "objects": self.result.n_objects.tolist(),
            "AP_at_iou": json_numbers(errors.ap),
        }
        last = {
            "errors": records(dict(zip(NAMES, errors.class_counts.tolist(), strict=True))),
            "costs": records(dict(zip(NAMES, map(json_numbers, errors.class_costs), strict=True))),
            "lrp": self.lrp.rows(),
            "log_average_miss_rate": json_numbers(self.miss_rate),
        }
        parts = records(first), self.by_class.rows(), records(last)
        return [a | b | c for a, b, c in zip(*parts, strict=True)]

    def worst_image_rows(self, top: int = 20) -> list[dict[str, Any]]:
        worst = self.worst_images[: check_count(top, "top")]
        counts = {name: getattr(self.by_image, name)[worst] for name in ("tp", "fp", "fn")}
        rows = records({name: json_counts(each) for name, each in counts.items()})
        return [self._image(image) | row for image, row in zip(worst, rows, strict=True)]

    def label_error_rows(self, top: int = 20) -> list[dict[str, Any]]:
        truth, detections = self.result.matches.truth, self.result.matches.detections
        names, found = truth.classes.names, self.label_errors
        return [
            {
                "kind": "unlabelled" if other < 0 else "wrong-class",
                **self._image(detections.image[row]),
                "score": float(detections.score[row]),
                "class": names[detections.label[row]],
                "bbox": json_numbers(detections.boxes[row]),
                "labelled": None if other < 0 else names[truth.label[other]],
                "annotation_id": None if other < 0 or truth.ids is None else truth.ids.item(other),
            }
            for row, other in zip(
                found.detection[: check_count(top, "top")], found.object, strict=False
            )
        ]

    def to_dict(self, top: int = 20) -> dict[str, Any]:
        """As JSON's types; `top` limits the worst images and the label errors."""
        costs, labels = self.errors.costs, self.label_errors
        return {
            **JSON_HEADER,
            "protocol": self.result.protocol.to_dict(),
            "summary": list(self.summary),
            "iou": self.iou,
            "background_iou": self.background_iou,
            "mAP_at_iou": json_number(self.map),
            "errors": self.errors.rows(),
            "false_positive_cost": json_number(costs["false_positives"]),
            "false_negative_cost": json_number(costs["false_negatives"]),
            "at_score": {"score": self.score, "beta": self.overall.beta, **self.overall.rows()[0]},
            "confusion": self.confusion.to_dict(),
            "lrp": self.lrp.to_dict(),
            "log_average_miss_rate": json_number(self.log_average_miss_rate),
            "calibration": self.calibration and self.calibration.to_dict(),
            "kept_calibration": self.kept_calibration and self.kept_calibration.to_dict(),
            "worst_images": self.worst_image_rows(top),
            "label_errors": {
                "confident": json_number(labels.confident),
                "count": len(labels),
                "top": self.label_error_rows(top),
            },
            "slices": [each.to_dict() for each in self.slices],
            "classes": self.per_class(),
            "notes": list(self.result.notes),
            "warnings": [each.to_dict() for each in (*self.result.warnings, *self.warnings)],
        }

    def __repr__(self) -> str:
        costs = ", ".join(f"{name} {self.errors.costs[name]:.4f}" for name in NAMES)
        return f"<Diagnosis of mAP@{self.iou:g} {self.map:.4f}: {costs}>"

    def _image(self, image: Any) -> dict[str, Any]:
        images = self.result.matches.truth.images
        return {"image_id": images.ids[image], "file_name": images.file_names[image]}


def diagnose(
    result: DetectionResult,
    *,
    iou: float | None = None,
    score: float | None = None,
    beta: float = 1.0,
    background_iou: float | None = None,
    confident: float | None = None,
    bins: int = 10,
    slice_by: str | Sequence[str] = (),
    slices: SliceSource | None = None,
    strict: bool = False,
) -> Diagnosis:
    """Sort a result's errors into types, price each in AP, and find where they lie.

    Parameters
    ----------
    result : DetectionResult
    iou : float, optional
        By default 0.5 or, if that was not scored, the first threshold that was.
    score : float, optional
        The least score that is kept for precision, recall, the confusion matrix and the worst
        images. By default, that of the best F-beta over all classes.
    beta : float, default 1
    background_iou : float, optional
        A false positive that overlaps no object by more than this is on background. By default
        0.1, or `iou` if that is lower.
    confident : float, optional
        The least score that may dispute a label. By default the median of true positives.
    bins : int, default 10
        For calibration.
    slice_by : str or list of str
        Image fields, or columns of `slices`, that put images into groups.
    slices : path or mapping, optional
        A CSV file with a column of images and columns of groups, or a group for each image.
    strict : bool, default False
        Refuse what would get a warning.

    Examples
    --------
    >>> from deteval import evaluate
    >>> gt = {"annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 10]}]}
    >>> dt = [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 4], "score": 0.9}]
    >>> round(diagnose(evaluate(gt, dt)).errors.costs["localisation"], 4)
    1.0
    """
    goal = read_goal(beta=beta)
    if (bins := check_count(bins, "bins")) > MAX_BINS:
        raise InputError(f"bins must be at most {MAX_BINS:,}: got {bins:,}.")
    judged = MatchesAtIou.of(result, iou)
    floor = _background_iou(background_iou, judged.iou)
    groups, findings = image_groups(judged.table.truth, slices, slice_by)
    emit_warnings(findings, strict=strict)
    verdicts, scores = judged.by_class, judged.table.detections.score
    if score is None:
        best = Cuts.of(judged.pooled, goal).choose()
        (printed,) = printed_thresholds(best, scores, np.zeros_like(judged.label))
        score = float(printed or scores.min(initial=0))
    if not math.isfinite(score := check_number(score, "score")):
        raise InputError(f"score must be a finite number, such as 0.25: got {score}.")
    if confident is None:
        hits = verdicts.score[verdicts.gain > 0]
        confident = float(np.median(hits)) if len(hits) else math.inf

    own, other = nearest_objects(judged, floor)
    errors = find_errors(judged, own, other, floor)
    by_image = _by_image(judged, score, goal.beta)
    probabilities = bool(((scores >= 0) & (scores <= 1)).all())
    calibration, kept_calibration = (
        Calibration.of(each.score, each.gain > 0, bins) if probabilities else None
        for each in (verdicts, verdicts.keep(verdicts.score >= score))
    )
    return Diagnosis(
        result=result,
        iou=round(judged.iou, 12),
        background_iou=floor,
        matches=judged.matches,
        errors=errors,
        lrp=optimal_lrp(judged),
        miss_rate=log_average_miss_rate(verdicts.curves, result.n_images),
        calibration=calibration,
        score=score,
        by_class=Kept.of(verdicts.counts_from(np.full(len(result.classes), score)), goal.beta),
        by_image=by_image,
        confusion=confusion_of(judged, other, result.classes, score),
        kept_calibration=kept_calibration,
        label_errors=label_errors_of(judged, errors, check_number(confident, "confident")),
        slices=score_slices(result, judged, groups, by_image),
        warnings=tuple(findings),
    )


def _background_iou(given: float | None, iou: float) -> float:
    if given is None:
        return min(_BACKGROUND_IOU, iou)
    if not 0 < (floor := check_fraction(given, "background_iou")) <= iou:
        raise InputError(
            f"background_iou must be above 0 and at most the IoU threshold, {iou:g}: got {floor:g}."
        )
    return floor


def _by_image(judged: MatchesAtIou, score: float, beta: float) -> Kept:
    truth, detections = judged.table.truth, judged.table.detections
    found, n_images = judged.found_from(score), len(truth.images)
    false = judged.matches.false_positive & (detections.score >= score)
    tp, fn = (np.bincount(truth.image, judged.weight * each, n_images) for each in (found, ~found))
    fp = np.bincount(detections.image[false], minlength=n_images)
    return Kept.of(np.array([tp, fp, fn], np.float64), beta)
