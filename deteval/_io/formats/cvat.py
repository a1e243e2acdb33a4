"""CVAT XML: one file for all images, or for the tracks of a video.

It is written as "CVAT for images 1.1".
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from deteval._data import Annotations, GroundTruth
from deteval._data.geometry.outlines import segmentations
from deteval._data.names import without_image_extension
from deteval._data.shapes.keypoints import Keypoints
from deteval._data.shapes.masks import Segmentations
from deteval._data.shapes.tracing import as_turned_box, patch_of
from deteval._io.format import ALL_SHAPES, Format, Source, Writer
from deteval._io.options import SourceOptions
from deteval._io.parsers.labelling_tools import shapes
from deteval._io.parsers.labelling_tools.objects import DrawnObjects, build_rows
from deteval._io.parsers.labelling_tools.shapes import ABSENT, HIDDEN, VISIBLE, Point, from_row_runs
from deteval._io.parsers.xml_files import add_children, only_root, xml_document, xml_text
from deteval._io.tables.numbers import shortest
from deteval._io.writers.columns import attribute_text, flat_attributes
from deteval._io.writers.shapes import are_oriented, skeleton_of
from deteval._io.writers.text import distinct_image_names
from deteval._utils.arrays import FloatArray
from deteval._utils.errors import InputError, short_repr
from deteval._utils.outputs import write_text

_TITLE = "CVAT XML"
_MAX_FRAMES = 5_000_000  # nearly two days of video
_HOLDS = (
    "sizes", "detection_sizes", "unused_classes", "crowd", "difficult",
    "outlines", "keypoints", "oriented_polygons", "attributes", "detection_attributes",
)  # fmt: skip


def sniff(source: Source, options: SourceOptions) -> bool:
    root = source.load(only_root) if len(source.paths) == 1 else None
    return root is not None and root.tag == "annotations" and root.find("object") is None


def read(source: Source, options: SourceOptions) -> Annotations:
    root = source.load(only_root)
    names = _image_names(root.findall("image"))
    objects = DrawnObjects(source, options, len(names))
    stems = Counter(map(without_image_extension, names))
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
        frames = _add_tracks(objects, root)
    rows = build_rows(objects, _TITLE, labels[False] if names else None)
    if not names and rows.images.are_frames:
        rows = rows.with_metadata(first_frame=0)
    if names or not frames or options.is_detections:
        return rows
    # The annotator saw only these frames, so the objects on any other are unknown.
    return rows.with_metadata(image_list=frames, list_title=f"the frame range of {source.name}")


def _image_names(images: Sequence[Element]) -> list[str]:
    """Return the images' names. If two subsets share one, all names start with their subset."""
    named = [(image.get("subset"), image.get("name") or image.get("id", "")) for image in images]
    if len(set(named)) == len({name for _, name in named}):
        return [name for _, name in named]
    return [f"{subset}/{name}" if subset else name for subset, name in named]


class Video(NamedTuple):
    """One task or job of an export for video."""

    name: str
    subset: str | None
    size: list[str | None]  # the width and the height
    frames: range | None  # those that were shown to the annotator, if the file states them
    offset: int = 0  # what a project adds to the number of each of its frames


def _videos(root: Element) -> dict[str | None, Video]:
    """Return the videos by the `task_id` of their tracks, in which None stands for the only one."""
    tasks = {task.findtext("id"): task for task in root.iterfind("meta//task")}
    drawn: dict[str | None, set[int]] = defaultdict(set)
    for track in root.iterfind("track"):
        drawn[track.get("task_id")].update(
            int(shape.attrib["frame"]) for shape in track if not _is_outside(shape)
        )
    if len(tasks) < 2 and len(drawn) < 2:
        only = next(iter(tasks.values()), root.find("meta/job"))
        tasks = dict.fromkeys(drawn or [None], root if only is None else only)
    videos, offsets = {}, Counter[str | None]()
    for key in dict.fromkeys([*tasks, *drawn]):
        task = tasks.get(key, root)
        subset, frames, offset = task.findtext("subset"), _frame_range(task), 0
        if frames is not None:
            # A project numbers the frames of a subset's tasks one after another.
            offset = offsets[subset]
            offsets[subset] += frames.start + frames.step * len(frames)
            shifted = range(frames.start + offset, frames.stop + offset, frames.step)
            # A range that lacks a frame with a shape no longer describes the file.
            fitting = (one for one in (shifted, frames) if all(n in one for n in drawn[key]))
            frames = next(fitting, None)
            offset = offset if frames is shifted else 0
        size = [
            task.findtext(f".//original_size/{tag}") or root.findtext(f"meta/original_size/{tag}")
            for tag in ("width", "height")
        ]
        videos[key] = Video(task.findtext("name") or str(key or ""), subset, size, frames, offset)
    return videos


