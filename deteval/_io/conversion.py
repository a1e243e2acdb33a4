"""Fits rows to what a format can hold, and says what is lost."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any, cast

import numpy as np

from deteval._data import Annotations, Attributes, Detections, GroundTruth, used_ids
from deteval._data.attributes import by_column
from deteval._data.distractors import distractors, with_distractors_as_regions
from deteval._data.geometry import GEOMETRIES, get_geometry
from deteval._data.geometry.keypoints import BOX_TO_BODY
from deteval._data.geometry.outlines import require_valid_masks, segmentations
from deteval._data.invalid_rows import invalid_numbers, refusing_invalid_rows, stop_at
from deteval._data.regions import as_marked_crowds, distinct_regions, region_flags
from deteval._data.shapes.base import SHAPE_FIELDS
from deteval._data.shapes.boxes import box_areas
from deteval._data.shapes.polygons import Polygons
from deteval._data.shapes.tracing import smallest_rectangle
from deteval._io.format import Writer, get_format
from deteval._io.formats.coco.shapes import with_boxes_turned
from deteval._io.formats.coco.writer import has_usable_ids
from deteval._io.join.coordinates import from_model_input, has_rows, in_pixels
from deteval._io.join.sizes import unknown_size, with_sizes
from deteval._io.options import ReadOptions
from deteval._io.parsers.optional_columns import SHAPE_COLUMNS
from deteval._io.unread_shapes import IOU_TYPES, are_normalised, count_unread, parse_unread
from deteval._io.writers.columns import has_chosen_ids, plain_values
from deteval._io.writers.shapes import are_oriented, rings_of
from deteval._utils.arrays import FloatArray, is_missing
from deteval._utils.choices import Coordinates, ShapeKind
from deteval._utils.errors import Finding, InputError, Log, short_repr, suggest, traits_of
from deteval._utils.missing import MISSING
from deteval._utils.text import pluralize
from deteval.protocols import COCO

_SHAPE_NAMES = {"outlines": "masks or polygons", "keypoints": "keypoints", "boxes3d": "3-D boxes"}
_SHAPE_KEYS = {key for keys in SHAPE_FIELDS.values() for key in keys}
_SHAPE_COLUMNS = {key for keys in SHAPE_COLUMNS.values() for key in keys}
_IMAGE_KEYS = {"id", "file_name", "width", "height"}
_CLASS_KEYS = {"id", "name", "keypoints", "synonyms"}
_ROUNDING = 1.0  # pixels by which labelling tools let a box and its outline differ


def fit_to_format(
    rows: Annotations,
    name: str,
    options: ReadOptions,
    nearby: Sequence[str],
    log: Log,
    iou_type: str | None = None,
) -> Annotations:
    """Return valid rows with all that the format holds, and warn of each loss.

    `iou_type` names the shapes that the user has asked for. "bbox" asks for boxes alone.
    """
    writer = cast(Writer, get_format(name).writer)
    usual_type = writer.iou_type or "bbox"
    if isinstance(rows, GroundTruth) and rows.benchmark_class is not None:
        if count := int(distractors(rows).sum()):
            message = (
                f"The {name} format cannot hold MOTChallenge's {pluralize(count, 'distractor')}. "
                "They become ignore regions, in each of which several detections can be ignored."
            )
            log.warn("not-converted", message, count)
        rows = with_distractors_as_regions(rows)
    rows = with_boxes_turned(_with_attributes_read(rows, log))
    rows = _in_coordinates(rows, name, writer.coordinates, options, nearby, log)
    with refusing_invalid_rows():
        if iou_type is not None and GEOMETRIES[iou_type][1] == "boxes":
            rows = _only_boxes(rows)
        elif iou_type or GEOMETRIES[usual_type][1] != "boxes":
            rows = _with_asked_shapes(rows, iou_type or usual_type)
        elif writer.iou_type is None and "keypoints" in writer.holds and _lacks_areas(rows):
            with suppress(InputError):  # the area that is written then is the one that OKS takes
                rows = _with_asked_shapes(rows, "keypoints")
        rows, usual_areas = _with_checked_shapes(rows, log)
        for invalid in invalid_numbers(rows):
            stop_at(rows, invalid.flagged, invalid.code, invalid.describe, invalid.advice)
        if rows.shapes is None or rows.shapes.kind not in writer.holds:
            usual_areas = box_areas(rows.boxes)
        rows = _with_held_shapes(rows, name, writer, log)
        features = chain(_features(rows, usual_areas), _other_fields(rows, writer))
        for feature, count, noun, what in features:
            if count and feature not in writer.holds:
                counted = pluralize(count, noun, "classes" if noun == "class" else None)
                lost = what.replace("{}", counted, 1)
                log.warn("not-converted", f"The {name} format cannot hold {lost}.", count)
    if isinstance(rows, GroundTruth):
        if "coco_fields" in writer.holds and has_chosen_ids(rows) and not has_usable_ids(rows):
            message = "The annotation ids are not distinct whole numbers, so they are replaced."
            log.warn("not-converted", message, len(rows))
        if "crowd" not in writer.holds:
            rows = rows.take(~rows.crowd)
        rows = as_marked_crowds(rows)
    if rows.shapes is None or rows.shapes.kind != "outlines":
        return rows
    is_oriented = are_oriented(rows) or get_geometry(usual_type).has_four_corners
    if is_oriented and "oriented_polygons" not in writer.holds:
        return _as_quadrilaterals(rows, name, log)
    return rows


def refusals_of_reading(rows: Annotations) -> list[Finding]:
    """Return the findings which say that the rows' boxes may have been misread."""
    assumptions = [layout.finding for layout in rows.metadata.open_layouts]
    return [
        finding
        for finding in dict.fromkeys(rows.metadata.findings)
        if finding.refuses and (finding in assumptions or traits_of(finding.code).is_misreading)
    ]


