"""Hypotheses on how an input was misread: its box format, its unit, or the order of its images."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth
from deteval._data.shapes.boxes import BOX_FORMATS, box_areas, convert_boxes
from deteval._detection.checks.image_ids import number_in
from deteval._detection.validation import box_format_hint, negative_sizes
from deteval._io.box_sample import BoxSample, Fit
from deteval._io.options import GRIDS
from deteval._utils.arrays import FloatArray, IndexArray
from deteval._utils.errors import Finding, Hint, Message, pass_together, suggest
from deteval._utils.text import pluralize

Transform = Callable[[FloatArray, IndexArray], FloatArray]  # takes boxes (xywh) and their images

# For each unit: what an image's width and height count as, and its description.
UNITS = {
    "normalised": (1, "normalised to the image's size"),
    "percent": (GRIDS["percent"], "like percent of the image's size"),
    "thousandths": (GRIDS["thousandths"], "like places on a grid of 0 to 1000"),
}
# Penalties. Of two hypotheses that fit about equally well, the simpler or commoner one is reported.
SLIGHTLY_RARER, RARER = 1.02, 1.05
_IN_OTHER_UNIT, _TWO_STEPS, _IN_GROUND_TRUTH, _LAST_RESORT = 1.01, 1.03, 1.15, 2.0
_MAX_INVERTED = 0.05  # the share of boxes that a box format may turn inside out
_MAX_IMAGE_OFFSET = 5


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """One way in which the input may have been misread, and how to undo it."""

    code: str
    looks: str  # completes "the boxes look ..."
    advice: str
    transform: Transform | None = None
    of_truth: bool = False  # the transform applies to the objects, not to the detections
    images: IndexArray | None = None  # for each image of the detections, the one it stands for
    penalty: float = 1.0  # a less likely hypothesis must fit better by this factor
    only_images: IndexArray | None = None  # if it was fitted to each of these images by itself
    is_layout: bool = False  # it changes only what the four numbers mean
    is_fitted: bool = False  # its numbers were fitted to the boxes, so it helps a little by chance
    is_shift: bool = False  # it moves the boxes by a fitted distance, and keeps their size
    gives_corners: bool = False  # it takes the numbers for two corners, and does nothing else

    def then(self, other: Hypothesis) -> Hypothesis:
        """Combine this transform of the detections with another that follows it."""
        first, second = self.transform, other.transform
        if other.of_truth or first is None or second is None:
            return other
        return replace(
            other,
            looks=f"{other.looks}, and {self.looks}",
            advice=combined_advice(other.advice, self.advice),
            transform=lambda boxes, image: second(first(boxes, image), image),
            penalty=_TWO_STEPS * self.penalty * other.penalty,
        )

    def fit(self, sample: BoxSample) -> Fit:
        if self.images is not None:
            return sample.with_images(self.images).fit()
        return sample.fit(*self.boxes_in(sample))

    def boxes_in(self, sample: BoxSample) -> tuple[FloatArray, FloatArray | None]:
        """Return the sample's detections under this hypothesis, and its objects if they change."""
        predicted, objects = sample.predicted, sample.objects
        if self.transform is None:
            return predicted.boxes, None
        if self.of_truth:
            return predicted.boxes, self.transform(objects.boxes, objects.image)
        return self.transform(predicted.boxes, predicted.image), None

    def apply(self, truth: GroundTruth, detections: Detections) -> tuple[GroundTruth, Detections]:
        if self.images is not None:
            return truth, replace(detections, image=self.images[detections.image])
        assert self.transform is not None
        rows = truth if self.of_truth else detections
        boxes = np.nan_to_num(self.transform(rows.boxes, rows.image), posinf=0, neginf=0)
        if self.of_truth:
            return replace(truth, boxes=boxes, stated_area=np.abs(box_areas(boxes))), detections
        return truth, replace(detections, boxes=boxes, stated_area=None)

    def may_be_bias(self, sample: BoxSample) -> bool:
        """Whether it is a shift by less than the size of the boxes, which a model can learn."""
        if not self.is_shift:
            return False
        boxes = sample.predicted.boxes
        distance = np.abs(self.boxes_in(sample)[0][:, :2] - boxes[:, :2]) / boxes[:, 2:]
        return bool(np.nanmedian(distance.max(axis=1)) < 1)

    def finding(self, sample: BoxSample, outcome: str, *, tolerated: bool) -> Finding:
        rows = sample.truth if self.of_truth else sample.detections
        count = pluralize(len(rows), rows.noun)
        opening = f"{rows.origin.name}: the images of these {count}"
        if self.transform is not None:
            box = convert_boxes(rows.boxes[:1], "xywh", rows.metadata.box_format)[0]
            opening = f"{rows.location(0)}: the box is {box.round(6).tolist()}, "
            opening += f"and the boxes of these {count}"
        message = f"{opening} look {self.looks}; {outcome}: " + self.advice + "."
        return Finding(self.code, message, len(rows), tolerated)


