"""What the results of panoptic and semantic segmentation share."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from deteval._utils.errors import Finding
from deteval._utils.records import json_fields
from deteval._utils.text import fraction, pluralize
from deteval._utils.version import JSON_HEADER


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SegmentationResult(ABC):
    _task: ClassVar[str]

    metrics: dict[str, float]
    n_images: int
    warnings: tuple[Finding, ...]
    notes: tuple[str, ...]

    @abstractmethod
    def per_class(self) -> list[dict[str, Any]]: ...

    @abstractmethod
    def _rows(self) -> list[list[str]]:
        """The table of the metrics, with a header."""

    @abstractmethod
    def _more(self) -> dict[str, Any]:
        """Further keys of the JSON."""

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to JSON types.

        Returns
        -------
        dict
            The keys are listed in docs/segmentation.md. Undefined values are None.
        """
        return {
            **JSON_HEADER,
            "task": self._task,
            "images": self.n_images,
            "metrics": json_fields(self.metrics),
            **self._more(),
            "classes": self.per_class(),
            "warnings": [finding.to_dict() for finding in self.warnings],
            "notes": list(map(str, self.notes)),
        }

    def __repr__(self) -> str:
        name, value = next(iter(self.metrics.items()))
        images = pluralize(self.n_images, "image")
        return f"<{type(self).__name__}: {name} {fraction(value)}, {images}>"

    def __str__(self) -> str:
        from deteval._utils.display import Table, as_lines

        footer = f"{self._task} segmentation: {pluralize(self.n_images, 'image')}"
        return "\n".join(as_lines([Table(self._rows()), "", footer, *self.notes]))


def cell(value: object) -> str:
    """A count, a fraction or a name, for a table."""
    if value is None or isinstance(value, float):
        return fraction(math.nan if value is None else value)
    return f"{value:,}" if type(value) is int else str(value)
