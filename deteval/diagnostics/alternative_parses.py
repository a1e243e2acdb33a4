"""Tries other readings of the input on a sample: box layouts, units, and numberings.

Boxes are tried first, with classes set aside, and classes then on the best boxes, so that two
mistakes at once are both found. A weak model is weak under every reading, and gets no finding
unless next to nothing matches.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from deteval._utils.arrays import IndexArray
from deteval.aggregate import defined_mean
from deteval.curves.classes import score_classes
from deteval.data import Annotations, Detections, GroundTruth, Rows
from deteval.data.ranking import rank
from deteval.diagnostics.class_ids import far_more, find_renumbering
from deteval.errors import Finding, pluralize, short_repr, suggest
from deteval.matching.matcher import match_joined
from deteval.matching.table import MatchTable
from deteval.protocols import COCO, Protocol
from deteval.shapes.boxes import BOX_FORMATS, box_areas, convert_boxes
from deteval.validation.rows import box_format_hint, negative_sizes

_SAMPLE_OBJECTS, _SAMPLE_DETECTIONS = 4_000, 60_000
_MAX_OVERLAPS = 2_000_000  # worked out for one reading
_MIN_FOUND = 0.1  # of the confident detections, for a reading to be believed
_PLENTY = 50  # confident detections
_FEW_FOUND, _NEXT_TO_NONE = 0.3, 0.015  # of them
_CLEAR = 3  # standard errors
_STRIDE = 32  # a network's input size is a multiple of it
_ANY_CLASS = COCO.derive(
    class_agnostic=True, iou_thresholds=(0.5, 0.75), max_dets=(), area_ranges={}
)


@dataclass(frozen=True)
class BoxParse:
    """Another way to read one input's four numbers."""

    of_truth: bool
    box_format: str
    scaled: bool = False  # they are fractions of the image
    transposed: bool = False  # y comes before x

    def apply(self, truth: GroundTruth, detections: Detections) -> tuple[GroundTruth, Detections]:
        if not self.of_truth:
            return truth, replace(self._reread(detections), stated_area=None)
        truth = self._reread(truth)
        return replace(truth, stated_area=np.abs(box_areas(truth.boxes))), detections

    def finding(self, rows: Annotations, outcome: str) -> Finding:
        looks, steps, hints = [], [], []
        if self.scaled:
            looks.append("normalised to the image's size")
            steps.append("multiply x by each image's width and y by its height")
        if self.transposed:
            looks.append("as if y came before x")
            steps.append("swap x and y")
        if self.box_format != rows.metadata.box_format:
            looks.append(f"like {self.box_format}, not {rows.metadata.box_format}")
            steps.append("pass {}")
            hints.append(box_format_hint(rows, self.box_format))
        (box,) = convert_boxes(rows.boxes[:1], "xywh", rows.metadata.box_format).round(6).tolist()
        return Finding(
            "normalised-boxes" if self.scaled else "box-format",
            f"{rows.location(0)}: the box is {box}, and the boxes of these "
            f"{pluralize(len(rows), rows.noun)} look {' and '.join(looks)}; {outcome}: "
            + suggest(f"{', and '.join(steps)}.", *hints),
            len(rows),
        )

    def _reread(self, rows: Rows) -> Rows:
        given = convert_boxes(rows.boxes, "xywh", rows.metadata.box_format)
        boxes = convert_boxes(
            given[:, [1, 0, 3, 2]] if self.transposed else given, self.box_format, "xywh"
        )
        if self.scaled:
            boxes *= np.tile(rows.images.sizes[rows.image], 2)
        return replace(rows, boxes=np.nan_to_num(boxes, posinf=0, neginf=0))


