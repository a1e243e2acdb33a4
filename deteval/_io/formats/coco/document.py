"""A COCO data set or list of results, from a file or from memory, as records."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from deteval._data import Attributes, Origin
from deteval._data.attributes import by_column, lasting_path
from deteval._io.format import WINDOW_BYTES, Source, json_keys
from deteval._io.formats.coco import _scan
from deteval._io.formats.coco.prefetch import Prefetch
from deteval._io.formats.coco.records import Records, convert_irregular, from_buffers, from_objects
from deteval._io.formats.coco.structure import scan_file
from deteval._utils.arrays import FloatArray, as_floats
from deteval._utils.decoding import parse_values_in, read_text
from deteval._utils.errors import InputError, short_repr
from deteval._utils.files import reporting_os_errors

_WINDOWS = 8
_RLE_KEYS = {"size", "counts"}


class Document(NamedTuple):
    origin: Origin
    records: Records
    sections: Mapping[str, Any] | None  # a data set's top level; None for bare records
    objects: Sequence[Any] | None = None  # the records' dicts, if they are in memory
    result_areas: FloatArray | None = None  # those that pycocotools' `loadRes` has worked out

    def attributes(self, source: Source, used: set[str]) -> Attributes:
        """The records' other fields. Those in memory are copied now, since they may change."""
        if self.objects is not None:
            return Attributes(by_column(self.objects, used).copy)
        sample = b"".join(source.windows(_WINDOWS))
        load = partial(_read_attributes, lasting_path(source.path), used)
        return Attributes(load, source.paths, partial(_has_other_keys, sample, used))

    def fields(self, source: Source, names: Sequence[str]) -> Attributes:
        """Some fields of the records, for writing them as they came."""
        if self.objects is None:
            return Attributes(partial(_read_fields, lasting_path(source.path), names), source.paths)
        ends = [*self.objects[:1], *self.objects[-1:]]  # a look at each record would slow scoring
        present = [name for name in names if any(name in record for record in ends)]
        return Attributes(_fields_of(self.objects, present).copy)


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


def _read_records(path: str) -> list[Any]:
    values = list(parse_values_in(read_text(path)))
    if len(values) == 1:  # otherwise the file is JSON Lines
        values = values[0] if isinstance(values[0], list) else values[0].get("annotations", values)
    return values


def _read_attributes(path: str, used: set[str]) -> dict[str, Any]:
    return by_column(_read_records(path), used)


def _read_fields(path: str, names: Sequence[str]) -> dict[str, Any]:
    present = set().union(*(records := _read_records(path)))
    return _fields_of(records, [name for name in names if name in present])


def _fields_of(records: Sequence[Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: [record.get(name) for record in records] for name in names}


def _has_other_keys(sample: bytes, used: set[str]) -> bool | None:
    """Tell from a file's sample whether it had attributes. None if the rest of it may have."""
    if set(json_keys(sample)) - used - _RLE_KEYS:
        return True
    return False if len(sample) < _WINDOWS * WINDOW_BYTES else None
