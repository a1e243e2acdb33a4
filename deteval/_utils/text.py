"""Formats numbers, users' text and tables as plain text, CSV or JSON."""

from __future__ import annotations

import json
import math
from collections.abc import Container, Iterable, Sequence
from types import SimpleNamespace
from typing import Any


def printable(text: str) -> str:
    """Text with its control characters escaped, so that it cannot steer the terminal."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def pluralize(count: int, noun: str, plural: str | None = None) -> str:
    """A count with its noun: ``1 image``, ``2,000 images``."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def fraction(value: float | None, digits: int = 4) -> str:
    return "n/a" if value is None or math.isnan(value) else f"{value:.{digits}f}"


def amount(value: float) -> str:
    """A count, which a protocol's weights can make fractional."""
    return f"{round(value, 2):,}"


def span(interval: tuple[float, float], style: str = ".4f") -> str:
    """Format an interval as "low to high", or as "n/a" if it is undefined."""
    low, high = interval
    return "n/a" if math.isnan(low) else f"{low:{style}} to {high:{style}}"


def table(rows: Iterable[Sequence[str]], left: Container[int] = (0,)) -> list[str]:
    """Lines with the cells in columns: aligned right, but for the columns in `left`."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_width, column)) for column in zip(*cells, strict=True)]

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - cell_width(cell))
        return cell + gap if column in left else gap + cell

    return ["  ".join(map(padded, range(len(row)), row)).rstrip() for row in cells]


def cell_width(cell: str) -> int:
    """Count the columns that text takes in a terminal, where some characters take two."""
    if cell.isascii():
        return len(cell)
    from rich.cells import cell_len

    return cell_len(cell)


def indented_json(value: Any, indent: str = "") -> str:
    """Indented JSON, with each list of plain values on one line: a matrix may have millions."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        items = (f"{json.dumps(str(key))}: {indented_json(v, inner)}" for key, v in value.items())
        return f"{{\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict | list):
        items = (indented_json(item, inner) for item in value)
        return f"[\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}]"
    return json.dumps(value, allow_nan=False)


def spreadsheet_text(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table as CSV. None and NaN are empty cells."""
    return "".join(csv_lines((header, *rows)))


def csv_lines(rows: Iterable[Sequence[object]]) -> list[str]:
    """Each row as a line of CSV, with its line break."""
    import csv

    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append)).writerows(map(_cell, row) for row in rows)
    return lines


def _cell(value: object) -> object:
    if isinstance(value, str):
        return spreadsheet_text(value)
    return None if isinstance(value, float) and math.isnan(value) else value
