"""LabelMe JSON, one file an image."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from deteval._utils.decoding import parse_json, read_text
from deteval.errors import InputError, short_repr
from deteval.formats.folders import image_ids
from deteval.formats.options import Side
from deteval.formats.reading import Reading
from deteval.formats.row_builder import Collector

_WITH_AREA = ("rectangle", "polygon", "circle", "mask", "rotation", "oriented_rectangle")


def read_labelme(name: str, paths: Sequence[str], side: Side) -> Reading:
    boxes = Collector(name, paths, side)
    for boxes.file, image in enumerate(image_ids(name, paths)):
        document = _parse(paths[boxes.file])
        if isinstance(document, dict) and isinstance(document.get("shapes"), list):
            boxes.add_image(image, *map(document.get, ("imagePath", "imageWidth", "imageHeight")))
            _add_shapes(boxes, image, document["shapes"])
    if not boxes.images:
        raise InputError(
            f"{paths[0]} has no list of `shapes`, as LabelMe files have. If it is a COCO file, "
            "give it by name.",
            "unknown-format",
        )
    return boxes.finish("labelme", "LabelMe JSON")


def _parse(path: str) -> Any:
    text = read_text(path)
    return parse_json(text, path) if text.strip() else {"shapes": []}


def _add_shapes(boxes: Collector, image: str, shapes: list[Any]) -> None:
    # Polygons with the same label and group are the parts of one object.
    objects: dict[object, tuple[int, dict[str, Any], list[Any]]] = {}
    for boxes.number, shape in enumerate(shapes, 1):
        points = shape.get("points") if isinstance(shape, dict) else None
        if not isinstance(points, list) or not all(isinstance(each, list) for each in points):
            raise InputError(
                f"{boxes.place()}: expected a label and points, found {short_repr(shape)}."
            )
        kind = str(shape.get("shape_type") or "polygon").strip().lower()
        if kind not in _WITH_AREA:
            boxes.skip(kind)
            continue
        if kind == "circle":
            x, y = boxes.round_points(points[:1])[:2]
            radius = math.dist((x, y), boxes.round_points(points[-1:])[:2])
            points = [[x - radius, y - radius], [x + radius, y + radius]]
        boxes.outlines += kind != "rectangle"
        grouped = kind == "polygon" and shape.get("group_id") is not None
        key = (str(shape.get("label")), str(shape["group_id"])) if grouped else boxes.number
        objects.setdefault(key, (boxes.number, shape, []))[2].extend(points)
    for boxes.number, shape, points in objects.values():
        extra = shape["flags"] | shape if isinstance(shape.get("flags"), dict) else shape
        boxes.add(
            image, shape.get("label"), boxes.round_points(points),
            score=extra.get("score", extra.get("confidence")),
            difficult=extra.get("difficult"), crowd=extra.get("iscrowd"),
        )  # fmt: skip
