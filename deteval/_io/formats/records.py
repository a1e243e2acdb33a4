"""JSON records with the names of a table's columns, such as supervision's JSONSink writes.

Records that do not name their image are in a file of its name, or under its name as a key.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain
from typing import Any

from deteval._data import Annotations
from deteval._data.names import IMAGE_EXTENSIONS
from deteval._io.format import ALL_SHAPES, Format, Source
from deteval._io.options import SourceOptions
from deteval._io.parsers.boxes_table import TABLE_CONVENTIONS, FileMetadata, read_boxes
from deteval._io.parsers.column_names import IMAGE_IDS, IMAGE_NAMES, names_box
from deteval._io.parsers.json_files import (
    json_values,
    origin_of_records,
    read_image_records,
    records_in,
)
from deteval._io.tables.header import column_key
from deteval._io.tables.table import ListTable
from deteval._utils.files import extension_of

_LISTS = ("objects", "detections", "predictions", "annotations", "boxes", "labels", "results")
_INLINE = ("box", "bbox", "bounding_box", "bndbox", "box2d", "attributes")
Adapt = Callable[[ListTable, SourceOptions], ListTable]


def sniff(source: Source, options: SourceOptions) -> bool:
    is_all_empty = len(source.paths) > 1 and not source.sample.strip(b"[] \t\r\n")
    return is_all_empty or names_box(source.keys)


def read(
    source: Source,
    options: SourceOptions,
    title: str = "JSON records",
    stated: FileMetadata = FileMetadata(),  # noqa: B008
    adapt: Adapt = lambda table, options: table,
) -> Annotations:
    """Read the records. `adapt` lets another format rename or compute columns."""
    by_file = list(map(records_in, source.load(json_values)))
    first = next((record for records in by_file for record in records), None)
    first = first if type(first) is dict else {}
    if key := next((key for key in _LISTS if _lists_objects(first.get(key))), None):
        images = read_image_records(source, [key])
    elif first and all(map(_lists_objects, first.values())):
        images = read_image_records(source, ["objects"], _by_image_name)
    elif not _names_its_image(first):
        images = read_image_records(source, ["objects"], lambda v: [{"objects": records_in(v)}])
    else:
        origin = origin_of_records(source, source.paths, list(map(len, by_file)))
        table = ListTable.of_records(origin, list(chain.from_iterable(by_file)), _INLINE)
        return read_boxes(adapt(table, options), options, title, stated)
    objects, image = images.objects(_INLINE)
    return images.rows(adapt(objects, options), image, options, title, stated)


def _lists_objects(value: Any) -> bool:
    return type(value) is list and (not value or type(value[0]) is dict)


def _by_image_name(values: list[Any]) -> list[Any]:
    mappings = (value if type(value) is dict else {None: value} for value in records_in(values))
    return [
        {"image": name, "objects": objects} for value in mappings for name, objects in value.items()
    ]


def _names_its_image(record: dict[str, Any]) -> bool:
    """Tell whether a record names its image.

    Its `name` is the class, unless that is a picture's name or another field has the class.
    """
    keys = set(map(column_key, record))
    if "name" in keys and (
        "category" in keys or extension_of(str(record.get("name"))) in IMAGE_EXTENSIONS
    ):
        return True
    return not keys.isdisjoint(map(column_key, (*IMAGE_IDS, *IMAGE_NAMES)))


FORMAT = Format(
    read,
    sniff,
    TABLE_CONVENTIONS,
    ALL_SHAPES,
    fields="file_name class_name confidence x_min y_min x_max y_max",
    summary="JSON records with named fields",
)
