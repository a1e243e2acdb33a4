"""Puts ground truth and detections on one table of images."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, product
from operator import ne

import numpy as np

from deteval._data import (
    Annotations,
    Detections,
    GroundTruth,
    Id,
    Images,
    Rows,
    size_fields,
    used_ids,
)
from deteval._data.id_tables import look_up
from deteval._io.join.pairing import Pairing, pair_by_id, pair_detected_images
from deteval._io.join.sizes import disagree
from deteval._io.options import ReadOptions, SourceOptions
from deteval._utils.errors import Hint, InputError, Log, Message, short_repr, suggest
from deteval._utils.files import extension_of
from deteval._utils.ids import NULL_ID
from deteval._utils.text import pluralize

_FEW_IMAGES = 5  # fewer without labels are no sign that the labels are incomplete


def join_images(
    truth: GroundTruth,
    detections: Detections,
    all_images: Images | None,
    options: ReadOptions,
    log: Log,
    may_scale: bool,
) -> tuple[GroundTruth, Detections, str]:
    """Put both inputs on one table of images, and say what they were joined by.

    If a list chose the ground truth's images, `all_images` holds those that it chose from.
    """
    if offset := options.dt_image_offset:
        detections = _shift_images(detections, offset)
    if truth.metadata.first_frame is not None:
        from deteval._io.join.frames import with_listed_frames

        truth = with_listed_frames(truth)
    known = truth.images
    if all_images is None and (joined := _on_known_numbers(truth, detections)) is not None:
        return truth, joined, "id"
    # Pairing with all the images keeps one that is not listed from passing for one that is.
    whole = truth
    if all_images is not None:
        entries = zip(all_images.ids + known.ids, [*all_images.fields, *known.fields], strict=True)
        whole = truth.reindex(Images.of((), dict(entries)), truth.classes)
    detections, pairing, new_ids = _paired(whole, detections, options, log)
    detected = detections.images
    if pairing.by == "id" and any(detected.file_names) and any(known.file_names):
        message = (
            f"{detections.origin.name} and {truth.origin.name} share no file name "
            f"({short_repr(detected.names[0])}, {short_repr(known.names[0])}), so images were "
            "joined by id. Check that they are the same images."
        )
        log.warn("image-names-differ", message, len(detected))
    if not pairing.n_paired and len(detections) and known.declared is not None:
        _check_names_can_join(truth, detections)
    ids = pairing.completed(whole.images, new_ids)
    images = known
    if not known.index.keys() >= set(ids):
        used = used_ids(detections.image, ids)
        unknown = [image_id for image_id in used if image_id not in known.index]
        is_default = options.image_list is None and options.split is None
        if is_default and len(used) - len(unknown) < min(len(used), len(known)) / 2:
            _check_split(truth, detections, len(used) - len(unknown), log)
        _report_unknown(truth, detections, unknown, len(used), all_images is not None, log)
        images = known if all_images is not None else known.with_ids([*known.ids, *unknown])
    if detections.metadata.lists_every_image and (
        absent := sorted(known.index.keys() - set(ids), key=str)
    ):
        message = (
            f"{detections.origin.name} has no entry for {len(absent):,} of the "
            f"{pluralize(len(known), 'image')} of {truth.origin.name}, such as "
            f"{short_repr(absent[0])}. Their objects count as missed. Give each an entry, even "
        )
        advice = suggest("an empty one. To score one split, pass its list with {}.", "image_list")
        has_objects = not set(used_ids(truth.image, known.ids)).isdisjoint(absent)
        is_wrong = has_objects and bool(len(detected))  # no results at all score 0
        log.warn("missing-results", message + advice, len(absent), tolerated=not is_wrong)
    stated = np.full((len(images) + 1, 2), np.nan)  # the last row takes the images left out
    if any(detected.fields):
        stated[images.positions(ids)] = detected.sizes
        lacking = set(compress(images.ids, images.lack_size))
        sizes = zip(ids, detected.sizes.tolist(), strict=True)
        images = images.with_fields(
            {key: size_fields(*size) for key, size in sizes if key in lacking}
        )
        if any(detected.sequence) or (detected.frame >= 0).any():
            from deteval._io.join.frames import with_detected_frames

            images = with_detected_frames(images, detected, ids)
    detections = detections.reindex(images, detections.classes, ids)
    truth = truth.reindex(images, truth.classes)
    may_differ = any(detected.fields) and options.dt_input_size is None
    if may_differ and disagree(images.sizes, stated[:-1]).any():
        from deteval._io.join.resized_copies import at_size_of_truth

        detections = at_size_of_truth(truth, detections, stated[:-1], may_scale, log)
    return truth, detections, pairing.by


def _on_known_numbers(truth: GroundTruth, detections: Detections) -> Detections | None:
    """Join the usual detections, whose images are bare numbers that the ground truth has too."""
    known, detected = truth.images, detections.images
    is_bare = detections.conventions.image_key == "id" and not detected.field_names
    if not is_bare or detections.metadata.lists_every_image or known.are_frames:
        return None
    if known.numbers is None or detected.numbers is None:
        return None
    places = known.number_positions(detected.numbers)
    if places.min() < 0:
        return None
    image = detections.image if len(places) == len(known) else look_up(places, detections.image)
    return replace(detections, images=known, image=image)


def _paired(
    truth: GroundTruth, detections: Detections, options: ReadOptions, log: Log
) -> tuple[Detections, Pairing, Sequence[Id]]:
    """Pair the images. Also return the detections, and the id that each image gets if it is new."""
    if truth.images.are_frames:
        from deteval._io.join.frames import pair_frames

        if by_frame := pair_frames(truth, detections, options.dt_image_offset is not None, log):
            return by_frame
    pairing, detected = pair_detected_images(truth, detections), detections.images
    if detections.conventions.image_key == "stem" and options.dt_format is None:
        _check_stems_are_not_ids(truth, detections, pairing, log)
    return detections, pairing, detected.ids if pairing.by == "id" else detected.names


def _check_names_can_join(truth: GroundTruth, detections: Detections) -> None:
    """Refuse images that have only file names, of which the ground truth lists none."""
    detected, known = detections.images, truth.images
    if len(known) and detected.ids == detected.file_names:
        advice = "Check that both are of the same split, and give the pictures the labels' names."
        if not any(known.file_names):
            advice = "Give each of its images a file_name, or name each picture after its id."
        raise InputError(
            f"The two sides share no image. {detections.origin.name} knows its images only by "
            f"their file names, {short_repr(detected.names[:3])}, and {truth.origin.name} has "
            f"{short_repr(known.names[:3])}. " + advice,
            "no-shared-images",
        )


def _shift_images(detections: Detections, offset: int) -> Detections:
    """Subtract from the number in each image's id, which keeps its form: 7, 007 or frame_7."""

    def shifted(image_id: Id) -> Id:
        if isinstance(image_id, int):
            return image_id - offset
        match = re.fullmatch(r"(.*?)([0-9]{1,18})(\.[A-Za-z]\w*)?", image_id)
        if not match:
            problem = f" needs numbered images, but {detections.origin.name} has "
            raise InputError(Message(Hint("dt_image_offset"), problem, f"{short_repr(image_id)}."))
        return f"{match[1]}{int(match[2]) - offset:0{width}d}{match[3] or ''}"

    old = detections.images
    # The padding of the first number is that of all: 009 is followed by 010 and 100.
    padded = re.search(r"(?<![0-9])(0[0-9]+)(\.[A-Za-z]\w*)?$", str(old.ids[0]) if old.ids else "")
    width = len(padded[1]) if padded else 1
    ids = list(map(shifted, old.ids))
    frames = {
        key: {"sequence": sequence, "frame": frame - offset}
        for key, sequence, frame in zip(ids, old.sequence, old.frame.tolist(), strict=True)
        if frame >= 0
    }
    return detections.reindex(Images.of(ids).with_fields(frames), detections.classes, ids)


