"""Class ids: naming them, shifting them, and telling how Ultralytics numbered them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from deteval.align.pairing import pair_classes
from deteval.data.annotations import Annotations, Detections, GroundTruth, named_classes
from deteval.data.ids import Id
from deteval.data.tables import Classes
from deteval.errors import InputError, short_repr
from deteval.shapes.boxes import box_iou

Some = TypeVar("Some", bound=Annotations)

# COCO's 80 classes have ids up to 90, with these left out.
_COCO_GAPS = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
_COCO_INDEX = {each: n for n, each in enumerate(i for i in range(1, 91) if i not in _COCO_GAPS)}
_NUMBERINGS: dict[str, Callable[[int], int]] = {
    "from 0": lambda each: each,
    "from 1": lambda each: each - 1,
    "by COCO's ids": lambda each: _COCO_INDEX.get(each, -1),
}
_SAMPLE_IMAGES = 200


def renumbered(rows: Some, ids: Sequence[Id]) -> Some:
    """The rows with a new id for each class."""
    old = rows.classes
    table = Classes.of(ids, dict(zip(ids, old.fields, strict=True)))
    classes = table if old.declared is not None else Classes(table.ids, table.fields)
    return rows.reindex(rows.images, classes, class_ids=ids)


def shifted(detections: Detections, offset: int) -> Detections:
    ids = detections.classes.ids
    numbers = [int(each) for each in ids if str(each).removeprefix("-").isdecimal()]
    if len(numbers) < len(ids):
        raise InputError(
            f"--dt-class-offset needs class numbers, but {detections.origin.name} has {short_repr(ids)}."
        )
    return renumbered(detections, [each - int(offset) for each in numbers])


def named(rows: Some, names: Mapping[Id, str], source: str) -> Some:
    """The rows on a table of these classes. Rows that have names already get their ids."""
    table = Classes.of((), {each: {"name": name} for each, name in names.items()})
    by_name = {name: each for each, name in names.items()}
    ids = [
        table.resolve(each) if table.resolve(each) in names else by_name.get(str(each), each)
        for each in rows.classes.ids
    ]
    listed = np.array([each in names for each in ids], bool)[rows.label]
    if not listed.all():
        row = int(listed.argmin())
        if isinstance(rows, GroundTruth) or not listed.any():
            raise InputError(
                f"{rows.place(row)}: the class {short_repr(ids[rows.label[row]])} is not in {source}, "
                f"which names the ids {short_repr(table.ids[0])} to {short_repr(table.ids[-1])}.",
                "unknown-class",
            )
    used = [ids[each] for each in np.flatnonzero(np.bincount(rows.label)).tolist()]
    return rows.reindex(rows.images, table.with_ids([*names, *used]), class_ids=ids)


def as_indices(
    truth: GroundTruth, detections: Detections, names: Mapping[Id, str] | None
) -> tuple[Detections, str]:
    """COCO results with their classes as indices into a YOLO list, and how they were numbered.

    The sides share their images. `names` is the detections' list, if not the ground truth's.
    """
    ids = [each for each in detections.classes.ids if isinstance(each, int)]
    readings: dict[tuple[int, ...], str] = {}
    for title, index in _NUMBERINGS.items():
        indices = tuple(map(index, ids))
        if title == "from 0" or min(indices) >= 0:
            readings.setdefault(indices, title)
    listed = names or (truth.classes.index if truth.classes.declared is not None else None)
    possible = [each for each in readings if listed and all(i in listed for i in each)]
    possible = possible or list(readings)
    reason = "no other numbering fits the classes"
    if len(possible) > 1:
        pairs = _overlapping_classes(truth, detections)
        votes = {}
        for indices in possible:
            table = Classes.of(indices, named_classes(names))
            paired = dict(zip(table.ids, pair_classes(truth, table).ids, strict=True))
            votes[indices] = sum(n for (a, b), n in pairs.items() if paired[indices[b]] == a)
        possible.sort(key=votes.__getitem__, reverse=True)
        best, second = votes[possible[0]], votes[possible[1]]
        # Numberings that differ only in rare classes are told apart by those alone.
        disputed = sum(n for (_, b), n in pairs.items() if possible[0][b] != possible[1][b])
        if best - second <= disputed / 5:
            raise InputError(
                f"{detections.origin.name} has class ids from {min(ids)} to {max(ids)}, and its "
                "boxes do not show whether the first class is 0 or 1. Pass --dt-class-offset 1 "
                "(as recent Ultralytics versions write it) or --dt-class-offset 0.",
                "ambiguous-classes",
            )
        reason = f"{best:,} of {pairs.total():,} sampled boxes on objects then have their class"
    note = (
        f"The detections' classes are numbered {readings[possible[0]]}: {reason}. "
        "--dt-class-offset overrides this."
    )
    return renumbered(detections, possible[0]), note


def _overlapping_classes(truth: GroundTruth, detections: Detections) -> Counter[tuple[Id, int]]:
    """For objects in some images: their class id, and the label of the best detection on them."""
    shared = np.intersect1d(truth.image, np.flatnonzero(np.bincount(detections.image)))
    chosen = shared[:: len(shared) // _SAMPLE_IMAGES + 1]
    found = replace(detections, shapes=None).take(np.isin(detections.image, chosen))
    pairs: Counter[tuple[Id, int]] = Counter()
    for image in chosen:
        objects = np.flatnonzero(truth.image == image)[:300]
        rows = np.flatnonzero(found.image == image)
        rows = rows[np.argsort(-found.score[rows], kind="stable")[:300]]
        boxes, others = np.nan_to_num(truth.boxes[objects]), np.nan_to_num(found.boxes[rows])
        hits = box_iou(boxes, others, box_format="xywh") >= 0.5
        hit = hits.any(axis=1)
        own = (truth.classes.ids[each] for each in truth.label[objects[hit]].tolist())
        pairs.update(zip(own, found.label[rows[hits.argmax(axis=1)[hit]]].tolist(), strict=True))
    return pairs
