"""The way into the checks of shapes, which plain boxes never load."""

from __future__ import annotations

from deteval.data.columns import Detections, GroundTruth
from deteval.errors import Finding
from deteval.protocols import Protocol


def prepare_geometry(
    truth: GroundTruth, detections: Detections, protocol: Protocol
) -> tuple[GroundTruth, Detections, list[Finding]]:
    """Joined sides, ready for the protocol's overlap, and a finding for each repair."""
    if protocol.iou_type == "bbox" and truth.shapes is None and detections.shapes is None:
        return truth, detections, []
    from deteval.checks.shapes import prepare_shapes

    return prepare_shapes(truth, detections, protocol)
