import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import FloatArray, IndexArray, OffsetArray

SIFTED: int
FAN: int

def overlap_matrix(
    boxes: FloatArray, others: FloatArray, crowd: NDArray[np.uint8], overlaps: FloatArray
) -> None: ...
def box_edges(boxes: FloatArray, offset: float, edges: NDArray[np.float32]) -> None: ...
def find_pairs(
    boxes: FloatArray,
    image: IndexArray,
    label: IndexArray,
    start: int,
    stop: int,
    objects: FloatArray,
    edges: NDArray[np.float32],
    level_starts: OffsetArray,
    image_starts: OffsetArray,
    object_label: IndexArray,
    crowd: NDArray[np.uint8],
    offset: float,
    floor: float,
    most_pairs: int,
) -> tuple[int, bytes, bytes, bytes]: ...
