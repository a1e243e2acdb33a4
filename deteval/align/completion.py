"""Completes the ground truth: its class names, its images and their labels."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from deteval._utils.files import PathLike
from deteval.align.classes import Some, named
from deteval.align.coordinates import with_fields
from deteval.align.pairing import pair_classes, pair_images, unused_id
from deteval.data.annotations import GroundTruth
from deteval.data.ids import Id
from deteval.data.tables import Classes, Images
from deteval.errors import InputError, pluralize, short_repr
from deteval.formats.folders import without_image_extension
from deteval.formats.options import Names, ReadOptions
from deteval.formats.reading import Log, Reading
from deteval.formats.sidecars.class_names import read_names
from deteval.formats.sidecars.images import (
    as_image_ids,
    image_files,
    read_image_labels,
    read_image_list,
)


def complete_truth(
    reading: Reading, options: ReadOptions, log: Log
) -> tuple[GroundTruth, Images | None]:
    """The ground truth with its class names and all its images; and, if a list chose among its
    images, those from before."""
    names = options.get("gt_names")
    truth = with_names(
        cast(GroundTruth, reading.rows), reading.names if names is None else names, log
    )
    if labels := options.get("image_labels"):
        truth = _with_image_labels(truth, labels)
    if hierarchy := options.get("class_hierarchy"):
        from deteval.align.hierarchy import expand_hierarchy

        before, truth = len(truth), expand_hierarchy(truth, hierarchy)
        log.notes.append(f"The class hierarchy added {pluralize(len(truth) - before, 'object')}.")
    given: Any = options.get("image_list")
    given = reading.image_list if given is None else given
    if given is not None:
        is_path = isinstance(given, str | os.PathLike)
        ids = as_image_ids(read_image_list(given) if is_path else given, "image_list")
        source = os.fspath(given) if is_path else "the image list"
        if given is reading.image_list:
            source = f"the val split of {reading.names}"
        return _only_listed(truth, ids, source, log), truth.images
    if folder := options.get("images"):
        files = image_files(os.fspath(folder))
        if not files:
            raise InputError(f"{os.fspath(folder)} holds no images.", "no-images")
        if truth.images.declared is None:
            truth = _with_images(truth, list(files))[0]
    return truth, None


def with_names(rows: Some, source: Names | None, log: Log) -> Some:
    if source is None:
        return rows
    title = os.fspath(source) if isinstance(source, str | os.PathLike) else "the names given"
    side = "ground truth's" if isinstance(rows, GroundTruth) else "detections'"
    log.notes.append(f"The {side} class names are from {title}.")
    return named(rows, read_names(source), title)


def _with_images(truth: GroundTruth, ids: Sequence[Id]) -> tuple[GroundTruth, list[Id]]:
    """The ground truth with these images too, and its id for each."""
    old = truth.images
    paired = [
        unused_id(old, without_image_extension(given) if isinstance(given, str) else given)
        if own is None
        else own
        for own, given in zip(pair_images(truth, ids).ids, ids, strict=True)
    ]
    images = old.with_ids([*old.ids, *paired])
    if images.declared is not None:
        declared = images.declared | (old.positions(images.ids) < 0)
        images = Images(images.ids, images.fields, declared)
    return truth.reindex(images, truth.classes), paired


def _only_listed(truth: GroundTruth, ids: Sequence[Id], source: str, log: Log) -> GroundTruth:
    old = truth.images
    truth, paired = _with_images(truth, list(dict.fromkeys(ids)))
    new = [each for each in paired if each not in old.index]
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
    declared = Images(images.ids, images.fields, np.ones(len(images), bool))
    return truth.reindex(declared, truth.classes)


def _with_image_labels(truth: GroundTruth, path: PathLike) -> GroundTruth:
    images, classes, present = read_image_labels(path)
    before = truth.images
    truth, image_ids = _with_images(truth, images.ids)
    if image_ids and not any(each in before.index for each in image_ids):
        raise InputError(
            f"{os.fspath(path)} has none of the images of {truth.origin.name}: it has "
            f"{short_repr(list(images.ids))}.",
            "no-shared-images",
        )
    table = Classes.of(classes.ids)
    paired = dict(zip(table.ids, pair_classes(truth, table).ids, strict=True))
    class_ids = [each if paired[each] is None else paired[each] for each in classes.ids]
    keys = ("neg_category_ids", "pos_category_ids")
    added: dict[Id, dict[str, list[Any]]] = defaultdict(lambda: {key: [] for key in keys})
    for image, label, there in zip(
        images.codes.tolist(), classes.codes.tolist(), present, strict=True
    ):
        added[image_ids[image]][keys[there]].append(class_ids[label])
    known = truth.classes
    if known.declared is None:
        known = known.with_ids([*known.ids, *cast(list[Id], class_ids)])
    return truth.reindex(with_fields(truth.images, added), known)
