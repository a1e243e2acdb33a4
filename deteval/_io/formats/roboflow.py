"""Responses of Roboflow's API: one for each image, with boxes by their centre in pixels."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from deteval._data import Annotations
from deteval._io.format import ALL_SHAPES, Format, Source
from deteval._io.formats import records
from deteval._io.options import SourceOptions
from deteval._io.parsers.boxes_table import FileMetadata
from deteval._io.parsers.column_names import IMAGE_IDS, IMAGE_NAMES, names_box
from deteval._io.parsers.json_files import CONVENTIONS, read_image_records, records_in
from deteval._io.parsers.labelling_tools.shapes import MAX_KEYPOINTS
from deteval._io.parsers.optional_columns import with_shape_column
from deteval._io.tables.header import column_key
from deteval._io.tables.table import ListTable

_TITLE, _STATED = "Roboflow JSON", FileMetadata(box_format="cxcywh")


def sniff(source: Source, options: SourceOptions) -> bool:
    is_response = source.has_keys("predictions", "image inference_id", "width")
    marks = "predictions detection_id prediction_type"
    return source.has_keys(marks, "x", "width") or (is_response and not names_box(source.keys))


def read(source: Source, options: SourceOptions) -> Annotations:
    if not source.has_keys("predictions"):  # that list was saved by itself
        return records.read(source, options, _TITLE, _STATED, _with_shapes)
    images = read_image_records(source, ["predictions"], _responses)
    objects, image = images.objects()
    return images.rows(_with_shapes(objects, options), image, options, _TITLE, _STATED)


def _responses(values: list[Any]) -> list[Any]:
    """Return a file's responses. Of several, each takes the `image_path` of its predictions.

    That is where the Python client puts it. A response without predictions then names no image,
    and is left out.
    """
    responses = records_in(values)
    if len(responses) > 1:
        with suppress(LookupError, TypeError, AttributeError):
            if not _names_image(responses[0]):
                return [
                    response | {"image_path": response["predictions"][0]["image_path"]}
                    for response in responses
                    if response["predictions"]
                ]
    return responses


def _names_image(response: Any) -> bool:
    keys = {column_key(key) for key, value in response.items() if type(value) in (str, int)}
    return not keys.isdisjoint(map(column_key, (*IMAGE_IDS, *IMAGE_NAMES)))


def _with_shapes(table: ListTable, options: SourceOptions) -> ListTable:
    table = with_shape_column(table, "points", "segmentation", _outline, options)
    table = with_shape_column(table, "keypoints", "keypoints", _pose, options)
    if options.shapes != "keypoints":
        return table
    # Keypoints below a threshold are left out, so the skeleton's length has to be found.
    count = getattr(options.truth().shapes, "per_row", 0) if options.truth else 0
    poses = table.column("keypoints")()
    length = max([3 * count, *(len(pose or ()) for pose in poses)])
    padded = [pose and pose + [0] * (length - len(pose)) for pose in poses]
    return table.changed({"keypoints": padded.copy if any(poses) else None})


def _outline(points: Any) -> list[list[float]]:
    return [[point[axis] for point in points for axis in "xy"]]


def _pose(points: Any) -> list[float]:
    by_index = {point.get("class_id", at): point for at, point in enumerate(points)}
    if not 0 <= min(by_index) <= max(by_index) < MAX_KEYPOINTS:
        raise ValueError("a keypoint's class_id is out of range")
    numbers = [0.0] * 3 * (max(by_index) + 1)
    for index, point in by_index.items():
        numbers[3 * index : 3 * index + 3] = point["x"], point["y"], point.get("confidence", 1)
    return numbers


FORMAT = Format(
    read,
    sniff,
    CONVENTIONS,
    ALL_SHAPES,
    fields="predictions x y width height class confidence image",
    has_detections=lambda source: True,
    summary="Roboflow's API responses",
)
