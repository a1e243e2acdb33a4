"""From joined columns to a result: check, match, score."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from deteval._utils import parallel
from deteval.curves.classes import score_classes
from deteval.data.annotations import Detections, GroundTruth
from deteval.data.tables import Classes
from deteval.diagnostics.box_format import check_reading
from deteval.diagnostics.detections import check_detections, cut_off_notes
from deteval.diagnostics.ground_truth import check_annotations, protocol_notes, reference_notes
from deteval.findings import Finding
from deteval.matching.matcher import match_joined
from deteval.matching.selection import labels_of
from deteval.matching.table import MatchTable
from deteval.protocols import Protocol
from deteval.result import DetectionResult
from deteval.validation.rows import check_has_objects, leave_out_unknown_classes, validate


def evaluate_joined(
    truth: GroundTruth, detections: Detections, protocol: Protocol, drop_invalid: bool = False
) -> DetectionResult:
    """Check and score two sides that are on the same tables. Findings are not announced."""
    truth, detections, findings = validate(truth, detections, protocol, drop_invalid)
    objects, found, unknown = leave_out_unknown_classes(truth, detections, protocol)
    findings += check_has_objects(truth)
    table = match_joined(objects, found, protocol)

    def review() -> tuple[Finding, ...]:
        return (
            *check_reading(table, truth, detections),  # first: it may explain the others
            *findings,
            *unknown,
            *check_annotations(table),
            *check_detections(table, detections),
        )

    warnings, result = parallel.run_both(review, lambda: summarise(table))
    notes = *protocol_notes(objects, protocol), *reference_notes(table), *cut_off_notes(table)
    return replace(result, warnings=warnings, notes=notes)


def summarise(table: MatchTable, findings: Sequence[Finding] = ()) -> DetectionResult:
    protocol, truth = table.protocol, table.truth
    classes = Classes.of(["all"]) if protocol.class_agnostic else truth.classes
    return DetectionResult(
        protocol=protocol,
        classes=classes,
        n_images=len(truth.images),
        n_objects=np.bincount(labels_of(truth, protocol)[table.counted[0]], minlength=len(classes)),
        n_detections=np.bincount(labels_of(table.detections, protocol), minlength=len(classes)),
        warnings=tuple(findings),
        _scores=score_classes(table.outcomes, protocol),
        _matches=table,
        _normalised=truth.normalised,
    )
