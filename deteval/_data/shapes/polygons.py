"""Polygons and oriented boxes, as flat lists of points."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from deteval._data.shapes.base import Shapes
from deteval._utils.arrays import (
    BoolArray,
    FloatArray,
    IndexArray,
    OffsetArray,
    as_floats,
    has_form,
    offsets_of,
    take_ragged,
)
from deteval._utils.errors import InputError

_CORNERS = np.array([[0, 0], [0, 1], [1, 1], [1, 0]])


@dataclass(frozen=True, eq=False, repr=False)
class Polygons(Shapes):
    """Each row is the union of its rings, of which it may have none."""

    kind = "outlines"

    points: FloatArray  # (point, 2)
    ring_offsets: OffsetArray  # each ring's points
    row_offsets: OffsetArray  # each row's rings

    @classmethod
    def from_rings(cls, points: FloatArray, counts: NDArray[Any]) -> Self:
        """Build rows of one ring each. `counts` holds each ring's number of points."""
        flat = np.ascontiguousarray(points, np.float64).reshape(-1, 2)
        return cls(flat, offsets_of(counts), np.arange(len(counts) + 1))

    @classmethod
    def from_boxes(cls, boxes: FloatArray) -> Self:
        corners = boxes[:, None, :2] + _CORNERS * boxes[:, None, 2:]
        return cls.from_rings(corners, np.full(len(boxes), 4))

    @classmethod
    def from_user(cls, polygons: Any) -> Self:
        """Copy each row's corners (x, y, x, y, ... or pairs), or its cx, cy, w, h and angle.

        The angle is in radians and turns the x axis towards the y axis.
        """
        rings = [
            _ring(as_floats(item, "polygons").ravel(), row) for row, item in enumerate(polygons)
        ]
        counts = np.array([len(ring) for ring in rings], np.int64)
        return cls.from_rings(np.concatenate([np.empty((0, 2)), *rings]), counts)

    def __len__(self) -> int:
        return len(self.row_offsets) - 1

    def is_consistent(self) -> bool:
        levels = (
            (self.ring_offsets, len(self.points)),
            (self.row_offsets, len(self.ring_offsets) - 1),
        )
        return has_form(self.points, np.float64, -1, 2) and all(
            has_form(offsets, np.int64, -1)
            and len(offsets) > 0
            and bool((np.diff(offsets, prepend=0, append=count) >= 0).all())
            and 0 <= offsets.min() <= offsets.max() <= count
            for offsets, count in levels
        )

    def take(self, rows: NDArray[Any]) -> Self:
        rings, row_offsets = take_ragged(self.row_offsets, rows)
        points, ring_offsets = take_ragged(self.ring_offsets, rings)
        return type(self)(self.points[points], ring_offsets, row_offsets)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([part.points for part in parts]),
            offsets_of(np.concatenate([np.diff(part.ring_offsets) for part in parts])),
            offsets_of(np.concatenate([np.diff(part.row_offsets) for part in parts])),
        )

    @property
    def point_offsets(self) -> OffsetArray:
        """The offsets of each row's points."""
        return self.ring_offsets[self.row_offsets]

    def bounds(self) -> FloatArray:
        offsets = self.point_offsets
        boxes, filled = np.zeros((len(self), 4)), np.diff(offsets) > 0
        with np.errstate(invalid="ignore"):  # validation reports such rows
            low = boxes[filled, :2] = np.minimum.reduceat(self.points, offsets[:-1][filled])
            boxes[filled, 2:] = np.maximum.reduceat(self.points, offsets[:-1][filled]) - low
        return boxes

    def areas(self) -> FloatArray:
        return self.regions.areas

    def scaled(self, factors: FloatArray) -> Self:
        points = self.points * factors.repeat(np.diff(self.point_offsets), axis=0)
        return type(self)(points, self.ring_offsets, self.row_offsets)

    def drawn(self) -> BoolArray:
        """Flag the rows that have a ring of three points or more."""
        return np.diff(offsets_of(np.diff(self.ring_offsets) >= 3)[self.row_offsets]) > 0

    def rings(self, row: int) -> list[FloatArray]:
        offsets = self.ring_offsets[self.row_offsets[row] : self.row_offsets[row + 1] + 1]
        return [self.points[start:stop] for start, stop in pairwise(offsets)]

    def coco_fields(self, row: int) -> dict[str, Any]:
        return {"segmentation": [ring.ravel().tolist() for ring in self.rings(row)]}

    def shared_areas(self, rows: IndexArray, other: Polygons, other_rows: IndexArray) -> FloatArray:
        import shapely

        pairs = self.regions.shapes[rows], other.regions.shapes[other_rows]
        return shapely.area(shapely.intersection(*pairs))

    @cached_property
    def regions(self) -> Regions:
        import shapely

        counts = np.diff(self.ring_offsets)
        rings = np.flatnonzero(counts >= 3)
        points = self.points[take_ragged(self.ring_offsets, rings)[0]]
        owners = np.arange(len(rings)).repeat(counts[rings])
        parts = np.empty(0, object)
        if len(rings):
            parts = shapely.polygons(shapely.linearrings(points, indices=owners))
        invalid = ~shapely.is_valid(parts)
        parts[invalid] = shapely.make_valid(
            parts[invalid], method="structure", keep_collapsed=False
        )

        ring_row = np.arange(len(self)).repeat(np.diff(self.row_offsets))[rings]
        shapes = np.full(len(self), shapely.Polygon(), object)
        shapes[ring_row] = parts
        offsets = offsets_of(np.bincount(ring_row, minlength=len(self)))
        for row in np.flatnonzero(np.diff(offsets) > 1):
            shapes[row] = shapely.union_all(parts[offsets[row] : offsets[row + 1]])
        areas = shapely.area(shapes)
        crossed = np.bincount(ring_row[invalid], minlength=len(self)) > 0
        return Regions(shapes, areas, crossed & (areas > 0))


class Regions(NamedTuple):
    """Polygons as valid shapely geometries."""

    shapes: NDArray[Any]
    areas: FloatArray
    repaired: BoolArray  # the outline crossed itself, and stands for all that it encloses


def _ring(numbers: FloatArray, row: int) -> FloatArray:
    if len(numbers) == 5:
        cos, sin = np.cos(numbers[4]), np.sin(numbers[4])
        return numbers[:2] + (_CORNERS - 0.5) * numbers[2:4] @ [[cos, sin], [-sin, cos]]
    if len(numbers) % 2:
        raise InputError(
            f"polygons[{row}] has {len(numbers)} numbers: give x and y for each corner, or "
            "cx, cy, width, height and an angle.",
            "invalid-polygon",
        )
    return numbers.reshape(-1, 2)
