"""Measures what the requirements name, for a detector and its baseline, on shared resamples."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from deteval._analysis.comparison.rare_classes import with_rare_classes
from deteval._analysis.intervals import MIN_IMAGES_OF_CLASS, Interval, Resampling
from deteval._analysis.operating_points import lower_bound
from deteval._analysis.requirements.judge import Measurement
from deteval._analysis.requirements.requirement import Requirement
from deteval._analysis.requirements.statistics import (
    PER_IMAGE,
    Statistic,
    Statistics,
    Unmeasurable,
)
from deteval._analysis.requirements.terms import Draws
from deteval._data import Images
from deteval._utils.errors import suggest
from deteval._utils.text import pluralize


@dataclass(eq=False)
class _Row:
    """One requirement for one class, while it is being measured."""

    requirement: Requirement
    measurement: Measurement
    model: Statistic | None = None
    baseline: Statistic | None = None
    n_classes: int = 1  # that the requirement tests at once

    def statistics(self, is_paired: bool) -> list[Statistic]:
        """Return what the paired interval, or the model's own, needs. It is empty if unwanted."""
        if is_paired:
            return [self.model, self.baseline] if self.model and self.baseline else []
        return [self.model] if self.model and self.requirement.by_bound else []


def measure(
    requirements: Sequence[Requirement],
    model: Statistics,
    baseline: Statistics | None,
    images: Images,
    settings: Resampling,
) -> tuple[list[tuple[Requirement, Measurement]], list[Resampling]]:
    """Return a measurement for each requirement and class, and the resamplings that were used."""
    rows = [row for required in requirements for row in _rows(required, model, baseline)]
    # Errors that both models make cancel in a change, so its blocks of frames may be shorter.
    plans = {
        is_paired: settings.over([one.result for one in sides if one], images)
        for is_paired, sides in ((False, [model]), (True, [baseline, model]))
        if any(row.statistics(is_paired) for row in rows)
    }
    divisions = {is_paired: _division(plan) for is_paired, plan in plans.items()}
    for division in dict.fromkeys(divisions.values()):
        alike = {key: plan for key, plan in plans.items() if divisions[key] == division}
        _add_intervals(rows, alike, len(images))
    return [(row.requirement, row.measurement) for row in rows], list(plans.values())


def _division(plan: Resampling) -> bytes:
    """Return a key that is equal for resamplings that make the same draws."""
    return plan.groups.of_image.tobytes() if plan.groups else b""


def _rows(required: Requirement, model: Statistics, baseline: Statistics | None) -> Iterator[_Row]:
    """Measure the values of one requirement, class by class."""
    try:
        class_ids = model.classes(required)
    except Unmeasurable as absent:
        name = None if required.label is None else str(required.label)
        yield _Row(required, Measurement(name, why_undefined=str(absent)))
        return
    classes = model.result.classes
    for class_id in class_ids:
        name = None if class_id is None else classes.names[classes.index[class_id]]
        row, reason = _Row(required, Measurement(name), n_classes=len(class_ids)), ""
        try:
            row.model = model.measure(required, class_id)
            if required.max_drop is not None:
                if baseline is None:
                    raise Unmeasurable(str(suggest("It needs a baseline: pass {}.", "baseline")))
                reason = "For the baseline: "
                row.baseline = baseline.measure(required, class_id)
        except Unmeasurable as absent:
            row.measurement = Measurement(name, why_undefined=reason + str(absent))
        if row.model:
            row.measurement = replace(
                row.measurement,
                value=row.model.value,
                baseline=row.baseline.value if row.baseline else math.nan,
                lower_is_better=row.model.lower_is_better,
            )
        yield row


