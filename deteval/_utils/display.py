"""Lines and tables, laid out as plain text or as HTML."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from html import escape
from typing import NamedTuple

from deteval._utils.text import printable, table


class Table(NamedTuple):
    """A row that is one text is a line between the rows, outside the columns."""

    rows: Sequence[Sequence[str]]
    left: Container[int] = (0,)  # the columns that are not aligned right
    has_header: bool = True


Block = str | Table


def as_lines(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        if isinstance(block, str):
            yield printable(block)
            continue
        lines = iter(table([row for row in block.rows if not isinstance(row, str)], block.left))
        yield from (printable(row) if isinstance(row, str) else next(lines) for row in block.rows)


def as_html(blocks: Iterable[Block]) -> str:
    """A fragment without styles of its own, so that it takes on the notebook's theme."""
    parts = (
        _html_table(block) if isinstance(block, Table) else f"<p>{_text(block)}</p>"
        for block in filter(None, blocks)
    )
    # These classes stop Jupyter from setting text between dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _html_table(block: Table) -> str:
    rows = list(filter(None, block.rows))
    width = max((len(row) for row in rows if not isinstance(row, str)), default=1)

    def cells(row: Sequence[str], tag: str) -> str:
        if isinstance(row, str):
            return f'<th colspan="{width}" style="text-align:left">{_text(row)}</th>'
        sides = ("left" if at in block.left else "right" for at in range(len(row)))
        return "".join(
            f'<{tag} style="text-align:{side}">{_text(cell)}</{tag}>'
            for side, cell in zip(sides, row, strict=True)
        )

    tags = ("th" if block.has_header and not at else "td" for at in range(len(rows)))
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in map(cells, rows, tags))}</table>"


def _text(text: str) -> str:
    return escape(printable(text))
