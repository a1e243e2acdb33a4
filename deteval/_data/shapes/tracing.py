"""Any outline or mask as one ring of points, for formats that hold nothing else."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from deteval._data.shapes.masks import Masks, Segmentations
from deteval._data.shapes.polygons import Polygons
from deteval._utils.arrays import BoolArray, FloatArray


def single_ring(shapes: Segmentations, row: int, box: FloatArray) -> FloatArray:
    """Return one row's points, of shape (point, 2), or the corners of `box` if it has none.

    Parts and holes are tied together by bridges of no width, so the ring covers the same pixels.
    """
    if shapes.masks.sizes[row].any():
        rings = _rings_of(_traced(*patch_of(shapes.masks, row)))
    elif len(rings := [ring for ring in shapes.polygons.rings(row) if len(ring) >= 3]) > 1:
        rings = _rings_of(shapes.polygons.take(np.array([row])).regions.shapes[0])
    if not rings:
        return Polygons.from_boxes(box[None]).points
    tied = [part for ring in rings[1:] for part in (rings[0][:1], ring, ring[:1])]
    return np.concatenate([rings[0], *tied])


def patch_of(masks: Masks, row: int) -> tuple[BoolArray, int, int]:
    """Return the pixels within a mask's box, and that box's left and top."""
    from pycocotools import mask as codec

    left, top, width, height = masks.bounds()[row].astype(int).tolist()
    bitmap = codec.decode(masks.coco_fields(row)["segmentation"])
    return bitmap[top : top + height, left : left + width] != 0, left, top


def _traced(bitmap: BoolArray, left: int, top: int) -> Any:
    """Build a shapely geometry whose edges are those of the pixels."""
    import shapely

    y, x = np.nonzero(np.diff(bitmap, axis=1, prepend=False, append=False))
    runs = shapely.box(x[::2] + left, y[::2] + top, x[1::2] + left, y[::2] + top + 1)
    return shapely.simplify(shapely.union_all(runs), 0)


def _rings_of(region: Any) -> list[FloatArray]:
    import shapely

    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(region)))
    return [shapely.get_coordinates(ring)[:-1] for ring in rings]


def smallest_rectangle(ring: FloatArray) -> FloatArray:
    """Return the four corners of the smallest turned box around some points."""
    import shapely

    corners = shapely.get_coordinates(shapely.oriented_envelope(shapely.multipoints(ring)))
    return corners[:4] if len(corners) >= 4 else corners[[0, 0, -1, -1]]


def as_turned_box(ring: FloatArray) -> Sequence[float] | None:
    """Return the first corner, width, height and angle in degrees, if the ring is a rectangle."""
    if len(ring) != 4:
        return None
    along, across = ring[1] - ring[0], ring[3] - ring[0]
    if along[0] * across[1] < along[1] * across[0]:  # it runs the other way round
        along, across = across, along
    width, height = math.hypot(*along), math.hypot(*across)
    is_parallel = np.abs(ring[0] + along + across - ring[2]).max() <= 1e-9 * (width + height)
    if not is_parallel or abs(along @ across) > 1e-9 * width * height:
        return None
    return [*ring[0].tolist(), width, height, math.degrees(math.atan2(along[1], along[0])) % 360]
