"""What MMDetection's ``DetInferencer`` saves: a JSON file for each image, with parallel lists."""

from __future__ import annotations

import re
from typing import Any

from deteval._data import Annotations, Conventions
from deteval._io.format import Format, Source
from deteval._io.options import SourceOptions
from deteval._io.parsers.boxes_table import FileMetadata
from deteval._io.parsers.json_files import json_values, read_image_records
from deteval._utils.errors import InputError, short_repr

_COLUMNS = {"bboxes": "bbox", "labels": "class_id", "scores": "score", "masks": "segmentation"}
_OTHER_KEYS = {"size", "counts", "panoptic_seg_path"}
_NAMED_LABELS = re.compile(rb'"labels"\s*:\s*\[\s*"')  # as in Florence-2's answers


def sniff(source: Source, options: SourceOptions) -> bool:
    keys = source.keys - _OTHER_KEYS
    if not keys or not keys <= _COLUMNS.keys() or _NAMED_LABELS.search(source.sample):
        return False
    # The sample may end before the last of a file's lists.
    firsts = (values[0] for values in source.load(json_values) if values)
    return any(type(first) is dict and first.keys() >= {"bboxes", "scores"} for first in firsts)


def read(source: Source, options: SourceOptions) -> Annotations:
    files = [
        [_with_objects(value, path) for value in values]
        for path, values in zip(source.paths, source.load(json_values), strict=True)
    ]
    images = read_image_records(source, ["objects"], files=files)
    stated = FileMetadata(normalised=False, box_format="xyxy")
    return images.rows(*images.objects(), options, "MMDetection JSON", stated)


def _with_objects(value: Any, path: str) -> Any:
    """Turn one image's parallel lists into a list of objects. Any other value stays as it is."""
    if type(value) is not dict or "bboxes" not in value:
        return value
    lists = {key: value[key] for key in _COLUMNS if key in value}
    for key, listed in lists.items():
        if type(listed) is not list or len(listed) != len(lists["bboxes"]):
            problem = f"{key} is {short_repr(listed)}, but must list one value for each box"
            raise InputError(f"{path}: {problem}.", "malformed-row")
    names, rows = [_COLUMNS[key] for key in lists], zip(*lists.values(), strict=True)
    return {"objects": [dict(zip(names, row, strict=True)) for row in rows]}


FORMAT = Format(
    read,
    sniff,
    Conventions(class_key="index", one_file_per_image=True),
    ("boxes", "outlines"),
    fields="labels scores bboxes masks",
    has_detections=lambda source: True,
    summary="`DetInferencer`'s `preds` folder",
)
