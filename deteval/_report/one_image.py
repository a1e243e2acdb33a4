"""Draw one image with its true positives, false positives and missed objects."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

import numpy as np
from matplotlib import font_manager
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from deteval._analysis.operating_points import Goal, best_score, checked_score
from deteval._analysis.ranked_matches import MatchesAtIou
from deteval._data import Annotations, Detections, GroundTruth, Id
from deteval._data.geometry.base import Drawing, Geometry
from deteval._data.shapes.tracing import patch_of
from deteval._detection.scores import DetectionScores, as_deployed
from deteval._io.join.selection import chosen_images
from deteval._report.palette import FAINT, INK, MUTED, PALETTE
from deteval._report.pictures import Opened, PictureFolder, open_in
from deteval._utils.arrays import FloatArray, IndexArray
from deteval._utils.errors import Finding, InputError, emit_warnings, short_repr, suggest
from deteval._utils.files import PathLike
from deteval._utils.text import printable

_SHORTEST, _LONGEST = 560, 1600  # the longer side; a picture between them keeps its size
_MAX_CAPTIONS = 60  # of one kind; more would hide the picture
_MAX_NAME = 24
CROP = 360, 270  # its width and height in pixels
_CONTEXT = 1.7  # a crop's side over that of its shapes
_SMALLEST_CROP = 64  # in the picture's pixels
COLOURS = {"true positive": PALETTE[2], "false positive": PALETTE[1], "missed": PALETTE[0]}


class Overlay(NamedTuple):
    name: str
    colour: str
    rows: Annotations
    chosen: IndexArray
    is_faint: bool = False  # thin, and without captions


def draw_image(
    result: DetectionScores,
    image: Id,
    folder: PathLike | None,
    score: float | None,
    iou: float | None,
) -> Image.Image:
    matched = MatchesAtIou.of(as_deployed(result), iou)
    truth = matched.table.truth
    (image_id,) = chosen_images(truth, [image])
    score = best_score(matched, Goal()) if score is None else checked_score(score)
    layers = _layers(matched, truth.images.index[image_id], score)
    drawings = [result.protocol.geometry.draw(layer.rows, layer.chosen) for layer in layers]
    picture = _picture(truth, image_id, folder)
    size = _size(truth, image_id, picture, drawings)
    frame = np.maximum(size * np.clip(size.max(), _SHORTEST, _LONGEST) / size.max(), 1).round()
    shape = int(frame[0]), int(frame[1])
    ground = picture.image.resize(shape) if picture.image else Image.new("RGB", shape, FAINT)
    canvas = _Canvas(ground, frame if truth.normalised else frame / size)
    for layer, drawing in zip(layers, drawings, strict=True):
        canvas.draw(drawing, layer)
    for layer, drawing in zip(layers, drawings, strict=True):  # so that no line crosses them
        canvas.add_captions(drawing, layer)
    return canvas.with_legend(layers, f"scores from {score:g}, IoU {matched.iou:g}")


def draw_crop(
    geometry: Geometry, truth: GroundTruth, image_id: Id, picture: Opened, layers: list[Overlay]
) -> Image.Image:
    """Draw some shapes on the part of their picture that lies round them."""
    drawings = [geometry.draw(layer.rows, layer.chosen) for layer in layers]
    size = _size(truth, image_id, picture, drawings)
    unit = size if truth.normalised else np.ones(2)
    boxes = np.nan_to_num(np.vstack([drawing.boxes for drawing in drawings]))
    corners = np.clip(np.r_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:]] * unit, 0, size)
    low, high = corners.min(axis=0), corners.max(axis=0)
    needed = max(((high - low) * _CONTEXT / CROP).max(), _SMALLEST_CROP / CROP[0])
    scale = 1 / min(needed, (size / CROP).max())  # the crop's pixels for one of the picture
    room = size * scale - CROP
    corner = np.clip(((low + high) * scale - CROP) / 2, 0, np.maximum(room, 0))
    corner = np.where(room < 0, room / 2, corner)  # a picture that is too narrow is centred
    ground = Image.new("RGB", CROP, FAINT)
    if picture.image:
        start, end = np.maximum(corner, 0), np.minimum(corner + CROP, size * scale)
        box = np.r_[start, end] / np.tile(size * scale, 2) * np.tile(picture.image.size, 2)
        shape = np.maximum(end - start, 1).round().astype(int).tolist()
        part = picture.image.resize(shape, box=tuple(box.tolist()), reducing_gap=3)
        ground.paste(part, tuple((start - corner).round().astype(int).tolist()))
    canvas = _Canvas(ground, unit * scale, corner)
    for layer, drawing in zip(layers, drawings, strict=True):
        canvas.draw(drawing, layer)
    for layer, drawing in zip(layers, drawings, strict=True):
        canvas.add_captions(drawing, layer)
    return ground


def font(height: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_manager.findfont("DejaVu Sans"), height)


def _layers(matched: MatchesAtIou, image: int, score: float) -> list[Overlay]:
    """Return what to draw from the bottom up, so that errors lie on top."""
    table, matches = matched.table, matched.matches
    truth, detections = table.truth, table.detections
    here, kept = truth.image == image, (detections.image == image) & (detections.score >= score)
    counted, is_found = table.counted[0], matched.object_scores >= score
    if truth.region is not None:  # a region is held once for each class
        here &= ~truth.region | (truth.label == truth.label[truth.region.argmax()])
    kinds: list[tuple[str, str, Annotations, Any, bool]] = [
        ("ignored", MUTED, truth, here & ~counted, True),
        ("found", "#FFFFFF", truth, here & counted & is_found, True),
        (
            "true positive",
            COLOURS["true positive"],
            detections,
            kept & matches.true_positive,
            False,
        ),
        (
            "false positive",
            COLOURS["false positive"],
            detections,
            kept & matches.false_positive,
            False,
        ),
        ("missed", COLOURS["missed"], truth, here & counted & ~is_found, False),
    ]
    return [
        Overlay(name, colour, rows, np.flatnonzero(flags).astype(np.int32), is_faint)
        for name, colour, rows, flags, is_faint in kinds
    ]


def _picture(truth: GroundTruth, image_id: Id, folder: PathLike | None) -> Opened:
    """Open the picture. Its absence is an error only if the user named the folder."""
    name = short_repr(truth.images.names[truth.images.index[image_id]])
    known = filter(os.path.isdir, truth.metadata.image_folders)
    places = known if folder is None else [folder]
    picture = open_in((PictureFolder(one, truth, [image_id]) for one in places), image_id, _LONGEST)
    if picture.problem:
        message = f"For {name}, {picture.problem}. " + suggest("Check the folder, {}.", "images")
        if folder is not None and not picture.image:
            raise InputError(message, "picture-unusable")
        emit_warnings([Finding("picture-unusable", message, 1)])
    return picture


def _size(truth: GroundTruth, image_id: Id, picture: Opened, drawings: list[Drawing]) -> FloatArray:
    """Return the width and height that coordinates refer to, or else one that holds all boxes."""
    size: FloatArray = truth.images.sizes[truth.images.index[image_id]]
    if (size > 0).all():
        return size
    if picture.size or truth.normalised:
        return np.array(picture.size or (640, 480), float)
    boxes = np.vstack([drawing.boxes for drawing in drawings])
    return np.maximum((boxes[:, :2] + boxes[:, 2:]).max(axis=0, initial=0) * 1.03, 1)


class _Canvas:
    def __init__(self, image: Image.Image, scale: FloatArray, corner: ArrayLike = 0) -> None:
        self._corner = np.asarray(corner)  # where the canvas starts, in the scaled picture
        self._image, self._scale, self._pen = image, scale, ImageDraw.Draw(image)
        self._line = max(2, round(max(image.size) / 400))
        self._height = 8 + 2 * self._line  # of the text
        self._font = font(self._height)

    def draw(self, drawing: Drawing, layer: Overlay) -> None:
        colour, width = layer.colour, 1 if layer.is_faint else self._line
        rings = [ring for rings in drawing.rings or () for ring in rings if len(ring)]
        if drawing.rings is None and drawing.masks is None:
            corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
            rings = [box[:2] + corners * box[2:] for box in drawing.boxes]
        for ring in rings:  # beside a skeleton, the box only says whose it is
            thin = drawing.points is not None
            self._pen.line(self._placed(np.vstack([ring, ring[:1]])), colour, 1 if thin else width)
        for bone in (bone for bones in drawing.bones or () for bone in bones):
            self._pen.line(self._placed(bone), colour, width)
        for x, y in (point for pose in drawing.points or () for point in self._placed(pose)):
            self._pen.ellipse((x - width - 1, y - width - 1, x + width + 1, y + width + 1), colour)
        if (masks := drawing.masks) is not None:
            for row in range(len(masks)):
                self._draw_mask(*patch_of(masks, row), colour, width, 0 if layer.is_faint else 90)

    def add_captions(self, drawing: Drawing, layer: Overlay) -> None:
        """Caption detections above their boxes and objects below, since they often coincide."""
        if layer.is_faint or len(layer.chosen) > _MAX_CAPTIONS:
            return
        rows, height = layer.rows, self._height + 4
        for row, box in zip(layer.chosen, drawing.boxes, strict=True):
            text = printable(rows.classes.names[rows.label[row]][:_MAX_NAME])
            (left, top), (_, bottom) = self._placed(np.array([box[:2], box[:2] + box[2:]]))
            if isinstance(rows, Detections):
                text, bottom = f"{text} {rows.score[row]:.2f}", top - height
            width = self._font.getlength(text) + 4
            x = max(min(left, self._image.width - width), 0)
            y = max(min(bottom, self._image.height - height), 0)
            self._pen.rectangle((x, y, x + width, y + height), layer.colour)
            self._pen.text((x + 2, y + 1), text, "white", self._font)

    def with_legend(self, layers: list[Overlay], settings: str) -> Image.Image:
        """Return the picture with a strip below it that counts each kind of shape."""
        step, shown = (
            self._height + 8,
            [layer for layer in layers if len(layer.chosen) or not layer.is_faint],
        )
        texts = [f"{len(layer.chosen):,} {layer.name}" for layer in shown]
        starts = np.cumsum([6, *(self._font.getlength(text) + 2 * step - 8 for text in texts)])
        size = max(self._image.width, int(starts[-1])), self._image.height + 2 * step
        whole = Image.new("RGB", size, "white")
        whole.paste(self._image)
        pen, y = ImageDraw.Draw(whole), self._image.height + 4
        for layer, text, x in zip(shown, texts, starts.tolist(), strict=False):
            pen.rectangle((x, y + 1, x + self._height, y + 1 + self._height), layer.colour, MUTED)
            pen.text((x + step - 4, y), text, INK, self._font)
        pen.text((6, y + step - 2), settings, INK, self._font)
        return whole

    def _draw_mask(
        self, patch: Any, left: int, top: int, colour: str, width: int, fill: int
    ) -> None:
        if not patch.size:
            return
        size = np.maximum(patch.shape[::-1] * self._scale, 1).round().astype(int).tolist()
        scaled = Image.fromarray(patch).resize(size, Image.Resampling.NEAREST)
        mask = Image.fromarray(np.pad(np.asarray(scaled), 1).astype(np.uint8) * 255)
        inner = mask.filter(ImageFilter.MinFilter(2 * width + 1))
        mask.paste(fill, mask=inner)
        ((x, y),) = self._placed(np.array([[left, top]], float))
        self._image.paste(colour, (round(x) - 1, round(y) - 1), mask)

    def _placed(self, points: FloatArray) -> list[tuple[float, float]]:
        """Scale points to pixels. Far ones are clipped, because long lines are slow to draw."""
        with np.errstate(over="ignore"):
            placed = np.nan_to_num(points * self._scale - self._corner).clip(
                -9 * _LONGEST, 9 * _LONGEST
            )
        return [(x, y) for x, y in placed.tolist()]
