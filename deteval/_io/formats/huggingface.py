"""Hugging Face's ``metadata.jsonl``: a line for each image, with its objects as parallel lists.

Boxes are taken for xywh, unless their values clearly contradict that.
"""

from __future__ import annotations

from itertools import chain
from typing import Any

from deteval._data import Annotations
from deteval._io.format import ALL_SHAPES, Format, Source
from deteval._io.options import SourceOptions
from deteval._io.parsers.boxes_table import FileMetadata
from deteval._io.parsers.json_files import CONVENTIONS, ImageRecords, has_scores, read_image_records
from deteval._io.tables.table import ListTable
from deteval._utils.arrays import IndexArray
from deteval._utils.errors import InputError, short_repr

_BOXES = ("bbox", "bboxes", "boxes")
_USUAL_NAMES = dict.fromkeys(_BOXES, "bbox") | {"categories": "category"}


def read(source: Source, options: SourceOptions) -> Annotations:
    images = read_image_records(source, ["objects"])
    are_parallel = dict in set(map(type, images.lists))
    objects, image = _parallel_lists(images) if are_parallel else images.objects()
    # Pixels from the top left corner are only the custom.
    stated = FileMetadata(lists_images=True, usual_box_format="xywh")
    return images.rows(objects, image, options, "Hugging Face metadata", stated)


def _parallel_lists(images: ImageRecords) -> tuple[ListTable, IndexArray]:
    lists = ListTable.of_records(images.table.origin, [value or {} for value in images.lists])
    columns: dict[str, list[Any]] = {}
    box_name = lists.columns[lists.require(*_BOXES)]
    counts: list[int] = []
    for name in sorted(lists.columns, key=lambda name: name != box_name):
        values = lists.values(name)
        if set(map(type, values)) == {list}:
            lengths = list(map(len, values))
        else:
            lengths = [
                len(value) if type(value) is list else -(value is not None) for value in values
            ]
        counts = counts or [max(length, 0) for length in lengths]
        if lengths != counts:
            row = next(row for row, count in enumerate(counts) if count != lengths[row])
            problem = f"{name} is {short_repr(values[row])}, but must list one value for each box"
            raise InputError(f"{lists.location(row)}: {problem}.", "malformed-row")
        columns[_USUAL_NAMES.get(name, name)] = list(chain.from_iterable(filter(None, values)))
    origin, image = images.origin(counts)
    return ListTable(
        origin, len(image), {name: values.copy for name, values in columns.items()}
    ), image


FORMAT = Format(
    read,
    lambda source, options: source.has_keys(
        "objects", " ".join(_BOXES), "file_name image image_id"
    ),
    CONVENTIONS,
    ALL_SHAPES,
    fields="file_name objects bbox categories category",
    has_detections=has_scores,
    summary="Hugging Face's `metadata.jsonl`",
)
