"""Rename and merge the scored classes, as `class_map` does for detections."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from deteval._data import Classes, Id
from deteval._io.join.selection import class_ids, merged_classes
from deteval._utils.errors import Log, short_repr, suggest
from deteval.semantic._labels import Pixels

Names = dict[int, int | str]


def merged(
    pixels: Pixels, names: Names, class_map: Mapping[Id, Id], log: Log
) -> tuple[Pixels, Names]:
    """Return the counts and the names of the classes that are left."""
    entries: Any = {
        label: {"name": name} if isinstance(name, str) else {} for label, name in names.items()
    }
    classes = Classes.of((), entries)
    if unknown := [old for old in class_map if not class_ids(classes, old)]:
        problem = f" names {short_repr(unknown)}, but the classes are {short_repr(classes.names)}."
        log.warn("unused-option", suggest("{}", "class_map") + problem, len(unknown))
    table, ids = merged_classes(classes, class_map)
    new_label: dict[Any, Any] = dict(zip(classes.ids, ids, strict=True)) | {None: None}
    counts: Pixels = Counter()
    for (truth, predicted), count in pixels.items():
        counts[new_label[truth], new_label[predicted]] += count
    rows: Any = zip(table.ids, table.names, strict=True)
    return counts, {label: label if name == str(label) else name for label, name in rows}
