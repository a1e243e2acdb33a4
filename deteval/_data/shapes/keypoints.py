"""Keypoints, and their object keypoint similarity (OKS)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from deteval._data.shapes import _oks
from deteval._data.shapes.base import Shapes
from deteval._utils.arrays import (
    BoolArray,
    FloatArray,
    IndexArray,
    as_floats,
    has_form,
    is_missing,
    offsets_of,
)
from deteval._utils.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Keypoints(Shapes):
    kind = "keypoints"

    # (row, keypoint, 3): x, y, and a visibility that is 0 if the point is not labelled.
    # Detections may have x and y only.
    points: FloatArray
    unlabelled: BoolArray  # (row,): it has no keypoints, or its `num_keypoints` is 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "points", np.ascontiguousarray(self.points, np.float64))

    @classmethod
    def of(cls, points: FloatArray, stated_counts: FloatArray | None = None) -> Self:
        """Build poses with visibilities. A `num_keypoints` overrules these, where it is stated."""
        poses = cls(points, np.empty(len(points), bool))
        poses.unlabelled[:] = poses.n_labelled == 0
        if stated_counts is not None:
            np.copyto(poses.unlabelled, stated_counts == 0, where=~is_missing(stated_counts))
        return poses

    @classmethod
    def from_user(cls, keypoints: Any) -> Self:
        """Copy an array (rows, keypoints, 2 or 3), or COCO's flat (rows, 3 x keypoints)."""
        numbers = as_floats(keypoints, "keypoints")
        if numbers.ndim == 2 and numbers.shape[1] % 3 == 0:
            numbers = numbers.reshape(len(numbers), numbers.shape[1] // 3, 3)
        if numbers.ndim != 3 or numbers.shape[2] not in (2, 3):
            if numbers.size:
                raise InputError(
                    f"keypoints must have shape (rows, keypoints, 2 or 3): got {numbers.shape}.",
                    "keypoint-count",
                )
            numbers = np.empty((0, 0, 3))
        points = np.ones((*numbers.shape[:2], 3))
        points[..., : numbers.shape[2]] = numbers
        return cls.of(points)

    def __len__(self) -> int:
        return len(self.points)

    def as_labelled(self) -> Self:
        if self.points.shape[2] == 3:
            return self if self.points[..., 2].any() else self.from_user(self.points[..., :2])
        return self.from_user(self.points)

    def is_consistent(self) -> bool:
        has_points = self.points.ndim == 3 and self.points.shape[2] in (2, 3)
        return has_points and has_form(self.unlabelled, np.bool_, len(self))

    @property
    def per_row(self) -> int:
        return self.points.shape[1]

    def take(self, rows: NDArray[Any]) -> Self:
        return type(self)(self.points[rows], self.unlabelled[rows])

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        filled = [part for part in parts if len(part)] or parts[:1]
        if len(counts := sorted({part.per_row for part in filled} - {0})) > 1:
            raise InputError(
                f"Rows differ in their number of keypoints: {counts}.", "keypoint-count"
            )
        # A part in which no row has keypoints cannot know how many are absent.
        shape = max(part.points.shape[1:] for part in filled)
        points = np.concatenate(
            [part.points if part.per_row else np.zeros((len(part), *shape)) for part in filled]
        )
        return cls(points, np.concatenate([part.unlabelled for part in filled]))

    def bounds(self) -> FloatArray:
        """Return the box around all points, labelled or not, as pycocotools does."""
        return self._survey[0]

    @property
    def n_labelled(self) -> NDArray[np.int64]:
        """The number of each row's points that are labelled, if they have visibilities."""
        return self._survey[1]

    def coco_fields(self, row: int) -> dict[str, Any]:
        points = self.with_visibility(row)
        labelled = 0 if self.unlabelled[row] else max(int((points[:, 2] > 0).sum()), 1)
        return {"keypoints": points.ravel().tolist(), "num_keypoints": labelled}

    def with_visibility(self, row: int) -> FloatArray:
        """Return one row's x, y and visibility. Without a stored one, 0, 0 means absent."""
        points = self.points[row]
        return points if points.shape[1] == 3 else np.column_stack([points, points.any(axis=1)])

    def scaled(self, factors: FloatArray) -> Self:
        by_column = np.column_stack([factors, np.ones(len(self))])[:, : self.points.shape[2]]
        return type(self)(self.points * by_column[:, None], self.unlabelled)

    @cached_property
    def _survey(self) -> tuple[FloatArray, NDArray[np.int64]]:
        boxes, n_labelled = np.zeros((len(self), 4)), np.zeros(len(self), np.int64)
        if self.points.size:
            _oks.survey(self.points, boxes, n_labelled)
        return boxes, n_labelled


class ObjectKeypoints:
    """Objects' keypoints, with all that OKS needs of them. There is a sigma for each keypoint."""

    def __init__(
        self, keypoints: Keypoints, boxes: FloatArray, areas: FloatArray, sigmas: FloatArray
    ) -> None:
        points, n_labelled = keypoints.points, keypoints.n_labelled
        self._objects = points, n_labelled, boxes, areas + np.spacing(1), (sigmas * 2) ** 2
        self._counts = np.where(n_labelled, n_labelled, keypoints.per_row)

    def reach_boxes(self, floor: float) -> FloatArray:
        """Return the boxes (xywh) that a detection must touch to have an OKS of `floor` > 0."""
        boxes = np.empty((len(self._counts), 4))
        _oks.reach_boxes(*self._objects, max(-math.log(floor), 0), boxes)
        return boxes

    def may_reach(
        self, rows: IndexArray, detections: Keypoints, detection_rows: IndexArray, floor: float
    ) -> BoolArray:
        """Cheaply rule out most of the pairs whose OKS is below `floor`."""
        sums = np.empty(len(rows))
        _oks.upper_bounds(*self._objects, rows, detections.points, detection_rows, sums)
        return ~(sums < self._counts[rows] * (floor - 1e-6))

    def similarity(
        self, rows: IndexArray, detections: Keypoints, detection_rows: IndexArray
    ) -> FloatArray:
        """Compute the OKS of each pair of an object in `rows` and a detection."""
        # A sum's last bit depends on its length, so pairs are summed with others of their count.
        order = np.argsort(self._counts[rows], kind="stable")
        counts = self._counts[rows[order]]
        offsets = offsets_of(counts)
        terms = np.empty(offsets[-1] + 1)
        _oks.exponents(*self._objects, rows[order], detections.points, detection_rows[order], terms)
        with np.errstate(over="ignore"):  # an area below 0
            terms = np.exp(terms[:-1])
        similarity = np.empty(len(rows))
        for start, stop in pairwise([*np.flatnonzero(np.diff(counts, prepend=0)), len(rows)]):
            alike = terms[offsets[start] : offsets[stop]].reshape(stop - start, -1)
            similarity[order[start:stop]] = alike.sum(axis=1) / counts[start]
        return similarity
