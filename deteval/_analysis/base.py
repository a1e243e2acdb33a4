"""What the analyses of one result share: its notes, its warnings, and the last lines of text."""

from __future__ import annotations

from collections.abc import Iterator

from deteval._detection.scores import DetectionScores
from deteval._utils.errors import Finding
from deteval._utils.result import Result
from deteval._utils.text import pluralize, printable


class Analysis(Result):
    """An analysis of one result. It shows the result's notes, and its warnings before its own."""

    result: DetectionScores

    @property
    def notes(self) -> tuple[str, ...]:
        """How the input was read."""
        return self.result.notes

    def _all_warnings(self) -> tuple[Finding, ...]:
        return (*self.result.warnings, *self.warnings)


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
