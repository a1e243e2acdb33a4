"""A comparison or a leaderboard as a comment for a pull request.

Others will read the comment, so `shorten` removes the folders from the paths in its messages.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from deteval._analysis.comparison import result as shown
from deteval._analysis.comparison.leaderboard import Leaderboard
from deteval._analysis.comparison.result import ClassDifference, Comparison
from deteval._analysis.short_paths import shortest_endings
from deteval._utils.errors import Finding
from deteval._utils.text import printable


def of_comparison(
    comparison: Comparison,
    classes: Sequence[ClassDifference],
    paths: Sequence[str],
    shorten: Callable[[str], str],
) -> Iterator[str]:
    """Yield the paragraphs of the comment."""
    yield from (f"**{sentence}**" for sentence in shown.opening(comparison, _code))
    yield from shown.qualifications(comparison, _code)
    yield _table(shown.score_rows(comparison), left=(0, 5))
    yield shown.changes(comparison)
    yield from _warnings(comparison.warnings, shorten)
    yield "<details><summary>Classes and objects</summary>"
    yield _table(shown.class_rows(comparison, classes), left=(0, 8), quoted=(0,))
    yield from shown.class_notes(comparison, classes)
    if examples := shown.object_rows(comparison):
        images = [comparison.a.matches.truth.images, comparison.b.matches.truth.images]
        names = [name for table in images for name in table.names]
        endings = dict(zip(names, shortest_endings(names), strict=True))
        examples[1:] = ([change, endings[image], *rest] for change, image, *rest in examples[1:])
        yield _table(examples, left=(0, 1, 2, 3), quoted=(1, 2))
    yield from (_code(shorten(note)) for note in comparison.notes)
    yield "</details>"
    a, b = map(_code, shortest_endings(paths))
    yield f"A: {a}. B: {b}. {shown.method(comparison)}."


def of_leaderboard(board: Leaderboard, shorten: Callable[[str], str]) -> Iterator[str]:
    """Yield the paragraphs of the comment."""
    name = board.models[0].name
    yield f"**{_code(name)}{board.conclusion.removeprefix(name)}**"
    yield _table(board._rows(), left=(0, 1, 5), quoted=(1,))
    yield from _warnings(board.warnings, shorten)
    yield board._method()


def _warnings(findings: Sequence[Finding], shorten: Callable[[str], str]) -> Iterator[str]:
    return (f"> **Warning** `{item.code}`: {_code(shorten(item.message))}" for item in findings)


def _table(rows: list[list[str]], left: Sequence[int], quoted: Sequence[int] = ()) -> str:
    header, *body = rows
    rule = [":--" if column in left else "--:" for column in range(len(header))]
    cells = (
        [_code(cell).replace("|", r"\|") if at in quoted else cell for at, cell in enumerate(row)]
        for row in body
    )
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *cells))


def _code(text: str) -> str:
    """Put a user's text in a code span, where sites such as GitHub make no links or mentions."""
    text = printable(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"
