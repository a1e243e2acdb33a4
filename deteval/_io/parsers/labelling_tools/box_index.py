"""Finds the boxes that contain a point, without looking at every box."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

_LONGEST_SIDE = 2.0**1023  # the largest power of two that a float holds


class BoxIndex:
    """A grid for each size of box, with cells so large that a box touches at most four."""

    def __init__(self) -> None:
        # By the width and height of a cell, and then by its column and row.
        self._grids: dict[tuple[float, float], dict[tuple[float, float], list[int]]] = {}
        self._corners: dict[int, Sequence[float]] = {}

    def add(self, row: int, corners: Sequence[float]) -> None:
        """Add a box by its left, top, right and bottom. An invalid box contains no point."""
        left, top, right, bottom = self._corners[row] = corners
        if not (0 <= right - left < _LONGEST_SIDE and 0 <= bottom - top < _LONGEST_SIDE):
            return
        width, height = _cell_side(right - left), _cell_side(bottom - top)
        grid = self._grids.setdefault((width, height), defaultdict(list))
        for column in {left // width, right // width}:
            for line in {top // height, bottom // height}:
                grid[column, line].append(row)

    def containing(self, x: float, y: float) -> list[int]:
        """Return the rows of the boxes that contain the point, edges included."""
        return [
            row
            for (width, height), grid in self._grids.items()
            for row in grid.get((x // width, y // height), ())
            if _contains(self._corners[row], x, y)
        ]


def _contains(corners: Sequence[float], x: float, y: float) -> bool:
    left, top, right, bottom = corners
    return left <= x <= right and top <= y <= bottom


def _cell_side(length: float) -> float:
    """Return the smallest power of two that is above a length."""
    return math.ldexp(1, math.frexp(length)[1])
