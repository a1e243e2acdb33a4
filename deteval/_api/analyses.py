"""`leaderboard` and `explain`, the two analyses that take files and score them first."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, Unpack

from deteval._analysis import CONFIDENCE, RESAMPLES, SEED
from deteval._analysis.comparable import checked_model, shared_hints, with_advice
from deteval._analysis.comparison.leaderboard import Leaderboard, rank_models
from deteval._analysis.explanation import Explanation, explain_scores
from deteval._analysis.intervals import Resampling
from deteval._api.evaluate import evaluate
from deteval._api.result import DetectionResult
from deteval._detection.checks.ground_truth import check_negative_labels
from deteval._detection.matching.table import MatchTable
from deteval._detection.pipeline import Input, Options, evaluate_quietly, evaluate_several
from deteval._detection.scores import DetectionScores
from deteval._io.inference import hold_pipes
from deteval._utils import parallel
from deteval._utils.choices import IouType, ProtocolName
from deteval._utils.errors import InputError, emit_warnings, enforce, short_repr
from deteval.protocols import Protocol, resolve_protocol

OPTION_IS_SHARED = (
    " Here that option would apply to every model: pass it to deteval.evaluate for this model "
    "alone, and give the result."
)


def leaderboard(
    gt: Input | None,
    models: Mapping[str, Input | DetectionResult],
    protocol: str | Protocol | None = None,
    iou_type: IouType | None = None,
    *,
    resamples: int = RESAMPLES,
    seed: int = SEED,
    confidence: float = CONFIDENCE,
    group_by: str | None = None,
    **options: Unpack[Options],
) -> Leaderboard:
    """Rank models on the same resamples of the images.

    A model is "worse" only if it falls behind another by more than chance explains, allowing for
    the number of models. The truly best one thus stays in the top group with that `confidence`.

    Parameters
    ----------
    gt : path, data in memory, or None
        The ground truth, as for `evaluate`. It may be None if every model is a result.
    models : mapping
        Two or more, by name: detections as `evaluate` takes them, or its results.
    protocol : str or Protocol, optional
        The rules, as for `evaluate`, for the models that are not results yet.
    iou_type : str, optional
        The geometry that is compared, as for `evaluate`.
    resamples : int, default 1000
        The number of bootstrap resamples of the images, from 2 to 100,000.
    seed : int, default 0
        The seed of the resampling, 0 or more.
    confidence : float, default 0.95
        The level of the intervals and of the top group, between 0 and 1.
    group_by : str, optional
        The field of the images whose groups are kept together, such as a patient, or "none". By
        default their sequences, if they have any; a few are divided into blocks of frames.
    **options
        The other keywords of `evaluate`. They apply to every model that is not a result, and
        `accept` to results too.

    Returns
    -------
    Leaderboard
        The models from the best down, with intervals and verdicts.

    Raises
    ------
    InputError
        If an input cannot be scored, a score is known to be wrong, or results differ in their
        ground truth or protocol.
    """
    settings = Resampling(resamples, seed, confidence, group_by)
    if not isinstance(models, Mapping) or len(models) < 2:
        raise InputError(f"models must map two names or more to models: got {short_repr(models)}.")
    raw = {name: dt for name, dt in models.items() if not isinstance(dt, DetectionScores)}
    if raw and gt is None:
        raise InputError(f"The model {short_repr(next(iter(raw)))} needs the ground truth.")
    by_name: dict[str, Any] = dict(models)
    scored = evaluate_several(gt, list(raw.values()), protocol, iou_type, **options) if raw else []
    shared = shared_hints(scored)
    for name, result in zip(raw, scored, strict=True):
        by_name[name] = with_advice(DetectionResult._of(result), OPTION_IS_SHARED, shared)
    strict, accept = options.get("strict", False), options.get("accept")
    results: dict[str, DetectionScores] = {
        str(name): checked_model(result, f"model {short_repr(name)}", accept)
        for name, result in by_name.items()
    }
    new = dict.fromkeys(finding for name in raw for finding in results[str(name)].warnings)
    emit_warnings(new, strict=strict, accept=accept)
    with parallel.using(options.get("threads")):
        return rank_models(results, settings, strict, accept)


def explain(
    gt: Input,
    dt: Input,
    protocol: ProtocolName | str | Protocol | None = None,
    iou_type: IouType | None = None,
    *,
    against: ProtocolName | str | Protocol | None = None,
    **options: Unpack[Options],
) -> Explanation:
    """Evaluate under every protocol that applies, and show which rules make the difference.

    Parameters
    ----------
    gt, dt : path or data
        The ground truth and the detections, as for `deteval.evaluate`.
    protocol : str or Protocol, optional
        The protocol to start from. By default, the one that `deteval.evaluate` takes.
    iou_type : {"bbox", "segm", "keypoints", "obb", "box3d", "boundary"}, optional
        The geometry that is compared. By default each protocol's own.
    against : str or Protocol, optional
        If given, one group of rules at a time is changed from `protocol` to this one, and the
        effect of each on mAP@0.5 is reported.
    **options
        The other keywords of `deteval.evaluate`. Changes to the rules (`iou`, `max_dets`,
        `area_ranges` and `rules`) apply to `protocol` alone.

    Returns
    -------
    Explanation
        The score under each protocol, and the steps from `protocol` to `against`.
    """
    sigmas = options.get("sigmas")
    for named in (protocol, against):
        resolve_protocol(named).refuse_benchmark("Explaining a score rule by rule")
    # A stream is kept as a list, because each geometry reads the inputs again.
    gt, dt = (list(side) if isinstance(side, Iterator) else side for side in hold_pipes(gt, dt))
    result = evaluate(gt, dt, protocol, iou_type, **options)
    first = result.protocol
    if protocol is None and first.geometry.shape_type:  # the detections may hold nothing else
        iou_type = first.iou_type
    target = None if against is None else resolve_protocol(against, iou_type, sigmas=sigmas)
    truth, accept = result.matches.truth, options.get("accept")
    if target is not None:
        enforce(check_negative_labels(truth, target), accept)

    @cache
    def read_as(geometry: IouType) -> MatchTable:
        if geometry == first.iou_type:
            return result.matches
        other = evaluate_quietly(gt, dt, first, geometry, **options)
        enforce(other.warnings, accept)
        return other.matches

    with parallel.using(options.get("threads")):
        return explain_scores(result, target, iou_type, read_as)
