"""Brings both inputs to the same coordinates: pixels, wherever the images' sizes are known."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from deteval._utils.arrays import MISSING, BoolArray
from deteval.align.pairing import pair_images
from deteval.data import Annotations, Detections, GroundTruth, Images, Rows, size_fields
from deteval.errors import InputError, Log, pluralize, short_repr, suggest
from deteval.formats import sidecars
from deteval.formats.options import ReadOptions
from deteval.shapes.boxes import box_areas


def same_coordinates(
    truth: GroundTruth, detections: Detections, options: ReadOptions, log: Log
) -> tuple[GroundTruth, Detections]:
    """The inputs share their images already."""
    if not len(detections):
        detections = replace(detections, normalised=truth.normalised)
    if not len(truth):
        truth = replace(truth, normalised=detections.normalised)
    wanted = np.zeros(len(truth.images), bool)
    for rows in (truth, detections):
        wanted[rows.image if rows.normalised else []] = True
    if not wanted.any() and options.get("image_sizes") is None:
        return truth, detections
    nearby = truth.metadata.image_folders + detections.metadata.image_folders
    images, sources = find_sizes(truth, wanted, options, nearby)
    truth, detections = replace(truth, images=images), replace(detections, images=images)
    lacking = wanted & images.lack_size
    needed = lacking if images.declared is None else lacking & images.declared
    if needed.any():
        one, other = (truth, detections) if truth.normalised else (detections, truth)
        if options.get("images") or options.get("image_sizes") is not None:
            raise unknown_size(images, needed, f"{one.origin.name} is normalised")
        # Overlaps need no size where the input in pixels has no box.
        if not other.normalised and (other.shapes or np.isnan(images.sizes[other.image]).any()):
            reason = f"{one.origin.name} is normalised and {other.origin.name} is in pixels"
            raise unknown_size(images, needed, reason)
        log.notes.append(
            f"No size is known for {pluralize(int(lacking.sum()), 'image')}, so boxes were "
            "compared normalised and the size ranges are undefined; "
            + suggest("{} or {} gives them.", "images", "image_sizes")
        )
        return as_fractions(truth), as_fractions(detections)
    if wanted.any():
        log.notes.append(f"Normalised boxes were scaled by the sizes from {' and '.join(sources)}.")
    if lacking.any():  # any size will do for an unknown image, which validation refuses or drops
        images = images.with_fields(dict.fromkeys(compress(images.ids, lacking), size_fields(1, 1)))
    return in_pixels(replace(truth, images=images)), in_pixels(replace(detections, images=images))


def find_sizes(
    rows: Annotations, wanted: BoolArray, options: ReadOptions, nearby: Sequence[str]
) -> tuple[Images, list[str]]:
    """The images, with sizes for the `wanted` ones where any source has them, and those sources."""
    images, sources = rows.images, []
    if (table := options.get("image_sizes")) is not None:
        sizes = sidecars.read_image_sizes(table)
        paired = zip(pair_images(rows, list(sizes)).ids, sizes.values(), strict=True)
        images = images.with_fields({image_id: size_fields(*size) for image_id, size in paired})
        sources.append("image_sizes" if isinstance(table, Mapping) else os.fspath(table))
    elif not np.isnan(images.sizes).all():
        sources.append("the annotations")
    given = options.get("images")
    for folder in [os.fspath(given)] if given else filter(os.path.isdir, nearby):
        if not (lacking := set(compress(images.ids, wanted & images.lack_size))):
            break
        files = sidecars.image_files(folder)
        try:
            named = zip(pair_images(rows, list(files)).ids, files, strict=True)
            found = {key: name for key, name in named if key is not None and key in lacking}
            measured = sidecars.measure_images([files[name] for name in found.values()])
        except InputError:
            if given:
                raise
            continue  # nobody asked for these images
        added = {
            key: {"file_name": images.file_names[images.index[key]] or name, **size_fields(*size)}
            for (key, name), size in zip(found.items(), measured, strict=True)
        }
        images = images.with_fields(added)
        sources += [f"the images in {folder}"] if found else []
    return images, sources


def unknown_size(images: Images, lacking: BoolArray, reason: str) -> InputError:
    advice = "Pass {} with their folder, or {} with a CSV file of image, width and height."
    return InputError(
        f"{reason}, but the size of the image {short_repr(images.names[int(lacking.argmax())])} is "
        f"not known ({pluralize(int(lacking.sum()), 'such image')}). "
        + suggest(advice, "images", "image_sizes"),
        "unknown-image-size",
    )


def in_pixels(rows: Rows) -> Rows:
    if not rows.normalised:
        return rows
    sizes, area = rows.images.sizes, rows.stated_area
    boxes = np.tile(sizes, 2).take(rows.image, axis=0)
    with np.errstate(invalid="ignore", over="ignore"):  # validation reports such rows
        boxes *= rows.boxes
        if area is not None:  # one above 1 is in pixels already
            area = np.where(area <= 1, area * sizes.prod(axis=1)[rows.image], area)
            area[rows.stated_area == box_areas(rows.boxes)] = MISSING  # derived to the last bit
    shapes = None if rows.shapes is None else rows.shapes.scaled(sizes[rows.image])
    return replace(rows, boxes=boxes, shapes=shapes, stated_area=area, normalised=False)


def as_fractions(rows: Rows) -> Rows:
    """The rows in normalised coordinates, without any areas in pixels."""
    if rows.normalised:
        return rows
    boxes = rows.boxes / np.tile(rows.images.sizes, 2)[rows.image]
    area = None if rows.stated_area is None else np.full(len(rows), MISSING)
    return replace(rows, boxes=boxes, stated_area=area, normalised=True)