def combined_advice(*pieces: str) -> str:
    """Join the advice for several mistakes, with all of its flags in one run at the end."""
    if len(pieces) == 1:
        return pieces[0]
    by_hand: list[str] = []
    flags: list[Hint] = []
    sources: list[Hint] = []  # the files of which the flags need one
    for piece in pieces:
        hints = Message(piece).hints
        if with_values := [hint for hint in hints if hint.value is not None]:
            flags += with_values
            sources += [hint for hint in hints if hint.value is None]
        else:
            by_hand.append(piece)
    first, *others = [*by_hand, pass_together(*flags)] if flags else by_hand
    advice = Message(first, *("; and " + other for other in others))
    return advice + suggest(" with {} or {}", *sources) if sources else advice


def sizes_of(sample: BoxSample) -> FloatArray | None:
    """Return every image's size in the boxes' unit, if the sampled images have sizes."""
    images = sample.truth.images
    if sample.truth.normalised:
        return np.ones((len(images), 2))
    are_known = images.fields[sample.images[0]] and not images.lack_size[sample.images].any()
    return images.sizes if are_known else None


def reach_of(boxes: FloatArray) -> FloatArray:
    """Return the largest x and y of the boxes, leaving out the highest 2% as outliers."""
    place = len(boxes) - 1 - len(boxes) // 50
    return np.partition(boxes[:, :2] + boxes[:, 2:], place, axis=0)[place]


def may_be_in_unit(reach: FloatArray, side: int) -> bool:
    """Whether the boxes cover a good part of an image of this side, and hardly more than it."""
    return bool(side / 10 < reach.max() <= 1.1 * side + 0.4)


def unit_advice(rows: Annotations, unit: str, *, needs_sizes: bool = False) -> str:
    side = UNITS[unit][0]
    advice = "multiply x by each image's width and y by its height"
    advice += f", over {side}" if side > 1 else ""
    if rows.conventions.from_arrays:
        return advice
    hint = Hint("gt_coordinates" if isinstance(rows, GroundTruth) else "dt_coordinates", unit)
    advice += suggest(", or pass {}", hint)
    return advice + suggest(" with {} or {}", "images", "image_sizes") if needs_sizes else advice


def layout_hypotheses(
    sample: BoxSample, sizes: FloatArray | None, *, formats: bool, combined: bool
) -> Iterator[Hypothesis]:
    """Read each input in every other unit, in the other box `formats`, and in both `combined`."""
    for rows, sampled in ((sample.detections, sample.predicted), (sample.truth, sample.objects)):
        read_as = rows.metadata.box_format
        for box_format in dict.fromkeys((read_as, *BOX_FORMATS)) if formats else [read_as]:
            # With y first, the detections would fit just as well, and are the likelier cause.
            if rows is sample.truth and box_format[0] == "y" and read_as[0] != "y":
                continue
            boxes, layout = _reread(read_as, box_format, sampled.boxes), None
            if box_format != read_as:
                if (boxes[:, 2:] < 0).any(axis=1).mean() > _MAX_INVERTED:
                    continue
                yield (layout := _in_format(rows, box_format, sample.truth))
            if sizes is not None and not rows.normalised and (combined or layout is None):
                reach = reach_of(boxes)
                units = (unit for unit, (side, _) in UNITS.items() if may_be_in_unit(reach, side))
                yield from (_in_unit(rows, unit, sizes, layout) for unit in units)
    if formats and (read_as := sample.detections.metadata.box_format) != "xyxy":

        def swapped(boxes: FloatArray, _: IndexArray) -> FloatArray:
            numbers = convert_boxes(boxes, "xywh", read_as)
            return convert_boxes(numbers[:, [0, 1, 3, 2]], read_as, "xywh")

        looks = "as if width and height were swapped"
        yield Hypothesis("box-format", looks, "swap them", swapped, is_layout=True)


