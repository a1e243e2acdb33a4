"""Lines and tables, laid out as plain text or as HTML."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from html import escape
from typing import NamedTuple

from deteval._utils.text import printable, table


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
    width, rows = block.width, (row for row in block.rows if not isinstance(row, str))
    padded = (row if len(row) == width else [*row[:-1], *[""] * width][:width] for row in rows)
    lines = iter(table(padded, block.left))
    for row in block.rows:
        if isinstance(row, str):
            yield printable(row)
        else:
            yield next(lines) + ("" if len(row) == width else f"  {printable(row[-1])}")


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
    return escape(printable(text))
