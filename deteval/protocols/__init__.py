"""Protocols: the rules of each way to score, as data. Derive your own from any of them."""

from deteval.protocols._protocol import Protocol
from deteval.protocols._published import (
    COCO,
    DOTA,
    LVIS,
    LVIS_FIXED,
    OPENIMAGES,
    ULTRALYTICS,
    VOC07,
    VOC12,
)
from deteval.protocols._published import PROTOCOLS as PROTOCOLS
from deteval.protocols._published import resolve_protocol as resolve_protocol

__all__ = [
    "COCO",
    "DOTA",
    "LVIS",
    "LVIS_FIXED",
    "OPENIMAGES",
    "ULTRALYTICS",
    "VOC07",
    "VOC12",
    "Protocol",
]