def _add_intervals(rows: Sequence[_Row], plans: dict[bool, Resampling], n_images: int) -> None:
    """Draw once for all rows that can have an interval, and tell the others why they have none."""
    tasks = []
    for is_paired, plan in plans.items():
        for row in rows:
            if not (statistics := row.statistics(is_paired)):
                continue
            n_effective = float(np.min([_effective_count(one, plan) for one in statistics]))
            if reason := _why_no_interval(statistics, n_effective, plan):
                row.measurement = replace(row.measurement, why_undefined=reason)
            else:
                tasks.append((row, statistics, plan, n_effective))
    if not tasks:
        return
    ratios = (pair for _, statistics, *_ in tasks for one in statistics for pair in one.ratios)
    draws = Draws(ratios, next(iter(plans.values())), n_images)
    for row, (model, *baselines), plan, n_effective in tasks:
        values = draws.mean(model.ratios)
        if not baselines:
            interval = plan.interval(model.value, values, n_effective)
            interval = _with_counting_error(interval, model, row.requirement, plan.confidence)
            row.measurement = replace(row.measurement, interval=interval)
            continue
        change = model.value - baselines[0].value
        interval = plan.interval(change, values - draws.mean(baselines[0].ratios), n_effective)
        if model.rare_parts and baselines[0].rare_parts:
            parts = np.array([baselines[0].rare_parts(plan), model.rare_parts(plan)])
            interval = with_rare_classes(change, interval, parts, plan)
        joint = allowing_for_classes(change, interval, plan, n_effective, row.n_classes)
        row.measurement = replace(row.measurement, change=interval, joint_change=joint)


def _effective_count(statistic: Statistic, plan: Resampling) -> float:
    support = statistic.support
    return plan.effective_count(support.image.repeat(np.ceil(support.values).astype(np.intp)))


def _why_no_interval(statistics: Sequence[Statistic], n_effective: float, plan: Resampling) -> str:
    if not all(one.ratios for one in statistics):
        return "This metric has no interval. Judge its value, with min or max alone."
    if (n_images := min(len(one.support.image) for one in statistics)) < MIN_IMAGES_OF_CLASS:
        count = pluralize(n_images, "image")
        return f"It rests on {count}, and an interval needs {MIN_IMAGES_OF_CLASS}."
    if math.isnan(n_effective):
        return f"Too little is independent for an interval: the images are {plan.units}."
    return ""


def allowing_for_classes(
    estimate: float, interval: Interval, plan: Resampling, n_effective: float, n_tests: int
) -> Interval:
    """Widen an interval so that it holds for this many tests at once (Bonferroni).

    The resamples are too few to read such a far tail from them, so it is taken to be normal.
    """
    levels = [1 - (1 - plan.confidence) / (2 * count) for count in (n_tests, 1)]
    joint, single = (NormalDist().inv_cdf(at) * plan.widening(at, n_effective) for at in levels)
    return Interval(*(estimate + joint / single * (end - estimate) for end in interval))


def poisson_bound(count: float, z: float) -> float:
    """Return the upper bound of a Poisson count, by its score test at the normal quantile `z`."""
    return count + z * z / 2 + z * math.sqrt(count + z * z / 4)


def _with_counting_error(
    interval: Interval, statistic: Statistic, required: Requirement, confidence: float
) -> Interval:
    """Widen an interval for errors too rare to have been seen, which no resample can show.

    Twelve objects that were all found do not prove a recall of 1.
    """
    value, trials, tail = statistic.value, statistic.support.total, (1 - confidence) / 2
    if required.metric in PER_IMAGE:
        high = poisson_bound(value * trials, NormalDist().inv_cdf(1 - tail)) / trials
        return Interval(max(interval.low, 0), max(interval.high, high))
    if required.score is None:  # a mean is no proportion, so only the two extremes are ruled out
        low, high = tail ** (1 / trials), 1 - tail ** (1 / trials)
    else:
        shares = np.array([value, 1 - value])
        low, missed = lower_bound(shares * trials, np.full(2, trials), 1 - tail).tolist()
        high = 1 - missed
    return Interval(min(interval.low, low), max(interval.high, high)).clipped()
