"""Fits rows to what a format can hold, and says what is lost."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from deteval._utils.arrays import MISSING, FloatArray, is_missing
from deteval.align.coordinates import from_model_input, in_pixels
from deteval.align.sizes import find_sizes, unknown_size
from deteval.choices import Coordinates, ShapeKind
from deteval.data import Annotations, Detections, GroundTruth, used_ids
from deteval.data.invalid_rows import refusing_invalid_rows, stop_at
from deteval.data.regions import region_flags
from deteval.errors import Log, pluralize, suggest
from deteval.formats import get_format
from deteval.formats.base import Writer
from deteval.formats.options import ReadOptions
from deteval.formats.shape_writing import are_oriented, rings_of
from deteval.geometry import get_geometry
from deteval.geometry.outlines import require_sound_masks, segmentations
from deteval.protocols import COCO
from deteval.shapes.boxes import box_areas
from deteval.shapes.keypoints import Keypoints
from deteval.shapes.polygons import Polygons
from deteval.shapes.tracing import smallest_rectangle
from deteval.validation.rows import invalid_numbers


def fit_to_format(
    rows: Annotations, name: str, options: ReadOptions, nearby: Sequence[str], log: Log
) -> Annotations:
    """Valid rows in the coordinates that the format holds, with a warning for each loss."""
    writer = cast(Writer, get_format(name).writer)
    rows = _in_coordinates(rows, name, writer.coordinates, options, nearby, log)
    with refusing_invalid_rows():
        rows, usual_areas = _with_checked_shapes(rows, log)
        for invalid in invalid_numbers(rows):
            stop_at(rows, invalid.flagged, invalid.code, invalid.describe, invalid.advice)
    keeps_shapes = rows.shapes is not None and _kind_of_shapes(rows) in writer.holds
    usual_areas = usual_areas if keeps_shapes else box_areas(rows.boxes)
    for feature, count, noun, what in _features(rows, usual_areas):
        if count and feature not in writer.holds:
            lost = what.format(pluralize(count, noun, "classes" if noun == "class" else None))
            log.warn("not-converted", f"The {name} format cannot hold {lost}.", count)
    unread = rows.metadata.has_unread_shapes
    if rows.shapes is None and (unread() if callable(unread) else unread):
        message = (
            f"Only boxes are converted: the masks or keypoints in {rows.origin.name} are left out, "
            "and each outline becomes the upright box round it. To keep them, pass "
        )
        advice = suggest("{}, obb or keypoints.", iou_type="segm")
        log.warn("not-converted", message + advice, len(rows))
    if isinstance(rows, GroundTruth) and "crowd" not in writer.holds:
        rows = rows.take(~region_flags(rows))
    if not keeps_shapes:
        area = rows.area if isinstance(rows, GroundTruth) else None
        return replace(rows, shapes=None, stated_area=area, sized_by_shape=False)
    is_oriented = are_oriented(rows) or get_geometry(writer.iou_type).has_four_corners
    if is_oriented and "oriented_polygons" not in writer.holds:
        return _as_quadrilaterals(rows, name, log)
    return rows


def _kind_of_shapes(rows: Annotations) -> ShapeKind:
    return "keypoints" if isinstance(rows.shapes, Keypoints) else "outlines"


def _with_checked_shapes(rows: Annotations, log: Log) -> tuple[Annotations, FloatArray]:
    """The rows with boxes and areas as they would be scored, and the areas of their shapes."""
    if rows.shapes is None:
        return rows, box_areas(rows.boxes)
    prepared, protocol = rows, COCO.derive(iou_type=rows.metadata.iou_type)
    if _kind_of_shapes(rows) == "outlines":
        require_sound_masks(rows, segmentations(rows).masks)
    can_be_drawn = not rows.normalised and not rows.images.lack_size[rows.image].any()
    if protocol.geometry.shape_type and (
        can_be_drawn or not protocol.geometry.needs_pixels(protocol)
    ):
        prepared, findings = protocol.geometry.prepare(rows, protocol)
        log.findings.extend(findings)
    if is_missing(rows.boxes).any():  # they are taken from the shapes
        boxes = COCO.geometry.prepare(rows, COCO)[0].boxes
        rows = replace(
            rows, boxes=boxes, sized_by_shape=isinstance(rows, Detections) or rows.sized_by_shape
        )
        prepared = replace(prepared, boxes=boxes)
    if isinstance(rows, GroundTruth):
        rows = replace(rows, stated_area=prepared.areas())
    return rows, replace(prepared, stated_area=np.full(len(rows), MISSING)).areas()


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
    wanted: Coordinates | None,
    options: ReadOptions,
    nearby: Sequence[str],
    log: Log,
) -> Annotations:
    """The rows with every size that is known, and in pixels if that is possible and wanted."""
    images = find_sizes(rows, np.ones(len(rows.images), bool), options, nearby)[0]
    rows = from_model_input(replace(rows, images=images), log)
    lacking = images.lack_size & (np.bincount(rows.image, minlength=len(images)) > 0)
    if not lacking.any():
        return rows if wanted == "normalised" else in_pixels(rows)
    if wanted == ("pixels" if rows.normalised else "normalised"):
        unit = "pixels" if rows.normalised else "fractions of the image"
        raise unknown_size(images, lacking, f"The {name} format holds {unit}")
    return rows


def _features(rows: Annotations, usual_areas: FloatArray) -> Iterator[tuple[str, int, str, str]]:
    """What a format may lose: the feature, how many have it, what they are, and the wording."""
    images, is_truth = rows.images, isinstance(rows, GroundTruth)
    labelled = sum(any("category_ids" in key for key in entry) for entry in images.fields)
    yield "image_labels", labelled, "image", "the image-level labels of {}"
    sized = int((~images.lack_size).sum())
    yield "sizes" if is_truth else "detection_sizes", sized, "image", "the sizes of {}"
    yield (
        _kind_of_shapes(rows),
        len(rows.shapes or ()),
        rows.noun,
        "the masks, polygons or keypoints of {}",
    )
    if isinstance(rows, GroundTruth):
        unused = len(rows.classes) - len(used_ids(rows.label, rows.classes.ids))
        yield "unused_classes", unused, "class", "{} without objects"
        is_region = region_flags(rows)
        yield (
            "crowd",
            int(is_region.sum()) // max(len(rows.classes), 1),
            "ignore region",
            "{}, so none is written",
        )
        for flag in ("crowd", "ignore", "difficult"):
            what = f"the {flag} flag of {{}}, to be scored like any other"
            yield flag, int((getattr(rows, flag) & ~is_region).sum()), "object", what
        stated = int((~np.isclose(rows.area, usual_areas)).sum())
        yield "area", stated, "object", "the areas of {}, on which the size ranges depend"
