"""CVAT XML: one file for all images, or for the tracks of a video."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any
from xml.etree.ElementTree import Element

from deteval._data import Annotations
from deteval._data.names import without_image_extension
from deteval._io.format import ALL_SHAPES, Format, Source, Writer
from deteval._io.formats.cvat.writer import HOLDS, write
from deteval._io.options import SourceOptions
from deteval._io.parsers.labelling_tools import shapes
from deteval._io.parsers.labelling_tools.bitmaps import from_row_runs
from deteval._io.parsers.labelling_tools.objects import DrawnObjects
from deteval._io.parsers.labelling_tools.poses import ABSENT, HIDDEN, VISIBLE, Point
from deteval._io.parsers.labelling_tools.rows import build_rows
from deteval._io.parsers.xml_files import only_root
from deteval._utils.errors import InputError, short_repr

_TITLE = "CVAT XML"


def sniff(source: Source, options: SourceOptions) -> bool:
    root = source.load(only_root) if len(source.paths) == 1 else None
    return root is not None and root.tag == "annotations" and root.find("object") is None


def read(source: Source, options: SourceOptions) -> Annotations:
    root = source.load(only_root)
    names = [image.get("name") or image.get("id", "") for image in root.findall("image")]
    objects, stems = (
        DrawnObjects(source, options, len(names)),
        Counter(map(without_image_extension, names)),
    )
    labels: dict[bool, list[str]] = {True: [], False: []}  # by whether they are a skeleton's points
    for listed in root.iterfind("meta//labels/label[name]"):
        labels[bool(listed.findtext("parent"))].append((listed.findtext("name") or "").strip())
    objects.skeleton = labels[True]
    with objects.reporting_errors(_TITLE):
        for name, image in zip(names, root.findall("image"), strict=True):
            stem = without_image_extension(name)
            image_id = stem if stems[stem] == 1 else name
            entry = objects.add_image(image_id, name, image.get("width"), image.get("height"))
            entry |= {"subset": image.get("subset")} if image.get("subset") else {}
            boxes = Counter(
                (box.get("label"), box.get("group_id")) for box in image.iterfind("box")
            )
            for element in image:
                label, group = element.get("label"), element.get("group_id")
                # A group is one object, as in CVAT's COCO export, unless it has several boxes.
                is_one = group not in (None, "0") and boxes[label, group] < 2
                _add_element(objects, label, element, group if is_one else None)
        _add_tracks(objects, root)
    # A video's frames without objects are not in the file, so it lists no images.
    return build_rows(objects, _TITLE, labels[False] if names else None)


def _add_tracks(objects: DrawnObjects, root: Element) -> None:
    """A project has several videos, each a task with a size of its own."""
    tasks = {task.findtext("id"): task for task in root.iterfind("meta//task")}
    tracks = root.findall("track")
    frames = {(track.get("task_id"), shape.get("frame")) for track in tracks for shape in track}
    numbers_repeat = len({frame for _, frame in frames}) < len(frames)
    for track in tracks:
        task = tasks.get(track.get("task_id"), root)
        size = [task.findtext(f".//original_size/{tag}") for tag in ("width", "height")]
        video = task.findtext("name") or track.get("task_id")
        for element in track:
            frame = f"{video}/" * numbers_repeat + f"frame_{element.get('frame', '').zfill(6)}"
            if frame not in objects.images:
                objects.add_image(frame, None, *size)
            objects.image = objects.images[frame]
            if element.get("outside") != "1":
                _add_element(objects, track.get("label"), element, None, track_id=track.get("id"))


def _add_element(
    objects: DrawnObjects, label: str | None, element: Element, group: str | None, **fields: Any
) -> None:
    if element.tag == "tag":
        return
    objects.number += 1
    fields |= {child.get("name", "").lower(): child.text for child in element.findall("attribute")}
    fields |= {key: text for key in ("score", "occluded", "group_id") if (text := element.get(key))}
    if element.tag == "skeleton":
        points = [_point(objects, point) for point in element.findall("points")]
        objects.add_points(element.tag, points, group, label, fields)
    elif element.tag == "points" and len(pairs := _pairs(objects, element)) > 1:
        points = [Point(str(number), x, y) for number, (x, y) in enumerate(pairs, 1)]
        objects.add_points(element.tag, points, group, label, fields)
    elif element.tag == "points":
        point = _point(objects, element)._replace(name=str(label))
        objects.add_points(element.tag, [point], group, fields=fields)
    elif shape := _shape(objects, element):
        objects.add_shape(label, shape, fields, group)
    else:
        objects.skip(element.tag)


def _shape(objects: DrawnObjects, element: Element) -> shapes.Shape | None:
    def numbers(*names: str) -> list[float]:
        return [objects.parse(element.get(name), name) for name in names]

    angle = math.radians(objects.parse(element.get("rotation", 0), "rotation"))
    angle = angle if math.isfinite(angle) else 0
    if element.tag == "box":
        left, top, right, bottom = corners = numbers("xtl", "ytl", "xbr", "ybr")
        if not angle:
            return shapes.Shape(corners)
        width, height = right - left, bottom - top
        return shapes.turned_box(left + width / 2, top + height / 2, width, height, angle)
    if element.tag == "ellipse":
        x, y, radius_x, radius_y = numbers("cx", "cy", "rx", "ry")
        return shapes.ellipse(x, y, radius_x, radius_y, angle)
    if element.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        if (size := objects.mask_size()) is None:
            return shapes.polygon([(left, top), (left + width, top + height)])
        bitmap = from_row_runs(
            list(map(int, element.attrib["rle"].split(","))), int(width), int(height)
        )
        return shapes.mask(bitmap, int(left), int(top), size)
    return shapes.polygon(_pairs(objects, element)) if element.tag == "polygon" else None


def _pairs(objects: DrawnObjects, element: Element) -> list[list[float]]:
    pairs = [pair.split(",") for pair in element.get("points", "").split(";")]
    if any(len(pair) != 2 for pair in pairs):
        found = short_repr(element.get("points"))
        raise InputError(f"{objects.location()}: expected x and y of each point, found {found}.")
    return [[objects.parse(number, "a coordinate") for number in pair] for pair in pairs]


def _point(objects: DrawnObjects, element: Element) -> Point:
    (x, y), visibility = (
        _pairs(objects, element)[0],
        HIDDEN if element.get("occluded") == "1" else VISIBLE,
    )
    return Point(
        element.get("label", ""), x, y, ABSENT if element.get("outside") == "1" else visibility
    )


FORMAT = Format(
    read,
    sniff,
    shapes=ALL_SHAPES,
    also_means=("voc",),
    writer=Writer(write, HOLDS, "xml", "pixels"),
)
