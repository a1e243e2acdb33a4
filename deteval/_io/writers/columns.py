"""Turns rows and their attributes into columns of plain values, for the writers."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data import Annotations, Detections, GroundTruth, Id
from deteval._data.attributes import TAKEN_PREFIX, flattened
from deteval._io.parsers.column_names import USED_COLUMNS
from deteval._io.parsers.optional_columns import shape_columns
from deteval._io.parsers.special_rows import ROTATIONS
from deteval._io.tables.header import column_key
from deteval._io.writers.lines import Coded
from deteval._utils.arrays import FloatArray

# What the readers of labelling tools take for a score or a flag.
_DRAWN_FIELDS = ("score", "confidence", "difficult", "iscrowd", "is_crowd")
TABLE_HOLDS = (
    "sizes",
    "detection_sizes",
    "frames",
    "class_ids",
    "area",
    "crowd",
    "difficult",
    "ignore",
    "attributes",
    "detection_attributes",
)
# An angle keeps its name, since whoever scores the table must still hear of it.
_TAKEN = [name for name in USED_COLUMNS if name not in ROTATIONS]


def plain_values(column: NDArray[Any]) -> list[Any]:
    """Return a column as Python values. A gap is None, and whole numbers beside one stay whole."""
    if column.dtype.kind != "f" or not (is_gap := np.isnan(column)).any():
        return column.tolist()
    numbers = column[~is_gap]
    kind = int if (np.abs(numbers) < 2**53).all() and not (numbers % 1).any() else float
    return [None if gap else kind(value) for value, gap in zip(column, is_gap, strict=True)]


def free_names(columns: Mapping[str, NDArray[Any]], taken: Iterable[str]) -> dict[str, list[Any]]:
    """Return the columns' values, with a prefix for each name that the format uses itself."""
    keys = set(map(column_key, taken))
    return {
        f"{TAKEN_PREFIX}{name}" if column_key(str(name)) in keys else str(name): plain_values(cells)
        for name, cells in columns.items()
    }


def flat_attributes(rows: Annotations, taken: Iterable[str] = ()) -> dict[str, list[Any]]:
    """Return the attributes and annotation ids for a format without nesting. Lists become JSON."""
    columns = flattened(rows.attributes)
    if isinstance(rows, GroundTruth) and has_chosen_ids(rows):
        columns.setdefault("annotation_id", np.asarray(rows.ids))
    return {
        name: [json_text(value) if isinstance(value, list | dict) else value for value in values]
        for name, values in free_names(columns, (*_DRAWN_FIELDS, *taken)).items()
        if any(value is not None for value in values)
    }


def has_chosen_ids(truth: GroundTruth) -> bool:
    """Tell whether the annotation ids say more than the order of the rows."""
    return truth.ids is not None and truth.ids.tolist() != list(range(1, len(truth) + 1))


def attribute_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def json_text(value: Any) -> str:
    """Return JSON. Fields that were given in memory may hold arrays, or anything else."""
    return json.dumps(
        value, default=lambda other: other.tolist() if hasattr(other, "tolist") else _text(other)
    )


def _text(value: Any) -> str:
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)


def table_columns(rows: Annotations) -> dict[str, FloatArray | Coded]:
    """Lay out a row per box and then, for each image without one, a row with only the image."""
    images, classes = rows.images, rows.classes
    of_images: dict[str, Sequence[Any]] = {"image_id": _one_type(images.ids)}
    if any(images.file_names):
        of_images["file_name"] = images.file_names
    if not np.isnan(images.sizes).all():
        lengths = np.where(np.isnan(images.sizes), None, images.sizes).T.tolist()  # type: ignore[call-overload]
        of_images |= zip(("image_width", "image_height"), lengths, strict=True)
    if any(images.sequence):
        of_images["sequence"] = images.sequence
    if images.are_frames:
        of_images["frame"] = images.frame.tolist()
    of_classes = {"class_id": _one_type(classes.ids)}
    of_classes |= {"class_name": classes.names} if classes.states_names else {}
    of_boxes: dict[str, Any] = {key: Coded(of_classes[key], rows.label) for key in of_classes}
    of_boxes |= zip(("left", "top", "width", "height"), rows.boxes.T, strict=True)
    if isinstance(rows, Detections):
        of_boxes["score"] = rows.score
    elif isinstance(rows, GroundTruth):
        flags = {"iscrowd": rows.crowd, "difficult": rows.difficult, "ignore": rows.ignore}
        of_boxes["area"] = rows.area
        of_boxes |= {key: Coded((0, 1), flag.astype(np.int32)) for key, flag in flags.items()}
    listed = shape_columns(rows)
    listed |= {key: _one_kind(values) for key, values in flat_attributes(rows, _TAKEN).items()}
    of_boxes |= {key: Coded(values, np.arange(len(rows))) for key, values in listed.items()}
    empty = np.flatnonzero(rows._per_image == 0)
    image = np.concatenate([rows.image, empty])
    columns = {key: Coded(values, image) for key, values in of_images.items()}
    return columns | {key: _with_gaps(column, len(empty)) for key, column in of_boxes.items()}


def _with_gaps(column: FloatArray | Coded, count: int) -> FloatArray | Coded:
    """Append `count` empty cells, which are NaN among numbers."""
    if not isinstance(column, Coded):
        return np.pad(column, (0, count), constant_values=np.nan)
    codes = np.pad(column.codes, (0, count), constant_values=len(column.values))
    return Coded([*column.values, None], codes)


def _one_kind(values: list[Any]) -> list[Any]:
    """Convert values of mixed or unusual types to text, as a column of Parquet has one type."""
    types = set(map(type, values)) - {type(None)}
    if types in ({bool}, {str}) or (
        types <= {int, float} and all(abs(value) < 2**63 for value in values if type(value) is int)
    ):
        return values
    return [None if value is None else attribute_text(value) for value in values]


def _one_type(ids: Sequence[Id]) -> Sequence[Id]:
    fits = all(isinstance(value, int) and abs(value) < 2**63 for value in ids)
    return ids if fits else list(map(str, ids))
