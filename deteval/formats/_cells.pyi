from typing import Any

from numpy.typing import NDArray

PADDING: int

LETTER: int
BLANK: int
GAP: int
SEPARATOR: int
LINE_END: int

def survey(text: memoryview, start: int, stop: int, marks: bytes) -> tuple[int, int]: ...
def split(
    text: memoryview,
    bounds: memoryview,
    role_of: bytes,
    missing: float,
    word: float,
    cell: int,
    values: memoryview,
    starts: memoryview,
    first: memoryview,
    width: memoryview,
    line: memoryview,
    piece_rows: memoryview,
    piece_lines: memoryview,
) -> tuple[int, int]: ...
def encode(
    text: NDArray[Any],
    role_of: bytes,
    heads: NDArray[Any],
    tails: NDArray[Any],
    codes: NDArray[Any],
) -> list[bytes]: ...
def gather(
    values: NDArray[Any],
    first: NDArray[Any],
    width: NDArray[Any],
    columns: NDArray[Any],
    missing: float,
    out: NDArray[Any],
) -> bool: ...
