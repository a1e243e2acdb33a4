"""Boxes in a table with named columns: CSV, Open Images and Parquet."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._utils import parallel
from deteval._utils.arrays import MISSING, FloatArray, IndexArray
from deteval.data.annotations import Origin
from deteval.data.ids import Id
from deteval.data.tables import encode_integers
from deteval.errors import InputError, short_repr
from deteval.findings import Finding
from deteval.formats.column_names import (
    CLASS_IDS,
    CLASS_NAMES,
    CLASSES,
    FILE_NAMES,
    FLAGS,
    HEIGHTS,
    IMAGE_IDS,
    IMAGE_NAMES,
    SCORES,
    WIDTHS,
    find_box,
)
from deteval.formats.infer import box_layout, is_normalised, stray_pixels
from deteval.formats.options import Side
from deteval.formats.reading import (
    Categorical,
    Entries,
    Reading,
    build_rows,
    in_one_spelling,
    parse_ids,
)
from deteval.tabular.numbers import parse_number
from deteval.tabular.table import Columns, distinct_words


class Stated(NamedTuple):
    """What a file says about its table, besides the columns."""

    normalised: bool | None = None
    classes: Entries | None = None  # all of them
    lists_images: bool = False


class TableBoxes(NamedTuple):
    """What a table's columns give before any option applies, so that it can be read ahead."""

    title: str  # of the format
    origin: Origin
    images: Categorical
    classes: Categorical
    boxes: FloatArray
    box_names: list[str]
    layout: str | None  # if the names tell it
    normalised: bool | None  # if the file states it
    others: dict[str, Any]  # scores, or areas and flags


def read_columns(table: Columns, side: Side, format: str, title: str, stated: Stated) -> Reading:
    return as_reading(take_boxes(table, side.scored, format, title, stated), side)


def take_boxes(table: Columns, scored: bool, format: str, title: str, stated: Stated) -> TableBoxes:
    layout, box_columns = find_box(table)
    class_id, class_name = _class_columns(table)
    score = table.find(*SCORES) if scored else None

    def numbers() -> tuple[FloatArray, FloatArray | None]:
        return (
            table.matrix(box_columns) if len(box_columns) == 4 else _lists(table, box_columns[0]),
            None if score is None else table.numbers(score),
        )

    images, rest = parallel.run_both(
        lambda: _images(table, box_columns, class_id, class_name, stated),
        lambda: parallel.run_both(lambda: _classes(table, class_id, class_name, stated), numbers),
    )
    classes, (boxes, scores) = rest
    origin = replace(table.origin, format=format)
    columns: dict[str, Any] = {"score": scores}
    if not scored:
        found = {name: table.find(*names) for name, names in FLAGS.items()}
        columns |= {name: table.flags(each) for name, each in found.items() if each is not None}
        columns["area"] = None if table.find("area") is None else table.numbers("area")
    if "" in classes.ids:
        kept = _labelled_rows(table, classes, boxes)
        origin, boxes = origin.take(kept), boxes[kept]
        columns = {name: None if each is None else each[kept] for name, each in columns.items()}
        images = images._replace(codes=images.codes[kept])
        named = np.array([each != "" for each in classes.ids])
        classes = classes._replace(
            ids=[each for each in classes.ids if each != ""],
            codes=(np.cumsum(named, dtype=np.int32) - 1)[classes.codes[kept]],
        )
    box_names = [table.columns[each] for each in box_columns]
    return TableBoxes(
        title, origin, images, classes, boxes, box_names, layout, stated.normalised, columns
    )


def as_reading(taken: TableBoxes, side: Side) -> Reading:
    title, origin, images, classes, boxes, box_names, layout, normalised, others = taken
    if normalised is None or side.coordinates:
        normalised = is_normalised(boxes, side)
    findings: list[Finding] = []
    if layout is None and len(box_names) == 4 and not normalised:
        layout = "xywh"
    if layout is None:
        layout, findings = box_layout(boxes, normalised, side, origin)
    layout = side.box_format or layout
    findings += stray_pixels(boxes, origin) if normalised else []
    rows = build_rows(side, origin, images, classes, boxes, layout, normalised=normalised, **others)
    unit = "normalised" if normalised else "pixels"
    return Reading(rows, f"{title} ({', '.join(box_names)} as {layout}; {unit})", tuple(findings))


def keyed_column(table: Columns, column: int, *, may_be_empty: bool = False) -> Categorical:
    """A column of ids. An empty cell is the id "", if it is allowed."""
    if (integers := table.integers(column)) is not None:
        distinct, codes = encode_integers(integers)
        return Categorical(distinct.tolist(), codes)
    words, codes = _names(table, column)
    if "" not in words:
        return Categorical(parse_ids(words), codes)
    if not may_be_empty:
        place = table.origin.place(int(np.argmax(codes == words.index(""))))
        raise InputError(f"{place}: {table.columns[column]} is empty.", "missing-field")
    ids = iter(parse_ids([word for word in words if word]))
    return Categorical([next(ids) if word else "" for word in words], codes)


