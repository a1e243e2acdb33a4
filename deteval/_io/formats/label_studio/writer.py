"""Ground truth as Label Studio's annotations, and detections as its predictions.

The tasks suit a labelling setup whose image is named "image" and whose labels are named "label".
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth, size_fields
from deteval._data.shapes.keypoints import Keypoints
from deteval._data.shapes.tracing import as_turned_box
from deteval._io.parsers.labelling_tools.poses import HIDDEN
from deteval._io.writers.attributes import attribute_text, flat_attributes
from deteval._io.writers.shapes import are_oriented, rings_of, skeleton_of
from deteval._utils.arrays import FloatArray
from deteval._utils.outputs import write_text

HOLDS = (
    "sizes",
    "detection_sizes",
    "outlines",
    "keypoints",
    "oriented_polygons",
    "attributes",
    "detection_attributes",
)
# The keys of a region, and the names of the controls.
_TAKEN = ("id", "from_name", "to_name", "type", "value", "image", "label", "keypoints")


def write(rows: Annotations, path: str, truth: GroundTruth | None) -> None:
    poses = rows.shapes if isinstance(rows.shapes, Keypoints) else None
    rings = rings_of(rows) if rows.shapes is not None and poses is None else None
    skeleton = skeleton_of(rows, poses) if poses else ()
    sizes = [size_fields(*size) for size in rows.images.sizes.tolist()]
    scales = np.full((len(sizes), 2), 100.0) / (1 if rows.normalised else rows.images.sizes)
    results: list[list[dict[str, Any]]] = [[] for _ in sizes]
    attributes = flat_attributes(rows, _TAKEN)
    for key in ("attributes.id", "attributes.from_name"):  # each region gets new ones
        if "from_name" in rows.attributes:
            attributes.pop(key, None)
    for row, (image, label) in enumerate(
        zip(rows.image.tolist(), rows.label.tolist(), strict=True)
    ):
        common = {"to_name": "image", **{f"original_{key}": n for key, n in sizes[image].items()}}
        kind, value = _value(rows, row, None if rings is None else rings[row], scales[image])
        region = {"id": f"r{row}", "from_name": "label", "type": kind, **common}
        region |= {"score": float(rows.score[row])} if isinstance(rows, Detections) else {}
        results[image].append(region | {"value": value | {kind: [rows.classes.names[label]]}})
        for name, values in attributes.items():  # as the answer to a control of that name
            if values[row] is not None:
                kind, answer = _answer(values[row])
                about = {"id": f"r{row}", "from_name": name, "type": kind, **common}
                results[image].append(about | {"value": value | answer})
        if poses:
            points = _keypoints(poses.with_visibility(row), skeleton, scales[image], f"r{row}")
            results[image] += (point | common for point in points)
    key = "predictions" if isinstance(rows, Detections) else "annotations"
    tasks = [
        {
            "data": {"image": name if "://" in name else quote(name), **size},
            key: [{"result": result}],
        }
        for name, size, result in zip(rows.images.names, sizes, results, strict=True)
    ]
    write_text(path, json.dumps(tasks))


def _answer(value: Any) -> tuple[str, dict[str, Any]]:
    """Return the type of the control that holds a value, and its answer."""
    if type(value) in (int, float):
        return "number", {"number": value}
    return "textarea", {"text": [attribute_text(value)]}


def _value(
    rows: Annotations, row: int, ring: FloatArray | None, scale: FloatArray
) -> tuple[str, dict[str, Any]]:
    """A region's type, and its numbers in percent."""
    box: Sequence[float] | None = [*rows.boxes[row].tolist(), 0]
    if ring is not None:
        box = as_turned_box(ring) if are_oriented(rows) and not rows.normalised else None
        if box is None:
            return "polygonlabels", {"points": (ring * scale).tolist(), "closed": True}
    numbers = np.multiply(box, [*scale, *scale, 1]).tolist()  # type: ignore[arg-type]
    return "rectanglelabels", dict(
        zip(("x", "y", "width", "height", "rotation"), numbers, strict=True)
    )


def _keypoints(
    pose: FloatArray, names: Sequence[str], scale: FloatArray, parent: str
) -> Iterator[dict[str, Any]]:
    for number, (name, point) in enumerate(zip(names, pose, strict=True)):
        if point[2] > 0:
            x, y = (point[:2] * scale).tolist()
            value = {"x": x, "y": y, "width": 0.5, "keypointlabels": [name]}
            value |= {"hidden": True} if point[2] == HIDDEN else {}
            about = {"id": f"{parent}k{number}", "parentID": parent, "from_name": "keypoints"}
            yield about | {"type": "keypointlabels", "value": value}
