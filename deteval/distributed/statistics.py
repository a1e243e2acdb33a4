"""One look at every part before matching: its invalid rows, and the counts that a plan needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from deteval._utils.arrays import OffsetArray
from deteval.data.annotations import Annotations, Detections, GroundTruth
from deteval.data.invalid_rows import InvalidRows
from deteval.distributed.cluster import results, task
from deteval.distributed.joining import Joined, Link
from deteval.distributed.parts import Columns, Part, columns_of, rows_of
from deteval.findings import Finding
from deteval.validation.rows import check_has_objects, find_faults, valid_rows, without_faults

Links = tuple[Link, Link]


@dataclass(frozen=True, eq=False)
class Census:
    """Of the valid rows."""

    n_rows: int
    n_images: int
    detections_by_class: OffsetArray
    most_objects: int  # in one image
    findings: list[Finding]


class _Count(NamedTuple):
    """Of one part. A witness is its first row with a kind of fault, and stands for all such."""

    witnesses: Columns
    weights: list[int]
    by_class: OffsetArray
    objects_by_image: tuple[OffsetArray, OffsetArray]  # images, and their objects of listed classes


def take_census(client: Any, joined: Joined, links: Any, drop_invalid: bool) -> Census:
    """`links` is a future of the joined sides' links. Refusals are worded as in one process."""
    likes = [link.like for link in joined.links]
    by_class = np.zeros((2, len(likes[0].classes)), np.int64)
    objects = np.zeros(len(likes[0].images), np.int64)
    witnesses, weights = [], {}
    for side, like in enumerate(likes):
        tasks = [task(_count, part, links, side=side) for part in joined.parts[side]]
        found, weights[like.noun] = [], cast(list[int], [])
        for count in results(client, tasks):
            found.append(count.witnesses)
            weights[like.noun] += count.weights
            by_class[side] += count.by_class
            objects[count.objects_by_image[0]] += count.objects_by_image[1]
        witnesses.append(rows_of(like, found))

    faults = [
        replace(fault, total=int(np.dot(fault.flagged, weights[fault.rows.noun])))
        for fault in find_faults(*_typed(witnesses))
    ]
    if faults and not drop_invalid:
        raise faults[0].refusal()
    findings = [fault.left_out() for fault in faults]
    empty = without_faults(*_typed(witnesses), faults)[0]
    if not by_class[0].any():
        findings += check_has_objects(empty)
    most = int(objects.max(initial=0))
    return Census(int(by_class.sum()), len(empty.images), by_class[1], most, findings)


def valid_part(part: Part, links: Links, side: int) -> tuple[Annotations, list[InvalidRows]]:
    """A part's valid rows on the joined tables, and the faults of the rest."""
    sides = [link.like for link in links]
    rows = sides[side] = links[side].adopt(part)
    faults = list(find_faults(*_typed(sides)))
    return valid_rows(rows, faults), faults


def _typed(sides: Sequence[Annotations]) -> tuple[GroundTruth, Detections]:
    return cast(GroundTruth, sides[0]), cast(Detections, sides[1])


def _count(part: Part, links: Links, side: int) -> _Count:
    rows, faults = valid_part(part, links, side)
    firsts = [int(fault.flagged.argmax()) for fault in faults]
    witnesses = (faults[0].rows if faults else rows).take(firsts)
    image = rows.image[:0]
    if isinstance(rows, GroundTruth):
        declared = rows.classes.declared
        image = rows.image if declared is None else rows.image[declared[rows.label]]
    return _Count(
        columns_of(witnesses),
        [fault.count for fault in faults],
        np.bincount(rows.label, minlength=len(rows.classes)),
        np.unique(image, return_counts=True),
    )
