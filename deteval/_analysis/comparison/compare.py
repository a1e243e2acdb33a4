"""Compare two models: differences, paired intervals, and the objects that only one finds."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real

import numpy as np

from deteval._analysis import CONFIDENCE, RESAMPLES, SEED
from deteval._analysis.comparable import (
    checked_model,
    pair_objects,
    require_same_headline,
    require_same_protocol,
)
from deteval._analysis.comparison.result import (
    ChangedObjects,
    ClassDifference,
    Comparison,
    Difference,
)
from deteval._analysis.intervals import (
    Resampler,
    Resampling,
    scored_classes,
)
from deteval._analysis.operating_points import checked_score
from deteval._analysis.ranked_matches import take_or_nan
from deteval._data import GroundTruth, Images
from deteval._data.regions import region_flags
from deteval._detection.matching.selection import labels_of
from deteval._detection.scores import DetectionScores
from deteval._utils import parallel
from deteval._utils.arrays import FloatArray, OffsetArray
from deteval._utils.errors import Accept, InputError, emit_warnings, short_repr


def compare(
    a: DetectionScores,
    b: DetectionScores,
    *,
    resamples: int = RESAMPLES,
    seed: int = SEED,
    confidence: float = CONFIDENCE,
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
    gained = _found_only_by_first(truth, rows_of_b, by_b, by_a)
    lost = _found_only_by_first(truth, rows_of_b, by_a, by_b)

    require_same_headline(a, b)
    class_ids = scored_classes(a)
    with parallel.using(threads):
        old, new = parallel.map_all(lambda result: Resampler(result, images, class_ids), [a, b])
        findings = settings.findings(old.n_images_with_objects)
        emit_warnings(findings, strict=strict, accept=accept)
        draws = settings.draw(lambda n: new.statistics(n) - old.statistics(n), len(images))
    intervals = settings.intervals(new.estimates - old.estimates, draws, old.has_interval)
    estimates = old.estimates.tolist(), new.estimates.tolist()
    headline, mmap, map50, *by_class = map(Difference, *estimates, intervals)
    label, ids, names = labels_of(truth, a.protocol), a.classes.ids, a.classes.names
    n_found = np.bincount(label[gained.rows], minlength=len(ids)).tolist()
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
        headline=replace(headline, lower_is_better=a.headline.lower_is_better),
        classes=classes,
        newly_found=gained,
        newly_lost=lost,
        iou=float(iou),
        min_score=None if score is None else float(score),
        max_drop=None if max_drop is None else float(max_drop),
        resampling=settings,
        warnings=tuple(dict.fromkeys((*a.warnings, *b.warnings, *findings))),
    )


def check_limits(max_drop: object, min_score: float | None) -> None:
    if max_drop is not None and not (isinstance(max_drop, Real) and 0 <= float(max_drop) < 1):
        raise InputError(
            "max_drop must be a fraction, at least 0 and below 1, such as 0.01 for one point of "
            f"mmAP: got {short_repr(max_drop)}."
        )
    if min_score is not None:
        checked_score(min_score)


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
