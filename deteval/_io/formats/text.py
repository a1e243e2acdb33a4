"""Boxes as lines of text, one file per image: a class, a box and perhaps a score."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, get_args

import numpy as np

from deteval._data import Annotations, Attributes, Categorical, Conventions, Metadata, parse_ids
from deteval._data.origin import OpenLayout
from deteval._io.format import Format, Source
from deteval._io.options import SourceOptions
from deteval._io.parsers.layouts import (
    FIELDS,
    OpenLayoutError,
    assumed_layout,
    infer_box_format,
    infer_score_position,
    is_normalised,
    sample_rows,
)
from deteval._io.parsers.mixed_units import without_mixed_units
from deteval._io.parsers.text_files import (
    is_number,
    number_columns,
    quoted,
    read_text_rows,
    require,
)
from deteval._io.parsers.unscored import with_equal_scores
from deteval._io.sidecars.class_names import names_beside
from deteval._io.sidecars.image_folders import image_folders_beside
from deteval._io.tables.cells import Cells
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval._utils.choices import BoxFormat, ScorePosition
from deteval._utils.errors import Hint, InputError, Log, short_repr, suggest
from deteval._utils.files import is_folder

_MAX_NAME_WORDS = 8
_SAVE_SCORES = "Save the scores too (in Ultralytics, save_conf=True)."


class Lines(NamedTuple):
    """Rows that are split into the words that start them, and the numbers that follow."""

    cells: Cells
    words: list[str]
    codes: IndexArray  # each row's index into `words`
    start: IndexArray  # the column of each row's first number
    difficult: BoolArray | None  # which rows ended in the word "difficult"

    @property
    def counts(self) -> IndexArray:
        return self.cells.width - self.start

    @property
    def classes(self) -> Categorical:
        return Categorical(parse_ids(self.words, padded=True), self.codes)

    @property
    def are_numbered(self) -> bool:
        return all(isinstance(class_id, int) for class_id in self.classes.ids)

    def numbers(self, skip: int = 0) -> FloatArray:
        """Return four numbers of each row, after its first `skip`."""
        return number_columns(self.cells, self.start + skip, 4)

    def sample(self, skip: int, count: int) -> FloatArray:
        rows = np.arange(len(self.cells))[sample_rows(len(self.cells))]
        return number_columns(self.cells.take(rows), self.start[rows] + skip, count)


class Fields(NamedTuple):
    """What the numbers of each row mean."""

    boxes: FloatArray
    form: str  # the row's fields in words, with {} for the box
    columns: Mapping[str, Any] = {}  # any others, for `Annotations.build`
    box_format: BoxFormat | None = None  # None if the boxes have to show it
    open_layouts: tuple[OpenLayout, ...] = ()
    has_unread_shapes: bool = False
    keypoint_shape: tuple[int, int] | None = None
    score_advice: str = _SAVE_SCORES  # for detections that have no score


def split_lines(source: Source) -> Lines:
    cells, difficult = source.load(read_text_rows).cells, None
    if (cells.initials(cells.width - 1) | 32 == ord("d")).any():
        words, codes = cells.factorize(cells.width - 1)
        difficult = np.array([word.lower() == "difficult" for word in words])[codes]
        cells = replace(cells, width=cells.width - difficult)
    start = np.ones(len(cells), np.int32)
    has_word = np.isnan(cells.plain_numbers(0))
    if (cells.width > 6).any():  # "9 of clubs" starts with a number
        has_word |= (cells.width > 6) & ~is_number(cells, np.minimum(cells.width - 1, 1))
    named = np.flatnonzero(has_word & (cells.width > 5))
    long = cells.take(named)  # their names may hold spaces
    for column in range(1, min(int(long.width.max(initial=0)) - 4, _MAX_NAME_WORDS)):
        start[named[(column < long.width - 4) & ~is_number(long, column)]] = column + 1
    return Lines(cells, *cells.factorize(0, start - 1), start, difficult)


def read_text_labels(source: Source, options: SourceOptions) -> Annotations:
    lines = _with_numbers_in_names(source.load(split_lines), options)
    fields = box_fields(lines, options, "second" if options.format else None)
    return build_from_lines(source, lines, options, fields, "text")


def _with_numbers_in_names(lines: Lines, options: SourceOptions) -> Lines:
    """Take the first number of rows that have one too many for the end of a name: "limit 30"."""
    cells, counts, most = lines.cells, lines.counts, 4 + options.is_detections
    if lines.are_numbered or counts.max(initial=0) <= most or is_tracked(lines, options):
        return lines
    first, last = cells.plain_numbers(lines.start), cells.plain_numbers(cells.width - 1)
    too_long = (counts > 5) | ((counts > most) & (last != 0) & (last != 1))
    longer = np.isin(lines.codes, lines.codes[too_long]) & (counts > most)
    if not too_long.any() or (first[longer] % 1 != 0).any():
        return lines
    start = lines.start + longer
    renamed = Lines(cells, *cells.factorize(0, start - 1), start, lines.difficult)
    new_names = {renamed.words[code] for code in np.unique(renamed.codes[longer]).tolist()}
    if options.truth:
        known = options.truth().classes
        return renamed if any(map(known.ids_named, new_names)) else lines
    # If detections were passed as the ground truth, each row would get a different name.
    return renamed if not longer.all() or 2 * len(new_names) <= len(cells) else lines


def build_from_lines(
    source: Source,
    lines: Lines,
    options: SourceOptions,
    fields: Fields,
    title: str,
    usual: BoxFormat | None = None,
) -> Annotations:
    """Build the rows of the label files. `usual` is the format's layout for normalised boxes."""
    text, cells, boxes = source.load(read_text_rows), lines.cells, fields.boxes
    columns = {"difficult": lines.difficult, **fields.columns}
    if options.is_detections and lines.difficult is not None and lines.difficult.any():
        location = cells.origin.location(int(lines.difficult.argmax()))
        message = f"{location} is marked difficult, as ground truth is."
        raise InputError(f"{message} Give the ground truth first.", "not-detections")
    normalised = is_normalised(boxes, options)
    usual = usual if normalised or not len(cells) else None
    box_format, layouts = fields.box_format, fields.open_layouts
    if box_format is None and usual and options.format:
        box_format = options.box_format or usual
    elif box_format is None:
        box_format, assumed = infer_box_format(boxes, normalised, options, cells.origin, usual)
        layouts = (*assumed, *layouts)
    form, unit = fields.form.format(FIELDS[box_format]), "normalised" if normalised else "pixels"
    needs_names = lines.are_numbered and options.names is None
    names_file, notes = source.load(_find_names_file) if needs_names else (None, ())
    metadata = Metadata(
        f"{title} in {text.n_files} (class {form}; {unit})",
        (*text.findings, *(layout.finding for layout in layouts)),
        open_layouts=layouts,
        names_file=names_file,
        notes=notes,
        image_folders=image_folders_beside(folder_of(source)),
        has_unread_shapes=fields.has_unread_shapes,
        keypoint_shape=fields.keypoint_shape,
    )
    images, classes = text.image_by_file(), lines.classes
    rows = options.kind.build(
        cells.origin, images, classes, boxes, box_format, metadata, normalised=normalised, **columns
    )
    rows = without_mixed_units(rows, options)
    if "score" in columns or not len(cells):
        return rows
    return with_equal_scores(rows, quoted(cells, 0), fields.score_advice)


