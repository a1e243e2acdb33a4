"""Lines and tables, laid out as plain text or as HTML."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import pairwise, repeat, zip_longest
from typing import NamedTuple

from deteval._utils.text import cell_width, printable

LINE_WIDTH = 100
_USUAL_FOLD = 16  # no column of numbers is made narrower, so that no number is broken
_NARROWEST_FOLD = 10  # for a column of text, if the table then stays in one piece
_GAP = "  "


class Table(NamedTuple):
    """Rows of cells, for a result's text.

    A row that is a plain string is a line between the rows, outside the columns. In a row that is
    shorter than the others, the last cell is a remark that runs over the remaining columns.
    """

    rows: Sequence[Sequence[str]]
    left: Container[int] = (0,)  # the columns that are not aligned right
    has_header: bool = True

    @property
    def width(self) -> int:
        return max((len(row) for row in self.rows if not isinstance(row, str)), default=1)


Block = str | Table


def as_lines(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        yield from _text_table(block) if isinstance(block, Table) else [printable(block)]


class _Column(NamedTuple):
    """The widths of a column's cells, each with that of its part which must stay whole."""

    cells: set[tuple[int, int]]
    is_text: bool
    has_spaces: bool
    gap: int = len(_GAP)  # after it

    @classmethod
    def of(cls, cells: Sequence[str], is_text: bool) -> _Column:
        widths = {(cell_width(cell), _whole_width(cell) if is_text else 0) for cell in cells}
        return cls(widths, is_text, any(" " in cell for cell in cells))

    @property
    def longest_word(self) -> int:
        return max(whole for _, whole in self.cells)

    def width(self, limit: int) -> int:
        """Return the width within `limit`. A cell that must run past it does not count."""
        limit = limit if self.is_text else max(limit, _USUAL_FOLD)
        return max((min(width, limit) for width, whole in self.cells if whole <= limit), default=1)


def _whole_width(cell: str) -> int:
    """Return the width of a cell's longest word, or 0 if no line could hold that word."""
    width = max(map(cell_width, cell.split()), default=0)
    return width if width <= LINE_WIDTH else 0


def _text_table(block: Table) -> Iterator[str]:
    """Lay out a table within `LINE_WIDTH`, without leaving anything out.

    Long cells go on in the next line. A long word, such as a file name, stays whole, and the rest
    of its row goes on below. If that is not enough, the columns are dealt out to several tables,
    each of which repeats the columns that name the rows.
    """
    count, rows = block.width, [row for row in block.rows if not isinstance(row, str)]
    grid = [row if len(row) == count else [*row[:-1], *[""] * count][:count] for row in rows]
    grid = [list(map(printable, row)) for row in grid]
    by_column = enumerate(zip(*grid, strict=True))
    all_columns = [_Column.of(cells, at in block.left) for at, cells in by_column]
    all_columns = _closer_if_needed(all_columns)
    for number, group in enumerate(_column_groups(all_columns)):
        columns, cells = [all_columns[at] for at in group], iter(grid)
        widths = _fitted_widths(columns)
        if number:
            yield ""
        for row in block.rows:
            if isinstance(row, str):
                yield from _folded(row, LINE_WIDTH)
                continue
            row_cells = next(cells)
            remark = "" if len(row) == count else row[-1]
            yield from _row_lines([row_cells[at] for at in group], columns, widths, remark)


def _row_lines(
    cells: Sequence[str], columns: Sequence[_Column], widths: Sequence[int], remark: str
) -> Iterator[str]:
    """Lay out one row. After a cell that runs past its column, the row goes on in a new line."""
    lines, start = [""], 0
    for cell, column, width in zip(cells, columns, widths, strict=True):
        if column.is_text and _whole_width(cell) > width:
            indent = min(start, max(LINE_WIDTH - cell_width(cell), 0))
            first, *rest = _folded(cell, LINE_WIDTH)
            if indent == start:
                lines[0] = _placed(lines[0], first, start)
            else:
                lines.append(" " * indent + first)
            yield from filter(None, [*lines, *rest])
            lines = [""]
        elif cell:
            parts = zip_longest(lines, _folded(cell, width), fillvalue="")
            end = start + width
            lines = [
                _placed(line, part, start if column.is_text else end - cell_width(part))
                for line, part in parts
            ]
        start += width + column.gap
    if remark:
        # The first line has every cell, so the remark follows them all.
        lines[:1] = _with_remark(lines[0], remark)
    if any(lines) or not any(cells):
        yield from lines


