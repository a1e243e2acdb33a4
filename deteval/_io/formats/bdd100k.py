"""BDD100K's JSON (Scalabel): a list of frames with labels, or a flat list of detections."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from deteval._data import Annotations, GroundTruth
from deteval._io.format import Format, Source
from deteval._io.formats import records
from deteval._io.options import SourceOptions
from deteval._io.parsers.boxes_table import FileMetadata
from deteval._io.parsers.json_files import (
    CONVENTIONS,
    ImageRecords,
    has_scores,
    read_image_records,
    records_in,
)
from deteval._utils.errors import Log, short_repr
from deteval._utils.text import pluralize

_TITLE = "BDD100K JSON"
# The benchmark does not score these, and treats each as a crowd of a class that it scores.
_DISTRACTORS = {"other person": "pedestrian", "other vehicle": "car", "trailer": "truck"}
_CLASSES = (
    "pedestrian", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle",
    "traffic light", "traffic sign", *_DISTRACTORS,
)  # fmt: skip


def sniff(source: Source, options: SourceOptions) -> bool:
    is_flat = (
        {"name", "category", "bbox"}
        <= source.keys
        <= {"name", "category", "bbox", "score", "timestamp"}
    )
    return is_flat or source.has_keys("category", "box2d poly2d")


def read(source: Source, options: SourceOptions) -> Annotations:
    if not source.has_keys("labels objects frames"):  # this `bbox` is two corners, unlike COCO's
        return records.read(source, options, _TITLE, FileMetadata(False, box_format="xyxy"))
    images = read_image_records(source, ("labels", "objects"), _frames, may_lack_objects=True)
    log = Log([], [])
    objects, image = images.objects(["box2d", "attributes"])
    has_box = np.not_equal(np.array(objects.column("x1")(), object), None)  # type: ignore[call-overload]
    # Lanes and drivable areas have no box.
    if not has_box.all() and (has_box.any() or "poly2d" in objects.columns):
        kinds = sorted(set(map(str, np.array(objects.column("category")(), object)[~has_box])))
        labels = pluralize(int((~has_box).sum()), "label")
        log.notes.append(f"Not read, for want of a box2d: {labels} of {short_repr(kinds)}.")
        objects, image = objects.take(np.flatnonzero(has_box)), image[has_box]
    flags = [objects.flags(name) for name in ("crowd", "ignored") if name in objects.columns]
    objects = objects.changed(
        {"ignored": None, "crowd": np.any(flags, axis=0).tolist if flags else None}
    )
    if _add_frames(images) and "id" in objects.columns:
        objects = objects.changed({"id": None, "track_id": objects.column("id")})
    rows = images.rows(objects, image, options, _TITLE, FileMetadata(False, lists_images=True))
    return _with_distractors(rows.with_log(log))


def _frames(values: list[Any]) -> list[Any]:
    """Return a file's frames, which may be listed under the key `frames`."""
    items = records_in(values)
    if len(items) != 1 or type(items[0]) is not dict or type(items[0].get("frames")) is not list:
        return items
    about = {key: items[0][key] for key in ("name", "attributes") if key in items[0]}
    return [about | frame if type(frame) is dict else frame for frame in items[0]["frames"]]


def _add_frames(images: ImageRecords) -> bool:
    """Give the images their video and frame, and tell whether they have any."""
    table = images.table
    video, frame = table.peek("video_name"), table.peek("frame_index", "index")
    if video is None or frame is None:
        return False
    for key, name, number in zip(images.ids, table.values(video), table.values(frame), strict=True):
        images.entries.setdefault(key, {}).update(sequence=name, frame=number)
    return True


def _with_distractors(rows: Annotations) -> Annotations:
    old = rows.classes
    is_distractor = np.array([name in _DISTRACTORS for name in old.ids], bool)[rows.label]
    if not isinstance(rows, GroundTruth) or not is_distractor.any() or set(old.ids) - set(_CLASSES):
        return rows
    ids = [_DISTRACTORS.get(str(name), name) for name in old.ids]
    note = (
        f"As in BDD100K's benchmark, {', '.join(_DISTRACTORS)} are crowds of "
        f"{', '.join(_DISTRACTORS.values())} ({pluralize(int(is_distractor.sum()), 'object')})."
    )
    rows = replace(rows, crowd=rows.crowd | is_distractor).with_log(Log([note], []))
    return rows.reindex(rows.images, old.with_ids(ids), class_ids=ids)


FORMAT = Format(
    read,
    sniff,
    CONVENTIONS,
    ("boxes", "outlines"),
    fields="name labels category box2d x1 y1 x2 y2 attributes",
    has_detections=has_scores,
    summary="BDD100K JSON",
)
