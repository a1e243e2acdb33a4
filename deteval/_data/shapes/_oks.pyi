from deteval._utils.arrays import FloatArray, IndexArray, OffsetArray

def survey(points: FloatArray, extents: FloatArray, n_labelled: OffsetArray) -> None: ...
def reach_boxes(
    points: FloatArray,
    n_labelled: OffsetArray,
    boxes: FloatArray,
    areas: FloatArray,
    variances: FloatArray,
    most_error: float,
    out: FloatArray,
) -> None: ...
def exponents(
    points: FloatArray,
    n_labelled: OffsetArray,
    boxes: FloatArray,
    areas: FloatArray,
    variances: FloatArray,
    rows: IndexArray,
    found: FloatArray,
    found_rows: IndexArray,
    out: FloatArray,
) -> None: ...
def upper_bounds(
    points: FloatArray,
    n_labelled: OffsetArray,
    boxes: FloatArray,
    areas: FloatArray,
    variances: FloatArray,
    rows: IndexArray,
    found: FloatArray,
    found_rows: IndexArray,
    out: FloatArray,
) -> None: ...
