"""Ground truth and detections as "CVAT for images 1.1"."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from deteval._data import Annotations, GroundTruth
from deteval._data.geometry.outlines import segmentations
from deteval._data.shapes.keypoints import Keypoints
from deteval._data.shapes.masks import Segmentations
from deteval._data.shapes.tracing import as_turned_box, patch_of
from deteval._io.parsers.labelling_tools.poses import ABSENT, HIDDEN
from deteval._io.parsers.xml_files import add_children, xml_document, xml_text
from deteval._io.writers.attributes import attribute_text, flat_attributes
from deteval._io.writers.shapes import are_oriented, skeleton_of
from deteval._utils.arrays import FloatArray
from deteval._utils.outputs import write_text

HOLDS = (
    "sizes", "detection_sizes", "unused_classes", "crowd", "difficult",
    "outlines", "keypoints", "oriented_polygons", "attributes", "detection_attributes",
)  # fmt: skip


def write(rows: Annotations, path: str, truth: GroundTruth | None) -> None:
    poses = rows.shapes if isinstance(rows.shapes, Keypoints) else None
    outlines = segmentations(rows) if rows.shapes is not None and poses is None else None
    skeleton, attributes = skeleton_of(rows, poses) if poses else (), _attributes(rows)
    # CVAT has a switch of its own for this attribute.
    is_switch = set(attributes.get("occluded", ())) <= {0, 1, None}
    occluded = (attributes.pop("occluded", None) if is_switch else None) or [0] * len(rows)
    root = Element("annotations")
    add_children(root, version="1.1")
    _add_labels(SubElement(SubElement(root, "meta"), "task"), rows, attributes, skeleton)
    images = []
    for number, (name, size) in enumerate(zip(rows.images.names, rows.images.sizes, strict=True)):
        stated = {} if np.isnan(size).any() else {"width": size[0], "height": size[1]}
        images.append(_add(root, "image", id=number, name=name, **stated))
    for row, (image, label) in enumerate(
        zip(rows.image.tolist(), rows.label.tolist(), strict=True)
    ):
        parent = images[image]
        common = {"label": rows.classes.names[label], "occluded": int(occluded[row] or 0)}
        parts = (
            []
            if outlines is None
            else _add_outline(parent, outlines, row, are_oriented(rows), common)
        )
        parts = parts or [_add_box(parent, rows.boxes[row], common)]
        if poses and not poses.unlabelled[row]:
            parts.append(_add_skeleton(parent, poses.with_visibility(row), skeleton, common))
        for part in parts if len(parts) > 1 else ():
            part.set("group_id", str(row + 1))
        for name, values in attributes.items():
            if values[row] is not None:
                _add(parts[0], "attribute", name=name).text = xml_text(attribute_text(values[row]))
    write_text(path, '<?xml version="1.0" encoding="utf-8"?>\n' + xml_document(root))


def _attributes(rows: Annotations) -> dict[str, list[Any]]:
    if not isinstance(rows, GroundTruth):
        return {"score": rows.score.tolist()} | flat_attributes(rows)  # type: ignore[attr-defined]
    flags = {"iscrowd": rows.crowd, "difficult": rows.difficult}
    columns = {name: flagged.tolist() for name, flagged in flags.items() if flagged.any()}
    return columns | flat_attributes(rows)


def _add_labels(
    task: Element, rows: Annotations, attributes: dict[str, list[Any]], skeleton: Sequence[str]
) -> None:
    labels = SubElement(task, "labels")
    checkboxes = {key for key, values in attributes.items() if {*map(type, values)} == {bool}}
    for name in rows.classes.names:
        label = SubElement(labels, "label")
        add_children(label, name=name, type="skeleton" if skeleton else "any")
        listed = SubElement(label, "attributes")
        for key in attributes:
            kind, default = ("checkbox", "false") if key in checkboxes else ("text", "")
            attribute = SubElement(listed, "attribute")
            add_children(
                attribute,
                name=key,
                mutable="False",
                input_type=kind,
                default_value=default,
                values=default,
            )
        for point in skeleton:
            add_children(SubElement(labels, "label"), name=point, type="points", parent=name)


def _add(parent: Element, tag: str, **values: Any) -> Element:
    return SubElement(parent, tag, {key: xml_text(value) for key, value in values.items()})


def _add_box(parent: Element, box: Sequence[float] | FloatArray, common: dict[str, Any]) -> Element:
    x, y, width, height = box
    return _add(parent, "box", **common, xtl=x, ytl=y, xbr=x + width, ybr=y + height)


def _add_outline(
    parent: Element, outlines: Segmentations, row: int, is_oriented: bool, common: dict[str, Any]
) -> list[Element]:
    if outlines.masks.sizes[row].any() and (patch := patch_of(outlines.masks, row))[0].size:
        bitmap, left, top = patch
        edges = np.flatnonzero(np.diff(bitmap.ravel(), prepend=False))
        runs = ", ".join(map(str, np.diff(edges, prepend=0, append=bitmap.size).tolist()))
        height, width = bitmap.shape
        return [
            _add(parent, "mask", **common, rle=runs, left=left, top=top, width=width, height=height)
        ]
    rings = [ring for ring in outlines.polygons.rings(row) if len(ring) >= 3]
    if is_oriented and len(rings) == 1 and (turned := as_turned_box(rings[0])):
        (x, y), (*_, width, height, angle) = rings[0].mean(axis=0), turned
        box = x - width / 2, y - height / 2, width, height
        return [_add_box(parent, box, common | {"rotation": angle})]
    return [_add(parent, "polygon", **common, points=_points(ring)) for ring in rings]


def _add_skeleton(
    parent: Element, pose: FloatArray, names: Sequence[str], common: dict[str, Any]
) -> Element:
    skeleton = _add(parent, "skeleton", **common)
    for name, point in zip(names, pose, strict=True):
        states = {"outside": int(point[2] == ABSENT), "occluded": int(point[2] == HIDDEN)}
        _add(skeleton, "points", label=name, points=_points(point[None, :2]), **states)
    return skeleton


def _points(ring: FloatArray) -> str:
    return ";".join(f"{xml_text(x)},{xml_text(y)}" for x, y in ring.tolist())
