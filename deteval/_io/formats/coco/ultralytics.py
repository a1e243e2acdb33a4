"""Ultralytics' ``predictions.json``: COCO results whose image ids are the stems of file names."""

from __future__ import annotations

import re

from deteval._data import Annotations, Conventions
from deteval._io.format import Format, Source
from deteval._io.formats.coco import reader
from deteval._io.options import SourceOptions

_ID = rb'"image_id"\s*:\s*+"?+0*+([^",}]{0,255}?)"?\s*+(?=[,}])'
_STEM = rb'"file_name"\s*:\s*"(?:[^"]*[/\\])?0*+([^"/\\]*)\.\w+"'
_IN_ONE_RECORD = rb"[^{}]{0,1000}?"


def sniff(source: Source, options: SourceOptions) -> bool:
    """Whether each image id is the stem of the file name beside it, in windows all over the file.

    Reading every record would take longer than scoring them.
    """
    first = _pairs(source.head) if options.is_detections and b'"file_name"' in source.head else []
    if not first or first[0][0] != first[0][1]:
        return False
    return all(one == other for window in source.windows(64) for one, other in _pairs(window))


def _pairs(text: bytes) -> list[tuple[bytes, bytes]]:
    id_first, stem_first = _ID + _IN_ONE_RECORD + _STEM, _STEM + _IN_ONE_RECORD + _ID
    return re.findall(id_first, text) or re.findall(stem_first, text)


def read(source: Source, options: SourceOptions) -> Annotations:
    return reader.read(
        source, options, "Ultralytics JSON" if options.is_detections else "COCO JSON"
    )


FORMAT = Format(
    read,
    sniff,
    Conventions("stem", "id"),
    reader.FORMAT.shapes,
    also_means=("yolo", "ultralytics-results"),
    has_detections=reader.has_detections,
)