def _frame_range(task: Element) -> range | None:
    start, stop = task.findtext("start_frame"), task.findtext("stop_frame")
    if not start or not stop:
        return None
    step = (task.findtext("frame_filter") or "").partition("=")[2]
    frames = range(int(start), int(stop) + 1, int(step or 1))
    if len(frames) > _MAX_FRAMES:
        raise ValueError(f"its stop_frame gives more than {_MAX_FRAMES:,} frames")
    return frames


def _add_tracks(objects: DrawnObjects, root: Element) -> tuple[str, ...]:
    """Add the tracks' shapes. Return the frames that were labelled, if all videos state them."""
    if not (tracks := root.findall("track")):
        return ()
    videos = _videos(root)
    numbers = {key: set(video.frames or ()) for key, video in videos.items()}
    for track in tracks:
        if videos[key := track.get("task_id")].frames is None:
            numbers[key].update(int(shape.attrib["frame"]) for shape in track)
    numbers_repeat = len(set[int]().union(*numbers.values())) < sum(map(len, numbers.values()))
    names_repeat = len({video.name for video in videos.values()}) < len(videos)
    image_of = {}
    for key, video in videos.items():
        folder = f"{video.name}_{key}" if names_repeat else video.name
        for number in sorted(numbers[key]):
            frame = f"{folder}/frame_{number:06d}" if numbers_repeat else f"frame_{number:06d}"
            if frame not in objects.images:
                entry = objects.add_image(frame, None, *video.size)
                entry |= {"sequence": folder or None, "frame": number - video.offset}
                entry |= {"subset": video.subset} if video.subset and key is not None else {}
            image_of[key, number] = objects.images[frame]
    for track in tracks:
        for shape in track:
            if not _is_outside(shape):
                objects.image = image_of[track.get("task_id"), int(shape.attrib["frame"])]
                _add_element(objects, track.get("label"), shape, None, track_id=track.get("id"))
    is_listed = all(video.frames is not None for video in videos.values())
    return tuple(map(str, objects.images)) if is_listed else ()


def _is_outside(shape: Element) -> bool:
    """Tell whether a shape only ends its track. A skeleton has that mark on each of its points."""
    points = shape.findall("points") if shape.tag == "skeleton" else []
    return shape.get("outside") == "1" or (bool(points) and all(map(_is_outside, points)))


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
        bitmap = from_row_runs(
            list(map(int, element.attrib["rle"].split(","))), int(width), int(height)
        )
        return shapes.mask(bitmap, int(left), int(top), objects.mask_size())
    return shapes.polygon(_pairs(objects, element)) if element.tag == "polygon" else None


def _pairs(objects: DrawnObjects, element: Element) -> list[list[float]]:
    pairs = [pair.split(",") for pair in element.get("points", "").split(";")]
    with suppress(ValueError):  # the usual case
        return [[float(x), float(y)] for x, y in pairs]
    if any(len(pair) != 2 for pair in pairs):
        excerpt = short_repr(element.get("points"))
        raise InputError(f"{objects.location()}: expected x and y of each point, found {excerpt}.")
    return [[objects.parse(number, "a coordinate") for number in pair] for pair in pairs]


def _point(objects: DrawnObjects, element: Element) -> Point:
    x, y = _pairs(objects, element)[0]
    visibility = HIDDEN if element.get("occluded") == "1" else VISIBLE
    visibility = ABSENT if element.get("outside") == "1" else visibility
    return Point(element.get("label", ""), x, y, visibility)


