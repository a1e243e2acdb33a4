"""supervision's `Detections`, and its `DetectionDataset`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from deteval._io.per_image.frameworks.base import Converted


def recognises(given: Any) -> bool:
    return hasattr(given, "xyxy") and hasattr(given, "class_id")


def convert(detections: Any, key: str) -> Converted:
    data, count = dict(detections.data), len(detections.xyxy)
    labels, names = detections.class_id, data.pop("class_name", None)
    sample = Converted(getattr(detections, "metadata", None) or {}, **data)
    sample |= {"boxes": detections.xyxy, "scores": detections.confidence}
    sample["labels"] = labels if labels is not None else names if names is not None or count else []
    if detections.tracker_id is not None:
        sample["track_id"] = detections.tracker_id
    if key == "polygons" and "xyxyxyxy" in data:
        sample[key] = data["xyxyxyxy"]
    elif key == "masks" and detections.mask is not None:
        sample[key] = np.asarray(detections.mask)
    if labels is None or names is None:
        return sample
    return sample.named(dict(zip(labels.tolist(), map(str, names), strict=True)))


def is_data_set(given: Any) -> bool:
    return hasattr(given, "image_paths") and hasattr(given, "annotations")


def samples_of(data_set: Any, key: str) -> Iterator[Converted]:
    """Its images in order. Iterating over the data set itself would load every picture."""
    names = dict(enumerate(data_set.classes))
    for path in data_set.image_paths:
        sample = convert(data_set.annotations[path], key)
        sample["file_name"] = str(path)
        yield sample.named(names)  # type: ignore[arg-type]