def _check_stems_are_not_ids(
    truth: GroundTruth, detections: Detections, by_name: Pairing, log: Log
) -> None:
    """Warn if ids that were taken for file stems are all ids too, but of other images."""
    ids = detections.images.ids
    by_id = pair_by_id(truth.images, ids)
    differing = list(compress(ids, map(ne, by_id.ids, by_name.ids)))
    if differing and by_id.n_paired == len(ids) and truth.conventions.free_ids:
        message = (
            f"The image ids {short_repr(differing[:3])} of {detections.origin.name} are ids of "
            f"some images in {truth.origin.name}, and the file names of others. They were read as "
            "file names. "
        )
        hints = Hint("dt_format", "ultralytics"), Hint("dt_format", "coco")
        advice = suggest("Pass {} if that is right, or {} to join by id.", *hints)
        # The records state their file names beside the ids, so the evidence is weak.
        log.warn("ambiguous-join", message + advice, len(differing), tolerated=True)


def _check_split(truth: GroundTruth, detections: Detections, n_shared: int, log: Log) -> None:
    """Refuse detections that are of another split of a YOLO data set than the default one."""
    from deteval._io.formats.yolo.dataset import open_dataset

    paths = [path for path in truth.metadata.paths if extension_of(path) in ("yaml", "yml")]
    for path, split in product(paths[:1] if truth.metadata.split else (), ("test", "train")):
        try:
            labels = open_dataset(path, SourceOptions.of("gt", "bbox", ReadOptions(split=split)))
        except InputError:  # the data set has no such split
            continue
        stems = [os.path.splitext(os.path.basename(name))[0] for name in labels.labels.paths]
        other = replace(truth.take(np.zeros(len(truth), bool)), images=Images.of(stems))
        n_paired = pair_detected_images(other, detections).n_paired
        if n_paired > max(2 * n_shared, len(detections.images) / 2):
            message = (
                f"Of the {pluralize(len(detections.images), 'image')} of "
                f"{detections.origin.name}, the {split} split of {path} has {n_paired:,}, and the "
                f"{truth.metadata.split} split, which is the default, has {n_shared:,}. "
            ) + suggest("Pass {}.", split=split)
            if not n_shared:
                raise InputError(message, "no-shared-images")
            log.warn("few-shared-images", message, n_paired)
            return


