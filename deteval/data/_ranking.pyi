from deteval._utils.arrays import FloatArray, IndexArray, OffsetArray

def group_rows(group: IndexArray, starts: OffsetArray, rows: IndexArray) -> None: ...
def sort_groups(
    scores: FloatArray,
    image: IndexArray,
    n_images: int,
    starts: OffsetArray,
    rows: IndexArray,
    depth: IndexArray,
) -> None: ...
