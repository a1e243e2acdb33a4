import numpy as np
from numpy.typing import NDArray

from deteval.arrays import Floats, Indices

IGNORED: int
FALLBACK: int
REUSABLE: int

def arrange_pairs(
    ranked: Indices,
    n_detections: int,
    detection: Indices,
    partner: Indices,
    overlap: Floats,
    last_wins: bool,
    position_out: Indices,
    partner_out: Indices,
    overlap_out: Floats,
) -> None: ...
def passing_thresholds(overlap: Floats, thresholds: Floats, passes: NDArray[np.uint32]) -> None: ...
def claim_objects(
    position: Indices,
    partner: Indices,
    passes: NDArray[np.uint32],
    role: NDArray[np.uint8],
    second_choice: bool,
    claimed: NDArray[np.uint32],
    hit: NDArray[np.uint32],
) -> None: ...
