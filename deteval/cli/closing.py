"""The lines that close a command's text: what was scored, and how it was read."""

from __future__ import annotations

from collections.abc import Iterator

from deteval.cli.terminal import plain
from deteval.errors import counted
from deteval.result import DetectionResult


def closing_lines(result: DetectionResult) -> Iterator[str]:
    protocol = result.protocol
    yield (
        f"{plain(protocol.name)} protocol, {protocol.iou_type}: "
        f"{counted(result.n_images, 'image')}, {counted(int(result.n_objects.sum()), 'object')} "
        f"in {counted(int((result.n_objects > 0).sum()), 'class', 'classes')}, "
        f"{counted(int(result.n_detections.sum()), 'detection')}"
    )
    yield from map(plain, result.notes)
