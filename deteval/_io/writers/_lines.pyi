from typing import Any

from numpy.typing import NDArray

NUMBER_BYTES: int

def write_rows(
    cells: NDArray[Any],
    is_number: NDArray[Any],
    texts: bytes | memoryview,
    text_starts: NDArray[Any],
    out: NDArray[Any],
) -> int: ...
