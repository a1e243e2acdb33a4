"""The shapes that people draw, each as its upright box and its outline or mask."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from deteval._data.shapes.masks import rle_of_patch
from deteval._utils.arrays import BoolArray

Corners = Sequence[float]  # left, top, right and bottom
Ring = list[float]  # x, y, x, y and so on
Size = tuple[int, int]  # an image's width and height
_ELLIPSE_CORNERS = 72  # their polygon lacks about a thousandth of the area


class Shape(NamedTuple):
    corners: Corners
    rings: Sequence[Ring] = ()
    masks: Sequence[dict[str, Any]] = ()  # as COCO's RLE

    def joined(self, other: Shape) -> Shape:
        """Two parts of one object."""
        both = np.array([self.corners, other.corners], float)
        corners = [*both[:, :2].min(axis=0).tolist(), *both[:, 2:].max(axis=0).tolist()]
        return Shape(corners, [*self.rings, *other.rings], [*self.masks, *other.masks])

    def segmentation(self) -> Any:
        """The outlines or the mask, as COCO's field holds them."""
        if not self.masks:
            return self.rings
        if len(self.masks) == 1 and not self.rings:
            return self.masks[0]
        from pycocotools import mask as codec

        size = self.masks[0]["size"]
        drawn = [codec.frPyObjects([ring], *size)[0] for ring in self.rings if len(ring) >= 6]
        return codec.merge([*drawn, *codec.frPyObjects(list(self.masks), *size)])


def polygon(
    points: Iterable[Sequence[Any]], holes: Iterable[Iterable[Sequence[Any]]] = ()
) -> Shape:
    """An outline from its x and y pairs. Each hole is tied to it by a cut of no width."""
    ring = _ring(points)
    xs, ys = ring[::2], ring[1::2]
    corners = [math.nan] * 4 if math.isnan(sum(ring)) else [min(xs), min(ys), max(xs), max(ys)]
    for hole in map(_ring, holes):
        ring = [*ring, *ring[:2], *hole, *hole[:2]]
    return Shape(corners, [ring])


def _ring(points: Iterable[Sequence[Any]]) -> Ring:
    ring = list(map(float, chain.from_iterable((x, y) for x, y in points)))
    if not ring:
        raise ValueError("an outline has no points")
    return ring


def turned_box(x: float, y: float, width: float, height: float, angle: float) -> Shape:
    """A box that is turned clockwise about its centre, by an angle in radians."""
    cos, sin = _cos_and_sin(angle)
    half = ((-width, -height), (width, -height), (width, height), (-width, height))
    return polygon((x + (a * cos - b * sin) / 2, y + (a * sin + b * cos) / 2) for a, b in half)


def ellipse(x: float, y: float, radius_x: float, radius_y: float, angle: float = 0) -> Shape:
    """An ellipse that is turned clockwise about its centre. Its box is exact."""
    cos, sin = _cos_and_sin(angle)
    steps = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
    with np.errstate(all="ignore"):  # validation reports such rows
        along, across = radius_x * np.cos(steps), radius_y * np.sin(steps)
        ring = np.column_stack([x + along * cos - across * sin, y + along * sin + across * cos])
    a, b = math.hypot(radius_x * cos, radius_y * sin), math.hypot(radius_x * sin, radius_y * cos)
    return Shape([x - a, y - b, x + a, y + b], [ring.ravel().tolist()])


def _cos_and_sin(angle: float) -> tuple[float, float]:
    return (math.cos(angle), math.sin(angle)) if math.isfinite(angle) else (math.nan, math.nan)


def mask(bitmap: BoolArray, left: int, top: int, size: Size | None) -> Shape:
    """A mask that covers part of its image. Without the image's `size`, only its box is kept."""
    corners = [left, top, left + bitmap.shape[1], top + bitmap.shape[0]]
    return Shape(corners, (), [rle_of_patch(bitmap, left, top, *size)] if size else ())
