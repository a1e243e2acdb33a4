"""A COCO data set or list of results, from a file or from memory, as records."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from deteval._utils.arrays import FloatArray, as_floats
from deteval._utils.decoding import parse_values_in, read_text
from deteval._utils.files import reporting_os_errors
from deteval.data import Attributes, Origin
from deteval.data.attributes import by_column
from deteval.errors import InputError, short_repr
from deteval.formats.base import Source
from deteval.formats.coco import _scan
from deteval.formats.coco.prefetch import Prefetch
from deteval.formats.coco.records import (
    Records,
    convert_irregular,
    from_buffers,
    from_objects,
)
from deteval.formats.coco.structure import scan_file


class Document(NamedTuple):
    origin: Origin
    records: Records
    sections: Mapping[str, Any] | None  # a data set's top level; None for bare records
    objects: Sequence[Any] | None = None  # the records' dicts, if they are in memory
    result_areas: FloatArray | None = None  # those that pycocotools' `loadRes` has worked out

    def attributes(self, used: set[str]) -> Attributes:
        """The records' other fields. Those in memory are copied now, since they may change."""
        if self.objects is not None:
            return Attributes(by_column(self.objects, used).copy)
        path = os.path.abspath(self.origin.name)
        return Attributes(partial(_read_attributes, path, used), [path])


def read_document(source: Source, wanted: int) -> Document:
    """Read the `wanted` fields of the records."""
    origin, areas = Origin(source.name, "record"), None
    objects: Any = None
    sections: Mapping[str, Any] | None
    if source.kind != "object":
        with reporting_os_errors("read", source.path):
            scanned = source.data.take(wanted) if isinstance(source.data, Prefetch) else None
            buffers, sections = scanned or scan_file(source.path, wanted, convert_irregular)
        records = None if buffers is None else from_buffers(buffers.contents(), buffers.spelled)
    else:
        is_coco_object = isinstance(getattr(source.data, "dataset", None), Mapping)
        data = source.data.dataset if is_coco_object else source.data
        sections = data if isinstance(data, Mapping) else None
        objects = data if sections is None else sections.get("annotations")
        is_list = isinstance(objects, list | tuple)
        if not is_list and sections is None:
            raise InputError(
                f"The {source.name} must be a path, a COCO dict or list, or a data frame: got "
                f"{short_repr(data)}. Arrays go through GroundTruth.from_arrays or "
                "Detections.from_arrays."
            )
        records = from_objects(objects, wanted, origin.location) if is_list else None
        if is_coco_object and records is not None and wanted & _scan.SCORE:
            # `loadRes` copies the ground truth's lists and adds boxes, so only its areas count.
            sections, stated = None, [record.get("area") for record in objects]
            areas = as_floats(stated, "area") if stated and None not in stated else None
    if records is None:
        raise InputError(
            f"{source.name} has no list of annotations; its keys are "
            f"{short_repr(list(sections or ()))}. A split without labels cannot be scored. "
            "Columns in memory go in a data frame, or through from_arrays.",
            "no-annotations",
        )
    return Document(origin, records, sections, objects, areas)


def _read_attributes(path: str, used: set[str]) -> dict[str, Any]:
    values = list(parse_values_in(read_text(path)))
    if len(values) == 1:  # otherwise the file is JSON Lines
        values = values[0] if isinstance(values[0], list) else values[0].get("annotations", values)
    return by_column(values, used)
