"""Finds out what a source is, and hands it to its format."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

from deteval._data import Annotations, Detections, GroundTruth
from deteval._data.geometry import get_geometry
from deteval._io.format import Format, Source, get_format
from deteval._io.formats import FORMATS, HEAD_MARKS, kind_of, kinds_of
from deteval._io.options import ReadOptions, SourceOptions
from deteval._io.overrides import apply_grid, apply_overrides
from deteval._utils import parallel
from deteval._utils.arrays import is_missing
from deteval._utils.errors import Finding, InputError, Log, suggest
from deteval._utils.files import (
    extension_of,
    hold_if_packed,
    is_file,
    is_folder,
    is_saved_result,
    without_gz,
)

_MODELS = re.compile(
    "ckpt|engine|h5|keras|mlmodel|onnx|pb|pdparams|pth?|safetensors|tflite|torchscript|weights"
)


def read_pair(
    gt: Any, dt: Any, iou_type: str, options: ReadOptions, drop_invalid: bool = False
) -> tuple[GroundTruth, Detections]:
    """Read the ground truth and the detections at once."""
    for_truth = SourceOptions.of("gt", iou_type, options, drop_invalid)
    for_detections = SourceOptions.of("dt", iou_type, options, drop_invalid)
    truth = parallel.start(
        lambda: cast(GroundTruth, read_source(gt, for_truth)), with_progress=True
    )
    for_detections = for_detections._replace(truth=truth.result)
    return parallel.run_beside(truth, lambda: cast(Detections, read_source(dt, for_detections)))


def read_source(data: Any, options: SourceOptions) -> Annotations:
    """Read a path, a `Source` or data in memory, without applying any side file."""
    if isinstance(data, Annotations):
        if not isinstance(data, options.kind):
            raise InputError(f"{data!r} is on the wrong side. Give the ground truth first.")
        if data.normalised and options.grid:  # it has been divided already
            options = options._replace(coordinates=None, grid=None)
        if options.drop_invalid and data.metadata.findings:
            from deteval._io.parsers.mixed_units import without_mixed_units

            data = without_mixed_units(data, options)
        if data.conventions.from_arrays:
            from deteval._data.padding import without_padding

            data = without_padding(data)
        return apply_grid(apply_overrides(data, options), options)
    source = data if isinstance(data, Source) else open_source(data, options)
    format = get_format(name := detect_format(source, options))
    if options.shapes not in format.shapes:
        raise _missing_shapes(source, format, options)
    with _unless_foreign(source, options, name):
        rows = format.read(source, options)
    if source.paths and source.kind != "deteval":
        rows = _check_file(rows, source, format, options)
    rows = replace(rows, conventions=format.conventions or rows.conventions)
    rows = apply_grid(rows, options).with_log(source.log)
    rows = rows.with_metadata(format=name, iou_type=options.iou_type)
    rows = rows.with_metadata(split=source.split) if source.split else rows
    if source.paths or source.kind == "object":
        return rows
    message = f"{source.name} holds no label files, so there are no detections. Check the path."
    findings = (Finding("no-label-files", message),)
    return rows.with_metadata(description="an empty folder", findings=findings)


def _check_file(
    rows: Annotations, source: Source, format: Format, options: SourceOptions
) -> Annotations:
    """Apply what holds for a file of any format, once it has been read."""
    if isinstance(rows, GroundTruth):
        if not source.mentions_scores():
            return rows
        from deteval._io.files.scores import check_truth_scores

        as_detections = options._replace(role="dt")
        return check_truth_scores(rows, source, lambda: format.read(source, as_detections))
    if b'"rbox"' in source.head and get_geometry(options.iou_type).draws_polygons:
        message = f"{source.name} holds oriented boxes (rbox), which are compared as masks here. "
        advice = suggest("To compare them exactly, pass {}.", iou_type="obb")
        rows = rows.with_log(Log([], [Finding("oriented-as-masks", message + advice)]))
    detections = cast(Detections, rows)
    if not is_missing(detections.score[:1]).any():
        return detections
    from deteval._io.files.scores import rank_equally_if_unscored

    return rank_equally_if_unscored(detections, options)


def _is_blank(source: Source) -> bool:
    return len(source.paths) == 1 and os.path.isfile(source.path) and not source.head


def _missing_shapes(source: Source, format: Format, options: SourceOptions) -> InputError:
    """Say why the source cannot give the shapes that are to be scored."""
    if _is_blank(source):
        return InputError(f"{source.name} is empty. Export it again.", "missing-shape")
    benchmark = format.conventions and format.conventions.protocol
    if "boxes" not in format.shapes and benchmark:
        problem = f"{source.name} has only {' and '.join(format.shapes)}. "
        return InputError(problem + suggest("Pass {}.", protocol=benchmark), "missing-shape")
    return options.lacks_shapes(source.name)


def holds_detections(source: Source, options: SourceOptions) -> bool | None:
    """Ask the format whether the source holds detections. None means that it cannot tell."""
    ask = get_format(name := detect_format(source, options)).has_detections
    with _unless_foreign(source, options, name):
        return ask(source) if ask else None


@contextmanager
def _unless_foreign(source: Source, options: SourceOptions, name: str) -> Iterator[None]:
    """Raise a format's error, unless it was only a fallback and the source is of no format."""
    try:
        yield
    except InputError as error:
        if _is_blank(source):
            raise InputError(f"{source.name} is empty. Export it again.", error.code) from error
        sniff = get_format(name).sniff
        if not options.format and not (sniff and sniff(source, options)):
            from deteval._io.files.nearest import refuse_if_foreign

            refuse_if_foreign(source, options, _of_kind(source.kind), name, error.code)
        raise


