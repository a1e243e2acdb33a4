"""Builds shapes from the fields of COCO records: masks, polygons, poses and turned boxes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data import Attributes, Rows
from deteval._data.shapes.base import Shapes
from deteval._data.shapes.keypoints import Keypoints
from deteval._data.shapes.masks import MAX_PIXELS, MAX_SIDE, Masks, Segmentations
from deteval._data.shapes.polygons import Polygons
from deteval._io.formats.coco import _scan
from deteval._io.formats.coco.records import shape_fields
from deteval._utils.arrays import is_missing, offsets_of, take_ragged
from deteval._utils.choices import ShapeKind
from deteval._utils.errors import InputError, short_repr

Columns = dict[str, NDArray[Any]]
Location = Callable[[int], str]


def shape_columns(columns: Columns, location: Location, kind: ShapeKind) -> dict[str, Any]:
    """Return the shapes, and any boxes and areas that they imply, for `Annotations.build`."""
    has_no_boxes = len(columns["bbox"]) and is_missing(columns["bbox"][:, 0]).all()
    only_poses = kind == "boxes" and len(columns["keypoints"]) and not columns["outline"].any()
    if kind == "keypoints" or only_poses:
        is_truth = "area" in columns
        poses = {"shapes": keypoints_of(columns, location, may_be_absent=is_truth)}
        return poses | (_sized_by_masks(columns, location) if has_no_boxes and not is_truth else {})
    shapes = segmentations_of(columns, location)
    if has_no_boxes and kind == "outlines" and shapes.polygons.drawn().all():
        # Classes may have to be joined by their boxes, before the shapes are prepared.
        return {"shapes": shapes, "boxes": shapes.polygons.bounds(), "sized_by_shape": True}
    return {"shapes": shapes}


def shapes_from_fields(
    records: Sequence[Mapping[str, Any]], location: Location, kind: ShapeKind
) -> Shapes:
    """Build the shapes of any format that can give them as COCO's fields."""
    if kind == "boxes3d":
        return boxes_in_space([record.get("box3d") for record in records], location)
    if kind == "keypoints":
        fields = shape_fields(records, _scan.KEYPOINTS | _scan.ANNOTATION, location)
        return keypoints_of(fields, location, may_be_absent=True)
    return segmentations_of(shape_fields(records, _scan.SEGMENTATION, location), location)


def boxes_in_space(cells: Sequence[Any], location: Location) -> Shapes:
    """Build 3-D boxes from each record's field `box3d`."""
    from deteval._data.shapes.boxes3d import Boxes3D

    values = np.empty((len(cells), 7))
    for row, cell in enumerate(cells):
        try:
            values[row] = np.nan if cell is None else np.reshape(cell, 7)  # None: a background row
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"{location(row)}: box3d is {short_repr(cell)}; it must be seven numbers: the "
                "centre's x, y and z, the length, width and height, and the yaw.",
                "missing-shape",
            ) from error
    return Boxes3D(values)


