"""Joins partitioned inputs by their key rows, under the same rules as whole files."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from deteval._data import Annotations, Attributes, Classes, Images, used_ids
from deteval._io.files.identify import read_pair
from deteval._io.join import align
from deteval._io.join.coordinates import as_fractions, in_pixels
from deteval._io.options import ReadOptions, SourceOptions
from deteval._utils import parallel
from deteval._utils.arrays import IndexArray
from deteval._utils.errors import InputError, Log, suggest
from deteval.distributed._cluster import broadcast
from deteval.distributed._parts import Part
from deteval.distributed._sources import gather_key_rows, read_partitioned

_ROWS_PER_PART = 500_000


@dataclass(frozen=True, eq=False)
class Link:
    """How one input's parts come onto the joined tables."""

    like: Annotations  # no rows, but the joined tables and the input's origin
    # The input's own tables, and each entry's index in the joined ones, or -1 if it is left out.
    # None: the parts have the joined indices already.
    mine: tuple[Images, Classes] | None = None
    indices: tuple[IndexArray, IndexArray] | None = None

    def adopt(self, part: Part) -> Annotations:
        rows, like = part.rows, self.like
        image, label = rows.image, rows.label
        if self.mine is not None and self.indices is not None:
            image = self.indices[0][self.mine[0].positions(rows.images.ids)].take(image)
            label = self.indices[1][self.mine[1].positions(rows.classes.ids)].take(label)
            if not (kept := image >= 0).all():
                rows, image, label = rows.take(kept), image[kept], label[kept]
        rows = replace(rows, images=like.images, classes=like.classes, image=image, label=label)
        return as_fractions(rows) if like.normalised else in_pixels(rows)


class Joined(NamedTuple):
    """For the ground truth, then for the detections."""

    links: tuple[Link, Link]
    parts: tuple[list[Any], list[Any]]  # futures of Parts
    log: Log


def join_sources(client: Any, gt: Any, dt: Any, options: ReadOptions, drop_invalid: bool) -> Joined:
    for_truth = SourceOptions.of("gt", "bbox", options, drop_invalid)
    for_detections = SourceOptions.of("dt", "bbox", options, drop_invalid)
    if for_truth.grid or for_detections.grid or options.dt_input_size is not None:
        raise InputError(
            "On a cluster, boxes must be in pixels of their images, or in fractions of them. "
            "Convert them first.",
            "not-distributed",
        )
    for name in ("classes", "class_map", "split"):
        if getattr(options, name) is not None:
            advice = suggest(
                "On a cluster, {} is not applied. Filter the rows in a Dask frame.", name
            )
            raise InputError(advice, "not-distributed")
    sources = read_partitioned(client, gt, for_truth), read_partitioned(client, dt, for_detections)
    if sources[0] and options.class_hierarchy:
        raise InputError(
            suggest("On a cluster, {} cannot add to ground truth in Parquet.", "class_hierarchy")
            + " Give the ground truth as CSV, or with its parent classes already in it.",
            "not-distributed",
        )
    gt = sources[0].key_rows if sources[0] else gt
    dt = sources[1].key_rows if sources[1] else dt
    as_read: list[Any] = list(read_pair(gt, dt, "bbox", options, drop_invalid))
    *aligned, log = align(as_read[0], as_read[1], options, drop_invalid=drop_invalid)
    for at, source in enumerate(sources):
        if source and len(aligned[at]) < len(before := as_read[at]):
            # A list of images may have left out the one row that stood for a class.
            kept = used_ids(before.image[_survivors(before, aligned[at])], before.images.ids)
            rows = gather_key_rows(client, source.parts, Images.of(kept))
            as_read[at] = replace(rows, metadata=before.metadata)
            *aligned, log = align(as_read[0], as_read[1], options, drop_invalid=drop_invalid)
    links, parts = [], []
    for source, before, rows in zip(sources, as_read, aligned, strict=True):
        rows = replace(rows, attributes=Attributes(), unread=Attributes())
        links.append(_trace(before, rows) if source else Link(rows.take([])))
        parts.append(source.parts if source else _send(client, rows))
        if not source:
            log.notes.append(
                f"This process read all of {rows.origin.name}. As Parquet, the workers would "
                "read it in parts."
            )
    return Joined((links[0], links[1]), (parts[0], parts[1]), log)


def _survivors(before: Annotations, after: Annotations) -> NDArray[np.intp]:
    """The row that each was before joining, found by its place in the source."""

    def places(rows: Annotations) -> Any:
        file, numbers = rows.origin.file, cast(Any, rows.origin.numbers)
        return numbers if file is None else (file.astype(np.int64) << 40) + numbers

    return np.searchsorted(places(before), places(after))


def _trace(before: Annotations, after: Annotations) -> Link:
    """What joining did to the key rows, to be done to every part."""
    rows = _survivors(before, after)
    image, label = (np.full(len(item), -1, np.int32) for item in (before.images, before.classes))
    image[before.image[rows]], label[before.label[rows]] = after.image, after.label
    mine = Images.of(before.images.ids), Classes.of(before.classes.ids)
    return Link(after.take([]), mine, (image, label))


def _send(client: Any, rows: Annotations) -> list[Any]:
    if rows.shapes is not None:
        raise InputError(
            f"{rows.origin.name} has shapes, and a cluster scores only plain boxes. "
            + suggest("Leave out {}.", "scheduler"),
            "not-distributed",
        )
    spans = parallel.chunks(len(rows), _ROWS_PER_PART)
    return [broadcast(client, Part(rows.take(np.arange(*span)))) for span in spans]
