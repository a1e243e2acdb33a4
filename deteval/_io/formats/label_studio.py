"""Label Studio's JSON and JSON-MIN, whose numbers are in percent of the image.

Ground truth is written as annotations, and detections as predictions. The tasks suit a labelling
setup whose image is named "image" and whose labels are named "label".

A task is a background image if its annotation is empty, or if the list of images names it. In
JSON-MIN, entries of equal geometry under several controls are one region.
"""

from __future__ import annotations

import base64
import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import parse_qs, quote, unquote, urlsplit

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth, size_fields
from deteval._data.names import IMAGE_EXTENSIONS
from deteval._data.shapes.keypoints import Keypoints
from deteval._data.shapes.tracing import as_turned_box
from deteval._io.format import ALL_SHAPES, Format, Source, Writer
from deteval._io.options import SourceOptions
from deteval._io.parsers.column_names import CLASS_NAMES, CLASSES
from deteval._io.parsers.json_files import all_records
from deteval._io.parsers.labelling_tools import shapes
from deteval._io.parsers.labelling_tools.objects import UNNAMED, DrawnObjects, build_rows
from deteval._io.parsers.labelling_tools.shapes import HIDDEN, VISIBLE, Point, from_brush
from deteval._io.writers.columns import attribute_text, flat_attributes
from deteval._io.writers.shapes import are_oriented, rings_of, skeleton_of
from deteval._io.writers.text import distinct_image_names
from deteval._utils.arrays import FloatArray
from deteval._utils.errors import Finding, InputError, Log, emit_warnings, short_repr
from deteval._utils.files import extension_of
from deteval._utils.outputs import write_text
from deteval._utils.text import pluralize

_IMAGE_KEYS = ("image", "img", "image_url", "ocr", "url")
_OF_ANNOTATION = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"}
_TITLE = "Label Studio JSON"
_LABEL_KEYS = (
    "rectanglelabels", "polygonlabels", "ellipselabels", "brushlabels", "keypointlabels", "labels"
)  # fmt: skip
_ANSWER_KEYS = ("choices", "text", "number", "rating", "taxonomy", "datetime")
_USED = ("value", "original_width", "original_height", "image_rotation", "to_name", "type")
_GEOMETRY_KEYS = ("x", "y", "width", "height", "rotation", "radiusX", "radiusY", "points", "rle")
_FREE_TEXT = re.compile("transcr|text|ocr|caption|comment|note|descr|answer", re.IGNORECASE)
_DECIMALS = 9  # a whole pixel is whole again after its way through percent

Size = tuple[float, float]
_HOLDS = (
    "sizes",
    "detection_sizes",
    "outlines",
    "keypoints",
    "oriented_polygons",
    "attributes",
    "detection_attributes",
)
# The keys of a region, and the names of the controls.
_TAKEN = ("id", "from_name", "to_name", "type", "value", "image", "label", "keypoints")


class Task(NamedTuple):
    image: str
    fields: dict[str, Any]  # the rest of its data
    annotations: list[Any]  # those that were not cancelled; or its predictions

    def chosen(self) -> Any:
        """Return the annotation that is marked as the ground truth, or else the latest."""
        if len(self.annotations) < 2:
            return self.annotations[0] if self.annotations else {}
        return max(
            reversed(self.annotations),
            key=lambda one: (bool(one.get("ground_truth")), str(one.get("updated_at") or "")),
        )


def _tasks_of(records: list[Any], name: str, wants_predictions: bool, log: Log) -> list[Task]:
    """Return one task per image. JSON-MIN has a record per annotation, with its regions inline."""
    has_predictions = wants_predictions and _has_predictions(records, name)
    inline = [[] if type(one.get("data")) is dict else _inline_regions(one) for one in records]
    if field := _add_inline_choices(records, inline, name):
        log.notes.append(f"The classes of {name} were read from its field {short_repr(field)}.")
    # In JSON-MIN, a record without the id that others have is of a task that nobody has done.
    absent_id = None if any(record.get("annotation_id") for record in records) else 0
    tasks: dict[tuple[str, Any], Task] = {}
    for number, record in enumerate(records, 1):
        if type(data := record.get("data")) is dict:
            annotations = record.get("annotations") or record.get("completions") or []
            annotations = _predictions(record) if has_predictions else annotations
        else:
            data = {key: value for key, value in record.items() if key not in _OF_ANNOTATION}
            is_annotated = record.get("annotation_id", absent_id) not in (None, "")
            annotations = [record | {"result": inline[number - 1]}] if is_annotated else []
        key = _image_key(data, f"{name}, task {number}")
        fields = {k: v for k, v in data.items() if k != key and type(v) not in (list, dict)}
        kept = [one for one in annotations if not (one.get("was_cancelled") or one.get("skipped"))]
        task = Task(_image_name(data[key]), fields, kept)
        if (earlier := tasks.setdefault((task.image, record.get("id", number)), task)) is not task:
            earlier.annotations.extend(kept)
    return list(tasks.values())


