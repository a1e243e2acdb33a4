"""MegaDetector's batch output: `images`, each with its `file` and its `detections`."""

from __future__ import annotations

from typing import Any

from deteval._data import Annotations, Entries, parse_ids
from deteval._io.format import Format, Source
from deteval._io.options import SourceOptions
from deteval._io.parsers.boxes_table import FileMetadata
from deteval._io.parsers.json_files import CONVENTIONS, json_values, read_image_records
from deteval._utils.errors import InputError, Log, short_repr
from deteval._utils.text import pluralize


def read(source: Source, options: SourceOptions) -> Annotations:
    path, (values,) = source.path, source.load(json_values)
    document = values[0] if len(values) == 1 and type(values[0]) is dict else {}
    if type(listed := document.get("images")) is not list:
        message = f"{path} has no list of images, as MegaDetector's output has."
        raise InputError(message, "missing-field")
    failed = [image for image in listed if type(image) is dict and image.get("failure")]
    for image in failed:
        image["detections"] = []
    images = read_image_records(source, ["detections"], files=[[listed]])
    classes = _classes(path, document.get("detection_categories"))
    stated = FileMetadata(normalised=True, classes=classes, box_format="xywh")
    rows = images.rows(*images.objects(), options, "MegaDetector JSON", stated)
    if not failed:
        return rows
    note = (
        f"MegaDetector failed on {pluralize(len(failed), 'image')}, such as "
        f"{short_repr(failed[0].get('file'))}. Any objects in them count as missed."
    )
    return rows.with_log(Log([note], []))


def _classes(path: str, names: Any) -> Entries | None:
    if not names:
        return None
    if type(names) is not dict:
        message = f"{path}: detection_categories must map ids to names: got {short_repr(names)}."
        raise InputError(message, "malformed-row")
    ids = parse_ids(list(names))
    return {key: {"name": str(name)} for key, name in zip(ids, names.values(), strict=True)}


FORMAT = Format(
    read,
    lambda source, options: (
        source.has_keys("images", "file", "detections")
        and source.has_keys("detection_categories conf")
        and not source.has_keys("annotations")
    ),
    CONVENTIONS,
    fields="images file detections category conf bbox detection_categories",
    has_detections=lambda source: True,
    summary="MegaDetector's batch output",
)
