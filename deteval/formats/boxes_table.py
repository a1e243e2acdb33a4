"""Boxes in a table with named columns, as CSV, Parquet and data frames hold them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from deteval._utils import parallel
from deteval._utils.arrays import MISSING, FloatArray
from deteval._utils.ids import NULL_ID
from deteval.data import (
    Annotations,
    Attributes,
    Categorical,
    Conventions,
    Detections,
    Entries,
    GroundTruth,
    Id,
    Metadata,
    size_fields,
)
from deteval.data.tables import two_names_error
from deteval.errors import Finding, InputError, short_repr
from deteval.formats.column_names import (
    CLASS_IDS,
    CLASS_NAMES,
    CLASSES,
    FILE_NAMES,
    FLAGS,
    GROUP_OF,
    HEIGHTS,
    IMAGE_FILES,
    IMAGE_IDS,
    IMAGE_NAMES,
    SCORES,
    WIDTHS,
    find_box,
)
from deteval.formats.infer import infer_box_format, is_normalised, stray_pixels
from deteval.formats.options import SourceOptions
from deteval.formats.unread_fields import ROTATIONS, is_turned, rotation_finding, without_null_ids
from deteval.formats.video_frames import frames_of_videos
from deteval.tabular.numbers import parse_number
from deteval.tabular.table import Table

TABLE_CONVENTIONS = Conventions("id", "any")
TABLE_HOLDS = ("sizes", "detection_sizes", "area", "crowd", "difficult", "ignore")


class FileMetadata(NamedTuple):
    """What a file says about its table, besides the columns."""

    normalised: bool | None = None
    classes: Entries | None = None  # all of them
    lists_images: bool = False
    is_part: bool = False  # of a larger table, whose other parts may hold other videos


def read_boxes(
    table: Table,
    options: SourceOptions,
    title: str,
    stated: FileMetadata = FileMetadata(),  # noqa: B008
    reopen: Callable[[], Table] | None = None,
    files: Sequence[str] = (),
) -> Annotations:
    """The rows of a table. `reopen` reads it again from `files`, if its attributes are wanted."""
    box_format, box_columns = find_box(table)
    class_id, class_name = _class_columns(table)

    def read_numbers() -> tuple[FloatArray, dict[str, Any]]:
        boxes = table.matrix(box_columns) if len(box_columns) == 4 else _lists(table, *box_columns)
        return boxes, _score(table) if options.is_detections else _area_and_flags(table)

    images, rest = parallel.run_both(
        lambda: _images(table, box_columns, class_id, class_name, stated),
        lambda: parallel.run_both(
            lambda: _classes(table, class_id, class_name, stated), read_numbers
        ),
    )
    classes, (boxes, columns) = rest
    origin, attributes = table.origin, Attributes()
    unused = [name for name in table.columns if name not in table.used]
    findings = list(_unused_columns(table, unused, class_id is not None))
    if reopen and unused:
        attributes = Attributes(partial(_read_attributes, reopen, unused), files)
    if "" in classes.ids:
        kept, classes = _without_background(classes, boxes)
        origin, attributes, boxes = origin.take(kept), attributes.take(kept), boxes[kept]
        columns = {name: column[kept] for name, column in columns.items()}
        images = images._replace(codes=images.codes[kept])

    normalised = stated.normalised
    if normalised is None or options.coordinates:
        normalised = is_normalised(boxes, options)
    if box_format is None and len(box_columns) == 4 and not normalised:
        box_format = "xywh"
    if box_format is None:
        box_format, doubts = infer_box_format(boxes, normalised, options, origin)
        findings += doubts
    box_format = options.box_format or box_format
    findings += stray_pixels(boxes, origin) if normalised else []
    names = ", ".join(table.columns[column] for column in box_columns)
    description = f"{title} ({names} as {box_format}; {'normalised' if normalised else 'pixels'})"
    description += ", all of one class" * (class_id is None)
    metadata = Metadata(description, tuple(findings), has_classes=class_id is not None)
    rows = options.kind.build(
        origin, images, classes, boxes, box_format, metadata,
        normalised=normalised, attributes=attributes, conventions=TABLE_CONVENTIONS, **columns,
    )  # fmt: skip
    return without_null_ids(rows, options)


def _unused_columns(table: Table, unused: Sequence[str], has_classes: bool) -> Iterator[Finding]:
    """Columns that may change what the rows mean."""
    if (column := table.peek(*ROTATIONS)) is not None:
        words, codes = table.factorize(column)
        if (turned := np.array(list(map(is_turned, words)), bool)[codes]).any():
            location = table.location(int(turned.argmax()))
            yield rotation_finding(location, table.columns[column], int(turned.sum()))
    if unused and not has_classes:
        message = (
            f"{table.name} has no column named class, so all rows were read as one class. If one "
            f"of {short_repr(unused)} holds the classes, rename it."
        )
        yield Finding("no-classes", message, len(table))


def _score(table: Table) -> dict[str, Any]:
    column = table.find(*SCORES)
    return {} if column is None else {"score": table.numbers(column)}


def _area_and_flags(table: Table) -> dict[str, Any]:
    found = {name: table.find(*names) for name, names in FLAGS.items()}
    columns: dict[str, Any] = {
        name: table.flags(at) for name, at in found.items() if at is not None
    }
    if found["crowd"] is not None and found["crowd"] == table.find(*GROUP_OF):
        words, codes = table.factorize(found["crowd"])  # Open Images writes -1 for "not known"
        columns["crowd"] &= ~np.array([word.startswith("-") for word in words], bool)[codes]
    return (
        columns if table.find("area") is None else columns | {"stated_area": table.numbers("area")}
    )


def _read_attributes(reopen: Callable[[], Table], names: Sequence[str]) -> dict[str, list[Any]]:
    table = reopen()
    return {name: table.values(table.columns.index(name)) for name in names}


def _class_columns(table: Table) -> tuple[int | None, int | None]:
    """The column of class ids, and that of their names if there is one besides."""
    class_id = table.find(*CLASS_IDS, *CLASSES)
    name = table.find(*CLASS_NAMES, *(CLASSES if table.find(*CLASS_IDS) is not None else ()))
    if name is None and table.find(*IMAGE_IDS, *IMAGE_NAMES) is not None:
        name = table.find("name")
    return (name, None) if class_id is None else (class_id, name)


def _images(
    table: Table,
    box: Sequence[int],
    class_id: int | None,
    class_name: int | None,
    stated: FileMetadata,
) -> Categorical:
    column = table.find(*IMAGE_IDS, *IMAGE_NAMES)
    if column is None:
        column = table.find("name", "id")
    if column is None or column in (class_id, class_name):
        column = table.require("image", *IMAGE_IDS, *IMAGE_NAMES)
    images = table.ids(column, may_be_empty=True)
    entries: dict[Id, dict[str, Any]] = defaultdict(dict)
    name = table.find(*IMAGE_FILES)
    if frames := frames_of_videos(table, column, images, stated.is_part):
        images, name = frames._replace(entries=None), None
        entries |= cast(Any, frames.entries)
    if "" in images.ids:
        images = images._replace(ids=[NULL_ID if key == "" else key for key in images.ids])
    numbered = column == table.find(*FILE_NAMES) and all(str(key).isdigit() for key in images.ids)
    if name is not None and (name != column or numbered):
        _fill(entries, "file_name", images, table, name)
    # Beside x, y, w and h, or two corners, a bare `width` is that of the image.
    size = [table.find(*WIDTHS, "width"), table.find(*HEIGHTS, "height")]
    if None not in size and set(size).isdisjoint(box):
        lengths = table.matrix(cast(list[int], size))[_one_row_of_each(images)].tolist()
        for image_id, (width, height) in zip(images.ids, lengths, strict=True):
            entries[image_id] |= size_fields(width, height)
    if stated.lists_images:
        return images._replace(entries={key: entries[key] for key in images.ids}, complete=True)
    return images._replace(entries=entries or None)


def _classes(
    table: Table, column: int | None, name: int | None, stated: FileMetadata
) -> Categorical:
    if column is None:
        return Categorical(["object"], np.zeros(len(table), np.int32))
    classes = table.ids(column, may_be_empty=True)
    are_names = column == table.peek(*CLASS_NAMES)  # even if they are numbers
    entries: dict[Id, dict[str, Any]] = {
        class_id: {"name": str(class_id)} if are_names else {} for class_id in classes.ids
    }
    numbered = all(isinstance(class_id, int) or not class_id for class_id in classes.ids)
    if name is not None and (numbered or table.keys[name] != "name"):
        _fill(entries, "name", classes, table, name)
    entries.pop("", None)
    listed = {**entries, **(stated.classes or {})}
    return classes._replace(entries=listed, complete=stated.classes is not None)


def _fill(
    entries: dict[Id, dict[str, Any]], key: str, ids: Categorical, table: Table, column: int
) -> None:
    """Give each id the text that its rows have in another column."""
    words, codes = table.names(column)
    chosen = codes[_one_row_of_each(ids)]
    for row in np.flatnonzero(chosen[ids.codes] != codes).tolist():
        row_id, one, other = (
            ids.ids[ids.codes[row]],
            words[codes[row]],
            words[chosen[ids.codes[row]]],
        )
        if one != other and row_id not in ("", NULL_ID):
            raise two_names_error(table.location(row), key, row_id, one, other)
    for row_id, word in zip(ids.ids, chosen.tolist(), strict=True):
        if words[word]:
            entries[row_id][key] = words[word]


def _one_row_of_each(column: Categorical) -> NDArray[np.intp]:
    rows = np.zeros(len(column.ids), np.intp)
    rows[column.codes] = np.arange(len(column.codes))
    return rows


def _without_background(
    classes: Categorical, boxes: FloatArray
) -> tuple[NDArray[np.intp], Categorical]:
    """The other rows, and their classes. One with neither class nor box is a background image."""
    empty = list(classes.ids).index("")
    kept = np.flatnonzero((classes.codes != empty) | ~np.isnan(boxes).all(axis=1))
    ids = [NULL_ID if label == "" else label for label in classes.ids]
    return kept, classes._replace(ids=ids, codes=classes.codes[kept])


def _lists(table: Table, column: int) -> FloatArray:
    """Boxes that are written whole in one cell, as [1, 2, 3, 4]."""
    words, codes = table.factorize(column)
    boxes = np.full((len(words), 4), MISSING)
    for index, word in enumerate(words):
        numbers = list(map(parse_number, re.findall(r"[^\s,;\[\]()]+", word)))
        if len(numbers) == 4 and None not in numbers:
            boxes[index] = numbers
        elif numbers:
            location = table.location(int(np.argmax(codes == index)))
            raise InputError(
                f"{location}: expected a box of four numbers, found {short_repr(word)}."
            )
    return boxes[codes]


def table_columns(rows: Annotations) -> dict[str, list[Any]]:
    """One row per box and then, for each image without one, a row that has only the image."""
    images, classes = rows.images, rows.classes
    of_images: dict[str, Sequence[Any]] = {"image_id": _one_type(images.ids)}
    if any(images.file_names):
        of_images["file_name"] = images.file_names
    if not np.isnan(images.sizes).all():
        lengths = np.where(np.isnan(images.sizes), None, images.sizes).T.tolist()  # type: ignore[call-overload]
        of_images |= zip(("image_width", "image_height"), lengths, strict=True)
    of_classes = {"class_id": _one_type(classes.ids)}
    of_classes |= {"class_name": classes.names} if classes.has_names else {}
    of_boxes = {
        key: [values[at] for at in rows.label.tolist()] for key, values in of_classes.items()
    }
    of_boxes |= zip(("left", "top", "width", "height"), rows.boxes.T.tolist(), strict=True)
    if isinstance(rows, Detections):
        of_boxes["score"] = rows.score.tolist()
    elif isinstance(rows, GroundTruth):
        flags = np.array([rows.crowd, rows.difficult, rows.ignore], int).tolist()
        of_boxes["area"] = rows.area.tolist()
        of_boxes |= zip(("iscrowd", "difficult", "ignore"), flags, strict=True)
    empty = np.flatnonzero(np.bincount(rows.image, minlength=len(images)) == 0)
    image = np.concatenate([rows.image, empty]).tolist()
    columns = {key: [values[at] for at in image] for key, values in of_images.items()}
    return columns | {key: values + [None] * len(empty) for key, values in of_boxes.items()}


def _one_type(ids: Sequence[Id]) -> Sequence[Id]:
    fits = all(isinstance(value, int) and abs(value) < 2**63 for value in ids)
    return ids if fits else list(map(str, ids))
