import numpy as np
from numpy.typing import NDArray

from deteval.arrays import Floats, Indices, Offsets

def count_hits(pair_starts: Offsets, hit: NDArray[np.uint32], counts: Offsets) -> None: ...
def trace_points(
    class_starts: Offsets,
    excused: NDArray[np.uint8],
    pair_starts: Offsets,
    position: Indices,
    claimed: NDArray[np.uint32],
    hit: NDArray[np.uint32],
    credit: Floats | None,
    curve_starts: Offsets,
    tp: Floats,
    fp: Floats,
    where: Indices,
    final_fp: Floats,
) -> None: ...
def raise_to_envelope(starts: Offsets, precision: Floats) -> None: ...
def sample_at_recalls(
    starts: Offsets, tp: Floats, n_objects: Floats, values: Floats, recalls: Floats, samples: Floats
) -> None: ...
