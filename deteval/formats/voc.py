"""Pascal VOC XML, one file an image, and CVAT XML, one file for all."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from deteval.errors import InputError, short_repr
from deteval.formats.folders import image_ids, read_bytes, without_image_extension
from deteval.formats.options import Side
from deteval.formats.reading import Reading
from deteval.formats.row_builder import Collector


def read_xml(name: str, paths: Sequence[str], side: Side) -> Reading:
    boxes = Collector(name, paths, side)
    other = None
    for boxes.file, image in enumerate(image_ids(name, paths)):
        root = _parse(paths[boxes.file])
        if root.tag == "annotation" or root.find("object") is not None:
            _add_voc(boxes, image, root)
        elif root.tag == "annotations" and len(paths) == 1:
            return _read_cvat(boxes, root)
        else:
            other = f"{paths[boxes.file]} starts with the element {short_repr(root.tag)}"
    if not boxes.images:
        raise InputError(
            f"{other}. Expected Pascal VOC files (annotation) or one CVAT file (annotations).",
            "unknown-format",
        )
    return boxes.finish("voc", "Pascal VOC XML")


def _parse(path: str) -> Element:
    content = read_bytes(path).lstrip()
    if not content:
        return Element("annotation")

    def refuse(entity: str, *_: object) -> None:
        raise InputError(
            f"{path} declares the XML entity {short_repr(entity)}. Entities are refused, since they "
            "can expand without limit: remove the DOCTYPE.",
            "xml-entity",
        )

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.buffer_text = True
    parser.EntityDeclHandler = refuse
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(content, True)
    except InputError:
        raise
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise InputError(
            f"{path} is not well-formed XML in UTF-8: {error}.", "malformed-xml"
        ) from error
    root = builder.close()
    for element in root.iter():
        element.tag = element.tag.lower()
    return root


def _add_voc(boxes: Collector, image: str, root: Element) -> None:
    size = root.find("size")
    sides = [] if size is None else [size.findtext("width"), size.findtext("height")]
    boxes.add_image(image, root.findtext("filename"), *sides)
    # A person's head and hands are `part`s with boxes of their own, so only children count.
    for boxes.number, each in enumerate(root.findall("object") or root.findall("*/object"), 1):
        box = each.find("bndbox")
        if each.findtext("deleted") == "1":
            continue
        if box is None and (points := each.findall("polygon/pt")):  # LabelMe's own XML
            boxes.outlines += 1
            corners: Sequence[object] = boxes.round_points(
                [(point.findtext("x"), point.findtext("y")) for point in points]
            )
        else:
            box = each if box is None else box
            corners = [box.findtext(tag) for tag in ("xmin", "ymin", "xmax", "ymax")]
        boxes.add(
            image, each.findtext("name"), corners,
            score=each.findtext("score") or each.findtext("confidence"),
            difficult=each.findtext("difficult"), crowd=each.findtext("iscrowd"),
        )  # fmt: skip


def _read_cvat(boxes: Collector, root: Element) -> Reading:
    names = [image.get("name") or image.get("id", "") for image in root.findall("image")]
    stems = Counter(map(without_image_extension, names))
    for name, image in zip(names, root.findall("image"), strict=True):
        stem = without_image_extension(name)
        own_id = stem if stems[stem] == 1 else name
        boxes.add_image(own_id, name, image.get("width"), image.get("height"))
        for shape in image:
            _add_shape(boxes, own_id, shape.get("label"), shape)
    size = [root.findtext(f"meta//original_size/{side}") for side in ("width", "height")]
    for track in root.findall("track"):
        for shape in track:
            frame = f"frame_{shape.get('frame', '').zfill(6)}"
            if frame not in boxes.images:
                boxes.add_image(frame, None, *size)
            if shape.get("outside") != "1":
                _add_shape(boxes, frame, track.get("label"), shape)
    labels = [(each.text or "").strip() for each in root.findall("meta//labels/label/name")]
    # A video's frames without objects are not in the file, so it lists no images.
    return boxes.finish("cvat", "CVAT XML", labels if names else None)


def _add_shape(boxes: Collector, image: str, label: str | None, shape: Element) -> None:
    if shape.tag == "tag":
        return
    boxes.number += 1

    def numbers(*names: str) -> list[float]:
        return [boxes.number_of(shape.get(name), name) for name in names]

    angle = math.radians(boxes.number_of(shape.get("rotation", 0), "rotation"))
    cos, sin = (abs(math.cos(angle)), abs(math.sin(angle))) if math.isfinite(angle) else (1, 0)
    if shape.tag == "box":
        corners = numbers("xtl", "ytl", "xbr", "ybr")
        if angle:
            left, top, right, bottom = corners
            a, b = (right - left) / 2, (bottom - top) / 2
            corners = _about(left + a, top + b, a * cos + b * sin, a * sin + b * cos)
    elif shape.tag == "ellipse":
        x, y, a, b = numbers("cx", "cy", "rx", "ry")
        corners = _about(x, y, math.hypot(a * cos, b * sin), math.hypot(a * sin, b * cos))
    elif shape.tag == "polygon":
        corners = boxes.round_points(
            [each.split(",") for each in shape.get("points", "").split(";")]
        )
    elif shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        corners = [left, top, left + width, top + height]
    else:
        boxes.skip(shape.tag)
        return
    boxes.outlines += shape.tag != "box" or bool(angle)
    extra = {each.get("name", "").lower(): each.text for each in shape.findall("attribute")}
    boxes.add(
        image, label, corners,
        score=shape.get("score") or extra.get("score") or extra.get("confidence"),
        difficult=extra.get("difficult"), crowd=extra.get("iscrowd") or extra.get("is_crowd"),
    )  # fmt: skip


def _about(x: float, y: float, half_width: float, half_height: float) -> list[float]:
    return [x - half_width, y - half_height, x + half_width, y + half_height]
