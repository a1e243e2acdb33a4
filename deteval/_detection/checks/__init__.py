"""Checks that run after matching. They refuse or warn, and never change a score.

`search` looks for a misread input, among the `hypotheses`, the `transforms` and the `class_ids`.
Each other module checks for one kind of mistake.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from deteval._data import Detections, GroundTruth
from deteval._detection.benchmarks import metric_set_of
from deteval._detection.checks.box_format import (
    check_both_corners,
    check_numbers,
    check_some_fractions,
)
from deteval._detection.checks.detections import (
    check_detections,
    fits_poorly,
    score_threshold_notes,
)
from deteval._detection.checks.ground_truth import check_ground_truth, protocol_notes
from deteval._detection.checks.image_ids import check_early_frames, check_file_numbers
from deteval._detection.checks.renamed_classes import check_renamed_classes
from deteval._detection.checks.repeats import check_copied_labels, check_repeated_objects
from deteval._detection.checks.search import check_few_matches, check_mixed_layouts, search_mistakes
from deteval._detection.matching.table import MatchTable
from deteval._io.box_sample import BoxSample
from deteval._utils.arrays import BoolArray
from deteval._utils.errors import Finding, Log

_ABOUT_CLASSES = ("class-mapping", "class-offset")


def review(
    table: MatchTable, truth: GroundTruth, detections: Detections, earlier: Sequence[Finding] = ()
) -> tuple[list[Finding], list[str]]:
    """Return the warnings, including the `earlier` ones, and the notes.

    `truth` and `detections` still hold the rows of unlisted classes, which `table` lacks.
    """
    with np.errstate(all="ignore"):  # finite boxes can be absurdly large, or empty
        misread = search_with_scored_classes(  # first: it may explain the others
            lambda objects: _check_reading(table, objects, detections),
            truth,
            lambda: ~_are_neighbours(truth, table),
        )
    about_classes = () if table.protocol.class_agnostic else detections.metadata.class_findings
    log = Log(
        [*protocol_notes(table), *score_threshold_notes(table)],
        [*misread, *about_classes, *earlier],
    )
    check_repeated_objects(truth, table.protocol, log)
    check_copied_labels(table, log)
    return [
        *log.findings,
        *check_ground_truth(table),
        *check_detections(table, detections),
    ], log.notes


def search_with_scored_classes(
    search: Callable[[GroundTruth], list[Finding]],
    truth: GroundTruth,
    flag_scored: Callable[[], BoolArray],
) -> list[Finding]:
    """Run a search for misread input, in which only scored objects can show a wrong class.

    Every object shows where boxes belong. But a benchmark expects some detections on objects of
    another class, as KITTI does a car on a van.
    """
    findings = search(truth)
    others = [finding for finding in findings if finding.code not in _ABOUT_CLASSES]
    if len(others) == len(findings) or (is_scored := flag_scored()).all():
        return findings
    again = search(truth.take(is_scored)) if is_scored.any() else []
    return [*(finding for finding in again if finding.code in _ABOUT_CLASSES), *others]


def _are_neighbours(truth: GroundTruth, table: MatchTable) -> BoolArray:
    """Flag the objects on which the benchmark ignores detections of another class."""
    neighbours = [name.lower() for name in metric_set_of(table.protocol).neighbours]
    return np.isin([name.lower() for name in truth.classes.names], neighbours)[truth.label]


def _check_reading(table: MatchTable, truth: GroundTruth, detections: Detections) -> list[Finding]:
    """Look for a misread input. The first check that explains the fit ends the search."""
    protocol = table.protocol
    if not (len(truth) and len(detections) and protocol.geometry.lies_in_image):
        return []
    if both := check_both_corners(truth, detections):
        return both
    sample = BoxSample.of(truth, detections)
    signs = check_numbers(table, sample)
    if not len(sample):
        return signs
    if protocol.geometry.shape_type is None:
        mixed = check_some_fractions(detections) or check_mixed_layouts(sample)
        if any(finding.refuses for finding in mixed):
            return mixed
        signs += mixed
    if by_name := check_file_numbers(truth, detections):
        return signs + by_name
    renamed = [] if protocol.class_agnostic else check_renamed_classes(truth, detections)
    if any(finding.refuses for finding in renamed):
        return renamed + signs
    findings, moves_boxes = search_mistakes(sample, protocol, fits_poorly=fits_poorly(table))
    if not any(finding.refuses for finding in findings) and (early := check_early_frames(sample)):
        return early
    if moves_boxes:  # these say the same as the signs, and also what the score would be
        return findings
    return [*findings, *renamed, *signs] or list(check_few_matches(sample))
