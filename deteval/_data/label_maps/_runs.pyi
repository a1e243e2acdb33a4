import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import IndexArray, OffsetArray

def array_runs(pixels: NDArray[np.uint8], step: int) -> bytes: ...
def png_runs(rows: bytes | bytearray, width: int, step: int) -> tuple[bytes, bytes] | None: ...
def count_pairs(
    true_ends: OffsetArray,
    true_values: IndexArray,
    predicted_ends: OffsetArray,
    predicted_values: IndexArray,
) -> dict[tuple[int, int], int]: ...
