"""A COCO data set or list of results, from a file or from memory, as records."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from deteval._utils.files import reporting_os_errors
from deteval.data.annotations import Origin
from deteval.errors import InputError, short_repr
from deteval.formats.coco import CocoSource
from deteval.formats.coco.records import Records, from_buffers, from_objects
from deteval.formats.coco.structure import scan_file


class Document(NamedTuple):
    origin: Origin
    records: Records | None  # None: an object without a list of annotations
    sections: Mapping[str, Any] | None  # a data set's top level; None for bare records


def read_document(source: CocoSource, wanted: int, name: str) -> Document:
    """Read a file or an object in memory, which messages call `name`."""
    sections: Mapping[str, Any] | None
    if isinstance(source, str | os.PathLike):
        with reporting_os_errors("read", source):
            piled, sections = scan_file(os.fspath(source), wanted)
        records = None if piled is None else from_buffers(piled.buffers(), piled.spelled)
        return Document(Origin(os.fspath(source), "coco", "record"), records, sections)
    origin = Origin(name, "coco", "record")
    sections = source if isinstance(source, Mapping) else None
    objects = source.get("annotations") if isinstance(source, Mapping) else source
    if isinstance(objects, list | tuple):
        return Document(origin, from_objects(objects, wanted, origin.place), sections)
    if sections is None:
        raise InputError(
            f"The {name} must be a path, a COCO dict or list, or a data frame: got "
            f"{short_repr(source)}. Arrays go through GroundTruth.from_arrays or Detections.from_arrays."
        )
    return Document(origin, None, sections)
