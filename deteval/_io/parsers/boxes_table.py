"""Boxes in a table with named columns, as CSV, Parquet and data frames hold them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from deteval._data import (
    Annotations,
    Attributes,
    Categorical,
    Conventions,
    Entries,
    Id,
    Metadata,
    size_fields,
)
from deteval._data.id_tables import FRAME_FIELDS, SEQUENCE_FIELDS, two_names_error
from deteval._data.origin import OpenLayout
from deteval._data.tracks import TRACK_FIELDS
from deteval._io.options import SourceOptions
from deteval._io.parsers.column_names import (
    CLASS_IDS,
    CLASS_NAMES,
    CLASSES,
    FILE_NAMES,
    FLAGS,
    FRAMES,
    GROUP_OF,
    HEIGHTS,
    IMAGE_FILES,
    IMAGE_IDS,
    IMAGE_NAMES,
    SCORES,
    VIDEOS,
    WIDTHS,
    find_box,
    names_picture,
)
from deteval._io.parsers.layouts import infer_box_format, is_normalised
from deteval._io.parsers.mixed_units import without_mixed_units
from deteval._io.parsers.optional_columns import (
    frames_of_videos,
    has_shapes,
    shapes_in,
    video_fields,
)
from deteval._io.parsers.special_rows import (
    ROTATIONS,
    is_turned,
    rotation_finding,
    without_background,
    without_null_ids,
)
from deteval._io.tables.header import column_key
from deteval._io.tables.table import ListTable, Table
from deteval._utils import parallel
from deteval._utils.arrays import FloatArray
from deteval._utils.choices import BoxFormat
from deteval._utils.errors import Finding
from deteval._utils.ids import NULL_ID

TABLE_CONVENTIONS = Conventions("id", "any")


class FileMetadata(NamedTuple):
    """What a file says about its table, besides the columns."""

    normalised: bool | None = None
    classes: Entries | None = None  # all of them
    lists_images: bool = False
    is_part: bool = False  # of a larger table, whose other parts may hold other videos
    images: Categorical | None = None  # each row's, if no column holds them
    box_format: BoxFormat | None = None  # if the columns' names leave it open
    usual_box_format: BoxFormat | None = None  # the same, unless the values contradict it
    only_class: Entries | None = None  # what all rows are, if no column says so
    sized_by_shape: bool = False


def read_boxes(
    table: Table,
    options: SourceOptions,
    title: str,
    stated: FileMetadata = FileMetadata(),  # noqa: B008
    reopen: Callable[[], Table] | None = None,
    files: Sequence[str] = (),
) -> Annotations:
    """Build the rows of a table. `reopen` reads it again from `files` if attributes are used."""
    if stated.images is not None and not len(table):  # JSON without objects has no columns
        table = ListTable(table.origin, 0, dict.fromkeys(("class", "bbox"), list))
    box_format, box_columns = find_box(table)
    class_id, class_name = _class_columns(table, stated)

    def read_numbers() -> tuple[FloatArray, dict[str, Any]]:
        boxes = table.matrix(box_columns) if len(box_columns) == 4 else table.boxes(*box_columns)
        return boxes, _score(table) if options.is_detections else _area_and_flags(table)

    images, rest = parallel.run_both(
        lambda: stated.images or _images(table, box_columns, class_id, class_name, stated),
        lambda: parallel.run_both(
            lambda: _classes(table, class_id, class_name, stated), read_numbers
        ),
    )
    classes, (boxes, columns) = rest
    columns |= {"shapes": shapes_in(table, options), "sized_by_shape": stated.sized_by_shape}
    unused = [name for name in table.columns if name not in table.used]
    of_video = set(map(column_key, (*SEQUENCE_FIELDS, *FRAME_FIELDS, *TRACK_FIELDS)))
    may_be_classes = [name for name in unused if column_key(name) not in of_video]
    has_classes = class_id is not None
    # Shapes are turned already, so an angle beside them says nothing more.
    findings = [] if columns["shapes"] is not None else list(_unread_rotation(table))
    if may_be_classes and not has_classes and stated.only_class is None:
        from deteval._io.parsers.optional_columns import no_classes

        findings.append(no_classes(table, may_be_classes, images.codes))
    attributes = Attributes(table.snapshot(unused))
    if reopen and unused:
        attributes = Attributes(partial(_read_attributes, reopen, unused), files)

    normalised = stated.normalised
    if normalised is None or options.coordinates:
        normalised = is_normalised(boxes, options)
    box_format = options.box_format or box_format or stated.box_format
    if box_format is None and len(box_columns) == 4 and not normalised:
        box_format = "xywh"
    layouts: tuple[OpenLayout, ...] = ()
    if box_format is None:
        usual = stated.usual_box_format
        box_format, layouts = infer_box_format(boxes, normalised, options, table.origin, usual)
    names = ", ".join(table.columns[column] for column in box_columns)
    description = f"{title} ({names} as {box_format}; {'normalised' if normalised else 'pixels'})"
    metadata = Metadata(
        description if has_classes else f"{description}, all of one class",
        (*findings, *(layout.finding for layout in layouts)),
        open_layouts=layouts,
        has_classes=has_classes,
        has_unread_shapes=options.shapes == "boxes" and has_shapes(table),
    )
    rows = options.kind.build(
        table.origin,
        images,
        classes,
        boxes,
        box_format,
        metadata,
        normalised=normalised,
        attributes=attributes,
        conventions=TABLE_CONVENTIONS,
        **columns,
    )
    rows = without_null_ids(rows if stated.images else without_background(rows), options)
    return without_mixed_units(rows, options)


def _unread_rotation(table: Table) -> Iterator[Finding]:
    if (column := table.peek(*ROTATIONS)) is not None:
        words, codes = table.factorize(column)
        if (turned := np.array(list(map(is_turned, words)), bool)[codes]).any():
            location = table.location(int(turned.argmax()))
            yield rotation_finding(location, table.columns[column], int(turned.sum()))


def _score(table: Table) -> dict[str, Any]:
    column = table.find(*SCORES)
    return {} if column is None else {"score": table.numbers(column)}


def _area_and_flags(table: Table) -> dict[str, Any]:
    flags = {name: table.find(*names) for name, names in FLAGS.items()}
    columns: dict[str, Any] = {
        name: table.flags(at) for name, at in flags.items() if at is not None
    }
    if flags["crowd"] is not None and flags["crowd"] == table.find(*GROUP_OF):
        words, codes = table.factorize(flags["crowd"])  # Open Images writes -1 for "not known"
        columns["crowd"] &= ~np.array([word.startswith("-") for word in words], bool)[codes]
    return (
        columns if table.find("area") is None else columns | {"stated_area": table.numbers("area")}
    )


def _read_attributes(reopen: Callable[[], Table], names: Sequence[str]) -> dict[str, list[Any]]:
    table = reopen()
    return {name: table.values(table.columns.index(name)) for name in names}


def _class_columns(table: Table, stated: FileMetadata) -> tuple[int | None, int | None]:
    """Find the column of class ids, and the column of their names if there is one."""
    class_id = table.find(*CLASS_IDS, *CLASSES)
    name = table.find(*CLASS_NAMES, *(CLASSES if table.find(*CLASS_IDS) is not None else ()))
    if name is None and (stated.images or table.find(*IMAGE_IDS, *IMAGE_NAMES) is not None):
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
        column = table.find("name", "id", "patient_id")
    if column is None:
        column = _column_of_pictures(table, box)
    if column is None or column in (class_id, class_name):
        column = table.require("image", *IMAGE_IDS, *IMAGE_NAMES)
    images = table.ids(column, may_be_empty=True)
    entries: dict[Id, dict[str, Any]] = defaultdict(dict)
    name = table.find(*IMAGE_FILES)
    if frames := frames_of_videos(table, column, images, stated.is_part):
        images, name = frames._replace(entries=None), None
        entries |= cast(Any, frames.entries)
    elif table.peek(*VIDEOS, *FRAMES) is not None:
        entries |= zip(images.ids, video_fields(table, _one_row_of_each(images)), strict=True)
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


def _column_of_pictures(table: Table, box: Sequence[int]) -> int | None:
    """Find the first column that holds pictures' file names, whatever it is called."""
    for column, name in enumerate(table.columns):
        if len(table) and column not in box and name not in table.used:
            first = table.values(column)[0]
            if isinstance(first, str) and names_picture(first):
                table.used.add(name)
                return column
    return None


def _classes(
    table: Table, column: int | None, name: int | None, stated: FileMetadata
) -> Categorical:
    if column is None:
        only = stated.only_class
        return Categorical(list(only or ["object"]), np.zeros(len(table), np.int32), only)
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
    ids = [NULL_ID if class_id == "" else class_id for class_id in classes.ids]
    return Categorical(ids, classes.codes, listed, complete=stated.classes is not None)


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
