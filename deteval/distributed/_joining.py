"""Joins partitioned inputs by their key rows, under the same rules as whole files."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._data import Annotations, Attributes, Classes, Images, used_ids
from deteval._detection.pipeline import ScoringOptions
from deteval._io.files.identify import read_pair
from deteval._io.join import align
from deteval._io.join.coordinates import as_fractions, in_pixels
from deteval._io.options import SourceOptions
from deteval._utils import parallel
from deteval._utils.arrays import IndexArray, is_missing
from deteval._utils.errors import InputError, Log, suggest
from deteval.distributed._cluster import broadcast
from deteval.distributed._parts import BYTES_PER_PART, Part, extract, places_in_source, size_of
from deteval.distributed._sources import gather_key_rows, read_partitioned
from deteval.protocols._stated import held_geometry


@dataclass(frozen=True, eq=False)
class Link:
    """Moves the parts of one input onto the joined tables."""

    like: Annotations  # no rows, but the joined tables and the input's origin
    # The input's own tables, and each entry's index in the joined ones, or -1 if it is left out.
    # None: the parts have the joined indices already.
    tables: tuple[Images, Classes] | None = None
    indices: tuple[IndexArray, IndexArray] | None = None

    def adopt(self, part: Part) -> Annotations:
        rows, like = part.rows, self.like
        image, label = rows.image, rows.label
        if self.tables is not None and self.indices is not None:
            image = self.indices[0][self.tables[0].positions(rows.images.ids)].take(image)
            label = self.indices[1][self.tables[1].positions(rows.classes.ids)].take(label)
            if not (kept := image >= 0).all():
                rows, image, label = rows.take(kept), image[kept], label[kept]
        rows = replace(rows, images=like.images, classes=like.classes, image=image, label=label)
        return as_fractions(rows) if like.normalised else in_pixels(rows)


class Joined(NamedTuple):
    """Both inputs on the cluster. Each pair holds the ground truth and then the detections."""

    links: tuple[Link, Link]
    parts: tuple[list[Any], list[Any]]  # futures of Parts
    log: Log
    size: int  # of all parts, in bytes


def join_sources(client: Any, gt: Any, dt: Any, scoring: ScoringOptions) -> Joined:
    """Read both inputs into parts on the workers, and join them in this process."""
    options, drop_invalid = scoring.joining, scoring.drop_invalid
    iou_type = scoring.rules.protocol.iou_type
    for_truth = SourceOptions.of("gt", iou_type, options, drop_invalid)
    for_detections = SourceOptions.of("dt", iou_type, options, drop_invalid)
    if for_truth.grid or for_detections.grid or options.dt_input_size is not None:
        raise InputError(
            "On a cluster, boxes must be in pixels of their images, or in fractions of them. "
            "Convert them first.",
            "not-distributed",
        )
    if options.split is not None:
        advice = suggest("On a cluster, {} is not applied. Pass {} instead.", "split", "image_list")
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
    as_read: list[Any] = list(read_pair(gt, dt, iou_type, options, drop_invalid))
    *aligned, log = align(as_read[0], as_read[1], options, drop_invalid=drop_invalid)
    for at, source in enumerate(sources):
        if source and len(aligned[at]) < len(before := as_read[at]):
            # A list of images may have left out the one row that stood for a class.
            kept = used_ids(before.image[_survivors(before, aligned[at])], before.images.ids)
            rows = gather_key_rows(client, source.parts, Images.of(kept))
            as_read[at] = replace(rows, metadata=before.metadata)
            *aligned, log = align(as_read[0], as_read[1], options, drop_invalid=drop_invalid)
    _require_stated_geometry(aligned, scoring)
    links, parts, size = [], [], 0
    for source, before, rows in zip(sources, as_read, aligned, strict=True):
        rows = replace(rows, attributes=Attributes(), unread=Attributes())
        links.append(_trace(before, rows) if source else Link(extract(rows, [])))
        parts.append(source.parts if source else _send(client, rows))
        size += source.size if source else size_of(rows)
        if not source:
            log.notes.append(
                f"This process read all of {rows.origin.name}. As Parquet, the workers would "
                "read it in parts."
            )
    return Joined((links[0], links[1]), (parts[0], parts[1]), log, size)


def _survivors(before: Annotations, after: Annotations) -> NDArray[np.intp]:
    """Find the index that each row had before joining, by its place in the source."""
    return np.searchsorted(places_in_source(before), places_in_source(after))


def _trace(before: Annotations, after: Annotations) -> Link:
    """Record what joining did to the key rows, so that it can be done to every part."""
    rows = _survivors(before, after)
    image, label = (np.full(len(item), -1, np.int32) for item in (before.images, before.classes))
    image[before.image[rows]], label[before.label[rows]] = after.image, after.label
    tables = Images.of(before.images.ids), Classes.of(before.classes.ids)
    return Link(extract(after, []), tables, (image, label))


def _require_stated_geometry(inputs: list[Any], options: ScoringOptions) -> None:
    """Refuse shapes without boxes under the rules for boxes: one process weighs them as a whole."""
    if options.rules.protocol.geometry.shape_type is not None:
        return
    held = held_geometry(*inputs)
    is_inferred = options.rules.named is None and "iou_type" not in options.rules.changes
    for rows in inputs[::-1]:
        if (held and is_inferred) or (rows.shapes and is_missing(rows.boxes[:, 0]).any()):
            raise InputError(
                f"{rows.origin.name} has shapes without boxes. "
                + suggest("To score the shapes on a cluster, pass {}.", iou_type=held)
                + suggest(" For the boxes around them, leave out {}.", "scheduler"),
                "not-distributed",
            )


def _send(client: Any, rows: Annotations) -> list[Any]:
    """Send the rows that this process has read to the workers, in parts."""
    spans = parallel.chunks(len(rows), max(BYTES_PER_PART * len(rows) // (size_of(rows) + 1), 1))
    return [broadcast(client, Part(extract(rows, np.arange(*span)))) for span in spans]