def write(rows: Annotations, path: str, truth: GroundTruth | None) -> None:
    poses = rows.shapes if isinstance(rows.shapes, Keypoints) else None
    outlines = segmentations(rows) if rows.shapes is not None and poses is None else None
    skeleton, attributes = skeleton_of(rows, poses) if poses else (), _attributes(rows)
    # CVAT has a switch of its own for this attribute.
    is_switch = set(attributes.get("occluded", ())) <= {0, 1, None}
    occluded = (attributes.pop("occluded", None) if is_switch else None) or [0] * len(rows)
    root, oriented = Element("annotations"), are_oriented(rows)
    add_children(root, version="1.1")
    _add_labels(SubElement(SubElement(root, "meta"), "task"), rows, attributes, skeleton)
    images, names = [], distinct_image_names(rows, "CVAT")
    for number, (name, size) in enumerate(zip(names, rows.images.sizes, strict=True)):
        stated = {} if np.isnan(size).any() else {"width": size[0], "height": size[1]}
        images.append(_add(root, "image", id=number, name=name, **stated))
    for row, (image, label) in enumerate(
        zip(rows.image.tolist(), rows.label.tolist(), strict=True)
    ):
        parent = images[image]
        common = {"label": rows.classes.names[label], "occluded": int(occluded[row] or 0)}
        parts = [] if outlines is None else _add_outline(parent, outlines, row, oriented, common)
        parts = parts or [_add_box(parent, rows.boxes[row], common)]
        if poses and not poses.unlabelled[row]:
            parts.append(_add_skeleton(parent, poses.with_visibility(row), skeleton, common))
        for part in parts if len(parts) > 1 else ():
            part.set("group_id", str(row + 1))
        for name, values in attributes.items():
            if values[row] is not None:
                _add(parts[0], "attribute", name=name).text = xml_text(attribute_text(values[row]))
    write_text(path, '<?xml version="1.0" encoding="utf-8"?>\n' + xml_document(root))


def _attributes(rows: Annotations) -> dict[str, list[Any]]:
    if not isinstance(rows, GroundTruth):
        return {"score": rows.score.tolist()} | flat_attributes(rows)  # type: ignore[attr-defined]
    flags = {"iscrowd": rows.crowd, "difficult": rows.difficult}
    columns = {name: flagged.tolist() for name, flagged in flags.items() if flagged.any()}
    return columns | flat_attributes(rows)


def _add_labels(
    task: Element, rows: Annotations, attributes: dict[str, list[Any]], skeleton: Sequence[str]
) -> None:
    labels = SubElement(task, "labels")
    checkboxes = {key for key, values in attributes.items() if {*map(type, values)} == {bool}}
    for name in rows.classes.names:
        label = SubElement(labels, "label")
        add_children(label, name=name, type="skeleton" if skeleton else "any")
        listed = SubElement(label, "attributes")
        for key in attributes:
            kind, default = ("checkbox", "false") if key in checkboxes else ("text", "")
            attribute = SubElement(listed, "attribute")
            add_children(
                attribute,
                name=key,
                mutable="False",
                input_type=kind,
                default_value=default,
                values=default,
            )
        for point in skeleton:
            add_children(SubElement(labels, "label"), name=point, type="points", parent=name)


def _add(parent: Element, tag: str, **values: Any) -> Element:
    return SubElement(parent, tag, {key: xml_text(value) for key, value in values.items()})


def _add_box(parent: Element, box: Sequence[float] | FloatArray, common: dict[str, Any]) -> Element:
    x, y, width, height = box
    return _add(parent, "box", **common, xtl=x, ytl=y, xbr=x + width, ybr=y + height)


def _add_outline(
    parent: Element, outlines: Segmentations, row: int, is_oriented: bool, common: dict[str, Any]
) -> list[Element]:
    if outlines.masks.sizes[row].any() and (patch := patch_of(outlines.masks, row))[0].size:
        bitmap, left, top = patch
        edges = np.flatnonzero(np.diff(bitmap.ravel(), prepend=False))
        runs = ", ".join(map(str, np.diff(edges, prepend=0, append=bitmap.size).tolist()))
        height, width = bitmap.shape
        return [
            _add(parent, "mask", **common, rle=runs, left=left, top=top, width=width, height=height)
        ]
    rings = [ring for ring in outlines.polygons.rings(row) if len(ring) >= 3]
    if is_oriented and len(rings) == 1 and (turned := as_turned_box(rings[0])):
        (x, y), (*_, width, height, angle) = rings[0].mean(axis=0), turned
        box = x - width / 2, y - height / 2, width, height
        return [_add_box(parent, box, common | {"rotation": angle})]
    return [_add(parent, "polygon", **common, points=_points(ring)) for ring in rings]


def _add_skeleton(
    parent: Element, pose: FloatArray, names: Sequence[str], common: dict[str, Any]
) -> Element:
    skeleton = _add(parent, "skeleton", **common)
    for name, point in zip(names, pose, strict=True):
        states = {"outside": int(point[2] == ABSENT), "occluded": int(point[2] == HIDDEN)}
        _add(skeleton, "points", label=name, points=_points(point[None, :2]), **states)
    return skeleton


def _points(ring: FloatArray) -> str:
    return ";".join([f"{shortest(x)},{shortest(y)}" for x, y in ring.tolist()])


FORMAT = Format(
    read,
    sniff,
    shapes=ALL_SHAPES,
    also_means=("voc",),
    writer=Writer(write, _HOLDS, "xml", "pixels"),
    summary="CVAT XML: images or video",
)
