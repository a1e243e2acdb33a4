"""`deteval.check`, which judges a model against a team's requirements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from deteval._analysis import CONFIDENCE, RESAMPLES, SEED
from deteval._analysis.base import footer_lines
from deteval._analysis.comparable import (
    checked_model,
    joined_images,
    require_score_on_scale,
    shared_hints,
    with_advice,
)
from deteval._analysis.diagnosis.groups import SliceSource
from deteval._analysis.intervals import Resampling
from deteval._analysis.requirements.judge import judge
from deteval._analysis.requirements.measure import measure
from deteval._analysis.requirements.requirement import Requirement, nearest_of, parse_requirements
from deteval._analysis.requirements.result import Check
from deteval._analysis.requirements.statistics import Statistics, require_known_metric
from deteval._analysis.trackers.requirements import judge_tracker
from deteval._analysis.trackers.sequences import Tracked, require_valid_baseline
from deteval._api.analyses import OPTION_IS_SHARED
from deteval._api.result import DetectionResult
from deteval._api.trackers import (
    TRACKING_METRICS,
    evaluate_trackers,
    is_for_trackers_only,
    reusable,
)
from deteval._detection.pipeline import Input, Options, evaluate_several
from deteval._detection.scores import DetectionScores
from deteval._utils import parallel
from deteval._utils.choices import IouType
from deteval._utils.errors import Finding, InputError, emit_warnings, short_repr
from deteval._utils.files import hold_if_pipe
from deteval.protocols import Protocol

_MODEL, _BASELINE = "the model", "the baseline"


def check(
    gt: Input | None,
    dt: Input | DetectionResult | Tracked,
    protocol: str | Protocol | None = None,
    iou_type: IouType | None = None,
    *,
    require: Sequence[Mapping[str, Any]],
    baseline: Input | DetectionResult | Tracked | None = None,
    slices: SliceSource | None = None,
    sequences: str | Sequence[str] | None = None,
    group_by: str | None = None,
    resamples: int = RESAMPLES,
    seed: int = SEED,
    confidence: float = CONFIDENCE,
    **options: Unpack[Options],
) -> Check:
    """Judge a model against requirements. One that cannot be measured is inconclusive.

    Parameters
    ----------
    gt : path, data in memory, or None
        The ground truth, as for `evaluate`. It may be None if the models are results.
    dt : path, data in memory, DetectionResult or TrackingResult
        The model's detections, as `evaluate` takes them, or its result. For a metric of tracking,
        such as HOTA, they are scored by `tracking.evaluate`.
    protocol : str or Protocol, optional
        The rules, as for `evaluate`, for the models that are not results yet.
    iou_type : str, optional
        The geometry that is compared, as for `evaluate`.
    require : list of dict
        The requirements, with the keys of ``[[require]]`` in docs/ci.md: ``metric``, ``class``,
        ``slice``, ``score``, ``min``, ``max``, ``by_bound`` and ``max_drop``.
    baseline : path, data in memory, DetectionResult or TrackingResult, optional
        The model that ``max_drop`` is measured against.
    slices : path, data frame or mapping, optional
        A table of images and their groups, as for `diagnose`.
    sequences : str or sequence of str, optional
        The videos that the metrics of tracking are measured on, as for `tracking.evaluate`.
    group_by : str, optional
        The field of the images that says which are resampled together, or "none". By default,
        the frames of a video are.
    resamples : int, default 1000
        The number of bootstrap resamples, from 2 to 100,000.
    seed : int, default 0
        The seed of the resampling, 0 or more.
    confidence : float, default 0.95
        The level of the two-sided intervals, between 0 and 1.
    **options
        The other keywords of `evaluate`. They apply to each model that is not a result, and
        `accept` to results too.

    Returns
    -------
    Check
        The verdict on each requirement, and the `gate` that they give together.

    Raises
    ------
    InputError
        If there is no requirement or one is malformed, an input cannot be scored or was misread,
        or the two models differ in their ground truth or protocol.

    Examples
    --------
    >>> gt = {"annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 10]}]}
    >>> dt = [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 8], "score": 0.9}]
    >>> check(gt, dt, require=[{"metric": "mmAP", "min": 0.8}])
    <Check: fail, 1 requirement>
    """
    settings, requirements = Resampling(resamples, seed, confidence, group_by), required(require)
    of_detector, of_tracker = by_task(requirements)
    given: list[Any] = [dt] if baseline is None else [dt, baseline]
    if of_detector and of_tracker:
        gt, given = reusable(gt), list(map(reusable, given))
    parts = []
    if of_detector:
        rules = None if of_tracker and is_for_trackers_only(protocol) else protocol
        scoring = rules, iou_type, options
        parts.append(check_detector(of_detector, gt, given, settings, slices, *scoring))
    if of_tracker:
        keywords = {**options, "sequences": sequences}
        parts.append(check_tracker(of_tracker, gt, given, settings, protocol, keywords))
    return Check._joined(parts)


def by_task(requirements: Sequence[Requirement]) -> tuple[list[Requirement], list[Requirement]]:
    """Separate the requirements of a detector from those of a tracker."""
    for one in requirements:
        if one.metric not in TRACKING_METRICS:
            for name in (name for name in TRACKING_METRICS if name.lower() == one.metric.lower()):
                raise InputError(f"Requirement {one.number}: write the metric as {name!r}.")
    return (
        [one for one in requirements if one.metric not in TRACKING_METRICS],
        [one for one in requirements if one.metric in TRACKING_METRICS],
    )


def check_tracker(
    requirements: Sequence[Requirement],
    gt: Input | None,
    given: Sequence[Any],
    settings: Resampling,
    protocol: str | Protocol | None,
    options: Mapping[str, Any],
) -> Check:
    """Judge requirements of tracking. `given` holds the model, and then any baseline."""
    has_drops = any(requirement.max_drop is not None for requirement in requirements)
    given = given if has_drops else given[:1]
    for one in given:
        if isinstance(one, DetectionScores) or (gt is None and not isinstance(one, Tracked)):
            raise InputError(
                f"{requirements[0].metric} is a metric of tracking. Give the ground truth and the "
                "tracks, or a result of deteval.tracking.evaluate."
            )
    trackers = evaluate_trackers(gt, given, protocol, options)
    baseline = trackers[1] if trackers[1:] else None
    if baseline:
        require_valid_baseline(baseline, options.get("accept"))
    checked = judge_tracker(requirements, trackers[0], baseline, settings)
    strict, accept = options.get("strict", False), options.get("accept")
    findings = emit_warnings(checked.warnings, strict=strict, accept=accept)
    return replace(checked, warnings=(*(f for one in trackers for f in one.warnings), *findings))


def check_detector(
    requirements: Sequence[Requirement],
    gt: Input | None,
    given: Sequence[Any],
    settings: Resampling,
    slices: SliceSource | None,
    protocol: str | Protocol | None,
    iou_type: IouType | None,
    options: Options,
) -> Check:
    """Judge requirements of detection. `given` is as for `check_tracker`."""
    if any(isinstance(one, Tracked) for one in given):
        name = requirements[0].metric
        raise InputError(
            f"Requirement {requirements[0].number}: a tracker's result has no metric "
            f"{short_repr(name)}. {nearest_of(name, TRACKING_METRICS)} For the metrics of "
            "detection, give the ground truth and the boxes."
        )
    strict, accept = options.get("strict", False), options.get("accept")
    models = dict(zip((_MODEL, _BASELINE), given, strict=False))
    raw = {name: one for name, one in models.items() if not isinstance(one, DetectionScores)}
    if raw and gt is None:
        raise InputError(f"Scoring {next(iter(raw))} needs the ground truth.")
    scored = evaluate_several(gt, list(raw.values()), protocol, iou_type, **options) if raw else []
    for name, result in zip(raw, scored, strict=True):
        models[name] = with_advice(result, OPTION_IS_SHARED, shared_hints(scored))
    has_drops = any(requirement.max_drop is not None for requirement in requirements)
    results = {
        name: checked_model(result, name, accept, is_gates_baseline=has_drops and name == _BASELINE)
        for name, result in models.items()
    }
    of_input = dict.fromkeys(finding for name in raw for finding in results[name].warnings)
    emit_warnings(of_input, strict=strict, accept=accept)
    with parallel.using(options.get("threads")):
        checked, findings = _judge_all(requirements, results, hold_if_pipe(slices), settings)
    emit_warnings(findings, strict=strict, accept=accept)
    return checked


def required(tables: Any) -> tuple[Requirement, ...]:
    """Parse the requirements. A gate without any would let everything pass, so it is refused."""
    if not (requirements := parse_requirements(() if tables is None else tables)):
        raise InputError(
            "There are no requirements to check. State each in a table [[require]] of "
            'deteval.toml, with such keys as metric = "mmAP" and min = 0.4: see docs/ci.md.'
        )
    return requirements


def _judge_all(
    requirements: Sequence[Requirement],
    results: Mapping[str, DetectionScores],
    slices: SliceSource | None,
    settings: Resampling,
) -> tuple[Check, list[Finding]]:
    """Measure and judge. Returns the verdicts, and the warnings that arose in measuring."""
    result = results[_MODEL]
    for requirement in requirements:
        try:
            require_known_metric(requirement, result, TRACKING_METRICS)
            for name, one in results.items():
                is_used = name == _MODEL or requirement.max_drop is not None
                if is_used and requirement.score is not None:
                    require_score_on_scale(requirement.score, one, name)
        except InputError as error:
            raise InputError(f"Requirement {requirement.number}: {error}") from None
    images = joined_images(dict(reversed(list(results.items()))))  # the baseline is A
    sides = {name: Statistics(one, images, slices) for name, one in results.items()}
    model = sides[_MODEL]
    measured, plans = measure(requirements, model, sides.get(_BASELINE), images, settings)
    n_images = len(set(result.matches.truth.image[result.matches.counted[0]].tolist()))
    findings = [*model.findings, *(one for plan in plans for one in plan.findings(n_images))]
    notes = list(footer_lines(result))
    if any(requirement.score is not None for requirement in requirements):
        notes += [str(note) for note in model.deployed.notes if note not in result.notes]
    if _BASELINE in results:
        notes += ["Baseline: " + one for one in results[_BASELINE].notes if one not in result.notes]
        if all(requirement.max_drop is None for requirement in requirements):
            notes.append("The baseline was not used, as no requirement has max_drop.")
    warnings = [*(finding for one in results.values() for finding in one.warnings), *findings]
    checked = Check(
        requirements=tuple(judge(*pair) for pair in measured),
        resampling=plans[-1] if plans else None,
        notes=tuple(notes),
        warnings=tuple(dict.fromkeys(warnings)),
    )
    return checked, list(dict.fromkeys(findings))
