"""Compare two models: differences, paired intervals, and the objects that only one finds."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import TypedDict, Unpack, overload

import numpy as np

from deteval._analysis import CONFIDENCE, RESAMPLES, SEED
from deteval._analysis.comparable import (
    checked_model,
    pair_objects,
    require_same_headline,
    require_same_protocol,
    require_score_on_scale,
)
from deteval._analysis.comparison.difference import Difference, clearly_negative
from deteval._analysis.comparison.rare_classes import rare_parts, with_rare_classes
from deteval._analysis.comparison.result import ChangedObjects, ClassDifference, Comparison
from deteval._analysis.comparison.working_point import PairedCounts
from deteval._analysis.intervals import Resampler, Resampling, scored_classes
from deteval._analysis.operating_points import checked_score
from deteval._analysis.ranked_matches import take_or_nan
from deteval._analysis.trackers.comparison import TrackerComparison, compare_trackers
from deteval._analysis.trackers.sequences import Tracked
from deteval._data import GroundTruth, Images
from deteval._data.regions import region_flags
from deteval._detection.matching.selection import labels_of
from deteval._detection.scores import DetectionScores
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, OffsetArray
from deteval._utils.errors import Accept, InputError, emit_warnings, short_repr

_N_OVERALL = 3  # a Resampler gives the headline, mmAP and mAP@0.5 before the classes


class _Keywords(TypedDict, total=False):
    """The keywords of `compare`, for its overloads."""

    resamples: int
    seed: int
    confidence: float
    group_by: str | None
    max_drop: float | None
    iou: float | None
    score: float | None
    strict: bool
    accept: Accept
    threads: int | None


@overload
def compare(a: DetectionScores, b: DetectionScores, **options: Unpack[_Keywords]) -> Comparison: ...
@overload
def compare(a: Tracked, b: Tracked, **options: Unpack[_Keywords]) -> TrackerComparison: ...
def compare(
    a: DetectionScores | Tracked,
    b: DetectionScores | Tracked,
    *,
    resamples: int = RESAMPLES,
    seed: int = SEED,
    confidence: float = CONFIDENCE,
    group_by: str | None = None,
    max_drop: float | None = None,
    iou: float | None = None,
    score: float | None = None,
    strict: bool = False,
    accept: Accept = None,
    threads: int | None = None,
) -> Comparison | TrackerComparison:
    """Compare two results on the same ground truth and protocol, with paired intervals.

    Both models are scored on the same resamples of the images, so difficulty that affects both
    cancels out. Trackers are compared by HOTA, on resamples of whole sequences.

    Parameters
    ----------
    a, b : DetectionResult or TrackingResult
        The results of `deteval.evaluate`, or of `deteval.tracking.evaluate`, for the baseline and
        the candidate. Differences are B - A.
    resamples : int, default 1000
        The number of bootstrap resamples of the images, from 2 to 100,000.
    seed : int, default 0
        The seed of the resampling, 0 or more.
    confidence : float, default 0.95
        The level of the two-sided intervals, between 0 and 1.
    group_by : str, optional
        The field of the images whose groups are kept together, such as a patient, or "none". By
        default their sequences, if they have any; a few are divided into blocks of frames.
    max_drop : float, optional
        The loss of mmAP (or of a benchmark's headline) that `Comparison.gate` tolerates, as a
        fraction: 0.01 is one point. With `score`, it also limits the loss of F1 there. The gate
        fails, too, if a class has clearly lost over half of its AP.
    iou : float, optional
        The IoU threshold at which an object counts as found, for precision, recall, `newly_found`
        and `newly_lost`. It must have been scored. By default 0.5 if it was, or else the lowest.
    score : float, optional
        The score threshold that the models are used at. It changes no AP. By default, precision
        and recall are taken at A's best F1, and any score finds an object.
    strict : bool, default False
        Raise an `InputError` instead of warning of too few images, groups or resamples.
    accept : list of str, optional
        The codes of refusals that are to be warnings instead. With `max_drop`, a sign that the
        boxes, classes or image ids of `a` were misread refuses unless its code is given here.
    threads : int, optional
        The maximum number of threads. It does not affect the intervals.

    Returns
    -------
    Comparison
        The differences in mmAP, mAP@0.5, class AP, precision and recall, and the objects that only
        one model finds. For trackers, the result has HOTA, MOTA and the like in `metrics`
        instead; see docs/video.md.

    Raises
    ------
    InputError
        If the ground truth or the protocol differs, a score is known to be wrong, or a setting is
        out of range.
    """
    settings = Resampling(resamples, seed, confidence, group_by)
    check_limits(max_drop, score)
    if isinstance(a, Tracked) or isinstance(b, Tracked):
        if iou is not None or score is not None:
            raise InputError("iou and score are for detectors. Leave them out for trackers.")
        return compare_trackers(a, b, settings, max_drop, strict=strict, accept=accept)
    require_same_protocol(a, b)
    a = checked_model(a, "model A", accept, is_gates_baseline=max_drop is not None)
    b = checked_model(b, "model B", accept)
    if score is not None and max_drop is not None:
        require_score_on_scale(score, a, "model A")
        require_score_on_scale(score, b, "model B")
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
    settings = settings.over([a, b], images)
    with parallel.using(threads):
        old, new = parallel.map_all(lambda result: Resampler(result, images, class_ids), [a, b])
        findings = settings.findings(old.n_images_with_objects)
        emit_warnings(findings, strict=strict, accept=accept)
        counts = PairedCounts((a, b), images, iou, score)

        def statistics(copies: IndexArray) -> FloatArray:
            parts = old.statistics(copies), new.statistics(copies), counts.totals(copies)
            return np.concatenate(parts)

        draws = settings.draw(statistics, len(images))
    width, n_effective = int(old.has_interval.sum()), old.n_effective(settings)
    of_a, of_b, of_counts = np.split(draws, [width, 2 * width], axis=1)
    delta = new.estimates - old.estimates
    intervals = settings.intervals(delta, of_b - of_a, old.has_interval, n_effective)
    for at, threshold in enumerate([None, None, a.protocol.find_threshold(0.5)]):
        parts = rare_parts([a, b], images, settings, threshold)
        intervals[at] = with_rare_classes(float(delta[at]), intervals[at], parts, settings)
    n_images = _images_by_class(a)[a.classes.positions(class_ids)]

    def clearly_below(share: float) -> BoolArray:
        """Flag the classes whose AP under B is clearly less than this share of that under A."""
        flags, is_judged = np.zeros(len(class_ids), bool), old.has_interval[_N_OVERALL:]
        flags[is_judged] = clearly_negative(
            (new.estimates - share * old.estimates)[_N_OVERALL:][is_judged],
            (of_b - share * of_a)[:, _N_OVERALL:],
            n_images[is_judged],
            n_effective[_N_OVERALL:][is_judged],
            settings,
        )
        return flags

    got_worse = clearly_below(1)
    lost_half = got_worse & clearly_below(0.5)
    estimates = old.estimates.tolist(), new.estimates.tolist()
    headline, mmap, map50, *by_class = map(Difference, *estimates, intervals)
    label, ids, names = labels_of(truth, a.protocol), a.classes.ids, a.classes.names
    n_found = np.bincount(label[gained.rows], minlength=len(ids)).tolist()
    n_lost = np.bincount(label[lost.rows], minlength=len(ids)).tolist()
    judged = zip(by_class, got_worse.tolist(), lost_half.tolist(), strict=True)
    classes = tuple(
        ClassDifference(
            ids[at], names[at], int(a.n_objects[at]), ap, n_found[at], n_lost[at], *flags
        )
        for at, (ap, *flags) in zip(a.classes.positions(class_ids), judged, strict=True)
    )
    return Comparison(
        a=a,
        b=b,
        n_images=len(images),
        mmap=mmap,
        map50=map50,
        headline=replace(headline, lower_is_better=a.headline.lower_is_better),
        classes=classes,
        at_score=counts.working_point(
            of_counts if old.has_interval[0] else of_counts[:0], settings
        ),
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
            f"mmAP or HOTA: got {short_repr(max_drop)}."
        )
    if min_score is not None:
        checked_score(min_score)


def _images_by_class(result: DetectionScores) -> FloatArray:
    """Count the images on which each class has objects."""
    truth, counted = result.matches.truth, result.matches.counted[0]
    label = labels_of(truth, result.protocol)[counted].astype(np.int64)
    cells = np.unique(label * len(truth.images) + truth.image[counted])
    return np.bincount(cells // len(truth.images), minlength=len(result.classes)).astype(float)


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
