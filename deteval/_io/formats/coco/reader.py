"""Reads COCO JSON: a data set, or detections as a list, as JSON Lines or inside a data set.

Ultralytics' ``predictions.json`` is such a list, whose image ids are the stems of file names.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._data import (
    Annotations,
    Attributes,
    Categorical,
    Conventions,
    Entries,
    GroundTruth,
    Id,
    Images,
    Metadata,
    Origin,
    as_id,
    encode_ids,
)
from deteval._data.attributes import by_column, lasting_path
from deteval._data.id_tables import encode_integers, look_up, two_names_error
from deteval._data.json_fields import JsonFields
from deteval._io.format import (
    EVERY_SHAPE,
    FEATURES,
    WINDOW_BYTES,
    Format,
    Source,
    Writer,
    json_keys,
)
from deteval._io.formats.coco import _scan
from deteval._io.formats.coco.prefetch import Prefetch
from deteval._io.formats.coco.records import (
    LOWEST_PLAIN_ID,
    Records,
    convert_irregular,
    field_values,
    from_buffers,
    from_objects,
)
from deteval._io.formats.coco.scanning import ColumnBuffers, fields_wanted, scan_file, scan_keys
from deteval._io.options import SourceOptions
from deteval._io.overrides import apply_overrides
from deteval._io.parsers.layouts import has_real_scores
from deteval._io.parsers.special_rows import (
    ROTATIONS,
    rotation_finding,
    unread_rotation,
    without_null_ids,
)
from deteval._utils.arrays import FloatArray, as_floats, is_missing, offsets_of
from deteval._utils.decoding import parse_values_in, read_text
from deteval._utils.errors import Finding, InputError, short_repr, suggest
from deteval._utils.files import read_bytes, reporting_os_errors

_ATTRIBUTE_WINDOWS = 8
_RLE_KEYS = {"size", "counts"}
_OBJECT = (dict, Mapping)  # the first is the quicker to test for
_READ_FIELDS = {
    "image_id",
    "category_id",
    "bbox",
    "segmentation",
    "keypoints",
    "poly",
    "box3d",
    "id",
    "area",
}
_SECTIONS = ("info", "licenses", "images", "categories")
_SHAPE_FIELDS = ("segmentation", "poly", "keypoints", "num_keypoints", "box3d")
_FLAGS = {"crowd": _scan.CROWD, "difficult": _scan.DIFFICULT, "ignore": _scan.IGNORE}
_SAMPLE_SIZE = 500  # records
_FIELD_WINDOWS = 12
_NOT_ZERO = rb'\s*:\s*"?-?[0.]*[1-9]'
_IMAGE_ID = rb'"image_id"\s*:\s*+"?+0*+([^",}]{0,255}?)"?\s*+(?=[,}])'
_STEM = rb'"file_name"\s*:\s*"(?:[^"]*[/\\])?0*+([^"/\\]*)\.\w+"'
_IN_ONE_RECORD = rb"[^{}]{0,1000}?"


class Document(NamedTuple):
    """A COCO data set or list of results, from a file or from memory."""

    origin: Origin
    records: Records
    sections: Mapping[str, Any] | None  # a data set's top level; None for bare records
    objects: Sequence[Any] | None = None  # the records' dicts, if they are in memory
    result_areas: FloatArray | None = None  # those that pycocotools' `loadRes` has worked out

    def attributes(self, source: Source, used: set[str]) -> Attributes:
        """Return the records' other fields. Those in memory are copied now, as they may change."""
        if self.objects is not None:
            names = sorted(self.records.keys - used, key=str)
            return Attributes(field_values(self.objects, names).copy)
        windows = source.windows(_ATTRIBUTE_WINDOWS)
        load = partial(_read_attributes, lasting_path(source.path), used)
        return Attributes(load, source.paths, partial(_has_other_keys, windows, used))

    def fields(self, source: Source, names: Sequence[str]) -> Attributes:
        """Return the named fields of the records, so that they can be written unchanged."""
        if self.objects is None:
            return Attributes(partial(_read_fields, lasting_path(source.path), names), source.paths)
        ends = [*self.objects[:1], *self.objects[-1:]]  # a look at each record would slow scoring
        present = [name for name in names if any(name in record for record in ends)]
        return Attributes(field_values(self.objects, present).copy)