def detection_layouts(sample: BoxSample) -> Iterator[Hypothesis]:
    """Read the detections in each other box format and unit, even if some rows rule that out."""
    detections, sizes = sample.detections, sizes_of(sample)
    for box_format in BOX_FORMATS:
        if box_format != detections.metadata.box_format:
            yield _in_format(detections, box_format, sample.truth)
    if sizes is not None and not detections.normalised:
        yield from (_in_unit(detections, unit, sizes, None) for unit in UNITS)


def _reread(read_as: str, box_format: str, boxes: FloatArray, _: object = None) -> FloatArray:
    return convert_boxes(convert_boxes(boxes, "xywh", read_as), box_format, "xywh")


def _in_format(rows: Annotations, box_format: str, truth: GroundTruth) -> Hypothesis:
    read_as, hint = rows.metadata.box_format, box_format_hint(rows, box_format)
    looks, advice = f"like {box_format}, not {read_as}", suggest("pass {}", hint)
    kept = box_format_hint(truth, truth.metadata.box_format)
    if hint.option == "box_format" != kept.option and kept.value != box_format:
        advice = pass_together(hint, kept)  # or the first would apply to both inputs
    penalty = _IN_GROUND_TRUTH if rows is truth else 1.0
    if box_format[0] == "y":
        looks, advice = f"{looks}, with y before x", "swap x and y, or " + advice
    elif read_as == "xyxy" and not negative_sizes(rows):
        # Boxes that are all valid as corners most likely are corners. Misreading them as the other
        # input was misread would make both too large alike, and so match well.
        penalty = _LAST_RESORT
    return Hypothesis(
        "box-format",
        looks,
        advice,
        partial(_reread, read_as, box_format),
        of_truth=rows is truth,
        penalty=penalty,
        is_layout=True,
        gives_corners=box_format in ("xyxy", "yxyx"),
    )


def _in_unit(
    rows: Annotations, unit: str, sizes: FloatArray, layout: Hypothesis | None
) -> Hypothesis:
    """Read the rows in another unit, after changing their box format if `layout` is given."""
    (side, looks), advice, penalty = UNITS[unit], unit_advice(rows, unit), _IN_OTHER_UNIT
    if layout is not None:
        looks, advice = f"{looks} and {layout.looks}", combined_advice(advice, layout.advice)
        penalty = SLIGHTLY_RARER * layout.penalty

    def transform(boxes: FloatArray, image: IndexArray) -> FloatArray:
        boxes = layout.transform(boxes, image) if layout and layout.transform else boxes
        return boxes * np.tile(sizes[image] / side, 2)

    of_truth = isinstance(rows, GroundTruth)
    return Hypothesis("normalised-boxes", looks, advice, transform, of_truth, penalty=penalty)


def order_hypotheses(sample: BoxSample, *, thorough: bool) -> Iterator[Hypothesis]:
    """Move the detections to neighbouring images, or to the images in another sort order."""
    ids = sample.truth.images.ids
    if len(ids) < 3:
        return
    places, first = np.arange(len(ids), dtype=np.int32), number_in(ids[0])
    has_no_gaps = first is not None and number_in(ids[-1]) == first + len(ids) - 1
    distances = range(1, _MAX_IMAGE_OFFSET + 1) if thorough else [1]
    for step in (sign * distance for distance in distances for sign in (1, -1)):
        which = pluralize(abs(step), "place") + (" earlier" if step > 0 else " later")
        advice: str = "give each detection the id of the image that it was made on"
        if has_no_gaps and not sample.detections.conventions.from_arrays:
            advice += suggest(", or pass {}", dt_image_offset=step)
        looks = f"out of step: each image's boxes fit the one {which}"
        yield Hypothesis("image-offset", looks, advice, images=np.roll(places, step))
    if thorough and isinstance(ids[-1], int):
        as_text = np.argsort(list(map(str, ids))).astype(np.int32)
        looks = "out of step, as if one list were sorted as text (1, 10, 2) and one as numbers"
        for images in (as_text, np.argsort(as_text).astype(np.int32)):
            yield Hypothesis("image-offset", looks, "pair the images by their ids", images=images)
