import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import FloatArray, IndexArray, OffsetArray

def corner_overlaps(
    objects: FloatArray,
    boxes: FloatArray,
    pair_object: IndexArray,
    pair_box: IndexArray,
    are_regions: bool,
    overlaps: FloatArray,
) -> None: ...
def alignment_weights(
    box_pairs: OffsetArray,
    pair_object: IndexArray,
    iou: FloatArray,
    object_track: IndexArray,
    object_lengths: OffsetArray,
    boxes_by_track: OffsetArray,
    track_starts: OffsetArray,
    weights: FloatArray,
) -> None: ...
def assign(
    object_starts: OffsetArray,
    box_starts: OffsetArray,
    pair_starts: OffsetArray,
    pair_object: IndexArray,
    pair_box: IndexArray,
    weights: FloatArray,
    object_track: IndexArray,
    box_track: IndexArray,
    chosen: NDArray[np.uint8],
) -> None: ...
