"""What the page adds to a pose: the side of each joint, and the joints that are off."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from deteval._data.geometry.keypoints import scale_areas, shown_points, sigmas_for
from deteval._data.shapes.keypoints import Keypoints
from deteval._detection.matching.table import MatchTable
from deteval._utils.arrays import FloatArray, IndexArray

_NEAR = 0.5  # a joint with a lower similarity is off
_SWAP_GAIN = 0.2  # in OKS: a smaller gain from exchanging the sides may be chance
_COCO_NAMES = [
    "nose",
    *(
        f"{side}_{part}"
        for part in ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
        for side in ("left", "right")
    ),
]


class Poses:
    """Adds to the shapes of one model's poses. Joints are counted among those that are drawn."""

    def __init__(self, table: MatchTable) -> None:
        self._table = table
        sides = table.truth, table.detections
        self._labelled, self._detected = (cast(Keypoints, rows.shapes).points for rows in sides)
        self._areas = scale_areas(table.truth, table.protocol)

    def add_sides(self, shapes: list[dict[str, Any]], rows: IndexArray, is_truth: bool) -> None:
        """Give each shape its `sides`: "l", "r" or "-" for each joint."""
        source = self._table.truth if is_truth else self._table.detections
        poses = (self._labelled if is_truth else self._detected)[rows]
        labels = source.label[rows].tolist()
        sides = {at: _anatomy(source.classes.fields[at], poses.shape[1])[0] for at in set(labels)}
        for shape, label, shown in zip(shapes, labels, shown_points(poses, is_truth), strict=True):
            shape["sides"] = "".join(sides[label][shown])

    def add_errors(self, shapes: list[dict[str, Any]], rows: IndexArray, aims: IndexArray) -> None:
        """Compare detections with the objects that they aim at. Adds `off` and `isSwapped`."""
        near = np.flatnonzero(aims >= 0)
        if not len(near):
            return
        truth, objects, detected = self._table.truth, aims[near], self._detected[rows[near]]
        classes, label = np.unique(truth.label[objects], return_inverse=True)
        mirrors = [_anatomy(truth.classes.fields[at], detected.shape[1])[1] for at in classes]
        mirrored = np.take_along_axis(detected, np.array(mirrors)[label][..., None], axis=1)
        plain, swapped = (self._similarity(objects, poses) for poses in (detected, mirrored))
        is_labelled = shown_points(self._labelled[objects], is_truth=True)
        gain = ((swapped - plain) * is_labelled).sum(axis=1)
        is_swapped = gain > _SWAP_GAIN * is_labelled.sum(axis=1)
        is_off, shown = is_labelled & (plain < _NEAR), shown_points(detected, is_truth=False)
        for pair, at in enumerate(near.tolist()):
            shapes[at]["off"] = np.flatnonzero(is_off[pair][shown[pair]]).tolist()
            shapes[at]["isSwapped"] = bool(is_swapped[pair])

    def _similarity(self, objects: IndexArray, poses: FloatArray) -> FloatArray:
        """Return each joint's term of the OKS, with shape (pair, joint)."""
        sigmas = sigmas_for(self._table.protocol, poses.shape[1])
        with np.errstate(all="ignore"):
            squares = ((poses[..., :2] - self._labelled[objects, :, :2]) ** 2).sum(axis=2)
            return np.exp(-squares / (8 * sigmas**2 * self._areas[objects, None]))


def _anatomy(category: Mapping[str, Any], n_joints: int) -> tuple[Any, list[int]]:
    """Return each joint's side and its twin on the other side, which only their names tell."""
    names = category.get("keypoints") or _COCO_NAMES
    if not isinstance(names, list | tuple) or len(names) != n_joints:
        names = [""] * n_joints
    names = [str(name).lower() for name in names]
    sides, twins = np.full(n_joints, "-"), list(range(n_joints))
    for left, name in enumerate(names):
        if "left" in name and (twin := name.replace("left", "right")) in names:
            right = names.index(twin)
            sides[left], sides[right], twins[left], twins[right] = "l", "r", right, left
    return sides, twins