def try_other_parses(
    truth: GroundTruth, detections: Detections, protocol: Protocol
) -> list[Finding]:
    """A finding for each other reading that fits far better than the one that was scored."""
    sample = _sample(truth, detections)
    if sample is None:
        return []
    confident = _confident(*sample)
    table = match_joined(*confident, _ANY_CLASS)
    parse = None
    if protocol.geometry.shape_type is None:
        parse, table = _best_box_parse(table)
    renumbering = None
    if not protocol.class_agnostic:
        matches = table.at(0.5)
        right = matches.true_positive
        renumbering = find_renumbering(
            truth,
            detections,
            table.detections.label[right],
            table.truth.label[matches.object[right]],
        )
    if parse is None and renumbering is None:
        return list(_few_matches(table))

    objects, found = sample if parse is None else parse.apply(*sample)
    if renumbering is not None:
        label = renumbering.labels[found.label]
        found = replace(found, label=np.maximum(label, 0)).take(label >= 0)
    before, after = _map50(*sample, protocol), _map50(objects, found, protocol)
    if not after > before:
        return []
    both = " and with the other mistake mended" if parse and renumbering else ""
    outcome = f"read that way{both}, mAP@0.5 is about {after:.2f}"
    findings = []
    if parse is not None:
        findings.append(parse.finding(truth if parse.of_truth else detections, outcome))
    if renumbering is not None:
        findings.append(renumbering.finding(detections, outcome))
    return findings


def try_file_names(truth: GroundTruth, detections: Detections, rivals: IndexArray) -> list[Finding]:
    """Warn if the boxes clearly fit better where their image ids are read as file names."""
    sample = _sample(truth, detections)
    if sample is None:
        return []
    objects, confident = _confident(*sample)
    moved = replace(truth, shapes=None, stated_area=np.zeros(len(truth))).take(
        rivals[truth.image] >= 0
    )
    by_id, by_name = (
        np.nan_to_num(match_joined(item, confident, _ANY_CLASS).at(0.5).overlap)
        for item in (objects, replace(moved, image=rivals[moved.image]))
    )
    gains = by_name - by_id
    if gains.sum() <= _CLEAR * np.sqrt(np.square(gains).sum()):
        return []
    row = int((rivals[detections.image] != detections.image).argmax())
    own, names = detections.image[row], truth.images.file_names
    message = (
        f"{detections.location(row)}: the image was joined by id, to {short_repr(names[own])}, but "
        f"may be {short_repr(names[(rivals == own).argmax()])}. With the ids read as file names, "
        f"the boxes fit better: a mean IoU of {by_name.mean():.2f} against {by_id.mean():.2f}. If "
        "they are file names, " + detections.conventions.file_name_advice + "."
    )
    return [Finding("ambiguous-join", message, len(detections))]


def _few_matches(table: MatchTable) -> Iterator[Finding]:
    """No reading helps, yet next to nothing matches, or far more does at the images' own size."""
    detections, n_matched = table.detections, _true_positives(table)[0]
    if len(detections) < _PLENTY or n_matched > _FEW_FOUND * len(detections):
        return
    rescaled = (
        (_true_positives(match_joined(table.truth, item, _ANY_CLASS))[0], how)
        for item, how in _at_image_size(detections)
    )
    most, how = max(rescaled, default=(0, ""))
    if far_more(most, n_matched) and most >= _FEW_FOUND * len(detections):
        advice = (
            f"If the images were {how}, {most:,} do. Are the boxes still at the network's input "
            "size? Scale them back to each image's own."
        )
    elif n_matched < _NEXT_TO_NONE * len(detections):
        advice = (
            "Is the model untrained? If not, check that both sides are of the same split, that "
            "boxes were scaled back after any resize or letterbox, and their layout."
        )
    else:
        return
    yield Finding(
        "few-matches",
        f"{detections.origin.name}: of {pluralize(len(detections), 'confident detection')} tried, "
        f"{n_matched:,} match an object of any class at IoU 0.5. {advice}",
        len(detections) - n_matched,
    )


def _at_image_size(detections: Detections) -> Iterator[tuple[Detections, str]]:
    """The boxes scaled back from a square input, whose side is about as far as they reach."""
    sizes, boxes = detections.images.sizes[detections.image], detections.boxes
    reach = np.percentile((boxes[:, :2] + boxes[:, 2:]).max(axis=1), 99) / _STRIDE
    if not (sizes > 0).all() or not 1 <= reach < math.inf:
        return
    longest = sizes.max(axis=1, keepdims=True)
    for side in range(_STRIDE * int(reach), _STRIDE * (int(reach) + 3), _STRIDE):
        padded = boxes * (longest / side)
        centred = padded - np.hstack([longest - sizes, np.zeros_like(sizes)]) / 2
        stretched = boxes * np.tile(sizes / side, 2)
        for how, item in (("resized", stretched), ("letterboxed", centred), ("padded", padded)):
            yield replace(detections, boxes=item), f"{how} to {side} by {side}"


