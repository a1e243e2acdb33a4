"""A common view of classification and detection results, for the charts that draw both."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from deteval._api.result import DetectionResult
from deteval._data import Id
from deteval._utils.arrays import FloatArray
from deteval._utils.errors import InputError, short_repr
from deteval.classification import ClassificationResult, ScoreCurve

AnyResult = ClassificationResult | DetectionResult
Kind = TypeVar("Kind")


@dataclass(frozen=True, eq=False)
class ClassView:
    """The curve and the summary metric of each class."""

    names: tuple[str, ...]
    metric: FloatArray  # the AP or ROC AUC of each class
    curve: Callable[[int], ScoreCurve]  # takes the index of a class
    ids: tuple[Id, ...]
    positive: int | None = None  # the index of a binary classifier's positive class
    title_suffix: str = ""  # such as " at IoU 0.50"


def results_by_name(results: Any, *kinds: type[Kind]) -> dict[str, Kind]:
    """Check the type of one result or a mapping of results. A lone result is named ""."""
    models = dict(results) if isinstance(results, Mapping) else {"": results}
    if not models or not all(isinstance(result, kinds) for result in models.values()):
        expected = " or a ".join(kind.__name__ for kind in kinds)
        raise InputError(
            f"This chart draws a {expected}, from evaluate(): got {short_repr(results)}."
        )
    return {str(name): result for name, result in models.items()}


def checked_result(result: Any, *kinds: type[Kind]) -> Kind:
    return results_by_name({"": result}, *kinds)[""]


def view_of(
    result: AnyResult, iou: float | None = None, metric: str = "average_precision"
) -> ClassView:
    """Return a classifier's `metric`, or a detector's AP at `iou`, with the curves behind it.

    The default IoU is 0.5 or, if that was not evaluated, the protocol's first threshold.
    """
    if isinstance(result, ClassificationResult):
        if not result.has_scores:
            raise InputError("This chart needs scores: predicted labels alone cannot be ranked.")
        labels = result.classes
        return ClassView(
            tuple(map(str, labels)),
            result.class_metrics[metric],
            lambda index: result.curve(labels[index]),
            labels,
            None if result.positive is None else labels.index(result.positive),
        )
    protocol, ids = result.protocol, result.classes.ids
    column = protocol.find_threshold(0.5) or 0 if iou is None else protocol.threshold_index(iou)
    return ClassView(
        tuple(result.classes.names),
        result.ap[:, column],
        lambda index: ScoreCurve(result.curve(ids[index], protocol.iou_thresholds[column])),
        ids,
        title_suffix=f" at IoU {protocol.threshold_names[column]}",
    )
