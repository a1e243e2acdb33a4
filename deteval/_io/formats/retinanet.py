"""keras-retinanet's CSV, which has no header: ``path,x1,y1,x2,y2,class``.

SKU-110K adds the image's width and height, and detections add a score.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from deteval._data import Annotations, used_ids
from deteval._data.names import IMAGE_EXTENSIONS
from deteval._io.format import Format, Source
from deteval._io.options import SourceOptions
from deteval._io.parsers.boxes_table import TABLE_CONVENTIONS, read_boxes
from deteval._io.tables.csv import TextTable, read_table_under
from deteval._io.tables.header import SEPARATORS, HeaderRow, split_line
from deteval._io.tables.numbers import parse_number
from deteval._utils.errors import InputError, Log, short_repr
from deteval._utils.files import extension_of

_START = ["path", "x1", "y1", "x2", "y2"]
_ENDINGS = {1: ["class"], 2: ["class", "score"], 3: ["class", "image_width", "image_height"]}
_ENOUGH_LINES = 20
_FIELDS = " ".join([*_START, "class"])


def sniff(source: Source, options: SourceOptions) -> bool:
    if len(source.paths) != 1 or (start := source.load(_missing_header)) is None:
        return False
    header, rows = start
    if source.kind == "txt" and extension_of(rows[0][0]) not in IMAGE_EXTENSIONS:
        return False
    if "score" in header.names and _starts_with_score([row for row in rows if row[1]]):
        return False
    labels = [row[header.names.index("class")] for row in rows if row[1]]
    if not labels or None in map(_number, labels):
        return True
    # All are numbers, so the class might as well stand before the box.
    left, top, right, bottom = np.array(
        [list(map(_number, row[1:5])) for row in rows if row[1]], float
    ).T
    repeats = len(set(labels)) <= len(set(left)) / 2 and all(map(str.isdigit, labels))
    return repeats and bool(np.mean((left < right) & (top < bottom)) > 0.9)


def _starts_with_score(rows: list[list[str]]) -> bool:
    """Tell whether the only column that can be the score stands before the box."""

    def is_score(column: int) -> bool:
        cells = [row[column] for row in rows]
        return _are_scores(cells) and all(0 <= (_number(cell) or 0) <= 1 for cell in cells)

    return (is_score(1) or is_score(2)) and not any(map(is_score, (4, 5, 6)))


def _missing_header(source: Source) -> tuple[HeaderRow, list[list[str]]] | None:
    """Return the header that the file would have above its first row, and some of its rows."""
    lines = source.windows(1)[0].splitlines(keepends=True) if source.head else []
    lines = lines[:-1] if len(lines) > _ENOUGH_LINES else lines  # the last may be cut short
    texts = [line.decode("utf-8", "replace").rstrip("\r\n") for line in lines]
    for separator in SEPARATORS:
        rows = [split_line(text, separator) for text in texts]
        spare = int(all(row[-1:] == [""] for row in rows if len(row) > len(_START)))
        rows = [row[: len(row) - spare] for row in rows]  # after a separator at each line's end
        fitting = [at for at, row in enumerate(rows) if _is_row(row)]
        if not fitting or len(fitting) < sum(map(any, rows[fitting[0] :])) / 2:
            continue
        # What stands above the first row is a title, unless it is a malformed row.
        first = next(_malformed_rows(texts[: fitting[0]]), fitting[0])
        rows = [rows[at] for at in fitting if len(rows[at]) == len(rows[fitting[0]])]
        names = _START + _ENDINGS[len(rows[0]) - len(_START)]
        if "score" in names and not _are_scores([row[-1] for row in rows]):
            names = [*_START, "score", "class"]
        return HeaderRow(
            names + [""] * spare, separator, first, sum(map(len, lines[:first])), len(names)
        ), rows
    return None


def _is_row(cells: list[str]) -> bool:
    """Tell whether the cells are a path and a box, or only a path for a background image."""
    if len(cells) - len(_START) not in _ENDINGS or _number(cells[0]) is not None:
        return False
    return None not in map(_number, cells[1:5]) and (all(cells[1:5]) or not any(cells[1:]))


def _malformed_rows(lines: list[str]) -> Iterator[int]:
    return (at for at, line in enumerate(lines) if re.search(r"\d[,;\t|]\S*\d[,;\t|]", line))


def _are_scores(cells: list[str]) -> bool:
    numbers = [_number(cell) for cell in cells if cell]
    return None not in numbers and any(number % 1 for number in numbers)  # type: ignore[operator]


def _number(cell: str) -> float | None:
    return parse_number(cell.replace(",", "."))


def _table_of(source: Source) -> TextTable:
    if (start := source.load(_missing_header)) is None:
        raise InputError(f"{source.path} does not start with rows of {_FIELDS}.", "malformed-row")
    return read_table_under(source.path, start[0])


def read(source: Source, options: SourceOptions) -> Annotations:
    path, rows = source.path, read_boxes(source.load(_table_of), options, "CSV without a header")
    # A title has the look of a background image, but not the name of one.
    names, with_boxes = rows.images.ids, set(used_ids(rows.image, rows.images.ids))
    pictures = [name for name in names if extension_of(str(name)) in IMAGE_EXTENSIONS]
    if not with_boxes or len(pictures) == len(names) or not with_boxes.issubset(pictures):
        return rows
    others = short_repr(sorted(set(names).difference(pictures), key=str))
    log = Log([f"In {path}, {others} name no picture and have no box, and were passed over."], [])
    return rows.reindex(rows.images.with_ids(pictures), rows.classes).with_log(log)


FORMAT = Format(
    read,
    sniff,
    TABLE_CONVENTIONS,
    fields=_FIELDS,
    summary="headerless `path,x1,y1,x2,y2,class`",
)
