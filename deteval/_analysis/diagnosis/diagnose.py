"""Diagnose a result: the types of error, what each costs, and where they occur."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._analysis.diagnosis import advice as summary_text
from deteval._analysis.diagnosis.calibration import MAX_BINS, Calibration
from deteval._analysis.diagnosis.confusion import (
    Confusion,
    LabelErrors,
    confusion_of,
    label_errors_of,
)
from deteval._analysis.diagnosis.curve_metrics import OptimalLrp, log_average_miss_rate, optimal_lrp
from deteval._analysis.diagnosis.error_types import (
    NAMES,
    Errors,
    checked_background_iou,
    error_types,
    find_errors,
    nearest_objects,
)
from deteval._analysis.diagnosis.groups import SliceSource, groups_of
from deteval._analysis.diagnosis.slices import Slice, score_slices
from deteval._analysis.operating_points import Counts, Goal, counts_by_image, json_counts
from deteval._analysis.ranked_matches import MatchesAtIou
from deteval._analysis.thresholds import best_score, checked_goal, checked_score
from deteval._detection.matching.table import Matches
from deteval._detection.scores import DetectionScores, as_deployed
from deteval._utils.arrays import FloatArray, json_number
from deteval._utils.errors import Accept, Finding, InputError, emit_warnings
from deteval._utils.params import check_count, check_number
from deteval._utils.records import json_list, records
from deteval._utils.version import JSON_HEADER
from deteval.aggregate import defined_mean


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diagnosis:
    """The errors of a result at one IoU threshold, as `deteval.diagnose` returns them.

    Arrays follow the rows of `result.matches.detections` and `result.matches.truth`, the images of
    the ground truth, or `result.classes`. The measures are defined in docs/diagnose.md.

    Attributes
    ----------
    result : DetectionResult
        The result that was diagnosed.
    iou : float
        The IoU threshold of a true positive.
    background_iou : float
        The IoU below which a false positive counts as being on background.
    matches : Matches
        The outcome of each detection and object at `iou`.
    errors : Errors
        The `counts` and `costs` by type of error, the same per class, and each error's type.
        `past_cap` counts the objects that only a detection past the cap finds.
    lrp : OptimalLrp
        The optimal localisation-recall-precision error of each class, with its components.
    miss_rate : ndarray of shape (n_classes,)
        The log-average miss rate of each class.
    calibration : Calibration or None
        The calibration of all true and false positives; None if any score is outside [0, 1].
    score : float
        The score threshold of `by_class`, `by_image`, `confusion` and `kept_calibration`. These
        count the detections past the cap too, unless the cap was chosen.
    by_class, by_image : Counts
        The arrays `tp`, `fp`, `fn`, `precision`, `recall` and `f_beta`, per class and per image.
    confusion : Confusion
        The non-zero cells of the confusion matrix. `matrix()` gives the dense form.
    kept_calibration : Calibration or None
        As `calibration`, for the detections that score at least `score`.
    label_errors : LabelErrors
        The confident detections that suggest a missing or wrong label.
    slices : tuple of Slice
        The metrics of each group of images or objects; empty without `slice_by` or `slices`.
    warnings : tuple of Finding
        The warnings of the diagnosis. Those about the input are in `result`.
    """

    result: DetectionScores
    iou: float
    background_iou: float
    matches: Matches
    errors: Errors
    lrp: OptimalLrp
    miss_rate: FloatArray
    calibration: Calibration | None
    score: float
    by_class: Counts
    by_image: Counts
    confusion: Confusion
    kept_calibration: Calibration | None
    label_errors: LabelErrors
    slices: tuple[Slice, ...]
    warnings: tuple[Finding, ...]
    _kept: summary_text.AtScore

    @property
    def map(self) -> float:
        """The mAP at `iou`, from which costs are measured."""
        return defined_mean(self.errors.ap)

    @property
    def overall(self) -> Counts:
        """The counts of all classes at `score`, pooled into one entry."""
        return self.by_class.total()

    @property
    def log_average_miss_rate(self) -> float:
        """The mean of `miss_rate` over the classes that have objects."""
        return defined_mean(self.miss_rate)

    @cached_property
    def summary(self) -> tuple[str, ...]:
        """A few plain sentences on what to fix first."""
        errors, kept = self.errors, self._kept
        return (
            *summary_text.on_benchmark(self.result),
            *summary_text.on_cap(errors, self.iou),
            *summary_text.on_errors(errors, self.iou, self.confusion, kept),
            *summary_text.on_threshold(self.overall, self.score, self.kept_calibration),
            *summary_text.on_misses(kept),
            *summary_text.on_classes(errors, self.iou, self.by_class, self.result.classes.names),
            *summary_text.on_slices(self.slices),
            *summary_text.on_labels(self.label_errors),
        )

    @cached_property
    def worst_images(self) -> NDArray[np.intp]:
        """The indices of the images with errors at `score`, from the most errors to the fewest."""
        errors = self.by_image.fp + self.by_image.fn
        return np.lexsort((self.by_image.tp, -errors))[: np.count_nonzero(errors)]

    def per_class(self) -> list[dict[str, Any]]:
        """List the measures of each class.

        Returns
        -------
        list of dict
            One record per class: its id, name, objects and AP, the counts and ratios at `score`,
            errors and costs by type, LRP and miss rate. Undefined values are None.
        """
        errors, classes = self.errors, self.result.classes
        columns = {
            "id": classes.ids,
            "name": classes.names,
            "objects": self.result.n_objects,
            "AP_at_iou": errors.ap,
            **self.by_class.columns(),
            "errors": records(dict(zip(NAMES, errors.class_counts, strict=True))),
            "costs": records(dict(zip(NAMES, errors.class_costs, strict=True))),
            "lrp": self.lrp.rows(),
            "log_average_miss_rate": self.miss_rate,
        }
        return records(columns)

    def worst_image_rows(self, top: int = 20) -> list[dict[str, Any]]:
        """List the images with the most false positives and false negatives at `score`.

        Parameters
        ----------
        top : int, default 20
            The maximum number of images, 1 or more.

        Returns
        -------
        list of dict
            "image_id", "file_name", "tp", "fp" and "fn" of each image, worst first.
        """
        worst = self.worst_images[: check_count(top, "top")]
        counts = {name: getattr(self.by_image, name)[worst] for name in ("tp", "fp", "fn")}
        rows = records({name: json_counts(values) for name, values in counts.items()})
        return [self._image(image) | row for image, row in zip(worst, rows, strict=True)]

    def label_error_rows(self, top: int = 20) -> list[dict[str, Any]]:
        """List the confident detections that suggest a missing or wrong label.

        Parameters
        ----------
        top : int, default 20
            The maximum number of detections, 1 or more.

        Returns
        -------
        list of dict
            By descending score: "kind" ("unlabelled" or "wrong-class"), "image_id", "file_name",
            "score", "class" and "bbox" (x, y, width, height). "labelled" and "annotation_id" are
            the class and id of the object in doubt, or None.
        """
        truth, detections = self.result.matches.truth, self.result.matches.detections
        names, rows = truth.classes.names, self.label_errors.detection[: check_count(top, "top")]
        return [
            {
                "kind": "unlabelled" if other < 0 else "wrong-class",
                **self._image(detections.image[row]),
                "score": float(detections.score[row]),
                "class": names[detections.label[row]],
                "bbox": json_list(detections.boxes[row]),
                "labelled": None if other < 0 else names[truth.label[other]],
                "annotation_id": None if other < 0 or truth.ids is None else truth.ids.item(other),
            }
            for row, other in zip(rows, self.label_errors.object, strict=False)
        ]

    def to_dict(self, top: int = 20) -> dict[str, Any]:
        """Convert the diagnosis to JSON types, with None for undefined values.

        Parameters
        ----------
        top : int, default 20
            The maximum number of worst images and of label errors, 1 or more.

        Returns
        -------
        dict
            What ``deteval diagnose`` writes as JSON. The keys are listed in docs/diagnose.md.
        """
        costs, labels = self.errors.costs, self.label_errors
        return {
            **JSON_HEADER,
            "protocol": self.result.protocol.to_dict(),
            "summary": list(self.summary),
            "iou": self.iou,
            "background_iou": self.background_iou,
            "mAP_at_iou": json_number(self.map),
            "errors": self.errors.rows(),
            "past_cap": {
                "count": self.errors.past_cap,
                "cost": json_number(self.errors.past_cap_cost),
            },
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
            "slices": [group.to_dict() for group in self.slices],
            "classes": self.per_class(),
            "notes": list(map(str, self.result.notes)),
            "warnings": [item.to_dict() for item in (*self.result.warnings, *self.warnings)],
        }

    def __repr__(self) -> str:
        costs = ", ".join(f"{name} {self.errors.costs[name]:.4f}" for name in NAMES)
        return f"<Diagnosis of mAP@{self.iou:g} {self.map:.4f}: {costs}>"

    def __str__(self) -> str:
        from deteval._analysis.diagnosis import text as diagnosis
        from deteval._utils import display as blocks

        return "\n".join(blocks.as_lines(diagnosis.overview(self)))

    def _repr_html_(self) -> str:
        from deteval._analysis.diagnosis import text as diagnosis
        from deteval._utils import display as blocks

        return blocks.as_html(diagnosis.overview(self))

    def _image(self, image: Any) -> dict[str, Any]:
        images = self.result.matches.truth.images
        return {"image_id": images.ids[image], "file_name": images.file_names[image]}


def diagnose(
    result: DetectionScores,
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
    accept: Accept = None,
) -> Diagnosis:
    """Sort the errors of a result into types, and find what each costs and where they occur.

    Parameters
    ----------
    result : DetectionResult
        The result of `deteval.evaluate`.
    iou : float, optional
        The IoU threshold of a true positive. By default 0.5 if it was scored, and otherwise the
        first threshold that was. A threshold that was not scored is matched anew.
    score : float, optional
        The score threshold for precision, recall, the confusion matrix and the worst images. By
        default, the one with the best F-beta over all classes.
    beta : float, default 1
        The beta of F-beta: recall has beta squared times the weight of precision.
    background_iou : float, optional
        A false positive that overlaps no object by more than this is on background. By default
        0.1, or `iou` if that is lower.
    confident : float, optional
        The lowest score of a detection that is reported as a likely label error. By default, the
        median score of the true positives.
    bins : int, default 10
        The number of equal score bins for calibration, at most 1,000.
    slice_by : str or list of str, optional
        What to group by: columns of `slices`, fields of the images, attributes of the objects, or
        the objects' "size", "area" or "aspect". ``"a.b"`` names a nested field. Measurements are
        put in bins, and ``"a:10,50"`` sets their edges. By default, every column of `slices`.
    slices : path, data frame or mapping, optional
        A CSV or Parquet file or a data frame, with a column of images and columns of groups. Or a
        mapping from image id or file name to group.
    strict : bool, default False
        Raise an `InputError` instead of issuing a warning.
    accept : list of str, optional
        The codes of warnings that `strict` lets pass.

    Returns
    -------
    Diagnosis
        The error types and costs, confusion matrix, calibration, slices and other measures.

    Raises
    ------
    InputError
        If an argument is out of range, or the slices cannot be read.

    Examples
    --------
    >>> from deteval import evaluate
    >>> gt = {"annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 10]}]}
    >>> dt = [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 4], "score": 0.9}]
    >>> round(diagnose(evaluate(gt, dt)).errors.costs["localisation"], 4)
    1.0
    """
    goal = checked_goal(Goal(beta=beta))
    if (bins := check_count(bins, "bins")) > MAX_BINS:
        raise InputError(f"bins must be at most {MAX_BINS:,}: got {bins:,}.")
    matched = MatchesAtIou.of(result, iou)
    background = checked_background_iou(background_iou, matched.iou)
    groups, findings = groups_of(matched.table, slices, slice_by)
    emit_warnings(findings, strict=strict, accept=accept)
    uncapped = as_deployed(result)
    deployed = matched if uncapped is result else MatchesAtIou.of(uncapped, iou)
    ranking, scores = matched.by_class, matched.table.detections.score
    if score is None:
        score = best_score(deployed, goal)
    score = checked_score(score)
    if confident is None:
        tp_scores = ranking.score[ranking.gain > 0]
        confident = float(np.median(tp_scores)) if len(tp_scores) else math.inf

    nearest = nearest_objects(matched, background)
    errors = find_errors(matched, *nearest, background, deployed)
    types = errors.detection_type, errors.object_type
    if deployed is not matched:
        nearest = nearest_objects(deployed, background)
        kind, _, _, object_type = error_types(deployed, *nearest, background)
        types = kind, object_type
    by_image, kept = counts_by_image(deployed, score, goal.beta), deployed.by_class
    are_probabilities = bool(((scores >= 0) & (scores <= 1)).all())
    calibration, kept_calibration = (
        Calibration.of(ranked.score, ranked.gain > 0, bins) if are_probabilities else None
        for ranked in (ranking, kept.keep(kept.score >= score))
    )
    return Diagnosis(
        result=result,
        iou=round(matched.iou, 12),
        background_iou=background,
        matches=matched.matches,
        errors=errors,
        lrp=optimal_lrp(matched),
        miss_rate=log_average_miss_rate(ranking.curves, result.n_images),
        calibration=calibration,
        score=score,
        by_class=Counts.of(kept.counts_at(np.full(len(result.classes), score)), goal.beta),
        by_image=by_image,
        confusion=confusion_of(deployed, nearest[1], result.classes, score),
        kept_calibration=kept_calibration,
        label_errors=label_errors_of(matched, errors, check_number(confident, "confident")),
        slices=score_slices(result, matched, deployed, groups, by_image, score),
        warnings=tuple(findings),
        _kept=summary_text.AtScore(
            score,
            types[0][(scores >= score) & deployed.matches.false_positive],
            types[1][deployed.table.counted[0] & ~(deployed.object_scores >= score)],
        ),
    )
