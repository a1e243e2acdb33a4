"""Darknet's ``result.json``: a list of images, with normalised boxes by their centre."""

from __future__ import annotations

import re

from deteval._data import Annotations
from deteval._io.format import Format, Source
from deteval._io.options import SourceOptions
from deteval._io.parsers.boxes_table import FileMetadata
from deteval._io.parsers.json_files import CONVENTIONS, read_image_records, texts_of, values_in

_FILE_NAME = re.compile(r'"filename"\s*:\s*"[^"]*')


def read(source: Source, options: SourceOptions) -> Annotations:
    files = [values_in(_with_slashes(text), path) for path, text in texts_of(source)]
    images = read_image_records(source, ["objects"], files=files)
    stated = FileMetadata(normalised=True, box_format="cxcywh")
    return images.rows(*images.objects(["relative_coordinates"]), options, "Darknet JSON", stated)


def _with_slashes(text: str) -> str:
    """Fix the paths of Darknet on Windows, which does not escape their backslashes."""
    if "\\" not in text:
        return text
    return _FILE_NAME.sub(lambda name: re.sub(r"\\+(?!u[0-9a-f]{4})", "/", name[0]), text)


FORMAT = Format(
    read,
    lambda source, options: (
        source.has_keys("relative_coordinates")
        or source.keys == {"frame_id", "filename", "objects"}
    ),
    CONVENTIONS,
    fields="frame_id filename objects class_id name relative_coordinates center_x confidence",
    has_detections=lambda source: True,
    summary="Darknet's `result.json`",
)
