"""Judges a measurement against a requirement. It knows nothing of how the number was measured."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from deteval._analysis.intervals import Interval
from deteval._analysis.requirements.requirement import Requirement
from deteval._utils.records import json_fields

NO_INTERVAL = Interval(math.nan, math.nan)
_ROUNDING = 1e-12  # a number that equals its limit meets it, however it was summed
_FROM_WORST = ("fail", "inconclusive", "pass")


@dataclass(frozen=True)
class Measurement:
    """What is known about the number of one requirement, for one class or for all."""

    class_name: str | None = None
    value: float = math.nan
    interval: Interval = NO_INTERVAL
    baseline: float = math.nan
    change: Interval = NO_INTERVAL  # of the value minus the baseline's
    # The same, widened for the number of classes that one requirement tests at once.
    joint_change: Interval = NO_INTERVAL
    lower_is_better: bool = False
    why_undefined: str = ""  # explains whichever needed number or interval is NaN


@dataclass(frozen=True)
class Outcome:
    """A requirement with its measurement and its verdict. `reason` explains any but a pass."""

    requirement: Requirement
    measurement: Measurement
    verdict: str
    reason: str

    def to_dict(self) -> dict[str, Any]:
        required, measured = self.requirement, self.measurement
        return {
            "metric": required.metric,
            "class": measured.class_name,
            "slice": required.slice,
            "score": required.score,
            "min": required.min,
            "max": required.max,
            "max_drop": required.max_drop,
            "by_bound": required.by_bound,
            **json_fields({"value": measured.value, "baseline": measured.baseline}),
            "interval": measured.interval.to_list(),
            "change_interval": measured.change.to_list(),
            "verdict": self.verdict,
            "reason": self.reason or None,
        }


def worst_verdict(verdicts: Iterable[str]) -> str:
    """Return the verdict of a gate. Without anything to judge, it is inconclusive."""
    return min(verdicts, key=_FROM_WORST.index, default="inconclusive")


def judge(requirement: Requirement, measured: Measurement) -> Outcome:
    """Judge each limit of the requirement, and keep the worst verdict."""
    judged = [
        _judge_drop(limit, measured)
        if key == "max_drop"
        else _judge_level(limit, measured, key == "min", requirement.by_bound)
        for key, limit in requirement.limits.items()
    ]
    verdict = worst_verdict(verdict for verdict, _ in judged)
    reasons = dict.fromkeys(reason for of_limit, reason in judged if of_limit == verdict)
    return Outcome(requirement, measured, verdict, " ".join(reasons))


def _judge_level(
    limit: float, measured: Measurement, is_floor: bool, by_bound: bool
) -> tuple[str, str]:
    """Judge a floor or a ceiling. A value that meets it, with a bound that does not, is open."""
    sign, side = (1, "below") if is_floor else (-1, "above")
    bound = measured.interval[0 if is_floor else 1] if by_bound else measured.value
    if sign * (limit - measured.value) > _ROUNDING:
        return "fail", f"It is {side} {limit:g}."
    if math.isnan(bound):
        return "inconclusive", measured.why_undefined
    if sign * (limit - bound) > _ROUNDING:
        return "inconclusive", f"Its bound is {side} {limit:g}, so more data is needed."
    return "pass", ""


def _judge_drop(limit: float, measured: Measurement) -> tuple[str, str]:
    """Pass if the whole interval is within the limit, and fail if it is wholly beyond."""
    if math.isnan(measured.change.low):
        return "inconclusive", measured.why_undefined
    sign = 1 if measured.lower_is_better else -1
    drops = [sign * end for end in measured.change]
    if max(drops) <= limit + _ROUNDING:
        return "pass", ""
    if min(sign * end for end in measured.joint_change) > limit + _ROUNDING:
        return "fail", f"It got worse by more than {limit:g}."
    if min(drops) > limit + _ROUNDING:
        return "inconclusive", "It seems worse, but chance could explain that in so many classes."
    return "inconclusive", f"It may have got worse by more than {limit:g}, so more data is needed."
