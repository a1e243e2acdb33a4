from collections.abc import Container
from typing import Any

from deteval._utils.arrays import FloatArray, IndexArray, OffsetArray

def copy_numbers(records: list[Any], key: str, types: Container[Any], out: FloatArray) -> None: ...
def copy_rows(
    records: list[Any], key: str, types: Container[Any], containers: Container[Any], out: FloatArray
) -> None: ...
def look_up(records: list[Any], key: str, positions: dict[Any, int], out: IndexArray) -> None: ...
def copy_masks(
    records: list[Any],
    types: Container[Any],
    containers: Container[Any],
    sizes: FloatArray,
    lengths: OffsetArray,
) -> list[Any] | None: ...
