"""Puts ground truth and detections on one table of classes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from deteval.align.choosing import checked_class_map, class_ids, with_class_map
from deteval.align.free_labels import with_free_labels
from deteval.align.pairing import Pairing, pair_by_id, pair_classes
from deteval.data import Annotations, Classes, Detections, GroundTruth, Id, Rows, used_ids
from deteval.data.names import other_spellings
from deteval.errors import Hint, InputError, Log, Message, short_repr, suggest


def join_classes(
    truth: GroundTruth, detections: Detections, log: Log, class_map: Any = None
) -> tuple[GroundTruth, Detections, str]:
    """Both inputs on one table, and what they were joined by."""
    if not class_map:
        return _joined(truth, detections, log)
    renames = checked_class_map(class_map)
    if not (truth.classes.has_names and detections.classes.has_names):
        # Ids mean something only as they are, so the join comes first.
        truth, detections, joined_by = _joined(truth, detections, log)
        _report_class_map(renames, [truth.classes], log)
        truth, detections = with_class_map(truth, renames), with_class_map(detections, renames)
        return truth, replace(detections, images=truth.images), joined_by
    # An id is one of the ground truth's, which the detections know by its name.
    known = truth.classes
    renames = {_name_in(known, old): _name_in(known, new) for old, new in renames.items()}
    _report_class_map(renames, [known, detections.classes], log)
    return _joined(with_class_map(truth, renames), with_class_map(detections, renames), log)


def _name_in(classes: Classes, label: Id) -> Id:
    found = class_ids(classes, label)
    return classes.names[classes.index[found[0]]] if found else label


def _report_class_map(renames: Mapping[Id, Id], tables: list[Classes], log: Log) -> None:
    unknown = [old for old in renames if not any(class_ids(table, old) for table in tables)]
    if unknown:
        known = short_repr(list(tables[0].names))
        problem = f" renames {short_repr(unknown)}, but neither input has such a class: "
        log.warn(
            "unused-option",
            Message(Hint("class_map"), problem, f"the ground truth has {known}."),
            len(unknown),
        )
    if used := [f"{old} to {new}" for old, new in renames.items() if old not in unknown]:
        log.notes.append(f"Classes were renamed on both sides: {short_repr(used)}.")


def _joined(
    truth: GroundTruth, detections: Detections, log: Log
) -> tuple[GroundTruth, Detections, str]:
    if not truth.metadata.has_classes:
        truth = _with_only_class(truth, detections)
    elif not detections.metadata.has_classes:
        detections = _with_only_class(detections, truth)
    elif detections.conventions.free_text_labels and truth.classes.has_names:
        truth, detections = with_free_labels(truth, detections, log)
    known, given = truth.classes, detections.classes
    pairing = pair_classes(truth, given)
    if not (truth.metadata.has_classes and detections.metadata.has_classes):
        pairing = pair_by_id(known, given.ids)  # validation refuses the rest, unless all are pooled
    elif not pairing.found:
        pairing = _without_shared_classes(truth, detections, pairing, log)
    _check_names_beside_ids(truth, detections, pairing, log)
    # A class that only the detections have is known by its name, if it has one.
    named = zip(given.ids, given.names, strict=True)
    wanted = [name if pairing.by == "name" and name != str(key) else key for key, name in named]
    ids = pairing.completed(known, wanted)
    classes = known
    if pairing.found < len(given):
        classes = known.with_ids([*known.ids, *used_ids(detections.label, ids)])
    if detections.conventions.lends_names and pairing.by == "id" and not known.has_names:
        lent = zip(ids, given.fields, strict=True)
        classes = classes.with_fields({key: entry for key, entry in lent if "name" in entry})
    if known.declared is None and (
        others := [key for key in classes.ids if key not in known.index]
    ):
        log.notes.append(
            f"Only the detections have the classes {short_repr(others)}, which get no AP."
        )

    merged: dict[Id, Id] = {}
    for name, first in other_spellings(classes.names).items():
        merged |= dict.fromkeys(classes.ids_named(name), classes.ids_named(first)[0])
        log.notes.append(f"Two Unicode spellings of {short_repr(name)} were scored as one class.")
    classes = classes.with_ids(set(classes.ids) - merged.keys())
    truth = truth.reindex(truth.images, classes, None, list(map(merged.get, known.ids, known.ids)))
    detections = detections.reindex(truth.images, classes, None, list(map(merged.get, ids, ids)))
    return truth, detections, pairing.by


def _with_only_class(rows: Rows, other: Annotations) -> Rows:
    """Rows without classes take the other input's only class, or the one that they stand for."""
    used = used_ids(other.label, other.classes.ids)
    if (
        len(used) > 1
        and len(rows.classes) == 1
        and (synonyms := rows.classes.fields[0].get("synonyms"))
    ):
        used = [key for name in synonyms for key in other.classes.ids_named(name)][:1]
    if len(used) != 1:
        return rows
    classes = replace(other.classes.with_ids(used), declared=None)
    return rows.reindex(rows.images, classes, class_ids=used).with_metadata(has_classes=True)


def _check_names_beside_ids(
    truth: GroundTruth, detections: Detections, pairing: Pairing, log: Log
) -> None:
    """Warn if a record's own name for its class is the ground truth's name for another."""
    paired = dict(zip(detections.classes.ids, pairing.ids, strict=True))
    for class_id, name in detections.metadata.class_names if pairing.by == "id" else ():
        meant = truth.classes.ids_named(name)
        if meant and class_id in paired and paired[class_id] not in meant:
            message = (
                f"{detections.origin.name} calls category {short_repr(class_id)} "
                f"{short_repr(name)}, which is {short_repr(meant[0])} in {truth.origin.name}. "
                "Classes were joined by id. To go by the names, "
            )
            advice = suggest(
                "pass {} with the detector's list, or {}.", "dt_names", "dt_class_offset"
            )
            log.warn("class-names-differ", message + advice, len(detections))
            return


def _without_shared_classes(
    truth: GroundTruth, detections: Detections, pairing: Pairing, log: Log
) -> Pairing:
    """Join by id if no name is shared. If no id is either, say so."""
    known, given = truth.classes, detections.classes
    examples = f"{_examples(truth)}; {_examples(detections)}."
    if (by_id := pair_by_id(known, given.ids)).found:
        message = f"The two sides share no class name, so classes were joined by id. {examples}"
        log.warn("class-names-differ", message, len(given))
        return by_id
    if not len(truth) or not len(detections):
        return pairing
    if known.has_names != given.has_names and {*map(type, known.ids)} != {*map(type, given.ids)}:
        advice: str = suggest(
            "Pass {} with the names in the order of their numbers; in a file, one per line.",
            "dt_names" if known.has_names else "gt_names",
        )
        if truth.conventions.from_arrays and detections.conventions.from_arrays:
            advice = suggest("Give both the same labels, or give {}.", "names")
        message = f"One side names its classes and the other numbers them. {examples} "
        raise InputError(message + advice, "no-names")
    if known.declared is None and not truth.conventions.free_ids:
        message = f"The two sides share no class, so nothing can match. {examples}"
        log.warn("no-shared-classes", message, len(detections))
    return pairing


def _examples(rows: Annotations) -> str:
    shown = rows.classes.names if rows.classes.has_names else rows.classes.ids
    return f"{rows.origin.name} has {short_repr(list(shown)[:4])}"
