"""The VGG Image Annotator's JSON, versions 1 to 3: an export, or a saved project.

The class is the regions' only attribute, or the one with a name such as `class` or `label`.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from deteval._data import Annotations
from deteval._io.format import ALL_SHAPES, Format, Source
from deteval._io.options import SourceOptions
from deteval._io.parsers.column_names import CLASS_IDS, CLASS_NAMES, CLASSES
from deteval._io.parsers.json_files import all_records, has_scores
from deteval._io.parsers.labelling_tools import shapes
from deteval._io.parsers.labelling_tools.objects import UNNAMED, DrawnObjects, build_rows
from deteval._io.parsers.labelling_tools.shapes import Point
from deteval._io.tables.header import column_key
from deteval._utils.errors import InputError, short_repr

_TITLE = "VIA JSON"
# The user names the attribute that holds the class. Earlier names are preferred.
_CLASS_KEYS = (*CLASS_NAMES, *CLASSES, *CLASS_IDS, "type", "object", "objects", "name", "names")
_NO_CLASS_KEYS = ("score", "confidence", "difficult", "iscrowd", "group_id")
# Version 3 numbers its kinds of attribute and of shape.
_TEXT, _CHECKBOXES = 1, 2
_RECTANGLE, _CIRCLE, _EXTREME_RECTANGLE, _EXTREME_CIRCLE = 2, 3, 8, 9
# Each shape's name in version 2, and the names of its numbers unless they are a list of points.
_SHAPES = {
    1: "point cx cy",
    _RECTANGLE: "rect x y width height",
    _CIRCLE: "circle cx cy r",
    4: "ellipse cx cy rx ry",
    5: "line",
    6: "polyline",
    7: "polygon",
}


def read(source: Source, options: SourceOptions) -> Annotations:
    objects = DrawnObjects(source, options)
    with objects.reporting_errors(_TITLE):
        records = [
            record for value in all_records(source) for record in _images_in(value, source.name)
        ]
        objects.n_images = len(records)
        regions = [_as_list(record["regions"]) for record in records]
        key = _class_key(
            objects, [region["region_attributes"] for some in regions for region in some]
        )
        for record, drawn in zip(records, regions, strict=True):
            objects.number = 0
            entry = objects.add_image(str(record["filename"]))
            entry |= record.get("file_attributes") or ()
            for objects.number, region in enumerate(drawn, 1):
                _add_region(objects, region["shape_attributes"], region["region_attributes"], key)
    title = _TITLE + (f" (classes from {short_repr(key)})" if key else ", all of one class")
    return build_rows(objects, title, (), used=[key or ""])


def _images_in(value: Any, name: str) -> Any:
    if "metadata" in value and "file" in value:
        return _images_of_version_3(value, name)
    return [value] if "regions" in value else value.get("_via_img_metadata", value).values()


def _images_of_version_3(project: Any, name: str) -> list[dict[str, Any]]:
    """Rewrite a project, which has one table of all regions, as the records of version 2."""
    records: dict[str, dict[str, Any]] = {
        key: {"filename": file["fname"], "regions": [], "file_attributes": {}}
        for key, file in project["file"].items()
    }
    attributes = project.get("attribute") or {}
    defaults = {
        key: attribute["default_option_id"]
        for key, attribute in attributes.items()
        if attribute.get("default_option_id") and str(attribute.get("anchor_id")).endswith("XY1")
    }
    for entry in project["metadata"].values():
        view = str(entry["vid"])
        record = records[str(project["view"][view]["fid_list"][0]) if "view" in project else view]
        if entry.get("z") and entry["xy"]:
            raise InputError(
                f"{name} has regions in the video {short_repr(record['filename'])}, at times in "
                "seconds and not at frames. Save them as a CSV file with a column `frame`.",
                "missing-field",
            )
        answers = (defaults if entry["xy"] else {}) | entry["av"]
        fields = {
            attributes[key]["aname"]: _answer(attributes[key], answers[key])
            for key in answers
            if key in attributes
        }
        if entry["xy"]:
            shape = _shape_of_version_3(int(entry["xy"][0]), *map(float, entry["xy"][1:]))
            record["regions"].append({"shape_attributes": shape, "region_attributes": fields})
        else:
            record["file_attributes"] |= fields
    return list(records.values())


def _answer(attribute: Any, value: Any) -> Any:
    """Replace the key of an option by its text. Ticked checkboxes are keys with commas between."""
    options = attribute.get("options") or {}
    if (kind := int(attribute["type"])) == _CHECKBOXES:
        return {options.get(key, key): True for key in str(value).split(",") if key}
    return value if kind == _TEXT else options.get(str(value), value)


def _shape_of_version_3(kind: int, *numbers: float) -> dict[str, Any]:
    xs, ys = numbers[::2], numbers[1::2]
    if kind == _EXTREME_RECTANGLE:  # the object's outermost points
        kind, numbers = _RECTANGLE, (min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))
    elif kind == _EXTREME_CIRCLE:
        kind, numbers = _CIRCLE, _circle_through(*map(complex, xs, ys))
    name, *keys = _SHAPES.get(kind, f"type-{kind}").split()
    if keys:
        return {"name": name, **dict(zip(keys, numbers, strict=True))}
    return {"name": name, "all_points_x": xs, "all_points_y": ys}


def _circle_through(a: complex, b: complex, c: complex) -> tuple[float, float, float]:
    """Return the centre and the radius of the circle through three points."""
    b, c = b - a, c - a
    if not (twice_area := (b.conjugate() * c).imag):
        return math.nan, math.nan, math.nan  # validation reports such rows
    centre = 1j * (b * abs(c) ** 2 - c * abs(b) ** 2) / (2 * twice_area)
    return (a + centre).real, (a + centre).imag, abs(centre)


def _as_list(regions: Any) -> Any:
    return regions.values() if type(regions) is dict else regions  # version 1 numbers them


def _class_key(objects: DrawnObjects, attributes: Sequence[Mapping[str, Any]]) -> str | None:
    names = sorted(set[str]().union(*attributes).difference(_NO_CLASS_KEYS))
    by_key = {column_key(name): name for name in names}
    usual = [by_key[key] for key in map(column_key, _CLASS_KEYS) if key in by_key]
    if len(usual or names) > 1 and objects.options.truth:
        # The ground truth shows which attribute has its classes.
        classes, sample = objects.options.truth().classes, attributes[:1000]
        votes = Counter(
            key for one in sample for key in names if classes.ids_named(str(one.get(key)))
        )
        usual = [key for key, _ in votes.most_common(1)] or usual
    if not usual and len(names) > 1:
        raise InputError(
            f"{objects.source.name}: the regions have the attributes {short_repr(names)}, and any "
            "may be the class. Rename that one to `class`.",
            "missing-field",
        )
    return next(iter(usual or names), None)


def _add_region(objects: DrawnObjects, shape: Any, fields: Any, key: str | None) -> None:
    label, kind = UNNAMED if key is None else fields.get(key), shape["name"]
    if type(label) is dict:  # checkboxes
        ticked = [name for name, is_ticked in label.items() if is_ticked]
        if len(ticked) > 1:
            problem = f"has the classes {short_repr(ticked)}. Give each region one."
            raise InputError(f"{objects.location()} {problem}", "malformed-row")
        label = next(iter(ticked), None)
    if kind == "rect" or (kind := kind.strip().lower()) == "rect":
        x, y = float(shape["x"]), float(shape["y"])
        objects.add(label, (x, y, x + float(shape["width"]), y + float(shape["height"])), fields)
    elif kind == "point":
        point = Point(str(label).strip(), float(shape["cx"]), float(shape["cy"]))
        objects.add_points(kind, [point], fields.get("group_id") or None, fields=fields)
    elif outline := _outline(shape, kind):
        objects.add_shape(label, outline, fields)
    else:
        objects.skip(kind)


def _outline(shape: Any, kind: str) -> shapes.Shape | None:
    if kind in ("circle", "ellipse"):
        radii = ("r", "r") if kind == "circle" else ("rx", "ry")
        x, y, radius_x, radius_y = (float(shape[key]) for key in ("cx", "cy", *radii))
        return shapes.ellipse(x, y, radius_x, radius_y, float(shape.get("theta", 0)))
    if kind not in ("polygon", "polyline"):
        return None
    points = list(zip(shape["all_points_x"], shape["all_points_y"], strict=True))
    return shapes.polygon(points) if kind == "polygon" or points[0] == points[-1] else None


FORMAT = Format(
    read,
    lambda source, options: (
        source.has_keys("shape_attributes file_attributes _via_img_metadata vid_list fid_list")
        or source.has_keys("vid", "xy", "av")
    ),
    shapes=ALL_SHAPES,
    fields="filename regions shape_attributes region_attributes file_attributes",
    has_detections=has_scores,
    summary="VGG Image Annotator JSON",
)
