"""The lines that end the text of a result and of its analyses."""

from __future__ import annotations

from collections.abc import Iterator

from deteval._detection.scores import DetectionScores
from deteval._utils.text import pluralize, printable


def footer_lines(result: DetectionScores) -> Iterator[str]:
    """Say what was scored, and how it was read."""
    protocol = result.protocol
    yield (
        f"{printable(protocol.name)} protocol, {protocol.iou_type}: "
        f"{pluralize(result.n_images, 'image')}, "
        f"{pluralize(int(result.n_objects.sum()), 'object')} in "
        f"{pluralize(int((result.n_objects > 0).sum()), 'class', 'classes')}, "
        f"{pluralize(int(result.n_detections.sum()), 'detection')}"
    )
    yield from map(printable, result.notes)
