"""Reads one input by itself: ground truth or detections."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar, Unpack, cast

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth
from deteval._data.geometry import GEOMETRIES
from deteval._io.files.identify import holds_detections, open_source, read_source
from deteval._io.format import Source
from deteval._io.join.coordinates import from_model_input
from deteval._io.join.selection import chosen_classes, with_class_map
from deteval._io.join.side_files import complete_detections, complete_truth
from deteval._io.join.sizes import find_sizes
from deteval._io.options import ReadKeywords, ReadOptions, SourceOptions, checked_class_map
from deteval._io.parsers.layouts import has_real_scores
from deteval._io.unread_shapes import with_unread_shapes
from deteval._utils.choices import IouType
from deteval._utils.errors import InputError, Log, emit_warnings, short_repr, suggest
from deteval._utils.files import PathLike

Read = TypeVar("Read")
_PAIRED_OPTIONS = ("format", "box_format", "coordinates", "names")


def read(
    path: PathLike,
    format: str | None = None,
    iou_type: IouType = "bbox",
    *,
    scored: bool | None = None,
    **options: Unpack[ReadKeywords],
) -> GroundTruth | Detections:
    """Read ground truth or detections from a file or a folder.

    The result can be given to `evaluate` in place of the path, any number of times.

    Parameters
    ----------
    path : path
        A file or a folder, in any format of docs/formats.md.
    format : str, optional
        The name of the format. By default, it is detected from the files.
    iou_type : {"bbox", "segm", "keypoints", "obb", "box3d", "boundary"}, default "bbox"
        The geometry that will be scored. Masks, keypoints and polygons are read only if asked for.
    scored : bool, optional
        Whether the source holds detections. By default, it does if it is a list of results or has
        scores other than 0 and 1.
    **options
        The keywords of `evaluate` that say how input is read, such as `gt_names` and
        `dt_box_format`. With one input, either keyword of such a pair applies to it.

    Returns
    -------
    GroundTruth or Detections
        The rows in the order of the source. Normalised coordinates stay so: see ``normalised``.

    Raises
    ------
    InputError
        If the source cannot be read, or can be read in several ways.

    Examples
    --------
    >>> read("fixtures/formats/voc")
    <GroundTruth: 4 objects, 3 images, 2 classes>
    """
    if iou_type not in GEOMETRIES:
        raise InputError(f"Unknown iou_type {short_repr(iou_type)}: use {', '.join(GEOMETRIES)}.")
    log = Log([], [])
    given = ReadOptions.parse({**options, "dt_format": format} if format else options)
    rows = read_alone(path, iou_type, scored, given, log)
    if given.images or given.image_sizes is not None:
        rows = replace(rows, images=find_sizes(rows, np.ones(len(rows.images), bool), given, ())[0])
    if rows.metadata.input_sizes and not rows.images.lack_size[rows.image].any():
        rows = from_model_input(rows, log := Log([], [])).with_log(log)
    # The rows keep their findings, for `evaluate` or `write` to refuse.
    emit_warnings(replace(finding, tolerated=True) for finding in rows.metadata.findings)
    return cast(GroundTruth | Detections, rows)


def read_alone(
    given: Any, iou_type: str, scored: bool | None, options: ReadOptions, log: Log
) -> Annotations:
    """One input, with every option applied that needs no second input."""
    rows = _read_completed(given, iou_type, scored, options, log)
    if class_map := options.class_map:
        rows = with_class_map(rows, checked_class_map(class_map))
    if (wanted := options.classes) is not None:
        rows = rows.reindex(rows.images, chosen_classes(rows.classes, wanted, []))
    if class_map or wanted is not None:  # the names would bring the other classes back
        rows = rows.with_metadata(names_file=None)
    return rows


def read_for_converting(read: Callable[[str], Read], iou_type: str | None) -> Read:
    """Call `read` with the geometry to read. By default, it is boxes, or 3-D boxes if need be."""
    iou_type = iou_type or "bbox"
    try:
        return read(iou_type)
    except InputError as error:
        if GEOMETRIES[iou_type][1] != "boxes" or error.code != "missing-shape":
            raise
        with suppress(InputError):
            return read("box3d")
        raise


def _read_completed(
    given: Any, iou_type: str, scored: bool | None, options: ReadOptions, log: Log
) -> Annotations:
    paired: dict[str, Any] = {}
    for name in _PAIRED_OPTIONS:
        value = getattr(options, f"dt_{name}") or getattr(options, f"gt_{name}")
        paired |= {f"gt_{name}": value, f"dt_{name}": value}
    both = replace(options, **paired)
    rows = _read_either(given, SourceOptions.of("dt", iou_type, both), scored)
    if both.gt_names is not None:  # a list that lies nearby must not replace these names later
        rows = rows.with_metadata(names_file=None)
    if isinstance(rows, GroundTruth):
        rows, all_images = complete_truth(rows, both, log)
        return rows if all_images is None else rows.with_metadata(image_list=rows.images.ids)
    for name in (
        "image_list",
        "image_labels",
        "class_hierarchy",
        "dt_image_offset",
        "dt_input_size",
        "dt_resize",
    ):
        if getattr(both, name) is not None:
            raise InputError(
                suggest("{} needs the ground truth. To convert, pass {} too.", name, "gt")
            )
    if both.dt_class_offset is not None:
        rows = rows.with_metadata(names_file=None)
    elif both.dt_names and rows.conventions.image_key == "stem" and 0 not in rows.classes.index:
        message = f"{rows.origin.name} may number its classes from 0 or from 1. "
        advice = suggest("Pass {} or, to convert, {}.", "dt_class_offset", "gt")
        raise InputError(message + advice, "ambiguous-classes")
    return complete_detections(cast(Detections, rows), None, both, log)


def _read_either(given: Any, as_detections: SourceOptions, scored: bool | None) -> Annotations:
    as_truth = as_detections._replace(role="gt")
    if isinstance(given, Annotations):
        return read_source(
            given,
            as_detections if isinstance(given, Detections) and scored is not False else as_truth,
        )
    is_open = isinstance(given, Source)
    source = given if is_open else open_source(given, as_detections if scored else as_truth)
    scored = holds_detections(source, as_detections) if scored is None else scored
    if scored is None:
        try:
            rows = read_source(source, as_detections)
            if has_real_scores(cast(Detections, rows).score):
                return with_unread_shapes(rows, source, as_detections)
        except InputError as error:
            if error.code != "not-detections":
                raise
    options = as_detections if scored else as_truth
    return with_unread_shapes(read_source(source, options), source, options)
