"""Images that two columns of a table identify together: a video and a frame."""

from __future__ import annotations

import numpy as np

from deteval._utils.files import extension_of
from deteval.data import Categorical, Id
from deteval.data.names import VIDEO_EXTENSIONS
from deteval.formats.column_names import FRAMES, VIDEOS
from deteval.tabular.table import Table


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
    cells, codes = np.unique(
        videos.codes.astype(np.int64) * len(frames.ids) + frames.codes, return_inverse=True
    )
    is_certain = frame == column or _are_videos(images)
    if not is_certain and len(cells) == len(images.ids):
        return None
    pairs = [divmod(cell, len(frames.ids)) for cell in cells.tolist()]
    names = [f"{_without_extension(videos.ids[v])}/{frames.ids[f]}" for v, f in pairs]
    numbers_repeat = is_part or len(cells) > len(frames.ids) or not is_certain
    ids: list[Id] = list(names) if numbers_repeat else [frames.ids[f] for _, f in pairs]
    entries = {key: {"file_name": name} for key, name in zip(ids, names, strict=True)}
    return Categorical(ids, codes.astype(np.int32), entries)


def _are_videos(column: Categorical) -> bool:
    return any(extension_of(str(name)) in VIDEO_EXTENSIONS for name in column.ids[:10])


def _without_extension(video: Id) -> str:
    name = str(video)
    return name.rpartition(".")[0] or name if extension_of(name) in VIDEO_EXTENSIONS else name
