"""Detectron2's `Instances`, alone or in the dicts that its models take and return."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from deteval._data.shapes.polygons import Polygons
from deteval._io.per_image.frameworks.base import Converted, resized_mask, size_entries
from deteval._utils.arrays import as_array, as_floats
from deteval._utils.errors import InputError

_OF_IMAGE = ("image_id", "file_name")


def recognises(given: Any) -> bool:
    instances = given.get("instances") if isinstance(given, Mapping) else given
    return hasattr(instances, "get_fields") and hasattr(instances, "image_size")


def convert(given: Any, key: str) -> Converted:
    about = given if isinstance(given, Mapping) else {"instances": given}
    fields = {
        name.removeprefix("pred_").removeprefix("gt_"): getattr(value, "tensor", value)
        for name, value in about["instances"].get_fields().items()
    }
    if fields and not {"boxes", "classes"} <= fields.keys():
        raise InputError(f"These Instances need boxes and classes; they have {sorted(fields)}.")
    # A mapper's targets are of the resized image, and a model's predictions of the original.
    own = size_entries(about["instances"].image_size)
    size = {name: about.get(name, length) for name, length in own.items()}
    scale = np.array([size["width"] / own["width"], size["height"] / own["height"]])
    shapes = {name: fields.pop(name, None) for name in ("masks", "keypoints", "keypoint_heatmaps")}
    sample = Converted(fields, labels=fields.get("classes", []), **size)
    sample |= {name: about[name] for name in _OF_IMAGE if name in about}
    sample.pop("classes", None)
    if len(sample["labels"]) == 0:
        return sample
    boxes = as_floats(fields["boxes"], "boxes")
    if boxes.shape[1] == 5:  # RotatedBoxes turn anticlockwise, in degrees
        turned = Polygons.from_user(boxes * [1, 1, 1, 1, -np.pi / 180]).points.reshape(-1, 4, 2)
        sample["polygons"] = turned * scale
        boxes = np.hstack([turned.min(axis=1), turned.max(axis=1)])
    sample["boxes"] = boxes * np.tile(scale, 2)
    if key == "keypoints" and shapes[key] is not None:
        points = as_floats(shapes[key], key).copy()
        # Its points are half a pixel further on than COCO's, as its own export knows.
        points[..., :2] = points[..., :2] * scale - 0.5
        sample[key] = points
    elif key == "masks" and shapes[key] is not None:
        sample[key] = _masks(shapes[key], scale, **size)
    return sample


def _masks(masks: Any, scale: Any, width: int, height: int) -> Any:
    if not hasattr(masks, "polygons"):
        is_resized = (scale != 1).any()
        return (
            [resized_mask(as_array(m, "masks"), width, height) for m in masks]
            if is_resized
            else masks
        )
    from pycocotools import mask as codec

    rings = (
        [(np.reshape(ring, (-1, 2)) * scale).ravel().tolist() for ring in one]
        for one in masks.polygons
    )
    return [codec.merge(codec.frPyObjects(one, height, width)) for one in rings]
