"""Tells what a source is, and hands it to its reader. Readers are imported on use."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from deteval._utils.arrays import as_floats
from deteval._utils.files import loading_pyarrow, reporting_os_errors
from deteval.data.annotations import Annotations, Detections, GroundTruth
from deteval.errors import InputError
from deteval.findings import Finding
from deteval.formats.options import Side
from deteval.formats.reading import Reading
from deteval.shapes.boxes import box_areas, convert_boxes

_HEAD_BYTES = 1 << 12
_PACKED = {
    b"PK\x03\x04": "a zip archive or a workbook. Unpack it, or save the sheet as CSV",
    b"\x1f\x8b": "compressed with gzip. Unpack it",
    b"\x80": "a pickle or other binary data. Save it as COCO JSON or CSV",
    b"\x93NUMPY": "a NumPy array. Save it as CSV, with named columns",
    b"\xff\xd8\xff": "an image. Give the labels",
    b"\x89PNG": "an image. Give the labels",
}
# The kind of file that each format is held in.
_KINDS = {
    "coco": "json", "ultralytics": "json", "labelme": "json", "voc": "xml", "cvat": "xml",
    "voc-results": "txt", "yolo": "txt", "yolo-segment": "txt", "yolo-pose": "txt", "text": "txt",
    "dota": "txt", "openimages": "csv", "csv": "csv", "parquet": "parquet",
}  # fmt: skip
# Names that people use for more than one kind of file.
_ALSO_KINDS = {
    "ultralytics": ("txt", "yaml"), "labelme": ("xml",), "voc": ("txt",), "yolo": ("json", "yaml"),
    "yolo-segment": ("yaml",), "yolo-pose": ("yaml",), "text": ("csv",),
}  # fmt: skip


def read_side(source: Any, side: Side) -> Reading:
    if isinstance(source, Annotations):
        if isinstance(source, Detections) != side.scored:
            raise InputError(f"{source!r} is on the wrong side. Give the ground truth first.")
        return Reading(_as_told(source, side), "")
    if hasattr(source, "__arrow_c_stream__"):
        _require_boxes_scored("A data frame", side)
        with loading_pyarrow():
            from deteval.formats.parquet import read_frame

        return read_frame(source, side)
    if isinstance(getattr(source, "dataset", None), Mapping):
        return _read_coco_object(source.dataset, side)
    if not isinstance(source, str | os.PathLike):
        return _read_coco(source, side, b"")._replace(how="")
    path = os.fspath(source)
    if not os.path.isdir(path):
        return _read_file(path, side)
    from deteval.formats.folders import label_files

    kinds = [_KINDS[side.format], *_ALSO_KINDS.get(side.format, ())] if side.format else []
    folder, kind, paths = label_files(path, side, [each for each in kinds if each != "yaml"])
    if len(paths) == 1 and kind != "txt":
        return _read_file(paths[0], side)
    reading = _read_files(folder, kind, paths, side)
    if paths:
        return reading
    message = f"{folder} holds no label files, so there are no detections. Check the path."
    return reading._replace(how="an empty folder", findings=(Finding("no-label-files", message),))


def _read_file(path: str, side: Side) -> Reading:
    head = b""
    if os.path.isfile(path) or not os.path.exists(path):  # a pipe can be read only once
        with reporting_os_errors("read", path), open(path, "rb") as file:
            head = file.read(_HEAD_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()
    kind = _kind(path, head)
    if side.format and kind not in _ALSO_KINDS.get(side.format, ()):
        kind = _KINDS[side.format]
    labelme = re.match(rb'\{.*"(shapes|imagePath|imageData)"\s*:', head, re.DOTALL)
    if kind == "json" and side.format != "labelme" and (side.format or not labelme):
        return _read_coco(path, side, head)
    return _read_files(path, kind, [path], side)


def _kind(path: str, head: bytes) -> str:
    for mark, what in _PACKED.items():
        if head.startswith(mark):
            raise InputError(f"{path} is {what}.", "unknown-format")
    extension = os.path.splitext(path)[1].lower()[1:]
    if head.startswith(b"PAR1") or extension == "parquet":
        return "parquet"
    if extension in ("yaml", "yml"):
        return "yaml"
    if extension in ("csv", "tsv"):
        return "csv"
    if head.startswith(b"<") or extension == "xml":
        return "xml"
    if head.startswith((b"[", b"{")) or "json" in extension or not (head or extension):
        return "json"
    from deteval.formats.csv import has_header

    return "txt" if extension == "txt" and not has_header(path, head) else "csv"


def _read_files(name: str, kind: str, paths: list[str], side: Side) -> Reading:
    if kind == "yaml":
        from deteval.formats.yolo.dataset import read_dataset

        return read_dataset(name, side)
    if kind == "txt":
        from deteval.formats.text import read_text_boxes

        return read_text_boxes(name, paths, side)
    _require_boxes_scored(name, side)
    if kind == "xml":
        from deteval.formats.voc import read_xml

        return read_xml(name, paths, side)
    if kind == "json":
        from deteval.formats.labelme import read_labelme

        return read_labelme(name, paths, side)
    if kind == "parquet":
        with loading_pyarrow():
            from deteval.formats.parquet import read_parquet

        return read_parquet(name, paths, side)
    from deteval.formats.csv import read_csv

    return read_csv(name, side)


def _require_boxes_scored(name: str, side: Side) -> None:
    if side.iou_type != "bbox":
        raise InputError(
            f"{name} is read for its boxes only, and cannot be scored as {side.iou_type}. "
            "Give COCO JSON, or pass --iou-type bbox."
        )


def _read_coco(source: Any, side: Side, head: bytes) -> Reading:
    from deteval.formats.coco.reader import read_detections, read_ground_truth
    from deteval.formats.coco.ultralytics import has_stems_for_ids

    read = read_detections if side.scored else read_ground_truth
    rows = _as_told(read(source, side.iou_type), side)
    how = "COCO JSON"
    said = side.format in ("ultralytics", "yolo")
    if side.scored and (said or (side.format != "coco" and has_stems_for_ids(source, head))):
        rows = replace(rows, origin=replace(rows.origin, format="ultralytics"))
        how = "Ultralytics JSON"
    told = filter(None, (side.box_format, side.coordinates))
    return Reading(rows, ", ".join([how, *told]))


def _read_coco_object(dataset: Mapping[str, Any], side: Side) -> Reading:
    """A `COCO` of pycocotools. `loadRes` adds boxes, so only its areas tell how it sized rows."""
    records = dataset.get("annotations")
    rows = _read_coco(records if side.scored and records is not None else dataset, side, b"").rows
    if isinstance(rows, Detections) and records and all("area" in each for each in records):
        rows = replace(rows, area=as_floats([each["area"] for each in records], "area"))
    return Reading(rows, "")


def _as_told(rows: Annotations, side: Side) -> Annotations:
    """Rows that were taken to be xywh in pixels, as the options say that they are."""
    if side.coordinates:
        rows = replace(rows, normalised=side.coordinates == "normalised")
    if side.box_format in (None, "xywh"):
        return rows
    boxes = convert_boxes(rows.boxes, str(side.box_format), "xywh")
    changes: dict[str, Any] = {"origin": replace(rows.origin, box_format=str(side.box_format))}
    if isinstance(rows, GroundTruth):
        derived = rows.area == box_areas(rows.boxes)
        changes["area"] = np.where(derived, box_areas(boxes), rows.area)
    return replace(rows, boxes=boxes, **changes)
