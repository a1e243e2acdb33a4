"""Decode the usual kinds of PNG file straight to runs, many times as fast as Pillow does.

Anything unusual or damaged is left to Pillow, so leniency and messages have one home.
"""

from __future__ import annotations

import struct
from typing import NamedTuple

import deflate
import numpy as np
from numpy.typing import NDArray

from deteval._data.label_maps import _runs
from deteval._data.label_maps.pixels import LabelMap
from deteval._utils.errors import InputError

MAX_PIXELS = 1 << 27
_MAX_SIDE = 1 << 16  # the kernel takes memory for each row and column, even of an empty image
_START = b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR"  # the signature, and the start of the first chunk
_SIGNATURE_BYTES = 8
_HEADER = struct.Struct(">IIBB3s")  # width, height, bits of a sample, colour type, three methods
_CHUNK_START = struct.Struct(">I4s")  # the length of the data, and the type
_PALETTE = 3
# The channels of each colour type, and the bits that they may have. Colours of 16 bits hold no ids.
_CHANNELS = {0: 1, 2: 3, _PALETTE: 1, 4: 2, 6: 4}
_DEPTHS = {0: (1, 2, 4, 8, 16), 2: (8,), _PALETTE: (1, 2, 4, 8), 4: (8,), 6: (8,)}
_ANIMATION = (b"acTL", b"fcTL", b"fdAT")


class Png(NamedTuple):
    pixels: LabelMap  # grey levels, indices, or R + 256 G + 65536 B; never the alpha channel
    is_colour: bool
    palette: bytes  # R, G and B of each index, if the pixels are indices


def unreadable(path: str, reason: object) -> InputError:
    message = f"{path} cannot be read ({reason}). Save it again, as a PNG file."
    return InputError(message, "bad-image")


def decode_png(content: bytes, path: str) -> Png | None:
    """Decode a file. Return None if it is no PNG, or is unusual: interlaced, animated or huge."""
    if not content.startswith(_START) or (chunks := _chunks(content)) is None:
        return None
    width, height, depth, colour_type, methods = _HEADER.unpack_from(content, len(_START))
    if any(methods) or depth not in _DEPTHS.get(colour_type, ()):
        return None
    if not 0 < width * height <= MAX_PIXELS or max(width, height) > _MAX_SIDE:
        return None
    (compressed, palette), channels = chunks, _CHANNELS[colour_type]
    # Filters take pixels of less than 8 bits a byte at a time.
    row_bytes, step = (width * depth * channels + 7) // 8, max(depth * channels // 8, 1)
    size = height * (1 + row_bytes)  # a row starts with its filter
    try:
        rows = deflate.zlib_decompress(compressed, size)
    except deflate.DeflateError:
        return None
    if len(rows) < size:  # Pillow would fill the missing rows with zeros
        raise unreadable(path, f"it has {len(rows) // (1 + row_bytes):,} of its {height:,} rows")
    if (runs := _runs.png_runs(rows, row_bytes // step, step)) is None:
        return None
    ends, values = np.frombuffer(runs[0], np.int64), np.frombuffer(runs[1], np.int32)
    pixels = LabelMap((height, row_bytes // step), ends, values)
    if depth < 8:
        pixels = LabelMap.of(_unpacked(pixels, depth)[:, :width], path)
    elif depth == 16:  # the high byte comes first
        pixels = pixels.with_values((values & 0xFF) << 8 | values >> 8)
    elif channels in (2, 4):  # the last is alpha
        pixels = pixels.with_values(values & (1 << 8 * (channels - 1)) - 1)
    return Png(pixels, channels >= 3, palette if colour_type == _PALETTE else b"")


def _unpacked(packed: LabelMap, depth: int) -> NDArray[np.uint8]:
    """Split each byte into pixels of 1, 2 or 4 bits, of which the first has its highest bits."""
    shifts = np.arange(8 - depth, -1, -depth, dtype=np.uint8)
    by_run = packed.values.astype(np.uint8)[:, None] >> shifts & (1 << depth) - 1
    words = by_run.view(f"u{len(shifts)}").ravel()  # which repeat faster than rows do
    pixels = np.repeat(words, np.diff(packed.ends, prepend=0)).view(np.uint8)
    return pixels.reshape(packed.shape[0], -1)


def _chunks(content: bytes) -> tuple[bytes, bytes] | None:
    """Return the compressed rows and the palette, or None if a chunk is damaged or out of place."""
    parts: list[bytes] = []
    start, palette, previous = _SIGNATURE_BYTES, b"", b""
    while start + _CHUNK_START.size <= len(content):
        length, kind = _CHUNK_START.unpack_from(content, start)
        end = start + _CHUNK_START.size + length
        data = content[start + _CHUNK_START.size : end]
        if content[end : end + 4] != deflate.crc32(data, deflate.crc32(kind)).to_bytes(4):
            return None
        if kind == b"IDAT" and (previous == kind or not parts):
            parts.append(data)
        elif kind == b"IEND":
            return b"".join(parts), palette
        elif kind == b"PLTE" and not parts and length <= 3 * 256 and length % 3 == 0:
            palette = data
        elif previous and not _is_optional(kind):
            return None
        start, previous = end + 4, kind
    return None


def _is_optional(kind: bytes) -> bool:
    """Whether a chunk, such as a comment or a colour profile, changes no stored value."""
    return kind.isalpha() and kind[:1].islower() and kind not in _ANIMATION
