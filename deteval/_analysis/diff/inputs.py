"""Reads and joins two sets of boxes, each of which may be labels or a model's output.

The join and the matcher know only ground truth and detections. Each input is read as what it is,
and then A takes the place of the ground truth, and B that of the detections.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, cast

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth
from deteval._data.regions import region_flags
from deteval._io.files.identify import holds_detections, open_source
from deteval._io.inference import (
    Aligned,
    Candidate,
    Candidates,
    hold_pipes,
    load_pair,
    read_candidates,
)
from deteval._io.join.side_files import complete_truth
from deteval._io.options import OPTIONS, ReadOptions, Role, SourceOptions
from deteval._io.parsers.layouts import has_real_scores
from deteval._utils import parallel
from deteval._utils.arrays import FloatArray, is_missing
from deteval._utils.choices import IouType
from deteval._utils.errors import Finding, Hint, InputError, Log, Message
from deteval._utils.missing import MISSING
from deteval._utils.text import pluralize
from deteval.protocols._stated import has_shapes_for, held_geometry

_NOT_A_MODEL = ("not-detections", "missing-score")  # errors of labels that are read as detections
_ABOUT_AP = ("no-scores", "missing-results")  # findings that concern only a score against labels
_TITLES = {"Ground truth: ": "A: ", "Detections: ": "B: "}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ScoredTruth(GroundTruth):
    """The boxes of A. Their scores are a column, so that they follow the rows through the join."""

    score: FloatArray


def load_sides(
    a: Any, b: Any, iou_type: IouType | None, options: ReadOptions, drop_invalid: bool
) -> tuple[Aligned, IouType]:
    """Return both inputs on the same tables, and the geometry to compare.

    By default that is boxes, unless the inputs have only shapes.
    """
    a, b = (list(side) if isinstance(side, Iterator) else side for side in hold_pipes(a, b))
    aligned = _load(a, b, iou_type or "bbox", options, drop_invalid)
    held = None if iou_type else held_geometry(*aligned[:2])
    if held is not None and has_shapes_for(aligned[0], held):
        return _load(a, b, held, options, drop_invalid), held
    return aligned, iou_type or "bbox"


def _load(a: Any, b: Any, iou_type: str, options: ReadOptions, drop_invalid: bool) -> Aligned:
    for_a, for_b = (
        SourceOptions.of(role, iou_type, options, drop_invalid) for role in ("gt", "dt")
    )
    reading = parallel.start(partial(_read_side, a, for_a, options), with_progress=True)
    for_b = for_b._replace(truth=lambda: reading.result().any_rows())
    sides = parallel.run_beside(reading, partial(_read_side, b, for_b, options))
    if [side.any_rows().metadata.has_scores for side in sides] == [True, False]:
        options = replace(options, split=None)  # it is one of B's, and has been chosen already
    first, second, log = load_pair(*sides, iou_type, options, drop_invalid)
    # Either input may have images and classes that the other does not list.
    tables = replace(first.images, declared=None), replace(first.classes, declared=None)
    notes = [_retitled(note) for note in log.notes if not note.startswith("Only the detections")]
    findings = [finding for finding in log.findings if finding.code not in _ABOUT_AP]
    return first.reindex(*tables), second.reindex(*tables), Log(notes, findings)


def _retitled(note: str) -> str:
    for title, letter in _TITLES.items():
        if note.startswith(title):
            return letter + note.removeprefix(title)
    return note


def _read_side(data: Any, stated: SourceOptions, options: ReadOptions) -> Candidates:
    """Read one input in each layout that it may have, as rows for the place of `stated.role`."""
    role = stated.role
    try:
        read = read_either(data, stated)
        is_open = any("dt_score_position" in dict(layout.options) for layout in read.layouts)
        if is_open and options.dt_score_position:  # A has no option of its own for this
            read = read_either(data, stated._replace(score_position=options.dt_score_position))
    except InputError as error:
        raise _error_for(role, error) from error

    def placed(rows: Annotations) -> Annotations:
        rows = _with_advice_for(role, _without_regions(rows))
        if not rows.metadata.description:  # data in memory, which has no name
            rows = replace(rows, origin=replace(rows.origin, name="A" if role == "gt" else "B"))
        return _as_truth(rows, options) if role == "gt" else _as_detections(rows, options)

    layouts = [
        Candidate(tuple(_hint_for(role, hint) for hint in hints), placed(rows))
        for hints, rows in read.layouts
    ]
    if isinstance(read.default, InputError):
        return Candidates(_error_for(role, read.default), layouts)
    return Candidates(placed(read.default) if read.is_open else layouts[0].rows, layouts)


def read_either(data: Any, stated: SourceOptions) -> Candidates:
    """Read a source as detections if it has scores, and otherwise as labels."""
    as_labels, as_detections = stated._replace(role="gt"), stated._replace(role="dt")
    if isinstance(data, Annotations):
        return read_candidates(data, as_detections if isinstance(data, Detections) else as_labels)
    source = open_source(data, stated)
    is_scored = holds_detections(source, as_detections)
    if is_scored is None:
        try:
            read = read_candidates(source, as_detections)
            if has_real_scores(read.any_rows().score):
                return read
        except InputError as error:
            if error.code not in _NOT_A_MODEL:
                raise
    return read_candidates(source, as_detections if is_scored else as_labels)


def _without_regions(rows: Annotations) -> Annotations:
    """Leave out the regions that labels mark as not annotated, which are no objects."""
    if not isinstance(rows, GroundTruth) or not (is_region := region_flags(rows)).any():
        return rows
    note = f"Left out of {rows.origin.name}: {pluralize(int(is_region.sum()), 'ignore region')}."
    return rows.take(~is_region).with_log(Log([note], []))


def _as_truth(rows: Annotations, options: ReadOptions) -> ScoredTruth:
    """Make every row an ordinary object, whatever its flags say."""
    shared, no = _shared_fields(rows), np.zeros(len(rows), bool)
    if isinstance(rows, Detections):
        shared["stated_area"] = np.full(len(rows), MISSING)
        shared["shapes"] = None if rows.shapes is None else rows.shapes.as_labelled()
    if options.image_list is None and not rows.metadata.image_list and not options.images:
        # The join then takes B's other images as they come, and not for a background of A.
        shared["images"] = replace(rows.images, declared=np.ones(len(rows.images), bool))
    return ScoredTruth(**shared, crowd=no, difficult=no, ignore=no)


def _as_detections(rows: Annotations, options: ReadOptions) -> Detections:
    if isinstance(rows, Detections):
        rows = replace(rows, **_shared_fields(rows))
    elif isinstance(rows, GroundTruth):  # a data set has its own split and list of names
        log, reading = Log([], []), ReadOptions(split=options.split)
        rows = complete_truth(rows, reading, options.dt_names, log)[0].with_log(
            Log([], log.findings)
        )
        rows = Detections(**_shared_fields(rows))
    return cast(Detections, replace(rows, conventions=rows.conventions._replace(lends_names=True)))


def _shared_fields(rows: Annotations) -> dict[str, Any]:
    """Return the fields that both kinds of rows have, and the scores, which are 1 for labels."""
    shared = {field.name: getattr(rows, field.name) for field in fields(Annotations)}
    if isinstance(rows, Detections) and not (len(rows) and is_missing(rows.score).all()):
        return shared | {"score": rows.score}
    return shared | {
        "score": np.ones(len(rows)),
        "metadata": rows.metadata._replace(has_scores=False),
    }


def _with_advice_for(role: Role, rows: Annotations) -> Annotations:
    """Make a reader's advice name the options of the input's place, and not those of its kind."""

    def renamed(finding: Finding) -> Finding:
        return replace(finding, message=_message_for(role, finding.message))

    metadata = rows.metadata
    return rows.with_metadata(
        findings=tuple(map(renamed, metadata.findings)),
        notes=tuple(_message_for(role, note) for note in metadata.notes),
        open_layouts=tuple(
            layout._replace(finding=renamed(layout.finding)) for layout in metadata.open_layouts
        ),
    )


def _error_for(role: Role, error: InputError) -> InputError:
    return InputError(_message_for(role, error.message), error.code)


def _message_for(role: Role, message: str) -> Message:
    parts = Message(message).parts
    return Message(*(_hint_for(role, part) if isinstance(part, Hint) else part for part in parts))


def _hint_for(role: Role, hint: Hint) -> Hint:
    option = f"{role}_{hint.option.partition('_')[2]}"
    is_paired = hint.option.startswith(("gt_", "dt_")) and option in OPTIONS
    return hint._replace(option=option) if is_paired else hint
