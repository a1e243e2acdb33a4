import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import FloatArray, IndexArray, OffsetArray

def count_true_positives(
    pair_starts: OffsetArray, true_positive: NDArray[np.uint32], counts: OffsetArray
) -> None: ...
def trace_points(
    class_starts: OffsetArray,
    ignore_if_unmatched: NDArray[np.uint8],
    pair_starts: OffsetArray,
    position: IndexArray,
    matched: NDArray[np.uint32],
    true_positive: NDArray[np.uint32],
    credit: FloatArray | None,
    curve_starts: OffsetArray,
    tp: FloatArray,
    fp: FloatArray,
    point_position: IndexArray,
    final_fp: FloatArray,
) -> None: ...
def raise_to_envelope(starts: OffsetArray, precision: FloatArray) -> None: ...
def sample_at_recalls(
    starts: OffsetArray,
    tp: FloatArray,
    n_objects: FloatArray,
    values: FloatArray,
    recalls: FloatArray,
    samples: FloatArray,
) -> None: ...
