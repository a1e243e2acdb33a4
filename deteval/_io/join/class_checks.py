"""Finds where joined classes are known to be wrong. None of it holds if classes are pooled."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth, Id
from deteval._io.join.pairing import Pairing
from deteval._io.parsers.optional_columns import NoClasses, TextColumn
from deteval._utils.errors import Finding, Hint, short_repr, suggest

_POOL = Hint("rules", {"class_agnostic": True})


def unnamed_class_column(truth: GroundTruth, detections: Detections) -> Iterator[Finding]:
    """Refuse a table that was read as one class, if a column of text tells its rows apart.

    A column counts if the other input has one of its values as a class. Otherwise its values must
    repeat, as ids do not, and must vary within an image or stand in the other input too.
    """
    for rows, other in ((truth, detections), (detections, truth)):
        for key, column in _text_columns(rows).items():
            twin = _text_columns(other).get(key)
            words = column.words | (twin.words if twin else frozenset())
            is_known = other.metadata.has_classes and any(map(other.classes.ids_named, words))
            groups_rows = column.repeats and (column.varies_in_image or twin)
            if len(words) > 1 and (is_known or groups_rows):
                message = (
                    f"{rows.origin.name} has no column named class, so all rows were read as one "
                    f"class, but its column {short_repr(column.name)} holds "
                    f"{short_repr(sorted(column.words))}. If those are the classes, rename the "
                    "column to class. "
                )
                advice = suggest("If there is only one class, pass {}.", _POOL)
                yield Finding("no-classes", message + advice, len(rows))
                return


def _text_columns(rows: Annotations) -> Mapping[str, TextColumn]:
    findings = rows.metadata.findings
    return next((one.columns for one in findings if isinstance(one, NoClasses)), {})


def names_beside_ids(
    truth: GroundTruth, detections: Detections, pairing: Pairing
) -> Iterator[Finding]:
    """Refuse a join by id if a record's name for its class is that of another id."""
    paired = dict(zip(detections.classes.ids, pairing.ids, strict=True))
    named = [
        (class_id, name, meant)
        for class_id, name in detections.metadata.class_names
        if class_id in paired and (meant := truth.classes.ids_named(name))
    ]
    for class_id, name, meant in named if pairing.by == "id" else ():
        if paired[class_id] not in meant:
            message = (
                f"{detections.origin.name} calls category {short_repr(class_id)} "
                f"{short_repr(name)}, which is {short_repr(meant[0])} in {truth.origin.name}. "
                "Classes were joined by id. To go by the names, "
            )
            offsets = {_difference(class_id, ids[0]) for class_id, _, ids in named}
            advice = suggest("pass {} with the detector's list of classes", "dt_names")
            if len(offsets) == 1 and (offset := offsets.pop()):
                advice = suggest("pass {}", dt_class_offset=offset)
            advice += suggest("; to go by the ids, {}.", dt_class_offset=0)
            yield Finding("class-names-differ", message + advice, len(detections))
            return


def _difference(one: Id, other: Id) -> int | None:
    return one - other if isinstance(one, int) and isinstance(other, int) else None


def no_shared_classes(truth: GroundTruth, detections: Detections) -> Finding:
    """Word the refusal for two inputs, not yet joined, that have no class in common."""
    message = f"The two sides share no class, so nothing can match. {examples(truth, detections)} "
    advice = suggest("Pass {} or {} to make them agree.", "dt_class_offset", "dt_names")
    if truth.classes.has_names and detections.classes.has_names:
        advice = suggest("Pass {}, to give the detections' classes the others' names.", "class_map")
    elif detections.conventions.from_arrays:
        advice = suggest("Give both the same labels, or pass {}.", "dt_class_offset")
    advice += suggest(" To set classes aside, pass {}.", _POOL)
    return Finding("no-shared-classes", message + advice, len(detections))


def can_match(truth: GroundTruth, detections: Detections) -> bool:
    """Whether, on the joined table, some detection has one of the ground truth's classes."""
    is_known = np.bincount(truth.label, minlength=len(truth.classes)) > 0
    if truth.classes.declared is not None:
        is_known |= truth.classes.declared
    return bool(is_known[detections.label].any())


def examples(*inputs: Annotations) -> str:
    """Name the first few classes of each input."""
    shown = [rows.classes.names if rows.classes.has_names else rows.classes.ids for rows in inputs]
    pairs = zip(inputs, shown, strict=True)
    return "; ".join(f"{rows.origin.name} has {short_repr(list(c)[:4])}" for rows, c in pairs) + "."
