"""Detections that were joined to the wrong images: out of step, or by id for a file's number.

Frames of a video are the usual case: files count from 0 and ids from 1, and since neighbours look
alike, the wrong join gives a score that seems right.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from deteval._data import Detections
from deteval._detection.checks.readings import Hypothesis
from deteval._io.box_sample import MATCH_IOU, BoxSample, far_more, is_clear_gain
from deteval._utils.arrays import IndexArray
from deteval._utils.errors import Finding, short_repr, suggest
from deteval._utils.text import pluralize

_SAMPLE_SIZE = 16  # images
_NUMBERED = re.compile(r"(?:.*[/\\])?([0-9]{1,18})(?:\.\w+)?")


def order_readings(trial: BoxSample, *, thorough: bool) -> Iterator[Hypothesis]:
    """The detections as if they belonged to neighbouring images, or were in another order."""
    ids, detections = trial.truth.images.ids, trial.detections
    places = np.arange(len(ids), dtype=np.int32)
    if len(ids) < 3:
        return
    first, last = _number(ids[0]), _number(ids[-1])
    has_no_gaps = first is not None and last == first + len(ids) - 1
    for step in (sign * n for n in range(1, 6 if thorough else 2) for sign in (1, -1)):
        which = pluralize(abs(step), "place") + (" earlier" if step > 0 else " later")
        advice: str = "give each detection the id of the image that it was made on"
        if has_no_gaps and not detections.conventions.from_arrays:
            advice += suggest(", or pass {}", dt_image_offset=step)
        looks = f"out of step: each image's boxes fit the one {which}"
        yield Hypothesis("image-offset", looks, advice, images=np.roll(places, step))
    if thorough and isinstance(ids[-1], int):
        as_text = np.argsort(list(map(str, ids))).astype(np.int32)
        looks = "out of step, as if one list were sorted as text (1, 10, 2) and one as numbers"
        for images in (as_text, np.argsort(as_text).astype(np.int32)):
            yield Hypothesis("image-offset", looks, "pair the images by their ids", images=images)


def try_file_names(trial: BoxSample) -> list[Finding]:
    """Warn if the boxes clearly fit better where their image ids are read as file names."""
    truth, detections = trial.truth, trial.detections
    if (rivals := _rival_images(detections)) is None:
        return []
    named = np.arange(len(rivals), dtype=np.int32)
    named[rivals[rivals >= 0]] = np.flatnonzero(rivals >= 0)
    by_id, by_name = trial.as_read.overlap, trial.with_images(named).fit().overlap
    if not is_clear_gain(by_name, by_id):
        return []
    row = int((rivals[detections.image] != detections.image).argmax())
    own, names = detections.image[row], truth.images.file_names
    message = (
        f"{detections.location(row)}: the image was joined by id, to {short_repr(names[own])}, but "
        f"may be {short_repr(names[named[own]])}. With the ids read as file names, the boxes fit "
        f"better: a mean IoU of {by_name.mean():.2f} against {by_id.mean():.2f}. If they are file "
        "names, " + detections.conventions.file_name_advice + "."
    )
    # The share of the confident detections that lie on an object stands in for mAP@0.5.
    is_decisive = far_more(int(np.sum(by_name >= MATCH_IOU)), int(np.sum(by_id >= MATCH_IOU)))
    return [Finding("ambiguous-join", message, len(detections), tolerated=not is_decisive)]


def _rival_images(detections: Detections) -> IndexArray | None:
    """For each image, the one whose id is the number of its file, or -1.

    None unless that differs from the join by id, and leaves one place for every detection.
    """
    images = detections.images
    step = len(images) // _SAMPLE_SIZE + 1
    numbers = [_number(entry.get("file_name")) for entry in images.fields[::step]]
    if all(n in (None, _number(key)) for n, key in zip(numbers, images.ids[::step], strict=True)):
        return None
    # Every image with detections must have its file, so as large a share of files must name one.
    detected = np.bincount(detections.image, minlength=len(images)) > 0
    n_expected = detected.mean() * len(numbers)
    n_naming = sum(number in images.index for number in numbers)
    if step > 1 and isinstance(images.ids[-1], int) and n_naming < n_expected / 2 - 10:
        return None
    rows: Mapping[Any, int] = images.index
    if not isinstance(images.ids[-1], int):  # text sorts last
        rows = {_number(image_id): row for row, image_id in enumerate(images.ids)} | {None: -1}
    rivals, unclaimed = np.full(len(images), -1, np.int32), detected.tolist()
    for row, entry in enumerate(images.fields):
        if (rival := rows.get(_number(entry.get("file_name")), -1)) >= 0:
            if detected[rival] and not unclaimed[rival]:
                return None
            rivals[row], unclaimed[rival] = rival, False
    return None if any(unclaimed) else rivals


def _number(name: object) -> int | None:
    found = _NUMBERED.fullmatch(str(name))
    return int(found[1]) if found else None
