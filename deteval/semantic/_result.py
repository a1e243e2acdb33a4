"""The result of scoring semantic segmentation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from deteval._data.label_maps.result import SegmentationResult, cell
from deteval._utils.arrays import FloatArray
from deteval._utils.display import Table
from deteval._utils.records import records
from deteval.aggregate import defined_mean
from deteval.classification._counts import Counts, Normalise, Tally, class_mean, normalised, ratio

_MAX_JSON_CLASSES = 1000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SemanticResult(SegmentationResult):
    """The metrics of the pixels of all images together, as `evaluate` returns them.

    Attributes
    ----------
    metrics : dict of str to float
        "mIoU", "fwIoU", "pixel_accuracy", "mean_accuracy", "mDice" and "mIoU_classes_in_truth".
        They are fractions, and NaN where undefined.
    class_metrics : dict of str to ndarray of shape (n_classes,)
        Each class's "IoU", "Dice", "precision" and "recall".
    labels : tuple of int
        The number of each class, in the order of every array by class.
    classes : tuple
        Each class's name or, without names, its number.
    counts : Counts
        The TP, FP, FN and TN of each class, in pixels.
    n_images : int
        The number of images.
    warnings : tuple of Finding
        What looked wrong in the input.
    notes : tuple of str
        How the input was read.
    """

    _task: ClassVar[str] = "semantic"

    class_metrics: dict[str, FloatArray]
    labels: tuple[int, ...]
    classes: tuple[int | str, ...]
    counts: Counts
    _matrix: Tally

    def confusion_matrix(self, normalise: Normalise | None = None) -> NDArray[Any]:
        """Count the pixels of each true class by their predicted class.

        Parameters
        ----------
        normalise : {"truth", "prediction", "all"}, optional
            Divide by the sum of each row, of each column or of the whole matrix.

        Returns
        -------
        ndarray of shape (n_classes, n_classes)
            Rows are the true classes. A pixel whose prediction is no class is in no cell.
        """
        return normalised(self._matrix.copy(), normalise)

    def per_class(self) -> list[dict[str, Any]]:
        """Tabulate the counts and metrics of each class.

        Returns
        -------
        list of dict
            "id", "name", "pixels", "tp", "fp", "fn" and the keys of `class_metrics`.
        """
        columns = {"id": self.labels, "name": map(str, self.classes), "pixels": self.counts.support}
        counts = {name: getattr(self.counts, name) for name in ("tp", "fp", "fn")}
        return records(columns | counts | self.class_metrics)

    def _metric_table(self) -> Table:
        return Table([[name, cell(v)] for name, v in self.metrics.items()], has_header=False)

    def _json(self) -> dict[str, Any]:
        matrix = self._matrix.tolist() if len(self.labels) <= _MAX_JSON_CLASSES else None
        pixels = int(self.counts.support.sum())
        return super()._json() | {"pixels": pixels, "confusion_matrix": matrix}


def scores_of(pixels: Mapping[tuple[int, Any], int], labels: list[int]) -> dict[str, Any]:
    """Compute the fields of a result from the pixels of each true and predicted label."""
    place = {label: at for at, label in enumerate(labels)}
    table = np.zeros((len(labels), len(labels) + 1), np.int64)  # the last column is no class
    for (truth, predicted), count in pixels.items():
        table[place[truth], place.get(predicted, -1)] += count
    matrix, tp, support = table[:, :-1], table.diagonal(), table.sum(axis=1)
    fp, fn = matrix.sum(axis=0) - tp, support - tp
    counts = Counts(tp, fp, fn, support.sum() - tp - fp - fn)
    iou, dice = ratio(tp, tp + fp + fn), counts.f_beta()
    return {
        "metrics": {
            "mIoU": defined_mean(iou),
            "fwIoU": class_mean(iou, support, "weighted"),
            "pixel_accuracy": float(ratio(tp.sum(), support.sum())),
            "mean_accuracy": class_mean(counts.recall, support, "macro"),
            "mDice": defined_mean(dice),
            "mIoU_classes_in_truth": class_mean(iou, support, "macro"),
        },
        "class_metrics": {
            "IoU": iou,
            "Dice": dice,
            "precision": counts.precision,
            "recall": counts.recall,
        },
        "counts": counts,
        "_matrix": matrix,
    }
