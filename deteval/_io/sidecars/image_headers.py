"""Reads an image's size from its header, by ways on which Pillow has nothing to warn about.

Its warnings concern decoding and unused EXIF fields. Filtering them would not be thread-safe.
"""

from __future__ import annotations

import struct
from contextlib import suppress
from functools import cache
from typing import IO, Any

from PIL import Image, JpegImagePlugin

_ORIENTATION = 0x0112
_QUARTER_TURNS = (5, 6, 7, 8)
_TIFF_WIDTH, _TIFF_HEIGHT = 256, 257
_DECODED = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "JPEG2000", "AVIF")


class _Jpeg(JpegImagePlugin.JpegImageFile):
    def getexif(self) -> Image.Exif:
        """Return nothing, because Pillow calls this while it opens the file, for the resolution."""
        return Image.Exif()


@cache
def safe_formats() -> tuple[str, ...]:
    """List the formats to decode. Pillow knows more, but some of its decoders start programs."""
    Image.init()
    return tuple(name for name in _DECODED if name in Image.OPEN)


def displayed_size(file: IO[bytes]) -> tuple[int, int]:
    """Return the width and height after any rotation that the metadata asks for."""
    image = _open(file)
    if image.format == "TIFF":  # some versions of Pillow turn its size themselves
        tags = image.tag_v2
        size, orientation = (tags[_TIFF_WIDTH], tags[_TIFF_HEIGHT]), tags.get(_ORIENTATION)
    else:
        size, orientation = image.size, _orientation_in(image.info.get("exif", b""))
        if orientation is None and image.format != "PNG":  # it may be in the XMP data instead
            image.info.pop("exif", None)
            orientation = Image.Image.getexif(image).get(_ORIENTATION)
    return size[::-1] if orientation in _QUARTER_TURNS else size


def _open(file: IO[bytes]) -> Any:
    """Do what `Image.open` does, without its check that the pixels are few enough to decode."""
    prefix = file.read(16)
    file.seek(0)
    for register_formats in (Image.preinit, Image.init):
        register_formats()
        for name, (factory, accepts) in list(Image.OPEN.items()):
            if accepts and accepts(prefix) is True:
                return _Jpeg(file) if name == "JPEG" else factory(file, "")
    return Image.open(file)


def _orientation_in(exif: bytes) -> int | None:
    """Look up the orientation in an EXIF block, whose other fields may be damaged."""
    exif = exif.removeprefix(b"Exif\0\0")
    order = "<" if exif.startswith(b"II") else ">"
    with suppress(struct.error):
        (start,) = struct.unpack_from(f"{order}I", exif, 4)
        for entry in range(*struct.unpack_from(f"{order}H", exif, start)):
            tag, kind, _, value = struct.unpack_from(f"{order}HHI4s", exif, start + 2 + 12 * entry)
            if tag == _ORIENTATION:  # it is a SHORT, but some cameras write a LONG, of kind 4
                return int(struct.unpack_from(order + ("I" if kind == 4 else "H"), value)[0])
    return None
