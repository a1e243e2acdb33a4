"""The VGG Image Annotator's JSON, versions 1 and 2: an export, or a saved project."""

from __future__ import annotations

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


def read(source: Source, options: SourceOptions) -> Annotations:
    objects = DrawnObjects(source, options)
    with objects.reporting_errors(_TITLE):
        records = [record for value in all_records(source) for record in _images_in(value)]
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


def _images_in(value: Any) -> Any:
    return [value] if "regions" in value else value.get("_via_img_metadata", value).values()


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
    lambda source, options: source.has_keys("shape_attributes file_attributes _via_img_metadata"),
    shapes=ALL_SHAPES,
    fields="filename regions shape_attributes region_attributes file_attributes",
    has_detections=has_scores,
)