def _with_attributes_read(rows: Annotations, log: Log) -> Annotations:
    """Read the lazy columns. A table's columns of shapes are among the unread fields already."""
    lost = list[Finding]()
    attributes = rows.attributes.readable(lost, tolerated=False)
    attributes = _without(attributes, *_SHAPE_COLUMNS)
    unread = rows.unread.readable(lost)
    log.findings.extend(lost[:1])
    if lost:
        rows = rows.with_metadata(has_unread_shapes=False)
    return replace(rows, attributes=Attributes(attributes.copy), unread=Attributes(unread.copy))


def _lacks_areas(rows: Annotations) -> bool:
    return isinstance(rows, GroundTruth) and bool(is_missing(rows.stated_area).any())


def _without(fields: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: column for name, column in fields.items() if name not in names}


def _only_boxes(rows: Annotations) -> Annotations:
    if rows.shapes is not None and rows.shapes.kind == "boxes3d":
        rows = _with_checked_shapes(rows, Log([], []))[0]
    rows = _without_shapes(COCO.geometry.prepare(rows, COCO)[0])
    unread = Attributes(_without(rows.unread, *_SHAPE_KEYS).copy)
    return replace(rows, unread=unread).with_metadata(has_unread_shapes=False)


def _without_shapes(rows: Annotations) -> Annotations:
    area = rows.area if isinstance(rows, GroundTruth) else None
    return replace(rows, shapes=None, stated_area=area, sized_by_shape=False)


def _with_asked_shapes(rows: Annotations, iou_type: str) -> Annotations:
    """Give rows that were read as boxes the shapes of `iou_type`, if their source has such."""
    kind = GEOMETRIES[iou_type][1]
    if rows.shapes is not None or not count_unread(rows.unread, kind):
        return rows
    shapes = parse_unread(rows, rows.unread, kind)
    return replace(rows, shapes=shapes).with_metadata(iou_type=iou_type)


