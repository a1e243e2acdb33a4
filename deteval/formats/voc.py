"""Pascal VOC: annotations (an XML file per image) and the devkit's results (a file per class)."""

from __future__ import annotations

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from deteval._utils.files import write_folder
from deteval.data import (
    Annotations,
    Categorical,
    Conventions,
    Detections,
    GroundTruth,
    Metadata,
    parse_ids,
)
from deteval.errors import InputError, short_repr
from deteval.formats.base import Format, Source, Writer
from deteval.formats.folders import checked_file_names, image_ids, label_file_stems
from deteval.formats.infer import FIELDS, is_normalised
from deteval.formats.options import SourceOptions
from deteval.formats.row_builder import RowBuilder, around_turned_box
from deteval.formats.text import read_text_labels, split_lines
from deteval.formats.text_files import DEVKIT_NAME, named_after_classes, read_text_rows, require
from deteval.formats.xml_files import only_root, parse_xml
from deteval.shapes.boxes import convert_boxes

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


def read_annotations(source: Source, options: SourceOptions) -> Annotations:
    builder = RowBuilder(source, options)
    for file, image in enumerate(image_ids(source.name, source.paths)):
        root = parse_xml(source.paths[file]) if len(source.paths) > 1 else source.load(only_root)
        builder.file = file
        if root.tag == "annotation" or root.find("object") is not None:
            _add_objects(builder, image, root)
    if not builder.images:
        raise InputError(
            f"{source.paths[file]} starts with the element {short_repr(root.tag)}. Expected Pascal "
            "VOC files (annotation) or one CVAT file (annotations).",
            "unknown-format",
        )
    return builder.build("Pascal VOC XML")


def _add_objects(builder: RowBuilder, image: str, root: Element) -> None:
    size = root.findtext("size/width"), root.findtext("size/height")
    builder.add_image(image, root.findtext("filename"), *size)
    # A person's head and hands are `part`s with boxes of their own, so only children count.
    for number, element in enumerate(root.findall("object") or root.findall("*/object"), 1):
        builder.number, box = number, element.find("bndbox")
        extra = {child.tag: child.text for child in element if not len(child)}
        for given in element.findall("attributes/attribute"):  # as CVAT writes them
            extra.setdefault((given.findtext("name") or "").lower(), given.findtext("value"))
        if extra.pop("deleted", None) == "1":
            continue
        corners: Sequence[object]
        if box is not None:
            corners = [box.findtext(tag) for tag in _CORNERS]
        elif (turned := element.find("robndbox")) is not None:  # roLabelImg's, in radians
            builder.n_outlines += 1
            tags = ("cx", "cy", "w", "h", "angle")
            corners = around_turned_box(*(builder.parse(turned.findtext(t), t) for t in tags))
        elif points := element.findall("polygon/pt"):  # LabelMe's own XML
            builder.n_outlines += 1
            corners = builder.bounding_box([(pt.findtext("x"), pt.findtext("y")) for pt in points])
        else:
            corners = [extra.pop(tag, None) for tag in _CORNERS]
        builder.add(image, element.findtext("name"), corners, extra)
        extra.pop("name", None)


def sniff_results(source: Source, options: SourceOptions) -> bool:
    if not options.is_detections or not (stems := source.load(read_text_rows).stems):
        return False
    if all((found := DEVKIT_NAME.fullmatch(stem)) and found[1] for stem in stems):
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
        write_folder(path, _result_files(rows, np.column_stack([rows.score, corners]).tolist()))


def _annotation_files(truth: GroundTruth, corners: list[list[float]]) -> dict[str, str]:
    roots = [Element("annotation") for _ in truth.images.ids]
    for root, name, size in zip(roots, truth.images.names, truth.images.sizes, strict=True):
        _add_children(root, filename=name)
        if not np.isnan(size).any():
            _add_children(SubElement(root, "size"), width=size[0], height=size[1], depth=3)
    for image, label, difficult, box in zip(
        truth.image, truth.label, truth.difficult, corners, strict=True
    ):
        element = SubElement(roots[image], "object")
        _add_children(element, name=truth.classes.names[label], difficult=int(difficult))
        _add_children(SubElement(element, "bndbox"), **dict(zip(_CORNERS, box, strict=True)))
    for root in roots:
        indent(root)
    stems = zip(label_file_stems(truth), roots, strict=True)
    return {f"{stem}.xml": tostring(root, "unicode") + "\n" for stem, root in stems}


def _add_children(parent: Element, **values: str | float) -> None:
    for tag, value in values.items():
        text = _NOT_IN_XML.sub(" ", value) if isinstance(value, str) else _shortest(value)
        SubElement(parent, tag).text = text


def _result_files(detections: Detections, numbers: list[list[float]]) -> dict[str, str]:
    # In quotes, a name such as "photo 1" is not taken for a name and a number.
    stems = [
        '"' + stem.replace('"', '""') + '"' if re.search(r'[\s,;|"#]', stem) else stem
        for stem in label_file_stems(detections)
    ]
    names = checked_file_names(detections.classes.names, "class")
    lines: list[list[str]] = [[] for _ in names]
    for image, label, row in zip(detections.image.tolist(), detections.label, numbers, strict=True):
        lines[label].append(f"{stems[image]} {' '.join(map(_shortest, row))}\n")
    return {f"comp4_det_test_{name}.txt": "".join(lines[at]) for at, name in enumerate(names)}


def _shortest(number: float) -> str:
    return repr(float(number)).removesuffix(".0")


_WRITER = Writer(write, holds=("sizes", "difficult"), coordinates="pixels")
ANNOTATIONS = Format(
    read_annotations,
    conventions=Conventions(one_file_per_image=True),
    aliases="vocxml pascal pascalvoc pascalvocxml xml imagenet",
    also_means=("cvat", "voc-results", "text"),
    is_fallback=True,
    writer=_WRITER,
)
RESULTS = Format(
    read_results,
    sniff_results,
    aliases="vocdevkit devkit vocdet vocresult voctxt",
    has_detections=lambda source: True,
    writer=_WRITER,
)
