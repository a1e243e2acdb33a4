"""Checks the ground truth for mistakes, and for fields that the protocol does not use."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import compress

import numpy as np

from deteval._data import GroundTruth
from deteval._data.copies import is_padding
from deteval._data.names import shared_names, similar_labels
from deteval._data.regions import region_flags
from deteval._detection.matching.table import MatchTable, finds_id_zero
from deteval._utils.arrays import BoolArray
from deteval._utils.errors import Finding, suggest
from deteval._utils.text import pluralize
from deteval.protocols import COCO, Protocol
from deteval.protocols._published import BENCHMARKS, DOTA
from deteval.protocols._stated import placeholder_areas

_IMAGE_MARKS = {"im_name": "citypersons", "crowdIndex": "crowdpose"}
_RARE = 0.005  # public data sets have a few boxes without area


def check_ground_truth(table: MatchTable) -> Iterator[Finding]:
    truth, protocol = table.truth, table.protocol
    yield from _duplicate_ids(truth)
    yield from _placeholder_areas(truth, protocol)
    yield from _boxes_without_area(truth, protocol, table.counted[0])
    if not protocol.class_agnostic:
        names = list(_names_in_use(table))
        # In one or two letters case has meaning: chess, script.
        yield from similar_labels(name for name in names if len(name) > 2)
        yield from shared_names(names)
    yield from _unread_flags(truth, protocol, table.counted[0])
    yield from check_negative_labels(truth, protocol)


def check_negative_labels(truth: GroundTruth, protocol: Protocol) -> Iterator[Finding]:
    """Refuse a protocol that needs lists of absent classes, if the ground truth has none."""
    if (
        not protocol.verified_only
        or not len(truth)
        or "neg_category_ids" in truth.images.field_names
    ):
        return
    n_classes = len(truth.classes)
    n_present = len(np.unique(truth.image.astype(np.int64) * n_classes + truth.label))
    if n_present == n_classes * len(truth.images):  # no class is absent from any image
        return
    yield Finding(
        "no-negative-labels",
        f"The {protocol.name} protocol scores a class only in images that were checked for "
        f"it, but no image of {truth.origin.name} lists classes that are absent "
        "(neg_category_ids), so false alarms on absent classes go uncounted in "
        f"{pluralize(len(truth.images), 'image')}. "
        + suggest(
            "Pass {} or, if every class is labelled in every image, {}.",
            "image_labels",
            protocol="coco",
        ),
        len(truth.images),
    )


def protocol_notes(table: MatchTable) -> Iterator[str]:
    """Note where the ground truth was made for another protocol, which is common and valid."""
    truth, protocol = table.truth, table.protocol
    if (benchmark := _benchmark_of(truth)) and not protocol._traits.is_benchmark:
        advice = suggest("{} gives them.", protocol=benchmark)
        yield "These are not the benchmark's own scores. " + advice
    if not protocol.ignore_difficult and (count := int(truth.difficult.sum())):
        name = "dota" if protocol.geometry is DOTA.geometry else "voc12"
        advice = suggest("{} leaves them out.", protocol=name)
        yield f"Counted like any other: {pluralize(count, 'difficult object')}. " + advice
    by_area = protocol.geometry.scales_by_area and protocol.keypoint_scale == "area"
    if by_area and not truth.conventions.states_areas:
        yield "These poses have no area, so their whole boxes scale the keypoint similarity. " + (
            suggest("{} takes 0.53 of each.", protocol="ultralytics")
        )
    if truth.conventions.crowds_are_groups:
        if protocol.crowds != "group" and (count := int(truth.crowd.sum())):
            yield (
                f"Scored as {'crowd regions' if protocol.crowds == 'ignore' else 'single objects'}"
                f": {pluralize(count, 'group-of box', 'group-of boxes')}. "
                + suggest("{} applies their own rule.", protocol=truth.conventions.protocol)
            )
    elif not protocol.verified_only and "not_exhaustive_category_ids" in truth.images.field_names:
        yield (
            "The ground truth has LVIS's lists of the classes checked in each image, which were "
            "not used. " + suggest("{} uses them.", protocol="lvis")
        )
    if protocol.name == COCO.name and truth.ids is not None and finds_id_zero(table, truth.ids):
        yield (
            "The object with id 0 was matched. pycocotools counts it as missed, so its numbers "
            "may be lower."
        )


def _benchmark_of(truth: GroundTruth) -> str | None:
    """Name the data's benchmark, from its format or from a field that marks its images."""
    fields = truth.images.fields[0] if len(truth.images) else {}
    marked = (name for field, name in _IMAGE_MARKS.items() if field in fields)
    return next(
        (name for name in (truth.conventions.protocol, *marked) if name in BENCHMARKS), None
    )


