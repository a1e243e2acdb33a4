"""Writes ground truth or detections in any format that has a writer."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import cast

import numpy as np

from deteval._utils.arrays import is_missing
from deteval._utils.files import PathLike, extension_of
from deteval.align.coordinates import in_pixels
from deteval.align.sizes import find_sizes, unknown_size
from deteval.choices import Coordinates
from deteval.data import Annotations, Detections, GroundTruth, used_ids
from deteval.data.invalid_rows import InvalidRowsError, stop_at
from deteval.errors import InputError, Log, emit_warnings, pluralize, short_repr
from deteval.formats import FORMATS, format_named, get_format, kinds_of
from deteval.formats.base import Writer
from deteval.formats.options import ReadOptions
from deteval.protocols import COCO
from deteval.shapes.boxes import box_areas
from deteval.validation.rows import invalid_numbers


def write(rows: GroundTruth | Detections, path: PathLike, format: str) -> None:
    """Write ground truth or detections to a file or a new folder, whole or not at all.

    A ``not-converted`` warning counts whatever the format cannot hold. Attributes are not written.

    Parameters
    ----------
    rows : GroundTruth or Detections
        From :func:`read`, from ``from_arrays``, or from a result's ``matches``.
    path : path
        A file, which is replaced unless the rows were read from it. For "yolo" and "voc", a folder
        that is new or empty.
    format : str
        "coco", "yolo", "voc", "csv" or "parquet". Only "coco" keeps masks, polygons and keypoints.

    Raises
    ------
    InputError
        If a row has a number that is absent or not finite, or if the format needs image sizes that
        are not known.
    """
    if not isinstance(rows, Annotations):
        raise InputError(f"write takes a GroundTruth or a Detections: got {short_repr(rows)}.")
    path, log = os.fspath(path), Log([], [])
    name, writer = writer_for(format, path)
    if os.path.realpath(path) == os.path.realpath(rows.origin.name):
        raise InputError(f"{path} is an input, and would be overwritten. Choose another name.")
    fitted = fit_to_format(rows, name, {}, rows.metadata.image_folders, log)
    emit_warnings(log.findings)
    writer.write(fitted, path, None)


def writer_for(format: str, path: str) -> tuple[str, Writer]:
    """The format's name and writer. A file with another format's extension would not open again."""
    name = format_named(format)
    if (writer := get_format(name).writer) is None:
        writable = ", ".join(other for other in FORMATS if get_format(other).writer)
        raise InputError(f"{name} can be read but not written: use {writable}.")
    taken = {"tsv", "xlsx", *chain.from_iterable(map(kinds_of, FORMATS))} - {
        "txt",
        writer.extension,
    }
    if writer.extension and extension_of(path) in taken:
        raise InputError(f"{path} is no name for a {name} file. End it in .{writer.extension}.")
    return name, writer


def fit_to_format(
    rows: Annotations, name: str, options: ReadOptions, nearby: Sequence[str], log: Log
) -> Annotations:
    """Valid rows in the coordinates that the format holds, with a warning for each loss."""
    writer = cast(Writer, get_format(name).writer)
    rows = _in_coordinates(rows, name, writer.coordinates, options, nearby)
    try:
        if rows.shapes is not None and is_missing(rows.boxes).any():
            rows = COCO.geometry.prepare(rows, COCO)[0]  # takes the boxes from the shapes
        for invalid in invalid_numbers(rows):
            stop_at(rows, invalid.flagged, invalid.code, invalid.describe, invalid.advice)
    except InvalidRowsError as error:
        message = f"{error.invalid.message()} Correct or remove it."
        raise InputError(message, error.invalid.code) from None
    for feature, count, noun, what in _features(rows):
        if count and feature not in writer.holds:
            lost = what.format(pluralize(count, noun, "classes" if noun == "class" else None))
            log.warn("not-converted", f"The {name} format cannot hold {lost}.", count)
    unread = rows.metadata.has_unread_shapes
    if rows.shapes is None and (unread() if callable(unread) else unread):
        message = (
            f"Only boxes are converted: the masks or keypoints in {rows.origin.name} are left out, "
            "and each outline becomes the upright box round it."
        )
        log.warn("not-converted", message, len(rows))
    return rows if "shapes" in writer.holds else replace(rows, shapes=None)


def _in_coordinates(
    rows: Annotations,
    name: str,
    wanted: Coordinates | None,
    options: ReadOptions,
    nearby: Sequence[str],
) -> Annotations:
    """The rows with every size that is known, and in pixels if that is possible and wanted."""
    images = find_sizes(rows, np.ones(len(rows.images), bool), options, nearby)[0]
    rows = replace(rows, images=images)
    lacking = images.lack_size & (np.bincount(rows.image, minlength=len(images)) > 0)
    if not lacking.any():
        return rows if wanted == "normalised" else in_pixels(rows)
    if wanted == ("pixels" if rows.normalised else "normalised"):
        unit = "pixels" if rows.normalised else "fractions of the image"
        raise unknown_size(images, lacking, f"The {name} format holds {unit}")
    return rows


def _features(rows: Annotations) -> Iterator[tuple[str, int, str, str]]:
    """What a format may lose: the feature, how many have it, what they are, and the wording."""
    images, is_truth = rows.images, isinstance(rows, GroundTruth)
    labelled = sum(any("category_ids" in key for key in entry) for entry in images.fields)
    yield "image_labels", labelled, "image", "the image-level labels of {}"
    sized = int((~images.lack_size).sum())
    yield "sizes" if is_truth else "detection_sizes", sized, "image", "the sizes of {}"
    yield "shapes", len(rows.shapes or ()), rows.noun, "the masks, polygons or keypoints of {}"
    if isinstance(rows, GroundTruth):
        unused = len(rows.classes) - len(used_ids(rows.label, rows.classes.ids))
        yield "unused_classes", unused, "class", "{} without objects"
        for flag in ("crowd", "ignore", "difficult"):
            what = f"the {flag} flag of {{}}, to be scored like any other"
            yield flag, int(getattr(rows, flag).sum()), "object", what
        stated = int((~np.isclose(rows.area, box_areas(rows.boxes))).sum())
        yield "area", stated, "object", "the areas of {}, on which the size ranges depend"
