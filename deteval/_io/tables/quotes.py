"""The quotes round a table's cells."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from deteval._utils.decoding import not_utf8
from deteval._utils.errors import InputError


def open_quote(place: str) -> InputError:
    """The error for a quote that is never closed."""
    return InputError(f"{place}: a quote opens here and is never closed.")


def cell_texts(cells: Sequence[bytes], place: Callable[[int], str]) -> list[str]:
    """Cells without their quotes and padding."""
    try:
        return [_unquoted(cell.decode()) for cell in cells]
    except UnicodeDecodeError as error:
        raise not_utf8(place(cells.index(error.object)), error.object) from None


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    if cell[-1:] == '"' and cell.startswith(('"', '="')):
        return cell.removeprefix("=")[1:-1].replace('""', '"').strip()
    return cell