def _predictions(record: Any) -> list[Any]:
    """Return a task's predictions. An export may give only the id of one.

    The annotation that began as that prediction may hold it in full. Otherwise the id stays.
    """
    parents = (one.get("prediction") for one in record.get("annotations") or ())
    by_id = {one.get("id"): one for one in parents if type(one) is dict and "result" in one}
    listed = record.get("predictions") or ()
    return [one if type(one) is dict else by_id.get(one, one) for one in listed]


def _has_predictions(records: list[Any], name: str) -> bool:
    """Tell whether the detections are the tasks' predictions. Refuse an export that omits them.

    A region keeps its score when a person corrects it, so its annotation would pass for one.
    """
    by_task = list(map(_predictions, records))
    lacking = [at for at, some in enumerate(by_task) if any(type(one) is not dict for one in some)]
    problem = "gives only the ids of its predictions"
    if not any(by_task):
        lacking = [at for at, record in enumerate(records) if _was_corrected(record)]
        problem = "has predictions that a person has corrected, and not the model's own"
    if lacking:
        raise InputError(
            f"{name}, task {lacking[0] + 1} {problem} ({pluralize(len(lacking), 'such task')}), so "
            "it cannot be read as detections. Give the file from which the predictions were "
            "imported, or tasks whose `predictions` each have their `result`.",
            "missing-field",
        )
    return any(by_task)


def _was_corrected(record: Any) -> bool:
    return any(
        result.get("origin") == "prediction-changed"
        for annotation in record.get("annotations") or ()
        for result in annotation.get("result") or ()
    )


def _inline_regions(record: Any) -> list[dict[str, Any]]:
    """Return the regions of a JSON-MIN record as results.

    Each control that describes a region repeats its geometry, and no id links them. Within one
    control, equal geometries are different regions.
    """
    ids: dict[tuple[str, int], str] = {}
    results = []
    for control, values in record.items():
        seen = Counter[str]()
        for value in values if type(values) is list else ():
            if type(value) is dict and not value.keys().isdisjoint(("x", "points", "rle")):
                geometry = repr([value.get(key) or 0 for key in _GEOMETRY_KEYS])
                seen[geometry] += 1
                result = {key: value.get(key) for key in ("original_width", "original_height")}
                result["id"] = ids.setdefault((geometry, seen[geometry]), f"r{len(ids)}")
                kind = next((key for key in _ANSWER_KEYS if key in value), None)
                result |= {"from_name": control, "type": kind, "score": value.get("score")}
                results.append(result | {"value": value})
    return results


def _add_inline_choices(records: list[Any], inline: list[list[Any]], name: str) -> str | None:
    """Give regions without labels the choice made for each, and return the field of the choices.

    JSON-MIN writes such choices as bare words, in the order of the regions.
    """
    drawn = [(record, results) for record, results in zip(records, inline, strict=True) if results]
    keys = (*_LABEL_KEYS, "choices")
    if any(key in one["value"] for _, results in drawn for one in results for key in keys):
        return None
    # By field, the words of each record that has as many of them as it has regions.
    fitting: dict[str, dict[int, list[str]]] = {}
    for at, (record, results) in enumerate(drawn):
        count = len({result["id"] for result in results})
        for key, value in record.items():
            words = value if type(value) is list else [value]
            if len(words) == count and all(type(word) is str for word in words):
                fitting.setdefault(key, {})[at] = words
    usual = {*CLASS_NAMES, *CLASSES, "choice", "choices"}
    fields = [key for key, by_record in fitting.items() if 2 * len(by_record) > len(drawn)]
    fields = [key for key in fields if key.lower() in usual] or [
        key
        for key in fields
        if not _FREE_TEXT.search(key) and max(map(len, fitting[key].values())) > 1
    ]
    if len(fields) > 1:
        raise InputError(
            f"{name}: the regions have the answers {short_repr(fields)}, and any may be the class. "
            "Export the tasks as JSON instead of JSON-MIN.",
            "missing-field",
        )
    for at, words in fitting[fields[0]].items() if fields else ():
        for result in drawn[at][1]:
            result["value"] = result["value"] | {"labels": [words[int(result["id"][1:])]]}
    return next(iter(fields), None)


