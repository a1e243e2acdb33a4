"""LabelMe JSON: one file per image."""

from __future__ import annotations

import math
import re
from typing import Any

from deteval._utils.decoding import parse_json, read_text
from deteval.data import Annotations, Conventions
from deteval.errors import InputError, short_repr
from deteval.formats.base import Format, Source
from deteval.formats.folders import image_ids
from deteval.formats.options import SourceOptions
from deteval.formats.row_builder import RowBuilder

_SHAPES_WITH_AREA = ("rectangle", "polygon", "circle", "mask", "rotation", "oriented_rectangle")
_NO_ATTRIBUTES = {"label", "points", "flags", "mask"}


def sniff(source: Source, options: SourceOptions) -> bool:
    marks = rb'\{.*"(shapes|imagePath|imageData)"\s*:'
    return len(source.paths) > 1 or bool(re.match(marks, source.head, re.DOTALL))


def read(source: Source, options: SourceOptions) -> Annotations:
    builder = RowBuilder(source, options)
    for file, image in enumerate(image_ids(source.name, source.paths)):
        builder.file, text = file, read_text(source.paths[file])
        document = parse_json(text, source.paths[file]) if text.strip() else {"shapes": []}
        if isinstance(document, dict) and isinstance(document.get("shapes"), list):
            builder.add_image(image, *map(document.get, ("imagePath", "imageWidth", "imageHeight")))
            _add_shapes(builder, image, document["shapes"])
    if not builder.images:
        raise InputError(
            f"{source.paths[0]} has no list of `shapes`, as LabelMe files have. If it is a COCO "
            "file, give it by name.",
            "unknown-format",
        )
    return builder.build("LabelMe JSON")


def _add_shapes(builder: RowBuilder, image: str, shapes: list[Any]) -> None:
    # Shapes with the same label and group are the parts of one object.
    objects: dict[object, tuple[int, dict[str, Any], list[Any], list[str]]] = {}
    for number, shape in enumerate(shapes, 1):
        builder.number, points = number, shape.get("points") if isinstance(shape, dict) else None
        if not isinstance(points, list) or not all(isinstance(point, list) for point in points):
            found = short_repr(shape)
            raise InputError(f"{builder.location()}: expected a label and points, found {found}.")
        kind = str(shape.get("shape_type") or "polygon").strip().lower()
        if shape.get("label") == "__ignore__":
            builder.skip("__ignore__", "is of no class")
            continue
        if kind == "circle":
            x, y = builder.bounding_box(points[:1])[:2]
            radius = math.dist((x, y), builder.bounding_box(points[-1:])[:2])
            points = [[x - radius, y - radius], [x + radius, y + radius]]
        grouped = shape.get("group_id") is not None
        key = (str(shape.get("label")), str(shape["group_id"])) if grouped else number
        part = objects.setdefault(key, (number, shape, [], []))
        part[2].extend(points)
        part[3].append(kind)
    for number, shape, points, kinds in objects.values():
        builder.number, flags = number, shape.get("flags")
        if set(kinds).isdisjoint(_SHAPES_WITH_AREA):
            builder.skip(kinds[0])
            continue
        builder.n_outlines += kinds != ["rectangle"]
        extra = {key: value for key, value in shape.items() if key not in _NO_ATTRIBUTES}
        extra = flags | extra if isinstance(flags, dict) else extra
        builder.add(image, shape.get("label"), builder.bounding_box(points), extra)


FORMAT = Format(
    read,
    sniff,
    Conventions(one_file_per_image=True),
    aliases="labelmejson",
    also_means=("voc", "cvat"),
)
