"""PNG files of every kind, written byte by byte, and the values that Pillow finds in them."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
CHANNELS = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
# The colour types and depths that deteval decodes itself.
KINDS = [
    *((GREY, depth) for depth in (8, 16, 1, 2, 4)),
    *((PALETTE, depth) for depth in (8, 1, 2, 4)),
    *((colour_type, 8) for colour_type in (RGB, GREY_ALPHA, RGBA)),
]
SIGNATURE = b"\x89PNG\r\n\x1a\n"


def chunk(kind, data=b""):
    return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)


def header(width, height, colour_type, depth, interlace=0):
    fields = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlace)
    return SIGNATURE + chunk(b"IHDR", fields)


def row_layout(width, colour_type, depth):
    """The bytes of a row, and the distance to the byte that a filter calls left."""
    bits = depth * CHANNELS[colour_type]
    return (width * bits + 7) // 8, max(bits // 8, 1)


def png_of(rows, width, height, colour_type, depth, chunk_bytes=1 << 16):
    """A file with these filtered rows. A palette has another colour for each index."""
    data, colours = zlib.compress(rows), bytes(at * 7 % 256 for at in range(3 << min(depth, 8)))
    chunks = [chunk(b"PLTE", colours)] if colour_type == PALETTE else []
    chunks += (
        chunk(b"IDAT", data[at : at + chunk_bytes]) for at in range(0, len(data), chunk_bytes)
    )
    return header(width, height, colour_type, depth) + b"".join(chunks) + chunk(b"IEND")


def filtered(rows, filters, step):
    """Apply one of the five filters of the PNG specification to each row of bytes."""
    padded = np.pad(rows.astype(int), ((1, 0), (step, 0)))
    neighbours = np.stack([padded[1:, :-step], padded[:-1, step:], padded[:-1, :-step]])
    left, above, corner = neighbours
    nearest = np.choose(abs(left + above - corner - neighbours).argmin(axis=0), neighbours)
    predicted = np.choose(np.c_[filters], [0, left, above, (left + above) // 2, nearest])
    return np.c_[filters, rows - predicted].astype(np.uint8).tobytes()


def stored_values(content):
    """Each pixel's grey level, index, or R + 256 G + 65536 B, as Pillow decodes it."""
    image, depth = Image.open(io.BytesIO(content)), content[24]
    values = np.asarray(image).astype(int)
    if image.mode == "L":  # Pillow stretches fewer bits to run to 255
        return values * (2**depth - 1) // 255
    if image.mode == "LA":
        return values[..., 0]
    return values[..., :3] @ [1, 256, 65536] if values.ndim == 3 else values
