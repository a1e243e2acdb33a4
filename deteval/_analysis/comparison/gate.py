"""The gate's outcome and sentences, and the amount of data that would settle an open question.

Nothing here depends on what was scored.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

from deteval._analysis.comparison.difference import Difference
from deteval._analysis.intervals import Resampling

_POWER = 0.8  # how often the estimated amount of data decides
_MAX_GROWTH = 100  # needing more than this many times the data counts as lying on the limit


class Sample(NamedTuple):
    """The data that an interval rests on."""

    size: int
    unit: str  # a plural, such as "images" or "sequences"
    confidence: float

    @classmethod
    def of(cls, resampling: Resampling, n_images: int) -> Sample:
        """Count whole groups if they were drawn, since more images of the same ones add little."""
        groups = resampling.groups
        if groups is None or groups.by is None or groups.block_length is not None:
            return cls(n_images, "images", resampling.confidence)
        unit = "sequences" if groups.by == "sequence" else "groups"
        return cls(groups.count, unit, resampling.confidence)


@dataclass(frozen=True)
class DataNeeded:
    """About how much data in all would decide whether B loses more than a limit, 4 times in 5."""

    score: str  # the name of the score that is undecided
    unit: str
    if_as_measured: int | None  # None if the measured difference lies on or next to the limit
    if_equal: int | None  # if the models are equally good; None if that is ruled out or no help

    @classmethod
    def of(cls, score: str, change: Difference, max_drop: float, sample: Sample) -> DataNeeded:
        """Estimate it from an interval that holds the limit. Its width falls as 1 / sqrt(size)."""
        low, high = change.gain
        gain = -change.delta if change.lower_is_better else change.delta
        normal = NormalDist()
        allowance = 1 + normal.inv_cdf(_POWER) / normal.inv_cdf((1 + sample.confidence) / 2)

        def size_for(true_gain: float) -> int | None:
            distance = true_gain + max_drop
            reach = allowance * (gain - low if distance > 0 else high - gain)
            if not abs(distance) < reach < abs(distance) * math.sqrt(_MAX_GROWTH):
                return None
            return _rounded_up(sample.size * (reach / distance) ** 2)

        return cls(score, sample.unit, size_for(gain), size_for(0) if low <= 0 <= high else None)

    def describe(self, limit: str) -> str:
        """Return the estimate as sentences. `limit` is the limit in words."""
        as_measured, if_equal, unit = self.if_as_measured, self.if_equal, self.unit
        if as_measured is None:
            text = (
                f"The change in {self.score} lies so near {limit} that no number of {unit} "
                "may decide."
            )
            if if_equal is not None:
                text += f" If the models are equally good, about {if_equal:,} {unit} in all would."
            return text
        other = f", or about {if_equal:,} if the models are equally good" if if_equal else ""
        return (
            f"About {as_measured:,} {unit} in all would decide if the true change in {self.score} "
            f"is as measured{other}. It may also be {limit}, and then no number would."
        )


def _rounded_up(size: float) -> int:
    """Round up to two significant digits."""
    step = 10 ** max(len(str(int(size))) - 2, 0)
    return math.ceil(size / step) * step


def data_needed(
    scores: Mapping[str, Difference], max_drop: float | None, sample: Sample
) -> tuple[DataNeeded, ...]:
    """Estimate for each score with an interval whose gate, or else verdict, is inconclusive."""
    return tuple(
        DataNeeded.of(name, change, max_drop or 0, sample)
        for name, change in scores.items()
        if not math.isnan(change.interval.low)
        and (change.verdict if max_drop is None else change.gate(max_drop)) == "inconclusive"
    )


class Condition(NamedTuple):
    """One thing that the gate requires of B."""

    name: str
    outcome: str  # "pass", "fail" or "inconclusive"
    reason: str  # a clause that says what was found


def drop_condition(name: str, score: str, change: Difference, max_drop: float) -> Condition:
    """Require that B loses at most `max_drop` in the score, whose name in words is `score`."""
    outcome = change.gate(max_drop)
    verb = {"pass": "loses no", "fail": "loses", "inconclusive": "may or may not lose"}[outcome]
    return Condition(name, outcome, f"B {verb} more than {max_drop:g} in {score}")


def gate_outcome(conditions: Iterable[Condition]) -> str | None:
    """Return the worst outcome, or None if there is no condition."""
    outcomes = {condition.outcome for condition in conditions}
    return next((worst for worst in ("fail", "inconclusive", "pass") if worst in outcomes), None)


def gate_sentences(conditions: Sequence[Condition]) -> Iterator[str]:
    """Yield the gate's outcome, with the reasons that led to it."""
    if outcome := gate_outcome(conditions):
        word = {"pass": "passed", "fail": "failed"}.get(outcome, outcome)
        yield f"Gate {word}: {'; '.join(c.reason for c in conditions if c.outcome == outcome)}."
