"""Finds the images whose detections were all written more than once, as a padding sampler does."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from deteval._data import Detections
from deteval._data.copies import find_copies, is_padding
from deteval._data.invalid_rows import InvalidRows
from deteval._utils.arrays import IndexArray
from deteval._utils.errors import Finding
from deteval._utils.text import pluralize

_USUAL_REPEATS = 4  # how often a sampler may repeat an image, however few detections it has


def find_repeated_images(
    detections: Detections, among: IndexArray | None = None
) -> InvalidRows | None:
    """Flag the copies in images all of whose detections repeat. `among` holds whole images."""
    copies, originals = find_copies(detections, among, detections.score)
    is_real = ~is_padding(detections, copies)
    copies, originals = copies[is_real], originals[is_real]
    if not len(copies):
        return None
    is_single = np.ones(len(detections), bool)
    is_single[copies] = is_single[originals] = False
    is_single &= ~is_padding(detections, np.arange(len(detections)))
    n_single, n_copies, n_distinct = (
        np.bincount(detections.image[rows], minlength=len(detections.images))
        for rows in (is_single, copies, np.setdiff1d(originals, copies))
    )
    is_repeated = (n_single == 0) & (n_copies > 0)
    # A collapsed model gives one box a hundred times, and a language model may name one twice.
    is_evidence = n_copies < n_distinct * np.maximum(n_distinct, _USUAL_REPEATS)
    is_evidence &= n_distinct >= (1 if detections.metadata.has_scores else 2)
    if not (is_repeated & is_evidence).any():
        return None
    flagged = np.zeros(len(detections), bool)
    flagged[copies] = is_repeated[detections.image[copies]]
    n_images = pluralize(int(is_repeated.sum()), "image")

    def describe(row: int) -> str:
        original = detections.origin.location(originals[copies == row][0])
        return f"an exact duplicate of {original}; all the detections of {n_images} repeat"

    advice = (
        "The copies would count as false positives. A sampler that pads the last batch across GPUs "
        "is a common cause."
    )
    return InvalidRows("duplicate-detection", detections, flagged, describe, advice)


def without_repeated_images(detections: Detections) -> tuple[Detections, list[Finding]]:
    """Leave out the copies, with a warning that counts them."""
    if (repeated := find_repeated_images(detections)) is None:
        return detections, []
    return detections.take(~repeated.flagged), [replace(repeated.to_finding(), tolerated=True)]
