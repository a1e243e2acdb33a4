"""Finds each image's size, and decides what to use where its sources disagree."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth, Id, Images, Rows, size_fields
from deteval._io.join.pairing import pair_images
from deteval._io.options import ReadOptions
from deteval._utils.arrays import BoolArray, FloatArray
from deteval._utils.errors import InputError, Log, short_repr, suggest
from deteval._utils.files import is_folder
from deteval._utils.text import pluralize

_SAMPLE_IMAGES = 200


def with_sizes(rows: Rows, options: ReadOptions, nearby: Sequence[str] = ()) -> Rows:
    """Give every image of the rows its size, where the options or the `nearby` folders have it."""
    every_image = np.ones(len(rows.images), bool)
    return replace(rows, images=find_sizes(rows, every_image, options, nearby)[0])


def find_sizes(
    rows: Annotations, needed: BoolArray, options: ReadOptions, nearby: Sequence[str]
) -> tuple[Images, list[str]]:
    """Look for the sizes of the `needed` images. Return the images, and the sources used."""
    from deteval._io.sidecars import images as sidecars

    images, sources = rows.images, []
    if (table := options.image_sizes) is not None:
        sizes = sidecars.read_image_sizes(table)
        paired = zip(pair_images(rows, list(sizes)).ids, sizes.values(), strict=True)
        images = images.with_fields({image_id: size_fields(*size) for image_id, size in paired})
        sources.append("image_sizes" if isinstance(table, Mapping) else os.fspath(table))
    elif not np.isnan(images.sizes).all():
        sources.append("the annotations")
    for folder in [os.fspath(options.images)] if options.images else filter(is_folder, nearby):
        if not (lacking := set(compress(images.ids, needed & images.lack_size))):
            break
        files = sidecars.image_files(folder)
        try:
            pictures = _pictures(rows, files)
            names = {key: name for key, name in pictures.items() if key in lacking}
            measured = sidecars.measure_images([files[name] for name in names.values()])
        except InputError:
            if options.images:
                raise
            continue  # nobody asked for these images
        added = {key: size_fields(*size) for key, size in zip(names, measured, strict=True)}
        images = _with_file_names(images, pictures).with_fields(added)
        sources += [f"the images in {folder}"] if names else []
    return images, sources


def unknown_size(images: Images, lacking: BoolArray, reason: str) -> InputError:
    advice = "Pass {} with their folder, or {} with a CSV file of image, width and height."
    return InputError(
        f"{reason}, but the size of the image {short_repr(images.names[int(lacking.argmax())])} is "
        f"not known ({pluralize(int(lacking.sum()), 'such image')}). "
        + suggest(advice, "images", "image_sizes"),
        "unknown-image-size",
    )


def _pictures(rows: Annotations, files: Mapping[str, str]) -> dict[Id, str]:
    """Map each image's id to the name of its file among `files`."""
    named = zip(pair_images(rows, list(files)).ids, files, strict=True)
    return {key: name for key, name in named if key is not None}


def _with_file_names(images: Images, pictures: Mapping[Id, str]) -> Images:
    """Give each image that has no file name that of its picture."""
    nameless = (key for key, name in zip(images.ids, images.file_names, strict=True) if not name)
    return images.with_fields({k: {"file_name": pictures[k]} for k in nameless if k in pictures})


def with_pictures(
    truth: GroundTruth, detections: Detections, needed: BoolArray, folder: str, log: Log
) -> Images:
    """Give the images their files' names, and the measured sizes where those stated are wrong.

    A size that scales no box is not `needed`, and only a sample of those is compared.
    """
    from deteval._io.sidecars import images as sidecars

    images, files = truth.images, sidecars.image_files(folder)
    try:
        pictures = _pictures(truth, files)
    except InputError:  # names that are ambiguous matter only where a size is lacking
        return images
    compared = needed.copy()
    compared[:: len(images) // _SAMPLE_IMAGES + 1] = True
    measured = np.full((len(images), 2), np.nan)
    for image in np.flatnonzero(compared & ~images.lack_size).tolist():
        with suppress(InputError, KeyError):
            measured[image] = sidecars.measure_images([files[pictures[images.ids[image]]]])[0]
    images = _with_file_names(images, pictures)
    differing = np.flatnonzero(disagree(images.sizes, measured))
    if not len(differing):
        return images
    first = differing[0]
    message = (
        f"The image {short_repr(images.names[first])} is {as_text(images.sizes[first])} in the "
        f"annotations, and its picture is {as_text(measured[first])} as displayed "
        f"({pluralize(len(differing), 'such image')}). "
    )
    if not truth.normalised and not detections.normalised:
        message += "Check that the boxes of both inputs were made on the same pictures."
    elif _stated_sizes_fit_better(truth, detections, differing, measured):
        message += "The boxes fit the stated sizes better, so those were used."
    else:
        message += "The boxes fit the pictures' sizes at least as well, so those were used."
        images = images.with_fields({images.ids[n]: size_fields(*measured[n]) for n in differing})
    log.warn("size-mismatch", message, len(differing))
    return images


def disagree(sizes: FloatArray, others: FloatArray) -> BoolArray:
    """Flag the images whose two sizes are both known, and more than a pixel apart."""
    return np.abs(sizes - others).max(axis=1) > 1


def as_text(size: Sequence[float] | FloatArray) -> str:
    return f"{size[0]:g} by {size[1]:g}"


def _stated_sizes_fit_better(
    truth: GroundTruth, detections: Detections, chosen: np.ndarray, measured: FloatArray
) -> bool:
    """Whether the objects of some images overlap their best detections more than at `measured`."""
    if truth.normalised and detections.normalised:  # no size changes an overlap
        return False
    from deteval._io.box_sample import BoxSample

    inputs, sample = (truth, detections), BoxSample.of(truth, detections, among=chosen)
    stated, displayed = (
        sample.total_overlap(*(sizes if rows.normalised else None for rows in inputs))
        for sizes in (truth.images.sizes, measured)
    )
    return stated > displayed
