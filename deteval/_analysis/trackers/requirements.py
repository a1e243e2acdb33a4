"""Measures and judges the requirements that name a metric of tracking."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import NormalDist

from deteval._analysis.intervals import Interval, Resampling
from deteval._analysis.requirements.judge import Measurement, judge
from deteval._analysis.requirements.measure import allowing_for_classes, poisson_bound
from deteval._analysis.requirements.requirement import EACH_CLASS, Requirement, nearest_of
from deteval._analysis.requirements.result import Check
from deteval._analysis.trackers.sequences import (
    ERROR_COUNTS,
    LOWER_IS_BETTER,
    SequenceDraws,
    Tracked,
    require_sequence_groups,
)
from deteval._data.names import fold_case
from deteval._utils.errors import InputError, short_repr, suggest

_CAN_BE_NEGATIVE = ("MOTA", "MODA", "sMOTA", "MOTAL")
_UNBOUNDED = ("FP_per_frame", "MOTP_sum")


def judge_tracker(
    requirements: Sequence[Requirement],
    model: Tracked,
    baseline: Tracked | None,
    settings: Resampling,
) -> Check:
    """Judge a tracker. The warnings of the result are only those of the resampling."""
    for requirement in requirements:
        _require_sensible(requirement, model)
    needs_draws = any(
        one.by_bound or (baseline and one.max_drop is not None) for one in requirements
    )
    if needs_draws:
        require_sequence_groups(settings.group_by)
    draws = SequenceDraws([baseline, model] if baseline else [model], settings)
    outcomes = tuple(
        judge(requirement, measured)
        for requirement in requirements
        for measured in _measurements(requirement, model, baseline, draws)
    )
    of_baseline = [note for note in baseline.notes if note not in model.notes] if baseline else []
    notes = [*model.notes, *("Baseline: " + note for note in of_baseline)]
    if not needs_draws:
        return Check(requirements=outcomes, resampling=None, notes=tuple(notes), warnings=())
    return Check(
        requirements=outcomes,
        resampling=draws.settings,
        notes=(*notes, *draws.notes()),
        warnings=draws.findings(),
    )


def _is_fraction(metric: str, model: Tracked) -> bool:
    return not isinstance(model.metrics_of()[metric], int) and metric not in _UNBOUNDED


def _require_sensible(required: Requirement, model: Tracked) -> None:
    name, opening = required.metric, f"Requirement {required.number}: "
    if required.score is not None:
        raise InputError(f"{opening}{name} counts every box of a tracker. Leave out score.")
    if required.slice is not None:
        advice = suggest("Leave it out; {} chooses videos.", "sequences")
        raise InputError(f"{opening}{name} is measured on whole videos, not on a slice. " + advice)
    for key, limit in required.limits.items():
        if limit > 1 and _is_fraction(name, model):
            raise InputError(f"{opening}{key} is {limit:g}, but {name} is a fraction up to 1.")


def _measurements(
    required: Requirement, model: Tracked, baseline: Tracked | None, draws: SequenceDraws
) -> Iterator[Measurement]:
    """Measure one requirement, class by class."""
    names: Sequence[str | None] = [None]
    labelled = [name for name in model.class_names if model.metrics_of(name)["GT_Dets"]]
    if required.label == EACH_CLASS:
        names = labelled
    elif required.label is not None:
        label = str(required.label)
        alike = [name for name in labelled if fold_case(name) == fold_case(label)]
        names = [label] if label in labelled else alike[:1]
        if not names:
            reason = f"No true track has the class {short_repr(label)}. "
            yield Measurement(label, why_undefined=reason + nearest_of(label, labelled))
    for name in names:
        measured = Measurement(
            name,
            model.metrics_of(name)[required.metric],
            lower_is_better=required.metric in LOWER_IS_BETTER,
            why_undefined=draws.why_too_few(name),
        )
        if required.by_bound:
            measured = replace(measured, interval=_bounds(required.metric, measured, model, draws))
        if required.max_drop is not None and baseline:
            measured = _with_change(required.metric, measured, (baseline, model), draws, len(names))
        elif required.max_drop is not None:
            reason = str(suggest("It needs a baseline: pass {}.", "baseline"))
            measured = replace(measured, why_undefined=reason)
        yield measured


def _bounds(metric: str, measured: Measurement, model: Tracked, draws: SequenceDraws) -> Interval:
    name, value, settings = measured.class_name, measured.value, draws.settings
    low, high = settings.interval(value, draws.values(model, metric, name), draws.n_effective(name))
    if math.isnan(low):
        return Interval(low, high)
    if metric in ERROR_COUNTS:  # no resample shows an error that was too rare to be seen
        high = max(high, poisson_bound(value, NormalDist().inv_cdf((1 + settings.confidence) / 2)))
    return Interval(
        low if metric in _CAN_BE_NEGATIVE else max(low, 0),
        min(high, 1) if _is_fraction(metric, model) else high,
    )


def _with_change(
    metric: str,
    measured: Measurement,
    pair: tuple[Tracked, Tracked],
    draws: SequenceDraws,
    n_classes: int,
) -> Measurement:
    """Add the value of the baseline, which is the first of the pair, and the paired interval."""
    name, n_effective = measured.class_name, draws.n_effective(measured.class_name)
    before = pair[0].metrics_of(name)[metric]
    old, new = (draws.values(one, metric, name) for one in pair)
    change = measured.value - before
    interval = draws.settings.interval(change, new - old, n_effective)
    joint = allowing_for_classes(change, interval, draws.settings, n_effective, n_classes)
    return replace(measured, baseline=before, change=interval, joint_change=joint)
