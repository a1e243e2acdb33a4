"""The regions of Label Studio's tasks, whose numbers are in percent of the image."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from deteval._data import Annotations
from deteval._io.format import ALL_SHAPES, Format, Source, Writer
from deteval._io.formats.label_studio.tasks import Task, report_choices, tasks_of
from deteval._io.formats.label_studio.writer import HOLDS, write
from deteval._io.options import SourceOptions
from deteval._io.parsers.json_files import all_records
from deteval._io.parsers.labelling_tools import shapes
from deteval._io.parsers.labelling_tools.bitmaps import cropped, from_brush
from deteval._io.parsers.labelling_tools.objects import UNNAMED, DrawnObjects
from deteval._io.parsers.labelling_tools.poses import HIDDEN, VISIBLE, Point
from deteval._io.parsers.labelling_tools.rows import build_rows
from deteval._utils.arrays import FloatArray
from deteval._utils.errors import InputError, short_repr

_TITLE = "Label Studio JSON"
_LABEL_KEYS = (
    "rectanglelabels", "polygonlabels", "ellipselabels", "brushlabels", "keypointlabels", "labels"
)  # fmt: skip
_ANSWER_KEYS = ("choices", "text", "number", "rating", "taxonomy", "datetime")
_USED = ("value", "original_width", "original_height", "image_rotation", "to_name", "type")
_DECIMALS = 9  # a whole pixel is whole again after its way through percent

Size = tuple[float, float]


def sniff(source: Source, options: SourceOptions) -> bool:
    marks = " ".join(("from_name", "was_cancelled", *_LABEL_KEYS[:-1]))
    return source.has_keys(marks) or source.has_keys("annotation_id", "annotator", "lead_time")


def read(source: Source, options: SourceOptions) -> Annotations:
    objects = DrawnObjects(source, options)
    with objects.reporting_errors(_TITLE):
        tasks = tasks_of(all_records(source), source.name, options.is_detections)
        objects.n_images, has_sizes = len(tasks), dict[bool, str]()
        for task in tasks:
            has_sizes.update(_add_task(objects, task))
    if len(has_sizes) > 1:
        raise InputError(
            f"{source.name}: the regions of {short_repr(has_sizes[False])} have no original_width "
            "and original_height, as those of other images have. Give them to all or to none.",
            "unknown-image-size",
        )
    report_choices(tasks, source.name, not options.is_detections, objects.log)
    rows = build_rows(objects, _TITLE, (), _USED)
    if False in has_sizes:
        rows = replace(rows, normalised=True)
    elif not options.coordinates:
        rows = replace(rows, boxes=_rounded(rows.boxes), normalised=False)
    # The objects of a task that was skipped, or that nobody has done, are unknown.
    done = tuple(task.image for task in tasks if task.annotations)
    if options.is_detections or len(done) == len(tasks):
        return rows
    return rows.with_metadata(
        image_list=done, list_title=f"the tasks of {source.name} that are done"
    )


def _add_task(objects: DrawnObjects, task: Task) -> dict[bool, str]:
    """Returns the image under whether its size is known, unless it has no regions."""
    annotation, objects.number = task.chosen(), 0
    results = annotation.get("result") or ()
    sized = next((result for result in results if result.get("original_width")), None)
    stated = map(task.fields.get, ("width", "height"))
    stated = map(sized.get, ("original_width", "original_height")) if sized else stated
    entry = objects.add_image(task.image, None, *stated)
    entry |= task.fields | entry
    has_size = all(type(entry.get(key)) in (int, float) for key in ("width", "height"))
    size = (entry["width"], entry["height"]) if has_size else (1, 1)
    # The results with one id are one region: its shape, its label and answers about it.
    regions: dict[Any, Any] = {}
    for number, result in enumerate(results):
        first = regions.setdefault(result.get("id") or -number - 1, result)
        if first is not result:
            regions[result["id"]] = _merged(first, result)
    n_before, score = len(objects.labels) + len(objects.loose_points), annotation.get("score")
    for objects.number, region in enumerate(regions.values(), 1):
        value = region.get("value")  # a relation has none
        if score is not None and region.get("score") is None:
            region = region | {"score": (value or {}).get("score", score)}
        if value and ("x" in value or "points" in value or "rle" in value):
            _add_region(objects, region, value, size)
        elif value and (answer := _answer(region)):
            entry |= answer | entry
        elif value:
            objects.skip(region.get("type"))
    return (
        {has_size: task.image} if len(objects.labels) + len(objects.loose_points) > n_before else {}
    )


def _merged(first: Any, other: Any) -> dict[str, Any]:
    return (
        other | first | _answer(first) | _answer(other) | {"value": other["value"] | first["value"]}
    )


def _answer(result: Any) -> dict[str, Any]:
    """A choice, a text or a number, under the name of its control."""
    given = next((result["value"][key] for key in _ANSWER_KEYS if key in result["value"]), None)
    if given is None or result.get("type") not in (*_ANSWER_KEYS, "textarea"):
        return {}
    return {result["from_name"]: ", ".join(map(str, given)) if type(given) is list else given}


def _add_region(objects: DrawnObjects, region: Any, value: Any, size: Size) -> None:
    labels = value.get("rectanglelabels") or next(filter(None, map(value.get, _LABEL_KEYS)), None)
    labels = labels or value.get("choices") or [UNNAMED]
    if len(labels) > 1 or type(labels) is not list:
        problem = f"has the labels {short_repr(labels)}. Give each region a list of one."
        raise InputError(f"{objects.location()} {problem}", "malformed-row")
    scale_x, scale_y = size[0] / 100, size[1] / 100
    if "height" in value and not value.get("rotation") and objects.options.shapes != "keypoints":
        left, top = float(value["x"]), float(value["y"])
        right, bottom = left + float(value["width"]), top + float(value["height"])
        left, right = (right, left) if right < left else (left, right)
        top, bottom = (bottom, top) if bottom < top else (top, bottom)
        corners = left * scale_x, top * scale_y, right * scale_x, bottom * scale_y
        objects.add(labels[0], corners, region)
    elif value.keys().isdisjoint(("height", "radiusX", "points", "rle")):
        x, y = (
            round(float(value[key]) * n, _DECIMALS) for key, n in (("x", scale_x), ("y", scale_y))
        )
        point = Point(str(labels[0]), x, y, HIDDEN if value.get("hidden") else VISIBLE)
        objects.add_points("keypoint", [point], region.get("parentID"), fields=region)
    else:
        objects.add_shape(labels[0], _shape(objects, value, size), region, region.get("id"))


def _shape(objects: DrawnObjects, value: Any, size: Size) -> shapes.Shape:
    def in_pixels(points: Any) -> Any:
        return _rounded(np.array(points, float) / 100, size).tolist()

    if "points" in value:
        return shapes.polygon(in_pixels(value["points"]))
    angle = math.radians(float(value.get("rotation") or 0))
    if size == (1, 1) and (angle or "rle" in value):
        raise KeyError("original_width")
    if "rle" in value:
        bitmap = from_brush(value["rle"], int(size[0]), int(size[1]))
        return shapes.mask(*cropped(bitmap), objects.mask_size())
    x, y = in_pixels([value["x"], value["y"]])
    if "radiusX" in value:
        radius_x, radius_y = in_pixels([value["radiusX"], value["radiusY"]])
        return shapes.ellipse(x, y, radius_x, radius_y, angle)
    # A rectangle turns about its first corner.
    width, height = in_pixels([value["width"], value["height"]])
    cos, sin = math.cos(angle), math.sin(angle)
    x, y = x + (width * cos - height * sin) / 2, y + (width * sin + height * cos) / 2
    return shapes.turned_box(x, y, width, height, angle)


def _rounded(numbers: FloatArray, scale: Size | float = 1) -> FloatArray:
    with np.errstate(all="ignore"):  # validation reports such rows
        return (numbers * scale).round(_DECIMALS)


def has_detections(source: Source) -> bool:
    """Whether the tasks have predictions, and no annotations."""
    records = [record for record in all_records(source) if type(record) is dict]
    is_annotated = any(record.get("annotations") or record.get("completions") for record in records)
    return not is_annotated and any(record.get("predictions") for record in records)


FORMAT = Format(
    read,
    sniff,
    shapes=ALL_SHAPES,
    fields="data annotations result value from_name rectanglelabels original_width original_height",
    has_detections=has_detections,
    writer=Writer(write, HOLDS, "json", "normalised"),
)
