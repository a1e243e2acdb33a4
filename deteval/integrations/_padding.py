"""Undoes the padding that Hugging Face's image processors add to labels.

A processor gives the labels' boxes as fractions of the padded image. DETR's own boxes are
fractions of the image without its padding, but a model trained on such labels learns theirs.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from deteval._data.shapes.boxes import convert_boxes
from deteval._utils.arrays import FloatArray, as_array, as_floats
from deteval._utils.errors import Finding, emit_warnings

Sample = Mapping[str, Any]
_MARGIN = 1.01  # for rounding, since a box may end at the image's edge
_FOLLOWS_PADDING = (
    "The model has learnt the padded labels: its boxes are fractions of the padded image, and were "
    "scored as such. To use it on padded images, give post_process_object_detection the padded "
    "size, at the original image's scale, as target_sizes."
)


class Unpadding:
    """Brings the labels of one image processor, and a model's boxes, to the original images."""

    def __init__(self, processor: Any) -> None:
        self._processor = getattr(processor, "image_processor", processor)
        self._resized: dict[tuple[int, ...], FloatArray] = {}

    def apply(
        self, detections: Sequence[Sample], labels: Sequence[Sample]
    ) -> tuple[Sequence[Sample], Sequence[Sample]]:
        """Return both without padding, or as they are if the processor did not make the labels."""
        if not hasattr(self._processor, "do_pad") or not all("size" in one for one in labels):
            return detections, labels
        growths = [self._growth(one) for one in labels]
        unpadded = list(map(self._without_padding, labels, growths))
        if not all(map(_is_possible, unpadded, growths)):
            return detections, labels
        votes = sum(map(_votes, detections, unpadded, growths), np.zeros(2))
        # DETR's convention holds unless the other is ahead by two standard errors.
        if votes[1] - votes[0] > 2 * math.sqrt(votes.sum()):
            emit_warnings([Finding("resized-boxes", _FOLLOWS_PADDING, tolerated=True)])
            detections = [
                {**one, "boxes": _boxes(one) * growth}
                for one, growth in zip(detections, growths, strict=True)
            ]
        return detections, unpadded

    def _resized_size(self, labels: Sample) -> FloatArray:
        """Return the height and width of the image after resizing, and before any padding."""
        from PIL import Image

        size = tuple(map(int, _size(labels, "orig_size")))
        if size not in self._resized:
            blank = Image.new("RGB", (size[1], size[0]))
            output = self._processor([blank], do_pad=False, do_rescale=False, do_normalize=False)
            self._resized[size] = np.array(output["pixel_values"][0].shape[-2:], float)
        return self._resized[size]

    def _growth(self, labels: Sample) -> FloatArray:
        """Return the factor by which padding has lengthened the axis of each of a box's numbers."""
        return np.tile((_size(labels, "size") / self._resized_size(labels))[::-1], 2)

    def _without_padding(self, labels: Sample, growth: FloatArray) -> Sample:
        unpadded = {key: labels[key] for key in labels if key != "size"}
        unpadded["boxes"] = _boxes(labels) * growth
        if "area" in labels:  # padding leaves it as it was in the resized image
            scale = _size(labels, "orig_size").prod() / self._resized_size(labels).prod()
            unpadded["area"] = as_floats(labels["area"], "area") * scale
        return unpadded


def _size(labels: Sample, key: str) -> FloatArray:
    return as_floats(labels[key], key).ravel()


def _boxes(sample: Sample) -> FloatArray:
    return as_floats(sample["boxes"], "boxes").reshape(-1, 4)


def _is_possible(labels: Sample, growth: FloatArray) -> bool:
    """Tell whether the image fits its padded size, and the boxes fit the image."""
    corners = convert_boxes(_boxes(labels), "cxcywh", "xyxy")
    return bool((growth >= 1).all() and ((growth == 1) | (corners <= _MARGIN)).all())


def _votes(detections: Sample, labels: Sample, growth: FloatArray) -> FloatArray:
    """Count the objects that the best detections fit better as they are, and better if grown."""
    size = np.tile(_size(labels, "orig_size")[::-1], 2)
    objects = convert_boxes(_boxes(labels), "cxcywh", "xyxy") * size
    best = np.argsort(-as_array(detections["scores"], "scores"))[: len(objects)]
    if not len(best) or (growth == 1).all():
        return np.zeros(2)
    plain, grown = (_best_ious(objects, _boxes(detections)[best] * by) for by in (1, growth))
    is_found = np.maximum(plain, grown) >= 0.5
    return np.array([(plain > grown)[is_found].sum(), (grown > plain)[is_found].sum()], float)


def _best_ious(objects: FloatArray, detections: FloatArray) -> FloatArray:
    """Return each object's highest IoU with a detection. Both are corners."""
    from pycocotools import mask as codec

    sized = (convert_boxes(boxes, "xyxy", "xywh") for boxes in (detections, objects))
    return np.asarray(codec.iou(*sized, [0] * len(objects)).max(axis=0))
