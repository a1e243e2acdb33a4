"""Joins two sides that do not simply share their ids: images, then coordinates, then classes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import numpy as np

from deteval.align.classes import as_indices, shifted
from deteval.align.completion import complete_truth, with_names
from deteval.align.coordinates import with_fields
from deteval.align.pairing import (
    has_names,
    names_of,
    pair_by_id,
    pair_classes,
    pair_detected_images,
    unused_id,
)
from deteval.data.annotations import Annotations, Detections, GroundTruth
from deteval.data.ids import Id
from deteval.data.tables import Classes, Images
from deteval.errors import InputError, pluralize, short_repr
from deteval.findings import Finding
from deteval.formats.options import Names, ReadOptions
from deteval.formats.reading import Log, Reading, how_joined
from deteval.formats.scaling import same_coordinates
from deteval.formats.sidecars.class_names import read_names

# Formats whose ids are the caller's own, so that sharing none may be meant.
_BY_ID = ("coco", "arrays")


def link(
    first: Reading, second: Reading, options: ReadOptions, log: Log
) -> tuple[GroundTruth, Detections]:
    truth, listed = complete_truth(first, options, log)
    if second.rows.origin.format == "ultralytics" and options.get("dt_format") in (None, "auto"):
        log.findings.extend(_rival_pairings(first.rows, second.rows))
    truth, detections, by = _join_images(truth, cast(Detections, second.rows), listed, log)
    nearby = (*first.image_folders, *second.image_folders)
    truth, detections = same_coordinates(truth, detections, options, nearby, log)
    offset, names = options.get("dt_class_offset"), options.get("dt_names")
    if offset is not None:
        detections = shifted(detections, offset)
    elif _may_be_ultralytics(truth, detections, names):
        detections, note = as_indices(
            truth, detections, None if names is None else read_names(names)
        )
        log.notes.append(note)
    # A list that merely lies nearby does not overrule what the caller says about the ids.
    if names is None and offset is None and second.names != first.names:
        names = second.names
    detections = with_names(detections, names, log)
    truth, detections, classes_by = _join_classes(truth, detections, log)
    if first.how or second.how:
        log.notes.append(how_joined(truth, by, classes_by))
    return truth, detections


def _rival_pairings(truth: Annotations, detections: Annotations) -> list[Finding]:
    """Speak if ids that were taken for file stems are all ids too, but of other images."""
    ids = detections.images.ids
    by_id = pair_by_id(truth.images, ids)
    if by_id.found < len(ids) or truth.origin.format not in _BY_ID:
        return []
    by_name = pair_detected_images(truth, detections)
    differ = [
        each for each, one, other in zip(ids, by_id.ids, by_name.ids, strict=True) if one != other
    ]
    if not differ:
        return []
    message = (
        f"The image ids {short_repr(differ[:3])} of {detections.origin.name} are ids of some images in "
        f"{truth.origin.name}, and the file names of others. They were read as file names. Pass "
        "--dt-format ultralytics if that is right, or --dt-format coco to join by id."
    )
    return [Finding("ambiguous-join", message, len(differ))]


def _join_images(
    truth: GroundTruth, detections: Detections, unlisted: Images | None, log: Log
) -> tuple[GroundTruth, Detections, str]:
    """Both sides on one table of images. `unlisted`: a list chose the images, from these."""
    theirs, ours = detections.images, truth.images
    # Pairing with all the images keeps one that is not listed from passing for one that is.
    every = truth
    if unlisted is not None:
        merged = Images.of(
            (), dict(zip(unlisted.ids + ours.ids, unlisted.fields + ours.fields, strict=True))
        )
        every = truth.reindex(merged, truth.classes)
    pairing = pair_detected_images(every, detections)
    own_names: Sequence[Id] = theirs.ids if pairing.by == "id" else names_of(theirs)
    ids = [
        unused_id(every.images, name) if own is None else own
        for own, name in zip(pairing.ids, own_names, strict=True)
    ]
    used = np.bincount(detections.image, minlength=len(theirs)) > 0
    strangers = [
        each for each, has in zip(ids, used, strict=True) if has and each not in ours.index
    ]
    _report_strangers(truth, detections, strangers, int(used.sum()), unlisted is not None, log)
    if pairing.by == "id" and any(theirs.file_names) and any(ours.file_names):
        message = (
            f"{detections.origin.name} and {truth.origin.name} share no file name "
            f"({short_repr(names_of(theirs)[0])}, {short_repr(names_of(ours)[0])}), so images were joined "
            "by id. Check that they are the same images."
        )
        log.findings.append(Finding("image-names-differ", message, len(theirs)))
    images = ours if unlisted is not None else ours.with_ids([*ours.ids, *strangers])
    if any(theirs.fields):
        lacking = np.isnan(images.sizes.sum(axis=1))
        sizes = {
            each: {key: entry[key] for key in ("width", "height") if key in entry}
            for each, entry in zip(ids, theirs.fields, strict=True)
            if each in images.index and lacking[images.index[each]]
        }
        images = with_fields(images, sizes)
    return (
        truth.reindex(images, truth.classes),
        detections.reindex(images, detections.classes, ids),
        pairing.by,
    )


def _report_strangers(
    truth: GroundTruth,
    detections: Detections,
    strangers: list[Id],
    total: int,
    listed: bool,
    log: Log,
) -> None:
    """Speak of images with detections that the ground truth does not have."""
    if not strangers or not len(truth) or (truth.images.declared is not None and not listed):
        return  # the checks refuse an image that is not in the ground truth's own list
    share = (
        f"{len(strangers):,} of the {pluralize(total, 'image')} with detections "
        f"{'is' if len(strangers) == 1 else 'are'} not in "
        f"{'the image list' if listed else truth.origin.name}"
    )
    examples = (
        f"{detections.origin.name} has {short_repr(strangers[:3])}; the ground truth has "
        f"{short_repr(names_of(truth.images)[:3])}."
    )
    if len(strangers) == total and truth.origin.format not in _BY_ID:
        raise InputError(
            f"The two sides share no image. {examples} Check that both are of the same split "
            "(a data.yaml stands for its val split). Give both the same names, or list the images "
            "with --image-list.",
            "no-shared-images",
        )
    if listed:
        log.notes.append(f"{share}; those detections were left out.")
    elif len(strangers) > total / 2:
        message = (
            f"{share}; such an image counts as background. {examples} If that is right, list the "
            "images with --image-list or --images."
        )
        log.findings.append(Finding("few-shared-images", message, len(strangers)))
    else:
        log.notes.append(f"{share}; such an image counts as background.")


def _may_be_ultralytics(truth: GroundTruth, detections: Detections, names: Names | None) -> bool:
    """Whether bare COCO results meet a list of classes that counts from 0."""
    classes = detections.classes
    return (
        detections.origin.format in ("coco", "ultralytics")
        and (truth.origin.format == "yolo" or names is not None or _counts_from_list(truth))
        and bool(len(detections) and len(truth))
        and not any(classes.fields)
        and all(isinstance(each, int) for each in classes.ids)
    )


def _counts_from_list(truth: GroundTruth) -> bool:
    """Whether the classes of a format that has only names were numbered by --gt-names."""
    return truth.origin.format in ("voc", "cvat", "labelme", "text") and 0 in truth.classes.index


def _join_classes(
    truth: GroundTruth, detections: Detections, log: Log
) -> tuple[GroundTruth, Detections, str]:
    ours, theirs = truth.classes, detections.classes
    pairing = pair_classes(truth, theirs)
    both = (
        f"{truth.origin.name} has {_some(truth)}; {detections.origin.name} has {_some(detections)}."
    )
    if not pairing.found and pairing.by == "name":
        by_id = pair_classes(truth, Classes.of(theirs.ids))
        if by_id.found:
            pairing = by_id
            message = f"The two sides share no class name, so classes were joined by id. {both}"
            log.findings.append(Finding("class-names-differ", message, len(theirs)))
    if not pairing.found and len(truth) and len(detections):
        if has_names(ours) != has_names(theirs) and {*map(type, ours.ids)} != {
            *map(type, theirs.ids)
        }:
            flag = "--dt-names" if has_names(ours) else "--gt-names"
            raise InputError(
                f"One side names its classes and the other numbers them. {both} Pass {flag} with "
                "a file of the names, one a line, in the order of their numbers.",
                "no-names",
            )
        if ours.declared is None and truth.origin.format not in _BY_ID:
            message = f"The two sides share no class, so nothing can match. {both}"
            log.findings.append(Finding("no-shared-classes", message, len(detections)))
    own_names = theirs.names if pairing.by == "name" else theirs.ids
    ids = [
        unused_id(ours, name) if own is None else own
        for own, name in zip(pairing.ids, own_names, strict=True)
    ]
    used = {ids[each] for each in np.flatnonzero(np.bincount(detections.label)).tolist()}
    classes = ours.with_ids([*ours.ids, *used])
    if ours.declared is None and (
        others := [each for each in classes.ids if each not in ours.index]
    ):
        log.notes.append(
            f"Only the detections have the classes {short_repr(others)}, which get no AP."
        )
    return (
        truth.reindex(truth.images, classes),
        detections.reindex(truth.images, classes, class_ids=ids),
        pairing.by,
    )


def _some(rows: Annotations) -> str:
    classes = rows.classes
    return short_repr(list(classes.names if has_names(classes) else classes.ids)[:4])
