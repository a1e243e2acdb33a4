"""YOLO's label files: boxes, polygons (segments and oriented boxes) and poses."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal

import numpy as np

from deteval._utils.arrays import offsets_of
from deteval._utils.files import write_folder
from deteval.data import Annotations, Conventions, Detections, GroundTruth
from deteval.errors import InputError, short_repr, suggest
from deteval.formats.base import Format, Source, Writer
from deteval.formats.folders import label_file_stems
from deteval.formats.infer import MAX_NORMALISED, is_normalised
from deteval.formats.options import SourceOptions
from deteval.formats.text import (
    Fields,
    Lines,
    box_fields,
    build_from_lines,
    is_tracked,
    split_lines,
)
from deteval.formats.text_files import quoted, ragged_numbers, require
from deteval.formats.yolo.dataset import open_dataset
from deteval.shapes.boxes import convert_boxes
from deteval.shapes.keypoints import Keypoints
from deteval.shapes.polygons import Polygons
from deteval.tabular.cells import Cells

# What rows with more numbers than a box hold. None if nobody has said.
Extra = Literal["outlines", "keypoints"] | None


def sniff(source: Source, options: SourceOptions) -> bool:
    if source.kind == "yaml" or options.shapes != "boxes":
        return True
    lines = source.load(split_lines)
    if not lines.are_numbered or not len(lines.cells) or lines.counts.max() > 5:
        return lines.are_numbered
    # These three numbers belong to the box, wherever a score stands.
    return is_normalised(lines.sample(1, 3), options)


def read(source: Source, options: SourceOptions, extra: Extra = None) -> Annotations:
    if source.kind != "yaml":
        return _read_labels(source, options, extra)
    dataset = open_dataset(source.path, options)
    extra = extra or ("keypoints" if dataset.has_poses else None)
    return dataset.complete(_read_labels(dataset.labels, options._replace(format="yolo"), extra))


def _read_labels(source: Source, options: SourceOptions, extra: Extra) -> Annotations:
    lines = source.load(split_lines)
    cells = lines.cells
    if options.shapes == "keypoints":
        fields = _pose_fields(cells, options)
    elif options.shapes == "outlines" and extra == "keypoints":
        advice = suggest("Pass {}.", iou_type="keypoints")
        raise InputError(f"{source.name} has keypoints, not outlines. " + advice, "missing-shape")
    elif options.shapes == "outlines":
        fields = _polygon_fields(cells, options)
    elif extra == "keypoints":
        require(cells, lines.counts >= 4, "a class and a box")
        form = "{} keypoints" + " score" * options.is_detections
        score = _last_as_score(cells, options.is_detections)
        fields = Fields(lines.numbers(), form, score, has_unread_shapes=True)
    elif lines.are_numbered and lines.counts.max(initial=0) > 5:
        tracked = not extra and is_tracked(lines, options)
        fields = box_fields(lines, options, "last") if tracked else _bounds(lines, options, extra)
    else:
        fields = box_fields(lines, options, "last" if options.format else None)
    return build_from_lines(source, options, fields, "YOLO text", usual="cxcywh")


def _last_as_score(cells: Cells, has_score: bool) -> dict[str, Any]:
    return {"score": cells.numbers(cells.width - 1, "the score")} if has_score else {}


def _bounds(lines: Lines, options: SourceOptions, extra: Extra) -> Fields:
    """The boxes around polygons, where only boxes are scored."""
    cells, counts = lines.cells, lines.counts
    if not extra and counts.min() == counts.max():
        raise InputError(
            f"{quoted(cells, 0)} has {counts[0]} numbers after the class, which is more than a "
            "box. "
            + suggest(
                "To score the boxes round polygons or oriented boxes, pass {}; for the boxes of "
                "pose labels, {}. To score the shapes themselves, pass {}, obb or keypoints.",
                options.hint("format", "yolo-segment"),
                options.hint("format", "yolo-pose"),
                iou_type="segm",
            ),
            "ambiguous-layout",
        )
    fields = _polygon_fields(cells, options)
    if not extra:
        inside = np.all(fields.boxes[:, :2] + fields.boxes[:, 2:] <= MAX_NORMALISED, axis=1)
        require(cells, inside | (counts <= 5), "a box, or a normalised polygon")
    columns = {**fields.columns, "shapes": None, "sized_by_shape": False}
    return Fields(fields.boxes, f"{fields.form}, as its box", columns, "xywh", (), True)


def _polygon_fields(cells: Cells, options: SourceOptions) -> Fields:
    """Rows of corners. A row of four numbers among them is a plain box."""
    counts = cells.width - 1
    has_score = bool(options.is_detections and len(cells) and counts[np.argmax(counts > 5)] % 2)
    expected = "a class and a box or a polygon" + " and a score" * has_score
    require(cells, (counts % 2 == has_score) & (counts >= 4), expected)
    numbers, offsets = ragged_numbers(cells, 1, has_score)
    polygons = Polygons.from_rings(numbers, np.diff(offsets) // 2)
    boxes, is_box = polygons.bounds(), np.diff(offsets) == 4
    centred = numbers[offsets[:-1][is_box, None] + np.arange(4)]
    boxes[is_box] = convert_boxes(centred, "cxcywh", "xywh")
    drawn = polygons.take(np.flatnonzero(~is_box))
    shapes = Polygons(drawn.points, drawn.ring_offsets, offsets_of(~is_box))
    columns = {"shapes": shapes, "sized_by_shape": True, **_last_as_score(cells, has_score)}
    return Fields(boxes, "polygon" + " score" * has_score, columns, "xywh")


def _pose_fields(cells: Cells, options: SourceOptions) -> Fields:
    if not len(cells):
        return Fields(
            np.empty((0, 4)), "{} keypoints", {"shapes": Keypoints.from_user([])}, "cxcywh"
        )
    expected = "a class, a box, and x, y and perhaps a visibility for each keypoint"
    require(cells, cells.width >= 7, expected)
    usual = int(np.bincount(cells.width).argmax())
    require(cells, cells.width == usual, f"{usual} fields, as the other rows have")
    boxes, rest = np.hsplit(ragged_numbers(cells, 1)[0].reshape(len(cells), -1), [4])
    # Each layout that fits, likeliest first: keypoints, values per keypoint, and a score or none.
    layouts = [
        ((rest.shape[1] - has_score) // size, size, has_score)
        for size in (3, 2)
        for has_score in ((True, False) if options.is_detections else (False,))
        if (rest.shape[1] - has_score) % size == 0
    ]
    truth = options.truth().shapes if options.truth else None
    if isinstance(truth, Keypoints) and truth.per_row:
        layouts = [layout for layout in layouts if layout[0] == truth.per_row]
        expected = f"a class, a box and the ground truth's {truth.per_row} keypoints"
    elif options.is_detections:
        layouts.sort(key=lambda layout: layout[0] != 17)  # COCO's skeleton is the commonest
    elif not np.isin(rest[:, 2::3], (0, 1, 2)).all():
        layouts = [layout for layout in layouts if layout[1] == 2]
    if not layouts:
        found = f"{cells.origin.location(0)}: found {short_repr(cells.line(0))}"
        raise InputError(f"{found}, but expected {expected}.", "keypoint-count")
    count, size, has_score = layouts[0]
    points = rest[:, : count * size].reshape(len(cells), count, size)
    if size == 2:  # a point that is not labelled has a negative coordinate
        points = np.dstack([points, (points >= 0).all(axis=2)])
    columns = {"shapes": Keypoints.of(points), **_last_as_score(cells, has_score)}
    return Fields(boxes, "{} keypoints" + " score" * has_score, columns, "cxcywh")


def write(rows: Annotations, path: str, truth: GroundTruth | None) -> None:
    """One file per image, and ``classes.txt``."""
    classes = rows.classes
    by_position = classes.has_names or any(name.startswith("-") for name in classes.names)
    indices = range(len(classes)) if by_position else classes.names
    numbers = convert_boxes(rows.boxes, "xywh", "cxcywh")
    if not rows.normalised:
        numbers /= np.tile(rows.images.sizes, 2)[rows.image]
    if isinstance(rows, Detections):
        numbers = np.column_stack([numbers, rows.score])
    stems = label_file_stems(rows, reserved=["classes"])
    lines: list[list[str]] = [[] for _ in stems]
    for image, label, row in zip(rows.image, rows.label.tolist(), numbers.tolist(), strict=True):
        lines[image].append(f"{indices[label]} {' '.join(map(repr, row))}\n")
    files = {f"{stem}.txt": "".join(lines[image]) for image, stem in enumerate(stems)}
    if by_position:
        files["classes.txt"] = "".join(f"{' '.join(name.split())}\n" for name in classes.names)
    write_folder(path, files)


FORMAT = Format(
    read,
    sniff,
    Conventions(class_key="index", one_file_per_image=True, states_areas=False),
    ("boxes", "outlines", "keypoints"),
    aliases="yolotxt yolotext darknet yolodarknet yolov5 yolov7 yolov8 yaml",
    also_means=("ultralytics",),
    writer=Writer(write, holds=("unused_classes",), coordinates="normalised"),
)
POSES = Format(partial(read, extra="keypoints"), None, FORMAT.conventions, FORMAT.shapes)
SEGMENTS = POSES._replace(read=partial(read, extra="outlines"), aliases="yoloseg yoloobb")
