"""Other ways to read one input's boxes: their layout, their units, and the image they refer to."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import get_args

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth
from deteval._data.shapes.boxes import BOX_FORMATS, box_areas, convert_boxes
from deteval._data.shapes.resizing import resize_transform, undo_transform
from deteval._detection.checks.fitting import fit_scale
from deteval._detection.validation.rows import box_format_hint, negative_sizes
from deteval._io.box_sample import Fit, BoxSample
from deteval._io.options import GRIDS
from deteval._utils.arrays import FloatArray, IndexArray
from deteval._utils.choices import Resize
from deteval._utils.errors import Finding, Hint, suggest
from deteval._utils.text import pluralize

Transform = Callable[[FloatArray, IndexArray], FloatArray]  # takes boxes (xywh) and their images

# What an image's width and height count as, and the words for that.
UNITS = {
    "normalised": (1, "normalised to the image's size"),
    "percent": (GRIDS["percent"], "like percent of the image's size"),
    "thousandths": (GRIDS["thousandths"], "like places on a grid of 0 to 1000"),
}
SCALE_BACK = "scale them back to each image's own size"
_STRIDE = 32  # a network's input size is a multiple of it
_LARGEST_INPUT = 10_000
_LONG_SIDE = 1333 / 800  # the usual limit, where the short side is set
_RESIZED: dict[Resize, str] = {
    "stretch": "resized to {} by {}",
    "letterbox": "letterboxed to {} by {}",
    "pad": "resized and padded to {} by {}",
    "short-side": "resized to a short side of {}",
}


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """One way in which the input may have been misread, and what mends it."""

    code: str
    looks: str  # completes "the boxes look ..."
    advice: str
    transform: Transform | None = None
    of_truth: bool = False
    images: IndexArray | None = None  # for each image of the detections, the one it stands for
    penalty: float = 1.0  # a less likely reading must fit better by this factor
    only_images: IndexArray | None = None  # if it was fitted to each of these images by itself
    is_layout: bool = False  # it changes only what the four numbers mean
    is_fitted: bool = False  # its numbers were fitted to the boxes, so it helps a little by chance
    is_shift: bool = False  # it moves the boxes by a fitted distance, and keeps their size
    is_twofold: bool = False  # it changes both the box format and the unit
    gives_corners: bool = False  # it takes the numbers for two corners, and does nothing else

    def then(self, other: Hypothesis) -> Hypothesis:
        """This reading of the detections' boxes, followed by another."""
        first, second = self.transform, other.transform
        assert first is not None
        assert second is not None
        if other.of_truth:
            return other
        return replace(
            other,
            looks=f"{other.looks}, and {self.looks}",
            advice=other.advice + "; and " + self.advice,
            transform=lambda boxes, image: second(first(boxes, image), image),
            penalty=1.03 * self.penalty * other.penalty,
        )

    def on(self, trial: BoxSample) -> Fit:
        if self.images is not None:
            return trial.with_images(self.images).fit()
        return trial.fit(*self.boxes_in(trial))

    def boxes_in(self, trial: BoxSample) -> tuple[FloatArray, FloatArray | None]:
        """The trial's detections under this reading, and its objects if they change."""
        found, objects = trial.predicted, trial.objects
        if self.transform is None:
            return found.boxes, None
        if self.of_truth:
            return found.boxes, self.transform(objects.boxes, objects.image)
        return self.transform(found.boxes, found.image), None

    def apply(self, truth: GroundTruth, detections: Detections) -> tuple[GroundTruth, Detections]:
        if self.images is not None:
            return truth, replace(detections, image=self.images[detections.image])
        assert self.transform is not None
        rows = truth if self.of_truth else detections
        boxes = np.nan_to_num(self.transform(rows.boxes, rows.image), posinf=0, neginf=0)
        if self.of_truth:
            return replace(truth, boxes=boxes, stated_area=np.abs(box_areas(boxes))), detections
        return truth, replace(detections, boxes=boxes, stated_area=None)

    def may_be_bias(self, trial: BoxSample) -> bool:
        """Whether it is a shift by less than the size of the boxes, which a model can learn."""
        if not self.is_shift:
            return False
        boxes = trial.predicted.boxes
        distance = np.abs(self.boxes_in(trial)[0][:, :2] - boxes[:, :2]) / boxes[:, 2:]
        return bool(np.nanmedian(distance.max(axis=1)) < 1)

    def finding(self, rows: Annotations, outcome: str, *, tolerated: bool) -> Finding:
        count = pluralize(len(rows), rows.noun)
        opening = f"{rows.origin.name}: the images of these {count}"
        if self.transform is not None:
            box = convert_boxes(rows.boxes[:1], "xywh", rows.metadata.box_format)[0]
            opening = f"{rows.location(0)}: the box is {box.round(6).tolist()}, "
            opening += f"and the boxes of these {count}"
        message = f"{opening} look {self.looks}; {outcome}: " + self.advice + "."
        return Finding(self.code, message, len(rows), tolerated)


