"""Joins the two sides by their outlines, with the same rules as whole files are joined by."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from deteval._utils import parallel
from deteval._utils.arrays import IndexArray
from deteval.align.coordinates import as_fractions, in_pixels
from deteval.align.images import link
from deteval.data.annotations import Annotations, GroundTruth
from deteval.data.tables import Classes, Images
from deteval.distributed.cluster import held
from deteval.distributed.parts import Part
from deteval.distributed.sources import PartitionedSource, outline_of, read_spread
from deteval.errors import InputError
from deteval.formats.load import Loaded, how_read, load
from deteval.formats.options import ReadOptions, Side, check_options
from deteval.formats.reading import Log, Reading
from deteval.formats.sources import read_side

_ROWS_PER_PART = 500_000


@dataclass(frozen=True, eq=False)
class Link:
    """How one side's parts come onto the joined tables."""

    like: Annotations  # no rows, but the joined tables and the side's origin
    # The side's own tables, and each entry's index in the joined ones, or -1 if it is left out.
    # None: the parts have the joined indices already.
    own: tuple[Images, Classes] | None = None
    indices: tuple[IndexArray, IndexArray] | None = None

    def adopt(self, part: Part) -> Annotations:
        rows, like = part.rows, self.like
        image, label = rows.image, rows.label
        if self.own is not None and self.indices is not None:
            image = self.indices[0][self.own[0].positions(rows.images.ids)].take(image)
            label = self.indices[1][self.own[1].positions(rows.classes.ids)].take(label)
            if not (kept := image >= 0).all():
                rows, image, label = rows.take(kept), image[kept], label[kept]
        rows = replace(rows, images=like.images, classes=like.classes, image=image, label=label)
        return as_fractions(rows) if like.normalised else in_pixels(rows)


class Joined(NamedTuple):
    """For the ground truth, then for the detections."""

    links: tuple[Link, Link]
    parts: tuple[list[Any], list[Any]]  # futures of Parts
    log: Log


def join_sources(client: Any, gt: Any, dt: Any, options: ReadOptions) -> Joined:
    check_options(options)
    sides = [Side.of(role, "bbox", options) for role in ("gt", "dt")]
    spread = [read_spread(client, each, side) for each, side in zip((gt, dt), sides, strict=True)]
    if spread[0] and options.get("class_hierarchy"):
        raise InputError(
            "On a cluster, --class-hierarchy cannot add to ground truth in Parquet. Give the "
            "ground truth as CSV, or with its parent classes already in it.",
            "not-distributed",
        )
    if any(spread):
        loaded, readings = _link_outlines(client, (gt, dt), sides, spread, options)
    else:
        loaded, readings = load(gt, dt, "bbox", **options), []
    log = Log(list(loaded.notes), list(loaded.findings))
    links, parts = [], []
    for at, rows in enumerate((loaded.truth, loaded.detections)):
        if side := spread[at]:
            links.append(_trace(readings[at].rows, rows))
            parts.append(side.parts)
        else:
            links.append(Link(rows.take([])))
            parts.append(_send(client, rows))
            log.notes.append(
                f"This process read all of {rows.origin.name}. As Parquet, the workers would "
                "read it in parts."
            )
    return Joined((links[0], links[1]), (parts[0], parts[1]), log)


def _link_outlines(
    client: Any,
    sources: tuple[Any, Any],
    sides: list[Side],
    spread: list[PartitionedSource | None],
    options: ReadOptions,
) -> tuple[Loaded, list[Reading]]:
    first = spread[0].reading if spread[0] else read_side(sources[0], sides[0])
    waiting = sides[1]._replace(truth=lambda: cast(GroundTruth, first.rows))
    readings = [first, spread[1].reading if spread[1] else read_side(sources[1], waiting)]
    loaded, widened = _link(readings, options), False
    for at, rows in enumerate((loaded.truth, loaded.detections)):
        own = readings[at].rows
        if (side := spread[at]) and len(rows) < len(own):
            # A list of images may have left out the one row that stood for a class.
            kept = np.unique(own.image[_survivors(own, rows)]).tolist()
            favoured = Images.of(own.images.ids[each] for each in kept)
            readings[at] = readings[at]._replace(rows=outline_of(client, side.parts, favoured))
            widened = True
    return _link(readings, options) if widened else loaded, readings


def _link(readings: list[Reading], options: ReadOptions) -> Loaded:
    log = Log(how_read(*readings), [each for reading in readings for each in reading.findings])
    truth, detections = link(readings[0], readings[1], options, log)
    return Loaded(truth, detections, tuple(log.notes), tuple(log.findings))


def _survivors(before: Annotations, after: Annotations) -> NDArray[np.intp]:
    """The row that each was before joining, told by its place in the source."""

    def places(rows: Annotations) -> Any:
        file, numbers = rows.origin.file, cast(Any, rows.origin.numbers)
        return numbers if file is None else (file.astype(np.int64) << 40) + numbers

    return np.searchsorted(places(before), places(after))


def _trace(before: Annotations, after: Annotations) -> Link:
    """What joining did to an outline, to be done to every part."""
    rows = _survivors(before, after)
    image, label = (np.full(len(each), -1, np.int32) for each in (before.images, before.classes))
    image[before.image[rows]], label[before.label[rows]] = after.image, after.label
    own = Images.of(before.images.ids), Classes.of(before.classes.ids)
    return Link(after.take([]), own, (image, label))


def _send(client: Any, rows: Annotations) -> list[Any]:
    if rows.shapes is not None:
        raise InputError(
            f"{rows.origin.name} has shapes, and a cluster scores only plain boxes. Leave out "
            "--scheduler.",
            "not-distributed",
        )
    spans = parallel.chunks(len(rows), _ROWS_PER_PART)
    return [held(client, Part(rows.take(np.arange(*span)))) for span in spans]
