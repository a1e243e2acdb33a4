import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import FloatArray, IndexArray, OffsetArray

def group_rows(group: IndexArray, starts: OffsetArray, rows: IndexArray) -> None: ...
def sort_groups(
    scores: FloatArray,
    image: IndexArray,
    n_images: int,
    starts: OffsetArray,
    rows: IndexArray,
    rank_in_image: IndexArray,
    scratch: NDArray[np.uint64],
) -> None: ...
