"""The registry of file formats. A format is imported on first use.

Code outside a format reads its `Format` and its conventions, and never tests its name.
"""

from __future__ import annotations

import re
from importlib import import_module
from typing import TYPE_CHECKING

from deteval._utils.files import extension_of
from deteval.errors import InputError, short_repr

if TYPE_CHECKING:
    from deteval.formats.base import Format

# For each format: where it is defined, and the kinds of source that it may be held in. A kind is
# a file extension, or "object" for data in memory. Formats are offered a source in this order.
FORMATS: dict[str, tuple[str, str]] = {
    "per-image": ("deteval.formats.in_memory:FORMAT", "object"),
    "result": ("deteval.formats.saved:FORMAT", "deteval"),
    "ultralytics": ("deteval.formats.coco.ultralytics:FORMAT", "json object"),
    "coco": ("deteval.formats.coco.reader:FORMAT", "json object"),
    "parquet": ("deteval.formats.parquet:FORMAT", "parquet object"),
    "cvat": ("deteval.formats.cvat.reader:FORMAT", "xml"),
    "voc": ("deteval.formats.voc:ANNOTATIONS", "xml"),
    "nuscenes": ("deteval.formats.nuscenes.reader:FORMAT", "json"),
    "labelme": ("deteval.formats.labelme:FORMAT", "json"),
    "label-studio": ("deteval.formats.label_studio.reader:FORMAT", "json"),
    "via": ("deteval.formats.via:FORMAT", "json"),
    "supervisely": ("deteval.formats.supervisely:FORMAT", "json"),
    "widerface": ("deteval.formats.widerface:TEXT", "txt"),
    "widerface-mat": ("deteval.formats.widerface:MATLAB", "mat"),
    "openimages": ("deteval.formats.openimages:FORMAT", "csv txt"),
    "kaggle": ("deteval.formats.kaggle:FORMAT", "csv txt"),
    "csv": ("deteval.formats.csv:FORMAT", "csv txt"),
    "qwen2.5-vl": ("deteval.formats.answers.qwen:VERSION_2_5", "json txt object"),
    "qwen3-vl": ("deteval.formats.answers.qwen:VERSION_3", "json txt object"),
    "gemini": ("deteval.formats.answers.gemini:FORMAT", "json txt object"),
    "paligemma": ("deteval.formats.answers.paligemma:FORMAT", "txt json object"),
    "florence-2": ("deteval.formats.answers.florence:FORMAT", "json txt object"),
    "deepseek-vl2": ("deteval.formats.answers.deepseek:FORMAT", "txt json object"),
    "moondream": ("deteval.formats.answers.moondream:FORMAT", "json object"),
    "createml": ("deteval.formats.createml:FORMAT", "json"),
    "crowdhuman": ("deteval.formats.crowdhuman:FORMAT", "json"),
    "bdd100k": ("deteval.formats.bdd100k:FORMAT", "json"),
    "darknet-json": ("deteval.formats.darknet:FORMAT", "json"),
    "huggingface": ("deteval.formats.huggingface:FORMAT", "json"),
    "roboflow": ("deteval.formats.roboflow:FORMAT", "json"),
    "ultralytics-results": ("deteval.formats.ultralytics_results:FORMAT", "json"),
    "records": ("deteval.formats.records:FORMAT", "json"),
    "qwen2-vl": ("deteval.formats.answers.qwen:VERSION_2", "txt json object"),
    "retinanet": ("deteval.formats.retinanet:FORMAT", "csv txt"),
    "kitti": ("deteval.formats.kitti:FORMAT", "txt"),
    "visdrone": ("deteval.formats.visdrone:FORMAT", "txt"),
    "mot": ("deteval.formats.mot:FORMAT", "txt csv"),
    "dota": ("deteval.formats.dota:FORMAT", "txt"),
    "voc-results": ("deteval.formats.voc:RESULTS", "txt"),
    "yolo": ("deteval.formats.yolo.labels:FORMAT", "txt yaml"),
    "yolo-segment": ("deteval.formats.yolo.labels:SEGMENTS", "txt yaml"),
    "yolo-pose": ("deteval.formats.yolo.labels:POSES", "txt yaml"),
    "text": ("deteval.formats.text:FORMAT", "txt"),
}
# What people commonly call a format, in lower case and without punctuation.
ALIASES = {
    "json": "coco",
    "cocojson": "coco",
    "lvis": "coco",
    "pascal": "voc",
    "pascalvoc": "voc",
    "xml": "voc",
    "darknet": "yolo",
    "yolov5": "yolo",
    "yolov8": "yolo",
    "yoloobb": "yolo-segment",
    "tsv": "csv",
    "txt": "text",
}
_SAME_KIND = {"yml": "yaml", "tsv": "csv", "jsonl": "json", "ndjson": "json", "odgt": "json"}


def kind_of(path: str) -> str:
    """The kind of file that a name's extension stands for."""
    extension = extension_of(path)
    return _SAME_KIND.get(extension, extension)


def get_format(name: str) -> Format:
    module, _, variable = FORMATS[name][0].partition(":")
    return getattr(import_module(module), variable)


def kinds_of(name: str) -> list[str]:
    return FORMATS[name][1].split()


def kinds_in_folders(name: str) -> list[str]:
    """The kinds of file that make a folder one of this format."""
    kinds = [kind for kind in kinds_of(name) if kind not in ("object", "yaml", "deteval")]
    return kinds[:1] if "csv" in kinds else kinds


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def format_named(given: object) -> str:
    """The format that a name or an alias stands for. Letter case and punctuation do not count."""
    key, names = _bare(str(given)), {_bare(name): name for name in FORMATS} | ALIASES
    if key in names:
        return names[key]
    from difflib import get_close_matches

    # A longer name that holds a format's, such as "cvat-xml", is nearer than its spelling shows.
    held = sorted((name for name in names if key.startswith(name)), key=len, reverse=True)
    nearest = held or get_close_matches(key, names, 1)
    advice = f"The nearest is {names[nearest[0]]}. " if nearest else ""
    raise InputError(
        f"Unknown format {short_repr(given)}. {advice}The formats are {', '.join(FORMATS)}.",
        "unknown-format",
    )
