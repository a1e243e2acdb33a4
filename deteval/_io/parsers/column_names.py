"""What the columns of a table of boxes may be called."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import chain
from typing import Any

from deteval._data.names import IMAGE_EXTENSIONS
from deteval._io.parsers.special_rows import ROTATIONS
from deteval._io.tables.header import Header, column_key
from deteval._utils.choices import BoxFormat
from deteval._utils.errors import InputError, short_repr
from deteval._utils.files import extension_of

# Names are matched without letter case, spaces or punctuation. Earlier ones are preferred.
IMAGE_IDS = ("image_id", "img_id")
FRAMES = ("frame", "frame_id", "frame_index", "frame_idx", "frame_number", "frame_num", "frame_no")
VIDEOS = (
    "video", "video_id", "video_name", "video_path", "video_file", "sequence", "sequence_id",
    "seq", "clip", "clip_id", "camera", "camera_id",
)  # fmt: skip
IMAGE_FILES = (
    "file_name", "image", "image_name", "image_path", "image_file", "image_filename", "file_path",
    "img", "img_name", "img_path", "file", "path", "stem",
)  # fmt: skip
IMAGE_NAMES = (*IMAGE_FILES, *FRAMES)
# A number in one of the others may be an id.
FILE_NAMES = [name for name in IMAGE_FILES if name not in ("image", "img")]
CLASS_IDS = ("class_id", "category_id", "label_id", "class_index", "cls_id", "cat_id")
CLASS_NAMES = ("class_name", "category_name", "label_name")
CLASSES = ("class", "label", "category", "cls", "classes", "labels")
SCORES = (
    "score", "confidence", "conf", "confidence_score", "probability", "prob", "scores",
    "pred_score", "pred_conf", "det_score", "detection_score", "detection_scores",
)  # fmt: skip
WIDTHS = ("image_width", "img_width", "img_w", "original_width", "orig_width", "frame_width")
HEIGHTS = ("image_height", "img_height", "img_h", "original_height", "orig_height", "frame_height")
GROUP_OF = ("is_group_of", "group_of")
FLAGS = {
    "crowd": ("iscrowd", "crowd", *GROUP_OF),
    "difficult": ("difficult", "is_difficult"),
    "ignore": ("ignore",),
}
_LEFT, _TOP = ("xmin", "x1", "left", "xtl", "minx"), ("ymin", "y1", "top", "ytl", "miny")
_RIGHT, _BOTTOM = ("xmax", "x2", "right", "xbr", "maxx"), ("ymax", "y2", "bottom", "ybr", "maxy")
_SIZE = (("w", "width"), ("h", "height"))
_CENTRE = [
    (f"c{axis}", f"{axis}c", f"{axis}center", f"center{axis}", f"{axis}centre", f"centre{axis}")
    for axis in "xy"
]
# None: x and y may be a corner or the centre.
BOXES: list[tuple[Any, list[list[str]]]] = [
    (
        box_format,
        [
            [prefix + name for prefix in ("bbox", "box", "bb", "") for name in group]
            for group in names
        ],
    )
    for box_format, names in (
        ("xyxy", (("x0",), ("y0",), ("x1",), ("y1",))),
        ("xyxy", (_LEFT, _TOP, _RIGHT, _BOTTOM)),
        ("cxcywh", (*_CENTRE, *_SIZE)),
        ("xywh", (_LEFT, _TOP, *_SIZE)),
        (None, (("x",), ("y",), *_SIZE)),
    )
]
WHOLE_BOXES = ("bbox", "box")
HEADERS = (
    *IMAGE_IDS, *IMAGE_NAMES, *CLASS_IDS, *CLASS_NAMES, *CLASSES, *SCORES, *WHOLE_BOXES,
    *(name for _, box in BOXES for names in box for name in names),
)  # fmt: skip
USED_COLUMNS = (
    *HEADERS, *WIDTHS, *HEIGHTS, *chain(*FLAGS.values()), *VIDEOS, *ROTATIONS, "name", "id", "area",
    "patient_id",
)  # fmt: skip


def names_picture(text: str) -> bool:
    """Whether a text holds the name of a picture's file."""
    return bool(re.search(rf"\w\.(?:{'|'.join(sorted(IMAGE_EXTENSIONS))})\b", text, re.IGNORECASE))


def names_box(columns: Iterable[str]) -> bool:
    """Whether there are columns for a box among these."""
    keys = set(map(column_key, columns))
    alternatives = [*(box for _, box in BOXES), [list(WHOLE_BOXES)]]
    return any(all(any(name in keys for name in names) for names in box) for box in alternatives)


def find_box(table: Header) -> tuple[BoxFormat | None, list[int]]:
    """Return the box format, if the names show it, and the box's one or four columns."""
    for box_format, box in BOXES:
        if all(not set(table.keys).isdisjoint(map(column_key, names)) for names in box):
            return box_format, [table.require(*names) for names in box]
    if (whole := table.find(*WHOLE_BOXES)) is not None:
        return None, [whole]
    if extension_of(table.name) in ("json", "jsonl", "ndjson"):
        raise InputError(
            f"{table.name} is in no known layout of JSON: its records have the keys "
            f"{short_repr(list(table.columns))}, and no columns for a box. Write one flat record "
            "for each box, with the keys image, class, xmin, ymin, xmax and ymax, a score for "
            "detections, and for tracks frame and track_id in place of image.",
            "missing-column",
        )
    raise InputError(
        f"{table.name} has no columns for a box; its header is {short_repr(list(table.columns))}. "
        "Name the columns in a header row: image, class, and xmin, ymin, xmax, ymax (or x, y, "
        "width, height, or cx, cy, width, height).",
        "missing-column",
    )


def box_and_score(table: Header) -> list[list[int]]:
    """Find the columns that are read directly as numbers. A faulty header is refused later."""
    try:
        score = table.find(*SCORES)
        return [find_box(table)[1], *([] if score is None else [[score]])]
    except InputError:
        return []
