"""The shapes that people draw: outlines and masks with their upright boxes, and keypoints.

The decoders of masks raise ValueError for a damaged one.
"""

from __future__ import annotations

import base64
import io
import math
import zlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from deteval._data import Classes
from deteval._data.names import class_key
from deteval._data.shapes.masks import rle_of_patch
from deteval._utils.arrays import BoolArray
from deteval._utils.errors import InputError, Log, short_repr

Corners = Sequence[float]  # left, top, right and bottom
Ring = list[float]  # x, y, x, y and so on
Size = tuple[int, int]  # an image's width and height
_ELLIPSE_CORNERS = 72  # their polygon lacks about a thousandth of the area
MAX_BITMAP_PIXELS = 1 << 27
_PNG_MARK = b"\x89PNG"
COCO_KEYPOINTS = (
    "nose",
    *(
        f"{side}_{part}"
        for part in ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
        for side in ("left", "right")
    ),
)
MAX_KEYPOINTS = 2000
_MOST_OF_COCO = 12  # fewer of its names are a skeleton of their own, such as a face's
VISIBLE, HIDDEN, ABSENT = 2, 1, 0


class Shape(NamedTuple):
    corners: Corners
    rings: Sequence[Ring] = ()
    masks: Sequence[dict[str, Any]] = ()  # as COCO's RLE
    is_mask: bool = False  # it was drawn as one, even if only its box is kept

    def joined(self, other: Shape) -> Shape:
        """Join two parts of one object."""
        both = np.array([self.corners, other.corners], float)
        corners = [*both[:, :2].min(axis=0).tolist(), *both[:, 2:].max(axis=0).tolist()]
        return Shape(corners, [*self.rings, *other.rings], [*self.masks, *other.masks])

    def segmentation(self) -> Any:
        """Return the outlines or the mask as COCO's field holds them."""
        if not self.masks:
            return self.rings
        if len(self.masks) == 1 and not self.rings:
            return self.masks[0]
        from pycocotools import mask as codec

        size = self.masks[0]["size"]
        drawn = [codec.frPyObjects([ring], *size)[0] for ring in self.rings if len(ring) >= 6]
        return codec.merge([*drawn, *codec.frPyObjects(list(self.masks), *size)])


def polygon(
    points: Iterable[Sequence[Any]], holes: Iterable[Iterable[Sequence[Any]]] = ()
) -> Shape:
    """Make an outline from x and y pairs. Each hole is joined to it by a slit of no width."""
    ring = _ring(points)
    xs, ys = ring[::2], ring[1::2]
    corners = [math.nan] * 4 if math.isnan(sum(ring)) else [min(xs), min(ys), max(xs), max(ys)]
    for hole in map(_ring, holes):
        ring = [*ring, *ring[:2], *hole, *hole[:2]]
    return Shape(corners, [ring])


def _ring(points: Iterable[Sequence[Any]]) -> Ring:
    ring = list(map(float, chain.from_iterable((x, y) for x, y in points)))
    if not ring:
        raise ValueError("an outline has no points")
    return ring


def turned_box(x: float, y: float, width: float, height: float, angle: float) -> Shape:
    """Make a box that is turned clockwise about its centre, by an angle in radians."""
    cos, sin = _cos_and_sin(angle)
    half = ((-width, -height), (width, -height), (width, height), (-width, height))
    return polygon((x + (a * cos - b * sin) / 2, y + (a * sin + b * cos) / 2) for a, b in half)


def ellipse(x: float, y: float, radius_x: float, radius_y: float, angle: float = 0) -> Shape:
    """Make an ellipse that is turned clockwise about its centre. Its box is exact."""
    cos, sin = _cos_and_sin(angle)
    steps = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
    with np.errstate(all="ignore"):  # validation reports such rows
        along, across = radius_x * np.cos(steps), radius_y * np.sin(steps)
        ring = np.column_stack([x + along * cos - across * sin, y + along * sin + across * cos])
    a, b = math.hypot(radius_x * cos, radius_y * sin), math.hypot(radius_x * sin, radius_y * cos)
    return Shape([x - a, y - b, x + a, y + b], [ring.ravel().tolist()])


def _cos_and_sin(angle: float) -> tuple[float, float]:
    return (math.cos(angle), math.sin(angle)) if math.isfinite(angle) else (math.nan, math.nan)


def mask(bitmap: BoolArray, left: int, top: int, size: Size | None) -> Shape:
    """Make a mask that covers part of its image. Without the image's `size`, keep only its box.

    The box is the one round the mask's pixels, which may be smaller than the bitmap.
    """
    bitmap, x, y = _cropped(bitmap)
    left, top = left + x, top + y
    corners = [left, top, left + bitmap.shape[1], top + bitmap.shape[0]]
    return Shape(
        corners, (), [rle_of_patch(bitmap, left, top, *size)] if size else (), is_mask=True
    )


def from_row_runs(runs: Sequence[int], width: int, height: int) -> BoolArray:
    """Decode CVAT's runs, which go row by row and start with the background."""
    _check_size(width, height)
    if sum(runs) != width * height or min(runs) < 0:
        raise ValueError(f"the runs of its mask do not fill {width} by {height} pixels")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)


def from_png(text: str) -> BoolArray:
    """Decode a PNG file in base64, which Supervisely compresses once more."""
    from PIL.PngImagePlugin import PngImageFile

    try:
        content = base64.b64decode(text)
        if not content.startswith(_PNG_MARK):
            content = zlib.decompressobj().decompress(content, MAX_BITMAP_PIXELS)
        image = PngImageFile(io.BytesIO(content))  # `Image.open` would warn of a large one
        _check_size(*image.size)
        pixels = np.asarray(image)
    except (zlib.error, OSError, SyntaxError) as error:
        raise ValueError("its mask is no PNG in base64") from error
    if pixels.ndim == 2:
        return pixels != 0
    return pixels[..., -1] != 0 if image.mode.endswith("A") else pixels.max(axis=2) != 0


