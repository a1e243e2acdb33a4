"""Choose the scenes and pictures that fit in one file, so that every class shows its errors."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from deteval._report.explorer.data import Explorer
from deteval._report.explorer.listing import Listing
from deteval._report.explorer.packing import pack
from deteval._report.explorer.scenes import Scenes
from deteval._report.pictures import Picture, PictureFolder, embedded
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, IndexArray

_SHARE_OF_PICTURES = 0.7
_PICTURE_BYTES = 24_000, 160_000  # the least and the most for one
_BYTES_PER_DETECTION = 100  # of the budget: about a quarter goes to scores below the threshold
_ROWS_PER_IMAGE = 2000
_FRAMES_AROUND = 2  # on either side of the frames of a switch
_IMAGES_PER_CHUNK = 8, 256  # at first, and at most


@dataclass(frozen=True)
class Embedded:
    chunks: list[bytes]  # packed lists of scenes
    pictures: dict[int, Picture]  # of every image that was tried
    n_scenes: int
    floor: float | None  # detections below it are not drawn, unless they explain an object


def embed(explorer: Explorer, folder: PictureFolder | None, budget: int) -> Embedded:
    """Pack scenes and pictures, most important first, up to `budget` bytes before base64."""
    order = _by_importance(explorer)
    pictures = _pictures(explorer, folder, order, int(budget * _SHARE_OF_PICTURES))
    for_shapes = budget - sum(len(picture.url or "") for picture in pictures.values()) * 3 // 4
    floor = _floor(explorer, for_shapes // _BYTES_PER_DETECTION // len(explorer.models))
    drawn = [_drawn(explorer, at, floor) for at in range(len(explorer.models))]
    scenes = Scenes(explorer, drawn, _ROWS_PER_IMAGE)
    chunks: list[bytes] = []
    done, longest = 0, _IMAGES_PER_CHUNK[1]
    while done < len(order) and longest > 0:
        parts = _growing_parts(order[done:], longest)
        packed = parallel.imap(lambda part: pack(scenes.of(part, pictures)), parts)
        for part, chunk in zip(parts, packed, strict=True):
            if len(chunk) > budget and chunks:
                longest = len(part) // 4
                break
            chunks.append(chunk)
            budget, done = budget - len(chunk), done + len(part)
    kept = {at: pictures[at] for at in order[:done].tolist() if at in pictures}
    return Embedded(chunks, kept, done, floor)


def _growing_parts(images: IndexArray, longest: int) -> list[IndexArray]:
    """Cut images into parts that double in length, so that little is packed in vain."""
    parts, length = [], _IMAGES_PER_CHUNK[0]
    while len(images):
        length = min(length, longest)
        parts.append(images[:length])
        images, length = images[length:], 2 * length
    return parts


def _pictures(
    explorer: Explorer, folder: PictureFolder | None, order: IndexArray, budget: int
) -> dict[int, Picture]:
    if folder is None or not len(order):
        return {}
    bytes_per_picture = int(np.clip(budget // len(order), *_PICTURE_BYTES))

    def load(image: int) -> Picture:
        return embedded(folder, explorer.images.ids[image], bytes_per_picture)

    pictures, images = {}, order.tolist()
    for image, picture in zip(
        images, parallel.imap(load, images, "Reducing pictures"), strict=True
    ):
        if (budget := budget - len(picture.url or "") * 3 // 4) < 0:
            break
        pictures[image] = picture
    return pictures


def _floor(explorer: Explorer, count: int) -> float | None:
    scores = [
        model.score[max(count, 0)] for model in explorer.models if len(model.score) > count > 0
    ]
    if count <= 0 or scores:
        return min(float(max(scores, default=explorer.score)), explorer.score)
    return None


def _drawn(explorer: Explorer, at: int, floor: float | None) -> BoolArray:
    """Flag a model's detections from the floor up, and those that a card shows as evidence."""
    model, suspects = explorer.models[at], explorer.suspects
    drawn = np.append(model.score >= (-np.inf if floor is None else floor), False)
    drawn[model.first_layer.finder] = drawn[model.places[model.types.fixers]] = True
    drawn[model.first_layer.mistaken] = drawn[model.places[suspects.detection_rows[:, at]]] = True
    if explorer.video:
        drawn[:-1] |= np.isin(model.image, explorer.video.near_switches(0))
    return drawn[:-1]


def _by_importance(explorer: Explorer) -> IndexArray:
    """Order the images by taking the first of each list of errors, then the second, and so on."""
    n_images = len(explorer.images)
    turn = np.full(n_images, np.inf)
    for weight, group, image in _lists(explorer):
        order = np.argsort(group, kind="stable")
        rank = np.arange(len(group)) - np.searchsorted(group[order], group[order])
        np.minimum.at(turn, image[order], (rank + 1) / weight)
    return np.argsort(turn, kind="stable").astype(np.int32)


def _lists(explorer: Explorer) -> Iterator[tuple[float, IndexArray, IndexArray]]:
    """Yield the lists that the page shows first: a weight, and each item's list and image."""
    if explorer.video:
        pairs, around = (
            explorer.video.near_switches(0),
            explorer.video.near_switches(_FRAMES_AROUND),
        )
        yield 12 * (len(pairs) + 1), np.zeros_like(pairs), pairs  # all before any other image
        yield 36, np.zeros_like(around), around
    yield 6, np.zeros_like(explorer.suspects.image), explorer.suspects.image
    listing = Listing(explorer, explorer.score)
    for at, model in enumerate(explorer.models):
        alarms, misses = listing.of("errors", at)
        false_on, missed_on = listing.images(alarms), listing.images(misses)
        errors = np.bincount(np.r_[false_on, missed_on], minlength=len(explorer.images))
        worst = np.argsort(-errors, kind="stable")[: np.count_nonzero(errors)].astype(np.int32)
        for images in (false_on, missed_on, worst):
            yield 12, np.zeros_like(images), images
        yield 2, model.first_layer.outcome[alarms.rows].astype(np.int32), false_on
        yield 1, model.label[alarms.rows], false_on
        yield 1, model.object_label[misses.rows], missed_on
    if len(explorer.models) == 2:
        for images in map(listing.images, (*listing.of("broke", 1), *listing.of("fixed", 1))):
            yield 12, np.zeros_like(images), images
