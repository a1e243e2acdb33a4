"""Shapes in text files: DOTA's quadrilaterals, and YOLO's oriented boxes, segments and poses."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

import numpy as np

from deteval._utils.arrays import MISSING, FloatArray, offsets_of
from deteval.data.annotations import Annotations
from deteval.errors import InputError, pluralize, short_repr
from deteval.findings import Finding
from deteval.formats.folders import sibling_folder
from deteval.formats.infer import is_normalised
from deteval.formats.options import Side
from deteval.formats.reading import Categorical, Reading, build_rows, parse_ids
from deteval.formats.sidecars.class_names import names_beside
from deteval.formats.text_files import TextRows, class_of, ragged_numbers, require, unscored
from deteval.shapes.boxes import convert_boxes
from deteval.shapes.keypoints import Keypoints
from deteval.shapes.polygons import Polygons
from deteval.tabular.cells import Cells

_CORNERS = "x1 y1 x2 y2 x3 y3 x4 y4"


def read_dota(text: TextRows, side: Side) -> Reading:
    """Labels, one file an image; or results, one file a class."""
    cells = text.cells
    if side.iou_type == "keypoints":
        raise InputError(
            f"{cells.origin.name} has no keypoints. Use --iou-type obb.", "missing-shape"
        )
    columns: dict[str, Any] = {}
    if side.scored:
        form = f"image score {_CORNERS}"
        require(cells, cells.width == 10, form)
        words, codes = cells.words(0)
        images = Categorical(parse_ids(words), codes)
        classes = text.by_file()._replace(ids=parse_ids([class_of(stem) for stem in text.stems]))
        columns["score"] = cells.numbers(1, "the score")
    else:
        form = f"{_CORNERS} class difficult"
        require(cells, cells.width >= 9, form)
        marked = (cells.width > 9) & ~np.isnan(cells.plain_numbers(cells.width - 1))
        words, codes = cells.words(8, cells.width - 1 - marked)
        images, classes = text.by_file(), Categorical(parse_ids(words), codes)
        columns["difficult"] = marked & (cells.plain_numbers(cells.width - 1) != 0)
    first = 2 * side.scored
    corners = np.column_stack([cells.numbers(first + each, "a coordinate") for each in range(8)])
    polygons = Polygons.from_rings(corners, np.full(len(cells), 4))
    origin = replace(cells.origin, format="dota")
    with np.errstate(invalid="ignore"):  # the checks report such rows
        rows = build_rows(side, origin, images, classes, polygons.bounds(), "xywh", **columns)
    how = f"DOTA text in {pluralize(len(text.stems), 'file')} ({form})"
    if side.iou_type == "bbox":
        how += ", as upright boxes; --protocol dota or --iou-type obb scores the quadrilaterals"
        return Reading(rows, how, tuple(text.findings))
    return Reading(_with_polygons(rows, polygons), how, tuple(text.findings))


def read_yolo_shapes(name: str, text: TextRows, side: Side) -> Reading:
    cells = text.cells
    words, codes = cells.words(0)
    classes = Categorical(parse_ids(words, padded=True), codes)
    posed = side.iou_type == "keypoints"
    boxes, shapes, scored = _poses(cells, side) if posed else _outlines(cells, side)
    findings: list[Finding] = [*text.findings]
    score = cells.numbers(cells.width - 1, "the score") if scored else np.ones(len(cells))
    if side.scored and not scored:
        findings += unscored(cells)
    normalised = is_normalised(boxes, side)
    origin = replace(cells.origin, format="yolo")
    rows = build_rows(
        side, origin, text.by_file(), classes, boxes, "xywh", normalised=normalised, score=score
    )
    rows = (
        _with_polygons(rows, shapes)
        if isinstance(shapes, Polygons)
        else replace(rows, shapes=shapes)
    )
    form = f"class {'cx cy w h keypoints' if posed else 'polygon'}{' score' * scored}"
    unit = "normalised" if normalised else "pixels"
    folder = name if os.path.isdir(name) else os.path.dirname(name) or os.curdir
    numbered = all(isinstance(each, int) for each in classes.ids)
    return Reading(
        rows,
        f"YOLO text in {pluralize(len(text.stems), 'file')} ({form}; {unit})",
        tuple(findings),
        names=names_beside(folder, classes.ids) if numbered else None,
        image_folders=(sibling_folder(folder, "labels", "images"),),
    )


def _with_polygons(rows: Annotations, polygons: Polygons) -> Annotations:
    """The rows with these shapes, whose own areas are to decide the size ranges."""
    changes: dict[str, Any] = {"shapes": polygons, "area": np.full(len(rows), MISSING)}
    return replace(rows, **changes)


def _outlines(cells: Cells, side: Side) -> tuple[FloatArray, Polygons, bool]:
    """Boxes (xywh), polygons, and whether rows end in a score. Four numbers are a plain box."""
    if side.format == "yolo-pose":
        raise InputError(
            f"{cells.origin.name} has keypoints, not outlines. Use --iou-type keypoints.",
            "missing-shape",
        )
    counts = cells.width - 1
    scored = bool(side.scored and len(cells) and counts[0] % 2)
    expected = "a class and the corners of a polygon" + " and a score" * scored
    require(cells, (counts % 2 == scored) & (counts >= 4), expected)
    numbers, offsets = ragged_numbers(cells, 1, scored)
    polygons = Polygons.from_rings(numbers, np.diff(offsets) // 2)
    plain = np.diff(offsets) == 4
    with np.errstate(invalid="ignore"):  # the checks report such rows
        boxes = polygons.bounds()
    boxes[plain] = convert_boxes(
        numbers[offsets[:-1][plain, None] + np.arange(4)], "cxcywh", "xywh"
    )
    drawn = polygons.take(np.flatnonzero(~plain))
    return boxes, Polygons(drawn.points, drawn.ring_offsets, offsets_of(~plain)), scored


def _poses(cells: Cells, side: Side) -> tuple[FloatArray, Keypoints, bool]:
    """Boxes (xywh), keypoints, and whether rows end in a score."""
    if not len(cells):
        return np.empty((0, 4)), Keypoints.from_user([]), side.scored
    expected = "a class, a box, and x, y and perhaps a visibility for each keypoint"
    require(cells, cells.width >= 7, expected)
    usual = int(np.bincount(cells.width).argmax())
    require(cells, cells.width == usual, f"{usual} fields, as the other rows have")
    numbers = ragged_numbers(cells, 1)[0].reshape(len(cells), -1)
    rest = numbers[:, 4:]
    # Each layout that fits, likeliest first: the values a keypoint, and whether a score follows.
    layouts = [
        (size, scored)
        for size in (3, 2)
        for scored in ((True, False) if side.scored else (False,))
        if (rest.shape[1] - scored) % size == 0
    ]
    truth = side.truth().shapes if side.truth else None
    if isinstance(truth, Keypoints) and truth.per_row:
        layouts = [each for each in layouts if rest.shape[1] - each[1] == each[0] * truth.per_row]
        expected = f"a class, a box and the ground truth's {truth.per_row} keypoints"
    elif not side.scored and not np.isin(rest[:, 2::3], (0, 1, 2)).all():
        layouts = [each for each in layouts if each[0] == 2]
    if not layouts:
        raise InputError(
            f"{cells.origin.place(0)}: found {short_repr(cells.line(0))}, but expected {expected}.",
            "keypoint-count",
        )
    size, scored = layouts[0]
    points = rest[:, : rest.shape[1] - scored].reshape(len(cells), -1, size)
    if size == 2:  # a point that is not labelled has a negative coordinate
        points = np.dstack([points, (points >= 0).all(axis=2)])
    boxes = convert_boxes(numbers[:, :4], "cxcywh", "xywh")
    return boxes, Keypoints.of(np.ascontiguousarray(points)), scored
