"""The registry of geometries: the kinds of shape that can be scored.

A geometry is imported on first use. Code outside this package asks the `Geometry` what it
needs to know, and never tests the name.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from deteval._utils.choices import ShapeKind

if TYPE_CHECKING:
    from deteval._data.geometry.base import Geometry

# For each `iou_type`: its module, which defines GEOMETRY, and what a format must read for it.
GEOMETRIES: dict[str, tuple[str, ShapeKind]] = {
    "bbox": ("deteval._data.geometry.boxes", "boxes"),
    "segm": ("deteval._data.geometry.masks", "outlines"),
    "keypoints": ("deteval._data.geometry.keypoints", "keypoints"),
    "obb": ("deteval._data.geometry.polygons", "outlines"),
    "box3d": ("deteval._data.geometry.boxes3d", "boxes3d"),
    "boundary": ("deteval._data.geometry.boundaries", "outlines"),
}


def get_geometry(iou_type: str) -> Geometry:
    return import_module(GEOMETRIES[iou_type][0]).GEOMETRY
