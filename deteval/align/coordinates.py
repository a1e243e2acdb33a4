"""Brings normalised coordinates to pixels, with image sizes from wherever they are known."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from deteval._utils.arrays import MISSING, BoolArray, is_missing
from deteval.align.classes import Some
from deteval.align.pairing import names_of, pair_images
from deteval.data.annotations import Annotations, GroundTruth
from deteval.data.tables import Images
from deteval.errors import InputError, pluralize, short_repr
from deteval.formats.options import ReadOptions
from deteval.formats.sidecars.images import image_files, measure_images, read_image_sizes
from deteval.shapes.boxes import box_areas


def with_fields(images: Images, added: Mapping[Any, Mapping[str, Any]]) -> Images:
    """The table with more known about some images, by id."""
    fields = tuple(
        {**entry, **added[each]} if each in added else entry
        for each, entry in zip(images.ids, images.fields, strict=True)
    )
    return Images(images.ids, fields, images.declared)


def sized_images(
    rows: Annotations, wanted: BoolArray, options: ReadOptions, nearby: Sequence[str]
) -> tuple[Images, list[str]]:
    """The images, with sizes for the wanted ones where any source has them, and those sources."""
    images, sources = rows.images, []
    if (table := options.get("image_sizes")) is not None:
        sizes = read_image_sizes(table)
        paired = zip(pair_images(rows, list(sizes)).ids, sizes.values(), strict=True)
        images = with_fields(images, {each: _size_fields(size) for each, size in paired})
        sources.append("image_sizes" if isinstance(table, Mapping) else os.fspath(table))
    elif not np.isnan(images.sizes).all():
        sources.append("the annotations")
    given = options.get("images")
    for folder in [os.fspath(given)] if given else filter(os.path.isdir, nearby):
        lacking = wanted & np.isnan(images.sizes).any(axis=1)
        if not lacking.any():
            break
        files = image_files(folder)
        try:
            found = {
                each: name
                for each, name in zip(pair_images(rows, list(files)).ids, files, strict=True)
                if each is not None and lacking[images.index[each]]
            }
            measured = measure_images([files[name] for name in found.values()])
        except InputError:
            if given:
                raise
            continue  # nobody asked for these images
        added = {
            each: {"file_name": images.file_names[images.index[each]] or name, **_size_fields(size)}
            for (each, name), size in zip(found.items(), measured, strict=True)
        }
        images = with_fields(images, added)
        sources += [f"the images in {folder}"] if found else []
    return images, sources


def images_to_scale(*sides: Annotations) -> BoolArray:
    """The images with normalised rows. The sides share their images."""
    wanted = np.zeros(len(sides[0].images), bool)
    for rows in sides:
        if rows.normalised:
            wanted[rows.image] = True
    return wanted


def no_size(images: Images, lacking: BoolArray, reason: str) -> InputError:
    return InputError(
        f"{reason}, but the size of the image {short_repr(names_of(images)[int(lacking.argmax())])} is "
        f"not known ({pluralize(int(lacking.sum()), 'such image')}). Pass --images with their "
        "folder, or --image-sizes with a CSV file of image, width and height.",
        "unknown-image-size",
    )


def in_pixels(rows: Some) -> Some:
    if not rows.normalised:
        return rows
    boxes = np.tile(rows.images.sizes, 2).take(rows.image, axis=0)
    with np.errstate(invalid="ignore", over="ignore"):  # the checks report such rows
        boxes *= rows.boxes
    changes: dict[str, Any] = {"boxes": boxes, "normalised": False}
    if rows.shapes is not None:
        changes["shapes"] = rows.shapes.scaled(rows.images.sizes[rows.image])
    if isinstance(rows, GroundTruth):
        # A stated area above 1 is in pixels already.
        pixels = rows.images.sizes.prod(axis=1)[rows.image]
        stated = np.where(rows.area > 1, rows.area, rows.area * pixels)
        changes["area"] = np.where(rows.area == box_areas(rows.boxes), box_areas(boxes), stated)
        changes["area"][is_missing(rows.area)] = MISSING
    return replace(rows, **changes)


def as_fractions(rows: Some) -> Some:
    """The rows in normalised coordinates."""
    if rows.normalised:
        return rows
    boxes = rows.boxes / np.tile(rows.images.sizes, 2)[rows.image]
    changes: dict[str, Any] = {"boxes": boxes, "normalised": True}
    if isinstance(rows, GroundTruth):
        changes["area"] = box_areas(boxes)
    return replace(rows, **changes)


def _size_fields(size: Any) -> dict[str, float]:
    sides = (int(side) if side.is_integer() else side for side in size.tolist())
    return dict(zip(("width", "height"), sides, strict=True))
