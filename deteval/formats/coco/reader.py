"""COCO documents to ground truth and detections."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._utils.arrays import IndexArray, is_missing
from deteval.data.annotations import Detections, GroundTruth, Origin
from deteval.data.ids import Id, as_id
from deteval.data.tables import Classes, Images, encode_ids
from deteval.errors import InputError, short_repr
from deteval.formats.coco import CocoSource, _scan
from deteval.formats.coco.document import Document, read_document
from deteval.formats.coco.records import LOWEST_PLAIN_ID, Records
from deteval.formats.coco.scanning import fields_wanted
from deteval.shapes.base import Shapes
from deteval.shapes.boxes import box_areas

_OBJECT = (dict, Mapping)  # the first is the quicker to test for


def read_ground_truth(source: CocoSource, iou_type: str = "bbox") -> GroundTruth:
    document = _read(source, iou_type, scored=False)
    if document.sections is None:
        raise InputError(
            f"{document.origin.name} is a bare list of records, as detections are; ground truth "
            "is an object with images, annotations and categories. Give the ground truth first."
        )
    records = _annotations(document)
    columns = records.columns
    shared = _shared_columns(document, records, iou_type)
    area = columns["area"]
    if shared["shapes"] is None:  # otherwise an absent area is the shape's, once that is known
        area = np.where(is_missing(area), box_areas(shared["boxes"]), area)
    return GroundTruth(
        **shared,
        area=area,
        crowd=columns["flags"] & _scan.CROWD != 0,
        difficult=columns["flags"] & _scan.DIFFICULT != 0,
        ignore=columns["flags"] & _scan.IGNORE != 0,
        ids=_annotation_ids(records),
    )


def read_detections(source: CocoSource, iou_type: str = "bbox") -> Detections:
    document = _read(source, iou_type, scored=True)
    records = _annotations(document)
    shared = _shared_columns(document, records, iou_type)
    if iou_type == "keypoints" and len(records) and is_missing(shared["boxes"][:, 0]).all():
        from deteval.formats.coco.shapes import sized_by_masks

        shared |= sized_by_masks(records.columns, document.origin.place)
    if iou_type == "obb" and is_missing(shared["boxes"]).all():  # classes may be joined by boxes
        with np.errstate(invalid="ignore"):  # the checks report such rows
            drawn = shared["shapes"].polygons.drawn()[:, None]
            shared["boxes"] = np.where(drawn, shared["shapes"].polygons.bounds(), shared["boxes"])
    return Detections(**shared, score=records.columns["score"])


def _read(source: CocoSource, iou_type: str, scored: bool) -> Document:
    wanted, name = fields_wanted(iou_type, scored), "detections" if scored else "ground truth"
    document = read_document(source, wanted, name)
    records = document.records
    if iou_type == "bbox" and records and is_missing(records.columns["bbox"][:, 0]).all():
        # Masks or poses without boxes: as in pycocotools, the boxes are taken from them.
        can_reread = not isinstance(source, str | os.PathLike) or os.path.isfile(source)
        if can_reread:
            return read_document(source, wanted | _scan.SEGMENTATION | _scan.KEYPOINTS, name)
    return document


def _shapes(records: Records, origin: Origin, iou_type: str) -> Shapes | None:
    columns = records.columns
    if "outline" not in columns and "keypoints" not in columns:
        return None
    from deteval.formats.coco.shapes import keypoints_of, segmentations_of

    only_poses = iou_type == "bbox" and len(columns["keypoints"]) and not columns["outline"].any()
    if iou_type == "keypoints" or only_poses:
        return keypoints_of(columns, origin.place, may_be_absent="area" in columns)
    return segmentations_of(columns, origin.place)


def _annotations(document: Document) -> Records:
    if document.records is None:
        raise InputError(
            f"{document.origin.name} has no list of annotations; its keys are "
            f"{short_repr(list(document.sections or ()))}. A split without labels cannot be scored. "
            "Columns in memory go in a data frame, or through from_arrays.",
            "no-annotations",
        )
    return document.records


def _shared_columns(document: Document, records: Records, iou_type: str) -> dict[str, Any]:
    images, image = _table(Images, document, "images", records, "image_id")
    classes, label = _table(Classes, document, "categories", records, "category_id")
    return {
        "images": images,
        "classes": classes,
        "origin": document.origin,
        "image": image,
        "label": label,
        "boxes": records.columns["bbox"],
        "shapes": _shapes(records, document.origin, iou_type),
    }


def _table(
    kind: type[Images | Classes], document: Document, section: str, records: Records, key: str
) -> tuple[Images | Classes, IndexArray]:
    """The table of a section and of the ids in one column, and that column as indices into it."""
    codes, index = encode_ids(records.columns[key], key)
    used = [_spelled_out(code, records) for code in codes] if records.spelled else codes
    entries = _entries(document, section)
    if entries is not None and not entries.keys() >= set(used):
        listed = kind.of((), entries)
        used = [listed.resolve(each) for each in used]
    table = kind.of(used, entries)
    return table, index if tuple(used) == table.ids else table.positions(used)[index]


def _spelled_out(code: Any, records: Records) -> Id:
    return code if code >= LOWEST_PLAIN_ID else records.spelled[code - _scan.NO_ID - 1]


def _entries(document: Document, section: str) -> dict[Id, Mapping[str, Any]] | None:
    """A data set's images or categories by id; None if it lists none."""
    listed = (document.sections or {}).get(section)
    if listed is not None and not isinstance(listed, list | tuple):
        raise InputError(
            f"{document.origin.name}: {section} must be a list: got {short_repr(listed)}."
        )
    entries: dict[Id, Mapping[str, Any]] = {}
    for number, entry in enumerate(listed or (), 1):
        own_id = as_id(entry.get("id")) if isinstance(entry, _OBJECT) else None
        if own_id is None:
            raise InputError(
                f"{document.origin.name}, entry {number} of {section}: {short_repr(entry)} needs an id "
                "that is a whole number or text.",
                "missing-field",
            )
        earlier = entries.setdefault(own_id, entry)
        name = "file_name" if section == "images" else "name"
        if earlier is not entry and earlier.get(name) != entry.get(name):
            raise InputError(
                f"{document.origin.name}, entry {number} of {section}: the id {short_repr(own_id)} is "
                f"given to both {short_repr(earlier.get(name))} and {short_repr(entry.get(name))}, so their "
                "boxes cannot be told apart. Give each its own id.",
                "duplicate-image" if section == "images" else "duplicate-class",
            )
    return entries or None


def _annotation_ids(records: Records) -> NDArray[Any] | None:
    codes = records.columns["id"]
    if not len(codes) or codes.min() >= LOWEST_PLAIN_ID:
        return codes
    if (codes == _scan.NO_ID).all():
        return None
    ids = [None if code == _scan.NO_ID else _spelled_out(code, records) for code in codes.tolist()]
    fits = all(type(each) is int and abs(each) < 2**63 for each in ids)
    return np.array(ids, np.int64 if fits else object)