def _image_key(data: dict[str, Any], location: str) -> str:
    """Find the field that holds the image, whose name the user has chosen."""
    for key in _IMAGE_KEYS:
        if type(data.get(key)) is str:
            return key
    texts = [key for key, value in data.items() if type(value) is str]
    images = [key for key in texts if extension_of(_image_name(data[key])) in IMAGE_EXTENSIONS]
    if len(images or texts) != 1:
        problem = f"expected the path of one image, found the fields {short_repr(list(data))}"
        raise InputError(f"{location}: {problem}. Name its field `image`.", "missing-field")
    return (images or texts)[0]


def _image_name(address: str) -> str:
    """Return the path in an address such as /data/local-files/?d=a/1.jpg or s3://bucket/1.jpg."""
    if "?" not in address and "://" not in address:
        return unquote(address.removeprefix("/data/upload/"))
    parts = urlsplit(address)
    query = {key: values[0] for key, values in parse_qs(parts.query.replace("+", "%2B")).items()}
    if uri := query.get("fileuri"):  # the address in the cloud, as it is or in base64
        uri = uri if "://" in uri else base64.urlsafe_b64decode(uri + "==").decode()
        return uri.partition("://")[2].partition("/")[2] or uri
    if "filepath" in query:  # an upload that is kept in the cloud
        return query["filepath"].lstrip("/").removeprefix("upload/")
    return query.get("d", unquote(parts.path)).lstrip("/")


def _report_choices(tasks: list[Task], name: str, is_truth: bool, log: Log) -> None:
    """Say which tasks have several annotations."""
    undecided = [
        task.image
        for task in tasks
        if len(task.annotations) > 1 and not task.chosen().get("ground_truth")
    ]
    if undecided:
        message = (
            f"{name}: the image {short_repr(undecided[0])} has several "
            f"{'annotations' if is_truth else 'sets of predictions'}, and the latest was read "
            f"({pluralize(len(undecided), 'such image')}). Export only those to be scored."
        )
        log.warn("several-annotations", message, len(undecided))


def sniff(source: Source, options: SourceOptions) -> bool:
    marks = " ".join(("from_name", "was_cancelled", *_LABEL_KEYS[:-1]))
    is_minimal = source.has_keys("annotation_id", "annotator", "lead_time original_width")
    return source.has_keys(marks) or is_minimal


def read(source: Source, options: SourceOptions) -> Annotations:
    objects = DrawnObjects(source, options)
    with objects.reporting_errors(_TITLE):
        tasks = _tasks_of(all_records(source), source.name, options.is_detections, objects.log)
        objects.n_images, has_sizes = len(tasks), dict[bool, str]()
        for task in tasks:
            has_sizes.update(_add_task(objects, task))
    if len(has_sizes) > 1:
        raise InputError(
            f"{source.name}: the regions of {short_repr(has_sizes[False])} have no original_width "
            "and original_height, as those of other images have. Give them to all or to none.",
            "unknown-image-size",
        )
    _report_choices(tasks, source.name, not options.is_detections, objects.log)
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
    """Add a task. If it has regions, return ``{whether its size is known: its image}``."""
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
    """Return a choice, a text or a number under the name of its control."""
    answer = next((result["value"][key] for key in _ANSWER_KEYS if key in result["value"]), None)
    if answer is None or result.get("type") not in (*_ANSWER_KEYS, "textarea"):
        return {}
    return {result["from_name"]: ", ".join(map(str, answer)) if type(answer) is list else answer}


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
        return shapes.mask(bitmap, 0, 0, objects.mask_size())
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
    """Tell whether the tasks have predictions and no annotations."""
    records = [record for record in all_records(source) if type(record) is dict]
    is_annotated = any(record.get("annotations") or record.get("completions") for record in records)
    return not is_annotated and any(record.get("predictions") for record in records)


