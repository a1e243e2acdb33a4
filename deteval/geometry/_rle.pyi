import numpy as np
from numpy.typing import NDArray

from deteval.arrays import Floats, Offsets

def measure(
    text: NDArray[np.uint8],
    starts: Offsets,
    stops: Offsets,
    sizes: Offsets,
    areas: Floats,
    boxes: Floats,
) -> None: ...
def intersect(
    text: NDArray[np.uint8],
    starts: Offsets,
    stops: Offsets,
    other_text: NDArray[np.uint8],
    other_starts: Offsets,
    other_stops: Offsets,
    pixels: Offsets,
    shared: Floats,
) -> None: ...
def compress(runs: Offsets, offsets: Offsets, stops: Offsets) -> bytes: ...
def rasterise(
    points: Floats, ring_offsets: Offsets, row_offsets: Offsets, sizes: Offsets, stops: Offsets
) -> bytes: ...
