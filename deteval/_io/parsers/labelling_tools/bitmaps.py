"""Decodes the masks of labelling tools. A damaged one raises ValueError."""

from __future__ import annotations

import base64
import io
import warnings
import zlib
from collections.abc import Sequence

import numpy as np

from deteval._utils.arrays import BoolArray

MAX_BITMAP_PIXELS = 1 << 27
_PNG_MARK = b"\x89PNG"


def from_row_runs(runs: Sequence[int], width: int, height: int) -> BoolArray:
    """CVAT's runs go row by row, and start with the background."""
    _check_size(width, height)
    if sum(runs) != width * height or min(runs) < 0:
        raise ValueError(f"the runs of its mask do not fill {width} by {height} pixels")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)


def from_png(text: str) -> BoolArray:
    """A PNG file in base64, which Supervisely compresses once more."""
    from PIL import Image

    try:
        content = base64.b64decode(text)
        if not content.startswith(_PNG_MARK):
            content = zlib.decompressobj().decompress(content, MAX_BITMAP_PIXELS)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            image = Image.open(io.BytesIO(content), formats=["PNG"])
        _check_size(*image.size)
        pixels = np.asarray(image)
    except (zlib.error, OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError("its mask is no PNG in base64") from error
    if pixels.ndim == 2:
        return pixels != 0
    return pixels[..., -1] != 0 if image.mode.endswith("A") else pixels.max(axis=2) != 0


def from_brush(encoded: Sequence[int], width: int, height: int) -> BoolArray:
    """Label Studio's brush: packed bits, which hold runs of the image's RGBA values."""
    _check_size(width, height)
    bits = format(int.from_bytes(bytes(encoded)), f"0{8 * len(encoded)}b")
    total, value_bits = int(bits[:32], 2), int(bits[32:37], 2) + 1
    length_bits = [int(bits[start : start + 4], 2) + 1 for start in range(37, 53, 4)]
    if total != 4 * width * height:
        raise ValueError(f"its brush mask is not of {width} by {height} pixels")
    is_set: list[bool] = []
    lengths: list[int] = []
    at, filled = 53, 0
    while filled < total:
        repeats, end = bits[at] == "1", at + 3 + length_bits[int(bits[at + 1 : at + 3], 2)]
        count = int(bits[at + 3 : end], 2) + 1
        at = end + value_bits * (1 if repeats else count)
        if at > len(bits):
            raise ValueError("its brush mask is cut off")
        is_set += ("1" in bits[start : start + value_bits] for start in range(end, at, value_bits))
        lengths += [count] if repeats else [1] * count
        filled += count
    # A pixel is painted if its fourth value, the opacity, is not 0.
    pixels = np.diff(np.cumsum(lengths).clip(max=total) // 4, prepend=0)
    return np.repeat(is_set, pixels).reshape(height, width)


def cropped(bitmap: BoolArray) -> tuple[BoolArray, int, int]:
    """The part that holds the mask, with its left and top."""
    columns, rows = np.flatnonzero(bitmap.any(axis=0)), np.flatnonzero(bitmap.any(axis=1))
    if not len(rows):
        return bitmap[:0, :0], 0, 0
    part = bitmap[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return part, int(columns[0]), int(rows[0])


def _check_size(width: int, height: int) -> None:
    if min(width, height) < 0 or width * height > MAX_BITMAP_PIXELS:
        raise ValueError(
            f"its mask of {width} by {height} is outside the limit of {MAX_BITMAP_PIXELS:,} pixels"
        )
