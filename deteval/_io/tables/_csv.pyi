from array import array
from collections.abc import Sequence

OPEN_QUOTE: int
LONG_ROW: int
SHORT_ROWS: int

WORDS: int
EMPTY_CELLS: int
OTHER_NUMBERS: int

WORD_BITS: int

class Block:
    fault: int
    fault_at: int
    fault_width: int  # the cells in that row
    reached: int
    is_last: bool
    lines: int  # that were passed, or else the line of the fault
    holds: bytes  # for each column
    sizes: tuple[int, ...]  # bytes of the line numbers, word ends, letters, and each sheet

    def move_to(
        self,
        targets: Sequence[memoryview],
        lines_before: int,
        words_before: int,
        letters_before: int,
    ) -> None: ...

def split_block(
    separator: bytes,
    most_cells: int,
    positions: array[int],
    as_words: bytes,
    widths: list[int],
    missing: float,
    padded: memoryview,
    start: int,
    limit: int,
) -> Block: ...
