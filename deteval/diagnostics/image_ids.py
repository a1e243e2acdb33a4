"""Numbers that were joined as image ids, and may be the names of other images' files.

Frames of a video are the usual case: files count from 0 and ids from 1, and since neighbours look
alike, the wrong join gives a score that seems right.
"""

from __future__ import annotations

import re

import numpy as np

from deteval._utils.arrays import IndexArray
from deteval.data import Detections

_SAMPLE_SIZE = 16  # images
_NUMBERED = re.compile(r"(?:.*[/\\])?([0-9]{1,18})(?:\.\w+)?")


def rival_images(detections: Detections) -> IndexArray | None:
    """For each image, the one whose id is the number of its file, or -1.

    None unless that differs from the join by id, and leaves one place for every detection.
    """
    images = detections.images
    step = len(images) // _SAMPLE_SIZE + 1
    sample = zip(images.ids[::step], images.fields[::step], strict=True)
    if all(
        _number(entry.get("file_name")) in (None, _number(image_id)) for image_id, entry in sample
    ):
        return None
    rows = {_number(image_id): row for row, image_id in enumerate(images.ids)} | {None: -1}
    rivals = np.array([rows.get(_number(name), -1) for name in images.file_names], np.int32)
    claims = np.bincount(rivals[rivals >= 0], minlength=len(images))
    return rivals if (claims[detections.image] == 1).all() else None


def _number(name: object) -> int | None:
    found = _NUMBERED.fullmatch(str(name))
    return int(found[1]) if found else None
