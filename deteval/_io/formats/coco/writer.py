"""Ground truth and detections as COCO JSON."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._data import Annotations, Classes, Detections, Entries, GroundTruth, Id, Images
from deteval._data.id_tables import IdTable
from deteval._data.names import image_stem
from deteval._io.writers.columns import free_names, json_text, plain_values
from deteval._io.writers.lines import Coded, join_columns, separated
from deteval._utils import parallel
from deteval._utils.outputs import write_pieces, write_text

_RECORD_FIELDS = ("image_id", "category_id", "bbox", "segmentation", "keypoints", "box3d")
_OBJECT_FIELDS = ("id", "area", "iscrowd", "difficult", "ignore")
_ROWS_AT_ONCE = 2000


def write(rows: Annotations, path: str, truth: GroundTruth | None) -> None:
    """Write a data set or, for detections with only ids or with `truth`, a list of results."""
    has_names = rows.classes.states_names or any(rows.images.file_names)
    if isinstance(rows, GroundTruth) or truth is not None or has_names:
        rows = _with_numbers(rows, rows if truth is None else truth)
    if isinstance(rows, Detections) and (truth is not None or not (has_names or rows.sections)):
        if len(rows) and rows.shapes is None and not (rows.attributes or rows.unread):
            write_pieces(path, _plain_results(rows))
        else:
            write_text(path, json_text(_with_other_fields(records_of(rows), rows)))
        return
    dataset = dataset_of(rows)
    _with_other_fields(dataset["annotations"], rows)
    if isinstance(rows, GroundTruth) and has_usable_ids(rows):
        for record, annotation_id in zip(dataset["annotations"], rows.ids.tolist(), strict=True):  # type: ignore[union-attr]
            record["id"] = annotation_id
    write_text(path, json_text({"info": dataset.pop("info"), **rows.sections, **dataset}))


def _plain_results(rows: Detections) -> Iterator[bytes]:
    """Yield the JSON of `records_of` for scored boxes, without building the records."""
    images, classes = ([*map(json_text, table.ids)] for table in (rows.images, rows.classes))
    columns: list[Any] = [Coded(("[", ", "), np.arange(len(rows)).clip(max=1))]
    columns += ['{"image_id": ', Coded(images, rows.image)]
    columns += [', "category_id": ', Coded(classes, rows.label)]
    columns += [', "bbox": [', *separated([*rows.boxes.T], ", "), '], "score": ', rows.score, "}"]
    yield from join_columns(columns, len(rows))
    yield b"]"


def opening(info: Mapping[str, str]) -> str:
    """Return the text with which `dataset_in_pieces` starts."""
    return f'{{"info": {json_text(info)}, '


def dataset_in_pieces(rows: Annotations, info: Mapping[str, str]) -> Iterator[str]:
    """Yield a data set's text in pieces. All records at once take ten times their columns."""
    tables = dataset_of(rows.take(np.arange(0)))
    yield opening(info)
    yield "".join(f'"{key}": {json_text(tables[key])}, ' for key in ("images", "categories"))
    yield '"annotations": ['
    for start, stop in parallel.chunks(len(rows), _ROWS_AT_ONCE):
        piece = rows.take(np.arange(start, stop))
        records = records_of(piece)
        taken = ["id", *records[0]] if records else []
        columns = {"id": range(start + 1, stop + 1), **free_names(piece.attributes, taken)}
        for key, values in columns.items():
            for record, value in zip(records, values, strict=True):
                record[key] = value
        yield (", " if start else "") + json_text(records)[1:-1]
        parallel.report("Writing", stop, len(rows))
    yield "]}"


def has_usable_ids(truth: GroundTruth) -> bool:
    """Tell whether the annotation ids are distinct whole numbers, as pycocotools needs them."""
    ids = truth.ids
    return ids is not None and ids.dtype.kind == "i" and len(set(ids.tolist())) == len(ids)


def _with_other_fields(records: list[dict[str, Any]], rows: Annotations) -> list[dict[str, Any]]:
    """Add the rows' attributes and unread fields to their records."""
    taken = (*_RECORD_FIELDS, *(_OBJECT_FIELDS if isinstance(rows, GroundTruth) else ("score",)))
    columns = free_names(rows.attributes, taken)
    columns |= {name: plain_values(column) for name, column in rows.unread.items()}
    if "category_name" in columns and rows.classes.has_names:  # classes may have been renamed
        columns["category_name"] = [rows.classes.names[label] for label in rows.label.tolist()]
    if isinstance(rows, Detections) and "keypoints" in columns:  # nothing is added to a result
        for record in records:
            record.pop("keypoints", None)
            record.pop("num_keypoints", None)
    for name, values in columns.items():
        for record, value in zip(records, values, strict=True):
            if value is not None:
                record[name] = value
    return records


