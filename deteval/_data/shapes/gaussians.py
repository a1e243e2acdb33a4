"""ProbIoU: oriented boxes compared as Gaussians, which is not their polygons' IoU."""

from __future__ import annotations

import numpy as np

from deteval._data.shapes.polygons import Polygons
from deteval._utils.arrays import FloatArray

_EPSILON = 1e-7


def gaussians(polygons: Polygons) -> FloatArray:
    """Return the centre and the variances xx, yy and xy of the smallest enclosing rectangles."""
    import shapely

    solid = polygons.regions.areas > 0
    corners = np.zeros((len(polygons), 5, 2))
    rectangles = shapely.oriented_envelope(polygons.regions.shapes[solid])
    solid[solid] = has_corners = shapely.get_num_coordinates(rectangles) == 5
    corners[solid] = shapely.get_coordinates(rectangles[has_corners]).reshape(-1, 5, 2)
    sides = np.diff(corners[:, :3], axis=1)
    x, y = sides[..., 0], sides[..., 1]
    spread = [(first * second).sum(axis=1) / 12 for first, second in ((x, x), (y, y), (x, y))]
    return np.column_stack([corners[:, :4].mean(axis=1), *spread])


def prob_iou(first: FloatArray, second: FloatArray) -> FloatArray:
    """Compute one minus the Hellinger distance of each pair of rows of `gaussians`."""
    dx, dy = (first[:, :2] - second[:, :2]).T
    xx, yy, xy = (first[:, 2:] + second[:, 2:]).T
    joint = xx * yy - xy**2
    spread, other_spread = (
        np.maximum(g[:, 2] * g[:, 3] - g[:, 4] ** 2, 0) for g in (first, second)
    )
    apart = (xx * dy**2 + yy * dx**2 - 2 * xy * dx * dy) / (joint + _EPSILON) / 4
    unlike = (
        np.log(np.maximum(joint, 0) / (4 * np.sqrt(spread * other_spread) + _EPSILON) + _EPSILON)
        / 2
    )
    distance = np.clip(apart + unlike, _EPSILON, 100)
    return np.where(
        spread * other_spread > 0, 1 - np.sqrt(1 - np.exp(-distance) + _EPSILON), 0
    ).clip(0)


def reach_boxes(shapes: FloatArray, floor: float) -> FloatArray:
    """Return boxes (xywh) that intersect for every pair whose ProbIoU is at least `floor` > 0."""
    distance = -np.log1p(-((1 - min(floor, 1.0)) ** 2) * (1 - 1e-12))
    reach = np.sqrt(4 * distance * shapes[:, 2:4]) + 1
    return np.hstack([shapes[:, :2] - reach, 2 * reach])