def sizes_of(trial: BoxSample) -> FloatArray | None:
    """Every image's size in the boxes' units, if those of the trial's images are known."""
    images = trial.truth.images
    if trial.truth.normalised:
        return np.ones((len(images), 2))
    return (
        images.sizes
        if images.fields[trial.images[0]] and not images.lack_size[trial.images].any()
        else None
    )


def reach_of(boxes: FloatArray) -> FloatArray:
    """How far the boxes go in x and in y, but for the odd one."""
    place = len(boxes) - 1 - len(boxes) // 50
    return np.partition(boxes[:, :2] + boxes[:, 2:], place, axis=0)[place]


def layout_readings(
    trial: BoxSample, sizes: FloatArray | None, layouts: bool
) -> Iterator[Hypothesis]:
    """Each input's numbers in every other box format and unit. Shapes have no `layouts`."""
    for rows, sample in ((trial.detections, trial.predicted), (trial.truth, trial.objects)):
        own, of_truth = rows.metadata.box_format, rows is trial.truth
        for box_format in dict.fromkeys((own, *BOX_FORMATS)) if layouts else [own]:
            # With y first, the detections would fit just as well, and are the likelier cause.
            if of_truth and box_format[0] == "y" and own[0] != "y":
                continue
            boxes = _reread(own, box_format, sample.boxes, sample.image)
            if box_format != own and (boxes[:, 2:] < 0).any(axis=1).mean() > 0.05:
                continue
            layout = _layout_reading(rows, box_format, trial.truth)
            if box_format != own:
                yield layout
            if sizes is None or rows.normalised:
                continue
            reach = reach_of(boxes).max()
            for unit, (side, _) in UNITS.items():
                if side / 10 < reach <= side * 1.1 + 0.4:
                    yield _in_units(layout, rows, unit, sizes, is_plain=box_format == own)
    if layouts and trial.detections.metadata.box_format != "xyxy":
        own = trial.detections.metadata.box_format

        def swapped(boxes: FloatArray, _: IndexArray) -> FloatArray:
            return convert_boxes(convert_boxes(boxes, "xywh", own)[:, [0, 1, 3, 2]], own, "xywh")

        looks = "as if width and height were swapped"
        yield Hypothesis("box-format", looks, "swap them", swapped, is_layout=True)


def _reread(own: str, box_format: str, boxes: FloatArray, _: IndexArray) -> FloatArray:
    return convert_boxes(convert_boxes(boxes, "xywh", own), box_format, "xywh")


def _layout_reading(rows: Annotations, box_format: str, truth: GroundTruth) -> Hypothesis:
    own, hint = rows.metadata.box_format, box_format_hint(rows, box_format)
    looks = f"like {box_format}, not {own}" + ", with y before x" * (box_format[0] == "y")
    advice = suggest("pass {}", hint)
    kept = box_format_hint(truth, truth.metadata.box_format)
    if hint.option == "box_format" != kept.option and kept.value != box_format:
        advice += suggest(" and {}", kept)  # or the first would apply to both inputs
    if box_format[0] == "y":
        advice = "swap x and y, or " + advice
    # Boxes that are all sound as corners most likely are corners. Misreading them as the other
    # input was misread would make both too large alike, and so match well.
    is_last_resort = own == "xyxy" and box_format[0] != "y" and not negative_sizes(rows)
    penalty = 2.0 if is_last_resort else 1.15 if rows is truth else 1.0
    return Hypothesis(
        "box-format",
        looks,
        advice,
        partial(_reread, own, box_format),
        rows is truth,
        penalty=penalty,
        is_layout=True,
        gives_corners=box_format in ("xyxy", "yxyx"),
    )


def _in_units(
    layout: Hypothesis, rows: Annotations, unit: str, sizes: FloatArray, is_plain: bool
) -> Hypothesis:
    side, looks = UNITS[unit]

    def transform(boxes: FloatArray, image: IndexArray) -> FloatArray:
        assert layout.transform is not None
        return layout.transform(boxes, image) * np.tile(sizes[image] / side, 2)

    advice = unit_advice(rows, unit)
    if not is_plain:
        looks, advice = f"{looks} and {layout.looks}", advice + "; and " + layout.advice
    penalty = 1.01 if is_plain else 1.02 * layout.penalty
    return Hypothesis(
        "normalised-boxes",
        looks,
        advice,
        transform,
        layout.of_truth,
        penalty=penalty,
        is_twofold=not is_plain,
    )


