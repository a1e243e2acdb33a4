"""The counts of some images, which can be added up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from deteval._utils import parallel
from deteval._utils.errors import Finding
from deteval._utils.text import pluralize

Item = TypeVar("Item")
_IMAGES_PER_TASK = 8


@dataclass
class Totals:
    """Counts over some images. Their size grows with the classes, and not with the images."""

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
            replace(
                finding, message=finding.message + f" ({pluralize(finding.count, 'such image')}.)"
            )
            for finding in self.findings.values()
        )

    def to_state(self) -> dict[str, Any]:
        """Convert to builtins that JSON can hold."""
        return {
            "counts": list(self.counts.items()),
            "images": self.n_images,
            "warnings": [(f.code, str(f.message), f.count) for f in self.findings.values()],
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Totals:
        counts = Counter({tuple(key): count for key, count in state["counts"]})
        return cls(counts, state["images"], {row[0]: Finding(*row) for row in state["warnings"]})


def total_of(count: Callable[[Item], Totals], images: Sequence[Item]) -> Totals:
    """Count the images on threads and add them up, holding only a few at a time."""

    def count_span(span: tuple[int, int]) -> Totals:
        return sum_totals(map(count, images[slice(*span)]))

    spans = parallel.chunks(len(images), _IMAGES_PER_TASK)
    return sum_totals(parallel.imap(count_span, spans, "Counting pixels"))


def sum_totals(parts: Iterable[Totals]) -> Totals:
    whole = Totals()
    for part in parts:
        whole.add(part)
    return whole