def _find_names_file(source: Source) -> tuple[str | None, tuple[str, ...]]:
    """Return the list of class names that lies beside the labels, and notes on the choice."""
    log = Log([], [])
    path = names_beside(folder_of(source), source.load(split_lines).classes.ids, log)
    return path, tuple(log.notes)


def folder_of(source: Source) -> str:
    return source.name if is_folder(source.name) else os.path.dirname(source.name) or os.curdir


def box_fields(lines: Lines, options: SourceOptions, usual: ScorePosition | None) -> Fields:
    """Return the fields of rows with a plain box. `usual` is where the format puts the score."""
    cells, counts = lines.cells, lines.counts
    expected = "a class, a box and a score" if options.is_detections else "a class and a box"
    require(cells, counts >= 4, expected)
    if is_tracked(lines, options):
        score = cells.numbers(lines.start + 4, "the score")
        ids = np.where(counts == 6, cells.plain_numbers(cells.width - 1), np.nan)
        columns = {"score": score, **track_column(ids)}
        return Fields(lines.numbers(), "{} score track", columns)
    require(cells, counts <= 5, expected)
    if counts.max(initial=4) == 4:
        return Fields(lines.numbers(), "{}")
    if options.is_detections:
        require(cells, counts == 5, f"{expected}, as the other rows have")
        return _scored_fields(lines, options, usual)
    flag = np.where(counts == 5, cells.numbers(lines.start + 4, "the last field"), 0)
    expected += ". If these are detections, give the ground truth first"
    require(cells, (flag == 0) | (flag == 1), expected)
    return Fields(lines.numbers(), "{} difficult", {"difficult": flag == 1})


