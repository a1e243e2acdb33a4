import numpy as np
from numpy.typing import NDArray

from deteval.arrays import Floats, Indices, Offsets

def overlap_matrix(
    boxes: Floats, others: Floats, crowd: NDArray[np.uint8], overlaps: Floats
) -> None: ...
def find_pairs(
    boxes: Floats,
    image: Indices,
    label: Indices,
    start: int,
    stop: int,
    objects: Floats,
    edges: NDArray[np.float32],
    image_starts: Offsets,
    object_label: Indices,
    crowd: NDArray[np.uint8],
    offset: float,
    floor: float,
    most_pairs: int,
) -> tuple[int, bytes, bytes, bytes]: ...
