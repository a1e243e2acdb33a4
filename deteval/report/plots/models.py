"""One view of a classifier's and a detector's results, for the charts that draw both."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from deteval._utils.arrays import FloatArray
from deteval.classification import ClassificationResult, ScoreCurve
from deteval.data.ids import Id
from deteval.errors import InputError, short_repr
from deteval.result import DetectionResult

Result = ClassificationResult | DetectionResult
Kind = TypeVar("Kind")


@dataclass(frozen=True, eq=False)
class ClassView:
    names: tuple[str, ...]
    ap: FloatArray  # (class,)
    curve: Callable[[int], ScoreCurve]  # of the class at this index
    ids: tuple[Id, ...]
    positive: int | None = None
    setting: str = ""  # what a title must add, such as " at IoU 0.50"


def named(results: Any, *kinds: type[Kind]) -> dict[str, Kind]:
    """Models by name, from one result or from a mapping of names to results."""
    models = dict(results) if isinstance(results, Mapping) else {"": results}
    if not models or not all(isinstance(each, kinds) for each in models.values()):
        wanted = " or a ".join(kind.__name__ for kind in kinds)
        raise InputError(
            f"This chart draws a {wanted}, from evaluate(): got {short_repr(results)}."
        )
    return {str(name): each for name, each in models.items()}


def only(result: Any, *kinds: type[Kind]) -> Kind:
    return named({"": result}, *kinds)[""]


def view_of(result: Result, iou: float | None = None) -> ClassView:
    """A detector is seen at `iou`: by default at 0.5, or else at its first threshold."""
    if isinstance(result, ClassificationResult):
        if not result.has_scores:
            raise InputError("This chart needs scores: predicted labels alone cannot be ranked.")
        labels = result.classes
        return ClassView(
            tuple(map(str, labels)),
            result.class_metrics["average_precision"],
            lambda index: result.curve(labels[index]),
            labels,
            None if result.positive is None else labels.index(result.positive),
        )
    protocol, ids = result.protocol, result.classes.ids
    lane = protocol.find_threshold(0.5) or 0 if iou is None else protocol.threshold_index(iou)
    return ClassView(
        tuple(result.classes.names),
        result.ap[:, lane],
        lambda index: ScoreCurve(result.curve(ids[index], protocol.iou_thresholds[lane])),
        ids,
        setting=f" at IoU {protocol.threshold_names[lane]}",
    )
