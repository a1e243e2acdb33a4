import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import FloatArray, IndexArray

IGNORED: int
FALLBACK: int
REUSABLE: int

def arrange_pairs(
    ranked: IndexArray,
    n_detections: int,
    detection: IndexArray,
    partner: IndexArray,
    overlap: FloatArray,
    last_wins: bool,
    position_out: IndexArray,
    partner_out: IndexArray,
    overlap_out: FloatArray,
) -> None: ...
def passing_thresholds(
    overlap: FloatArray, thresholds: FloatArray, passes: NDArray[np.uint32]
) -> None: ...
def match_objects(
    position: IndexArray,
    partner: IndexArray,
    passes: NDArray[np.uint32],
    role: NDArray[np.uint8],
    second_choice: bool,
    matched: NDArray[np.uint32],
    true_positive: NDArray[np.uint32],
) -> None: ...
def suppress(
    better: IndexArray,
    worse: IndexArray,
    overlap: FloatArray,
    threshold: float,
    kept: NDArray[np.uint8],
) -> None: ...
