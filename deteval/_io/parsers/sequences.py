"""Text files that each hold a video's boxes, with the frame's number first in each row."""

from __future__ import annotations

import re

import numpy as np

from deteval._data import Categorical
from deteval._data.id_tables import encode_integers
from deteval._io.parsers.text_files import TextRows, require, whole_numbers

_LAST_FRAME = 2**31 - 1


def frames_of_sequences(text: TextRows) -> Categorical:
    """Return each row's image: its frame's number or, for several videos, a name like a/000012."""
    frames = whole_numbers(text.cells, 0, "the frame")
    require(text.cells, (frames >= 0) & (frames <= _LAST_FRAME), "a frame's number first")
    distinct, codes = encode_integers(np.asarray(text.cells.origin.file, np.int64) << 32 | frames)
    pairs = [divmod(cell, 1 << 32) for cell in distinct.tolist()]
    if len(text.stems) == 1:
        entries = {frame: {"file_name": f"{frame:06d}.jpg"} for _, frame in pairs}
        return Categorical(list(entries), codes, entries)
    videos = [re.sub(r"/(gt/gt|det/det)$", "", stem) for stem in text.stems]
    return Categorical([f"{videos[file]}/{frame:06d}" for file, frame in pairs], codes)