def _sample(truth: GroundTruth, detections: Detections) -> tuple[GroundTruth, Detections] | None:
    """Whole images, spread evenly over those with detections and over those without."""
    n_images = len(truth.images)
    detected = np.bincount(detections.image, minlength=n_images) > 0
    n_objects = np.bincount(truth.image, minlength=n_images)
    share = min(
        1, _SAMPLE_OBJECTS / max(n_objects[detected].sum(), 1), _SAMPLE_DETECTIONS / len(detections)
    )
    chosen = np.zeros(n_images, bool)
    for images in (np.flatnonzero(detected), np.flatnonzero(~detected)):
        places = np.linspace(0, len(images) - 1, math.ceil(share * len(images)))
        chosen[images[places.round().astype(np.int64)]] = True
    if not n_objects[chosen & detected].any():
        return None
    return truth.take(chosen[truth.image]), detections.take(chosen[detections.image])


def _confident(truth: GroundTruth, detections: Detections) -> tuple[GroundTruth, Detections]:
    """Boxes alone, and in each image only the best detections: about one for each object."""
    n_objects = np.bincount(truth.image, minlength=len(truth.images))
    ranking = rank(detections.score, detections.image, len(truth.images), detections.image)
    room = n_objects[detections.image[ranking.rows]]
    kept = (ranking.rank_in_image <= room) & (room > 0)
    share = min(1, _MAX_OVERLAPS / max(room[kept].sum(), 1))
    rows = ranking.rows[kept & (ranking.rank_in_image <= share * room)]
    return (
        replace(truth, shapes=None, stated_area=np.zeros(len(truth))),
        replace(detections, shapes=None).take(rows),
    )


def _best_box_parse(literal: MatchTable) -> tuple[BoxParse | None, MatchTable]:
    best: tuple[BoxParse | None, MatchTable] = None, literal
    inputs = literal.truth, literal.detections
    before = _true_positives(literal)
    to_beat = float(sum(before))
    # Boxes that are all sound as corners most likely are corners. Misreading them as the other
    # input was misread would make both too large alike, and so match well.
    sound = [rows.metadata.box_format == "xyxy" and not negative_sizes(rows) for rows in inputs]

    def is_last_resort(parse: BoxParse) -> bool:
        return parse.box_format != "xyxy" and sound[0 if parse.of_truth else 1]

    for parse in sorted(_box_parses(*inputs), key=is_last_resort):
        if best[0] is not None and is_last_resort(parse) and not is_last_resort(best[0]):
            break
        reread = parse.apply(*inputs)
        if (reread[0 if parse.of_truth else 1].boxes[:, 2:] < 0).any(axis=1).mean() > 0.05:
            continue
        table = match_joined(*reread, _ANY_CLASS)
        after = _true_positives(table)
        believable = after[0] >= max(before[0], _MIN_FOUND * min(map(len, inputs)))
        if believable and sum(after) > to_beat and any(map(far_more, after, before)):
            # A less likely reading must do clearly better.
            best, to_beat = (parse, table), 1.1 * sum(after)
    return best


def _box_parses(truth: GroundTruth, detections: Detections) -> Iterator[BoxParse]:
    """From the likeliest on."""
    for rows in (detections, truth):
        own = rows.metadata.box_format
        scaled = not rows.normalised and np.abs(rows.boxes).max(initial=0) <= 2
        for transposed in (False, True) if rows is detections else (False,):
            for box_format in dict.fromkeys((own, *BOX_FORMATS)):
                if box_format != own or transposed:
                    yield BoxParse(rows is truth, box_format, False, transposed)
                if scaled:
                    yield BoxParse(rows is truth, box_format, True, transposed)


def _true_positives(table: MatchTable) -> list[int]:
    outcomes = table.outcomes
    return [
        int(outcomes.flags(outcomes.true_positive, 0, item).sum())
        for item in range(outcomes.n_thresholds)
    ]


def _map50(truth: GroundTruth, detections: Detections, protocol: Protocol) -> float:
    rules = protocol.derive(iou_thresholds=(0.5,), area_ranges=protocol.area_ranges[:1])
    return defined_mean(score_classes(match_joined(truth, detections, rules).outcomes, rules).ap)
