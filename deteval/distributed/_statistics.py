"""A pass over every part before matching, for its invalid rows and the counts that a plan needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth
from deteval._data.invalid_rows import InvalidRows
from deteval._detection.validation.rows import (
    check_has_objects,
    find_invalid_rows,
    valid_rows,
    without_invalid_rows,
)
from deteval._utils.arrays import OffsetArray
from deteval._utils.errors import Finding
from deteval.distributed._cluster import results, task
from deteval.distributed._joining import Joined, Link
from deteval.distributed._parts import Columns, Part, columns_of, rows_of

Links = tuple[Link, Link]
_SAMPLE = 1000  # objects of each part


@dataclass(frozen=True, eq=False)
class Statistics:
    """Counts of the valid rows."""

    n_rows: int
    n_images: int
    detections_by_class: OffsetArray
    most_objects: int  # in one image
    findings: list[Finding]
    sample: GroundTruth  # the objects that decide the rules, if no protocol is named


class _Count(NamedTuple):
    """Of one part: for each kind of invalid row, the first example and the count."""

    example_rows: Columns
    weights: list[int]
    by_class: OffsetArray
    objects_by_image: tuple[OffsetArray, OffsetArray]  # images, and their objects of listed classes
    sample: Columns  # of objects: all that are marked ignore, and some of the others


def gather_statistics(client: Any, joined: Joined, links: Any, drop_invalid: bool) -> Statistics:
    """`links` is a future of the joined inputs' links. Errors are worded as in one process."""
    likes = [link.like for link in joined.links]
    by_class = np.zeros((2, len(likes[0].classes)), np.int64)
    objects = np.zeros(len(likes[0].images), np.int64)
    example_rows, weights, samples = [], {}, []
    for role, like in enumerate(likes):
        tasks = [task(_count, part, links, role=role) for part in joined.parts[role]]
        found, weights[like.noun] = [], cast(list[int], [])
        for count in results(client, tasks):
            found.append(count.example_rows)
            if isinstance(like, GroundTruth):
                samples.append(count.sample)
            weights[like.noun] += count.weights
            by_class[role] += count.by_class
            objects[count.objects_by_image[0]] += count.objects_by_image[1]
        example_rows.append(rows_of(like, found))

    invalid = [
        replace(kind, total=int(np.dot(kind.flagged, weights[kind.rows.noun])))
        for kind in find_invalid_rows(*_typed(example_rows))
    ]
    if invalid and not drop_invalid:
        raise invalid[0].to_error()
    findings = [kind.to_finding() for kind in invalid]
    empty = without_invalid_rows(*_typed(example_rows), invalid)[0]
    if not by_class[0].any():
        findings += check_has_objects(empty)
    most = int(objects.max(initial=0))
    sample = rows_of(_typed(likes)[0], samples)
    return Statistics(int(by_class.sum()), len(empty.images), by_class[1], most, findings, sample)


def valid_part(part: Part, links: Links, role: int) -> tuple[Annotations, list[InvalidRows]]:
    """A part's valid rows on the joined tables, and the kinds of invalid row among the rest."""
    inputs = [link.like for link in links]
    rows = inputs[role] = links[role].adopt(part)
    invalid = list(find_invalid_rows(*_typed(inputs)))
    return valid_rows(rows, invalid), invalid


def _typed(inputs: Sequence[Annotations]) -> tuple[GroundTruth, Detections]:
    return cast(GroundTruth, inputs[0]), cast(Detections, inputs[1])


def _count(part: Part, links: Links, role: int) -> _Count:
    rows, invalid = valid_part(part, links, role)
    firsts = [int(kind.flagged.argmax()) for kind in invalid]
    example_rows = (invalid[0].rows if invalid else rows).take(firsts)
    image, sampled = rows.image[:0], np.zeros(len(rows), bool)
    if isinstance(rows, GroundTruth):
        sampled[:: len(rows) // _SAMPLE + 1] = True
        sampled |= rows.ignore
        declared = rows.classes.declared
        image = rows.image if declared is None else rows.image[declared[rows.label]]
    return _Count(
        columns_of(example_rows),
        [kind.count for kind in invalid],
        np.bincount(rows.label, minlength=len(rows.classes)),
        np.unique(image, return_counts=True),
        columns_of(rows.take(sampled)),
    )
