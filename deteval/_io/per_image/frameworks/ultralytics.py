"""Ultralytics' `Results`, with boxes, masks, poses or oriented boxes."""

from __future__ import annotations

import re
from typing import Any

from deteval._data.names import VIDEO_EXTENSIONS
from deteval._data.shapes.masks import encode_bitmap
from deteval._io.per_image.frameworks.base import Converted, resized_mask, size_entries
from deteval._utils.arrays import as_array
from deteval._utils.errors import InputError
from deteval._utils.files import extension_of


def recognises(given: Any) -> bool:
    return hasattr(given, "orig_shape") and hasattr(given, "names")


def convert(results: Any, key: str) -> Converted:
    turned = getattr(results, "obb", None)
    if (found := results.boxes if turned is None else turned) is None:
        raise InputError(
            "These Results have no boxes. For a classifier, see deteval.classification."
        )
    sample = Converted(boxes=found.xyxy, scores=found.conf, labels=found.cls)
    sample |= size_entries(results.orig_shape)
    if found.id is not None:
        sample["track_id"] = as_array(found.id, "id").astype(int)
    # An array or a frame has no file of its own, though Ultralytics makes up a name.
    path = str(results.path or "")
    if (
        path
        and not re.fullmatch(r"image\d+\.jpg", path)
        and extension_of(path) not in VIDEO_EXTENSIONS
    ):
        sample["file_name"] = path
    if key == "polygons" and turned is not None:
        sample[key] = as_array(turned.xyxyxyxy, key)
    elif key == "keypoints" and results.keypoints is not None and len(found):
        sample[key] = results.keypoints.data
    elif key == "masks" and results.masks is not None:
        masks = (as_array(mask, key) for mask in results.masks.data)
        sample[key] = [encode_bitmap(_at_image_size(mask, *results.orig_shape)) for mask in masks]
    return sample.named(results.names)


def _at_image_size(mask: Any, height: int, width: int) -> Any:
    """Unless `retina_masks` is set, a mask is of the network's input, with the image centred."""
    if mask.shape == (height, width):
        return mask > 0.5
    scale = min(mask.shape[0] / height, mask.shape[1] / width)
    rows, columns = (max(round(side * scale), 1) for side in (height, width))
    top, left = (mask.shape[0] - rows) // 2, (mask.shape[1] - columns) // 2
    return resized_mask(mask[top : top + rows, left : left + columns], width, height)
