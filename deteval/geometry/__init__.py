"""The registry of geometries: the kinds of shape that can be scored.

A geometry is imported on first use. Code outside this package asks the `Geometry` what it
needs to know, and never tests the name.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from deteval.choices import ShapeKind

if TYPE_CHECKING:
    from deteval.geometry.base import Geometry

# For each `iou_type`: its module, which defines GEOMETRY, and what a format must read for it.
GEOMETRIES: dict[str, tuple[str, ShapeKind]] = {
    "bbox": ("deteval.geometry.boxes", "boxes"),
    "segm": ("deteval.geometry.masks", "outlines"),
    "keypoints": ("deteval.geometry.keypoints", "keypoints"),
    "obb": ("deteval.geometry.polygons", "outlines"),
    "box3d": ("deteval.geometry.boxes3d", "boxes3d"),
    "boundary": ("deteval.geometry.boundaries", "outlines"),
}


def get_geometry(iou_type: str) -> Geometry:
    return import_module(GEOMETRIES[iou_type][0]).GEOMETRY
