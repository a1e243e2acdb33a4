"""Lines and tables, laid out as plain text or as HTML."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from deteval._utils.text import cell_width, printable, table

LINE_WIDTH = 100
_NARROWEST_FOLD = 16  # so that no number is broken
_GAP = "  "  # as `table` leaves between columns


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


def _text_table(block: Table) -> Iterator[str]:
    """Lay out a table within `LINE_WIDTH`, without leaving anything out.

    Long cells go on in the next line. If that is not enough, the columns are dealt out to several
    tables, each of which repeats the columns that name the rows.
    """
    count, rows = block.width, [row for row in block.rows if not isinstance(row, str)]
    grid = [row if len(row) == count else [*row[:-1], *[""] * count][:count] for row in rows]
    widths = [max(map(cell_width, map(printable, column))) for column in zip(*grid, strict=True)]
    for number, columns in enumerate(_column_groups(widths, block.left)):
        limit = _cell_limit([widths[column] for column in columns])
        folded = [[_folded(row[column], limit) for column in columns] for row in grid]
        parts = [list(zip_longest(*row, fillvalue="")) for row in folded]
        left = [place for place, column in enumerate(columns) if column in block.left]
        lines, heights = iter(table(chain(*parts), left)), map(len, parts)
        if number:
            yield ""
        for row in block.rows:
            if isinstance(row, str):
                yield from _folded(row, LINE_WIDTH)
                continue
            *above, last = islice(lines, next(heights))
            yield from above
            yield from [last] if len(row) == count else _with_remark(last, row[-1])


def _total(widths: Sequence[int], limit: int) -> int:
    """Return the width of a table whose cells are folded at `limit`."""
    return sum(min(width, limit) + len(_GAP) for width in widths) - len(_GAP)


def _cell_limit(widths: Sequence[int]) -> int:
    """Find the widest cell with which these columns fit a line."""
    limits = range(LINE_WIDTH, _NARROWEST_FOLD, -1)
    return next((one for one in limits if _total(widths, one) <= LINE_WIDTH), _NARROWEST_FOLD)


def _column_groups(widths: Sequence[int], left: Container[int]) -> list[list[int]]:
    """Deal out the columns to as few tables as fit. A row's name may follow an id or a rank."""
    keys = list(range(min(len(widths), 2 if 1 in left else 1)))
    groups = [keys.copy()]
    for column in range(len(keys), len(widths)):
        if _total([widths[one] for one in (*groups[-1], column)], _NARROWEST_FOLD) > LINE_WIDTH:
            groups.append(keys.copy())
        groups[-1].append(column)
    return groups


def _with_remark(line: str, remark: str) -> list[str]:
    """Put a remark after a row's cells or, if little room is left there, below them."""
    start = cell_width(line) + len(_GAP)
    if LINE_WIDTH - start < min(_NARROWEST_FOLD, cell_width(remark)):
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
