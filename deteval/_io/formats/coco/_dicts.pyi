from collections.abc import Container, Sequence
from typing import Any

from numpy.typing import NDArray

class Column:
    is_regular: bool
    has_blanks: bool

    def __init__(self, types: Container[Any] = (), containers: Container[Any] = ()) -> None: ...
    def arrays(self, key: str) -> dict[str, NDArray[Any]]: ...

class Integers(Column): ...
class Numbers(Column): ...
class Boxes(Column): ...
class Outlines(Column): ...

class Poses(Column):
    def __init__(
        self, types: Container[Any], containers: Container[Any], keeps_visibility: bool
    ) -> None: ...

class Values(Column):
    values: list[Any]

def copy_fields(
    records: Sequence[Any] | NDArray[Any], columns: dict[str, Column], keys: set[Any] | None = None
) -> None: ...
