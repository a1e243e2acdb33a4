"""The columns that ground truth and detections share, from the arrays that a user gives."""

from __future__ import annotations

from typing import Any

import numpy as np

from deteval._data.id_tables import Categorical, encode_ids
from deteval._data.shapes.base import Shapes
from deteval._data.shapes.boxes import convert_boxes
from deteval._utils.arrays import check_column
from deteval._utils.errors import InputError, short_repr
from deteval._utils.missing import MISSING


def array_columns(
    image_ids: Any, labels: Any, boxes: Any, masks: Any, keypoints: Any, polygons: Any, boxes3d: Any
) -> dict[str, Any]:
    """Check and copy the arrays, and return them as arguments for `Annotations.build`."""
    from deteval._data.shapes.boxes3d import Boxes3D
    from deteval._data.shapes.keypoints import Keypoints
    from deteval._data.shapes.masks import Masks
    from deteval._data.shapes.polygons import Polygons

    kinds: list[tuple[type[Shapes], Any]] = [
        (Masks, masks),
        (Keypoints, keypoints),
        (Polygons, polygons),
        (Boxes3D, boxes3d),
    ]
    supplied = [(kind, values) for kind, values in kinds if values is not None]
    if len(supplied) > 1:
        raise InputError(
            "Give only one of masks, keypoints, polygons and boxes3d: that to be scored."
        )
    shapes = None
    for kind, values in supplied:
        if not hasattr(values, "__iter__"):
            raise InputError(f"Shapes need one entry per row: got {short_repr(values)}.")
        shapes = kind.from_user(values)
    if boxes is not None:
        numbers = convert_boxes(boxes, "xywh", "xywh")
    elif shapes is not None:
        numbers = np.full((len(shapes), 4), MISSING)
    else:
        raise InputError("Give boxes, masks, keypoints, polygons or boxes3d.")
    columns: dict[str, Any] = {"boxes": numbers, "shapes": shapes, "sized_by_shape": boxes is None}
    for key, name, ids in (("images", "image_ids", image_ids), ("classes", "labels", labels)):
        columns[key] = Categorical(*encode_ids(ids, name))
        check_column(columns[key].codes, name, len(numbers))
    return columns
