"""Saves and loads a result. The file holds its rows and rules, and loading matches them again."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from deteval._data import Annotations, Detections, GroundTruth, Id, Images
from deteval._data.annotations import files_of
from deteval._data.attributes import Attributes
from deteval._data.stored_rows import (
    finding_from_state,
    finding_to_state,
    message_from_state,
    message_to_state,
    rows_to_state,
)
from deteval._detection.pipeline import ScoringOptions, run_pipeline
from deteval._detection.scores import DetectionScores, without_scores
from deteval._io.formats.saved import (
    has_filtered_rows,
    read_state,
    reporting_damage,
    saved_rows,
    write_state,
)
from deteval._utils.errors import Finding, InputError, emit_warnings, suggest
from deteval._utils.files import PathLike
from deteval._utils.outputs import SAVED_RESULT, guard
from deteval.protocols import Protocol


def save(result: DetectionScores, path: PathLike, overwrite: bool, attributes: bool = True) -> None:
    table, lost, unfiltered = result.matches, list[Finding](), result._unfiltered
    guard(path, SAVED_RESULT, files_of(table.truth, table.detections), overwrite)
    scored = table.truth, table.detections
    truth, detections = (
        # A benchmark reads the attributes that it scores by, and those are always kept.
        _state_of(rows, table.truth.images, attributes or not used.attributes.needs_files, lost)
        for rows, used in zip(unfiltered[:2] if unfiltered else scored, scored, strict=True)
    )
    state = {
        "protocol": result.protocol.to_state(),
        "truth": truth,
        "detections": detections,
        "unfiltered": unfiltered is not None,
        "classes": unfiltered and unfiltered.classes,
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


def load_scores(path: str) -> DetectionScores:
    """Open a saved result, and run its rows through the pipeline again."""
    state = read_state(path)
    with reporting_damage(path):
        protocol = Protocol.from_state(state["protocol"])
        truth, detections = saved_rows(state, GroundTruth), saved_rows(state, Detections)
        if truth.images.ids != detections.images.ids or truth.classes.ids != detections.classes.ids:
            raise ValueError("its objects and detections are on different images or classes")
        options = ScoringOptions.parse(protocol, classes=state.get("classes"))
        run = run_pipeline(truth, detections, options, keep_unknown_classes=True)
        result = replace(
            run.scores(),
            _unfiltered=None if has_filtered_rows(state) else run.unfiltered,
            warnings=tuple(map(finding_from_state, state["warnings"])),
            notes=tuple(map(message_from_state, state["notes"])),
            _keeps_cap=bool(state.get("keeps_cap")),
        )
    return without_scores(result, str(state["withheld"])) if state.get("withheld") else result


def saved_choices(path: str) -> tuple[Protocol, list[Id] | None]:
    """Return a saved result's protocol and, if it holds more classes, those that were scored."""
    state = read_state(path)
    with reporting_damage(path):
        return Protocol.from_state(state["protocol"]), state.get("classes")


def _state_of(
    rows: Annotations, images: Images, attributes: bool, lost: list[Finding]
) -> dict[str, Any]:
    """Return the state of the rows that lie on these images, with or without their attributes."""
    columns = rows.attributes.readable(lost, tolerated=False) if attributes else {}
    rows = replace(rows, attributes=Attributes(columns.copy))
    return rows_to_state(rows if rows.images is images else rows.reindex(images, rows.classes))
