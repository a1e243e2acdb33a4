"""A Kaggle submission: a row for each image, whose `PredictionString` repeats a group of values."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from deteval._data import Annotations, Categorical, Metadata, parse_ids
from deteval._io.format import Format, Source
from deteval._io.options import SourceOptions
from deteval._io.parsers.boxes_table import TABLE_CONVENTIONS
from deteval._io.parsers.column_names import IMAGE_IDS, IMAGE_NAMES
from deteval._io.parsers.layouts import FIELDS, infer_box_format, is_normalised
from deteval._io.parsers.text_files import is_number, number_columns
from deteval._io.parsers.unscored import with_equal_scores
from deteval._io.tables.cells import Cells, split_files
from deteval._io.tables.csv import read_table
from deteval._utils.arrays import offsets_of
from deteval._utils.errors import InputError, Log, short_repr
from deteval._utils.text import pluralize

_COLUMN = "PredictionString"
_IMAGES = (*IMAGE_IDS, *IMAGE_NAMES, "id", "patient_id")
# What stands before the box. Each contest has its own.
_LAYOUTS = (("class", "score"), ("score",), ("class",))
_NO_FINDING = (0, 0, 1, 1)  # the box that medical contests ask for on a healthy image


def read(source: Source, options: SourceOptions) -> Annotations:
    images, lines = source.load(_split)
    layout = _layout(lines)
    cells, line = _groups(lines, len(layout) + 4)
    boxes, log = number_columns(cells, len(layout), 4), Log([], [])
    is_marker = (boxes == _NO_FINDING).all(axis=1)
    normalised = is_normalised(boxes[~is_marker], options)
    if not normalised and is_marker.any():
        count = pluralize(int(is_marker.sum()), "box", "boxes")
        log.notes.append(f"In {source.name}, {count} of 0 0 1 1 stood for no finding.")
        cells, line, boxes = cells.without(is_marker), line[~is_marker], boxes[~is_marker]
    box_format, open_layouts = infer_box_format(boxes, normalised, options, cells.origin)
    words, codes = (
        cells.factorize(0) if "class" in layout else (["object"], np.zeros(len(cells), np.int32))
    )
    form = f"{' '.join(layout)} {FIELDS[box_format]}; {'normalised' if normalised else 'pixels'}"
    findings = tuple(choice.finding for choice in open_layouts)
    metadata = Metadata(
        f"Kaggle CSV ({form})", findings, has_classes="class" in layout, open_layouts=open_layouts
    )
    rows = options.kind.build(
        cells.origin, images._replace(codes=images.codes[line]),
        Categorical(parse_ids(words), codes), boxes, box_format, metadata, normalised=normalised,
        score=cells.numbers(len(layout) - 1, "the score") if "score" in layout else None,
    ).with_log(log)  # fmt: skip
    return rows if "score" in layout else with_equal_scores(rows, source.name)


def _split(source: Source) -> tuple[Categorical, Cells]:
    """Split each cell that is not empty into a line of values, and return its image too."""
    table = read_table(source.path, (_COLUMN, *_IMAGES))
    images = table.ids(table.require(*_IMAGES))
    text = "\n".join(cell.replace("\n", " ").replace("\r", " ") for cell in table.text(_COLUMN))
    lines = split_files(table.name, [table.name], [text.encode()], ";|")
    rows = np.asarray(lines.origin.numbers) - 1
    return images._replace(codes=images.codes[rows]), replace(lines, origin=table.origin.take(rows))


def _groups(lines: Cells, size: int) -> tuple[Cells, np.ndarray]:
    """Return a row for each group of `size` values, and the line that it comes from."""
    counts = lines.width // size
    line = np.arange(len(lines)).repeat(counts)
    cells, place = lines.take(line), np.arange(len(line)) - offsets_of(counts)[line]
    first = (cells.first + size * place).astype(np.uint32)
    return replace(cells, first=first, width=np.full(len(line), size, np.int32)), line


def _layout(lines: Cells) -> tuple[str, ...]:
    """Return the first layout that nearly all lines fit, and refuse a line that does not."""
    sample = lines.take(np.arange(0, len(lines), len(lines) // 50 + 1))
    layout = next((layout for layout in _LAYOUTS if _fits(sample, layout)), None)
    if layout is None or (odd := lines.width % (len(layout) + 4) != 0).any():
        line = 0 if layout is None else int(odd.argmax())
        expected = "; or ".join(
            " ".join((*one, "and a box")) for one in ([layout] if layout else _LAYOUTS)
        )
        raise InputError(
            f"{lines.origin.location(line)}: {_COLUMN} has {lines.width[line]} values, "
            f"{short_repr(lines.line(line))}. It must repeat: {expected}.",
            "malformed-row",
        )
    return layout


def _fits(lines: Cells, layout: tuple[str, ...]) -> bool:
    size = len(layout) + 4
    divides = lines.width % size == 0
    cells = _groups(lines.without(~divides), size)[0]
    fits = np.all([is_number(cells, len(layout) + at) for at in range(4)], axis=0)
    for at, field in enumerate(layout):
        values = cells.plain_numbers(at)
        if field == "class":
            fits &= ~(values % 1 > 0)
        else:  # a column of 0 and 1 that stands first may be either
            fits &= is_number(cells, at) & ~((values < 0) | (values > 1))
            fits &= bool(at or not np.isin(values, (0, 1)).all() or values.all())
    return not len(lines) or (divides.mean() > 0.7 and fits.mean() > 0.95)


FORMAT = Format(
    read,
    lambda source, options: bool(re.search(rb"(?i)prediction[ _]?string", source.head)),
    TABLE_CONVENTIONS,
    has_detections=lambda source: True,
    summary="CSV with a `PredictionString`",
)
