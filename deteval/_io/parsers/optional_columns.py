"""Reads the optional columns of a table of boxes: shapes, videos, and classes by other names.

A column of shapes holds what COCO's field of the same name does.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from deteval._data import Annotations, Categorical, Id, encode_ids
from deteval._data.attributes import by_column
from deteval._data.names import VIDEO_EXTENSIONS, without_video_extension
from deteval._data.shapes.base import Shapes
from deteval._io.options import SourceOptions
from deteval._io.parsers.column_names import FRAMES, VIDEOS
from deteval._io.tables.header import column_key
from deteval._io.tables.numbers import parse_number
from deteval._io.tables.table import ListTable, Table
from deteval._utils.arrays import IndexArray
from deteval._utils.decoding import parse_json
from deteval._utils.errors import Finding, InputError, short_repr
from deteval._utils.files import extension_of

# A column of Parquet has one type, so masks do not share that of the polygons.
SHAPE_COLUMNS = {
    "outlines": ("segmentation", "rle"),
    "keypoints": ("keypoints", "num_keypoints"),
    "boxes3d": ("box3d",),
}
_NEVER_CLASSES = ("split", "subset", "set", "fold")


def has_shapes(table: Table) -> bool:
    return table.peek("segmentation", "rle", "keypoints", "box3d") is not None


def shapes_in(table: Table, options: SourceOptions) -> Shapes | None:
    """Read the shapes that are to be scored. A cell of text holds JSON."""
    if options.shapes == "boxes":
        return None
    from deteval._io.formats.coco.shapes import shapes_from_fields

    records: list[dict[str, Any]] = [{} for _ in range(len(table))]
    columns = {name: table.find(name) for name in SHAPE_COLUMNS[options.shapes]}
    if len(table) and set(columns.values()) == {None}:
        raise options.lacks_shapes(table.name)
    for name, column in columns.items():
        for row, value in enumerate(() if column is None else table.values(column)):
            if value is not None:
                parsed = parse_json(value, table.location(row)) if type(value) is str else value
                records[row]["segmentation" if name == "rle" else name] = parsed
    return shapes_from_fields(records, table.location, options.shapes)


def with_shape_column(
    table: ListTable, name: str, target: str, convert: Callable[[Any], Any], options: SourceOptions
) -> ListTable:
    """Convert a format's own column of shapes to COCO's field `target`."""
    if name not in table.columns:
        return table
    values = list(table.column(name)())
    for row, value in enumerate(values if target in SHAPE_COLUMNS.get(options.shapes, ()) else ()):
        try:
            values[row] = convert(value) if value else None
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            problem = f"{name} is {short_repr(value)}, but must hold an x and a y for each point"
            raise InputError(f"{table.location(row)}: {problem}.", "malformed-row") from error
    return table.changed({name: None}).changed({target: values.copy})


def shape_columns(rows: Annotations) -> dict[str, list[Any]]:
    """Return the columns of the rows' shapes, and of the other kinds among their unread fields."""
    shapes = rows.shapes
    columns = {} if shapes is None else by_column(list(map(shapes.coco_fields, range(len(rows)))))
    columns |= {name: column.tolist() for name, column in rows.unread.items()}
    outlines = columns.pop("segmentation", ())
    for name, kind in (("segmentation", list), ("rle", dict)):
        if any(type(outline) is kind for outline in outlines):
            columns[name] = [outline if type(outline) is kind else None for outline in outlines]
    return columns


def frames_of_videos(
    table: Table, column: int, images: Categorical, is_part: bool
) -> Categorical | None:
    """Name the images by video and frame, as ``clip/12``. Return None if `column` is enough.

    A frame keeps its number as its id, unless another video has that number too.
    """
    frame, video = table.peek(*FRAMES), table.peek(*VIDEOS)
    if frame is not None and frame != column and (video is None or _are_videos(images)):
        videos, frames = images, table.ids(frame, may_be_empty=True)
    elif video is not None:
        videos, frames = table.ids(video, may_be_empty=True), images
    else:
        return None
    frames = _as_numbers(frames)
    cells, codes = np.unique(
        videos.codes.astype(np.int64) * len(frames.ids) + frames.codes, return_inverse=True
    )
    is_certain = frame == column or _are_videos(images)
    if not is_certain and len(cells) == len((videos if videos is images else frames).ids):
        return None
    pairs = [divmod(cell, len(frames.ids)) for cell in cells.tolist()]
    names = [f"{without_video_extension(str(videos.ids[v]))}/{frames.ids[f]}" for v, f in pairs]
    numbers_repeat = is_part or len(cells) > len(frames.ids) or not is_certain
    ids: list[Id] = list(names) if numbers_repeat else [frames.ids[f] for _, f in pairs]
    entries = {
        key: {"file_name": name, "sequence": name.rpartition("/")[0], "frame": frames.ids[f]}
        for key, name, (_, f) in zip(ids, names, pairs, strict=True)
    }
    return Categorical(ids, codes.astype(np.int32), entries)


def video_fields(table: Table, rows: NDArray[np.intp]) -> list[dict[str, Any]]:
    """Return the `sequence` and `frame` of some rows, or nothing if the table has neither."""
    columns = {}
    for key, names in (("sequence", VIDEOS), ("frame", FRAMES)):
        if (column := table.peek(*names)) is not None:
            cells = table.ids(column, may_be_empty=True)
            ids, codes, *_ = _as_numbers(cells) if key == "frame" else cells
            columns[key] = [ids[code] for code in codes[rows].tolist()]
    return [
        {key: value for key, value in zip(columns, row, strict=True) if value != ""}
        for row in zip(*columns.values(), strict=True)
    ]


def _as_numbers(frames: Categorical) -> Categorical:
    """Merge the spellings of a frame's number, such as 12, 012 and 1.2E+01."""
    numbers = [parse_number(normalize("NFKC", str(name))) for name in frames.ids]
    if not all(number is not None and number.is_integer() for number in numbers):
        return frames
    ids, codes = encode_ids(numbers, "frames")
    return Categorical(ids, codes[frames.codes])


def _are_videos(column: Categorical) -> bool:
    return any(extension_of(str(name)) in VIDEO_EXTENSIONS for name in column.ids[:10])


class TextColumn(NamedTuple):
    name: str
    words: frozenset[str]
    repeats: bool  # some word is in several rows, so the column holds no ids
    varies_in_image: bool


@dataclass(frozen=True)
class NoClasses(Finding):
    """A warning that the join makes a refusal, if one of the columns proves to hold classes."""

    columns: Mapping[str, TextColumn] = field(default_factory=dict, compare=False, repr=False)


def no_classes(table: Table, unused: Sequence[str], image: IndexArray) -> NoClasses:
    """Describe the `unused` columns. `image` holds the index of each row's image."""
    columns = {}
    for name in unused:
        if column_key(name) not in _NEVER_CLASSES and _holds_text(table, name):
            words, codes = table.factorize(name)
            one_of_image = np.zeros(image.max(initial=0) + 1, codes.dtype)
            one_of_image[image] = codes
            varies = bool((one_of_image[image] != codes).any())
            distinct = frozenset(filter(None, words))
            columns[column_key(name)] = TextColumn(name, distinct, len(words) < len(codes), varies)
    message = (
        f"{table.name} has no column named class, so all rows were read as one class. If one "
        f"of {short_repr(unused)} holds the classes, rename it."
    )
    return NoClasses("no-classes", message, len(table), True, columns)


def _holds_text(table: Table, name: str) -> bool:
    try:
        table.numbers(name)
    except InputError:
        return True
    return False
