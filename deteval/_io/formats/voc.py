"""Pascal VOC: annotations (an XML file per image) and the devkit's results (a file per class)."""

from __future__ import annotations

from typing import Any
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from deteval._data import (
    Annotations,
    Categorical,
    Conventions,
    Detections,
    GroundTruth,
    Metadata,
    parse_ids,
)
from deteval._data.shapes.boxes import convert_boxes
from deteval._io.files.folders import image_ids
from deteval._io.format import Format, Source, Writer
from deteval._io.formats.text import read_text_labels, split_lines
from deteval._io.options import SourceOptions
from deteval._io.parsers.labelling_tools.objects import DrawnObjects, build_rows
from deteval._io.parsers.labelling_tools.shapes import Shape, polygon, turned_box
from deteval._io.parsers.layouts import FIELDS, is_normalised
from deteval._io.parsers.text_files import DEVKIT_NAME, named_after_classes, read_text_rows, require
from deteval._io.parsers.xml_files import add_children, only_root, parse_xml, xml_document
from deteval._io.writers.columns import attribute_text, flat_attributes
from deteval._io.writers.text import files_by_class, label_file_stems
from deteval._utils.errors import InputError, short_repr
from deteval._utils.outputs import write_folder

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_VOC_TAGS = ("pose", "truncated", "occluded")


def read_annotations(source: Source, options: SourceOptions) -> Annotations:
    objects = DrawnObjects(source, options)
    with objects.reporting_errors("Pascal VOC XML"):
        for file, image in enumerate(image_ids(source.name, source.paths)):
            path, objects.file, objects.number = source.paths[file], file, 0
            root = parse_xml(path) if len(source.paths) > 1 else source.load(only_root)
            if root.tag == "annotation" or root.find("object") is not None:
                _add_objects(objects, image, root)
    if not objects.images:
        raise InputError(
            f"{path} starts with the element {short_repr(root.tag)}. Expected Pascal VOC files "
            "(annotation) or one CVAT file (annotations).",
            "unknown-format",
        )
    return build_rows(objects, "Pascal VOC XML", used=("name", "deleted", *_CORNERS))


def _add_objects(objects: DrawnObjects, image: str, root: Element) -> None:
    size = root.findtext("size/width"), root.findtext("size/height")
    objects.add_image(image, root.findtext("filename"), *size)
    # A person's head and hands are `part`s with boxes of their own, so only children count.
    for number, element in enumerate(root.findall("object") or root.findall("*/object"), 1):
        objects.number, label, box = number, element.findtext("name"), element.find("bndbox")
        fields = {child.tag: child.text for child in element if not len(child)}
        for attribute in element.findall("attributes/attribute"):  # as CVAT writes them
            fields.setdefault(
                (attribute.findtext("name") or "").lower(), attribute.findtext("value")
            )
        if fields.get("deleted") == "1":
            continue
        shape = (
            _outline(objects, element) if box is None or objects.options.shapes != "boxes" else None
        )
        if shape:
            objects.add_shape(label, shape, fields)
        else:
            objects.add(
                label, list(map(fields.get if box is None else box.findtext, _CORNERS)), fields
            )


def _outline(objects: DrawnObjects, element: Element) -> Shape | None:
    def numbers(parent: Element, *tags: str) -> list[float]:
        return [objects.parse(parent.findtext(tag), tag) for tag in tags]

    if (turned := element.find("robndbox")) is not None:  # roLabelImg's, in radians
        return turned_box(*numbers(turned, "cx", "cy", "w", "h", "angle"))
    if points := element.findall("polygon/pt"):  # LabelMe's own XML
        return polygon(numbers(point, "x", "y") for point in points)
    if (listed := element.find("polygon/x1/..")) is not None:  # Roboflow's
        return polygon(numbers(listed, f"x{n}", f"y{n}") for n in range(1, len(listed) // 2 + 1))
    return None


def sniff_results(source: Source, options: SourceOptions) -> bool:
    if not options.is_detections or not (stems := source.load(read_text_rows).stems):
        return False
    if all((match := DEVKIT_NAME.fullmatch(stem)) and match[1] for stem in stems):
        return True
    if all(stem.lower().startswith("task2_") for stem in stems):  # DOTA's upright boxes
        return True
    lines = source.load(split_lines)
    if options.truth is None or lines.cells.width.min(initial=6) < 6:
        return False
    return named_after_classes(stems, lines.words, options.truth())


def read_results(source: Source, options: SourceOptions) -> Annotations:
    if not options.is_detections:
        return read_text_labels(source, options)
    text, lines = source.load(read_text_rows), source.load(split_lines)
    require(lines.cells, lines.counts == 5, "an image, a score and x1 y1 x2 y2")
    boxes, box_format = lines.numbers(1), options.box_format or "xyxy"
    description = f"VOC results in {text.n_files} (image score {FIELDS[box_format]})"
    return Detections.build(
        lines.cells.origin,
        Categorical(parse_ids(lines.words), lines.codes),
        text.class_by_file(),
        boxes,
        box_format,
        Metadata(description, text.findings),
        normalised=is_normalised(boxes, options),
        score=lines.cells.numbers(lines.start, "the score"),
    )


def write(rows: Annotations, path: str, truth: GroundTruth | None) -> None:
    corners = convert_boxes(rows.boxes, "xywh", "xyxy")
    if isinstance(rows, GroundTruth):
        write_folder(path, _annotation_files(rows, corners.tolist()))
    elif isinstance(rows, Detections):
        write_folder(path, files_by_class(rows, corners, "comp4_det_test_"))


def _annotation_files(truth: GroundTruth, corners: list[list[float]]) -> dict[str, str]:
    roots = [Element("annotation") for _ in truth.images.ids]
    for root, name, size in zip(roots, truth.images.names, truth.images.sizes, strict=True):
        add_children(root, filename=name)
        if not np.isnan(size).any():
            add_children(SubElement(root, "size"), width=size[0], height=size[1], depth=3)
    attributes = flat_attributes(truth, ("name", "deleted", *_CORNERS))
    for row, (image, label, difficult, box) in enumerate(
        zip(truth.image, truth.label, truth.difficult, corners, strict=True)
    ):
        element = SubElement(roots[image], "object")
        add_children(element, name=truth.classes.names[label], difficult=int(difficult))
        add_children(SubElement(element, "bndbox"), **dict(zip(_CORNERS, box, strict=True)))
        _add_attributes(element, {name: values[row] for name, values in attributes.items()})
    stems = zip(label_file_stems(truth), roots, strict=True)
    return {f"{stem}.xml": xml_document(root) for stem, root in stems}


def _add_attributes(element: Element, attributes: dict[str, Any]) -> None:
    """Write VOC's own attributes as tags, and the others as CVAT does."""
    others = Element("attributes")
    for name, value in attributes.items():
        if value is not None and name in _VOC_TAGS:
            add_children(element, **{name: str(int(value) if isinstance(value, bool) else value)})
        elif value is not None:
            add_children(SubElement(others, "attribute"), name=name, value=attribute_text(value))
    if len(others):
        element.append(others)


_WRITER = Writer(write, holds=("sizes", "difficult", "attributes"), coordinates="pixels")
ANNOTATIONS = Format(
    read_annotations,
    conventions=Conventions(one_file_per_image=True),
    shapes=("boxes", "outlines"),
    also_means=("cvat", "voc-results", "text"),
    is_fallback=True,
    writer=_WRITER,
    summary="Pascal VOC XML",
)
RESULTS = Format(
    read_results,
    sniff_results,
    has_detections=lambda source: True,
    writer=_WRITER,
    summary="one text file per class",
    only_role="dt",
)
