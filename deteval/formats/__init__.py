"""The registry of file formats. A format is imported on first use.

Code outside a format reads its :class:`Format` and its conventions, and never tests its name.
"""

from __future__ import annotations

import re
from importlib import import_module
from typing import TYPE_CHECKING

from deteval.errors import InputError, short_repr

if TYPE_CHECKING:
    from deteval.formats.base import Format

# For each format: where it is defined, and the kinds of source that it may be held in. A kind is
# a file extension, or "object" for data in memory. Formats are offered a source in this order.
FORMATS: dict[str, tuple[str, str]] = {
    "ultralytics": ("deteval.formats.coco.ultralytics:FORMAT", "json object"),
    "coco": ("deteval.formats.coco.reader:FORMAT", "json object"),
    "labelme": ("deteval.formats.labelme:FORMAT", "json"),
    "cvat": ("deteval.formats.cvat:FORMAT", "xml"),
    "voc": ("deteval.formats.voc:ANNOTATIONS", "xml"),
    "openimages": ("deteval.formats.openimages:FORMAT", "csv txt"),
    "csv": ("deteval.formats.csv:FORMAT", "csv txt"),
    "parquet": ("deteval.formats.parquet:FORMAT", "parquet object"),
    "dota": ("deteval.formats.dota:FORMAT", "txt"),
    "voc-results": ("deteval.formats.voc:RESULTS", "txt"),
    "yolo": ("deteval.formats.yolo.labels:FORMAT", "txt yaml"),
    "yolo-segment": ("deteval.formats.yolo.labels:SEGMENTS", "txt yaml"),
    "yolo-pose": ("deteval.formats.yolo.labels:POSES", "txt yaml"),
    "text": ("deteval.formats.text:FORMAT", "txt"),
}


def get_format(name: str) -> Format:
    module, _, variable = FORMATS[name][0].partition(":")
    return getattr(import_module(module), variable)


def kinds_of(name: str) -> list[str]:
    return FORMATS[name][1].split()


def format_named(given: object) -> str:
    """The format that a name or an alias stands for. Letter case and punctuation do not count."""
    key = re.sub(r"[\W_]", "", str(given).lower())
    found = [name for name in FORMATS if key == name.replace("-", "")]
    found = found or [name for name in FORMATS if key in get_format(name).aliases.split()]
    if not found:
        message = f"Unknown format {short_repr(given)}: use {', '.join(FORMATS)}."
        raise InputError(message, "unknown-format")
    return found[0]
