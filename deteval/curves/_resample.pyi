import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import FloatArray, IndexArray, OffsetArray

def repeat_steps(
    copies: IndexArray,
    class_runs: OffsetArray,
    run_steps: OffsetArray,
    run_image: IndexArray,
    run_unmatched: OffsetArray,
    class_unmatched: OffsetArray,
    unmatched_image: IndexArray,
    starts: OffsetArray,
    step: IndexArray,
    unmatched_above: OffsetArray,
    total_unmatched: OffsetArray,
) -> None: ...
def trace_steps(
    starts: OffsetArray,
    step: IndexArray,
    unmatched_above: OffsetArray,
    total_unmatched: OffsetArray,
    gain: FloatArray,
    is_fp: NDArray[np.uint8],
    keep_all: bool,
    curve_starts: OffsetArray,
    tp: FloatArray,
    fp: FloatArray,
    final_fp: FloatArray,
) -> None: ...
def grid_precisions(
    starts: OffsetArray,
    step: IndexArray,
    unmatched_above: OffsetArray,
    is_tp: NDArray[np.uint8],
    is_fp: NDArray[np.uint8],
    n_objects: FloatArray,
    recalls: FloatArray,
    ap: FloatArray,
) -> None: ...

SPARE: int
