"""Supervisely's JSON: one file per image in ``ann``, and the classes in ``meta.json`` above."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from deteval._data import Annotations, Conventions
from deteval._io.files.folders import image_ids
from deteval._io.format import ALL_SHAPES, Format, Source
from deteval._io.options import SourceOptions
from deteval._io.parsers.json_files import texts_of, values_in
from deteval._io.parsers.labelling_tools import shapes
from deteval._io.parsers.labelling_tools.objects import DrawnObjects, build_rows
from deteval._io.parsers.labelling_tools.shapes import ABSENT, VISIBLE, Point, from_png
from deteval._utils.decoding import parse_json, read_text
from deteval._utils.errors import InputError
from deteval._utils.files import is_file

_TITLE = "Supervisely JSON"
_USED = ("classTitle", "geometryType", "shape", "points", "angle", "bitmap", "nodes", "tags")


def read(source: Source, options: SourceOptions) -> Annotations:
    objects, images = DrawnObjects(source, options), image_ids(source.name, source.paths)
    node_names = _node_names(source.paths[0]) if options.shapes == "keypoints" else {}
    objects.skeleton = list(node_names.values())
    with objects.reporting_errors(_TITLE):
        for file, (path, text) in enumerate(texts_of(source)):
            objects.file, objects.number = file, 0
            (document,) = values_in(text, path) or [{"objects": [], "size": {}}]
            if len(images) == 1 or (isinstance(document, dict) and "objects" in document):
                size = document["size"]
                entry = objects.add_image(images[file], None, size.get("width"), size.get("height"))
                entry |= _tags(document) | entry
                for objects.number, drawn in enumerate(document["objects"], 1):
                    _add_object(objects, drawn, node_names)
    return build_rows(objects, _TITLE, used=_USED)


def _tags(tagged: Any) -> dict[str, Any]:
    """Return the tags by name. A tag without a value is a flag."""
    tags = ({"name": tag} if type(tag) is str else tag for tag in tagged.get("tags") or ())
    return {tag["name"]: True if tag.get("value") is None else tag["value"] for tag in tags}


def _add_object(objects: DrawnObjects, drawn: Any, node_names: Mapping[str, str]) -> None:
    label, fields = drawn["classTitle"], drawn | _tags(drawn) if drawn.get("tags") else drawn
    kind = (drawn.get("geometryType") or _kind_in_old_files(drawn)).lower()
    if kind == "rectangle":
        # Its corners are pixels, and both are inside.
        (x1, y1), (x2, y2) = drawn["points"]["exterior"]
        x1, x2 = (x1, x2) if x1 <= x2 else (x2, x1)
        y1, y2 = (y1, y2) if y1 <= y2 else (y2, y1)
        objects.add(label, (x1, y1, x2 + 1, y2 + 1), fields)
    elif kind == "graph":
        points = [
            Point(node_names.get(key, key), *map(float, node["loc"]))._replace(  # type: ignore[arg-type]
                visibility=ABSENT if node.get("disabled") else VISIBLE
            )
            for key, node in drawn["nodes"].items()
        ]
        objects.add_points(kind, points, None, label, fields)
    elif kind == "point":
        ((x, y),) = drawn["points"]["exterior"]
        objects.add_points(kind, [Point(label, float(x), float(y))], fields=fields)
    elif shape := _shape(objects, kind, drawn):
        objects.add_shape(label, shape, fields)
    else:
        objects.skip(kind)


def _kind_in_old_files(drawn: Any) -> str:
    if drawn.get("bitmap"):
        return "bitmap"
    return {1: "point", 2: "rectangle"}.get(len(drawn["points"]["exterior"]), "polygon")


def _shape(objects: DrawnObjects, kind: str, drawn: Any) -> shapes.Shape | None:
    if kind in ("bitmap", "alpha_mask"):
        x, y = map(int, drawn["bitmap"]["origin"])
        return shapes.mask(from_png(drawn["bitmap"]["data"]), x, y, objects.mask_size())
    if kind == "oriented_bbox":
        left, top, right, bottom = shapes.polygon(drawn["points"]).corners
        width, height, angle = right - left + 1, bottom - top + 1, float(drawn["angle"])
        return shapes.turned_box(left + width / 2, top + height / 2, width, height, angle)
    if kind != "polygon":
        return None
    outline = shapes.polygon(drawn["points"]["exterior"], drawn["points"].get("interior") or ())
    left, top, right, bottom = outline.corners
    return outline._replace(corners=(left, top, right + 1, bottom + 1))


def _node_names(first_file: str) -> dict[str, str]:
    """Read each keypoint's name by its id from the project's meta.json, if there is one."""
    project = os.path.abspath(os.path.join(first_file, *[os.pardir] * 3))
    while os.path.basename(project) == "datasets" and not is_file(f"{project}/meta.json"):
        project = os.path.dirname(os.path.dirname(project))  # the data set lies inside another
    path = os.path.join(project, "meta.json")
    with suppress(InputError, LookupError, TypeError, AttributeError):
        classes = parse_json(read_text(path), path)["classes"]
        graphs = [
            entry["geometry_config"]["nodes"] for entry in classes if entry["shape"] == "graph"
        ]
        return {
            key: str(node.get("label") or key) for nodes in graphs for key, node in nodes.items()
        }
    return {}


FORMAT = Format(
    read,
    lambda source, options: (
        source.has_keys("classTitle") or source.has_keys("size", "objects", "tags")
    ),
    Conventions(one_file_per_image=True),
    ALL_SHAPES,
    fields="size objects classTitle geometryType points exterior interior tags",
    has_detections=lambda source: None if b'"confidence"' in source.sample else False,
    paths_below=dict.fromkeys(("gt", "dt"), r"[^/]+(/datasets/[^/]+)*/ann/[^/]+\.json"),
    summary="a Supervisely project",
)
