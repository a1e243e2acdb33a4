"""What writers ask of the rows' shapes."""

from __future__ import annotations

from collections.abc import Sequence

from deteval._data import Annotations
from deteval._data.geometry import get_geometry
from deteval._data.geometry.outlines import segmentations
from deteval._data.shapes.keypoints import Keypoints
from deteval._data.shapes.tracing import single_ring
from deteval._io.parsers.labelling_tools.shapes import COCO_KEYPOINTS, names_of_keypoints
from deteval._utils import parallel
from deteval._utils.arrays import FloatArray


def are_oriented(rows: Annotations) -> bool:
    """Tell whether the rows were read as boxes that may be turned."""
    return get_geometry(rows.metadata.iou_type).has_four_corners


def rings_of(rows: Annotations) -> list[FloatArray]:
    """Trace one ring of points for each row."""
    shapes, rings = segmentations(rows), []
    for row, box in enumerate(rows.boxes):
        rings.append(single_ring(shapes, row, box))
        if row % 1024 == 0:
            parallel.report("Tracing outlines", row, len(rows))
    return rings


def skeleton_of(rows: Annotations, poses: Keypoints) -> Sequence[str]:
    """Name each keypoint: as the classes do, as COCO does, or else by its number."""
    for names in (names_of_keypoints(rows.classes), COCO_KEYPOINTS):
        if len(names) == len(set(names)) == poses.per_row:
            return names
    return [str(number) for number in range(1, poses.per_row + 1)]