def read_document(source: Source, fields: int) -> Document:
    """Read the records. `fields` holds the scanner's bits for the optional fields to read."""
    origin, areas = Origin(source.name, "record"), None
    objects: Any = None
    sections: Mapping[str, Any] | None
    if source.kind != "object":
        with reporting_os_errors("read", source.path):
            scanned = source.data.take(fields) if isinstance(source.data, Prefetch) else None
            buffers, sections = scanned or scan_file(source.path, fields, convert_irregular)
        records = None if buffers is None else from_buffers(buffers.contents(), buffers.spelled)
        if sections and isinstance(images := sections.get("images"), ColumnBuffers):
            sections = {**sections, "images": _image_table(images)}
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
        records = from_objects(objects, fields, origin.location) if is_list else None
        if is_coco_object and records is not None and fields & _scan.SCORE:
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


def _image_table(scanned: ColumnBuffers) -> Images | list[Any]:
    """Make a table of the scanned images or, if an id repeats, the list that the file holds."""
    columns = from_buffers(scanned.contents(), []).columns
    ids, places = encode_integers(columns["id"])
    is_usual = len(ids) == len(places) > 0
    order = np.arange(len(places))
    if is_usual:
        order[places] = order.copy()
    offsets, sizes = offsets_of(columns["n_text"]), columns["size"].take(order, axis=0)
    fields = JsonFields(columns["text"], offsets, order, sizes, scanned.keys)
    return Images.of_numbers(ids, fields) if is_usual else list(fields)


def _read_records(path: str) -> list[Any]:
    values = list(parse_values_in(read_text(path)))
    if len(values) == 1:  # otherwise the file is JSON Lines
        values = values[0] if isinstance(values[0], list) else values[0].get("annotations", values)
    return values


def _read_attributes(path: str, used: set[str]) -> dict[str, Any]:
    scanned = scan_keys(path)  # which takes a tenth of the time of parsing the records
    return {} if scanned and scanned.keys <= used else by_column(_read_records(path), used)


def _read_fields(path: str, names: Sequence[str]) -> dict[str, Any]:
    if (scanned := scan_keys(path)) and scanned.keys.isdisjoint(names):
        return {}
    present = set().union(*(records := _read_records(path)))
    return field_values(records, [name for name in names if name in present])


def _has_other_keys(windows: list[bytes], used: set[str], among: Sequence[str] = ()) -> bool | None:
    """Tell from stretches of a file whether it had attributes. None if the rest of it may have."""
    is_whole = sum(map(len, windows)) < _ATTRIBUTE_WINDOWS * WINDOW_BYTES
    # A backslash is in no key that is looked for, so two windows cannot spell one together.
    keys = set(json_keys((b"" if is_whole else b"\\").join(windows))) - used - _RLE_KEYS
    if keys.intersection(among or keys):
        return True
    return False if is_whole else None


def sniff(source: Source, options: SourceOptions) -> bool:
    if source.kind == "object":
        return not hasattr(source.data, "__arrow_c_stream__")
    keys = json_keys(source.head)
    if source.head.startswith(b"{") and keys[:1] and keys[0] in _SECTIONS:
        return True
    return _has_records(set(keys)) or _has_records(source.keys)


def _has_records(keys: Set[str]) -> bool:
    """Tell whether the keys are COCO's. Other formats borrow some, but nest or omit others."""
    has_shape = not keys.isdisjoint(("bbox", "segmentation", "keypoints", "poly", "box3d"))
    has_class = "category_id" in keys or keys <= {"image_id", "score", *_READ_FIELDS}
    return has_shape and has_class and "image_id" in keys and "objects" not in keys


