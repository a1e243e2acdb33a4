"""Recognises Hugging Face's labels whose boxes are fractions of a padded image.

Such labels give the padded size, but not how much of it the image fills. Only the image processor
knows that, so without it their boxes cannot be brought back to the original image.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from deteval._utils.arrays import FloatArray, IndexArray
from deteval._utils.errors import Finding
from deteval._utils.text import pluralize

PROCESSED_SIZE = "processed_size"  # the field with the width and height that the network saw
_SIZES = {PROCESSED_SIZE, "width", "height"}
_PATCH = 16  # YOLOS rounds both sides of an image to a multiple of this
_ENOUGH_BOXES = 10


def check_padded_labels(
    fields: Sequence[Mapping[str, Any]], image: IndexArray, boxes: FloatArray
) -> tuple[Finding, ...]:
    """Report padded labels. `boxes` are xywh, scaled to their images as if there were no padding.

    An image whose proportions have changed was either stretched or padded. Padding lies to the
    right and below, and holds no box.
    """
    if not fields or not all(entry.keys() >= _SIZES for entry in fields):
        return ()
    original = np.array([[entry["width"], entry["height"]] for entry in fields], float).clip(1)
    processed = np.array([entry[PROCESSED_SIZE] for entry in fields], float).clip(1)
    scale = (processed / original).min(axis=1, keepdims=True)
    step = _PATCH if (processed % _PATCH == 0).all() else 1
    rounding = step * original / original.min(axis=1, keepdims=True)
    # The largest part of each side that an image of the original proportions could fill.
    filled = (original * scale + rounding) / processed
    starts = boxes[:, :2] / original[image]
    ends = starts + boxes[:, 2:] / original[image]
    is_reshaped = filled < 1
    if not is_reshaped.any() or (is_reshaped[image] & (ends > filled[image])).any():
        return ()
    # Stretching gives one size to all images, and boxes as near to one edge as to the other.
    n_near_start = (is_reshaped[image] & (starts < 1 - filled[image])).any(axis=1).sum()
    if (processed == processed[0]).all() and n_near_start < _ENOUGH_BOXES:
        return ()
    count = int(is_reshaped.any(axis=1).sum())
    message = (
        f"The labels of {pluralize(count, 'image')} are fractions of a padded image, and do not "
        "say how much of it is padding. In a Trainer, pass compute_metrics(image_processor), with "
        "the processor and the settings that made the labels. Elsewhere, process one image at "
        "a time for the targets, with do_pad=False."
    )
    return (Finding("normalised-boxes", message, count),)
