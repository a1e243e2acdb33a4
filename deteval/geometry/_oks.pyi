from deteval.arrays import Floats, Indices, Offsets

def extents(points: Floats, out: Floats) -> None: ...
def reach_boxes(
    points: Floats,
    n_labelled: Offsets,
    boxes: Floats,
    areas: Floats,
    variances: Floats,
    most_error: float,
    out: Floats,
) -> None: ...
def exponents(
    points: Floats,
    n_labelled: Offsets,
    boxes: Floats,
    areas: Floats,
    variances: Floats,
    rows: Indices,
    found: Floats,
    found_rows: Indices,
    out: Floats,
) -> None: ...