def track_column(ids: FloatArray) -> dict[str, Any]:
    """Turn track ids into the rows' attributes. NaN stands for none."""
    values = [None if math.isnan(value) else int(value) for value in ids.tolist()]
    return {"attributes": Attributes({"track_id": values}.copy)}


def describe_fields(shape: str, columns: Mapping[str, Any]) -> str:
    """Name the fields of a row that holds a shape, and perhaps a score and a track id."""
    words = {"score": "score", "attributes": "track"}
    return " ".join([shape, *(word for column, word in words.items() if column in columns)])


def is_tracked(lines: Lines, options: SourceOptions) -> bool:
    """Whether the rows are detections with a box, a score and a track id."""
    if not options.is_detections or lines.counts.max(initial=0) != 6:
        return False
    if lines.counts.min() == 5:  # Ultralytics gives no ids in a frame without a confirmed track
        file, has_id = np.asarray(lines.cells.origin.file), lines.counts == 6
        if np.isin(file[~has_id], file[has_id]).any():
            return False
        rows = np.flatnonzero(has_id)
        lines = lines._replace(cells=lines.cells.take(rows), start=lines.start[rows])
    if not _ends_in_track_id(lines, 6):
        return False
    score = lines.cells.numbers(lines.start + 4, "the score")
    return bool(np.all((score >= 0) & (score <= 1)))


def _scored_fields(lines: Lines, options: SourceOptions, usual: ScorePosition | None) -> Fields:
    """Return the fields of rows with five numbers, of which the first or the last is the score."""
    cells, position = lines.cells, options.score_position
    layouts: tuple[OpenLayout, ...] = ()
    if position is None:
        possible = infer_score_position(lines.sample(0, 5), lines.are_numbered, options, usual)
        hints = (Hint("dt_score_position", choice) for choice in get_args(ScorePosition))
        message = (
            f"{cells.origin.location(0)}: in {short_repr(cells.line(0))}, as in the other rows, "
            "the score may stand second or last. " + suggest("Pass {} or {}.", *hints)
        )
        if not possible:
            raise OpenLayoutError.of(message, "score_position", get_args(ScorePosition))
        if len(possible) > 1:
            layouts = (assumed_layout(message, len(cells), "score_position", possible),)
        position = possible[0]
    is_last = position == "last"
    if is_last and options.score_position is None and _ends_in_track_id(lines, 5):
        advice = f"{_SAVE_SCORES} The last number was taken for a track id; " + suggest(
            "if it is the score, pass {}.", dt_score_position="last"
        )
        tracks = track_column(cells.plain_numbers(lines.start + 4))
        return Fields(lines.numbers(), "{} track", tracks, score_advice=advice)
    score = cells.numbers(lines.start + 4 * is_last, "the score")
    form = "{} score" if is_last else "score {}"
    return Fields(lines.numbers(not is_last), form, {"score": score}, open_layouts=layouts)


def _ends_in_track_id(lines: Lines, count: int) -> bool:
    """Whether rows of `count` numbers end in whole ones from 1 up, none twice in a file."""
    cells = lines.cells
    if not len(cells) or np.any(lines.counts != count):
        return False
    if not cells.take(np.arange(1)).plain_numbers(cells.width[:1] - 1)[0] >= 1:
        return False  # the usual case, which the first row shows
    last = cells.plain_numbers(cells.width - 1)
    if not np.all(np.isfinite(last) & (last >= 1) & (last == np.floor(last))):
        return False
    if count == 5 and (last.max() == 1 or (last.min() > 1 and last.max() <= 100)):  # scores
        return False
    in_file = np.column_stack([np.asarray(cells.origin.file), last])
    return len(np.unique(in_file, axis=0)) == len(last)


FORMAT = Format(
    read_text_labels,
    conventions=Conventions(one_file_per_image=True),
    also_means=("csv", "openimages", "kitti", "visdrone", "mot"),
    fields="class score x1 y1 x2 y2",
    is_fallback=True,
    summary="one text file per image",
)
