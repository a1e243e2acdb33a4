"""Brings both sides to the same coordinates: pixels if the sizes are known."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from deteval.align.coordinates import (
    as_fractions,
    images_to_scale,
    in_pixels,
    no_size,
    sized_images,
    with_fields,
)
from deteval.data.annotations import Detections, GroundTruth
from deteval.errors import pluralize
from deteval.formats.options import ReadOptions
from deteval.formats.reading import Log


def same_coordinates(
    truth: GroundTruth,
    detections: Detections,
    options: ReadOptions,
    nearby: Sequence[str],
    log: Log,
) -> tuple[GroundTruth, Detections]:
    if not len(detections):
        detections = replace(detections, normalised=truth.normalised)
    if not len(truth):
        truth = replace(truth, normalised=detections.normalised)
    wanted = images_to_scale(truth, detections)
    if not wanted.any() and options.get("image_sizes") is None:
        return truth, detections
    images, sources = sized_images(truth, wanted, options, nearby)
    truth, detections = replace(truth, images=images), replace(detections, images=images)
    lacking = wanted & np.isnan(images.sizes).any(axis=1)
    unknown = np.zeros_like(lacking) if images.declared is None else ~images.declared
    if (lacking & ~unknown).any():
        one, other = (truth, detections) if truth.normalised else (detections, truth)
        if options.get("images") or options.get("image_sizes") is not None:
            raise no_size(images, lacking & ~unknown, f"{one.origin.name} is normalised")
        # Overlaps need no size where the side in pixels has no box.
        if not other.normalised and (other.shapes or np.isnan(images.sizes[other.image]).any()):
            reason = f"{one.origin.name} is normalised and {other.origin.name} is in pixels"
            raise no_size(images, lacking & ~unknown, reason)
        log.notes.append(
            f"No size is known for {pluralize(int(lacking.sum()), 'image')}, so boxes were "
            "compared normalised and the size ranges are undefined; --images or --image-sizes "
            "gives them."
        )
        return as_fractions(truth), as_fractions(detections)
    if wanted.any():
        log.notes.append(f"Normalised boxes were scaled by the sizes from {' and '.join(sources)}.")
    if lacking.any():  # any size will do for an unknown image, which the checks refuse or drop
        unit = {images.ids[each]: {"width": 1, "height": 1} for each in np.flatnonzero(lacking)}
        images = with_fields(images, unit)
    return in_pixels(replace(truth, images=images)), in_pixels(replace(detections, images=images))
