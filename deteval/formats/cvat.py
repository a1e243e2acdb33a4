"""CVAT XML: one file for all images, or for the tracks of a video."""

from __future__ import annotations

import math
from collections import Counter
from xml.etree.ElementTree import Element

from deteval.data import Annotations
from deteval.data.names import without_image_extension
from deteval.formats.base import Format, Source
from deteval.formats.options import SourceOptions
from deteval.formats.row_builder import RowBuilder, around_turned_box
from deteval.formats.xml_files import only_root


def sniff(source: Source, options: SourceOptions) -> bool:
    root = source.load(only_root) if len(source.paths) == 1 else None
    return root is not None and root.tag == "annotations" and root.find("object") is None


def read(source: Source, options: SourceOptions) -> Annotations:
    builder, root = RowBuilder(source, options), source.load(only_root)
    names = [image.get("name") or image.get("id", "") for image in root.findall("image")]
    stems = Counter(map(without_image_extension, names))
    for name, image in zip(names, root.findall("image"), strict=True):
        stem = without_image_extension(name)
        image_id = stem if stems[stem] == 1 else name
        builder.add_image(image_id, name, image.get("width"), image.get("height"))
        for shape in image:
            _add_shape(builder, image_id, shape.get("label"), shape)
    _add_tracks(builder, root)
    labels = [(name.text or "").strip() for name in root.findall("meta//labels/label/name")]
    # A video's frames without objects are not in the file, so it lists no images.
    return builder.build("CVAT XML", labels if names else None)


def _add_tracks(builder: RowBuilder, root: Element) -> None:
    """A project has several videos, each a task with a size of its own."""
    tasks = {task.findtext("id"): task for task in root.iterfind("meta//task")}
    tracks = root.findall("track")
    frames = {(track.get("task_id"), shape.get("frame")) for track in tracks for shape in track}
    numbers_repeat = len({frame for _, frame in frames}) < len(frames)
    for track in tracks:
        task = tasks.get(track.get("task_id"), root)
        size = [task.findtext(f".//original_size/{tag}") for tag in ("width", "height")]
        video = task.findtext("name") or track.get("task_id")
        for shape in track:
            frame = f"{video}/" * numbers_repeat + f"frame_{shape.get('frame', '').zfill(6)}"
            if frame not in builder.images:
                builder.add_image(frame, None, *size)
            if shape.get("outside") != "1":
                _add_shape(builder, frame, track.get("label"), shape, track_id=track.get("id"))


def _add_shape(
    builder: RowBuilder, image: str, label: str | None, shape: Element, **extra: str | None
) -> None:
    if shape.tag == "tag":
        return
    builder.number += 1

    def numbers(*names: str) -> list[float]:
        return [builder.parse(shape.get(name), name) for name in names]

    angle = math.radians(builder.parse(shape.get("rotation", 0), "rotation"))
    angle = angle if math.isfinite(angle) else 0
    if shape.tag == "box":
        corners = numbers("xtl", "ytl", "xbr", "ybr")
        if angle:
            left, top, right, bottom = corners
            width, height = right - left, bottom - top
            corners = around_turned_box(left + width / 2, top + height / 2, width, height, angle)
    elif shape.tag == "ellipse":
        x, y, a, b = numbers("cx", "cy", "rx", "ry")
        cos, sin = math.cos(angle), math.sin(angle)
        a, b = math.hypot(a * cos, b * sin), math.hypot(a * sin, b * cos)
        corners = [x - a, y - b, x + a, y + b]
    elif shape.tag == "polygon":
        corners = builder.bounding_box([xy.split(",") for xy in shape.get("points", "").split(";")])
    elif shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        corners = [left, top, left + width, top + height]
    else:
        builder.skip(shape.tag)
        return
    builder.n_outlines += shape.tag != "box" or bool(angle)
    extra |= {child.get("name", "").lower(): child.text for child in shape.findall("attribute")}
    extra |= {key: value for key in ("score", "occluded", "group_id") if (value := shape.get(key))}
    builder.add(image, label, corners, extra)


FORMAT = Format(read, sniff, aliases="cvatxml", also_means=("voc",))
