"""Writes ground truth and detections as YOLO's label files, with ``classes.txt``."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth
from deteval._data.shapes.boxes import convert_boxes
from deteval._data.shapes.keypoints import Keypoints
from deteval._io.format import Writer
from deteval._io.writers.lines import Coded, spaced_lines
from deteval._io.writers.shapes import rings_of
from deteval._io.writers.text import files_by_image
from deteval._utils.arrays import FloatArray
from deteval._utils.outputs import write_folder


def write(rows: Annotations, path: str, truth: GroundTruth | None) -> None:
    classes = rows.classes
    by_position = classes.has_names or any(name.startswith("-") for name in classes.names)
    indices = range(len(classes)) if by_position else classes.names
    lines = _lines(rows, list(map(str, indices)))
    files = files_by_image(rows, lines, reserved=["classes"])
    if by_position:
        files["classes.txt"] = "".join(f"{' '.join(name.split())}\n" for name in classes.names)
    elif classes.states_names:  # the names are the ids, which must keep their meaning as both
        in_order = classes.ids == tuple(range(len(classes)))
        table = ["id,name", *(f"{name},{name}" for name in classes.names)]
        entries = classes.names if in_order else table
        files["classes.txt"] = "".join(f"{entry}\n" for entry in entries)
    write_folder(path, files)


def _lines(rows: Annotations, indices: list[str]) -> Iterable[str]:
    """Return each row's line: its class, its coordinates as fractions of the image, any score."""
    sizes = np.ones((len(rows), 2)) if rows.normalised else rows.images.sizes[rows.image]
    boxes = convert_boxes(rows.boxes, "xywh", "cxcywh") / np.tile(sizes, 2)
    if rows.shapes is None:
        columns: list[Any] = [*boxes.T]
    else:
        texts = [" ".join(map(repr, numbers)) for numbers in _shape_numbers(rows, boxes, sizes)]
        columns = [Coded(texts, np.arange(len(rows)))]
    columns += [rows.score] if isinstance(rows, Detections) else []
    return spaced_lines([Coded(indices, rows.label), *columns], len(rows))


def _shape_numbers(rows: Annotations, boxes: FloatArray, sizes: FloatArray) -> list[list[float]]:
    """List each row's polygon, or box and keypoints, as fractions of its image's size."""
    if not isinstance(rows.shapes, Keypoints):
        return [
            (ring / size).ravel().tolist() for ring, size in zip(rings_of(rows), sizes, strict=True)
        ]
    poses = rows.shapes.scaled(1 / sizes)
    return [
        [*box, *poses.with_visibility(row).ravel().tolist()]
        for row, box in enumerate(boxes.tolist())
    ]


# A line holds a box or a shape, so shapes are written only where they are asked for.
WRITER = Writer(
    write,
    ("unused_classes", "class_ids", "outlines", "keypoints"),
    coordinates="normalised",
    iou_type="bbox",
)
