from deteval._utils.arrays import FloatArray, IndexArray

def shared_areas(
    boxes: FloatArray, rows: IndexArray, others: FloatArray, other_rows: IndexArray, out: FloatArray
) -> None: ...
