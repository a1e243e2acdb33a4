"""Open Images' class hierarchy: an object of a class is also one of each class above it."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from deteval._data import Classes, GroundTruth, Id, Images, as_id
from deteval._data.id_tables import listed_classes
from deteval._utils.arrays import offsets_of, take_ragged
from deteval._utils.decoding import parse_json, read_text
from deteval._utils.errors import InputError, short_repr
from deteval._utils.files import PathLike

Relatives = dict[Id, set[Id]]


def expand_hierarchy(truth: GroundTruth, source: PathLike | Mapping[str, Any]) -> GroundTruth:
    """Copy objects and positive labels to every ancestor, and negative ones to descendants.

    The root is no class. Detections are never expanded: a model must name parents itself.
    """
    name = "class_hierarchy" if isinstance(source, Mapping) else os.fspath(source)
    tree = source if isinstance(source, Mapping) else parse_json(read_text(source), name)
    old = truth.classes
    ancestors: Relatives = defaultdict(set)
    descendants: Relatives = defaultdict(set)
    for path in _paths(tree, name):
        *above, label = old.find(path)
        ancestors[label].update(set(above) - {label})
        for key in above:
            descendants[key].add(label)
    if len(old) and ancestors.keys().isdisjoint(old.ids):
        raise InputError(
            f"{name} has none of the ground truth's classes, {short_repr(list(old.names))}: it has "
            f"{short_repr(list(ancestors))}. Use the same labels in both.",
            "invalid-hierarchy",
        )
    wider = old.with_ids([*old.ids, *ancestors])
    declared = wider.declared
    if declared is not None:
        declared = declared | np.array([key in ancestors for key in wider.ids], bool)
    classes = Classes(wider.ids, wider.fields, declared)

    def with_relatives(ids: Iterable[Id], relatives: Relatives) -> list[Id]:
        related = {other for key in ids for other in (key, *relatives.get(key, ()))}
        return sorted(related, key=lambda key: classes.index.get(key, -1))

    kinds = {"pos_category_ids": ancestors, "neg_category_ids": descendants}
    fields = tuple(
        {
            **entry,
            **{
                key: with_relatives(listed_classes(entry, key), relatives)
                for key, relatives in kinds.items()
                if key in entry
            },
        }
        for entry in truth.images.fields
    )
    lineages = [classes.positions(with_relatives([key], ancestors)) for key in old.ids]
    counts = np.array([len(key) for key in lineages], np.int64)
    picked, _ = take_ragged(offsets_of(counts), truth.label)
    return replace(
        truth.take(np.arange(len(truth)).repeat(counts[truth.label])),
        images=Images(truth.images.ids, fields, truth.images.declared),
        classes=classes,
        label=np.concatenate([np.empty(0, np.int32), *lineages])[picked],
        ids=None,
    )


def _paths(root: Any, name: str) -> list[tuple[Id, ...]]:
    """List the labels on the way down to each node, without the root's."""
    paths: list[tuple[Id, ...]] = []
    waiting: list[tuple[Any, tuple[Id, ...]]] = [(root, ())]
    while waiting:
        node, above = waiting.pop()
        label = as_id(node.get("LabelName")) if isinstance(node, Mapping) else None
        if label is None or not isinstance(children := node.get("Subcategory") or [], list):
            raise InputError(
                f"{name}: each entry needs a LabelName, and may have a list under Subcategory; "
                f"found {short_repr(node)}.",
                "invalid-hierarchy",
            )
        paths.append(path := (*above, label))
        waiting += [(child, path) for child in children]
    return [path[1:] for path in paths[1:]]