def has_detections(source: Source) -> bool:
    """Tell whether the source is a bare list of results, or a data set with real scores."""
    document = read_document(source, _scan.SCORE)
    return document.sections is None or has_real_scores(document.records.columns["score"])


def read(source: Source, options: SourceOptions, title: str = "COCO JSON") -> Annotations:
    is_detections = options.is_detections
    document = read_document(source, fields := fields_wanted(options.shapes, is_detections))
    if document.sections is None and not is_detections:
        raise InputError(
            f"{source.name} is a bare list of records, as detections are; ground truth is an "
            "object with images, annotations and categories. Give the ground truth first."
        )
    has_no_boxes = (
        len(document.records) and is_missing(document.records.columns["bbox"][:, 0]).all()
    )
    if has_no_boxes and options.shapes == "boxes":
        # As in pycocotools, the boxes are then taken from the masks or the poses.
        document = read_document(source, fields | _scan.SEGMENTATION | _scan.KEYPOINTS)
    origin, records = document.origin, document.records
    columns = {"boxes": records.columns["bbox"], **_other_columns(source, document, options)}
    if options.shapes == "boxes3d":
        from deteval._io.formats.coco.shapes import boxes_in_space

        if len(records) and "box3d" not in columns["unread"]:
            raise options.lacks_shapes(source.name)
        columns["shapes"] = boxes_in_space(columns["unread"].get("box3d", ()), origin.location)
    elif is_detections and options.shapes == "keypoints" and _lack_visibility(records, options):
        from deteval._data.shapes.keypoints import Keypoints

        # As for ground truth, the scanner then keeps every number.
        numbers = read_document(source, fields | _scan.ANNOTATION).records.columns["keypoints"]
        columns["shapes"] = Keypoints(
            numbers.reshape(len(records), -1, 2), np.zeros(len(records), bool)
        )
    elif records.columns.keys() & {"outline", "keypoints"}:
        from deteval._io.formats.coco.shapes import shape_columns

        columns |= shape_columns(records.columns, origin.location, options.shapes)
    description = ", ".join(filter(None, (title, options.box_format, options.coordinates)))
    metadata = Metadata(
        description if source.paths else "",
        tuple(_rotation_findings(source, document)) if options.shapes == "boxes" else (),
        class_names=names_beside_ids(source, document),
    )
    if source.paths and options.shapes == "boxes":
        metadata = metadata._replace(has_unread_shapes=partial(_mentions_shapes, source.path))
    images = _id_column(document, "images", "image_id")
    classes = _id_column(document, "categories", "category_id")
    rows = options.kind.build(origin, images, classes, metadata=metadata, **columns)
    return apply_overrides(without_null_ids(rows, options, ("image_id", "category_id")), options)


def _lack_visibility(records: Records, options: SourceOptions) -> bool:
    """Tell whether each pose is only x and y, for as many keypoints as the ground truth has."""
    counts = records.columns["n_keypoints"]
    if not len(counts) or counts[0] % 2 or not counts[0] or (counts != counts[0]).any():
        return False
    n_keypoints = getattr(options.truth().shapes, "per_row", 0) if options.truth else 0
    return bool(counts[0] == 2 * n_keypoints if n_keypoints else counts[0] % 3)


def _other_columns(source: Source, document: Document, options: SourceOptions) -> dict[str, Any]:
    records, sections = document.records, dict(document.sections or {})
    for key in ("images", "annotations", "categories"):
        sections.pop(key, None)
    if options.is_detections:
        used, unread = {"score", "iscrowd"}, (*_SHAPE_FIELDS, "id", "area", "iscrowd")
        columns = {"score": records.columns["score"], "stated_area": document.result_areas}
    else:
        used, unread = {*_FLAGS, "iscrowd", "num_keypoints"}, _SHAPE_FIELDS  # type: ignore[assignment]
        columns = {name: records.columns["flags"] & bit != 0 for name, bit in _FLAGS.items()}
        columns |= {"stated_area": records.columns["area"], "ids": _annotation_ids(records)}
    # Fields that are copied as they came must be in pixels.
    are_pixels = options.coordinates != "normalised" and not options.grid
    return columns | {
        "attributes": document.attributes(source, _READ_FIELDS | used),
        "unread": document.fields(source, unread if are_pixels else ("box3d",)),
        "sections": sections,
    }


