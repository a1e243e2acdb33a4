"""Checks that run after matching. They only warn, and never change a score."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from deteval.data import Detections, GroundTruth
from deteval.diagnostics.box_format import check_numbers
from deteval.diagnostics.detections import check_detections, cut_off_notes, fits_poorly
from deteval.diagnostics.ground_truth import check_ground_truth, protocol_notes
from deteval.diagnostics.image_ids import try_file_names
from deteval.diagnostics.repeats import check_copied_labels, check_repeated_objects
from deteval.diagnostics.search import search_readings
from deteval.diagnostics.trial import Trial
from deteval.errors import Finding, Log
from deteval.matching.table import MatchTable


def review(
    table: MatchTable, truth: GroundTruth, detections: Detections, earlier: Sequence[Finding] = ()
) -> tuple[list[Finding], list[str]]:
    """The warnings, including the `earlier` ones, and the notes.

    `truth` and `detections` still hold the rows of unlisted classes, which `table` lacks.
    """
    with np.errstate(all="ignore"):  # finite boxes can be absurdly large, or empty
        misread = _check_reading(table, truth, detections)  # first: it may explain the others
    log = Log([*protocol_notes(table), *cut_off_notes(table)], [*misread, *earlier])
    check_repeated_objects(truth, table.protocol, log)
    check_copied_labels(table, log)
    return [
        *log.findings,
        *check_ground_truth(table),
        *check_detections(table, detections),
    ], log.notes


def _check_reading(table: MatchTable, truth: GroundTruth, detections: Detections) -> list[Finding]:
    if not (len(truth) and len(detections) and table.protocol.geometry.lies_in_image):
        return []
    signs, trial = check_numbers(table, truth, detections), Trial.of(truth, detections)
    if not len(trial):
        return signs
    if by_name := try_file_names(trial):
        return signs + by_name
    found = search_readings(trial, table.protocol, fits_poorly=fits_poorly(table))
    if signs:  # these say why little matches
        found = [finding for finding in found if finding.code != "few-matches"]
    # What the search finds says the same as a sign, and what the score would be.
    explained = any(finding.code.endswith(("-boxes", "-format")) for finding in found)
    return found if explained else found + signs
