"""LabelMe JSON: one file per image."""

from __future__ import annotations

import math
from typing import Any

from deteval._data import Annotations, Conventions
from deteval._io.files.folders import image_ids
from deteval._io.format import ALL_SHAPES, Format, Source
from deteval._io.options import SourceOptions
from deteval._io.parsers.json_files import texts_of, values_in
from deteval._io.parsers.labelling_tools import shapes
from deteval._io.parsers.labelling_tools.objects import DrawnObjects, build_rows
from deteval._io.parsers.labelling_tools.shapes import Point, from_png
from deteval._utils.errors import InputError, short_repr

_TITLE = "LabelMe JSON"
_NO_ATTRIBUTES = {"label", "points", "flags", "mask"}


def read(source: Source, options: SourceOptions) -> Annotations:
    objects, images = DrawnObjects(source, options), image_ids(source.name, source.paths)
    with objects.reporting_errors(_TITLE):
        # Each file may hold its picture too, so only one is kept at a time.
        for file, (path, text) in enumerate(texts_of(source)):
            objects.file, objects.number = file, 0
            (document,) = values_in(text, path) or [{"shapes": []}]
            if isinstance(document, dict) and isinstance(document.get("shapes"), list):
                about = map(document.get, ("imagePath", "imageWidth", "imageHeight"))
                objects.add_image(images[file], *about)
                for objects.number, drawn in enumerate(document["shapes"], 1):
                    _add_shape(objects, drawn)
    if not objects.images:
        message = f"{source.paths[0]} has no list of `shapes`, as LabelMe files have."
        raise InputError(message, "unknown-format")
    return build_rows(objects, _TITLE)


def _add_shape(objects: DrawnObjects, drawn: Any) -> None:
    pairs = drawn.get("points") if isinstance(drawn, dict) else None
    if not pairs or not all(isinstance(point, list) and len(point) == 2 for point in pairs):
        excerpt = short_repr(drawn)
        raise InputError(f"{objects.location()}: expected a label and points, found {excerpt}.")
    points = [[objects.parse(number, "a coordinate") for number in point] for point in pairs]
    label, kind = drawn.get("label"), str(drawn.get("shape_type") or "polygon").strip().lower()
    # Shapes with the same label and group are the parts of one object.
    group = None if drawn.get("group_id") is None else str(drawn["group_id"])
    fields = {key: value for key, value in drawn.items() if key not in _NO_ATTRIBUTES}
    fields = drawn["flags"] | fields if isinstance(drawn.get("flags"), dict) else fields
    if label == "__ignore__":
        if region := _shape(objects, kind, points, drawn.get("mask")):
            objects.add_region(region)
    elif kind == "point":
        objects.add_points(kind, [Point(str(label).strip(), *points[0])], group, fields=fields)  # type: ignore[arg-type]
    elif kind == "points":
        numbered = [Point(str(number), x, y) for number, (x, y) in enumerate(points, 1)]
        objects.add_points(kind, numbered, group, str(label), fields)
    elif shape := _shape(objects, kind, points, drawn.get("mask")):
        objects.add_shape(label, shape, fields, group)
    else:
        objects.skip(kind)


def _shape(
    objects: DrawnObjects, kind: str, points: list[list[float]], png: Any
) -> shapes.Shape | None:
    if kind == "circle":
        (x, y), radius = points[0], math.dist(points[0], points[-1])
        return shapes.ellipse(x, y, radius, radius)
    outline = shapes.polygon(points)
    if kind == "mask" and (png or objects.mask_size()):
        left, top = map(int, outline.corners[:2])
        return shapes.mask(from_png(png), left, top, objects.mask_size())
    if kind == "rectangle":
        return shapes.Shape(outline.corners)
    return outline if kind in ("polygon", "mask", "rotation", "oriented_rectangle") else None


FORMAT = Format(
    read,
    lambda source, options: source.has_keys("shapes imagePath imageData"),
    Conventions(one_file_per_image=True),
    ALL_SHAPES,
    also_means=("voc", "cvat"),
    fields="shapes label points shape_type group_id imagePath imageWidth imageHeight",
    summary="LabelMe JSON",
)
