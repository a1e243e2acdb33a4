"""nuScenes' classes, attributes and ranges, and its rotations: quaternions of w, x, y and z."""

from __future__ import annotations

import numpy as np

from deteval._utils.arrays import FloatArray

# How far from the car each class is scored, in metres.
RANGES = {
    "car": 50, "truck": 50, "bus": 50, "trailer": 50, "construction_vehicle": 50,
    "pedestrian": 40, "motorcycle": 40, "bicycle": 40, "traffic_cone": 30, "barrier": 30,
}  # fmt: skip
CLASS_OF_CATEGORY = {
    **{f"vehicle.{name}": name for name in ("car", "truck", "trailer", "motorcycle", "bicycle")},
    "vehicle.bus.bendy": "bus",
    "vehicle.bus.rigid": "bus",
    "vehicle.construction": "construction_vehicle",
    **{
        f"human.pedestrian.{kind}": "pedestrian"
        for kind in ("adult", "child", "construction_worker", "police_officer")
    },
    "movable_object.trafficcone": "traffic_cone",
    "movable_object.barrier": "barrier",
}
RACK = "static_object.bicycle_rack"
ATTRIBUTES = (
    "", "vehicle.moving", "vehicle.parked", "vehicle.stopped", "cycle.with_rider",
    "cycle.without_rider", "pedestrian.moving", "pedestrian.standing",
    "pedestrian.sitting_lying_down",
)  # fmt: skip


def yaws(quaternions: FloatArray) -> FloatArray:
    """Return the direction in which each rotation turns the x axis, as seen from above."""
    w, x, y, z = quaternions.T
    return np.arctan2(2 * (x * y + w * z), w * w + x * x - y * y - z * z)


def matrices(quaternions: FloatArray) -> FloatArray:
    """Return matrices of shape (rotation, 3, 3), whose columns are the turned axes."""
    w, x, y, z = (quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True)).T
    rows = [
        [w * w + x * x - y * y - z * z, 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), w * w - x * x + y * y - z * z, 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z],
    ]
    return np.array(rows).transpose(2, 0, 1)
