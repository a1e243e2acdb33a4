"""COCO JSON: a data set, or detections as a list, as JSON Lines or inside a data set."""

from __future__ import annotations

import re
from collections.abc import Mapping, Set
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data import (
    Annotations,
    Categorical,
    Conventions,
    Entries,
    Id,
    Metadata,
    as_id,
    encode_ids,
)
from deteval._data.id_tables import two_names_error
from deteval._io.format import EVERY_SHAPE, FEATURES, Format, Source, Writer, json_keys
from deteval._io.formats.coco import _scan
from deteval._io.formats.coco.document import Document, read_document
from deteval._io.formats.coco.extra_fields import names_beside_ids, rotations
from deteval._io.formats.coco.records import LOWEST_PLAIN_ID, Records
from deteval._io.formats.coco.scanning import fields_wanted
from deteval._io.formats.coco.writer import write
from deteval._io.options import SourceOptions, apply_overrides
from deteval._io.parsers.layouts import has_real_scores
from deteval._io.parsers.unread_fields import without_null_ids
from deteval._utils.arrays import is_missing
from deteval._utils.errors import InputError, short_repr, suggest
from deteval._utils.files import read_bytes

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


def sniff(source: Source, options: SourceOptions) -> bool:
    if source.kind == "object":
        return not hasattr(source.data, "__arrow_c_stream__")
    keys = json_keys(source.head)
    if source.head.startswith(b"{") and keys[:1] and keys[0] in _SECTIONS:
        return True
    return _has_records(set(keys)) or _has_records(source.keys)


def _has_records(keys: Set[str]) -> bool:
    """Other formats borrow some of COCO's names, and nest them or leave others out."""
    has_shape = not keys.isdisjoint(("bbox", "segmentation", "keypoints", "poly", "box3d"))
    has_class = "category_id" in keys or keys <= {"image_id", "score", *_READ_FIELDS}
    return has_shape and has_class and "image_id" in keys and "objects" not in keys


def has_detections(source: Source) -> bool:
    """A bare list is a list of results. A data set holds detections if it has real scores."""
    document = read_document(source, _scan.SCORE)
    return document.sections is None or has_real_scores(document.records.columns["score"])


def read(source: Source, options: SourceOptions, title: str = "COCO JSON") -> Annotations:
    is_detections = options.is_detections
    document = read_document(source, wanted := fields_wanted(options.shapes, is_detections))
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
        document = read_document(source, wanted | _scan.SEGMENTATION | _scan.KEYPOINTS)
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
        numbers = read_document(source, wanted | _scan.ANNOTATION).records.columns["keypoints"]
        columns["shapes"] = Keypoints(
            numbers.reshape(len(records), -1, 2), np.zeros(len(records), bool)
        )
    elif records.columns.keys() & {"outline", "keypoints"}:
        from deteval._io.formats.coco.shapes import shape_columns

        columns |= shape_columns(records.columns, origin.location, options.shapes)
    description = ", ".join(filter(None, (title, options.box_format, options.coordinates)))
    metadata = Metadata(
        description if source.paths else "",
        tuple(rotations(source, document)) if options.shapes == "boxes" else (),
        class_names=names_beside_ids(source, document),
    )
    if source.paths and options.shapes == "boxes":
        metadata = metadata._replace(has_unread_shapes=partial(_mentions_shapes, source.path))
    images = _id_column(document, "images", "image_id")
    classes = _id_column(document, "categories", "category_id")
    rows = options.kind.build(origin, images, classes, metadata=metadata, **columns)
    return apply_overrides(without_null_ids(rows, options, ("image_id", "category_id")), options)


def _lack_visibility(records: Records, options: SourceOptions) -> bool:
    """Whether each pose is x and y alone, for as many keypoints as the ground truth has."""
    counts = records.columns["n_keypoints"]
    if not len(counts) or counts[0] % 2 or not counts[0] or (counts != counts[0]).any():
        return False
    wanted = getattr(options.truth().shapes, "per_row", 0) if options.truth else 0
    return bool(counts[0] == 2 * wanted if wanted else counts[0] % 3)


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
    """The ids in one field of the records, with the data set's list of them."""
    records = document.records
    codes, index = encode_ids(records.columns[key], key)
    ids = [_id_of(code, records) for code in codes] if records.spelled else codes
    return Categorical(ids, index, _entries(document, section), complete=True)


def _id_of(code: Any, records: Records) -> Id:
    return code if code >= LOWEST_PLAIN_ID else records.spelled[code - _scan.NO_ID - 1]


def _entries(document: Document, section: str) -> Entries | None:
    """A data set's images or categories by id, or None if it lists none."""
    name, listed = document.origin.name, (document.sections or {}).get(section)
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
    writer=Writer(write, FEATURES, "json", "pixels"),
)
