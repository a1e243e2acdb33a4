"""Applies the side files of one input: class names, lists of images and image labels."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from deteval._data import (
    Annotations,
    Classes,
    Detections,
    GroundTruth,
    Id,
    Images,
    Rows,
    class_entries,
    used_ids,
)
from deteval._data.names import without_image_extension
from deteval._io.join.class_numbering import (
    may_be_indices,
    renumber_as_indices,
    shift_classes,
    skips_dummy,
)
from deteval._io.join.pairing import pair_classes, pair_images
from deteval._io.options import Names, ReadOptions
from deteval._utils.arrays import BoolArray
from deteval._utils.errors import InputError, Log, short_repr, suggest
from deteval._utils.files import PathLike
from deteval._utils.text import pluralize


def complete_truth(
    truth: GroundTruth, options: ReadOptions, names: Names | None, log: Log
) -> tuple[GroundTruth, Images | None]:
    """Give the ground truth its class names and all its images, and forget its side files.

    If a list or a folder chose its images, the second value holds those that it had before.
    """
    if options.split is not None:
        from deteval._io.files.splits import with_split

        truth = with_split(truth, options.split)
    side_files = truth.metadata
    truth = replace(truth, metadata=side_files.without_side_files(*options.paths))
    names = side_files.names_file if names is None else names
    if names is not None:
        truth = _with_names(truth, names, _read_names(names), log)
    if labels := options.image_labels:
        truth = _with_image_labels(truth, labels)
    if hierarchy := options.class_hierarchy:
        from deteval._io.join.hierarchy import expand_hierarchy

        before, truth = len(truth), expand_hierarchy(truth, hierarchy)
        log.notes.append(f"The class hierarchy added {pluralize(len(truth) - before, 'object')}.")
    listed: Any = options.image_list
    title = "the image list"
    if listed is None and side_files.image_list:
        listed, title = side_files.image_list, side_files.list_title or title
    if listed is None and not options.images:
        return truth, None
    from deteval._io.sidecars import images as sidecars

    if isinstance(listed, str):
        title = listed
        listed = sidecars.read_image_list(title)
    if listed is not None:
        ids = sidecars.as_image_ids(listed, "image_list")
        sidecars.require_images(ids, title)
        return _only_listed(truth, ids, title, log), truth.images
    if folder := options.images:
        if not (files := sidecars.image_files(os.fspath(folder))):
            raise InputError(f"{os.fspath(folder)} holds no images.", "no-images")
        if truth.images.declared is None:
            labelled = truth.images.ids
            truth, pictured = _with_images(truth, list(files))
            if set(pictured).issuperset(labelled):  # the folder is the whole set, not a sample
                return truth, truth.images
    return truth, None


def complete_detections(
    detections: Detections,
    truth: GroundTruth | None,
    options: ReadOptions,
    source: Names | None,
    log: Log,
) -> Detections:
    """Shift the detections' class ids, and name them from `source`. `truth` shares their images.

    A list of names that merely lies beside the labels yields to any option about classes. Without
    ground truth and such options, its names are applied for now, and the join decides again.
    """
    offset, nearby = options.dt_class_offset, detections.metadata.names_file
    names = None if source is None else _read_names(source)
    if nearby:  # its names may have been applied for now
        ids = used_ids(detections.label, detections.classes.ids)
        detections = detections.reindex(detections.images, Classes.of(ids))
    if offset is not None:
        detections = shift_classes(detections, offset)
    elif truth is not None and names is None and not nearby and skips_dummy(truth, detections):
        note = f"The detections' classes count from 0, without the empty {truth.classes.names[0]!r}"
        log.notes.append(f"{note}; " + suggest("{} overrides this.", "dt_class_offset"))
        detections = shift_classes(detections, -1)
    elif truth is not None and may_be_indices(truth, detections, names is not None):
        detections = renumber_as_indices(truth, detections, names, log)
    if nearby and names is None and offset is None:
        source, names = nearby, _read_names(nearby)
        if truth is not None and nearby in truth.metadata.paths and _has_names(truth, names):
            names = None  # one list names the classes of both inputs, so their ids agree
    if source is not None and names is not None:
        detections = _with_names(detections, source, names, log)
    is_open = truth is None and not options.stated("names_classes")
    paths = tuple(dict.fromkeys((*detections.metadata.paths, *options.paths)))
    return detections.with_metadata(names_file=nearby if is_open else None, side_paths=paths)


def _read_names(source: Names) -> dict[Id, str]:
    from deteval._io.sidecars.class_names import read_names

    return read_names(source)


def _has_names(truth: GroundTruth, names: dict[Id, str]) -> bool:
    return dict(zip(truth.classes.ids, truth.classes.names, strict=True)) == names


def _with_names(rows: Rows, source: Names, names: dict[Id, str], log: Log) -> Rows:
    from deteval._io.sidecars.class_names import starts_with_header

    title = source if isinstance(source, str) else "the names given"
    whose = "ground truth's" if isinstance(rows, GroundTruth) else "detections'"
    log.notes.append(f"The {whose} class names are from {title}.")
    if isinstance(source, str) and starts_with_header(source, names):
        names = _without_header(names, rows, title, log)
    rows = rows.with_class_list(class_entries(names))
    unlisted = ~cast(BoolArray, rows.classes.declared)[rows.label]
    if unlisted.any() and (isinstance(rows, GroundTruth) or unlisted.all()):
        row, ids = int(unlisted.argmax()), rows.classes.declared_only().ids
        raise InputError(
            f"{rows.location(row)}: the class {short_repr(rows.classes.ids[rows.label[row]])} is "
            f"not in {title}, which names the ids {short_repr(ids[0])} to {short_repr(ids[-1])}.",
            "unknown-class",
        )
    return rows


def _without_header(names: dict[Id, str], rows: Annotations, title: str, log: Log) -> dict[Id, str]:
    """Drop a first line such as "name", unless the ids in use show that it is a class."""
    if list(names) != list(range(len(names))) or len(names) - 1 in rows.classes.index:
        return names
    if names[0].lower() in ("class", "label", "category"):
        message = f"{title} starts with {short_repr(names[0])}, which was read as class 0."
        log.warn("names-header", f"{message} If it is a header, remove it.")
        return names
    message = f"{title} starts with {short_repr(names[0])}, which was taken for a header."
    log.warn(
        "names-header", f"{message} Remove it or, if it is a class, put its id before each name."
    )
    return dict(enumerate(list(names.values())[1:]))


def _with_images(truth: GroundTruth, ids: Sequence[Id]) -> tuple[GroundTruth, list[Id]]:
    """Add these images to the ground truth, and return its id for each as well."""
    old = truth.images
    stems = [without_image_extension(key) if isinstance(key, str) else key for key in ids]
    paired = pair_images(truth, ids).completed(old, stems)
    images = old.with_ids([*old.ids, *paired])
    if images.declared is not None:
        images = replace(images, declared=images.declared | (old.positions(images.ids) < 0))
    return truth.reindex(images, truth.classes), paired


def _only_listed(truth: GroundTruth, ids: Sequence[Id], source: str, log: Log) -> GroundTruth:
    old = truth.images
    truth, paired = _with_images(truth, list(dict.fromkeys(ids)))
    new = [image_id for image_id in paired if image_id not in old.index]
    if len(new) == len(paired) or (new and old.declared is not None):
        raise InputError(
            f"{truth.origin.name} lacks {len(new):,} of the {pluralize(len(paired), 'image')} in "
            f"{source}: {short_repr(new)}. Check that both are of the same split.",
            "unknown-image",
        )
    images = truth.images.with_ids(paired)
    left_out = len(truth.images) - len(images)
    parts = [f"The ground truth is the {pluralize(len(images), 'image')} in {source}"]
    parts += [f"{len(new):,} without labels"] if new else []
    parts += [f"{pluralize(left_out, 'other')} left out"] if left_out else []
    log.notes.append(f"{'; '.join(parts)}.")
    return truth.reindex(replace(images, declared=np.ones(len(images), bool)), truth.classes)


def _with_image_labels(truth: GroundTruth, path: PathLike) -> GroundTruth:
    from deteval._io.sidecars.images import read_image_labels

    images, classes, present = read_image_labels(path)
    before, known = truth.images, truth.classes
    truth, image_ids = _with_images(truth, images.ids)
    if image_ids and before.index.keys().isdisjoint(image_ids):
        raise InputError(
            f"{os.fspath(path)} has none of the images of {truth.origin.name}: it has "
            f"{short_repr(list(images.ids))}.",
            "no-shared-images",
        )
    table = Classes.of(classes.ids)
    class_ids = pair_classes(truth, table).completed(known, table.ids)
    keys = ("neg_category_ids", "pos_category_ids")
    added: dict[Id, dict[str, list[Id]]] = defaultdict(lambda: {key: [] for key in keys})
    labels = table.recode(classes.codes, classes.ids).tolist()
    for image, label, is_present in zip(images.codes.tolist(), labels, present, strict=True):
        added[image_ids[image]][keys[is_present]].append(class_ids[label])
    if known.declared is None:
        known = known.with_ids([*known.ids, *class_ids])
    return truth.reindex(truth.images.with_fields(added), known)