def _mentions_shapes(path: str) -> bool:
    pattern = rb'"(segmentation|keypoints)"\s*:\s*[\[{][\s\[]*["\d]'
    return re.search(pattern, read_bytes(path)) is not None


def _id_column(document: Document, section: str, key: str) -> Categorical:
    """Return the ids in one field of the records, with the data set's list of them."""
    records, sections = document.records, document.sections or {}
    listed = sections.get(section)
    is_plain = section == "images" and not records.spelled and "videos" not in sections
    if is_plain and (column := _numbered_images(records.columns[key], listed)):
        return column
    if isinstance(listed, Images):
        listed = list(listed.fields)
    codes, index = encode_ids(records.columns[key], key)
    ids = [_id_of(code, records) for code in codes] if records.spelled else codes
    entries = _entries(document.origin.name, listed, section)
    if section == "images":
        entries = _with_video_names(entries, document)
    return Categorical(ids, index, entries, complete=True)


def _numbered_images(image_ids: NDArray[np.int64], listed: Any) -> Categorical | None:
    """Return the usual column, without a step for each image. None if any is not `listed`."""
    if listed is not None and not isinstance(listed, Images):
        return None
    used, index = encode_integers(image_ids)
    if listed is None:
        images = Images.of_numbers(used)
        return Categorical(images.ids, index, table=images)
    places = listed.number_positions(used)
    if (places < 0).any():
        return None
    return Categorical(listed.ids, look_up(places, index), table=listed)


def _id_of(code: Any, records: Records) -> Id:
    return code if code >= LOWEST_PLAIN_ID else records.spelled[code - _scan.NO_ID - 1]


def _with_video_names(images: Entries | None, document: Document) -> Entries | None:
    """Give each image the name of its video, if the data set lists its videos."""
    videos = (document.sections or {}).get("videos")
    if not images or not isinstance(videos, list | tuple):
        return images
    names = {
        as_id(video.get("id")): video.get("name") or video.get("file_name")
        for video in videos
        if isinstance(video, Mapping)
    }
    return {
        key: {"sequence": name, **entry}
        if (name := names.get(as_id(entry.get("video_id"))))
        else entry
        for key, entry in images.items()
    }


def _entries(name: str, listed: Any, section: str) -> Entries | None:
    """Return a data set's images or categories by id, or None if it lists none."""
    if listed is not None and not isinstance(listed, list | tuple):
        raise InputError(f"{name}: {section} must be a list: got {short_repr(listed)}.")
    entries: dict[Id, Mapping[str, Any]] = {}
    if listed and set(map(type, listed)) == {dict}:  # the usual case, without a step for each
        ids: list[Any] = [entry.get("id") for entry in listed]
        if set(map(type, ids)) == {int} and len(
            by_id := dict(zip(ids, listed, strict=True))
        ) == len(ids):
            return by_id
    key = "file_name" if section == "images" else "name"
    for number, entry in enumerate(listed or (), 1):
        entry_id = as_id(entry.get("id")) if isinstance(entry, _OBJECT) else None
        if entry_id is None:
            raise InputError(
                f"{name}, entry {number} of {section}: {short_repr(entry)} needs an id that is a "
                "whole number or text.",
                "missing-field",
            )
        earlier = entries.setdefault(entry_id, entry)
        if earlier is not entry and earlier.get(key) != entry.get(key):
            location = f"{name}, entry {number} of {section}"
            raise two_names_error(location, key, entry_id, earlier.get(key), entry.get(key))
    return entries or None


