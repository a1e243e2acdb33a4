"""Images that two columns of a table identify together: a video and a frame."""

from __future__ import annotations

from unicodedata import normalize

import numpy as np

from deteval._data import Categorical, Id, encode_ids
from deteval._data.names import VIDEO_EXTENSIONS
from deteval._io.parsers.column_names import FRAMES, VIDEOS
from deteval._io.tables.numbers import parse_number
from deteval._io.tables.table import Table
from deteval._utils.files import extension_of


def frames_of_videos(
    table: Table, column: int, images: Categorical, is_part: bool
) -> Categorical | None:
    """The images, with names such as ``clip/12``; None if the image `column` is enough.

    A frame keeps its own number as its id, unless another video has that number too.
    """
    frame, video = table.peek(*FRAMES), table.peek(*VIDEOS)
    if frame is not None and frame != column and (video is None or _are_videos(images)):
        videos, frames = images, table.ids(frame, may_be_empty=True)
    elif video is not None:
        videos, frames = table.ids(video, may_be_empty=True), images
    else:
        return None
    frames = _as_numbers(frames)
    cells, codes = np.unique(
        videos.codes.astype(np.int64) * len(frames.ids) + frames.codes, return_inverse=True
    )
    is_certain = frame == column or _are_videos(images)
    if not is_certain and len(cells) == len((videos if videos is images else frames).ids):
        return None
    pairs = [divmod(cell, len(frames.ids)) for cell in cells.tolist()]
    names = [f"{_without_extension(videos.ids[v])}/{frames.ids[f]}" for v, f in pairs]
    numbers_repeat = is_part or len(cells) > len(frames.ids) or not is_certain
    ids: list[Id] = list(names) if numbers_repeat else [frames.ids[f] for _, f in pairs]
    entries = {key: {"file_name": name} for key, name in zip(ids, names, strict=True)}
    return Categorical(ids, codes.astype(np.int32), entries)


def _as_numbers(frames: Categorical) -> Categorical:
    """A frame is the same however its number is written: 12, 012 or 1.2E+01."""
    numbers = [parse_number(normalize("NFKC", str(name))) for name in frames.ids]
    if not all(number is not None and number.is_integer() for number in numbers):
        return frames
    ids, codes = encode_ids(numbers, "frames")
    return Categorical(ids, codes[frames.codes])


def _are_videos(column: Categorical) -> bool:
    return any(extension_of(str(name)) in VIDEO_EXTENSIONS for name in column.ids[:10])


def _without_extension(video: Id) -> str:
    name = str(video)
    return name.rpartition(".")[0] or name if extension_of(name) in VIDEO_EXTENSIONS else name
