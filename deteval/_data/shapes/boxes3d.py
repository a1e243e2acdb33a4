"""Boxes in space that stand upright and turn about the vertical axis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from deteval._data.shapes import _footprints
from deteval._data.shapes.base import Shapes
from deteval._data.shapes.boxes import iou_of_areas
from deteval._utils.arrays import FloatArray, IndexArray, as_floats, has_form
from deteval._utils.errors import InputError

_CORNERS = np.array([[1, -1], [1, 1], [-1, 1], [-1, -1]]) / 2


@dataclass(frozen=True, eq=False, repr=False)
class Boxes3D(Shapes):
    kind = "boxes3d"

    # (row, 7): the centre's x, y and z, with z upwards; the length, width and height; and the yaw,
    # which turns the length from the x axis towards the y axis, in radians.
    values: FloatArray

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", np.ascontiguousarray(self.values, np.float64))

    @classmethod
    def from_user(cls, boxes: Any) -> Self:
        """Copy an array (rows, 7), or (rows, 9) with a velocity, which is not scored."""
        numbers = as_floats(boxes, "boxes3d")
        if numbers.size and (numbers.ndim != 2 or numbers.shape[1] not in (7, 9)):
            raise InputError(
                "boxes3d must have shape (rows, 7), for x, y, z, length, width, height and yaw: "
                f"got {numbers.shape}."
            )
        return cls(numbers[:, :7].copy() if numbers.size else np.empty((0, 7)))

    def __len__(self) -> int:
        return len(self.values)

    def is_consistent(self) -> bool:
        return has_form(self.values, np.float64, -1, 7)

    def take(self, rows: NDArray[Any]) -> Self:
        return type(self)(self.values[rows])

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([part.values for part in parts]))

    @property
    def centres(self) -> FloatArray:
        return self.values[:, :3]

    @property
    def sizes(self) -> FloatArray:
        return self.values[:, 3:6]

    @property
    def yaws(self) -> FloatArray:
        return self.values[:, 6]

    def bounds(self) -> FloatArray:
        """Return the upright box around each footprint, which is the box as seen from above."""
        return self._bounds

    def areas(self) -> FloatArray:
        return self.values[:, 3] * self.values[:, 4]

    def footprints(self) -> FloatArray:
        """Return the corners as seen from above, of shape (row, corner, 2)."""
        along, across = (self.values[:, None, 3:5] * _CORNERS).transpose(2, 0, 1)
        cosine, sine = np.cos(self.yaws)[:, None], np.sin(self.yaws)[:, None]
        turned = np.stack([along * cosine - across * sine, along * sine + across * cosine], axis=2)
        return self.values[:, None, :2] + turned

    def coco_fields(self, row: int) -> dict[str, Any]:
        return {"box3d": self.values[row].tolist()}

    def overlaps(
        self, rows: IndexArray, others: Boxes3D, other_rows: IndexArray, is_crowd: Any = False
    ) -> tuple[FloatArray, FloatArray]:
        """Compute the IoU of pairs of boxes, as seen from above and in space."""
        area = np.empty(len(rows))
        _footprints.shared_areas(self.values, rows, others.values, other_rows, area)
        (z, length, width, height), (z2, length2, width2, height2) = (
            boxes.values[chosen, 2:6].T for boxes, chosen in ((self, rows), (others, other_rows))
        )
        top = np.minimum(z + height / 2, z2 + height2 / 2)
        volume = area * np.maximum(top - np.maximum(z - height / 2, z2 - height2 / 2), 0)

        return (
            iou_of_areas(area, length * width, length2 * width2, is_crowd),
            iou_of_areas(volume, length * width * height, length2 * width2 * height2, is_crowd),
        )

    @cached_property
    def _bounds(self) -> FloatArray:
        x, y, _, length, width, _, yaw = self.values.T
        with np.errstate(invalid="ignore", over="ignore"):  # validation reports such a row
            cosine, sine = np.abs(np.cos(yaw)), np.abs(np.sin(yaw))
            across, down = length * cosine + width * sine, length * sine + width * cosine
            return np.column_stack([x - across / 2, y - down / 2, across, down])
