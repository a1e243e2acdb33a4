"""What the engine needs from a geometry other than boxes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

from numpy.typing import NDArray

from deteval.arrays import Floats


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
    def bounds(self) -> Floats:
        """Each shape's enclosing box: x, y, width, height."""

    @abstractmethod
    def areas(self) -> Floats: ...
