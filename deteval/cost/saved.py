"""Figures from the JSON that ``eval``, ``classify`` and ``profile`` wrote."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deteval._utils.decoding import parse_json, read_text
from deteval.cost.quantities import COSTS, FLOPS
from deteval.errors import InputError, short_repr
from deteval.tabular.header import column_key
from deteval.version import JSON_SCHEMA

# Names that ask for a result's main figure: mmAP for a detector, accuracy for a classifier.
HEADLINE = ("accuracy", "acc", "score", "eval", "classify", "map", "map5095", "map05095")


@dataclass(frozen=True)
class SavedResult:
    document: dict[str, Any]
    origin: str  # the cell that names the file, and the file

    @classmethod
    def read(cls, path: Path, place: str) -> SavedResult:
        try:
            text = read_text(path)
        except InputError as error:
            raise InputError(f"{place}: {error} Paths start at the table's folder.") from error
        document = parse_json(text, f"{place}: {path}")
        if not isinstance(document, dict) or document.get("schema", JSON_SCHEMA) != JSON_SCHEMA:
            raise InputError(
                f"{place}: {path} is not a result in schema {JSON_SCHEMA}. "
                "Write it with --json of deteval eval, classify or profile."
            )
        return cls(document, f"{place}: {path}")

    def metric(self, asked: str) -> tuple[str, float]:
        """The metric's own name, and its value."""
        metrics = {"mmAP": self.document["mmAP"]} if "mmAP" in self.document else {}
        metrics |= self._part("metrics")
        metrics |= {f"mAP@{iou}": value for iou, value in self._part("mAP").items()}
        names = {_metric_key(name): name for name in metrics}
        main = ["mmap", "accuracy"] if column_key(asked) in HEADLINE else []
        for key in (_metric_key(asked), *main):
            if key in names:
                return names[key], _number(metrics[names[key]])
        advice = "Name the JSON of deteval eval or classify here."
        if metrics:
            advice = f"Choose with --accuracy from {', '.join(metrics)}."
        raise InputError(f"{self.origin} has no {short_repr(asked)}. {advice}")

    def costs(self) -> dict[str, float]:
        """Those that the profile has. FLOPs are for one frame, as papers give them."""
        if FLOPS.key not in self.document:
            raise InputError(f"{self.origin} has no costs. Name the JSON of deteval profile here.")
        costs = {cost.key: _number(self.document.get(cost.key)) for cost in COSTS.values()}
        costs[FLOPS.key] /= max(1, _number(self.document.get("frames")))
        return {key: value for key, value in costs.items() if value > 0}

    @property
    def scored_under(self) -> list[Any]:
        keys = ("protocol", "images", "samples")
        return [self.document[key] for key in keys if key in self.document]

    @property
    def timed_under(self) -> list[Any]:
        timing, frames = self._part("timing"), self.document.get("frames")
        return [timing.get("hardware"), timing.get("threads"), frames] if timing else []

    def _part(self, key: str) -> dict[str, Any]:
        part = self.document.get(key)
        return part if isinstance(part, dict) else {}


def _metric_key(name: str) -> str:
    """The same for mAP@0.50, mAP@.5 and map50."""
    return column_key(re.sub(r"0?\.(\d\d?)$", lambda iou: iou[1].ljust(2, "0"), name))


def _number(value: object) -> float:
    return float(value) if isinstance(value, int | float) and abs(value) < 1e300 else math.nan
