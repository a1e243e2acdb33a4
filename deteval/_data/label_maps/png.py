"""PNG files, and other lossless images, as arrays of labels or of segment ids."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import BmpImagePlugin, Image, PngImagePlugin

from deteval._data.label_maps.pixels import as_labels
from deteval._utils.errors import InputError
from deteval._utils.files import extension_of, read_bytes

LABEL_EXTENSIONS = ("png", "tif", "tiff", "bmp")
MAX_PIXELS = 1 << 27
ID_BITS = 0xFFFFFF  # the highest byte of a segment id is padding
_BIT_DEPTH = 24  # the offset of this field in a PNG file
_BITS_PER_SAMPLE = 258  # TIFF's tag


class ColourImageError(InputError):
    """An image has colours where labels were expected."""


def read_labels(path: str) -> NDArray[Any]:
    """Read each pixel's grey value or, if the file has a palette, its index."""
    with _opened(path) as (image, depth):
        if getattr(image, "n_frames", 1) > 1:
            raise InputError(f"{path} holds several images. Save each in a file.", "bad-image")
        values = np.asarray(image)
    if image.mode == "1":
        return values.astype(np.uint8)
    if image.mode == "L" and depth < 8:  # Pillow stretches such values to run to 255
        return values // (255 // (2**depth - 1))
    if values.ndim == 2:
        return as_labels(values, path)
    is_grey = values.shape[2] < 3 or (values[..., :2] == values[..., 1:3]).all()
    if not is_grey or depth != 8:
        raise ColourImageError(
            f"{path} is a colour image, whose pixels are no labels. Save each pixel's class number "
            "in a grey or palette PNG.",
            "colour-image",
        )
    return values[..., 0]


def read_segment_ids(path: str) -> NDArray[np.uint32]:
    """Read each pixel's R + 256 G + 65536 B. Mask the values with `ID_BITS` before use."""
    with _opened(path) as (image, depth):
        if depth > 8:
            raise InputError(
                f"{path} has {depth} bits a colour, and segment ids need 8.", "bad-image"
            )
        colours = image if image.mode == "RGB" else image.convert("RGB")
        return np.frombuffer(colours.tobytes("raw", "RGBX"), "<u4").reshape(image.size[::-1])


def _decoder(path: str) -> Any:
    """Return Pillow's class for the file. `Image.open` would try formats that lose values."""
    if extension_of(path) in ("tif", "tiff"):
        from PIL import TiffImagePlugin

        return TiffImagePlugin.TiffImageFile
    is_bmp = extension_of(path) == "bmp"
    return BmpImagePlugin.BmpImageFile if is_bmp else PngImagePlugin.PngImageFile


def _tiff_depth(image: Image.Image) -> int:
    """Return the bits of a sample. Those of a BMP file, which has no tags, are read as 8."""
    return int(getattr(image, "tag_v2", {}).get(_BITS_PER_SAMPLE, [8])[0])


@contextmanager
def _opened(path: str) -> Iterator[tuple[Image.Image, int]]:
    content = read_bytes(path)
    try:
        image = _decoder(path)(io.BytesIO(content))
        if image.width * image.height > MAX_PIXELS:
            size = f"{image.width:,} by {image.height:,} pixels"
            raise InputError(f"{path} is {size}, past the limit of {MAX_PIXELS:,}.", "too-large")
        yield image, content[_BIT_DEPTH] if image.format == "PNG" else _tiff_depth(image)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Pillow raises errors of many types on damaged files
        message = f"{path} cannot be read ({error}). Save it again, as a PNG file."
        raise InputError(message, "bad-image") from error
