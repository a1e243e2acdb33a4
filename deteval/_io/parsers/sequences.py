"""Text files that each hold a video's boxes, with the frame's number first in each row."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._data import Categorical, Id
from deteval._data.id_tables import encode_integers
from deteval._data.tracks import track_numbers
from deteval._io.parsers.text_files import TextRows, require, whole_numbers

_LAST_FRAME = 2**31 - 1
_IN_FOLDER = r"/(gt/gt|det/det)$"


class VideoFacts(NamedTuple):
    """What a side file says about a video."""

    length: int  # in frames, or 0 if it is unknown
    size: Mapping[str, float]  # the `width` and `height` fields of its images


def frames_of_sequences(text: TextRows, facts: Sequence[VideoFacts] = ()) -> Categorical:
    """Return each row's image: its frame's number or, for several videos, a name like a/000012.

    The `facts` of each file add its frames without rows.
    """
    frames = whole_numbers(text.cells, 0, "the frame")
    require(text.cells, (frames >= 0) & (frames <= _LAST_FRAME), "a frame's number first")
    distinct, codes = encode_integers(np.asarray(text.cells.origin.file, np.int64) << 32 | frames)
    pairs = [divmod(cell, 1 << 32) for cell in distinct.tolist()]
    videos = sequence_names(text)
    from_zero = {file for file, frame in pairs if frame == 0}
    listed = (
        (file, place + (file not in from_zero))
        for file, video in enumerate(facts)
        for place in range(video.length)
    )
    entries: dict[Id, dict[str, Any]] = {}
    for file, frame in dict.fromkeys([*pairs, *listed]):
        entry = {"sequence": videos[file], "frame": frame, **(facts[file].size if facts else {})}
        if len(videos) == 1:
            entries[frame] = {"file_name": f"{frame:06d}.jpg", **entry}
        else:
            entries[f"{videos[file]}/{frame:06d}"] = entry
    return Categorical(list(entries), codes, entries)


def sequence_names(text: TextRows) -> list[str]:
    """Name each file's video by the file or, for ``NAME/gt/gt.txt``, by its folder."""
    stems = text.stems
    if len(stems) > 1:
        return [re.sub(_IN_FOLDER, "", stem) for stem in stems]
    paths = (os.path.abspath(path).replace(os.sep, "/") for path in text.cells.origin.files)
    return [os.path.basename(re.sub(_IN_FOLDER, "", os.path.splitext(path)[0])) for path in paths]


def tracks_of_sequences(text: TextRows) -> NDArray[np.int64]:
    """Return each row's track, which follows its frame."""
    return track_numbers(text.cells.numbers(1, "the track"))