def _with_held_shapes(rows: Annotations, name: str, writer: Writer, log: Log) -> Annotations:
    """Keep every kind of shape that the format holds, and count the others.

    The first kind becomes the rows' shapes. Any more, and COCO's own fields, stay in `unread`.
    """
    fields, first = dict(rows.unread), None if rows.shapes is None else rows.shapes.kind
    counts = {kind: count_unread(fields, kind) for kind in IOU_TYPES if kind != first}
    are_copied = "coco_fields" in writer.holds and not are_normalised(fields)
    others = _without(fields, "normalised", *([] if are_copied else _SHAPE_KEYS))
    lost: dict[ShapeKind, int] = {}
    if first and first not in writer.holds:
        lost[first], rows = len(rows), _without_shapes(rows)
    elif first and not _has_same_poses(rows):  # the shapes that were read are in COCO's usual form
        others = _without(others, *SHAPE_FIELDS[first])
    for kind, count in counts.items():
        if are_copied and not count and "normalised" in fields:  # the source has no such field
            others = _without(others, *SHAPE_FIELDS[kind])
        if are_copied or not count:
            continue
        lost[kind] = count
        has_room = rows.shapes is None or "several_shapes" in writer.holds
        if kind in writer.holds and writer.iou_type is None and has_room:
            with suppress(InputError):  # poses of several skeletons, say, fit into no one column
                shapes = parse_unread(rows, fields, kind)
                if kind == "outlines":
                    require_valid_masks(rows, segmentations(replace(rows, shapes=shapes)).masks)
                if rows.shapes is None:
                    rows = replace(rows, shapes=shapes, sized_by_shape=False)
                    rows = rows.with_metadata(iou_type=IOU_TYPES[kind])
                else:
                    others |= by_column(list(map(shapes.coco_fields, range(len(rows)))))
                del lost[kind]
    for kind, count in lost.items():
        what = f"the {_SHAPE_NAMES[kind]} of {pluralize(count, rows.noun)}"
        if kind in writer.holds and (writer.iou_type or rows.shapes is not None):
            message = f"The {name} format holds one kind of shape, so {what} are left out. "
            message += suggest("To write those instead, pass {}.", iou_type=IOU_TYPES[kind])
        else:
            message = f"The {name} format cannot hold {what}."
        log.warn("not-converted", message, count)
    has_unread = rows.metadata.has_unread_shapes
    is_known = first or any(counts.values()) or "segmentation" in fields
    if not is_known and (has_unread() if callable(has_unread) else has_unread):
        message = f"The shapes in {rows.origin.name} were not read, so only boxes are written. "
        advice = suggest("To keep them, read it with {}, obb or keypoints.", iou_type="segm")
        log.warn("not-converted", message + advice, len(rows))
    if "coco_fields" in writer.holds:
        return replace(rows, unread=Attributes(others.copy))
    # Elsewhere, the id of a detection is an attribute like any other.
    ids = {"annotation_id": others["id"]} if "id" in others else {}
    return replace(
        rows,
        attributes=Attributes((ids | dict(rows.attributes)).copy),
        unread=Attributes(_without(others, "id", "area", "iscrowd").copy),
    )


def _has_same_poses(rows: Annotations) -> bool:
    """Tell whether the unread keypoints are the rows' own, with the confidences that those lack."""
    length = 3 * getattr(rows.shapes, "per_row", 0)
    poses = rows.unread.get("keypoints", ())
    return bool(length) and all(pose is None or np.size(pose) == length for pose in poses)


def _with_checked_shapes(rows: Annotations, log: Log) -> tuple[Annotations, FloatArray]:
    """Return the rows with boxes and areas as they would be scored, and their shapes' areas."""
    if rows.shapes is None:
        return rows, box_areas(rows.boxes)
    if rows.shapes.kind == "boxes3d":  # a row without a box in the picture gets its footprint's
        boxes = get_geometry("box3d").prepare(rows, COCO)[0].boxes
        return replace(rows, boxes=boxes, sized_by_shape=False), box_areas(boxes)
    prepared, protocol = rows, COCO.derive(iou_type=rows.metadata.iou_type)
    if rows.shapes.kind == "outlines":
        require_valid_masks(rows, segmentations(rows).masks)
    can_be_drawn = not rows.normalised and not rows.images.lack_size[rows.image].any()
    if protocol.geometry.shape_type and (
        can_be_drawn or not protocol.geometry.needs_pixels(protocol)
    ):
        prepared, findings = protocol.geometry.prepare(rows, protocol)
        # These are about scores, and none is given.
        log.findings.extend(replace(finding, tolerated=True) for finding in findings)
    if is_missing(rows.boxes).any():  # they are taken from the shapes
        boxes = COCO.geometry.prepare(rows, COCO)[0].boxes
        rows = replace(
            rows, boxes=boxes, sized_by_shape=isinstance(rows, Detections) or rows.sized_by_shape
        )
        prepared = replace(prepared, boxes=boxes)
    usual_areas = replace(prepared, stated_area=np.full(len(rows), MISSING)).areas()
    if isinstance(rows, GroundTruth):
        if protocol.geometry.scales_by_area:  # as a pose without an area is scored
            usual_areas = BOX_TO_BODY * box_areas(rows.boxes)
        areas = np.where(is_missing(rows.stated_area), usual_areas, prepared.areas())
        rows = replace(rows, stated_area=areas)
    return rows, usual_areas


def _as_quadrilaterals(rows: Annotations, name: str, log: Log) -> Annotations:
    rings = rings_of(rows)
    if count := sum(len(ring) != 4 for ring in rings):
        message = (
            f"The {name} format holds oriented boxes by four corners, so each of "
            f"{pluralize(count, 'other outline')} becomes the smallest turned box round it."
        )
        log.warn("not-converted", message, count)
    corners = np.array([ring if len(ring) == 4 else smallest_rectangle(ring) for ring in rings])
    return replace(rows, shapes=Polygons.from_rings(corners, np.full(len(rows), 4)))


