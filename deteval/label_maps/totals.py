"""Running totals over images, which can be merged, gathered from ranks and pickled."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from deteval._utils import parallel
from deteval._utils.ranks import distributed_ranks, from_all_ranks
from deteval.errors import Finding, InputError, pluralize, short_repr

Item = TypeVar("Item")
_STATE_SCHEMA = 1
_IMAGES_PER_TASK = 8


@dataclass
class Totals:
    """Their size depends on the classes, and not on the images."""

    counts: Counter[Any] = field(default_factory=Counter)
    n_images: int = 0
    findings: dict[str, Finding] = field(default_factory=dict)  # the first of each code

    def add(self, other: Totals) -> None:
        self.counts.update(other.counts)
        self.n_images += other.n_images
        for code, finding in other.findings.items():
            self.warn(code, finding.message, finding.count)

    def warn(self, code: str, message: str, images: int = 1) -> None:
        first = self.findings.get(code, Finding(code, message, 0))
        self.findings[code] = replace(first, count=first.count + images)

    def warnings(self) -> tuple[Finding, ...]:
        return tuple(
            replace(each, message=each.message + f" ({pluralize(each.count, 'such image')}.)")
            for each in self.findings.values()
        )


def total_of(count: Callable[[Item], Totals], images: Sequence[Item]) -> Totals:
    """Count on threads. Only a few images are held at a time."""

    def of_some(span: tuple[int, int]) -> Totals:
        return _sum(map(count, images[slice(*span)]))

    spans = parallel.chunks(len(images), _IMAGES_PER_TASK)
    return _sum(parallel.imap(of_some, spans, "Counting pixels"))


def _sum(parts: Iterable[Totals]) -> Totals:
    whole = Totals()
    for part in parts:
        whole.add(part)
    return whole


class Accumulator:
    """What both evaluators share. `settings` are the constructor's keywords, as builtins."""

    def __init__(self, **settings: Any) -> None:
        self._settings, self._totals = settings, Totals()

    def merge(self, other: Self) -> Self:
        """Add the images of another evaluator to this one.

        Parameters
        ----------
        other : Evaluator
            One with the same settings. It is not changed.

        Returns
        -------
        Evaluator
            This evaluator.
        """
        if type(other) is not type(self) or other._settings != self._settings:
            raise InputError("The evaluators differ. Build both alike.", "protocol-mismatch")
        self._totals = _sum([self._totals, other._totals])
        return self

    def reset(self) -> None:
        """Forget every image, and keep the settings."""
        self._totals = Totals()

    def _gathered(self, gather: bool | None, group: Any) -> tuple[Totals, list[Finding]]:
        if gather or group is not None:
            return _sum(from_all_ranks(self._totals, group)), []
        if gather is None and (ranks := distributed_ranks()) and ranks.get_world_size() > 1:
            message = "Only this rank's images were scored. Pass gather=True on every rank."
            return self._totals, [Finding("one-rank", message)]
        return self._totals, []

    def __getstate__(self) -> dict[str, Any]:
        """Only builtins, so that the classes behind them are free to change."""
        totals = self._totals
        return {
            "schema": _STATE_SCHEMA,
            "settings": self._settings,
            "counts": list(totals.counts.items()),
            "images": totals.n_images,
            "warnings": [(f.code, str(f.message), f.count) for f in totals.findings.values()],
        }

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        if state.get("schema") != _STATE_SCHEMA:
            raise InputError(
                f"This evaluator was stored in format version {short_repr(state.get('schema'))}, "
                f"and this deteval reads version {_STATE_SCHEMA}. Upgrade deteval.",
                "unknown-version",
            )
        type(self).__init__(self, **state["settings"])
        findings = {each[0]: Finding(*each) for each in state["warnings"]}
        self._totals = Totals(Counter(dict(state["counts"])), state["images"], findings)

    def __repr__(self) -> str:
        task = type(self).__module__.split(".")[1]
        return f"<Evaluator {task}: {pluralize(self._totals.n_images, 'image')}>"
