"""Ground truth and detections as COCO objects."""

from __future__ import annotations

from typing import Any

from deteval.data.annotations import Annotations, Detections, GroundTruth


def ground_truth_object(truth: GroundTruth) -> dict[str, Any]:
    """A COCO data set. Annotations are numbered from 1, whatever ids they had."""
    annotations = _records(truth)
    columns = zip(annotations, truth.area.tolist(), truth.crowd.tolist(), strict=True)
    for number, (record, area, crowd) in enumerate(columns, 1):
        record |= {"id": number, "area": area, "iscrowd": int(crowd)}
    for key, flags in (("difficult", truth.difficult), ("ignore", truth.ignore)):
        for row in flags.nonzero()[0]:
            annotations[row][key] = 1
    images, classes = truth.images, truth.classes
    return {
        "info": {},
        "images": [
            {**entry, "id": each} for each, entry in zip(images.ids, images.fields, strict=True)
        ],
        "annotations": annotations,
        "categories": [
            {**entry, "id": each, "name": name}
            for each, name, entry in zip(classes.ids, classes.names, classes.fields, strict=True)
        ],
    }


def detection_objects(detections: Detections) -> list[dict[str, Any]]:
    """A COCO list of results."""
    scored = zip(_records(detections), detections.score.tolist(), strict=True)
    records = [record | {"score": score} for record, score in scored]
    if detections.area is not None and detections.shapes is not None:
        for record in records:  # a box would decide the size range in place of the shape
            del record["bbox"]
    return records


def _records(rows: Annotations) -> list[dict[str, Any]]:
    images, classes = rows.images.ids, rows.classes.ids
    columns = zip(rows.image.tolist(), rows.label.tolist(), rows.boxes.tolist(), strict=True)
    records = [
        {"image_id": images[image], "category_id": classes[label], "bbox": box}
        for image, label, box in columns
    ]
    if rows.shapes is not None:
        for row, record in enumerate(records):
            record |= rows.shapes.coco_fields(row)
    return records
