"""Reads one side, and writes it in another format."""

from __future__ import annotations

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Unpack, cast

import numpy as np

from deteval._utils.files import loading_pyarrow, reporting_os_errors, write_text
from deteval.align.classes import shifted
from deteval.align.completion import complete_truth, with_names
from deteval.align.coordinates import images_to_scale, in_pixels, no_size, sized_images
from deteval.align.images import link
from deteval.data.annotations import Annotations, Detections, GroundTruth
from deteval.errors import InputError, pluralize
from deteval.findings import Finding
from deteval.formats import writers
from deteval.formats.folders import extension_of
from deteval.formats.options import ReadOptions, Side, format_named
from deteval.formats.reading import Log, Reading
from deteval.formats.sources import read_side

TARGETS = ("coco", "yolo", "voc", "csv", "parquet")
_EXTENSIONS = {"coco": "json", "csv": "csv", "parquet": "parquet"}
_PER_SIDE = ("format", "box_format", "coordinates", "names")


class Conversion(NamedTuple):
    rows: Annotations
    target: str
    truth: GroundTruth | None  # whose numbering the detections take
    log: Log
    joined: tuple[GroundTruth, Detections] | None  # the two, as they would be scored


def prepare(
    source: str, to: str, gt: str | None = None, **options: Unpack[ReadOptions]
) -> Conversion:
    """Read ground truth or detections, and find what the target format cannot hold."""
    target = format_named(to).removesuffix("-results")
    if target not in TARGETS:
        raise InputError(f"{target} can be read but not written: use {', '.join(TARGETS)}.")
    log, truth, joined = Log([], []), None, None
    rows: Annotations
    if gt is None:
        rows, nearby = _read_alone(source, dict(options), log)
    else:
        first = read_side(gt, Side.of("gt", "bbox", options))
        truth = complete_truth(first, options, Log([], []))[0]
        side = Side.of("dt", "bbox", options)._replace(truth=lambda: cast(GroundTruth, first.rows))
        second = read_side(source, side)
        _log_reading(second, log)
        joined = link(first, second, options, log)
        rows, nearby = joined[1], first.image_folders
    _require_finite(rows)
    rows = _with_sizes(rows, target, options, nearby)
    for count, noun, what in writers.losses(rows, target):
        if count:
            lost = what.format(pluralize(count, noun, "classes" if noun == "class" else None))
            message = f"The {target} format cannot hold {lost}."
            log.findings.append(Finding("not-converted", message, count))
    if rows.origin.format in ("coco", "ultralytics") and _has_shapes(source):
        message = f"Only boxes are converted: the masks or keypoints in {source} are left out."
        log.findings.append(Finding("not-converted", message))
    return Conversion(replace(rows, shapes=None), target, truth, log, joined)


def require_fitting_name(path: str, to: str) -> None:
    """Files are told by their extensions, so one with another format's would not open again."""
    target = format_named(to)
    own = _EXTENSIONS.get(target)
    if own and extension_of(path) in {*_EXTENSIONS.values(), "tsv", "xml", "yaml", "xlsx"} - {own}:
        raise InputError(
            f"{path} is no name for a {target} file. End it in .{own}, or change --to."
        )


def write(conversion: Conversion, path: str) -> None:
    rows, target = conversion.rows, conversion.target
    if target == "coco":
        write_text(path, writers.coco_text(rows, conversion.truth))
    elif target == "csv":
        write_text(path, writers.table_text(rows))
    elif target == "parquet":
        with loading_pyarrow():
            from deteval.formats.parquet import write_parquet

        write_parquet(path, rows, writers.table_columns(rows))
    elif target == "yolo":
        _write_folder(path, writers.yolo_files(rows))
    elif isinstance(rows, GroundTruth):
        _write_folder(path, writers.voc_files(rows))
    else:
        _write_folder(path, writers.voc_result_files(cast(Detections, rows)))


