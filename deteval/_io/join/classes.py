"""Puts ground truth and detections on one table of classes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from deteval._data import Annotations, Classes, Detections, GroundTruth, Id, Rows, used_ids
from deteval._data.names import bare_label, other_cases, other_spellings
from deteval._io.join.pairing import Pairing, pair_by_id, pair_classes
from deteval._io.join.selection import class_ids, with_class_map
from deteval._io.options import ReadOptions
from deteval._utils.errors import Finding, Hint, InputError, Log, Message, short_repr, suggest
from deteval._utils.text import pluralize

_SHOWN_LABELS = 6


def join_classes(
    truth: GroundTruth, detections: Detections, log: Log, options: ReadOptions
) -> tuple[GroundTruth, Detections, str]:
    """Put both inputs on one table of classes, and say what they were joined by.

    Findings that hold only if classes are scored go into the detections' `class_findings`.
    """
    renames = options.class_map or {}
    findings: list[Finding] = []
    if not (truth.metadata.has_classes and detections.metadata.has_classes):
        from deteval._io.join.class_checks import unnamed_class_column

        findings += unnamed_class_column(truth, detections)
    truth, detections = _with_one_spelling(truth, detections, renames, log)
    truth, detections = (
        _with_numbers_as_names(truth, detections),
        _with_numbers_as_names(detections, truth),
    )
    if options.dt_class_offset is None:
        detections = _past_dummy(truth, detections, log)
    by_name = truth.classes.has_names and detections.classes.has_names
    if renames and by_name:
        # An id is one of the ground truth's, which the detections know by its name.
        known = truth.classes
        renames = {_name_in(known, old): _name_in(known, new) for old, new in renames.items()}
        _report_class_map(renames, [truth, detections], log)
        truth, detections = with_class_map(truth, renames), with_class_map(detections, renames)
    apart = truth, detections
    truth, detections, pairing = _joined(truth, detections, log)
    if renames and not by_name:  # ids mean something only as they are, so the join comes first
        _report_class_map(renames, [truth], log)
        truth, detections = with_class_map(truth, renames), with_class_map(detections, renames)
        detections = replace(detections, images=truth.images)
    if detections.metadata.class_names and options.dt_class_offset is None:
        from deteval._io.join.class_checks import names_beside_ids

        findings += names_beside_ids(*apart, pairing)
    if not pairing.n_paired and _must_share_classes(truth, detections):
        from deteval._io.join.class_checks import can_match, no_shared_classes

        findings += [] if can_match(truth, detections) else [no_shared_classes(*apart)]
    return truth, detections.with_metadata(class_findings=tuple(findings)), pairing.by


def unlabelled_classes(
    labelled: Classes, truth: GroundTruth, detections: Detections, log: Log, options: ReadOptions
) -> tuple[Id, ...]:
    """Return the classes that the join added to `labelled`, and that are not to be scored.

    Labels without a list of classes stand for the classes that they use, as they do once converted
    to COCO. Arrays may be a few images, which lack a class by chance, so there every class counts.
    """
    if labelled.declared is not None or detections.conventions.free_text_labels:
        return ()
    known = {*labelled.ids, *used_ids(truth.label, truth.classes.ids)}
    if not (
        added := tuple(
            key for key in used_ids(detections.label, truth.classes.ids) if key not in known
        )
    ):
        return ()
    note = f"Only the detections have the classes {short_repr(list(added))}, which "
    if truth.conventions.from_arrays or options.classes is not None:
        log.notes.append(note + "get no AP.")
        return ()
    advice = suggest("If they would have been labelled, list all classes with {}.", "gt_names")
    log.notes.append(note + "get no AP and are no false positives. " + advice)
    return added


def _must_share_classes(truth: GroundTruth, detections: Detections) -> bool:
    """Where the user chose the ids and listed none, a few images may share no class by chance."""
    has_classes = truth.metadata.has_classes and detections.metadata.has_classes
    is_open = truth.classes.declared is None and truth.conventions.free_ids
    return bool(len(truth) and len(detections)) and has_classes and not is_open


def _past_dummy(truth: GroundTruth, detections: Detections, log: Log) -> Detections:
    """Keep a detector's class 0 off Roboflow's empty category 0, if a real class has that name.

    COCO results are taken literally, as pycocotools takes them.
    """
    known, detected = truth.classes, detections.classes
    if known.ids[:1] != (0,) or 0 not in detected.index or detections.conventions.class_key == "id":
        return detections
    name = known.names[0]
    twins = known.ids_named(name)
    if len(twins) != 2 or known.fields[1].get("supercategory") != name or not truth.label.all():
        return detections
    if detected.has_names:  # names decide, so its id need only differ from the empty category's
        if detected.ids_named(name) != [0]:
            return detections
        new_id = detected.unused_id(name)
    elif len(known) == 2 and len(detected) == 1:
        new_id = twins[1]
    else:
        return detections
    log.notes.append(f"The detections' class 0 is the {short_repr(name)} that has objects.")
    ids = [new_id if key == 0 else key for key in detected.ids]
    classes = detected.with_ids(ids).with_fields({new_id: detected.fields[detected.index[0]]})
    return detections.reindex(detections.images, classes, class_ids=ids)


def _with_numbers_as_names(rows: Rows, other: Annotations) -> Rows:
    """In a format that names its classes, 7 is a name if the other input has a class so called."""
    classes = rows.classes
    if rows.conventions.class_key != "name" or classes.states_names or not other.classes.has_names:
        return rows
    if set(classes.names).isdisjoint(other.classes.names):
        return rows
    return replace(
        rows, classes=classes.with_fields({key: {"name": str(key)} for key in classes.ids})
    )


def _with_one_spelling(
    truth: GroundTruth, detections: Detections, renames: Mapping[Id, Id], log: Log
) -> tuple[GroundTruth, Detections]:
    """Merge the classes of one input whose names differ only in letter case.

    They stay apart if they have ids of their own, or if a list of classes or `renames` has both.
    """
    lists = [rows.classes for rows in (truth, detections) if rows.classes.declared is not None]
    stated: list[set[Id]] = [{*table.declared_only().names} for table in lists]
    stated.append(set(renames))

    def merged(rows: Rows) -> Rows:
        names = [key for key in rows.classes.ids if isinstance(key, str)]
        if rows.classes.declared is not None or not other_cases(names):
            return rows
        counts = np.bincount(rows.label, minlength=len(rows.classes))
        names.sort(key=lambda name: -counts[rows.classes.index[name]])  # the commonest stays
        spellings: dict[Id, Id] = {
            name: first
            for name, first in other_cases(names).items()
            if not any(listed >= {name, first} for listed in stated)
        }
        for name, first in spellings.items():
            log.notes.append(
                f"In {rows.origin.name}, {short_repr(name)} and {short_repr(first)} were scored "
                "as one class."
            )
        return with_class_map(rows, spellings) if spellings else rows

    return merged(truth), merged(detections)


def _name_in(classes: Classes, label: Id) -> Id:
    ids = class_ids(classes, label)
    return classes.names[classes.index[ids[0]]] if ids else label


def _report_class_map(renames: Mapping[Id, Id], inputs: list[Annotations], log: Log) -> None:
    unknown = [old for old in renames if not any(class_ids(rows.classes, old) for rows in inputs)]
    if unknown:
        from difflib import get_close_matches

        truth, names = inputs[0], {name for rows in inputs for name in rows.classes.names}
        unmapped = sorted(names - {*map(str, renames), *map(str, renames.values())})
        nearest = [name for old in unknown for name in get_close_matches(str(old), unmapped, 1)]
        problem = (
            f" renames {short_repr(unknown)}, but neither input has such a class: the ground "
            f"truth has {short_repr(list(truth.classes.names))}. "
        )
        problem += f"The nearest is {short_repr(nearest[0])}. " if nearest else ""
        message = Message(Hint("class_map"), problem, "Correct the name, or leave it out.")
        # Arrays without a list of classes may be a few images, which lack a class by chance.
        may_be_absent = truth.conventions.free_ids and truth.classes.declared is None
        is_weak = may_be_absent and not nearest and len(unknown) < len(renames)
        log.warn("unused-option", message, len(unknown), tolerated=is_weak)
    if used := [(old, new) for old, new in renames.items() if old not in unknown]:
        shown = [f"{short_repr(old)} to {short_repr(new)}" for old, new in used[:_SHOWN_LABELS]]
        rest = f", and {len(used) - len(shown):,} more" if len(used) > len(shown) else ""
        log.notes.append(f"Classes were renamed on both sides: {', '.join(shown)}{rest}.")


def _joined(
    truth: GroundTruth, detections: Detections, log: Log
) -> tuple[GroundTruth, Detections, Pairing]:
    if not truth.metadata.has_classes:
        truth = _with_only_class(truth, detections)
    elif not detections.metadata.has_classes:
        detections = _with_only_class(detections, truth)
    elif detections.conventions.free_text_labels and truth.classes.has_names:
        truth, detections = _with_free_labels(truth, detections, log)
    known, detected = truth.classes, detections.classes
    pairing = pair_classes(truth, detected)
    if not (truth.metadata.has_classes and detections.metadata.has_classes):
        pairing = pair_by_id(
            known, detected.ids
        )  # validation refuses the rest, unless all are pooled
    elif not pairing.n_paired:
        pairing = _without_shared_classes(truth, detections, pairing, log)
    # A class that only the detections have is known by its name, if it has one.
    named = zip(detected.ids, detected.names, strict=True)
    preferred_ids = [
        name if pairing.by == "name" and name != str(key) else key for key, name in named
    ]
    ids = pairing.completed(known, preferred_ids)
    classes = known
    if pairing.n_paired < len(detected):
        classes = known.with_ids([*known.ids, *used_ids(detections.label, ids)])
    if detections.conventions.lends_names and pairing.by == "id" and not known.has_names:
        lent = zip(ids, detected.fields, strict=True)
        classes = classes.with_fields({key: entry for key, entry in lent if "name" in entry})

    merged: dict[Id, Id] = {}
    for name, first in other_spellings(classes.names).items():
        merged |= dict.fromkeys(classes.ids_named(name), classes.ids_named(first)[0])
        log.notes.append(f"Two Unicode spellings of {short_repr(name)} were scored as one class.")
    classes = classes.with_ids(set(classes.ids) - merged.keys())
    truth = truth.reindex(truth.images, classes, None, list(map(merged.get, known.ids, known.ids)))
    detections = detections.reindex(truth.images, classes, None, list(map(merged.get, ids, ids)))
    if detected.has_names:
        names = tuple(zip(ids, detected.names, strict=True))
        detections = detections.with_metadata(detector_names=names)
    return truth, detections, pairing


def _with_only_class(rows: Rows, other: Annotations) -> Rows:
    """Give rows without classes the other input's only class, or the one that they stand for."""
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