def _annotation_ids(records: Records) -> NDArray[Any] | None:
    codes = records.columns["id"]
    if not len(codes) or codes.min() >= LOWEST_PLAIN_ID:
        return codes
    if (codes == _scan.NO_ID).all():
        return None
    ids = [None if code == _scan.NO_ID else _id_of(code, records) for code in codes.tolist()]
    fits = all(type(value) is int and abs(value) < 2**63 for value in ids)
    return np.array(ids, np.int64 if fits else object)


def _rotation_findings(source: Source, document: Document) -> list[Finding]:
    """Report turned boxes. CVAT writes them unturned, with the angle among their attributes."""
    if document.objects is not None:
        sample = document.objects[:: len(document.objects) // _SAMPLE_SIZE + 1]
        if not unread_rotation(list(map(_with_attributes, sample)), str):
            return []
        return unread_rotation(
            list(map(_with_attributes, document.objects)), document.origin.location
        )
    # A tool that writes the field does so throughout.
    sample = b"".join(source.windows(_FIELD_WINDOWS))
    for field in ROTATIONS:
        key = b'"%b"' % field.encode()
        if key in sample and (turned := re.findall(key + _NOT_ZERO, read_bytes(source.path))):
            return [rotation_finding(source.name, field, len(turned))]
    return []


def _with_attributes(record: Mapping[str, Any]) -> Mapping[str, Any]:
    return {**record, **inner} if isinstance(inner := record.get("attributes"), dict) else record


def names_beside_ids(source: Source, document: Document) -> tuple[tuple[Id, str], ...]:
    """Sample the class names that tools such as SAHI write into each record."""
    records = list((document.objects or ())[:_SAMPLE_SIZE])
    if b'"category_name"' in source.head:
        for text in re.findall(
            rb'\{[^{}]*"category_name"[^{}]*\}', b"}".join(source.windows(_FIELD_WINDOWS))
        ):
            with suppress(ValueError):  # a window may cut a record in two
                records.append(json.loads(text))
    pairs = ((as_id(item.get("category_id")), item.get("category_name")) for item in records)
    return tuple({(key, name): 0 for key, name in pairs if key is not None and type(name) is str})


def _sniff_ultralytics(source: Source, options: SourceOptions) -> bool:
    """Tell whether each image id is the stem of the file name beside it.

    Only windows from all over the file are checked, as reading it all takes longer than scoring.
    """
    first = (
        _ids_and_stems(source.head)
        if options.is_detections and b'"file_name"' in source.head
        else []
    )
    if not first or first[0][0] != first[0][1]:
        return False
    return all(
        one == other for window in source.windows(64) for one, other in _ids_and_stems(window)
    )


def _ids_and_stems(text: bytes) -> list[tuple[bytes, bytes]]:
    id_first, stem_first = _IMAGE_ID + _IN_ONE_RECORD + _STEM, _STEM + _IN_ONE_RECORD + _IMAGE_ID
    return re.findall(id_first, text) or re.findall(stem_first, text)


def _read_ultralytics(source: Source, options: SourceOptions) -> Annotations:
    return read(source, options, "Ultralytics JSON" if options.is_detections else "COCO JSON")


def _write(rows: Annotations, path: str, truth: GroundTruth | None) -> None:
    from deteval._io.formats.coco.writer import write

    write(rows, path, truth)


FORMAT = Format(
    read,
    sniff,
    Conventions(
        "id", "id", free_ids=True, file_name_advice=suggest("pass {}", dt_format="ultralytics")
    ),
    EVERY_SHAPE,
    is_fallback=True,
    fields="images annotations categories image_id category_id bbox score",
    has_detections=has_detections,
    writer=Writer(_write, FEATURES, "json", "pixels"),
    summary="COCO JSON, also LVIS",
)
ULTRALYTICS = Format(
    _read_ultralytics,
    _sniff_ultralytics,
    Conventions("stem", "id"),
    FORMAT.shapes,
    also_means=("yolo", "ultralytics-results"),
    has_detections=has_detections,
    summary="Ultralytics' `predictions.json`",
    only_role="dt",
)
