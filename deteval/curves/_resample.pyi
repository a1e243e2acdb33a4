import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import FloatArray, IndexArray, OffsetArray

def repeat_steps(
    copies: IndexArray,
    class_runs: OffsetArray,
    run_steps: OffsetArray,
    run_image: IndexArray,
    run_alarms: OffsetArray,
    class_alarms: OffsetArray,
    alarm_image: IndexArray,
    starts: OffsetArray,
    step: IndexArray,
    alarms: OffsetArray,
    all_alarms: OffsetArray,
) -> None: ...
def trace_steps(
    starts: OffsetArray,
    step: IndexArray,
    alarms: OffsetArray,
    all_alarms: OffsetArray,
    gain: FloatArray,
    wrong: NDArray[np.uint8],
    every_hit: bool,
    curve_starts: OffsetArray,
    tp: FloatArray,
    fp: FloatArray,
    final_fp: FloatArray,
) -> None: ...