def _names(table: Columns, column: int) -> tuple[list[str], IndexArray]:
    words, codes = table.words(column)
    return distinct_words(list(in_one_spelling(words)), codes)


def _class_columns(table: Columns) -> tuple[int, int | None]:
    """The column of class ids, and that of their names if there is one besides."""
    own_id = table.find(*CLASS_IDS, *CLASSES)
    name = table.find(*CLASS_NAMES, *(CLASSES if table.find(*CLASS_IDS) is not None else ()))
    if name is None and table.find(*IMAGE_IDS, *IMAGE_NAMES) is not None:
        name = table.find("name")
    if own_id is None:
        return table.require(*CLASSES) if name is None else name, None
    return own_id, name


def _images(
    table: Columns, box: Sequence[int], class_id: int, class_name: int | None, stated: Stated
) -> Categorical:
    column = table.find(*IMAGE_IDS, *IMAGE_NAMES)
    if column is None:
        column = table.find("name", "id")
    if column is None or column in (class_id, class_name):
        column = table.require("image", *IMAGE_IDS, *IMAGE_NAMES)
    images = keyed_column(table, column)
    entries: dict[Id, dict[str, Any]] = defaultdict(dict)
    name = table.find(*IMAGE_NAMES[:-2])
    numbered = column == table.find(*FILE_NAMES) and all(str(each).isdigit() for each in images.ids)
    if name is not None and (name != column or numbered):
        _fill(entries, "file_name", images, table, name)
    for key, names in (("width", WIDTHS), ("height", HEIGHTS)):
        # Beside x, y, w and h, or two corners, a bare `width` is that of the image.
        size = table.find(*names, key)
        if size is not None and size not in box:
            sides = table.numbers(size)[_a_row_of_each(images)].tolist()
            for each, side in zip(images.ids, sides, strict=True):
                if 0 < side < np.inf:
                    entries[each][key] = int(side) if side.is_integer() else side
    if stated.lists_images:
        return images._replace(entries={each: entries[each] for each in images.ids}, complete=True)
    return images._replace(entries=entries or None)


def _classes(table: Columns, column: int, name: int | None, stated: Stated) -> Categorical:
    classes = keyed_column(table, column, may_be_empty=True)
    entries: dict[Id, dict[str, Any]] = {each: {} for each in classes.ids}
    numbered = all(isinstance(each, int) or not each for each in classes.ids)
    if name is not None and (numbered or table.keys[name] != "name"):
        _fill(entries, "name", classes, table, name)
    entries.pop("", None)
    listed = {**entries, **(stated.classes or {})}
    return classes._replace(entries=listed, complete=stated.classes is not None)


def _fill(
    entries: dict[Id, dict[str, Any]], key: str, keyed: Categorical, table: Columns, column: int
) -> None:
    """Give each id the text that its rows have in another column."""
    words, codes = _names(table, column)
    chosen = codes[_a_row_of_each(keyed)]
    for row in np.flatnonzero(chosen[keyed.codes] != codes).tolist():
        own, one, other = (
            keyed.ids[keyed.codes[row]],
            words[codes[row]],
            words[chosen[keyed.codes[row]]],
        )
        if one != other and own != "":
            raise InputError(
                f"{table.origin.place(row)}: the id {short_repr(own)} is given to both {short_repr(one)} and "
                f"{short_repr(other)}. Give each its own id.",
                "duplicate-class" if key == "name" else "duplicate-image",
            )
    for each, word in zip(keyed.ids, chosen.tolist(), strict=True):
        if words[word]:
            entries[each][key] = words[word]


def _a_row_of_each(keyed: Categorical) -> NDArray[np.intp]:
    rows = np.zeros(len(keyed.ids), np.intp)
    rows[keyed.codes] = np.arange(len(keyed.codes))
    return rows


def _labelled_rows(table: Columns, classes: Categorical, boxes: FloatArray) -> NDArray[np.intp]:
    """The rows with a class. One with neither class nor box stands for a background image."""
    bare = np.array([each == "" for each in classes.ids])[classes.codes]
    if (faulty := bare & ~np.isnan(boxes).all(axis=1)).any():
        place = table.origin.place(int(faulty.argmax()))
        raise InputError(f"{place} has a box but no class.", "missing-field")
    return np.flatnonzero(~bare)


def _lists(table: Columns, column: int) -> FloatArray:
    """Boxes that are written whole in one cell, as [1, 2, 3, 4]."""
    words, codes = table.words(column)
    boxes = np.full((len(words), 4), MISSING)
    for index, word in enumerate(words):
        numbers = [parse_number(each) for each in re.findall(r"[^\s,;\[\]()]+", word)]
        if len(numbers) == 4 and None not in numbers:
            boxes[index] = numbers
        elif numbers:
            place = table.origin.place(int(np.argmax(codes == index)))
            raise InputError(f"{place}: expected a box of four numbers, found {short_repr(word)}.")
    return boxes[codes]
