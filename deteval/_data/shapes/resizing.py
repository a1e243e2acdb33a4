"""The ways in which an image is brought to the size of a network's input."""

from __future__ import annotations

import numpy as np

from deteval._utils.arrays import FloatArray
from deteval._utils.choices import Resize


def resize_transform(
    resize: Resize, sizes: FloatArray, lengths: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the scale and the offset, in x and y, that take each image into the input.

    `lengths` is the input's width and height, or one length for both. For "short-side", it is the
    length of the shorter side, and perhaps a limit on the longer.
    """
    scale = lengths / sizes
    if resize == "short-side":
        limit = lengths[1] if len(lengths) > 1 else np.inf
        scale = np.minimum(lengths[0] / sizes.min(axis=1), limit / sizes.max(axis=1))[:, None]
    elif resize != "stretch":
        scale = scale.min(axis=1, keepdims=True)
    offset = (lengths - scale * sizes) / 2 if resize == "letterbox" else np.zeros_like(sizes)
    return np.broadcast_to(scale, sizes.shape), offset


def undo_transform(boxes: FloatArray, scale: FloatArray, offset: FloatArray) -> FloatArray:
    """Undo a scale and an offset on boxes (xywh). A negative scale mirrors them."""
    corner, size = (boxes[:, :2] - offset) / scale, boxes[:, 2:] / scale
    return np.hstack([corner + size * (scale < 0), size * np.sign(scale)])
