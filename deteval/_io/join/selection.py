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
from deteval._utils.arrays import BoolArray
from deteval._utils.errors import Hint, InputError, Message, short_repr


def class_ids(classes: Classes, label: Id) -> list[Id]:
    """Find the classes that a label stands for: by name or, failing that, by id."""
    named = classes.ids_named(label) if isinstance(label, str) else []
    if named or classes.resolve(label) not in classes.index:
        return named or classes.ids_named(str(label))
    return [classes.resolve(label)]


def chosen_classes(classes: Classes, selection: Any, notes: list[str]) -> Classes:
    """Return the table of the selected classes. In a shell, commas may separate the names."""
    ids: list[Id] = []
    for label in as_labels(selection, "classes"):
        parts = [label] if class_ids(classes, label) or isinstance(label, int) else label.split(",")
        for part in parts:
            if not (named := class_ids(classes, part.strip() if isinstance(part, str) else part)):
                known = short_repr(list(classes.names))
                problem = f" names {short_repr(part)}, but the classes are {known}."
                raise InputError(Message(Hint("classes"), problem), "unknown-class")
            ids += named
    chosen = classes.with_ids(ids)
    notes.append(f"Only these classes were scored: {short_repr(list(chosen.names))}.")
    return chosen


def chosen_images(truth: GroundTruth, selection: Any) -> list[Id]:
    """Return the ids of the images that `selection` names, by id or by file name."""
    from deteval._io.sidecars.images import as_image_ids

    listed = (
        selection
        if isinstance(selection, Iterable) and not isinstance(selection, str)
        else [selection]
    )
    names = list(dict.fromkeys(as_image_ids(list(listed), "images")))
    if not names:
        raise InputError("images is empty. Give the ids or file names of some images.")
    ids = pair_images(truth, names).ids
    if unknown := [name for name, key in zip(names, ids, strict=True) if key is None]:
        raise InputError(
            f"There is no image {short_repr(unknown[0])} ({len(unknown):,} of {len(names):,} are "
            f"unknown). The images are {short_repr(truth.images.names)}.",
            "unknown-image",
        )
    return ids  # type: ignore[return-value]


def merged_classes(classes: Classes, class_map: Mapping[Id, Id]) -> tuple[Classes, list[Id]]:
    """Return the renamed table and each class's new id. Classes of one new name are merged."""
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
    from deteval._io.per_image.columns import CLASS_LISTS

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
