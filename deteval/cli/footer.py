"""The lines that close a command's text: what was scored, and how it was read."""

from __future__ import annotations

from collections.abc import Iterator

from deteval.cli.terminal import printable
from deteval.errors import pluralize
from deteval.result import DetectionResult


def footer_lines(result: DetectionResult) -> Iterator[str]:
    protocol = result.protocol
    yield (
        f"{printable(protocol.name)} protocol, {protocol.iou_type}: "
        f"{pluralize(result.n_images, 'image')}, "
        f"{pluralize(int(result.n_objects.sum()), 'object')} in "
        f"{pluralize(int((result.n_objects > 0).sum()), 'class', 'classes')}, "
        f"{pluralize(int(result.n_detections.sum()), 'detection')}"
    )
    yield from map(printable, result.notes)
