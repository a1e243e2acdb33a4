"""Read metrics and costs from the JSON files of ``eval``, ``classify`` and ``profile``."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any

from deteval._io.tables.header import column_key
from deteval._utils.decoding import parse_json, read_text
from deteval._utils.errors import InputError, short_repr, suggest
from deteval._utils.version import JSON_SCHEMA
from deteval.cost._quantities import COSTS, FLOPS, PARAMETERS, SIZE

# Column names that select a result's main metric: mmAP for a detector, accuracy for a classifier.
MAIN_METRIC_NAMES = ("accuracy", "acc", "score", "eval", "classify", "map", "map5095", "map05095")

# The costs that are only lower bounds, by the code of the warning that a profile stores with them.
_LOWER_BOUNDS = {"macs-incomplete": (FLOPS,), "parameters-hidden": (PARAMETERS, SIZE)}


def lower_bounds(warnings: Any) -> set[str]:
    """Return the keys of the costs that a profile with these warnings, as JSON, did not count."""
    entries = warnings if isinstance(warnings, list) else []
    codes = (str(entry.get("code")) for entry in entries if isinstance(entry, dict))
    return {cost.key for code in codes for cost in _LOWER_BOUNDS.get(code, ())}


class SavedResult:
    """One JSON file. `location` describes the table cell that names it, for messages."""

    def __init__(self, path: Path, location: str) -> None:
        self.origin = f"{location}: {path}"
        try:
            text = read_text(path)
        except InputError as error:
            message = f"{location}: " + error.message + " Paths start at the table's folder."
            raise InputError(message) from error
        document = parse_json(text, self.origin)
        if not isinstance(document, dict) or document.get("schema", JSON_SCHEMA) != JSON_SCHEMA:
            raise InputError(
                f"{self.origin} is not a result in schema {JSON_SCHEMA}. "
                "Use the JSON that deteval eval, classify or profile writes."
            )
        self.document = document

    def metric(self, requested: str) -> tuple[str, float]:
        """Return the name that the file uses for the requested metric, and its value."""
        metrics = {"mmAP": self.document["mmAP"]} if "mmAP" in self.document else {}
        metrics |= self._section("metrics")
        metrics |= {f"mAP@{iou}": value for iou, value in self._section("mAP").items()}
        names = {_metric_key(name): name for name in metrics}
        fallbacks = ["mmap", "accuracy"] if column_key(requested) in MAIN_METRIC_NAMES else []
        for key in (_metric_key(requested), *fallbacks):
            if key in names:
                return names[key], _number(metrics[names[key]])
        advice = "Name the JSON of deteval eval or classify here."
        if metrics:
            advice = suggest("Choose with {} from ", "accuracy") + ", ".join(metrics) + "."
        raise InputError(f"{self.origin} has no {short_repr(requested)}. " + advice)

    def costs(self) -> dict[str, float]:
        """Return the costs that the profile has in full. FLOPs are per frame, as in papers."""
        if FLOPS.key not in self.document:
            raise InputError(f"{self.origin} has no costs. Name the JSON of deteval profile here.")
        costs = {cost.key: _number(self.document.get(cost.key)) for cost in COSTS.values()}
        costs[FLOPS.key] /= max(1, _number(self.document.get("frames")))
        unknown = self.lower_bounds
        return {key: value for key, value in costs.items() if value > 0 and key not in unknown}

    @property
    def lower_bounds(self) -> set[str]:
        return lower_bounds(self.document.get("warnings"))

    @property
    def evaluation_conditions(self) -> list[Any]:
        keys = ("protocol", "images", "samples")
        return [self.document[key] for key in keys if key in self.document]

    @property
    def timing_conditions(self) -> list[Any]:
        timing, frames = self._section("timing"), self.document.get("frames")
        return [timing.get("hardware"), timing.get("threads"), frames] if timing else []

    def _section(self, key: str) -> dict[str, Any]:
        part = self.document.get(key)
        return part if isinstance(part, dict) else {}


def _metric_key(name: str) -> str:
    """Normalise a metric name, so that mAP@0.50, mAP@.5 and map50 are equal."""
    return column_key(re.sub(r"0?\.(\d\d?)$", lambda iou: iou[1].ljust(2, "0"), name))


def _number(value: object) -> float:
    return float(value) if isinstance(value, int | float) and abs(value) < 1e300 else math.nan
