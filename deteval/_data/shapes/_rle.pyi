import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import FloatArray, IndexArray, OffsetArray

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
    masks: Source, rows: OffsetArray, others: Source, other_rows: OffsetArray, shared: FloatArray
) -> None: ...
def overlaps(
    masks: Source,
    rows: IndexArray,
    areas: FloatArray,
    boxes: FloatArray,
    others: Source,
    objects: IndexArray,
    least_areas: FloatArray,
    object_boxes: FloatArray,
    crowd: NDArray[np.uint8],
    floor: float,
    ious: FloatArray,
) -> None: ...
def encode(masks: Source, start: int, stops: OffsetArray) -> bytes: ...
def compress(runs: OffsetArray, offsets: OffsetArray, stops: OffsetArray) -> bytes: ...
def encode_bitmap(bitmap: NDArray[np.uint8], height: int, width: int, by_column: bool) -> bytes: ...