def _without_shared_classes(
    truth: GroundTruth, detections: Detections, pairing: Pairing, log: Log
) -> Pairing:
    """Join by id if no name is shared. The fit of the boxes later shows if that is wrong."""
    from deteval._io.join import class_checks

    known, detected = truth.classes, detections.classes
    examples = class_checks.examples(truth, detections)
    if (by_id := pair_by_id(known, detected.ids)).n_paired:
        message = f"The two sides share no class name, so classes were joined by id. {examples}"
        log.warn("class-names-differ", message, len(detected), tolerated=True)
        return by_id
    if not len(truth) or not len(detections):
        return pairing
    if known.has_names != detected.has_names and {*map(type, known.ids)} != {
        *map(type, detected.ids)
    }:
        advice: str = suggest(
            "Pass {} with the names in the order of their numbers; in a file, one per line.",
            "dt_names" if known.has_names else "gt_names",
        )
        if truth.conventions.from_arrays and detections.conventions.from_arrays:
            advice = suggest("Give both the same labels, or give {}.", "names")
        message = f"One side names its classes and the other numbers them. {examples} "
        raise InputError(message + advice, "no-names")
    return pairing


def _with_free_labels(
    truth: GroundTruth, detections: Detections, log: Log
) -> tuple[GroundTruth, Detections]:
    """Join a language model's labels to the classes. Any other becomes a class without objects.

    Its detections are then false positives. Leaving them out would flatter the precision.
    """
    known = truth.classes
    names = [
        next((word for word in (label, bare_label(label)) if known.ids_named(word)), None)
        or bare_label(label)
        or label
        for label in detections.classes.names
    ]
    detections = detections.reindex(detections.images, Classes.of(names), class_ids=names)
    counts = np.bincount(detections.label, minlength=len(detections.classes)).tolist()
    labels = zip(detections.classes.names, counts, strict=True)
    unknown = {name: count for name, count in labels if count and not known.ids_named(name)}
    if not unknown:
        return truth, detections
    more = ", and more" if len(unknown) > _SHOWN_LABELS else ""
    commonest = sorted(unknown, key=unknown.__getitem__, reverse=True)[:_SHOWN_LABELS]
    message = (
        f"{detections.origin.name} has {pluralize(len(unknown), 'label')} that the ground truth "
        f"lacks: {', '.join(f'{short_repr(name)} ({unknown[name]:,})' for name in commonest)}"
        f"{more}. Their boxes count as false positives in "
        "precision and F1, and have no part in AP. Name the classes in the prompt, or rename these."
    )
    log.warn("unknown-labels", message, sum(unknown.values()))
    added = {known.unused_id(name): {"name": name} for name in unknown}
    classes = known.with_ids([*known.ids, *added]).with_fields(added)
    if classes.declared is not None:
        is_added = np.array([class_id in added for class_id in classes.ids])
        classes = replace(classes, declared=classes.declared | is_added)
    return truth.reindex(truth.images, classes), detections