def dataset_of(rows: Annotations) -> dict[str, Any]:
    """Build a COCO data set. Annotations are numbered from 1, whatever ids they had."""
    images = zip(rows.images.ids, rows.images.fields, strict=True)
    classes = zip(rows.classes.ids, rows.classes.names, rows.classes.fields, strict=True)
    return {
        "info": {},
        "images": [{**entry, "id": image_id} for image_id, entry in images],
        "annotations": [record | {"id": n} for n, record in enumerate(records_of(rows), 1)],
        "categories": [
            {**entry, "id": class_id, "name": name} for class_id, name, entry in classes
        ],
    }


def records_of(rows: Annotations) -> list[dict[str, Any]]:
    """Build COCO annotations, or a COCO list of results."""
    images, classes = rows.images.ids, rows.classes.ids
    columns = zip(rows.image.tolist(), rows.label.tolist(), rows.boxes.tolist(), strict=True)
    records = [
        {"image_id": images[image], "category_id": classes[label], "bbox": box}
        for image, label, box in columns
    ]
    others: dict[str, NDArray[Any]] = {}
    if isinstance(rows, GroundTruth):
        others = {"area": rows.area, "iscrowd": rows.crowd.astype(int)}
        for key, flags in (("difficult", rows.difficult), ("ignore", rows.ignore)):
            for row in flags.nonzero()[0].tolist():
                records[row][key] = 1
    elif isinstance(rows, Detections):
        others = {"score": rows.score}
    for key, values in others.items():
        for record, value in zip(records, values.tolist(), strict=True):
            record[key] = value
    if rows.shapes is not None:
        for row, record in enumerate(records):
            record |= rows.shapes.coco_fields(row)
            if "score" in record and is_sized_by_shape(rows) and record.get("segmentation") != []:
                del record["bbox"]  # it would decide the size range in place of the shape
    return records


def is_sized_by_shape(rows: Annotations) -> bool:
    """Tell whether the shapes, and not the boxes, decide the size ranges.

    Detections have a stated area only if it is that of their shape.
    """
    if rows.shapes is not None and rows.shapes.kind == "boxes3d":
        return False
    return rows.sized_by_shape or (isinstance(rows, Detections) and rows.stated_area is not None)


def _with_numbers(rows: Annotations, like: Annotations) -> Annotations:
    """Give the rows whole numbers for ids: the same that `like` would get."""
    images, classes = rows.images, rows.classes
    image_ids, class_ids = _numbers(like.images, images.ids), _numbers(like.classes, classes.ids)
    image_entries: dict[Id, dict[str, Any]] = {}
    for image_id, entry, name in zip(images.ids, images.fields, images.file_names, strict=True):
        image_entries[image_ids[image_id]] = entry = dict(entry)
        # The name is all that is left to join by, and one inside a label file may be stale.
        if isinstance(image_id, str) and (
            name is None or (rows.origin.files and image_stem(name) != image_stem(image_id))
        ):
            entry["file_name"] = image_id
        for key in entry.keys() & {"pos_category_ids", "neg_category_ids"}:
            entry[key] = [class_ids.get(label, label) for label in entry[key]]
    class_entries: Entries = {
        class_ids[class_id]: {**entry, "name": name}
        for class_id, name, entry in zip(classes.ids, classes.names, classes.fields, strict=True)
    }
    return rows.reindex(
        Images.of((), image_entries),
        Classes.of((), class_entries),
        [image_ids[image_id] for image_id in images.ids],
        [class_ids[class_id] for class_id in classes.ids],
    )


def _numbers(table: IdTable, others: Sequence[Id]) -> dict[Id, int]:
    """Number the table's ids in order, and then the `others` that it lacks."""
    ids = dict.fromkeys([*table.ids, *others])
    numbers: dict[Id, int] = {key: key for key in ids if isinstance(key, int)}
    texts = enumerate(
        (key for key in ids if key not in numbers), max(numbers.values(), default=0) + 1
    )
    return numbers | {key: number for number, key in texts}
