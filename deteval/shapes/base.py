"""What every geometry other than boxes provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import BoolArray, FloatArray


class Shapes(ABC):
    """One shape a row, held in flat arrays."""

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


def overlap_ratio(
    shared: FloatArray, own: FloatArray, other: FloatArray, crowd: BoolArray
) -> FloatArray:
    """IoU from three areas; against a crowd, the share of the detection that lies in it."""
    whole = np.where(crowd, own, own + other - shared)
    return np.divide(shared, whole, out=np.zeros(len(shared)), where=shared > 0)
