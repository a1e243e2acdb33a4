"""Which classes are taken for which, and the labels that a confident detector disputes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import IndexArray
from deteval.analysis.error_types import Errors, ErrorType, Nearest, best_claimants
from deteval.analysis.ranked_matches import MatchesAtIou, picked
from deteval.data.tables import Classes
from deteval.errors import InputError

MAX_DENSE_CLASSES = 5000
_MAX_JSON_CLASSES = 200


@dataclass(frozen=True, eq=False)
class Confusion:
    """The cells that are not 0, largest first. The index after the last class is background."""

    classes: Classes
    truth: NDArray[np.int64]
    predicted: NDArray[np.int64]
    count: NDArray[np.int64]

    @property
    def background(self) -> int:
        return len(self.classes)

    def matrix(self) -> NDArray[np.int64]:
        """Rows are truth. The last row holds false alarms, and the last column misses."""
        if self.background > MAX_DENSE_CLASSES:
            raise InputError(
                f"A full matrix is limited to {MAX_DENSE_CLASSES:,} classes, and there are "
                f"{self.background:,}. Read the arrays truth, predicted and count."
            )
        matrix = np.zeros((self.background + 1,) * 2, np.int64)
        matrix[self.truth, self.predicted] = self.count
        return matrix

    def mix_ups(self, most: int) -> list[tuple[str, str, int]]:
        """The commonest mistakes between two classes: true name, predicted name, count."""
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


def confusion_of(judged: MatchesAtIou, other: Nearest, classes: Classes, score: float) -> Confusion:
    """Each counted object lies in one cell, and so does each true or false detection kept."""
    false = judged.matches.false_positive & (judged.table.detections.score >= score)
    counted, found = judged.table.counted[0], judged.found_from(score)
    claims = false & (other.overlap >= judged.iou) & ~np.append(found, True)[other.object]
    mistaken = best_claimants(judged, claims, other.object)
    background = len(classes)
    taken_for = np.where(found, judged.object_label, background)
    taken_for[other.object[mistaken]] = judged.label[mistaken]
    false[mistaken] = False
    truth = np.r_[judged.object_label[counted], np.full(false.sum(), background)].astype(np.int64)
    predicted = np.r_[taken_for[counted], judged.label[false]]
    cells, count = np.unique(truth * (background + 1) + predicted, return_counts=True)
    order = np.argsort(-count, kind="stable")
    return Confusion(classes, *np.divmod(cells[order], background + 1), count[order])


@dataclass(frozen=True, eq=False)
class LabelErrors:
    """Confident detections that the ground truth may have got wrong, from the best score down."""

    confident: float  # the lowest score that was considered
    detection: IndexArray
    object: IndexArray  # the object of another class that it lies on; -1 if it lies on none

    def __len__(self) -> int:
        return len(self.detection)


def label_errors_of(judged: MatchesAtIou, errors: Errors, confident: float) -> LabelErrors:
    score = judged.table.detections.score
    sure = score >= confident
    unlabelled = np.flatnonzero(sure & (errors.detection_type == ErrorType.BACKGROUND))
    # A label stands if the detector is at least as sure of it as of the other class.
    backing = picked(picked(score, judged.matches.found_by), errors.target)
    disputes = sure & (errors.detection_type == ErrorType.CLASSIFICATION) & ~(backing >= score)
    rows = np.sort(np.r_[unlabelled, best_claimants(judged, disputes, errors.target)])
    rows = rows[np.argsort(-score[rows], kind="stable")].astype(np.int32)
    return LabelErrors(confident, rows, errors.target[rows])
