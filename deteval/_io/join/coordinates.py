"""Brings both inputs to the same coordinates: pixels, wherever the images' sizes are known."""

from __future__ import annotations

import os
from dataclasses import replace
from itertools import compress

import numpy as np

from deteval._data import Annotations, Attributes, Detections, GroundTruth, Rows, size_fields
from deteval._data.shapes.boxes import box_areas
from deteval._io.join.sizes import as_text, find_sizes, unknown_size, with_pictures, with_sizes
from deteval._io.options import ReadOptions
from deteval._utils.arrays import BoolArray
from deteval._utils.errors import InputError, Log, suggest
from deteval._utils.missing import MISSING
from deteval._utils.text import pluralize


def same_coordinates(
    truth: GroundTruth, detections: Detections, options: ReadOptions, log: Log
) -> tuple[GroundTruth, Detections]:
    """Convert both inputs, which share their images already, to pixels or else to fractions."""
    if options.dt_input_size is not None:
        truth, detections = _at_image_size(truth, detections, options, log)
    elif options.dt_resize:
        raise InputError(suggest("{} needs {} too.", "dt_resize", "dt_input_size"))
    if truth.metadata.input_sizes or detections.metadata.input_sizes:
        truth = from_model_input(with_sizes(truth, options, truth.metadata.image_folders), log)
        detections = from_model_input(replace(detections, images=truth.images), log)
    if not len(detections):
        detections = replace(detections, normalised=truth.normalised)
    if not len(truth):
        truth = replace(truth, normalised=detections.normalised)
    to_scale = np.zeros(len(truth.images), bool)
    for rows in (truth, detections):
        to_scale[rows.image if rows.normalised else []] = True
    if (folder := options.images) and options.image_sizes is None:
        images = with_pictures(truth, detections, to_scale, os.fspath(folder), log)
        truth, detections = replace(truth, images=images), replace(detections, images=images)
    if not to_scale.any() and options.image_sizes is None:
        return truth, detections
    nearby = truth.metadata.image_folders + detections.metadata.image_folders
    images, sources = find_sizes(truth, to_scale, options, nearby)
    truth, detections = replace(truth, images=images), replace(detections, images=images)
    lacking = to_scale & images.lack_size
    needed = lacking if images.declared is None else lacking & images.declared
    if needed.any():
        one, other = (truth, detections) if truth.normalised else (detections, truth)
        if options.images or options.image_sizes is not None:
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
    if to_scale.any():
        log.notes.append(f"Normalised boxes were scaled by the sizes from {' and '.join(sources)}.")
    if lacking.any():  # any size will do for an unknown image, which validation refuses or drops
        images = images.with_fields(dict.fromkeys(compress(images.ids, lacking), size_fields(1, 1)))
    return in_pixels(replace(truth, images=images)), in_pixels(replace(detections, images=images))


def _at_image_size(
    truth: GroundTruth, detections: Detections, options: ReadOptions, log: Log
) -> tuple[GroundTruth, Detections]:
    """Scale the detections back from the network's input."""
    resize, lengths = options.dt_resize or "stretch", np.array(options.dt_input_size)
    if detections.shapes is not None:
        raise InputError(suggest("{} is for boxes. Scale shapes back yourself.", "dt_input_size"))
    images = find_sizes(truth, has_rows(detections), options, truth.metadata.image_folders)[0]
    _require_sizes(replace(detections, images=images))
    boxes = detections.boxes * (np.resize(lengths, 4) if detections.normalised else 1)
    from deteval._data.shapes.resizing import resize_transform, undo_transform

    scale, offset = resize_transform(resize, np.nan_to_num(images.sizes, nan=1), lengths)
    boxes = undo_transform(boxes, scale[detections.image], offset[detections.image])
    size = as_text(np.resize(lengths, 2))
    log.notes.append(f"The detections were scaled back from an input of {size} ({resize}).")
    # Shapes that were not read would stay at the network's size.
    detections = replace(
        detections,
        images=images,
        boxes=boxes,
        stated_area=None,
        normalised=False,
        unread=Attributes(),
    )
    return replace(truth, images=images), detections.with_metadata(input_sizes=None)


def from_model_input(rows: Rows, log: Log) -> Rows:
    """Scale back boxes that their format gives in the pixels of a model's resized input."""
    if (input_sizes := rows.metadata.input_sizes) is None:
        return rows
    _require_sizes(rows)
    sizes = np.where(has_rows(rows)[:, None], np.nan_to_num(rows.images.sizes, nan=1), 1)
    boxes = (
        rows.boxes / np.tile(input_sizes(sizes, log), 2)[rows.image] * np.tile(sizes, 2)[rows.image]
    )
    return replace(rows, boxes=boxes).with_metadata(input_sizes=None)


def has_rows(rows: Annotations) -> BoolArray:
    """Flag the images that have a box."""
    return rows._per_image > 0


def _require_sizes(rows: Annotations) -> None:
    images = rows.images
    declared = True if images.declared is None else images.declared
    if (lacking := has_rows(rows) & images.lack_size & declared).any():
        raise unknown_size(images, lacking, f"{rows.origin.name} is to be scaled back")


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
    """Convert the rows to normalised coordinates, and drop their areas in pixels."""
    if rows.normalised:
        return rows
    boxes = rows.boxes / np.tile(rows.images.sizes, 2)[rows.image]
    area = None if rows.stated_area is None else np.full(len(rows), MISSING)
    return replace(rows, boxes=boxes, stated_area=area, normalised=True)