def _read_alone(source: str, options: Any, log: Log) -> tuple[Annotations, tuple[str, ...]]:
    for name in _PER_SIDE:  # with one input, either flag of a pair speaks of it
        options[f"gt_{name}"] = options[f"dt_{name}"] = options.get(f"dt_{name}") or options.get(
            f"gt_{name}"
        )
    reading = _as_detections(source, options) or read_side(source, Side.of("gt", "bbox", options))
    _log_reading(reading, log)
    if isinstance(reading.rows, GroundTruth):
        return complete_truth(reading, options, log)[0], reading.image_folders
    if options.get("image_list") or options.get("image_labels"):
        raise InputError("--image-list and --image-labels need the ground truth: pass --gt too.")
    detections, names = cast(Detections, reading.rows), options["dt_names"]
    if options.get("dt_class_offset") is not None:
        detections = shifted(detections, options["dt_class_offset"])
    elif names is None:
        names = reading.names
    elif detections.origin.format == "ultralytics" and 0 not in detections.classes.index:
        raise InputError(
            f"{source} may number its classes from 0 or from 1. Pass --dt-class-offset, or --gt.",
            "ambiguous-classes",
        )
    return with_names(detections, names, log), reading.image_folders


def _as_detections(source: str, options: ReadOptions) -> Reading | None:
    """The source read as detections; None if it has no scores."""
    try:
        reading = read_side(source, Side.of("dt", "bbox", options))
    except InputError as error:
        if error.code == "not-detections":
            return None
        raise
    rows = cast(Detections, reading.rows)
    if rows.origin.format in ("coco", "ultralytics") and rows.images.declared is None:
        is_scored = not len(rows) or not np.isnan(rows.score).all()
    else:  # ground truth may have a confidence of 1, or a flag where a score would stand
        flags_only = np.isin(rows.score[~np.isnan(rows.score)], (0, 1)).all()
        is_scored = not flags_only or rows.origin.format == "voc-results"
    return reading if is_scored else None


def _log_reading(reading: Reading, log: Log) -> None:
    how = reading.how.partition("; --")[0]  # without the flags that only scoring has
    log.notes.append(f"Read {reading.rows.origin.name} as {how}.")
    if reading.rows.origin.format == "dota" or "as its box" in how:
        message = (
            f"Only boxes are converted: each outline in {reading.rows.origin.name} becomes the "
            "upright box round it."
        )
        log.findings.append(Finding("not-converted", message, len(reading.rows)))
    log.findings.extend(reading.findings)


def _require_finite(rows: Annotations) -> None:
    sound = np.isfinite(rows.boxes).all(axis=1)
    if isinstance(rows, Detections):
        sound &= np.isfinite(rows.score)
    elif isinstance(rows, GroundTruth):
        sound &= np.isfinite(rows.area)
    if not sound.all():
        raise InputError(
            f"{rows.place(int(sound.argmin()))}: a number is missing or not finite "
            f"({pluralize(int((~sound).sum()), rows.noun)} in all). Correct or remove it.",
            "non-finite",
        )


def _with_sizes(
    rows: Annotations, target: str, options: ReadOptions, nearby: tuple[str, ...]
) -> Annotations:
    """The rows with every size that is known, and in pixels if that is possible."""
    images = sized_images(rows, np.ones(len(rows.images), bool), options, nearby)[0]
    rows = replace(rows, images=images)
    lacking = images_to_scale(replace(rows, normalised=True)) & np.isnan(images.sizes).any(axis=1)
    if not lacking.any():
        return rows if target == "yolo" else in_pixels(rows)
    if target in (("coco", "voc") if rows.normalised else ("yolo",)):
        unit = "pixels" if rows.normalised else "fractions of the image"
        raise no_size(images, lacking, f"The {target} format holds {unit}")
    return rows


def _has_shapes(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    pattern = re.compile(rb'"(segmentation|keypoints)"\s*:\s*[\[{][\s\[]*["\d]')
    return pattern.search(Path(path).read_bytes()) is not None


def _write_folder(path: str, files: writers.Files) -> None:
    """Write a new folder, whole or not at all."""
    target = Path(os.path.realpath(path))
    with reporting_os_errors("write", path):
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise InputError(f"{path} exists already. Give a new or empty folder.", "file")
        draft = target.with_name(f".{os.urandom(6).hex()}.partial")
        draft.mkdir(parents=True)
        try:
            for name, text in files.items():
                (draft / name).write_bytes(text.encode("utf-8", "backslashreplace"))
            if target.exists():
                for name in files:
                    (draft / name).rename(target / name)
            else:
                draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
