from typing import Any

from numpy.typing import NDArray

def survey(text: NDArray[Any], start: int, stop: int, marks: bytes) -> tuple[int, int]: ...
def split(
    text: NDArray[Any],
    bounds: NDArray[Any],
    gaps: bytes,
    missing: float,
    word: float,
    cell: int,
    values: NDArray[Any],
    starts: NDArray[Any],
    first: NDArray[Any],
    width: NDArray[Any],
    line: NDArray[Any],
    file_rows: NDArray[Any],
) -> tuple[int, int]: ...
def encode(
    text: NDArray[Any], gaps: bytes, heads: NDArray[Any], tails: NDArray[Any], codes: NDArray[Any]
) -> list[bytes]: ...
