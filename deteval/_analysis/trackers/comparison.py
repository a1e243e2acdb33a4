"""Compares two trackers, with paired intervals over their sequences."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from deteval._analysis.comparison import markdown
from deteval._analysis.comparison.difference import Difference, clearly_negative
from deteval._analysis.comparison.gate import (
    Condition,
    DataNeeded,
    Sample,
    data_needed,
    drop_condition,
    gate_outcome,
    gate_sentences,
)
from deteval._analysis.comparison.result import Quote, difference_cells, verdict_flag
from deteval._analysis.intervals import Interval, Resampling
from deteval._analysis.short_paths import shortest_endings
from deteval._analysis.trackers.sequences import (
    ERROR_COUNTS,
    LOWER_IS_BETTER,
    SequenceDraws,
    Tracked,
    require_sequence_groups,
    require_valid_baseline,
)
from deteval._utils.display import Block, Table
from deteval._utils.errors import Accept, Finding, InputError, emit_warnings, short_repr
from deteval._utils.result import Result
from deteval._utils.text import span

HEADLINE = "HOTA"
_METRICS = (HEADLINE, "DetA", "AssA", "MOTA", "IDF1", "IDSW")
_OPENINGS = {
    "better": "B is better than A",
    "worse": "B is worse than A",
    "equal": "B and A score the same",
    "inconclusive": "These sequences do not show that either tracker is better",
}


def compare_trackers(
    a: object,
    b: object,
    settings: Resampling,
    max_drop: float | None,
    *,
    strict: bool,
    accept: Accept,
) -> TrackerComparison:
    """Compare two results of `deteval.tracking.evaluate`, as `deteval.compare` describes."""
    if not isinstance(a, Tracked) or not isinstance(b, Tracked):
        raise InputError(
            "A tracker is compared with another result of deteval.tracking.evaluate: "
            f"got {short_repr(a)} and {short_repr(b)}.",
            "not-comparable",
        )
    require_sequence_groups(settings.group_by)
    draws = SequenceDraws([a, b], settings)
    if max_drop is not None:
        require_valid_baseline(a, accept)
    findings = emit_warnings(draws.findings(), strict=strict, accept=accept)
    names = [name for name in a.class_names if a.metrics_of(name)["GT_Dets"]]
    names = names if len(names) > 1 else []  # the headline is that of a single class
    classes = {name: _difference(draws, a, b, HEADLINE, name) for name in names}
    return TrackerComparison(
        a=a,
        b=b,
        metrics={metric: _difference(draws, a, b, metric, None) for metric in _METRICS},
        classes=classes,
        max_drop=None if max_drop is None else float(max_drop),
        resampling=draws.settings,
        notes=(
            *(note if note in b.notes else "A: " + note for note in a.notes),
            *("B: " + note for note in b.notes if note not in a.notes),
            *draws.notes(),
        ),
        warnings=tuple(dict.fromkeys((*a.warnings, *b.warnings, *findings))),
        _halved=() if max_drop is None else _clearly_halved(draws, a, b, classes),
    )


def _difference(
    draws: SequenceDraws, a: Tracked, b: Tracked, metric: str, class_name: str | None
) -> Difference:
    old, new = (one.metrics_of(class_name)[metric] for one in (a, b))
    changes = draws.values(b, metric, class_name) - draws.values(a, metric, class_name)
    interval = draws.settings.interval(new - old, changes, draws.n_effective(class_name))
    return Difference(old, new, interval, metric in LOWER_IS_BETTER)


def _clearly_halved(
    draws: SequenceDraws, a: Tracked, b: Tracked, classes: Mapping[str, Difference]
) -> tuple[str, ...]:
    """Name the classes that have lost over half of their HOTA beyond doubt."""
    if not classes:
        return ()
    margins = [draws.values(b, HEADLINE, c) - draws.values(a, HEADLINE, c) / 2 for c in classes]
    is_halved = clearly_negative(
        np.array([change.b - change.a / 2 for change in classes.values()]),
        np.transpose(margins),
        np.array([np.count_nonzero(draws.objects_by_video(name)) for name in classes], float),
        np.array([draws.n_effective(name) for name in classes]),
        draws.settings,
    )
    return tuple(name for name, flag in zip(classes, is_halved, strict=True) if flag)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrackerComparison(Result):
    """Tracker B compared with tracker A, as `deteval.compare` returns it.

    Attributes
    ----------
    a, b : TrackingResult
        The baseline and the candidate.
    metrics : dict of str to Difference
        HOTA, DetA, AssA, MOTA, IDF1 and IDSW, each with `a`, `b`, `delta`, `interval`, `verdict`.
    classes : dict of str to Difference
        The HOTA of each class that has objects, if there are several.
    max_drop : float or None
        The loss of HOTA that `gate` tolerates.
    resampling : Resampling
        The `resamples`, `seed` and `confidence` that were used.
    notes, warnings : tuple
        Those of both results, and of the resampling.
    """

    a: Tracked
    b: Tracked
    metrics: dict[str, Difference]
    classes: dict[str, Difference]
    max_drop: float | None
    resampling: Resampling
    notes: tuple[str, ...]
    warnings: tuple[Finding, ...]
    _halved: tuple[str, ...]

    @property
    def headline(self) -> Difference:
        """The HOTA of both trackers, which `delta`, `interval` and `verdict` follow."""
        return self.metrics[HEADLINE]

    @property
    def delta(self) -> float:
        """The HOTA of B minus that of A."""
        return self.headline.delta

    @property
    def interval(self) -> Interval:
        """The interval of `delta`; NaN at both ends if the sequences are too few."""
        return self.headline.interval

    @property
    def verdict(self) -> str:
        """Whether B is "better", "worse", "equal" or "inconclusive" in HOTA."""
        return self.headline.verdict

    @property
    def gate(self) -> str | None:
        """Whether B may replace A: "pass", "fail", "inconclusive", or None without `max_drop`."""
        return gate_outcome(self._conditions())

    @property
    def needed(self) -> tuple[DataNeeded, ...]:
        """How many sequences would decide an inconclusive gate or, without a gate, the verdict."""
        scores = {} if self.gate == "fail" else {HEADLINE: self.headline}
        return data_needed(scores, self.max_drop, Sample.of(self.resampling, 0))

    @property
    def conclusion(self) -> str:
        """The verdict as a sentence."""
        change = f"{HEADLINE} changes by {self.delta:+.4f}"
        if self.resampling.has_too_few_groups:
            return f"{change}, but {self.resampling.units} cannot tell that from chance."
        interval = f"{self.resampling.level} interval {span(self.interval, '+.4f')}"
        return f"{_OPENINGS[self.verdict]}: {change} ({interval})."

    def __repr__(self) -> str:
        outcome = self.verdict + (f", gate: {self.gate}" if self.gate else "")
        interval = span(self.interval, "+.4f")
        return f"<TrackerComparison: {HEADLINE} {self.delta:+.4f} ({interval}), {outcome}>"

    def _conditions(self, quote: Quote = str) -> list[Condition]:
        if self.max_drop is None:
            return []
        headline = drop_condition("headline", HEADLINE, self.headline, self.max_drop)
        if not self.classes:
            return [headline]
        lost = [name for name, one in self.classes.items() if one.b == 0 < one.a]
        outcome, reason = "pass", "no class clearly loses half of its HOTA"
        if self._halved:
            named = ", ".join(map(quote, self._halved))
            outcome, reason = "fail", f"B loses over half of the HOTA of {named}"
        elif lost:
            named = ", ".join(map(quote, lost))
            outcome, reason = "inconclusive", f"B never finds {named}, but few sequences show it"
        return [headline, Condition("classes", outcome, reason)]

    def _json(self) -> dict[str, Any]:
        headline = self.headline.to_dict()
        return {
            **{key: headline[key] for key in ("delta", "interval", "verdict")},
            "max_drop": self.max_drop,
            "gate": self.gate,
            "conditions": [condition._asdict() for condition in self._conditions()],
            "needed": list(map(asdict, self.needed)),
            **self.resampling.to_dict(),
            "protocol": self.a.protocol,
            "headline": {"name": HEADLINE, "lower_is_better": False, **headline},
            "metrics": {name: one.to_dict() for name, one in self.metrics.items()},
            "classes": [{"name": name, **one.to_dict()} for name, one in self.classes.items()],
        }

    def _records(self) -> list[dict[str, Any]]:
        return [{"metric": name, **one.to_dict()} for name, one in self.metrics.items()]

    def _opening(self, quote: Quote = str) -> list[str]:
        return [self.conclusion, *gate_sentences(self._conditions(quote))]

    def _advice(self) -> list[str]:
        limit = f"the limit of -{self.max_drop:g}" if self.max_drop else "0"
        return [needed.describe(limit) for needed in self.needed]

    def _tables(self) -> Iterator[list[list[str]]]:
        headings = ["A", "B", "B - A", f"{self.resampling.level} interval", ""]
        yield [["metric", *headings], *(_row(*pair) for pair in self.metrics.items())]
        if self.classes:
            rows = (
                [name, *difference_cells(one), verdict_flag(one)]
                for name, one in self.classes.items()
            )
            yield [[f"{HEADLINE} by class", *headings], *rows]

    def _method(self) -> str:
        settings = self.resampling
        return f"{settings.resamples:,} paired resamples of {settings.units}, seed {settings.seed}"

    def _blocks(self, models: Sequence[str] = ()) -> Iterator[Block]:
        """`models` are lines that say which files A and B are."""
        yield from (*self._opening(), *self._advice())
        for rows in self._tables():
            yield from ("", Table(rows, (0, 5)))
        yield from ("", *models, self._method(), *self.notes)

    def _markdown(self, paths: Sequence[str], shorten: Callable[[str], str]) -> Iterator[str]:
        """Yield the paragraphs of a comment for a pull request."""
        yield from (f"**{sentence}**" for sentence in self._opening(markdown._code))
        yield from self._advice()
        yield from (markdown._table(rows, (0, 5), quoted=(0,)) for rows in self._tables())
        yield from markdown._warnings(self.warnings, shorten)
        yield from (markdown._code(shorten(note)) for note in self.notes)
        a, b = map(markdown._code, shortest_endings(paths))
        yield f"A: {a}. B: {b}. {self._method()}."


def _row(metric: str, change: Difference) -> list[str]:
    if metric not in ERROR_COUNTS:
        return [metric, *difference_cells(change), verdict_flag(change)]
    counts = f"{change.a:,.0f}", f"{change.b:,.0f}", f"{change.delta:+,.0f}"
    return [metric, *counts, span(change.interval, "+,.1f"), verdict_flag(change)]
