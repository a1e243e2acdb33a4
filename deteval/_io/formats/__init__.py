"""The registry of file formats. A format is imported on first use.

Code outside a format reads its `Format` and its conventions, and never tests its name.
"""

from __future__ import annotations

import re

from deteval._utils.errors import InputError, short_repr
from deteval._utils.files import extension_of

# For each format: where it is defined, and the kinds of source that it may be held in. A kind is
# a file extension, or "object" for data in memory. Formats are offered a source in this order.
FORMATS: dict[str, tuple[str, str]] = {
    "per-image": ("in_memory:FORMAT", "object"),
    "result": ("saved:FORMAT", "deteval"),
    "megadetector": ("megadetector:FORMAT", "json"),
    "ultralytics": ("coco.reader:ULTRALYTICS", "json object"),
    "coco": ("coco.reader:FORMAT", "json object"),
    "parquet": ("parquet:FORMAT", "parquet object"),
    "cvat": ("cvat:FORMAT", "xml"),
    "voc": ("voc:ANNOTATIONS", "xml"),
    "nuscenes": ("nuscenes:FORMAT", "json"),
    "labelme": ("labelme:FORMAT", "json"),
    "label-studio": ("label_studio:FORMAT", "json"),
    "via": ("via:FORMAT", "json"),
    "supervisely": ("supervisely:FORMAT", "json"),
    "mmdetection": ("mmdetection:FORMAT", "json"),
    "darknet-log": ("darknet_log:FORMAT", "txt csv"),
    "widerface": ("widerface:TEXT", "txt"),
    "widerface-mat": ("widerface:MATLAB", "mat"),
    "openimages": ("openimages:FORMAT", "csv txt"),
    "kaggle": ("kaggle:FORMAT", "csv txt"),
    "csv": ("csv:FORMAT", "csv txt"),
    "qwen2.5-vl": ("vlm:QWEN2_5", "json txt object"),
    "qwen3-vl": ("vlm:QWEN3", "json txt object"),
    "gemini": ("vlm:GEMINI", "json txt object"),
    "paligemma": ("vlm:PALIGEMMA", "txt json object"),
    "florence-2": ("vlm:FLORENCE", "json txt object"),
    "deepseek-vl2": ("vlm:DEEPSEEK", "txt json object"),
    "moondream": ("vlm:MOONDREAM", "json object"),
    "createml": ("createml:FORMAT", "json"),
    "crowdhuman": ("crowdhuman:FORMAT", "json"),
    "bdd100k": ("bdd100k:FORMAT", "json"),
    "darknet-json": ("darknet:FORMAT", "json"),
    "huggingface": ("huggingface:FORMAT", "json"),
    "roboflow": ("roboflow:FORMAT", "json"),
    "ultralytics-results": ("ultralytics_results:FORMAT", "json"),
    "records": ("records:FORMAT", "json"),
    "qwen2-vl": ("vlm:QWEN2", "txt json object"),
    "retinanet": ("retinanet:FORMAT", "csv txt"),
    "kitti": ("kitti:FORMAT", "txt"),
    "visdrone": ("visdrone:FORMAT", "txt"),
    "mot": ("mot:FORMAT", "txt csv"),
    "dota": ("dota:FORMAT", "txt"),
    "voc-results": ("voc:RESULTS", "txt"),
    "text-table": ("text_table:FORMAT", "txt csv"),
    "yolo": ("yolo.labels:FORMAT", "txt yaml"),
    "yolo-segment": ("yolo.labels:SEGMENTS", "txt yaml"),
    "yolo-pose": ("yolo.labels:POSES", "txt yaml"),
    "text": ("text:FORMAT", "txt"),
}
# A format that looks like COCO must be asked first. So that COCO files do not pay for importing it,
# it is asked only about a file that starts with one of these marks.
HEAD_MARKS = {"megadetector": (b'"detections"', b'"detection_categories"', b'"failure"')}
# What people commonly call a format, in lower case and without punctuation.
ALIASES = {
    "json": "coco",
    "cocojson": "coco",
    "lvis": "coco",
    "pascal": "voc",
    "pascalvoc": "voc",
    "xml": "voc",
    "darknet": "yolo",
    "mmdet": "mmdetection",
    "yolov5": "yolo",
    "yolov8": "yolo",
    "yoloobb": "yolo-segment",
    "motchallenge": "mot",
    "mot15": "mot",
    "mot16": "mot",
    "mot17": "mot",
    "mot20": "mot",
    "mottxt": "mot",
    "tsv": "csv",
    "txt": "text",
}
_SAME_KIND = {"yml": "yaml", "tsv": "csv", "jsonl": "json", "ndjson": "json", "odgt": "json"}


def kind_of(path: str) -> str:
    """Return the kind of file that a name's extension stands for."""
    extension = extension_of(path)
    return _SAME_KIND.get(extension, extension)


def kinds_of(name: str) -> list[str]:
    return FORMATS[name][1].split()


def kinds_in_folders(name: str) -> list[str]:
    """List the kinds of file by which a folder is recognised as this format."""
    kinds = [kind for kind in kinds_of(name) if kind not in ("object", "yaml", "deteval")]
    return kinds[:1] if "csv" in kinds else kinds


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def format_named(spelling: object) -> str:
    """Look up a format by its name or an alias, ignoring case and punctuation."""
    key, names = _bare(str(spelling)), {_bare(name): name for name in FORMATS} | ALIASES
    if key in names:
        return names[key]
    from difflib import get_close_matches

    # A longer name that holds a format's, such as "cvat-xml", is nearer than its spelling shows.
    held = sorted((name for name in names if key.startswith(name)), key=len, reverse=True)
    nearest = held or get_close_matches(key, names, 1)
    advice = f"The nearest is {names[nearest[0]]}. " if nearest else ""
    raise InputError(
        f"Unknown format {short_repr(spelling)}. {advice}The formats are {', '.join(FORMATS)}.",
        "unknown-format",
    )
