"""Reads one input by itself: ground truth or detections."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar, Unpack, cast

from deteval._data import Annotations, Detections, GroundTruth
from deteval._data.geometry import GEOMETRIES
from deteval._io.files.identify import holds_detections, open_source, read_source
from deteval._io.format import Source
from deteval._io.join.coordinates import from_model_input
from deteval._io.join.selection import chosen_classes, with_class_map
from deteval._io.join.side_files import complete_detections, complete_truth
from deteval._io.join.sizes import with_sizes
from deteval._io.options import ReadKeywords, ReadOptions, SourceOptions
from deteval._io.parsers.layouts import has_real_scores
from deteval._io.unread_shapes import with_unread_shapes
from deteval._utils.choices import IouType
from deteval._utils.errors import InputError, Log, emit_warnings, short_repr, suggest
from deteval._utils.files import PathLike

Read = TypeVar("Read")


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
    reading = ReadOptions.parse({**options, "dt_format": format} if format else options)
    rows = read_alone(path, iou_type, scored, reading, log := Log([], []))
    if not rows.metadata.names_file:  # otherwise the join applies that file again, and reports it
        rows = rows.with_log(Log([], log.findings))
    if reading.images or reading.image_sizes is not None:
        rows = with_sizes(rows, reading)
    if rows.metadata.input_sizes and not rows.images.lack_size[rows.image].any():
        rows = from_model_input(rows, log := Log([], [])).with_log(log)
    # The rows keep their findings, for `evaluate` or `write` to refuse.
    emit_warnings(replace(finding, tolerated=True) for finding in rows.metadata.findings)
    return cast(GroundTruth | Detections, rows)


def read_alone(
    source: Any, iou_type: str, scored: bool | None, options: ReadOptions, log: Log
) -> Annotations:
    """Read one input, and apply every option that needs no second input."""
    as_detections = SourceOptions.of("dt", iou_type, options, is_alone=True)
    rows, names = read_either(source, as_detections, scored), as_detections.names
    if isinstance(rows, GroundTruth):
        title = rows.metadata.list_title
        rows, all_images = complete_truth(rows, options, names, log)
        if all_images is not None:  # a later join leaves out the detections on other images
            rows = rows.with_metadata(image_list=rows.images.ids, list_title=title)
    else:
        _require_no_truth(rows, options, names is not None)
        rows = complete_detections(cast(Detections, rows), None, options, names, log)
    if options.class_map:
        rows = with_class_map(rows, options.class_map)
    if options.classes is not None:
        rows = rows.reindex(rows.images, chosen_classes(rows.classes, options.classes, []))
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


def _require_no_truth(rows: Annotations, options: ReadOptions, has_names: bool) -> None:
    """Refuse options that cannot be applied to detections without their ground truth."""
    for name in options.stated("needs_truth"):
        advice = "Leave it out, or first apply it by converting the file against the ground truth."
        raise InputError(suggest("{} needs the ground truth. ", name) + advice)
    may_count_from_one = rows.conventions.image_key == "stem" and 0 not in rows.classes.index
    if has_names and may_count_from_one and options.dt_class_offset is None:
        message = f"{rows.origin.name} may number its classes from 0 or from 1. "
        advice = suggest("Pass {} or, to convert, {}.", "dt_class_offset", "gt")
        raise InputError(message + advice, "ambiguous-classes")


def read_either(data: Any, as_detections: SourceOptions, scored: bool | None) -> Annotations:
    """Read a source as detections or as ground truth, whichever `scored` or its content says."""
    as_truth = as_detections._replace(role="gt")
    if isinstance(data, Annotations):
        is_detections = isinstance(data, Detections) and scored is not False
        return read_source(data, as_detections if is_detections else as_truth)
    is_open = isinstance(data, Source)
    source = data if is_open else open_source(data, as_detections if scored else as_truth)
    scored = holds_detections(source, as_detections) if scored is None else scored
    if scored is None:
        try:
            rows = read_source(source, as_detections)
            if has_real_scores(cast(Detections, rows).score):
                return with_unread_shapes(rows, source, as_detections)
        except InputError as error:
            if error.code not in ("not-detections", "missing-score"):
                raise
    options = as_detections if scored else as_truth
    return with_unread_shapes(read_source(source, options), source, options)
