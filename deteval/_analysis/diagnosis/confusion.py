"""The confusion matrix of a detector, with a row and a column for the background."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._analysis.diagnosis.error_types import Nearest, best_per_target
from deteval._analysis.ranked_matches import MatchesAtIou
from deteval._data import Classes
from deteval._utils.arrays import IndexArray
from deteval._utils.errors import InputError

MAX_DENSE_CLASSES = 5000
_MAX_JSON_CLASSES = 200


@dataclass(frozen=True, eq=False)
class Confusion:
    """The non-zero cells of a confusion matrix, largest first.

    `truth` and `predicted` are class indices. The index after the last class is the background.
    """

    classes: Classes
    truth: NDArray[np.int64]
    predicted: NDArray[np.int64]
    count: NDArray[np.int64]

    @property
    def background(self) -> int:
        return len(self.classes)

    def matrix(self) -> NDArray[np.int64]:
        """Return the dense matrix, with one row per true class.

        The last row holds false positives on background, and the last column missed objects.
        """
        if self.background > MAX_DENSE_CLASSES:
            raise InputError(
                f"A full matrix is limited to {MAX_DENSE_CLASSES:,} classes, and there are "
                f"{self.background:,}. Read the arrays truth, predicted and count."
            )
        matrix = np.zeros((self.background + 1,) * 2, np.int64)
        matrix[self.truth, self.predicted] = self.count
        return matrix

    def mix_ups(self, most: int) -> list[tuple[str, str, int]]:
        """Return up to `most` of the commonest class confusions: true, predicted, count."""
        between = np.maximum(self.truth, self.predicted) < self.background
        cells = np.flatnonzero(between & (self.truth != self.predicted))[:most]
        names = self.classes.names
        return [
            (names[self.truth[at]], names[self.predicted[at]], int(self.count[at])) for at in cells
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "labels": [*self.classes.names, "background"],
            "cells": np.column_stack([self.truth, self.predicted, self.count]).tolist(),
            "matrix": self.matrix().tolist() if self.background <= _MAX_JSON_CLASSES else None,
        }


def mistaken_by(matched: MatchesAtIou, other: Nearest) -> IndexArray:
    """Return the best-scoring false positive of another class on each object, or -1."""
    fits = matched.matches.false_positive & (other.overlap >= matched.iou)
    rows = best_per_target(matched, fits, other.object)
    by_object = np.full(len(matched.table.truth), -1, np.int32)
    by_object[other.object[rows]] = rows
    return by_object


def confusion_of(
    matched: MatchesAtIou, other: Nearest, classes: Classes, score: float
) -> Confusion:
    """Count each object that is not ignored, and each true or false positive kept, once."""
    is_false = matched.matches.false_positive & (matched.table.detections.score >= score)
    counted, is_found = matched.table.counted[0], matched.object_scores >= score
    mistaken = mistaken_by(matched, other)
    mistaken = mistaken[~is_found & np.append(is_false, False)[mistaken]]
    background = len(classes)
    predicted_label = np.where(is_found, matched.object_label, background)
    predicted_label[other.object[mistaken]] = matched.label[mistaken]
    is_false[mistaken] = False
    truth = np.r_[matched.object_label[counted], np.full(is_false.sum(), background, np.int64)]
    predicted = np.r_[predicted_label[counted], matched.label[is_false]]
    cells, count = np.unique(truth * (background + 1) + predicted, return_counts=True)
    order = np.argsort(-count, kind="stable")
    return Confusion(classes, *np.divmod(cells[order], background + 1), count[order])
