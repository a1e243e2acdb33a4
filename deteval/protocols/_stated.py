"""The rules that the input itself states, which apply where the caller has named no protocol."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth
from deteval._data.geometry import GEOMETRIES
from deteval._data.shapes.boxes import box_areas
from deteval._utils.arrays import BoolArray, FloatArray, is_missing
from deteval._utils.choices import IouType
from deteval._utils.errors import suggest
from deteval._utils.text import pluralize
from deteval.protocols._protocol import Protocol
from deteval.protocols._published import DOTA, LVIS, RuleOptions

_ODD_AREA_SHARE = 0.01  # real outlines are now and then a sliver of their box
_NEARLY_ALL = 0.9  # a placeholder can fit a tiny box by chance
_SAMPLE = 1000  # objects, which suffice to show what holds for nearly all


def protocol_for(truth: GroundTruth, rules: RuleOptions, notes: list[str]) -> Protocol:
    """Return the named protocol, or else COCO's as the ground truth amends it, and note why.

    The caller's changes overrule what the ground truth states.
    """
    if rules.named is not None:
        return rules.protocol
    protocol, named = rules.protocol, rules.changes
    if truth.images.field_names >= {"not_exhaustive_category_ids", "neg_category_ids"}:
        protocol = LVIS.derive(**rules.changes)
        notes.append(
            "The ground truth lists the classes that were checked in each image, so LVIS's rules "
            "apply. " + suggest("{} gives COCO's.", protocol="coco")
        )
    # COCO JSON, whose class ids are its own, must give the numbers of pycocotools, which does not
    # read the flag.
    if truth.conventions.class_key != "id" and (count := int(truth.ignore.sum())):
        note = f"Ignored, as the ground truth asks: {pluralize(count, 'object')} marked ignore."
        protocol = _unless_named(protocol, "ignore_flagged", True, named, notes, note)
    if protocol.geometry.scales_by_area and (lacking := is_missing(truth.stated_area)).any():
        note = (
            f"For {pluralize(int(lacking.sum()), 'pose')} without an area, 0.53 of the box scales "
            "the keypoint similarity, as in Ultralytics and CrowdPose."
        )
        scale = "box" if lacking.all() else "area_or_box"
        protocol = _unless_named(protocol, "keypoint_scale", scale, named, notes, note)
    if "by_size" not in named and _has_only_placeholder_areas(truth, protocol):
        protocol = protocol.derive(by_size=False)  # the warning about the areas says so
    return protocol


def _unless_named(
    protocol: Protocol, rule: str, value: Any, named: Mapping[str, Any], notes: list[str], note: str
) -> Protocol:
    """Change one rule and add the note, unless the caller has set that rule."""
    if rule in named or getattr(protocol, rule) == value:
        return protocol
    notes.append(note + suggest(" {} does not do so.", protocol=protocol.name))
    return protocol.derive(**{rule: value})


def held_geometry(truth: GroundTruth, detections: Detections) -> IouType | None:
    """Return the geometry that detections without boxes hold; None if they have boxes.

    Outlines of four corners are oriented boxes if the ground truth has nothing else either.
    """
    held = _only_geometry(detections)
    if held == DOTA.iou_type and _only_geometry(truth) != held:
        return None if detections.conventions.protocol == DOTA.name else "segm"
    return held


def has_shapes_for(truth: GroundTruth, iou_type: IouType) -> bool:
    """Whether any object has the kind of shape that this geometry compares."""
    held = _geometry_of_shapes(truth)
    return held is not None and GEOMETRIES[held][1] == GEOMETRIES[iou_type][1]


def is_upright_as_obb(truth: GroundTruth, protocol: Protocol) -> bool:
    """Whether plain boxes are scored as oriented ones, so that detections need no outline."""
    return protocol.geometry.has_four_corners and not has_shapes_for(truth, protocol.iou_type)


def _only_geometry(rows: Annotations) -> IouType | None:
    """Return the geometry of rows whose source has shapes and no boxes."""
    if rows.conventions.protocol == DOTA.name:  # its reader has derived the boxes
        return DOTA.iou_type
    if rows.shapes is None or not (rows.sized_by_shape or is_missing(rows.boxes[:, 0]).all()):
        return None
    return _geometry_of_shapes(rows)


def _geometry_of_shapes(rows: Annotations) -> IouType | None:
    """Return the geometry of the shapes that were read; None if no row has one."""
    from deteval._data.shapes.keypoints import Keypoints
    from deteval._data.shapes.masks import Masks, Segmentations
    from deteval._data.shapes.polygons import Polygons

    shapes = rows.shapes
    if shapes is None or not len(shapes):
        return None
    if isinstance(shapes, Segmentations):
        shapes = shapes.masks if shapes.masks.sizes.any() else shapes.polygons
    if isinstance(shapes, Polygons):
        corners = np.diff(shapes.point_offsets)
        return None if not shapes.drawn().any() else "obb" if (corners == 4).all() else "segm"
    if isinstance(shapes, Keypoints):
        return "keypoints" if shapes.per_row else None
    return "segm" if isinstance(shapes, Masks) else "box3d"


def placeholder_areas(area: FloatArray, boxes: FloatArray, protocol: Protocol) -> BoolArray:
    """Flag the areas that cannot be those of their objects, where an area decides anything."""
    with np.errstate(over="ignore", invalid="ignore"):
        box = box_areas(boxes)
        odd = area < 0
        sized = len(protocol.area_ranges) > 1 or protocol.geometry.scales_by_area
        if sized or protocol.empty_boxes == "drop":
            doubtful = (area <= 1) & (box >= 16)
            if not protocol.geometry.scales_by_area:  # where a box may enclose only the joints
                doubtful |= area > 2 * box + 100
            if len(area) >= 5 and area.min() == area.max() and box.max() > 4 * box.min() + 100:
                doubtful[:] = True
            if doubtful.mean() >= _ODD_AREA_SHARE:
                odd |= doubtful
    return odd


def _has_only_placeholder_areas(truth: GroundTruth, protocol: Protocol) -> bool:
    """Whether the stated areas say nothing about the sizes of the objects."""
    if truth.normalised or not len(truth) or len(protocol.area_ranges) < 2:
        return False
    sample = slice(None, None, len(truth) // _SAMPLE + 1)
    area = truth.stated_area[sample]
    if protocol.zero_area == "derive":
        area = np.where(area == 0, np.nan, area)
    return bool(placeholder_areas(area, truth.boxes[sample], protocol).mean() >= _NEARLY_ALL)