def write(rows: Annotations, path: str, truth: GroundTruth | None) -> None:
    image_names = distinct_image_names(rows, "Label Studio")
    poses = rows.shapes if isinstance(rows.shapes, Keypoints) else None
    rings = rings_of(rows) if rows.shapes is not None and poses is None else None
    skeleton = skeleton_of(rows, poses) if poses else ()
    sizes = [size_fields(*size) for size in rows.images.sizes.tolist()]
    extents, clipped = np.ones((len(sizes), 2)) if rows.normalised else rows.images.sizes, set()
    results: list[list[dict[str, Any]]] = [[] for _ in sizes]
    attributes = flat_attributes(rows, _TAKEN)
    for key in ("attributes.id", "attributes.from_name"):  # each region gets new ones
        if "from_name" in rows.attributes:
            attributes.pop(key, None)
    for row, (image, label) in enumerate(
        zip(rows.image.tolist(), rows.label.tolist(), strict=True)
    ):
        common = {"to_name": "image", **{f"original_{key}": n for key, n in sizes[image].items()}}
        kind, value = _value(rows, row, None if rings is None else rings[row], extents[image])
        if isinstance(rows, Detections) and _clip(value):
            clipped.add(row)
        region = {"id": f"r{row}", "from_name": "label", "type": kind, **common}
        region |= {"score": float(rows.score[row])} if isinstance(rows, Detections) else {}
        results[image].append(region | {"value": value | {kind: [rows.classes.names[label]]}})
        for name, values in attributes.items():  # as the answer to a control of that name
            if values[row] is not None:
                kind, answer = _control_of(values[row])
                about = {"id": f"r{row}", "from_name": name, "type": kind, **common}
                results[image].append(about | {"value": value | answer})
        if poses:
            for point in _keypoints(
                poses.with_visibility(row), skeleton, extents[image], f"r{row}"
            ):
                if isinstance(rows, Detections) and _clip(point["value"]):
                    clipped.add(row)
                results[image].append(point | common)
    key = "predictions" if isinstance(rows, Detections) else "annotations"
    tasks = [
        {
            "data": {"image": name if "://" in name else quote(name), **size},
            key: [{"result": result}],
        }
        for name, size, result in zip(image_names, sizes, results, strict=True)
    ]
    if clipped:
        message = (
            "Label Studio refuses a prediction with a number above 100%, so "
            f"{pluralize(len(clipped), 'detection')} had to be clipped to the image."
        )
        emit_warnings([Finding("not-converted", message, len(clipped))])
    write_text(path, json.dumps(tasks))


def _clip(value: dict[str, Any]) -> bool:
    """Bring a region's numbers down to 100, and tell whether one was above it beyond rounding."""
    keys = [key for key in ("x", "y", "width", "height", "points") if key in value]
    largest = max(np.max(value[key], initial=0) if key == "points" else value[key] for key in keys)
    if largest <= 100:
        return False
    is_beyond = bool(round(largest, _DECIMALS) > 100)
    if is_beyond and value.get("rotation") == 0:
        for start, length in (("x", "width"), ("y", "height")):
            first, last = np.clip([value[start], value[start] + value[length]], 0, 100).tolist()
            value |= {start: first, length: last - first}
    value |= {key: np.minimum(value[key], 100).tolist() for key in keys}
    return is_beyond


def _in_percent(points: Any, extent: FloatArray) -> Any:
    """Convert x and y pairs. Dividing first makes the whole of a side exactly 100."""
    return (np.divide(points, extent) * 100).tolist()


def _control_of(value: Any) -> tuple[str, dict[str, Any]]:
    """Return the type of the control that holds a value, and its answer."""
    if type(value) in (int, float):
        return "number", {"number": value}
    return "textarea", {"text": [attribute_text(value)]}


def _value(
    rows: Annotations, row: int, ring: FloatArray | None, extent: FloatArray
) -> tuple[str, dict[str, Any]]:
    """Return a region's type, and its numbers in percent."""
    box: Sequence[float] = [*rows.boxes[row].tolist(), 0]
    if ring is not None:
        turned = as_turned_box(ring) if are_oriented(rows) and not rows.normalised else None
        if turned is None:
            return "polygonlabels", {"points": _in_percent(ring, extent), "closed": True}
        box = turned
    numbers = [*_in_percent(box[:2], extent), *_in_percent(box[2:4], extent), float(box[4])]
    return "rectanglelabels", dict(
        zip(("x", "y", "width", "height", "rotation"), numbers, strict=True)
    )


def _keypoints(
    pose: FloatArray, names: Sequence[str], extent: FloatArray, parent: str
) -> Iterator[dict[str, Any]]:
    for number, (name, point) in enumerate(zip(names, pose, strict=True)):
        if point[2] > 0:
            x, y = _in_percent(point[:2], extent)
            value = {"x": x, "y": y, "width": 0.5, "keypointlabels": [name]}
            value |= {"hidden": True} if point[2] == HIDDEN else {}
            about = {"id": f"{parent}k{number}", "parentID": parent, "from_name": "keypoints"}
            yield about | {"type": "keypointlabels", "value": value}


FORMAT = Format(
    read,
    sniff,
    shapes=ALL_SHAPES,
    fields="data annotations result value from_name rectanglelabels original_width original_height",
    has_detections=has_detections,
    writer=Writer(write, _HOLDS, "json", "normalised"),
    summary="Label Studio JSON or JSON-MIN",
)
