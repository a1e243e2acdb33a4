"""Puts ground truth and detections on one table of classes."""

from __future__ import annotations

from deteval.align.pairing import Pairing, pair_by_id, pair_classes
from deteval.data import Annotations, Detections, GroundTruth, Id, used_ids
from deteval.data.names import other_spellings
from deteval.errors import InputError, Log, short_repr, suggest


def join_classes(
    truth: GroundTruth, detections: Detections, log: Log
) -> tuple[GroundTruth, Detections, str]:
    """Both inputs on one table, and what they were joined by."""
    known, given = truth.classes, detections.classes
    pairing = pair_classes(truth, given)
    if not pairing.found:
        pairing = _without_shared_classes(truth, detections, pairing, log)
    # A class that only the detections have is known by its name, if it has one.
    named = zip(given.ids, given.names, strict=True)
    wanted = [name if pairing.by == "name" and name != str(key) else key for key, name in named]
    ids = pairing.completed(known, wanted)
    classes = known
    if pairing.found < len(given):
        classes = known.with_ids([*known.ids, *used_ids(detections.label, ids)])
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
