"""Checks that run after matching. They only warn, and never change a score."""

from __future__ import annotations

from collections.abc import Sequence

from deteval.data import Detections, GroundTruth
from deteval.diagnostics.box_format import check_reading
from deteval.diagnostics.detections import check_detections, cut_off_notes
from deteval.diagnostics.ground_truth import check_ground_truth, protocol_notes
from deteval.errors import Finding
from deteval.matching.table import MatchTable


def review(
    table: MatchTable, truth: GroundTruth, detections: Detections, earlier: Sequence[Finding] = ()
) -> tuple[list[Finding], list[str]]:
    """The warnings, including the `earlier` ones, and the notes.

    `truth` and `detections` still hold the rows of unlisted classes, which `table` lacks.
    """
    findings = check_reading(table, truth, detections)  # first, since it may explain the others
    findings += [*earlier, *check_ground_truth(table), *check_detections(table, detections)]
    return findings, [*protocol_notes(table), *cut_off_notes(table)]
