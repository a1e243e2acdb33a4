"""Saves and loads a result. The file holds its rows and rules, and loading matches them again."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

from deteval._api.result import DetectionResult
from deteval._data import Annotations, Detections, GroundTruth
from deteval._data.annotations import files_of
from deteval._data.attributes import Attributes
from deteval._data.stored_rows import (
    finding_from_state,
    finding_to_state,
    message_from_state,
    message_to_state,
    rows_from_state,
    rows_to_state,
)
from deteval._detection.benchmarks import summary_of
from deteval._detection.matching.matcher import match_joined
from deteval._detection.scores import summarise, without_scores
from deteval._detection.validation import validate
from deteval._io.formats.saved import read_state, reporting_damage, write_state
from deteval._utils.errors import Finding, InputError, Log, emit_warnings, short_repr, suggest
from deteval._utils.files import PathLike
from deteval._utils.outputs import SAVED_RESULT, guard
from deteval.protocols import Protocol


def save(result: DetectionResult, path: PathLike, overwrite: bool, attributes: bool = True) -> None:
    table, lost = result.matches, list[Finding]()
    guard(path, SAVED_RESULT, files_of(table.truth, table.detections), overwrite)
    state = {
        "protocol": result.protocol.to_state(),
        "truth": _state_of(table.truth, attributes, lost),
        "detections": _state_of(table.detections, attributes, lost),
        "warnings": list(map(finding_to_state, result.warnings)),
        "notes": list(map(message_to_state, result.notes)),
        "withheld": result._withheld and str(result._withheld),
        "keeps_cap": result._keeps_cap,
    }
    for finding in lost:
        if finding.refuses:
            advice = suggest(" Save before it changes, or pass {}.", attributes=False)
            raise InputError(finding.message + advice, finding.code)
    write_state(path, state)
    emit_warnings(lost)


def load(path: PathLike) -> DetectionResult:
    """Open a result that `DetectionResult.save` or ``deteval eval`` has saved.

    The file holds only JSON and arrays of numbers, so opening it runs none of its content.

    Parameters
    ----------
    path : path
        The file. The inputs that it was made from are not needed.

    Returns
    -------
    DetectionResult
        The result with all its matches, warnings and notes. The warnings are not issued again.

    Raises
    ------
    InputError
        If the file is no saved result, is damaged, or is in a newer format than this version reads.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"load takes the path of a saved result: got {short_repr(path)}.")
    state = read_state(path := os.fspath(path))
    with reporting_damage(path):
        protocol = Protocol.from_state(state["protocol"])
        truth = rows_from_state(GroundTruth, state["truth"])
        detections = rows_from_state(Detections, state["detections"])
        if truth.images.ids != detections.images.ids or truth.classes.ids != detections.classes.ids:
            raise ValueError("its objects and detections are on different images or classes")
        checked, checked_detections, _ = validate(truth, detections, protocol)
        # Whether detections are sized by their shapes depends on what their source held.
        detections = replace(checked_detections, sized_by_shape=detections.sized_by_shape)
        checked, detections = summary_of(protocol).prepare(checked, detections, Log([], []))
        result = replace(
            DetectionResult._of(summarise(match_joined(checked, detections, protocol))),
            warnings=tuple(map(finding_from_state, state["warnings"])),
            notes=tuple(map(message_from_state, state["notes"])),
            _keeps_cap=bool(state.get("keeps_cap")),
        )
    return without_scores(result, str(state["withheld"])) if state.get("withheld") else result


def saved_protocol(path: str) -> Protocol:
    state = read_state(path)
    with reporting_damage(path):
        return Protocol.from_state(state["protocol"])


def _state_of(rows: Annotations, attributes: bool, lost: list[Finding]) -> dict[str, Any]:
    """Attributes that are in memory are always kept, since a benchmark may score by them."""
    is_kept = attributes or not rows.attributes.needs_files
    columns = rows.attributes.readable(lost, tolerated=False) if is_kept else {}
    return rows_to_state(replace(rows, attributes=Attributes(columns.copy)))
