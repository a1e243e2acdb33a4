"""Finds the rows that cannot be scored, before matching. It refuses them, or leaves them out."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from deteval._data import Detections, GroundTruth
from deteval._data.invalid_rows import InvalidRows, InvalidRowsError
from deteval._detection.validation.repeated_images import without_repeated_images
from deteval._detection.validation.rows import (
    find_invalid_rows,
    refuse_invalid_rows,
    require_classes,
    valid_rows,
    without_invalid_rows,
)
from deteval._utils import parallel
from deteval._utils.errors import Finding
from deteval._utils.missing import MISSING
from deteval.protocols import Protocol


def validate(
    truth: GroundTruth,
    detections: Detections,
    protocol: Protocol,
    drop_invalid: bool = False,
    left_out: list[InvalidRows] | None = None,
) -> tuple[GroundTruth, Detections, list[Finding]]:
    """Make aligned inputs ready for matching, with a finding for each repair.

    The first kind of invalid row raises an error. With `drop_invalid`, every kind is left out and
    counted instead, and is added to `left_out`.
    """
    left_out = [] if left_out is None else left_out
    truth, findings = apply_zero_area(truth, protocol), list[Finding]()
    protocol.geometry.require_pixels(truth, protocol)
    if not protocol.class_agnostic:
        require_classes(truth, detections)
    while True:  # once more for each kind of invalid shape
        try:
            truth, detections, repairs = _prepare_shapes(truth, detections, protocol)
            break
        except InvalidRowsError as error:
            if not drop_invalid:
                raise error.invalid.to_error() from None
            findings.append(error.invalid.to_finding())
            left_out.append(error.invalid)
            truth = valid_rows(truth, [error.invalid])
            detections = valid_rows(detections, [error.invalid])
    if invalid := list(find_invalid_rows(truth, detections)):
        refuse_invalid_rows(invalid, drop_invalid)
        truth, detections = without_invalid_rows(truth, detections, invalid)
        left_out += invalid
    if drop_invalid:  # otherwise the checks find them after matching, which costs less
        detections, copies = without_repeated_images(detections)
        findings += copies
    return truth, detections, [*findings, *repairs, *(kind.to_finding() for kind in invalid)]


def apply_zero_area(truth: GroundTruth, protocol: Protocol) -> GroundTruth:
    """If the protocol says so, take a stated area of 0 for no area at all."""
    if protocol.zero_area == "keep":
        return truth
    return replace(truth, stated_area=np.where(truth.stated_area == 0, MISSING, truth.stated_area))


def _prepare_shapes(
    truth: GroundTruth, detections: Detections, protocol: Protocol
) -> tuple[GroundTruth, Detections, list[Finding]]:
    geometry = protocol.geometry
    (truth, truth_repairs), (detections, repairs) = parallel.run_both(
        partial(geometry.prepare, truth, protocol), partial(geometry.prepare, detections, protocol)
    )
    return geometry.check_pair(truth, detections, protocol), detections, truth_repairs + repairs
