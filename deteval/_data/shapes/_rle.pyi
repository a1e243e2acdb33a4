import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import FloatArray, OffsetArray

def measure(
    text: NDArray[np.uint8],
    starts: OffsetArray,
    stops: OffsetArray,
    sizes: OffsetArray,
    areas: FloatArray,
    boxes: FloatArray,
) -> None: ...
def intersect(
    text: NDArray[np.uint8],
    starts: OffsetArray,
    stops: OffsetArray,
    other_text: NDArray[np.uint8],
    other_starts: OffsetArray,
    other_stops: OffsetArray,
    pixels: OffsetArray,
    shared: FloatArray,
) -> None: ...
def compress(runs: OffsetArray, offsets: OffsetArray, stops: OffsetArray) -> bytes: ...
def rasterise(
    points: FloatArray,
    ring_offsets: OffsetArray,
    row_offsets: OffsetArray,
    sizes: OffsetArray,
    stops: OffsetArray,
) -> bytes: ...
def rims(
    text: NDArray[np.uint8],
    starts: OffsetArray,
    stops: OffsetArray,
    sizes: OffsetArray,
    depths: OffsetArray,
    rim_stops: OffsetArray,
) -> bytes: ...