def _report_unknown(
    truth: GroundTruth,
    detections: Detections,
    unknown: list[Id],
    total: int,
    listed: bool,
    log: Log,
) -> None:
    """Say how many of the `total` images with detections the ground truth does not have."""
    if not unknown or not len(truth) or (truth.images.declared is not None and not listed):
        return  # validation refuses an image that is not in the ground truth's own list
    share = (
        f"{len(unknown):,} of the {pluralize(total, 'image')} with detections "
        f"{'is' if len(unknown) == 1 else 'are'} not in "
        f"{'the list of images' if listed else truth.origin.name}"
    )
    examples = (
        f"{detections.origin.name} has {short_repr(unknown[:3])}; the ground truth has "
        f"{short_repr(truth.images.names[:3])}."
    )
    if len(unknown) == total and not truth.conventions.free_ids:
        raise InputError(
            f"The two sides share no image. {examples} Check that both are of the same split "
            "(a data.yaml stands for its val split by default). Give both the same names, "
            + suggest("or list the images with {}.", "image_list"),
            "no-shared-images",
        )
    if listed:
        log.notes.append(f"{share}; those detections were left out.")
    elif len(unknown) > total / 2:
        message = f"{share}; such an image counts as background. {examples} "
        advice = suggest(
            "Say which images are to be scored, with or without labels: pass {} with a list of "
            "them, or {} with their folder.",
            "image_list",
            "images",
        )
        is_weak = len(unknown) < _FEW_IMAGES
        log.warn("few-shared-images", message + advice, len(unknown), tolerated=is_weak)
    else:
        log.notes.append(f"{share}; such an image counts as background.")


def pair_by_position(
    truth: GroundTruth, detections: Detections, log: Log
) -> tuple[GroundTruth, Detections]:
    """If the inputs are lists of images, give those of one the ids of the other."""
    truth_ids, other_ids = truth.metadata.order, detections.metadata.order
    if other_ids is None and not len(detections.images):
        return truth, detections
    if truth_ids is None and not detections.metadata.has_image_ids and truth.images.are_frames:
        from deteval._io.join.frames import frames_by_position

        detections = frames_by_position(truth, detections, log)
    if truth.metadata.has_image_ids and detections.metadata.has_image_ids:
        # Ids on one side and files on the other cannot be compared.
        if truth_ids is None or other_ids is None or _has_files(truth) == _has_files(detections):
            return truth, detections
        if pair_detected_images(truth, detections).n_paired == len(detections.images):
            return truth, detections
    if truth_ids is None and len(truth.images) == 1 == len(other_ids or ()):
        truth_ids = truth.images.ids
    if truth_ids is None or other_ids is None:
        listed, other = (detections, truth) if truth_ids is None else (truth, detections)
        raise InputError(
            f"The {listed.origin.name} do not say which image each is of, and the images of "
            f"{other.origin.name} are in no order. Give a mapping from each image's id or file "
            "name, or an 'image_id' in each dict.",
            "missing-field",
        )
    if len(truth_ids) != len(other_ids):
        raise InputError(
            f"{detections.origin.name} has {pluralize(len(other_ids), 'image')} and "
            f"{truth.origin.name} has {len(truth_ids):,}. Give one entry per image on both sides, "
            "empty images too."
        )
    log.notes.append("The images were paired by their place in the two lists.")
    if truth.metadata.has_image_ids or not detections.metadata.has_image_ids:
        return truth, _renamed(detections, other_ids, truth_ids)
    return _renamed(truth, truth_ids, other_ids), detections


def _has_files(rows: Annotations) -> bool:
    return any(rows.images.file_names)


def _renamed(rows: Rows, old: tuple[Id, ...], new: tuple[Id, ...]) -> Rows:
    """Give the rows the other list's ids. If that repeats an image, its first place counts."""
    first = dict(zip(new[::-1], old[::-1], strict=True))
    table, is_truth = rows.images, isinstance(rows, GroundTruth)
    entries = {
        key: {
            k: v
            for k, v in table.fields[table.index[place]].items()
            if is_truth or k != "file_name"
        }
        for key, place in first.items()
    }
    new_id = {place: key for key, place in first.items()}
    ids = [new_id.get(place, NULL_ID) for place in table.ids]
    renamed = rows.reindex(Images.of((), entries), rows.classes, ids)
    return renamed.with_metadata(order=None, has_image_ids=True)
