"""Keypoints, and their object keypoint similarity (OKS)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from deteval import parallel
from deteval.arrays import Flags, Floats, as_floats, offsets_of, take_ragged
from deteval.errors import InputError
from deteval.geometry.shapes import Shapes

_ROWS_PER_TASK = 1 << 11


@dataclass(frozen=True, eq=False, repr=False)
class Keypoints(Shapes):
    points: Floats  # (row, keypoint, 3): x, y, and a visibility that is 0 if it is not labelled
    unlabelled: Flags  # (row,): it has no keypoints, or its `num_keypoints` is 0

    @classmethod
    def of(cls, points: Floats) -> Self:
        return cls(points, ~np.any(points[..., 2] > 0, axis=1))

    @classmethod
    def from_user(cls, keypoints: Any) -> Self:
        """From an array (rows, keypoints, 2 or 3), or COCO's flat (rows, 3 x keypoints)."""
        given = as_floats(keypoints, "keypoints")
        if given.ndim == 2 and given.shape[1] % 3 == 0:
            given = given.reshape(len(given), given.shape[1] // 3, 3)
        if given.ndim != 3 or given.shape[2] not in (2, 3):
            if given.size:
                raise InputError(
                    f"keypoints must have shape (rows, keypoints, 2 or 3): got {given.shape}.",
                    "keypoint-count",
                )
            given = np.empty((0, 0, 3))
        points = np.ones((*given.shape[:2], 3))
        points[..., : given.shape[2]] = given
        return cls.of(points)

    def __len__(self) -> int:
        return len(self.points)

    @property
    def per_row(self) -> int:
        return self.points.shape[1]

    def take(self, rows: NDArray[Any]) -> Self:
        return type(self)(self.points[rows], self.unlabelled[rows])

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        filled = [part for part in parts if len(part)] or parts[:1]
        if len(counts := sorted({part.per_row for part in filled})) > 1:
            raise InputError(
                f"Rows differ in their number of keypoints: {counts}.", "keypoint-count"
            )
        points = np.concatenate([part.points for part in filled])
        return cls(points, np.concatenate([part.unlabelled for part in filled]))

    def bounds(self) -> Floats:
        """The extent of all points, labelled or not, as pycocotools takes it for a detection."""
        return self._bounds

    def coco_fields(self, row: int) -> dict[str, Any]:
        labelled = 0 if self.unlabelled[row] else max(int((self.points[row, :, 2] > 0).sum()), 1)
        return {"keypoints": self.points[row].ravel().tolist(), "num_keypoints": labelled}

    def scaled(self, factors: Floats) -> Self:
        by_column = np.column_stack([factors, np.ones(len(self))])
        return type(self)(self.points * by_column[:, None], self.unlabelled)

    @cached_property
    def _bounds(self) -> Floats:
        boxes = np.zeros((len(self), 4))

        def measure(span: tuple[int, int]) -> None:
            # With keypoints outermost, NumPy reduces whole rows at a time.
            xy = self.points[slice(*span), :, :2].transpose(1, 2, 0).copy()
            low, high = xy.min(axis=0), xy.max(axis=0)
            with np.errstate(invalid="ignore"):  # the checks report such rows
                boxes[slice(*span)] = np.vstack([low, high - low]).T

        if self.points.size:
            parallel.run(measure, parallel.spans(len(self), _ROWS_PER_TASK))
        return boxes


class Targets:
    """The keypoints of objects that OKS is taken over, end to end.

    Each is a box: the point itself or, for all points of an object that has none labelled, the
    object's box widened by its size all round.
    """

    def __init__(self, keypoints: Keypoints, boxes: Floats, areas: Floats, sigmas: Floats) -> None:
        used = keypoints.points[..., 2] > 0
        blank = ~np.any(used, axis=1)
        used[blank] = True
        owner, self._index = np.nonzero(used)
        self._offsets = offsets_of(np.bincount(owner, minlength=len(used)))
        self._low = keypoints.points[owner, self._index, :2].T.copy()
        self._high = self._low.copy()
        widened = boxes[owner[blank[owner]]].T
        self._low[:, blank[owner]] = widened[:2] - widened[2:]
        self._high[:, blank[owner]] = widened[:2] + widened[2:] * 2
        self._variances = ((sigmas * 2) ** 2)[self._index]
        self._areas = (areas + np.spacing(1))[owner]

    def reach_boxes(self, floor: float) -> Floats:
        """Boxes (xywh) outside which no point can help a detection to an OKS of `floor` > 0."""
        reach = np.sqrt(-np.log(floor) * 2 * self._variances * np.abs(self._areas)) + 1
        low = np.minimum.reduceat(self._low - reach, self._offsets[:-1], axis=1)
        high = np.maximum.reduceat(self._high + reach, self._offsets[:-1], axis=1)
        return np.vstack([low, high - low]).T.copy()

    def similarity(self, rows: NDArray[Any], found: Keypoints, found_rows: NDArray[Any]) -> Floats:
        """The OKS of each object in `rows` with the detection at the same place in `found_rows`."""
        # A sum's last bit depends on its length, so pairs are summed with others of their count.
        counts = self._offsets[rows + 1] - self._offsets[rows]
        order = np.argsort(counts, kind="stable")
        counts = counts[order]
        own, offsets = take_ragged(self._offsets, rows[order])
        first = (found_rows[order].astype(np.int64) * found.per_row).repeat(counts)
        theirs = 3 * (first + self._index.take(own))
        squares = np.zeros(len(own))
        with np.errstate(over="ignore"):
            for axis, (low, high) in enumerate(zip(self._low, self._high, strict=True)):
                at = found.points.take(theirs + axis)
                squares += (at - np.minimum(np.maximum(at, low.take(own)), high.take(own))) ** 2
            terms = np.exp(squares / self._variances.take(own) / self._areas.take(own) / -2)
        similarity = np.empty(len(rows))
        for start, stop in pairwise([*np.flatnonzero(np.diff(counts, prepend=0)), len(rows)]):
            alike = terms[offsets[start] : offsets[stop]].reshape(stop - start, -1)
            similarity[order[start:stop]] = alike.sum(axis=1) / counts[start]
        return similarity
