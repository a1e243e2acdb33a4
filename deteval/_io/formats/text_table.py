"""A whole set in one text file without a header: each line is a picture's name and then a row.

The rows are read as those of a text file of one image are, so their layout is inferred alike.
"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deteval._data import Annotations, Categorical, Images
from deteval._data.names import IMAGE_EXTENSIONS
from deteval._io.format import Format, Source
from deteval._io.formats.text import box_fields, build_from_lines, split_lines
from deteval._io.options import SourceOptions
from deteval._io.parsers.boxes_table import TABLE_CONVENTIONS
from deteval._io.tables.numbers import parse_number
from deteval._io.tables.table import factorize
from deteval._utils.choices import BoxFormat
from deteval._utils.decoding import read_text
from deteval._utils.errors import InputError, short_repr
from deteval._utils.files import HeldFile

_LINE = re.compile(
    rf"""["']?([^#"'].*?\.(?:{"|".join(sorted(IMAGE_EXTENSIONS))}))["']?(?:([\s,;|]+)(.*))?""",
    re.IGNORECASE,
)
# keras-yolo3 and its heirs list all the objects of a picture on its line.
# A group is a box and a class, and perhaps a score.
_GROUPS = re.compile(r"(?:(?:[^\s,]+,){4,5}[^\s,]+(?:\s+|$))+")
_JOINED_BOX = re.compile(r"(?<![\w.,-])-?[\d.]+(?:,-?[\d.]+){3}(?![\w.,])")
_FIELDS = "image class [score] box [score]"


class _Table(NamedTuple):
    names: list[str]  # of each line's picture; empty for a line without one
    rows: Source  # the same lines without the names, and with one object each
    numbers: list[int]  # of these lines in the file


def sniff(source: Source, options: SourceOptions) -> bool:
    lines = source.head.decode("utf-8", "replace").splitlines()
    matches = [_LINE.fullmatch(line.strip()) for line in lines if _has_box(line)]
    return sum(bool(match and _has_box(match[3] or "")) for match in matches) > len(matches) / 2


def _has_box(text: str) -> bool:
    return len(re.findall(r"(?<![^\s,;|\"])-?\.?\d", text)) >= 4


def _split(source: Source) -> _Table:
    names: list[str] = []
    rows: list[list[str]] = []
    numbers: list[int] = []
    has_begun = False
    for number, line in enumerate(map(str.strip, read_text(source.path).splitlines()), 1):
        match = _LINE.fullmatch(line)
        is_comment = line.startswith(("# ", "```")) or not line.strip(',;|"')
        if not match and not is_comment and (has_begun or _has_box(line)):  # not a title either
            place = f"{source.name}, line {number}"
            message = f"{place}: found {short_repr(line)}, but expected {_FIELDS}."
            raise InputError(message, "malformed-row")
        has_begun = has_begun or match is not None
        on_line = _objects(match[3], match[2]) if match and match[3] else [[]]
        rows += on_line
        names += [match[1] if match else ""] * len(on_line)
        numbers += [number] * len(on_line)
    if not has_begun:
        message = f"{source.name} has no line of the form {_FIELDS}."
        raise InputError(message, "malformed-row")
    if at := _class_column([row for row in rows if row]):
        rows = [row[at : at + 1] + row[:at] + row[at + 1 :] for row in rows]
    for number, row in zip(numbers, rows, strict=True):
        if row and (len(row) < 5 or not all(map(_is_number, row[-4:]))):
            found = f"found {short_repr(row)} after the picture's name"
            message = f"{source.name}, line {number}: {found}, but expected {_FIELDS}."
            raise InputError(message, "malformed-row")
    content = HeldFile.of(source.path, "\n".join(map(" ".join, rows)).encode())
    return _Table(names, Source(source.name, "txt", [content]), numbers)


def _objects(row: str, separator: str) -> list[list[str]]:
    """Split what follows a picture's name and its separator into the cells of each object."""
    if separator.isspace() and _GROUPS.fullmatch(row):
        return [group.split(",") for group in row.split()]
    mark = separator.strip()[:1] or ("\t" if "\t" in separator else None)
    if mark != ",":  # commas may join the numbers of the box alone
        row = _JOINED_BOX.sub(lambda box: box[0].replace(",", mark or " "), row)
    cells = row.split(mark)
    if len(cells) == 1:  # a blank after the name, and commas in the row
        cells = row.split(",")
    return [list(filter(None, (cell.strip(" \t\"'") for cell in cells)))]


def _is_number(cell: str) -> bool:
    return parse_number(cell.replace(",", ".")) is not None


def _class_column(rows: list[list[str]]) -> int:
    """Find the column of classes: that of words, or else of whole numbers that often repeat."""
    columns = [set(column) for column in zip(*rows, strict=False)]
    places = [at for at in (0, 1, 4, 5) if at < len(columns)]
    for at in places:
        if not any(map(_is_number, columns[at])):
            return at
    whole = [at for at in places if all(map(str.isdecimal, columns[at]))]
    if len(columns) < 5 or (0 in whole and len(columns[0]) <= len(columns[2]) / 2):
        return 0
    return min(whole, key=lambda at: (len(columns[at]), max(map(float, columns[at]))), default=0)


def read(source: Source, options: SourceOptions) -> Annotations:
    names, text, numbers = source.load(_split)
    lines = text.load(split_lines)
    usual: BoxFormat | None = "cxcywh" if lines.are_numbered else None
    fields = box_fields(lines, options, None)
    rows = build_from_lines(text, lines, options, fields, "a table without a header", usual)
    listed = [at for at, name in enumerate(names) if name]
    ids, codes = factorize([names[at] for at in listed])
    at = np.asarray(rows.origin.numbers) - 1
    images, image = Images.from_column(Categorical(ids, codes[np.searchsorted(listed, at)]))
    origin = replace(rows.origin, numbers=np.array(numbers, np.int32)[at])
    return replace(rows, images=images, image=image, origin=origin)


FORMAT = Format(read, sniff, TABLE_CONVENTIONS, summary="headerless rows: image, class, box")
