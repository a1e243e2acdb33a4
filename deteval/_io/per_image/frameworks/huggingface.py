"""Hugging Face's training labels, and the output of its pipelines and image processors.

That of `post_process_object_detection` is a plain dict already.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from deteval._data.names import bare_label
from deteval._data.shapes.boxes import convert_boxes
from deteval._io.per_image.frameworks.base import Converted, resized_mask, size_entries
from deteval._utils.arrays import as_array, as_floats
from deteval._utils.errors import InputError, short_repr

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_MAX_NORMALISED = 1.5


def recognises(given: Any) -> bool:
    if isinstance(given, Mapping):
        return any(key in given for key in ("class_labels", "text_labels", "segments_info"))
    is_listed = type(given) is list and bool(given) and isinstance(given[0], Mapping)
    return is_listed and "label" in given[0] and ("box" in given[0] or "mask" in given[0])


def convert(given: Any, key: str) -> Converted:
    if type(given) is list:
        return _from_pipeline(given, key)
    if "class_labels" in given:
        return _from_labels(given, key)
    if "segments_info" in given:
        return _from_segments(given["segmentation"], given["segments_info"])
    # A model that was prompted with text. Its labels only number the prompts.
    words = given["text_labels"]
    labels = given["labels"] if words is None else list(map(bare_label, words))
    return Converted(boxes=given["boxes"], scores=given["scores"], labels=labels)


def _from_pipeline(found: list[Any], key: str) -> Converted:
    sample = Converted(
        labels=[one["label"] for one in found], scores=[one.get("score") for one in found]
    )
    if "box" in found[0]:
        sample["boxes"] = [[one["box"][corner] for corner in _CORNERS] for one in found]
    if "mask" in found[0]:
        sample["masks"] = [np.asarray(one["mask"]) > 0 for one in found]
    return sample


def _from_segments(segmentation: Any, segments: list[Any]) -> Converted:
    """From a map of the segments' ids, or from a binary map for each."""
    maps = as_array(segmentation if segments else [], "segmentation")
    return Converted(
        labels=[segment["label_id"] for segment in segments],
        scores=[segment["score"] for segment in segments],
        masks=[
            maps[at] > 0 if maps.ndim == 3 else maps == one["id"] for at, one in enumerate(segments)
        ],
    )


def _from_labels(labels: Any, key: str) -> Converted:
    """The boxes are normalised centres. The areas and masks are of the resized image."""
    if "orig_size" not in labels:
        problem = f"Labels with class_labels need orig_size; they have {short_repr(list(labels))}."
        raise InputError(f"{problem} Keep all that the image processor gives.", "missing-field")
    size = size_entries(labels["orig_size"])
    resized = size_entries(labels["size"]) if "size" in labels else size
    centred = as_floats(labels["boxes"], "boxes").reshape(-1, 4)
    if (centred > _MAX_NORMALISED).any():
        raise InputError(
            f"Labels with class_labels must have normalised boxes: got {centred[0].tolist()}. "
            "Leave the image processor's do_convert_annotations on."
        )
    used = ("class_labels", "orig_size", "size", "masks", "keypoints")
    sample = Converted({name: labels[name] for name in labels if name not in used}, **size)
    sample["labels"] = labels["class_labels"]
    sample["boxes"] = convert_boxes(centred, "cxcywh", "xyxy") * np.tile(list(size.values()), 2)
    if "area" in labels:
        growth = np.prod(list(size.values())) / np.prod(list(resized.values()))
        sample["area"] = as_floats(labels["area"], "area") * growth
    if key == "masks" and key in labels:
        sample[key] = [resized_mask(mask, **size) for mask in as_array(labels[key], key)]
    return sample
