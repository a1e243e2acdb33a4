"""Rotations that are given as quaternions: w, x, y and z."""

from __future__ import annotations

import numpy as np

from deteval._utils.arrays import FloatArray


def yaws(quaternions: FloatArray) -> FloatArray:
    """Where each turns the x axis, as seen from above."""
    w, x, y, z = quaternions.T
    return np.arctan2(2 * (x * y + w * z), w * w + x * x - y * y - z * z)


def matrices(quaternions: FloatArray) -> FloatArray:
    """Of shape (rotation, 3, 3). The columns are the turned axes."""
    w, x, y, z = (quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True)).T
    rows = [
        [w * w + x * x - y * y - z * z, 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), w * w - x * x + y * y - z * z, 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z],
    ]
    return np.array(rows).transpose(2, 0, 1)
