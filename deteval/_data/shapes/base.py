"""What masks, polygons and keypoints have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, ClassVar, Self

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

    kind: ClassVar[ShapeKind] = "outlines"

    @classmethod
    def from_user(cls, values: Any, /) -> Self:
        """A copy of the shapes in a user's arrays, lists or tensors."""
        raise TypeError(f"{cls.__name__} come from files only.")

    def to_state(self) -> dict[str, Any]:
        """Its arrays as builtins. The fields' names are stored, so a new one needs a migration."""
        return {field.name: packed(getattr(self, field.name)) for field in fields(self)}  # type: ignore[arg-type]

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Raises ValueError unless the arrays fit each other, which the kernels rely on."""
        shapes = cls(**{name: unpacked(array) for name, array in state.items()})
        if not shapes.is_consistent():
            raise ValueError(f"the arrays of its {cls.__name__.lower()} do not fit each other")
        return shapes

    @abstractmethod
    def is_consistent(self) -> bool:
        """Whether the arrays have the types, shapes and ranges that they should."""

    def as_labelled(self) -> Self:
        """Detected shapes in the form of true ones, so that two detections can be compared."""
        return self

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: NDArray[Any]) -> Self:
        """The shapes at these indices."""

    @classmethod
    @abstractmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """The shapes of one or more parts, in order."""

    @abstractmethod
    def bounds(self) -> FloatArray:
        """Each shape's enclosing box: x, y, width, height."""

    def areas(self) -> FloatArray:
        """Each shape's area; for points, that of their extent."""
        return self.bounds()[:, 2:].prod(axis=1)

    @abstractmethod
    def scaled(self, factors: FloatArray) -> Self:
        """With each row's x and y multiplied by its two factors; masks are in pixels already."""

    @abstractmethod
    def coco_fields(self, row: int) -> dict[str, Any]:
        """One shape as the fields of a COCO record."""
