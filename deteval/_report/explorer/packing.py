"""JSON that may hold arrays, as compressed bytes. `web/packing.js` reads them."""

from __future__ import annotations

import json
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray


def pack(document: Any, level: int = 4) -> bytes:
    """Compress the JSON's length in four bytes, the JSON, and then the bytes of each array.

    zlib's usual level of 6 takes over twice as long, and saves a twenty-fifth of the bytes.
    """
    buffers: list[bytes] = []

    def set_aside(array: NDArray[Any]) -> dict[str, Any]:
        array = np.ascontiguousarray(array, _stored_type(array))
        place = [array.dtype.name, sum(map(len, buffers)), len(array)]
        # All first bytes, then all second bytes, and so on: like bytes compress far better.
        buffers.append(array.view(np.uint8).reshape(-1, array.itemsize).T.tobytes())
        return {"$array": place}

    text = json.dumps(
        document, default=set_aside, separators=(",", ":"), allow_nan=False, check_circular=False
    ).encode()
    return zlib.compress(b"".join([len(text).to_bytes(4, "little"), text, *buffers]), level)


def _stored_type(array: NDArray[Any]) -> str:
    if array.dtype.kind == "f":
        return f"<f{array.itemsize}"
    if array.itemsize == 1:
        return "i1"
    return "<i2" if array.max(initial=0) < 2**15 else "<i4"
