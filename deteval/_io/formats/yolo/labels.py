"""YOLO's label files: boxes, polygons (segments and oriented boxes) and poses."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Literal

import numpy as np

from deteval._data import Annotations, Conventions
from deteval._data.geometry import get_geometry
from deteval._data.shapes.boxes import convert_boxes
from deteval._data.shapes.polygons import Polygons
from deteval._io.format import ALL_SHAPES, Format, Source
from deteval._io.formats.text import (
    Fields,
    Lines,
    box_fields,
    build_from_lines,
    describe_fields,
    folder_of,
    is_tracked,
    split_lines,
    track_column,
)
from deteval._io.formats.yolo.dataset import open_dataset
from deteval._io.formats.yolo.poses import PoseSettings, fits_pose, pose_fields, pose_settings
from deteval._io.formats.yolo.writer import WRITER
from deteval._io.options import SourceOptions
from deteval._io.parsers.layouts import MAX_NORMALISED, OpenLayoutError, is_normalised
from deteval._io.parsers.text_files import quoted, ragged_numbers, require
from deteval._io.sidecars.class_names import name_files_near, read_yaml
from deteval._io.tables.cells import Cells
from deteval._utils.arrays import offsets_of
from deteval._utils.errors import InputError, suggest
from deteval._utils.files import extension_of

# What rows with more numbers than a box hold. None if the format's name does not say.
Extra = Literal["outlines", "keypoints"] | None
_TRACKED_OBB = 11  # fields: the class, four corners, the score and the track


def sniff(source: Source, options: SourceOptions) -> bool:
    if source.kind == "yaml" or options.shapes != "boxes":
        return True
    lines = source.load(split_lines)
    if not lines.are_numbered or not len(lines.cells) or is_tracked(lines, options):
        return lines.are_numbered
    # These three numbers belong to the box, wherever a score stands.
    return is_normalised(lines.sample(1, 3), options)


def read(source: Source, options: SourceOptions, extra: Extra = None) -> Annotations:
    if source.kind != "yaml":
        return _read_labels(source, options, extra, None)
    dataset = open_dataset(source.path, options)
    options = options._replace(format="yolo", names=options.names or source.path)
    return dataset.complete(_read_labels(dataset.labels, options, extra, dataset.poses))


def _read_labels(
    source: Source, options: SourceOptions, extra: Extra, poses: PoseSettings | None
) -> Annotations:
    """Read label files. `poses` holds the keypoint settings of a data.yaml, if there is one."""
    lines = source.load(split_lines)
    is_long = lines.are_numbered and lines.counts.max(initial=0) > 5
    if not extra and options.shapes == "boxes" and (not is_long or is_tracked(lines, options)):
        fields = box_fields(lines, options, "last" if options.format or is_long else None)
        fields = fields._replace(keypoint_shape=poses and poses.shape)
        return build_from_lines(source, lines, options, fields, "YOLO text", usual="cxcywh")
    poses = poses or _pose_settings(source, options)
    shape = poses and poses.shape
    extra = extra or ("keypoints" if shape and fits_pose(lines.cells, shape) else None)
    if options.shapes == "outlines" and extra == "keypoints":
        advice = suggest("Pass {}.", iou_type="keypoints")
        raise InputError(f"{source.name} has keypoints, not outlines. " + advice, "missing-shape")
    if options.shapes == "keypoints" or extra == "keypoints":
        fields = pose_fields(lines, options, shape)
    elif options.shapes == "outlines":
        fields = _polygon_fields(lines.cells, options)
    elif is_long:
        fields = _bounds(lines, options, extra, has_no_poses=poses is not None and not shape)
    else:
        fields = box_fields(lines, options, "last")
    rows = build_from_lines(source, lines, options, fields, "YOLO text", usual="cxcywh")
    return rows.with_metadata(sigmas=poses.sigmas if poses else ())


def _pose_settings(source: Source, options: SourceOptions) -> PoseSettings | None:
    """Find the keypoint settings in the ground truth, or in a data.yaml nearby."""
    if options.truth is not None:
        truth = options.truth()
        count = getattr(truth.shapes, "per_row", 0)
        if shape := truth.metadata.keypoint_shape or (count and (count, 3)):
            return PoseSettings(shape)
        return PoseSettings() if truth.conventions.class_key == "index" else None
    stated = [os.fspath(options.names)] if isinstance(options.names, str | os.PathLike) else []
    for path in chain(stated, *name_files_near(folder_of(source))):
        if extension_of(path) in ("yaml", "yml"):
            with suppress(InputError):  # a stray file does no harm
                return pose_settings(path, read_yaml(path))
    return None


def _bounds(lines: Lines, options: SourceOptions, extra: Extra, has_no_poses: bool) -> Fields:
    """Return the boxes around polygons, for a run that scores only boxes."""
    cells, counts = lines.cells, lines.counts
    if not extra and not has_no_poses and counts.min() == counts.max():
        formats = "yolo-segment", "yolo-pose"
        problem = f"{quoted(cells, 0)} has {counts[0]} numbers after the class"
        advice = suggest(
            "To score the boxes round polygons or oriented boxes, pass {}; for the boxes of "
            "pose labels, {}. To score the shapes themselves, pass {}, obb or keypoints.",
            *(options.hint("format", name) for name in formats),
            iou_type="segm",
        )
        message = f"{problem}, which is more than a box. " + advice
        raise OpenLayoutError.of(message, "format", formats)
    fields = _polygon_fields(cells, options)
    if not extra:
        inside = np.all(fields.boxes[:, :2] + fields.boxes[:, 2:] <= MAX_NORMALISED, axis=1)
        require(cells, inside | (counts <= 5), "a box, or a normalised polygon")
    columns = {**fields.columns, "shapes": None, "sized_by_shape": False}
    return Fields(fields.boxes, f"{fields.form}, as its box", columns, "xywh", (), True)


def _polygon_fields(cells: Cells, options: SourceOptions) -> Fields:
    """Read each row as the corners of a polygon. A row of only four numbers is a plain box."""
    cells, tracks = _without_track_ids(cells, options) if options.is_detections else (cells, {})
    counts = cells.width - 1
    has_score = bool(options.is_detections and len(cells) and counts[np.argmax(counts > 5)] % 2)
    expected = "a class and a box or a polygon" + (" and a score" if has_score else "")
    require(cells, (counts % 2 == has_score) & (counts >= 4), expected)
    numbers, offsets = ragged_numbers(cells, 1, has_score)
    polygons = Polygons.from_rings(numbers, np.diff(offsets) // 2)
    boxes, is_box = polygons.bounds(), np.diff(offsets) == 4
    centred = numbers[offsets[:-1][is_box, None] + np.arange(4)]
    boxes[is_box] = convert_boxes(centred, "cxcywh", "xywh")
    drawn = polygons.take(np.flatnonzero(~is_box))
    shapes = Polygons(drawn.points, drawn.ring_offsets, offsets_of(~is_box))
    columns = {"shapes": shapes, "sized_by_shape": True, **tracks}
    columns |= {"score": cells.numbers(cells.width - 1, "the score")} if has_score else {}
    return Fields(boxes, describe_fields("polygon", columns), columns, "xywh")


def _without_track_ids(cells: Cells, options: SourceOptions) -> tuple[Cells, dict[str, Any]]:
    """Split off the whole number that a tracker adds after the normalised ones in some frames."""
    if not len(cells):
        return cells, {}
    last, before = (cells.plain_numbers(np.maximum(cells.width - back, 0)) for back in (1, 2))
    has_id = (last >= 1) & (last % 1 == 0) & (before <= MAX_NORMALISED)
    # A lone 1 may be a score or a corner. Only after a score is it an id.
    is_tracked = (last[has_id] > 1).any() or (has_id.any() and (has_id == cells.width % 2).all())
    if get_geometry(options.iou_type).has_four_corners and cells.width.max() == _TRACKED_OBB:
        # No fifth corner is expected, so even 0 is an id.
        is_long = cells.width == _TRACKED_OBB
        if (last[is_long] % 1 == 0).all() and (cells.width[~is_long] == _TRACKED_OBB - 1).all():
            has_id, is_tracked = is_long, True
    if not is_tracked or (last[~has_id] > MAX_NORMALISED).any():
        return cells, {}
    return replace(cells, width=cells.width - has_id), track_column(np.where(has_id, last, np.nan))


FORMAT = Format(
    read,
    sniff,
    Conventions(class_key="index", one_file_per_image=True, states_areas=False),
    ALL_SHAPES,
    also_means=("ultralytics", "ultralytics-results", "darknet-json"),
    fields="class cx cy w h",
    writer=WRITER,
    summary="YOLO text, or `data.yaml`",
)
POSES = Format(
    partial(read, extra="keypoints"),
    conventions=FORMAT.conventions,
    shapes=ALL_SHAPES,
    writer=WRITER._replace(iou_type="keypoints"),
    summary="YOLO keypoints",
)
SEGMENTS = POSES._replace(
    read=partial(read, extra="outlines"),
    writer=WRITER._replace(iou_type="segm"),
    summary="YOLO polygons or oriented boxes",
)