def keypoints_of(columns: Columns, location: Location, may_be_absent: bool) -> Keypoints:
    """Build poses. With `may_be_absent`, as for ground truth, a missing pose is unlabelled."""
    counts = columns["n_keypoints"]
    has_points = counts > 0
    usual = int(np.bincount(counts[has_points]).argmax()) if has_points.any() else 0
    invalid = (counts != usual) | (counts % 3 != 0)
    invalid &= has_points | (not may_be_absent)
    if invalid.any():
        row = int(invalid.argmax())
        expected = (
            f"the others have {usual}" if counts[row] != usual else "it needs a multiple of 3"
        )
        raise InputError(
            f"{location(row)}: keypoints has {counts[row]} numbers, but {expected}: x, y and a "
            "visibility for each keypoint.",
            "keypoint-count",
        )
    points = columns["keypoints"].reshape(int(has_points.sum()), usual // 3, 2 + may_be_absent)
    if not has_points.all():
        points, present = np.zeros((len(counts), *points.shape[1:])), points
        points[has_points] = present
    if not may_be_absent:
        return Keypoints(points, ~has_points)
    return Keypoints.of(points, columns["num_keypoints"])


def _sized_by_masks(columns: Columns, location: Location) -> dict[str, Any]:
    """Take the boxes and areas of poses without boxes from their masks, as pycocotools does."""
    if not (columns["outline"] == _scan.COMPRESSED_RLE).all():
        return {}
    masks = segmentations_of(columns, location).masks
    invalid = np.any((masks.sizes < 0) | (masks.sizes > MAX_SIDE), axis=1)
    if invalid.any() or (invalid := masks.areas() < 0).any():
        message = f"{location(int(invalid.argmax()))}: the RLE is corrupt. Encode the mask again."
        raise InputError(message, "invalid-mask")
    return {"boxes": masks.bounds(), "stated_area": masks.areas()}


def segmentations_of(columns: Columns, location: Location) -> Segmentations:
    kind, numbers, lengths = columns["outline"], columns["numbers"], columns["ring_lengths"]
    with np.errstate(invalid="ignore"):
        size = columns["size"].astype(np.int64)
    size[np.flatnonzero(kind < _scan.COMPRESSED_RLE)] = 0
    differs = (size != columns["size"]).view(np.uint16)[:, 0] != 0  # in either of the two
    if (invalid := differs & (kind >= _scan.COMPRESSED_RLE)).any():
        row = int(invalid.argmax())
        raise InputError(
            f"{location(row)}: the RLE's size is {columns['size'][row].tolist()}; it must be a "
            "whole height and width.",
            "mask-size",
        )
    masks = Masks.from_text(columns["text"], columns["n_text"], size)

    # A plain RLE's counts were read as if they were its row's one ring.
    ring_row = np.arange(len(kind)).repeat(columns["n_rings"])
    is_runs = kind[ring_row] == _scan.PLAIN_RLE
    if is_runs.any():
        picked, offsets = take_ragged(offsets_of(lengths), np.flatnonzero(is_runs))
        runs, rows = numbers[picked], ring_row[is_runs]
        is_valid = (runs == runs.round()) & (runs >= 0) & (runs <= MAX_PIXELS)
        runs = np.where(is_valid, runs, -1).astype(np.int64)  # which is refused as corrupt
        masks = masks.replaced(rows, Masks.from_runs(runs, offsets, masks.sizes[rows]))
        numbers = np.delete(numbers, picked)
        lengths, ring_row = lengths[~is_runs], ring_row[~is_runs]
    if (lengths == 2).any():
        lengths, ring_row = _with_points_joined(lengths, ring_row)
    if (invalid := lengths % 2 == 1).any():
        raise InputError(
            f"{location(int(ring_row[invalid][0]))}: a polygon has {lengths[invalid][0]} numbers; "
            "it needs an x and a y for each corner.",
            "invalid-polygon",
        )
    rings = offsets_of(np.bincount(ring_row, minlength=len(kind)))
    return Segmentations(Polygons(numbers.reshape(-1, 2), offsets_of(lengths // 2), rings), masks)


def _with_points_joined(lengths: NDArray[Any], ring_row: NDArray[Any]) -> tuple[Any, Any]:
    """Make one ring of each `segmentation` that is a list of three or more [x, y] points.

    The arguments, and the results, hold the length and the row of each ring.
    """
    n_rings = np.bincount(ring_row)[ring_row]
    is_point = (np.bincount(ring_row, lengths != 2)[ring_row] == 0) & (n_rings >= 3)
    is_kept = ~is_point | (np.diff(ring_row, prepend=-1) != 0)
    joined = np.where(is_point, 2 * n_rings, lengths).astype(lengths.dtype)
    return joined[is_kept], ring_row[is_kept]


def with_boxes_turned(rows: Rows) -> Rows:
    """Give each turned box its corners as an outline, and the upright box around them.

    CVAT's COCO export holds such a box as it was before the turn, with an angle in degrees.
    """
    from deteval._io.parsers.labelling_tools.shapes import turned_box
    from deteval._io.parsers.special_rows import ROTATIONS, UNREAD_ROTATION, is_turned
    from deteval._io.tables.numbers import parse_number

    attributes = dict(rows.attributes.readable([]))
    cells = list(attributes.get("attributes", ()))
    turned = [
        row
        for row, cell in enumerate(cells)
        if isinstance(cell, dict) and is_turned(cell.get("rotation"))
    ]
    if not turned or rows.normalised:
        return rows
    boxes, unread = rows.boxes.copy(), dict(rows.unread.readable([]))
    outlines: list[Any] = list(unread.get("segmentation", [[]] * len(rows)))
    for row in turned:
        left, top, width, height = boxes[row].tolist()
        angle = math.radians(parse_number(str(cells[row]["rotation"]).replace(",", ".")) or 0)
        shape = turned_box(left + width / 2, top + height / 2, width, height, angle)
        corners = np.reshape(shape.segmentation(), (4, 2))
        boxes[row] = [*corners.min(axis=0), *np.ptp(corners, axis=0)]
        outlines[row] = outlines[row] or shape.segmentation()
        cells[row] = cells[row] | {"rotation": 0.0}
    shapes = rows.shapes
    if shapes is not None and shapes.kind == "outlines":
        records = [{"segmentation": outline} for outline in outlines]
        shapes = shapes_from_fields(records, rows.location, "outlines")
    rows = replace(
        rows,
        boxes=boxes,
        shapes=shapes,
        attributes=Attributes((attributes | {"attributes": cells}).copy),
        unread=Attributes((unread | {"segmentation": outlines}).copy),
    )
    if any(is_turned(angle) for name in ROTATIONS for angle in attributes.get(name, ())):
        return rows
    findings = rows.metadata.findings
    return rows.with_metadata(findings=tuple(f for f in findings if f.code != UNREAD_ROTATION))