def _placed(line: str, text: str, start: int) -> str:
    """Append text to a line, so that it begins in the column `start`."""
    return (line + " " * (start - cell_width(line)) + text).rstrip()


def _fits(columns: Sequence[_Column], limits: Iterable[int]) -> bool:
    widths = map(_Column.width, columns, limits)
    return sum(widths) + sum(column.gap for column in columns[:-1]) <= LINE_WIDTH


def _closer_if_needed(columns: list[_Column]) -> list[_Column]:
    """Leave only one space between columns of numbers, if that spares names or a second table."""
    if _fits(columns, repeat(_USUAL_FOLD)):
        return columns
    closer = [
        one if any(c.is_text or c.has_spaces for c in (one, following)) else one._replace(gap=1)
        for one, following in pairwise(columns)
    ] + columns[-1:]
    return closer if _fits(closer, repeat(_NARROWEST_FOLD)) else columns


def _fitted_widths(columns: Sequence[_Column]) -> list[int]:
    """Find the widest limit for a cell with which these columns fit a line, and their widths."""
    limits = range(LINE_WIDTH, _NARROWEST_FOLD - 1, -1)
    # If the other columns can give way, every word stays within its column.
    for least in ([column.longest_word for column in columns], [0] * len(columns)):
        for limit in limits:
            if _fits(columns, by_column := [max(limit, width) for width in least]):
                return list(map(_Column.width, columns, by_column))
    return [column.width(_NARROWEST_FOLD) for column in columns]


def _column_groups(columns: Sequence[_Column]) -> list[list[int]]:
    """Deal out the columns to as few tables as fit. A row's name may follow an id or a rank."""
    if _fits(columns, repeat(_NARROWEST_FOLD)):
        return [list(range(len(columns)))]
    keys = [0, 1] if columns[1].is_text else [0]
    groups = [keys.copy()]
    for at in range(len(keys), len(columns)):
        if not _fits([columns[one] for one in (*groups[-1], at)], repeat(_USUAL_FOLD)):
            groups.append(keys.copy())
        groups[-1].append(at)
    return groups


def _with_remark(line: str, remark: str) -> list[str]:
    """Put a remark after a row's cells or, if little room is left there, below them."""
    start = cell_width(line) + len(_GAP)
    if LINE_WIDTH - start < min(_USUAL_FOLD, cell_width(remark)):
        return [line, *(_GAP + part for part in _folded(remark, LINE_WIDTH - len(_GAP)))]
    first, *rest = _folded(remark, LINE_WIDTH - start)
    return [line + _GAP + first, *(" " * start + part for part in rest)]


def _folded(text: str, width: int) -> list[str]:
    """Break text into lines of at most `width` columns, between words where it has some."""
    if cell_width(text := printable(text)) <= width:
        return [text]
    from rich.console import Console
    from rich.text import Text

    return [line.plain.rstrip() for line in Text(text).wrap(Console(), width, overflow="fold")]


def as_html(blocks: Iterable[Block]) -> str:
    """Return an HTML fragment. It sets no colours or fonts, so the notebook's theme applies."""
    parts = (
        _html_table(block) if isinstance(block, Table) else f"<p>{_text(block)}</p>"
        for block in filter(None, blocks)
    )
    # These classes stop Jupyter from setting text between dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _html_table(block: Table) -> str:
    rows, width = list(filter(None, block.rows)), block.width

    def cells(row: Sequence[str], tag: str) -> str:
        if isinstance(row, str):
            return f'<th colspan="{width}" style="text-align:left">{_text(row)}</th>'
        attributes = [
            f'style="text-align:{"left" if at in block.left else "right"}"'
            for at in range(len(row))
        ]
        if len(row) < width:
            attributes[-1] = f'colspan="{width - len(row) + 1}" style="text-align:left"'
        pairs = zip(attributes, row, strict=True)
        return "".join(f"<{tag} {attribute}>{_text(cell)}</{tag}>" for attribute, cell in pairs)

    tags = ("th" if block.has_header and not at else "td" for at in range(len(rows)))
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in map(cells, rows, tags))}</table>"


def _text(text: str) -> str:
    from html import escape

    return escape(printable(text))
