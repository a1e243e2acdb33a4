"""Finds repeated rows: copies of objects or detections, padding, and labels among detections."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from deteval._data import Detections, GroundTruth
from deteval._data.copies import find_copies, is_padding
from deteval._data.id_tables import look_up
from deteval._detection.matching.selection import drops_repeats
from deteval._detection.matching.table import MatchTable
from deteval._detection.validation import find_repeated_images
from deteval._io.box_sample import MATCH_IOU, SAME_BOX, rows_in, spread
from deteval._utils.arrays import IndexArray
from deteval._utils.errors import Finding, Log
from deteval._utils.text import pluralize
from deteval.protocols import Protocol

_RARE = 0.005  # public data sets have a few copies, and their scores count them
_ROUNDED = 0.9  # the overlap of a box with its copy in whole pixels
_FEW, _MANY = 3, 20  # rows
_SAMPLE_OBJECTS = 20_000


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
    """Report detections that repeat an object's box to the last digit, as no detector does."""
    copies, are_added = _copies_on_top(table), True
    if not len(copies):
        copies, are_added = _exact_copies(table)
    n_detections = len(table.ranked)
    if len(copies) in (0, n_detections):  # all, if the labels are scored against themselves
        return
    score = table.outcomes.score
    if score.min() == score.max() and not _are_found_again(table, copies, 0.5):
        return  # labels again, of which some are empty or were edited
    message = (
        f"{table.detections.location(table.ranked[copies[0]])}: this is a copy of an object of the "
        f"ground truth, as {len(copies):,} of the {pluralize(n_detections, 'detection')} are."
    )
    if are_added:
        advice = (
            "The labels seem to have been copied among the detections, which makes the scores too "
            "high. Export the detections alone (in Ultralytics, without save_hybrid)."
        )
        # Suppression removes the real detections under a copy, which then shows by its score of 1.
        is_hybrid = (score[copies] == 1).all() and np.count_nonzero(score < 1) >= _FEW
        is_certain = is_hybrid or _are_found_again(table, copies, 0.2)
        log.warn("copied-labels", f"{message} {advice}", len(copies), tolerated=not is_certain)
    else:
        log.notes.append(f"{message} If this model made the labels, its scores are too high.")


def _copies_on_top(table: MatchTable) -> IndexArray:
    """Find the positions of copies, perhaps rounded, that share one score above all the rest."""
    pairs, score = table.pairs, table.outcomes.score
    highest = score.max(initial=-np.inf)
    is_on_top = score[pairs.position] == highest
    copies = pairs.position[is_on_top & (pairs.overlap >= _ROUNDED)]
    copies = copies[np.diff(copies, prepend=-1) > 0]  # one may lie on several objects
    least = max(_FEW if highest == 1 else _MANY, 0.05 * len(table.truth))
    stand_out = len(copies) >= least and (
        len(copies) >= 0.8 * np.count_nonzero(score == highest)
        and np.count_nonzero(pairs.overlap[is_on_top] >= 0.985) >= len(copies) / 2
        and np.count_nonzero(pairs.overlap[~is_on_top] >= SAME_BOX) <= len(copies) / 4
    )
    return copies if stand_out else copies[:0]


def _exact_copies(table: MatchTable) -> tuple[IndexArray, bool]:
    """Find the positions of copies if there are many, and whether they were added to a model's."""
    pairs = table.pairs
    is_exact = pairs.overlap >= SAME_BOX
    copies, objects = pairs.position[is_exact], pairs.object[is_exact]
    copies = copies[np.diff(copies, prepend=-1) > 0]
    if len(copies) < max(_MANY, 0.3 * len(table.truth)):
        return copies[:0], False
    if not table.truth.normalised and np.median(table.truth.boxes[objects, 2:]) < 16:
        return copies[:0], False  # small boxes of whole pixels can be equal by chance
    # Labels are added with one score. Exact boxes with varied scores are a synthetic detector's.
    n_alike = np.unique(table.outcomes.score[copies], return_counts=True)[1].max()
    return copies, n_alike >= 0.8 * len(copies) and _are_found_again(table, copies, 0.5)


def _are_found_again(table: MatchTable, copies: IndexArray, share: float) -> bool:
    """Whether other detections lie on at least this share of the objects that were copied."""
    pairs = table.pairs
    is_copy = np.isin(pairs.position, copies)
    copied = pairs.object[is_copy & (pairs.overlap >= _ROUNDED)]
    return bool(
        np.isin(copied, pairs.object[~is_copy & (pairs.overlap >= MATCH_IOU)]).mean() >= share
    )


def check_repeated_detections(table: MatchTable, as_read: Detections) -> Iterator[Finding]:
    """Report copies. Unlike the table, `as_read` holds the rows that the protocol leaves out."""
    detections, score = table.detections, table.outcomes.score
    # Copies share a score and an image, so they lie in one run of the ranking.
    image = look_up(detections.image, table.ranked)
    tied = np.flatnonzero((score[1:] == score[:-1]) & (image[1:] == image[:-1]))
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
    if whole := find_repeated_images(as_read, rows_in(as_read, detections.image[copies])):
        yield Finding(whole.code, whole.to_error().message, whole.count)
        return
    # Rounding and clipping make a few copies by chance, but a real mistake repeats whole images.
    per_image = detections._per_image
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
        "Remove them, unless the detector itself gives them.",
        len(copies),
        tolerated=True,
    )
