"""The flags that all commands which read detections share."""

from __future__ import annotations

import argparse
from typing import Any

from deteval.protocols import IOU_TYPES, PROTOCOLS


def add_scoring_options(parser: argparse.ArgumentParser) -> None:
    rules = parser.add_argument_group("rules")
    rules.add_argument("--protocol", choices=PROTOCOLS, type=str.lower, default="coco",
                       help="default: coco")  # fmt: skip
    rules.add_argument("--iou-type", choices=IOU_TYPES, help="the geometry that is compared")
    rules.add_argument("--iou", type=float, nargs="+", metavar="T", help="IoU thresholds")
    rules.add_argument(
        "--max-dets", type=int, nargs="+", metavar="N",
        help="caps on detections; the largest gives the headline",
    )  # fmt: skip
    rules.add_argument(
        "--area-range", nargs=3, action="append", metavar=("NAME", "LOW", "HIGH"),
        help="a size range in square pixels, in place of the protocol's; may be repeated",
    )  # fmt: skip
    running = parser.add_argument_group("running")
    running.add_argument("--strict", action="store_true", help="treat warnings as errors")
    running.add_argument(
        "--drop-invalid", action="store_true", help="leave out and count rows that cannot be scored"
    )
    running.add_argument("--threads", type=int, metavar="N", help="default: one a core")


def scoring_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """The shared flags, as keywords of :func:`deteval.evaluate`."""
    names = ("protocol", "iou_type", "iou", "max_dets", "strict", "drop_invalid", "threads")
    keywords = {name: getattr(arguments, name) for name in names}
    if arguments.area_range:
        keywords["area_ranges"] = {name: bounds for name, *bounds in arguments.area_range}
    return keywords
