"""Chooses what is scored: some of the classes or images, and classes that are merged or renamed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from deteval._data import Classes, GroundTruth, Id, Rows
from deteval._data.id_tables import listed_classes
from deteval._io.join.pairing import pair_images
from deteval._io.options import as_labels
from deteval._io.per_image.columns import CLASS_LISTS
from deteval._io.sidecars.images import as_image_ids
from deteval._utils.arrays import BoolArray
from deteval._utils.errors import Hint, InputError, Message, short_repr


def class_ids(classes: Classes, label: Id) -> list[Id]:
    """The classes that a label stands for: by name or, failing that, by id."""
    named = classes.ids_named(label) if isinstance(label, str) else []
    if named or classes.resolve(label) not in classes.index:
        return named or classes.ids_named(str(label))
    return [classes.resolve(label)]


def chosen_classes(classes: Classes, given: Any, notes: list[str]) -> Classes:
    """The table of only those that `given` names. In a shell, commas may part the names."""
    ids: list[Id] = []
    for label in as_labels(given, "classes"):
        parts = [label] if class_ids(classes, label) or isinstance(label, int) else label.split(",")
        for part in parts:
            if not (found := class_ids(classes, part.strip() if isinstance(part, str) else part)):
                known = short_repr(list(classes.names))
                problem = f" names {short_repr(part)}, but the classes are {known}."
                raise InputError(Message(Hint("classes"), problem), "unknown-class")
            ids += found
    chosen = classes.with_ids(ids)
    notes.append(f"Only these classes were scored: {short_repr(list(chosen.names))}.")
    return chosen


def chosen_images(truth: GroundTruth, given: Any) -> list[Id]:
    """The ids of the images that `given` names, by id or by file name."""
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    wanted = list(dict.fromkeys(as_image_ids(list(listed), "images")))
    if not wanted:
        raise InputError("images is empty. Give the ids or file names of some images.")
    ids = pair_images(truth, wanted).ids
    if unknown := [name for name, found in zip(wanted, ids, strict=True) if found is None]:
        raise InputError(
            f"There is no image {short_repr(unknown[0])} ({len(unknown):,} of {len(wanted):,} are "
            f"unknown). The images are {short_repr(truth.images.names)}.",
            "unknown-image",
        )
    return ids  # type: ignore[return-value]


def merged_classes(classes: Classes, class_map: Mapping[Id, Id]) -> tuple[Classes, list[Id]]:
    """The table after renaming, and the new id of each class. Those of one new name are one."""
    targets = {key: new for old, new in class_map.items() for key in class_ids(classes, old)}
    entries = {
        key: entry
        for key, entry in zip(classes.ids, classes.fields, strict=True)
        if key not in targets
    }
    new_id: dict[Id, Id] = {}
    made: dict[Id, Id] = {}
    for key, target in targets.items():
        if existing := [other for other in class_ids(classes, target) if other not in targets]:
            made.setdefault(target, existing[0])
        elif target not in made:  # a number stays, so that it still means the same in the files
            is_free = isinstance(key, str) or (isinstance(target, int) and not classes.has_names)
            made[target] = target if is_free and target not in entries else key
            entries[made[target]] = {**classes.fields[classes.index[key]], "name": str(target)}
        new_id[key] = made[target]
    ids = [new_id.get(key, key) for key in classes.ids]
    table = Classes.of((), entries)
    declared: BoolArray | None = None
    if classes.declared is not None:
        declared = np.zeros(len(table), bool)
        declared[table.positions(list(compress(ids, classes.declared)))] = True
    return replace(table, declared=declared), ids


def with_class_map(rows: Rows, class_map: Mapping[Id, Id]) -> Rows:
    old = rows.classes
    classes, ids = merged_classes(old, class_map)
    new_id = dict(zip(old.ids, ids, strict=True))
    lists = {
        image: {
            key: [new_id.get(old.resolve(one), one) for one in listed_classes(entry, key)]
            for key in keys
        }
        for image, entry in zip(rows.images.ids, rows.images.fields, strict=True)
        if (keys := entry.keys() & CLASS_LISTS)
    }
    return rows.reindex(
        rows.images.with_fields(lists) if lists else rows.images, classes, class_ids=ids
    )