def from_brush(encoded: Sequence[int], width: int, height: int) -> BoolArray:
    """Decode Label Studio's brush: packed bits that hold runs of the image's RGBA values."""
    _check_size(width, height)
    bits = format(int.from_bytes(bytes(encoded)), f"0{8 * len(encoded)}b")
    total, value_bits = int(bits[:32], 2), int(bits[32:37], 2) + 1
    length_bits = [int(bits[start : start + 4], 2) + 1 for start in range(37, 53, 4)]
    if total != 4 * width * height:
        raise ValueError(f"its brush mask is not of {width} by {height} pixels")
    is_set: list[bool] = []
    lengths: list[int] = []
    at, filled = 53, 0
    while filled < total:
        repeats, end = bits[at] == "1", at + 3 + length_bits[int(bits[at + 1 : at + 3], 2)]
        count = int(bits[at + 3 : end], 2) + 1
        at = end + value_bits * (1 if repeats else count)
        if at > len(bits):
            raise ValueError("its brush mask is truncated")
        is_set += ("1" in bits[start : start + value_bits] for start in range(end, at, value_bits))
        lengths += [count] if repeats else [1] * count
        filled += count
    # A pixel is painted if its fourth value, the opacity, is not 0.
    pixels = np.diff(np.cumsum(lengths).clip(max=total) // 4, prepend=0)
    return np.repeat(is_set, pixels).reshape(height, width)


def _cropped(bitmap: BoolArray) -> tuple[BoolArray, int, int]:
    """Return the part of a bitmap that holds the mask, with its left and top."""
    columns, rows = np.flatnonzero(bitmap.any(axis=0)), np.flatnonzero(bitmap.any(axis=1))
    if not len(rows):
        return bitmap[:0, :0], 0, 0
    part = bitmap[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return part, int(columns[0]), int(rows[0])


def _check_size(width: int, height: int) -> None:
    if min(width, height) < 0 or width * height > MAX_BITMAP_PIXELS:
        raise ValueError(
            f"its mask of {width} by {height} is outside the limit of {MAX_BITMAP_PIXELS:,} pixels"
        )


class Point(NamedTuple):
    name: str
    x: float
    y: float
    visibility: int = VISIBLE


class LoosePoints(NamedTuple):
    """Points that have yet to be given to an object."""

    image: int
    number: int  # of the shape in its file or image
    points: Sequence[Point]
    group: Hashable | None  # shared with the box that they belong to
    label: str | None  # their class, if they may be an object by themselves
    fields: Mapping[str, Any]


def keypoint_names(
    poses: Sequence[Sequence[Point]],
    declared: Sequence[str],
    of_truth: Sequence[str],
    source: str,
    log: Log,
) -> Sequence[str]:
    """Choose the skeleton: the ground truth's, COCO's, the `declared` one, or that of the poses."""
    fullest_first = sorted(poses, key=len, reverse=True)
    drawn = dict.fromkeys([*declared, *(point.name for pose in fullest_first for point in pose)])
    names = list({class_key(name): name for name in drawn}.values())
    keys = list(map(class_key, names))
    if len(names) > MAX_KEYPOINTS:
        message = f"{source} names more than {MAX_KEYPOINTS:,} keypoints, which is the limit."
        raise InputError(message, "keypoint-count")
    if set(keys) <= set(map(class_key, of_truth)):
        return of_truth
    enough = len(COCO_KEYPOINTS) if declared else _MOST_OF_COCO
    if set(keys) <= set(map(class_key, COCO_KEYPOINTS)) and len(keys) >= enough:
        return COCO_KEYPOINTS
    if declared:
        return names
    if all(name.isdecimal() and name == str(int(name[:4])) for name in names):
        numbers = sorted(map(int, names))
        return [str(number) for number in range(min(numbers[0], 1), numbers[-1] + 1)]
    place = {key: index for index, key in enumerate(keys)}
    orders = ([place[class_key(point.name)] for point in pose] for pose in poses)
    order_note = f"The keypoints of {source} were put in the order {short_repr(names)}"
    if of_truth or len(fullest_first[0]) < len(names) or any(o != sorted(o) for o in orders):
        advice = "Check it against the other input's, or number the points' labels."
        log.warn("keypoint-order", f"{order_note}, which is a guess. {advice}", len(poses))
    else:
        log.notes.append(f"{order_note}, in which they were drawn.")
    return names


def keypoint_fields(poses: Sequence[Sequence[Point]], names: Sequence[str]) -> list[dict[str, Any]]:
    """Return each pose as COCO's `keypoints` field."""
    place = {class_key(name): 3 * index for index, name in enumerate(names)}
    start_of = {name: place[class_key(name)] for name in {p.name for pose in poses for p in pose}}
    records = []
    for pose in poses:
        numbers = [0.0] * 3 * len(names)
        for name, x, y, visibility in pose:
            numbers[start_of[name] : start_of[name] + 3] = (
                (x, y, visibility) if visibility else (0, 0, 0)
            )
        records.append({"keypoints": numbers})
    return records


def names_of_keypoints(classes: Classes) -> Sequence[str]:
    """Return the skeleton that a table of classes names, as COCO's categories do."""
    listed = (entry.get("keypoints") for entry in classes.fields)
    return list(map(str, next((names for names in listed if names and type(names) is list), ())))
