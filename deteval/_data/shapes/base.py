"""What masks, polygons and keypoints have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import FloatArray
from deteval._utils.choices import ShapeKind
from deteval._utils.states import packed, unpacked

# The fields of a COCO record that hold each kind of shape.
SHAPE_FIELDS: dict[ShapeKind, tuple[str, ...]] = {
    "outlines": ("segmentation", "poly"),
    "keypoints": ("keypoints", "num_keypoints"),
    "boxes3d": ("box3d",),
}


class Shapes(ABC):
    """One shape per row, held in flat arrays."""

    kind: ClassVar[ShapeKind]

    @classmethod
    def from_user(cls, values: Any, /) -> Self:
        """Copy the shapes in a user's arrays, lists or tensors."""
        raise TypeError(f"{cls.__name__} come from files only.")

    def to_state(self) -> dict[str, Any]:
        """Return the arrays as builtins. They are stored under the names of their fields."""
        return {field.name: packed(getattr(self, field.name)) for field in fields(self)}  # type: ignore[arg-type]

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Rebuild the shapes. Arrays that would mislead the kernels raise ValueError."""
        shapes = cls(**{name: unpacked(array) for name, array in state.items()})
        if not shapes.is_consistent():
            raise ValueError(f"the arrays of its {cls.__name__.lower()} do not fit each other")
        return shapes

    @abstractmethod
    def is_consistent(self) -> bool:
        """Whether the arrays have the types, shapes and ranges that they should."""

    def as_labelled(self) -> Self:
        """Give detected shapes the form of ground truth, so that detections can be compared."""
        return self

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: NDArray[Any]) -> Self:
        """Select the shapes at these indices."""

    @classmethod
    @abstractmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join the shapes of one or more parts, in order."""

    def replaced(self, rows: NDArray[Any], others: Self) -> Self:
        """Put `others` in place of the shapes at `rows`, which must ascend."""
        if len(rows) in (0, len(self)):
            return others if len(rows) else self
        order = np.arange(len(self))
        order[rows] = len(self) + np.arange(len(rows))
        return self.concatenate([self, others]).take(order)

    def compacted(self) -> Self:
        """Return the same shapes without any memory that they share with other rows."""
        return self

    @abstractmethod
    def bounds(self) -> FloatArray:
        """Return each shape's enclosing box as x, y, width, height."""

    def areas(self) -> FloatArray:
        """Return each shape's area. For points, it is that of their enclosing box."""
        return self.bounds()[:, 2:].prod(axis=1)

    def scaled(self, factors: FloatArray) -> Self:
        """Multiply each row's x and y by its two factors. Masks and 3-D boxes never change."""
        return self

    @abstractmethod
    def coco_fields(self, row: int) -> dict[str, Any]:
        """Return one shape as the fields of a COCO record."""
