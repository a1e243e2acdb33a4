"""What the results of panoptic and semantic segmentation share."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from deteval._utils.display import Block, Table
from deteval._utils.errors import Finding
from deteval._utils.records import json_fields
from deteval._utils.result import Result
from deteval._utils.text import fraction, pluralize


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SegmentationResult(Result):
    _task: ClassVar[str]

    metrics: dict[str, float]
    n_images: int
    warnings: tuple[Finding, ...]
    notes: tuple[str, ...]

    @abstractmethod
    def per_class(self) -> list[dict[str, Any]]: ...

    @abstractmethod
    def _metric_table(self) -> Table: ...

    def _json(self) -> dict[str, Any]:
        return {
            "task": self._task,
            "images": self.n_images,
            "metrics": json_fields(self.metrics),
            "classes": self.per_class(),
        }

    def _records(self) -> list[dict[str, Any]]:
        return self.per_class()

    def __repr__(self) -> str:
        name, value = next(iter(self.metrics.items()))
        images = pluralize(self.n_images, "image")
        return f"<{type(self).__name__}: {name} {fraction(value)}, {images}>"

    def _blocks(self) -> list[Block]:
        footer = f"{self._task} segmentation: {pluralize(self.n_images, 'image')}"
        return [self._metric_table(), "", footer, *self.notes]


def cell(value: object) -> str:
    """Format a count, a fraction or a name for a table."""
    if value is None or isinstance(value, float):
        return fraction(math.nan if value is None else value)
    return f"{value:,}" if type(value) is int else str(value)