def _names_in_use(table: MatchTable) -> Iterator[str]:
    names = table.truth.classes.names
    used = np.bincount(table.truth.label, minlength=len(names)) + np.diff(table.outcomes.starts)
    return compress(names, used.tolist())


def _duplicate_ids(truth: GroundTruth) -> Iterator[Finding]:
    ids = truth.ids
    if ids is None:
        return
    if ids.dtype == object:
        first: dict[object, int] = {}
        rows = enumerate(ids.tolist())
        origin = np.array(
            [row if value is None else first.setdefault(value, row) for row, value in rows]
        )
    elif (ids[1:] > ids[:-1]).all() or np.diff(np.sort(ids)).all():
        return
    else:
        _, firsts, inverse = np.unique(ids, return_index=True, return_inverse=True)
        origin = firsts[inverse]
    repeats = np.flatnonzero(origin != np.arange(len(ids)))
    if len(repeats):
        yield Finding(
            "duplicate-annotation-id",
            f"{truth.location(repeats[0])}: this id is a duplicate of the one at "
            f"{truth.origin.location(origin[repeats[0]])} "
            f"({pluralize(len(repeats), 'object')} in all). Each row was scored as an object of "
            "its own; pycocotools would score the last in place of the others. Give each its own "
            "id.",
            len(repeats),
        )


def _placeholder_areas(truth: GroundTruth, protocol: Protocol) -> Iterator[Finding]:
    """Warn of areas that cannot be those of their objects."""
    if truth.normalised or not len(truth):
        return
    area = truth.area
    odd = placeholder_areas(area, truth.boxes, protocol)
    if odd.any():
        row, count = int(odd.argmax()), int(odd.sum())
        width, height = truth.boxes[row, 2:]
        effect = "The scores by size are therefore undefined."
        if protocol.by_size:
            effect = "The area decides an object's size range."
        scales_overlap = protocol.geometry.scales_by_area and protocol.keypoint_scale != "box"
        advice = "Correct the areas, or remove them to use width times height."
        if scales_overlap:
            advice = suggest(
                "The area also scales the keypoint similarity. Correct the areas, or pass {} to "
                "take a share of each box.",
                rules={"keypoint_scale": "box"},
            )
        yield Finding(
            "placeholder-area",
            f"{truth.location(row)}: the area is {area[row]:g}, but the box is {width:g} by "
            f"{height:g} ({pluralize(count, 'object')} in all with an area that does not fit). "
            f"{effect} An object whose area is outside every range is not counted. " + advice,
            count,
            # Where nearly all poses have such an area, the headline means nothing either.
            tolerated=protocol.by_size or not scales_overlap,
        )


def _boxes_without_area(
    truth: GroundTruth, protocol: Protocol, counted: BoolArray
) -> Iterator[Finding]:
    """Warn of points and lines, which overlap nothing. Padding has its own warning."""
    if protocol.iou_type != COCO.iou_type or protocol.pixel_offset:
        return
    rows = np.flatnonzero(counted & ((truth.boxes[:, 2] == 0) | (truth.boxes[:, 3] == 0)))
    rows = rows[~is_padding(truth, rows)]
    if len(rows) > _RARE * len(truth):
        yield Finding(
            "zero-size-object",
            f"{truth.location(rows[0])}: the box has no width or no height, so no detection can "
            f"match it ({len(rows):,} of {pluralize(len(truth), 'object')}). Each counts as "
            "missed. Give them a size, or remove them.",
            len(rows),
        )


def _unread_flags(truth: GroundTruth, protocol: Protocol, counted: BoolArray) -> Iterator[Finding]:
    def finding(code: str, flagged: BoolArray, flag: str, advice: str) -> Iterator[Finding]:
        if count := int(flagged.sum()):
            message = (
                f"{truth.location(int(flagged.argmax()))}: it is marked {flag}, which the "
                f"{protocol.name} protocol does not honour: {pluralize(count, 'object')} so marked "
                f"had to be found like any other. "
            )
            yield Finding(code, message + advice, count)

    if not protocol.ignore_flagged:
        instead = "difficult" if protocol.ignore_difficult else "iscrowd"
        advice = suggest("To leave them out, pass {}", rules={"ignore_flagged": True})
        if protocol.ignore_difficult or protocol.crowds == "ignore":
            advice += f", or mark them {instead}"
        yield from finding("ignore-flag", truth.ignore & counted, "ignore", advice + ".")
    if protocol.crowds == "object" and not truth.conventions.crowds_are_groups:
        advice = suggest("{} treats them as regions to ignore.", protocol="coco")
        yield from finding(
            "crowd-flag", truth.crowd & counted & ~region_flags(truth), "iscrowd", advice
        )
