"""Rows that count twice or for nothing: repeated objects, padding, and labels among detections."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from deteval._utils.arrays import BoolArray
from deteval.data import Annotations, GroundTruth
from deteval.data.copies import find_copies
from deteval.diagnostics.trial import rows_in, spread
from deteval.errors import Finding, Log, pluralize
from deteval.matching.selection import drops_repeats
from deteval.matching.table import MatchTable
from deteval.protocols import Protocol

_RARE = 0.005  # public data sets have the odd twin, and their scores count it
_SAME, _ROUNDED = 0.9995, 0.9  # the overlap of a box with its copy, and if that is in whole pixels
_FEW = 3
_SAMPLE_OBJECTS = 20_000


def is_padding(rows: Annotations, among: np.ndarray) -> BoolArray:
    """Which of some rows are boxes of four zeros or four times -1."""
    boxes = rows.boxes[among]
    is_filler = (boxes[:, 0] == boxes[:, 1]) & np.isin(boxes[:, 0], (0, -1))
    return is_filler & (boxes[:, 2:] <= 0).all(axis=1)


def check_repeated_objects(truth: GroundTruth, protocol: Protocol, log: Log) -> None:
    empty = np.flatnonzero(truth.boxes[:, 2] <= 0)
    padding = empty[is_padding(truth, empty)] if truth.shapes is None else empty[:0]
    minus_one = truth.classes.index.get(-1)
    declared = truth.classes.declared
    if minus_one is not None and declared is None:
        padding = np.union1d(padding, np.flatnonzero(truth.label == minus_one))
    if len(padding) and protocol.empty_boxes != "drop":
        label = truth.classes.ids[truth.label[padding[0]]]
        message = (
            f"{truth.location(padding[0])}: the box {truth.boxes[padding[0]].tolist()} of class "
            f"{label!r} looks like padding, but counts as an object to be found "
            f"({pluralize(len(padding), 'such row')}). Remove the rows that only fill a batch."
        )
        log.warn("padding-rows", message, len(padding))

    if len(truth) > _SAMPLE_OBJECTS:  # copies that matter would show in some of the images
        images = spread(np.arange(len(truth.images)), _SAMPLE_OBJECTS / len(truth))
        if not len(find_copies(truth, rows_in(truth, images))[0]):
            return
    copies, originals = find_copies(truth)
    counted = ~np.isin(copies, padding) & ~truth.crowd[copies]
    if not (count := int(counted.sum())):
        return
    first = np.flatnonzero(counted)[copies[counted].argmin()]
    message = (
        f"{truth.location(copies[first])}: an exact duplicate of "
        f"{truth.origin.location(originals[first])} ({pluralize(count, 'copy', 'copies')} in all)."
    )
    if drops_repeats(truth, protocol):
        log.notes.append(f"{message} Copies were dropped, as the {protocol.name} protocol does.")
    elif count < _RARE * len(truth):
        log.notes.append(f"{message} Each copy is an object to be found.")
    else:
        advice = "Each copy is an object to be found, and so most likely missed. Remove them."
        log.warn("duplicate-object", f"{message} {advice}", count)


def check_copied_labels(table: MatchTable, log: Log) -> None:
    """No detector repeats an object's box to the last digit, so such rows came from the labels."""
    pairs, score = table.pairs, table.outcomes.score
    n_objects, highest = len(table.truth), score.max(initial=-np.inf)
    is_exact = pairs.overlap >= _SAME
    # Copies stand out by one score above all the rest, even if their boxes were rounded.
    is_on_top = score[pairs.position] == highest
    on_top = np.unique(pairs.position[is_on_top & (pairs.overlap >= _ROUNDED)])
    stand_out = len(on_top) >= max(_FEW, 0.05 * n_objects) and (
        0.8 * np.count_nonzero(score == highest) <= len(on_top) < 0.9 * len(score)
        and np.count_nonzero(is_on_top & (pairs.overlap >= 0.985)) >= len(on_top) / 2
        and np.count_nonzero(is_exact & ~is_on_top) <= len(on_top) / 4
    )
    exact = np.unique(pairs.position[is_exact])
    # If all are copies, the labels are being scored against themselves, as a test.
    if not stand_out and not max(20, 0.3 * n_objects) <= len(exact) < len(score):
        return
    sides = table.truth.boxes[pairs.object[is_exact], 2:]
    if not stand_out and not table.truth.normalised and np.median(sides) < 16:
        return  # small boxes of whole pixels can be equal by chance
    # Or they stand out by a real detection beside each.
    near = pairs.object[~np.isin(pairs.position, exact) & (pairs.overlap >= 0.5)]
    copies = on_top if stand_out else exact
    count, row = len(copies), table.ranked[copies[0]]
    message = (
        f"{table.detections.location(row)}: this is a copy of an object of the ground truth, as "
        f"{count:,} of the {pluralize(len(score), 'detection')} are."
    )
    if stand_out or np.isin(pairs.object[is_exact], near).mean() >= 0.5:
        advice = (
            "The labels seem to have been copied among the detections, which makes the scores too "
            "high. Export the detections alone (in Ultralytics, without save_hybrid)."
        )
        log.warn("copied-labels", f"{message} {advice}", count)
    else:
        log.notes.append(f"{message} If this model made the labels, its scores are too high.")


def check_repeated_detections(table: MatchTable) -> Iterator[Finding]:
    detections, score = table.detections, table.outcomes.score
    # Copies share a score and an image, so they lie in one run of the ranking.
    tied = np.flatnonzero(score[1:] == score[:-1])
    tied = tied[detections.image[table.ranked[tied]] == detections.image[table.ranked[tied + 1]]]
    if not len(tied):
        return
    in_run = np.zeros(len(detections), bool)
    in_run[table.ranked[tied]] = in_run[table.ranked[tied + 1]] = True
    copies, originals = find_copies(detections, np.flatnonzero(in_run), detections.score)
    if not len(copies):
        return
    if is_padding(detections, copies).all():
        row = originals.min()
        yield Finding(
            "padding-rows",
            f"{detections.location(row)}: the box {detections.boxes[row].tolist()} looks like "
            f"padding, and is repeated {pluralize(len(copies), 'time')}. Such rows count as false "
            "positives. Remove the rows that only fill a batch.",
            len(copies),
        )
        return
    # Rounding and clipping make the odd twin among very many; a real mistake repeats whole images.
    per_image = np.bincount(detections.image)
    repeated = np.bincount(detections.image[copies], minlength=len(per_image))
    if 1000 * len(copies) < len(detections) and not (3 * repeated > per_image).any():
        return
    first = copies.argmin()
    yield Finding(
        "duplicate-detection",
        f"{detections.location(copies[first])}: an exact duplicate of "
        f"{detections.origin.location(originals[first])} "
        f"({pluralize(len(copies), 'copy', 'copies')} in "
        f"{pluralize(int(np.count_nonzero(repeated)), 'image')}). Copies count as false positives. "
        "Remove them: a sampler that pads the last batch across GPUs is a common cause.",
        len(copies),
    )
