"""Rows as the columns that CSV and Parquet are written with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth, Id
from deteval._io.parsers.column_names import USED_COLUMNS
from deteval._io.parsers.optional_columns import shape_columns
from deteval._io.parsers.special_rows import ROTATIONS
from deteval._io.writers.columns import attribute_text, flat_attributes

TABLE_HOLDS = (
    "sizes",
    "detection_sizes",
    "area",
    "crowd",
    "difficult",
    "ignore",
    "attributes",
    "detection_attributes",
)
# An angle keeps its name, since whoever scores the table must still hear of it.
_TAKEN = [name for name in USED_COLUMNS if name not in ROTATIONS]


def table_columns(rows: Annotations) -> dict[str, list[Any]]:
    """One row per box and then, for each image without one, a row that has only the image."""
    images, classes = rows.images, rows.classes
    of_images: dict[str, Sequence[Any]] = {"image_id": _one_type(images.ids)}
    if any(images.file_names):
        of_images["file_name"] = images.file_names
    if not np.isnan(images.sizes).all():
        lengths = np.where(np.isnan(images.sizes), None, images.sizes).T.tolist()  # type: ignore[call-overload]
        of_images |= zip(("image_width", "image_height"), lengths, strict=True)
    of_classes = {"class_id": _one_type(classes.ids)}
    of_classes |= {"class_name": classes.names} if classes.has_names else {}
    of_boxes = {
        key: [values[at] for at in rows.label.tolist()] for key, values in of_classes.items()
    }
    of_boxes |= zip(("left", "top", "width", "height"), rows.boxes.T.tolist(), strict=True)
    if isinstance(rows, Detections):
        of_boxes["score"] = rows.score.tolist()
    elif isinstance(rows, GroundTruth):
        flags = np.array([rows.crowd, rows.difficult, rows.ignore], int).tolist()
        of_boxes["area"] = rows.area.tolist()
        of_boxes |= zip(("iscrowd", "difficult", "ignore"), flags, strict=True)
    of_boxes |= shape_columns(rows)
    of_boxes |= {key: _one_kind(values) for key, values in flat_attributes(rows, _TAKEN).items()}
    empty = np.flatnonzero(np.bincount(rows.image, minlength=len(images)) == 0)
    image = np.concatenate([rows.image, empty]).tolist()
    columns = {key: [values[at] for at in image] for key, values in of_images.items()}
    return columns | {key: values + [None] * len(empty) for key, values in of_boxes.items()}


def _one_kind(values: list[Any]) -> list[Any]:
    """A column of Parquet has one type, so values of mixed or unusual types become text."""
    types = set(map(type, values)) - {type(None)}
    if types in ({bool}, {str}) or (
        types <= {int, float} and all(abs(value) < 2**63 for value in values if type(value) is int)
    ):
        return values
    return [None if value is None else attribute_text(value) for value in values]


def _one_type(ids: Sequence[Id]) -> Sequence[Id]:
    fits = all(isinstance(value, int) and abs(value) < 2**63 for value in ids)
    return ids if fits else list(map(str, ids))
