import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import FloatArray, OffsetArray

class Source:
    def __init__(
        self,
        text: NDArray[np.uint8],
        starts: OffsetArray,
        stops: OffsetArray,
        sizes: OffsetArray,
        polygons: tuple[FloatArray, OffsetArray, OffsetArray] | None,
        rim_ratio: float | None,
    ) -> None: ...

def measure(masks: Source, start: int, stop: int, areas: FloatArray, boxes: FloatArray) -> None: ...
def intersect(
    masks: Source,
    others: Source,
    rows: OffsetArray,
    other_rows: OffsetArray,
    order: NDArray[np.intp],
    limits: FloatArray,
    counts: FloatArray,
) -> None: ...
def encode(masks: Source, start: int, stops: OffsetArray) -> bytes: ...
def compress(runs: OffsetArray, offsets: OffsetArray, stops: OffsetArray) -> bytes: ...
def encode_bitmap(bitmap: NDArray[np.uint8], height: int, width: int, by_column: bool) -> bytes: ...
