"""Keypoints, and their object keypoint similarity (OKS)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from deteval import parallel
from deteval.arrays import Flags, Floats, as_floats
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
    """Objects' keypoints, with all that OKS needs of them."""

    def __init__(self, keypoints: Keypoints, boxes: Floats, areas: Floats, sigmas: Floats) -> None:
        self._points = keypoints.points
        self._labelled = keypoints.points[..., 2] > 0
        self._counts = self._labelled.sum(axis=1)
        self._areas = areas + np.spacing(1)
        self._variances = (sigmas * 2) ** 2
        # Without labelled points, distances are taken to the box widened by its size all round.
        self._low, self._high = boxes[:, :2] - boxes[:, 2:], boxes[:, :2] + boxes[:, 2:] * 2

    def reach_boxes(self, floor: float) -> Floats:
        """Boxes (xywh) outside which no point can help a detection to an OKS of `floor` > 0."""
        labelled, xy = self._labelled[..., None], self._points[..., :2]
        blank = (self._counts == 0)[:, None]
        low = np.where(blank, self._low, xy.min(axis=1, where=labelled, initial=np.inf))
        high = np.where(blank, self._high, xy.max(axis=1, where=labelled, initial=-np.inf))
        spread = 2 * self._variances.max(initial=0) * np.abs(self._areas)
        reach = np.sqrt(-np.log(floor) * spread)[:, None] + 1
        return np.hstack([low - reach, high - low + 2 * reach])

    def similarity(self, rows: NDArray[Any], found: Floats) -> Floats:
        """The OKS of each object in `rows` with its detection's points, `found`."""
        xy, counts, used = found[..., :2], self._counts[rows], self._labelled[rows]
        gaps = xy - self._points[rows, :, :2]
        if (blank := counts == 0).any():
            low, high = self._low[rows[blank], None], self._high[rows[blank], None]
            gaps[blank] = np.maximum(low - xy[blank], 0) + np.maximum(xy[blank] - high, 0)
            used[blank], counts[blank] = True, used.shape[1]
        with np.errstate(over="ignore"):
            squares = gaps[..., 0] ** 2 + gaps[..., 1] ** 2
            errors = squares / self._variances / self._areas[rows, None] / 2
        # A sum's last bit depends on its length, so rows are summed with others of their count.
        similarity = np.empty(len(rows))
        for count in np.flatnonzero(np.bincount(counts)):
            alike = counts == count
            terms = np.exp(-errors[alike][used[alike]])
            similarity[alike] = terms.reshape(-1, count).sum(axis=1) / count
        return similarity
