"""Finds detections on the wrong images: their ids are the numbers of files, or count otherwise.

Frames of a video are the usual case: files count from 0 and ids from 1, and since neighbours look
alike, the wrong join gives a score that seems right.
"""

from __future__ import annotations

import re

import numpy as np

from deteval._data import Detections, GroundTruth, Images
from deteval._io.box_sample import SMALL_SAMPLE, BoxSample, clearly_helps, far_more, is_clear_gain
from deteval._utils.arrays import IndexArray
from deteval._utils.errors import Finding, short_repr, suggest

_FIRST_LOOK = 16  # images
_NUMBERED = re.compile(r"(?:.*[/\\])?([0-9]{1,18})(?:\.\w+)?")


def check_file_numbers(truth: GroundTruth, detections: Detections) -> list[Finding]:
    """Warn if the boxes clearly fit better where their image ids are read as file names."""
    images = detections.images
    some = range(0, len(images), len(images) // _FIRST_LOOK + 1)
    if all(_file_number(images, row) in (None, number_in(images.ids[row])) for row in some):
        return []
    detected = detections._per_image > 0
    # The fit is compared on some of the files, because parsing every name takes much longer.
    named = _images_by_file(images, step=int(detected.sum()) // SMALL_SAMPLE + 1)
    sample = BoxSample.of(truth, detections, among=np.flatnonzero(named >= 0))
    by_id, by_name = sample.as_read, sample.with_images(named).fit()
    if not is_clear_gain(by_name.overlap, by_id.overlap):
        return []
    named = _images_by_file(images, step=1)
    moved = named[detections.image] != detections.image
    if (named[detected] < 0).any() or not moved.any():  # each detection needs exactly one file
        return []
    row = int(moved.argmax())
    joined, names = detections.image[row], truth.images.file_names
    message = (
        f"{detections.location(row)}: the image was joined by id, to {short_repr(names[joined])}, "
        f"but may be {short_repr(names[named[joined]])}. With the ids read as file names, the "
        f"boxes fit better: a mean IoU of {by_name.overlap.mean():.2f} against "
        f"{by_id.overlap.mean():.2f}. If they are file names, "
        f"{detections.conventions.file_name_advice}."
    )
    # The number of confident detections that lie on an object stands in for mAP@0.5.
    is_decisive = far_more(by_name.n_matched, by_id.n_matched)
    return [Finding("ambiguous-join", message, len(detections), tolerated=not is_decisive)]


def check_early_frames(sample: BoxSample) -> list[Finding]:
    """Refuse boxes that clearly fit each next frame better, as those of frames counted from 0 do.

    A tracker may lag behind its objects, so the frame before is no such evidence.
    """
    images = sample.truth.images
    if not images.are_frames:
        return []
    places = list(zip(images.sequence, images.frame.tolist(), strict=True))
    index = {place: at for at, place in enumerate(places)}
    following = [index.get((name, frame + 1), at) for at, (name, frame) in enumerate(places)]
    as_read, moved = sample.as_read, sample.with_images(np.array(following, np.int32)).fit()
    if not clearly_helps(moved.fit_score, as_read.fit_score):
        return []
    message = (
        f"{sample.detections.origin.name} seems to count its frames from one less than "
        f"{sample.truth.origin.name} does. Its boxes fit each next frame better: a mean IoU of "
        f"{moved.overlap.mean():.2f} against {as_read.overlap.mean():.2f}. "
    ) + suggest("Pass {}.", dt_image_offset=-1)
    return [Finding("image-offset", message, len(sample.detections))]


def number_in(name: object) -> int | None:
    """Return the number that an id or a file's stem is, if it is one."""
    match = _NUMBERED.fullmatch(str(name))
    return int(match[1]) if match else None


def _file_number(images: Images, row: int) -> int | None:
    return number_in(images.fields[row].get("file_name"))


def _images_by_file(images: Images, step: int) -> IndexArray:
    """For each image id, find the one image whose file has that number, or else give -1.

    Only every `step`-th file is looked at.
    """
    files = np.arange(0, len(images), step)
    stems = [_file_number(images, row) for row in files.tolist()]
    numbers = np.array([-1 if stem is None else stem for stem in stems], np.int64)
    if images.numbers is not None:
        rows = np.where(numbers < 0, -1, images.number_positions(numbers))
    else:
        index = {number_in(image_id): row for row, image_id in enumerate(images.ids)} | {None: -1}
        rows = np.array([index.get(stem, -1) for stem in stems])
    files, rows = files[rows >= 0], rows[rows >= 0]
    named = np.full(len(images), -1, np.int32)
    named[rows] = np.where(np.bincount(rows)[rows] == 1, files, -1)
    return named