def open_source(data: Any, options: SourceOptions) -> Source:
    if not isinstance(data, str | os.PathLike):
        return Source(options.title, "object", data=data)
    path, log, split = os.fspath(data), Log([], []), None
    if is_saved_result(path):  # whatever its name, which may end in .zip
        return Source(path, "deteval", [path], data, log)
    is_model = _MODELS.fullmatch(extension_of(path)) and "." in path and is_file(path)
    if is_model or (":" in path and _names_a_model(path)):
        from deteval._utils.model_files import model_as_detections

        raise model_as_detections(path)
    if is_folder(path):
        from deteval._io.files.locating import find_labels
        from deteval._io.files.unread_files import report_unread_files

        formats = _meant_by(options.format) if options.format else list(FORMATS)
        folder, kind, paths, split = find_labels(path, options, formats, log)
        # A data set accounts for the files of its own split, and other splits are not wanted.
        if kind != "yaml" and not (split and len(paths) == 1):
            report_unread_files(folder, paths, log)
        if len(paths) != 1 or kind == "txt":
            return Source(folder, kind, paths, log=log, split=split)
        path = paths[0]
    source = Source(str(path), "", [hold_if_packed(path)], data, log, split)
    source.kind = "deteval" if is_saved_result(source.path) else _kind_of_file(path, source.head)
    return source


def detect_format(source: Source, options: SourceOptions) -> str:
    """Return the first format that recognises the source, among those that the options allow."""
    candidates = _of_kind(source.kind)
    if options.format:
        meant = [name for name in candidates if name in _meant_by(options.format)]
        if meant or source.kind != "object":
            candidates = meant or [options.format]
    if len(candidates) > 1:
        for name in candidates:
            if name in HEAD_MARKS and not any(mark in source.head for mark in HEAD_MARKS[name]):
                continue
            if (sniff := get_format(name).sniff) and sniff(source, options):
                return name
    return next((name for name in candidates[::-1] if get_format(name).is_fallback), candidates[0])


def _of_kind(kind: str) -> list[str]:
    return [name for name in FORMATS if kind in kinds_of(name)]


def _meant_by(name: str) -> tuple[str, ...]:
    return name, *get_format(name).also_means


def _kind_of_file(path: str, head: bytes) -> str:
    extension = kind_of(path) if os.path.splitext(without_gz(path))[1] else ""
    if head.startswith(b"PAR1"):
        return "parquet"
    if head.startswith((b"ustar\0", b"ustar  \0"), 257):
        raise InputError(f"{path} is a tar archive. Unpack it, and give its contents.", "encoding")
    if extension_of(path) in ("xlsx", "xls", "ods") and head.startswith((b"PK\3", b"\xd0\xcf")):
        advice = 'Save its sheet as CSV (in Excel, "CSV UTF-8"), and give that file.'
        raise InputError(f"{path} is a spreadsheet. {advice}", "encoding")
    # People give the first two extensions to files of any kind, so there the content decides.
    if extension not in ("json", "txt", "object") and any(
        extension in kinds_of(n) for n in FORMATS
    ):
        return extension
    if head.startswith(b"<"):
        return "xml"
    if head.startswith((b"[", b"{")) or "json" in extension or not (head or extension):
        return "json"
    return "txt" if extension == "txt" else "csv"


def _names_a_model(path: str) -> bool:
    from deteval._utils.model_files import has_runner

    return has_runner(path)
