"""Diagnose a result: the types of error, what each costs, and where they occur."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from deteval._analysis.audit.suspects import label_errors_of
from deteval._analysis.diagnosis import advice
from deteval._analysis.diagnosis.error_types import (
    checked_background_iou,
    error_types,
    find_errors,
    nearest_objects,
)
from deteval._analysis.diagnosis.groups import SliceSource, groups_of
from deteval._analysis.diagnosis.measures import (
    MAX_BINS,
    Calibration,
    confusion_of,
    log_average_miss_rate,
    optimal_lrp,
)
from deteval._analysis.diagnosis.result import Diagnosis
from deteval._analysis.diagnosis.slices import score_slices
from deteval._analysis.operating_points import (
    Candidates,
    Counts,
    Goal,
    best_score,
    checked_goal,
    checked_score,
    counts_by_image,
    printed_thresholds,
)
from deteval._analysis.ranked_matches import MatchesAtIou
from deteval._detection.scores import DetectionScores, as_deployed
from deteval._utils.errors import Accept, InputError, emit_warnings
from deteval._utils.params import check_count, check_number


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
        The lowest score of a detection that is reported as a likely label error. By default, every
        missing label and wrong class that `deteval.audit` finds likely is reported.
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
    confident = None if confident is None else check_number(confident, "confident")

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
    by_class = Counts.of(kept.counts_at(np.full(len(result.classes), score)), goal.beta)
    best = Candidates.of(kept, goal).choose()
    hidden = advice.hidden_classes(
        by_class,
        printed_thresholds(best, scores, deployed.label),
        Counts.of(kept.counts_at(best), goal.beta),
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
        by_class=by_class,
        by_image=by_image,
        confusion=confusion_of(deployed, nearest[1], result.classes, score),
        kept_calibration=kept_calibration,
        label_errors=label_errors_of(deployed, uncapped, confident),
        slices=score_slices(result, matched, deployed, groups, by_image, score),
        warnings=tuple(findings),
        _kept=advice.AtScore(
            score,
            types[0][(scores >= score) & deployed.matches.false_positive],
            types[1][deployed.table.counted[0] & ~(deployed.object_scores >= score)],
        ),
        _steps=advice.FirstSteps.of(errors, scores, score, hidden),
    )