def unit_advice(rows: Annotations, unit: str, *, needs_sizes: bool = False) -> str:
    side = UNITS[unit][0]
    advice = "multiply x by each image's width and y by its height"
    advice += f", over {side}" * (side > 1)
    if rows.conventions.from_arrays:
        return advice
    hint = Hint("gt_coordinates" if isinstance(rows, GroundTruth) else "dt_coordinates", unit)
    advice += suggest(", or pass {}", hint)
    return advice + suggest(" with {} or {}", "images", "image_sizes") if needs_sizes else advice


def image_readings(trial: BoxSample, sizes: FloatArray) -> Iterator[Hypothesis]:
    """The detections as if they were made on a mirrored, turned or resized copy of each image."""
    ones, zeros = np.ones_like(sizes), np.zeros_like(sizes)
    for flipped in ((True, False), (False, True)):
        yield mirror_reading(flipped[0], undoing(np.where(flipped, -ones, 1), sizes * flipped))
    if trial.truth.normalised:
        return
    looks = "scaled with the image's width and height swapped"
    advice = "multiply x by the width and y by the height"
    yield Hypothesis(
        "resized-boxes", looks, advice, undoing(sizes[:, ::-1] / sizes, zeros), penalty=1.02
    )
    scale, offset = resize_transform("letterbox", sizes, np.ones(1))
    looks = "stretched to the image's size with a letterbox's padding still in them"
    advice = "take the padding off before scaling"
    yield Hypothesis(
        "resized-boxes", looks, advice, undoing(scale * sizes, offset * sizes), penalty=1.02
    )
    are_square = (sizes[trial.images, 0] == sizes[trial.images, 1]).all()
    for resize in get_args(Resize)[: 1 if are_square else None]:
        yield from _resized(trial, sizes, resize)


def mirror_reading(sideways: bool, transform: Transform) -> Hypothesis:
    if sideways:
        return Hypothesis(
            "mirrored-boxes", "mirrored left to right", "undo the flip of the images", transform
        )
    advice = "undo the flip of the images, or count y from the top"
    return Hypothesis("mirrored-boxes", "mirrored top to bottom", advice, transform)


def undoing(scale: FloatArray, offset: FloatArray) -> Transform:
    """The inverse of a scale and an offset for each image."""
    return lambda boxes, image: undo_transform(boxes, scale[image], offset[image])


def _resized(trial: BoxSample, sizes: FloatArray, resize: Resize) -> Iterator[Hypothesis]:
    """Boxes at the network's input size, which is fitted to them."""
    objects = trial.objects
    scale, offset = resize_transform(resize, sizes[objects.image], np.ones(1))
    in_unit_input = undo_transform(objects.boxes, 1 / scale, -offset / scale)
    fitted = fit_scale(trial, in_unit_input, is_uniform=resize != "stretch")
    if fitted is None or not 2 * _STRIDE <= fitted.min() <= fitted.max() <= _LARGEST_INPUT:
        return
    if abs(fitted[0] / fitted[1] - 1) < 0.02:
        fitted = np.full(2, fitted.mean())
    width, height = map(_usual_length, fitted.tolist())
    choices = [[width, height]]
    if resize == "short-side":
        choices = [[width], [width, round(width * _LONG_SIDE)]]
    for size in choices:
        advice: str = SCALE_BACK
        if not trial.detections.conventions.from_arrays and trial.detections.shapes is None:
            advice += suggest(", or pass {} and {}", dt_input_size=size, dt_resize=resize)
        looks = f"as if the images were {_RESIZED[resize].format(*size)}"
        transform = partial(_scaled_back, resize, sizes, np.array(size, float))
        penalty = 1.02 if resize != "short-side" and width == height else 1.05
        yield Hypothesis("resized-boxes", looks, advice, transform, penalty=penalty, is_fitted=True)


def _usual_length(length: float) -> int:
    """A multiple of the stride, or else a round number, if one is as near as the fit is exact."""
    for step, tolerance in ((100, 0.003), (_STRIDE, 0.012), (100, 0.012)):
        if abs((nearest := step * round(length / step)) - length) < tolerance * length:
            return nearest
    return round(length)


def _scaled_back(
    resize: Resize, sizes: FloatArray, lengths: FloatArray, boxes: FloatArray, image: IndexArray
) -> FloatArray:
    return undo_transform(boxes, *resize_transform(resize, sizes[image], lengths))
