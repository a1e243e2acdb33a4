import numpy as np
from numpy.typing import NDArray

from deteval.arrays import Floats, Indices, Offsets

def repeat_steps(
    copies: Indices,
    class_runs: Offsets,
    run_steps: Offsets,
    run_image: Indices,
    run_alarms: Offsets,
    class_alarms: Offsets,
    alarm_image: Indices,
    starts: Offsets,
    step: Indices,
    alarms: Offsets,
    all_alarms: Offsets,
) -> None: ...
def trace_steps(
    starts: Offsets,
    step: Indices,
    alarms: Offsets,
    all_alarms: Offsets,
    gain: Floats,
    wrong: NDArray[np.uint8],
    every_hit: bool,
    curve_starts: Offsets,
    tp: Floats,
    fp: Floats,
    final_fp: Floats,
) -> None: ...
