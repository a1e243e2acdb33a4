"""PNG files, and other lossless images, as maps of labels or of segment ids."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from deteval._data.label_maps.pixels import LabelMap, as_labels, runs_of
from deteval._data.label_maps.png import MAX_PIXELS, Png, decode_png, unreadable
from deteval._utils.errors import InputError
from deteval._utils.files import extension_of, read_bytes

if TYPE_CHECKING:
    from PIL import Image

LABEL_EXTENSIONS = ("png", "tif", "tiff", "bmp")
_BIT_DEPTH = 24  # the offset of this field in a PNG file
_BITS_PER_SAMPLE = 258  # TIFF's tag
_CHANNEL_WEIGHTS = np.array([1, 1 << 8, 1 << 16], np.int32)
_GREY = 0x010101  # R + 256 G + 65536 B of the grey level 1


class ColourImageError(InputError):
    """An image has colours where labels were expected."""

    @classmethod
    def of(cls, path: str) -> ColourImageError:
        return cls(
            f"{path} is a colour image, whose pixels are no labels. Save each pixel's class number "
            "in a grey or palette PNG.",
            "colour-image",
        )


def read_labels(path: str) -> LabelMap:
    """Read each pixel's grey value or, if the file has a palette, its index."""
    content = read_bytes(path)
    pixels, is_colour, _ = decode_png(content, path) or _decode_with_pillow(path, content)
    if not is_colour:
        return pixels
    levels = pixels.values & 0xFF
    if (levels * _GREY != pixels.values).any():
        raise ColourImageError.of(path)
    return pixels.with_values(levels)


def read_segment_ids(path: str) -> LabelMap:
    """Read each pixel's R + 256 G + 65536 B."""
    content = read_bytes(path)
    if png := decode_png(content, path):
        if png.is_colour:
            return png.pixels
        colours = np.frombuffer(png.palette, np.uint8).reshape(-1, 3) @ _CHANNEL_WEIGHTS
        if png.pixels.values.max() < len(colours):
            return png.pixels.with_values(colours[png.pixels.values])
    with _opened(path, content) as (image, depth):
        if depth > 8:
            raise InputError(
                f"{path} has {depth} bits a colour, and segment ids need 8.", "bad-image"
            )
        return _colour_map(np.asarray(image if image.mode == "RGB" else image.convert("RGB")), path)


def _decode_with_pillow(path: str, content: bytes) -> Png:
    """Decode any lossless image to the values that it stores."""
    with _opened(path, content) as (image, depth):
        if getattr(image, "n_frames", 1) > 1:
            raise InputError(f"{path} holds several images. Save each in a file.", "bad-image")
        values = np.asarray(image)
    if image.mode == "1":
        values = values.astype(np.uint8)
    elif image.mode == "L" and depth < 8:  # Pillow stretches such values to run to 255
        values = values // (255 // (2**depth - 1))
    elif values.ndim == 3:
        if depth != 8:
            raise ColourImageError.of(path)
        if values.shape[2] >= 3:
            return Png(_colour_map(values, path), True, b"")
        values = values[..., 0]
    return Png(LabelMap.of(as_labels(values, path), path), False, b"")


def _colour_map(colours: NDArray[np.uint8], path: str) -> LabelMap:
    """Convert an array of shape (height, width, 3 or 4) to R + 256 G + 65536 B."""
    ends, values = runs_of(colours, path)
    return LabelMap(colours.shape[:2], ends, values[:, :3] @ _CHANNEL_WEIGHTS)


def _decoder(path: str) -> Any:
    """Return Pillow's class for the file. `Image.open` would try formats that lose values."""
    from PIL import BmpImagePlugin, PngImagePlugin

    if extension_of(path) in ("tif", "tiff"):
        from PIL import TiffImagePlugin

        return TiffImagePlugin.TiffImageFile
    is_bmp = extension_of(path) == "bmp"
    return BmpImagePlugin.BmpImageFile if is_bmp else PngImagePlugin.PngImageFile


def _tiff_depth(image: Image.Image) -> int:
    """Return the bits of a sample. Those of a BMP file, which has no tags, are read as 8."""
    return int(getattr(image, "tag_v2", {}).get(_BITS_PER_SAMPLE, [8])[0])


@contextmanager
def _opened(path: str, content: bytes) -> Iterator[tuple[Image.Image, int]]:
    try:
        image = _decoder(path)(io.BytesIO(content))
        if image.width * image.height > MAX_PIXELS:
            size = f"{image.width:,} by {image.height:,} pixels"
            raise InputError(f"{path} is {size}, past the limit of {MAX_PIXELS:,}.", "too-large")
        yield image, content[_BIT_DEPTH] if image.format == "PNG" else _tiff_depth(image)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Pillow raises errors of many types on damaged files
        raise unreadable(path, error) from error