def _in_coordinates(
    rows: Annotations,
    name: str,
    coordinates: Coordinates | None,
    options: ReadOptions,
    nearby: Sequence[str],
    log: Log,
) -> Annotations:
    """Add every size that is known, and convert to pixels unless the format needs fractions."""
    rows = from_model_input(with_sizes(rows, options, nearby), log)
    lacking = rows.images.lack_size & has_rows(rows)
    if not lacking.any():
        return rows if coordinates == "normalised" else in_pixels(rows)
    if coordinates == ("pixels" if rows.normalised else "normalised"):
        unit = "pixels" if rows.normalised else "fractions of the image"
        raise unknown_size(rows.images, lacking, f"The {name} format holds {unit}")
    return rows


def _features(rows: Annotations, usual_areas: FloatArray) -> Iterator[tuple[str, int, str, str]]:
    """List what a format may lose: a feature, its count, the noun counted, and the wording."""
    images, is_truth = rows.images, isinstance(rows, GroundTruth)
    lists = {key for key in images.field_names if "category_ids" in key}
    labelled = sum(not lists.isdisjoint(entry) for entry in images.fields) if lists else 0
    yield "image_labels", labelled, "image", "the image-level labels of {}"
    sized = int((~images.lack_size).sum())
    yield "sizes" if is_truth else "detection_sizes", sized, "image", "the sizes of {}"
    uses = Counter(rows.classes.names)
    repeated = {name: count for name, count in uses.items() if count > 1}
    what = f"the ids of {{}}, so those that share a name become one: {short_repr(list(repeated))}"
    yield "class_ids", sum(repeated.values()), "class", what
    if rows.shapes is not None and rows.shapes.kind == "outlines" and not rows.normalised:
        bounds = segmentations(rows).bounds()
        differs = (np.abs(bounds - rows.boxes) > _ROUNDING).any(axis=1) & bounds.any(axis=1)
        what = "the boxes of {}, which are not those round their outlines"
        yield "boxes_beside_outlines", int(differs.sum()), rows.noun, what
    if isinstance(rows, GroundTruth):
        unused = len(rows.classes) - len(used_ids(rows.label, rows.classes.ids))
        what = "{} without objects. To count their detections as false positives, score with "
        yield "unused_classes", unused, "class", what + str(suggest("{}", "gt_names"))
        is_region = region_flags(rows)
        yield "crowd", int(distinct_regions(rows).sum()), "ignore region", "{}, so none is written"
        yield "crowd", int((rows.crowd & ~is_region).sum()), "crowd", "{}, so none is written"
        for flag in ("ignore", "difficult"):
            what = f"the {flag} flag of {{}}, to be scored like any other"
            yield flag, int((getattr(rows, flag) & ~is_region).sum()), "object", what
        stated = int((~np.isclose(rows.area, usual_areas)).sum())
        yield "area", stated, "object", "the areas of {}, on which the size ranges depend"


def _other_fields(rows: Annotations, writer: Writer) -> Iterator[tuple[str, int, str, str]]:
    """List the attributes, ids, fields and sections that a format may lose, as `_features` does."""
    is_truth, has_value = isinstance(rows, GroundTruth), np.zeros(len(rows), bool)
    for column in rows.attributes.values():
        has_value |= np.array([value is not None for value in plain_values(column)], bool)
    what = f"the attributes of {{}}: {short_repr(list(rows.attributes))}"
    feature = "attributes" if is_truth else "detection_attributes"
    yield feature, int(has_value.sum()), rows.noun, what
    if isinstance(rows, GroundTruth) and has_chosen_ids(rows):
        yield feature, len(rows), rows.noun, "the annotation ids of {}"
    of_video = {"sequence", "frame"} if "frames" in writer.holds else set()
    for noun, table, held in (
        ("image", rows.images, _IMAGE_KEYS | of_video),
        ("class", rows.classes, _CLASS_KEYS),
    ):
        if f"{noun}_fields" in writer.holds:
            continue
        keys = [
            {str(key) for key, value in entry.items() if _says_something(key, value)} - held
            for entry in table.fields
        ]
        what = f"the other fields of {{}}: {short_repr(sorted(set().union(*keys)))}"
        yield f"{noun}_fields", sum(map(bool, keys)), noun, what
    sections = [key for key, value in rows.sections.items() if _says_something(key, value)]
    yield "sections", len(sections), "section", f"{{}}: {short_repr(sections)}"


def _says_something(key: str, value: Any) -> bool:
    """Image-level labels are counted by themselves, and an empty field is no loss."""
    is_empty = value is None or (isinstance(value, str | list | dict) and not value)
    return not is_empty and "category_ids" not in str(key)
