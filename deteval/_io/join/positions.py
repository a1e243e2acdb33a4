"""Pairs the images of two lists by their place, where nothing else would tell which is which."""

from __future__ import annotations

from deteval._data import Annotations, Detections, GroundTruth, Id, Images, Rows
from deteval._io.join.pairing import pair_detected_images
from deteval._utils.errors import InputError, Log
from deteval._utils.ids import NULL_ID
from deteval._utils.text import pluralize


def pair_by_position(
    truth: GroundTruth, detections: Detections, log: Log
) -> tuple[GroundTruth, Detections]:
    """If the inputs are lists of images, give those of one the ids of the other."""
    wanted, found = truth.metadata.order, detections.metadata.order
    if found is None and not len(detections.images):
        return truth, detections
    if truth.metadata.has_image_ids and detections.metadata.has_image_ids:
        # Ids on one side and files on the other cannot be compared.
        if wanted is None or found is None or _has_files(truth) == _has_files(detections):
            return truth, detections
        if pair_detected_images(truth, detections).found == len(detections.images):
            return truth, detections
    if wanted is None and len(truth.images) == 1 == len(found or ()):
        wanted = truth.images.ids
    if wanted is None or found is None:
        listed, other = (detections, truth) if wanted is None else (truth, detections)
        raise InputError(
            f"The {listed.origin.name} do not say which image each is of, and the images of "
            f"{other.origin.name} are in no order. Give a mapping from each image's id or file "
            "name, or an 'image_id' in each dict.",
            "missing-field",
        )
    if len(wanted) != len(found):
        raise InputError(
            f"{detections.origin.name} has {pluralize(len(found), 'image')} and "
            f"{truth.origin.name} has {len(wanted):,}. Give one entry per image on both sides, "
            "empty images too."
        )
    log.notes.append("The images were paired by their place in the two lists.")
    if truth.metadata.has_image_ids or not detections.metadata.has_image_ids:
        return truth, _renamed(detections, found, wanted)
    return _renamed(truth, wanted, found), detections


def _has_files(rows: Annotations) -> bool:
    return any(rows.images.file_names)


def _renamed(rows: Rows, old: tuple[Id, ...], new: tuple[Id, ...]) -> Rows:
    """The rows on the other list's ids. If that repeats an image, its first place counts."""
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
