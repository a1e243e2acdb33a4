"""The result of scoring panoptic segmentation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from deteval._data.label_maps.result import SegmentationResult, cell
from deteval._utils.display import Table
from deteval._utils.ids import Id
from deteval._utils.records import records
from deteval.aggregate import defined_mean
from deteval.panoptic._segments import Category

_QUALITIES = ("PQ", "SQ", "RQ")
_GROUPS = {"all": "", "things": "_things", "stuff": "_stuff"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PanopticResult(SegmentationResult):
    """Panoptic quality and its two factors, as `evaluate` returns them.

    Attributes
    ----------
    metrics : dict of str to float
        "PQ", "SQ", "RQ" and "N", the number of classes that they are means of. Each also comes with
        "_things" and with "_stuff". The mean of no class is NaN.
    class_metrics : dict of str to ndarray of shape (n_classes,)
        Each class's "tp", "fp", "fn", "iou_sum", "PQ", "SQ" and "RQ". The last three are NaN for
        a class that is neither in the truth nor falsely predicted.
    classes : tuple
        The id of each class, in the order of every array by class.
    boundary_ratio : float or None
        The width of the boundaries, if this is boundary PQ.
    n_images : int
        The number of images.
    warnings : tuple of Finding
        What looked wrong in the input.
    notes : tuple of str
        What helps to read the numbers.
    """

    _task: ClassVar[str] = "panoptic"

    class_metrics: dict[str, NDArray[Any]]
    classes: tuple[Id, ...]
    boundary_ratio: float | None
    _categories: tuple[Category, ...]

    def per_class(self) -> list[dict[str, Any]]:
        """Tabulate the counts and qualities of each class.

        Returns
        -------
        list of dict
            "id", "name", "isthing" and the keys of `class_metrics`. Undefined values are None.
        """
        names, flags = zip(*self._categories, strict=True)
        return records({"id": self.classes, "name": names, "isthing": flags} | self.class_metrics)

    def _metric_table(self) -> Table:
        rows = (
            [title, *(cell(self.metrics[name + suffix]) for name in (*_QUALITIES, "N"))]
            for title, suffix in _GROUPS.items()
        )
        corner = "" if self.boundary_ratio is None else "boundary"
        return Table([[corner, *_QUALITIES, "classes"], *rows])

    def _json(self) -> dict[str, Any]:
        return super()._json() | {"boundary_ratio": self.boundary_ratio}


def scores_of(counts: Mapping[Any, float], categories: Mapping[Id, Category]) -> dict[str, Any]:
    """Compute the fields of a result from the counts of each class."""
    tp, fp, fn, iou_sum = (
        np.array([counts.get((key, name), 0) for key in categories], kind)
        for name, kind in (("tp", int), ("fp", int), ("fn", int), ("iou_sum", float))
    )
    segments = np.where(tp + fp + fn > 0, tp + fp / 2 + fn / 2, np.nan)
    mean_iou = np.where(np.isnan(segments), np.nan, iou_sum / np.maximum(tp, 1))
    qualities = dict(zip(_QUALITIES, (iou_sum / segments, mean_iou, tp / segments), strict=True))
    is_thing = np.array([category.is_thing for category in categories.values()])
    metrics: dict[str, float] = {}
    for suffix, chosen in zip(
        _GROUPS.values(), (is_thing | True, is_thing, ~is_thing), strict=True
    ):
        metrics |= {
            name + suffix: defined_mean(values[chosen]) for name, values in qualities.items()
        }
        metrics[f"N{suffix}"] = int(np.count_nonzero(segments[chosen] > 0))
    return {
        "metrics": metrics,
        "class_metrics": {"tp": tp, "fp": fp, "fn": fn, "iou_sum": iou_sum} | qualities,
        "classes": tuple(categories),
        "_categories": tuple(categories.values()),
    }
