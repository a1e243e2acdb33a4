"""Joins two sides that do not simply share their ids: images, then coordinates, then classes."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from deteval.data.columns import Detections, GroundTruth, Rows
from deteval.data.tables import Classes, Id, Images
from deteval.errors import Finding, InputError, counted, shown
from deteval.formats.files import PathLike
from deteval.formats.folders import without_image_extension
from deteval.formats.images import as_image_ids, image_files, read_image_labels, read_image_list
from deteval.formats.names import read_names
from deteval.formats.numbering import Some, as_indices, named, shifted
from deteval.formats.options import Names, ReadOptions
from deteval.formats.pairing import (
    has_names,
    names_of,
    pair_by_id,
    pair_classes,
    pair_detected_images,
    pair_images,
    unused_id,
)
from deteval.formats.reading import Reading
from deteval.formats.sizes import (
    as_fractions,
    images_to_scale,
    in_pixels,
    no_size,
    sized_images,
    with_fields,
)

# Formats whose ids are the caller's own, so that sharing none may be meant.
_BY_ID = ("coco", "arrays")


class Log(NamedTuple):
    notes: list[str]
    findings: list[Finding]


def link(
    first: Reading, second: Reading, options: ReadOptions, log: Log
) -> tuple[GroundTruth, Detections]:
    truth, listed = complete_truth(first, options, log)
    if second.rows.origin.format == "ultralytics" and options.get("dt_format") in (None, "auto"):
        log.findings.extend(_rival_pairings(first.rows, second.rows))
    truth, detections, by = _join_images(truth, cast(Detections, second.rows), listed, log)
    nearby = (*first.image_folders, *second.image_folders)
    truth, detections = _same_coordinates(truth, detections, options, nearby, log)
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
        log.notes.append(f"Images were joined by {by}, and classes by {classes_by}.")
    return truth, detections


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
        from deteval.formats.hierarchy import expand_hierarchy

        before, truth = len(truth), expand_hierarchy(truth, hierarchy)
        log.notes.append(f"The class hierarchy added {counted(len(truth) - before, 'object')}.")
    given: Any = options.get("image_list")
    given = reading.image_list if given is None else given
    if given is not None:
        is_path = isinstance(given, str | os.PathLike)
        ids = as_image_ids(read_image_list(given) if is_path else given, "image_list")
        return _only_listed(
            truth, ids, os.fspath(given) if is_path else "the image list", log
        ), truth.images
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
    return truth.on_tables(images, truth.classes), paired


def _only_listed(truth: GroundTruth, ids: Sequence[Id], source: str, log: Log) -> GroundTruth:
    old = truth.images
    truth, paired = _with_images(truth, list(dict.fromkeys(ids)))
    new = [each for each in paired if each not in old.index]
    if len(new) == len(paired) or (new and old.declared is not None):
        raise InputError(
            f"{truth.origin.name} lacks {len(new):,} of the {counted(len(paired), 'image')} in "
            f"{source}: {shown(new)}. Check that both are of the same split.",
            "unknown-image",
        )
    images = truth.images.with_ids(paired)
    left_out = len(truth.images) - len(images)
    log.notes.append(
        f"Only the {counted(len(images), 'image')} in {source} count: {len(new):,} of them have no "
        f"labels, and {left_out:,} others were left out."
    )
    declared = Images(images.ids, images.fields, np.ones(len(images), bool))
    return truth.on_tables(declared, truth.classes)


def _with_image_labels(truth: GroundTruth, path: PathLike) -> GroundTruth:
    images, classes, present = read_image_labels(path)
    before = truth.images
    truth, image_ids = _with_images(truth, images.ids)
    if image_ids and not any(each in before.index for each in image_ids):
        raise InputError(
            f"{os.fspath(path)} has none of the images of {truth.origin.name}: it has "
            f"{shown(list(images.ids))}.",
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
    return truth.on_tables(with_fields(truth.images, added), known)


def _rival_pairings(truth: Rows, detections: Rows) -> list[Finding]:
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
        f"The image ids {shown(differ[:3])} of {detections.origin.name} are ids of some images in "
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
        every = truth.on_tables(merged, truth.classes)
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
            f"({shown(names_of(theirs)[0])}, {shown(names_of(ours)[0])}), so images were joined "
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
        truth.on_tables(images, truth.classes),
        detections.on_tables(images, detections.classes, ids),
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
        f"{len(strangers):,} of the {counted(total, 'image')} with detections "
        f"{'is' if len(strangers) == 1 else 'are'} not in "
        f"{'the image list' if listed else truth.origin.name}"
    )
    examples = (
        f"{detections.origin.name} has {shown(strangers[:3])}; the ground truth has "
        f"{shown(names_of(truth.images)[:3])}."
    )
    if len(strangers) == total and truth.origin.format not in _BY_ID:
        raise InputError(
            f"The two sides share no image. {examples} Give both the same names, or list the "
            "images with --image-list.",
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


def _same_coordinates(
    truth: GroundTruth,
    detections: Detections,
    options: ReadOptions,
    nearby: Sequence[str],
    log: Log,
) -> tuple[GroundTruth, Detections]:
    if not len(detections):
        detections = replace(detections, normalised=truth.normalised)
    if not len(truth):
        truth = replace(truth, normalised=detections.normalised)
    wanted = images_to_scale(truth, detections)
    if not wanted.any() and options.get("image_sizes") is None:
        return truth, detections
    images, sources = sized_images(truth, wanted, options, nearby)
    truth, detections = replace(truth, images=images), replace(detections, images=images)
    lacking = wanted & np.isnan(images.sizes).any(axis=1)
    unknown = np.zeros_like(lacking) if images.declared is None else ~images.declared
    if (lacking & ~unknown).any():
        one, other = (truth, detections) if truth.normalised else (detections, truth)
        if options.get("images") or options.get("image_sizes") is not None:
            raise no_size(images, lacking & ~unknown, f"{one.origin.name} is normalised")
        # Overlaps need no size where the side in pixels has no box.
        if not other.normalised and (other.shapes or np.isnan(images.sizes[other.image]).any()):
            reason = f"{one.origin.name} is normalised and {other.origin.name} is in pixels"
            raise no_size(images, lacking & ~unknown, reason)
        log.notes.append(
            f"The sizes of {counted(int(lacking.sum()), 'image')} are not known, so boxes were "
            "compared normalised and the size ranges are undefined; --images or --image-sizes "
            "gives them."
        )
        return as_fractions(truth), as_fractions(detections)
    if wanted.any():
        log.notes.append(f"Normalised boxes were scaled by the sizes from {' and '.join(sources)}.")
    if lacking.any():  # any size will do for an unknown image, which the checks refuse or drop
        unit = {images.ids[each]: {"width": 1, "height": 1} for each in np.flatnonzero(lacking)}
        images = with_fields(images, unit)
    return in_pixels(replace(truth, images=images)), in_pixels(replace(detections, images=images))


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
        log.notes.append(f"Only the detections have the classes {shown(others)}, which get no AP.")
    return (
        truth.on_tables(truth.images, classes),
        detections.on_tables(truth.images, classes, class_ids=ids),
        pairing.by,
    )


def _some(rows: Rows) -> str:
    classes = rows.classes
    return shown(list(classes.names if has_names(classes) else classes.ids)[:4])
