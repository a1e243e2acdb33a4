"""Writes ground truth or detections in any format that has a writer."""

from __future__ import annotations

import os
from itertools import chain

from deteval._data import Annotations, Detections, GroundTruth
from deteval._data.annotations import files_of
from deteval._data.geometry import GEOMETRIES
from deteval._io.conversion import fit_to_format, refusals_of_reading
from deteval._io.format import Writer, get_format
from deteval._io.formats import FORMATS, format_named, kinds_of
from deteval._io.options import ReadOptions
from deteval._utils.choices import IouType
from deteval._utils.errors import Accept, InputError, Log, emit_warnings, short_repr, suggest
from deteval._utils.files import PathLike, extension_of
from deteval._utils.outputs import guarded_data

_BY_EXTENSION = {"json": "coco", "csv": "csv", "parquet": "parquet", "xml": "cvat"}


def write(
    rows: GroundTruth | Detections,
    path: PathLike,
    format: str,
    *,
    iou_type: IouType | None = None,
    overwrite: bool = False,
    strict: bool = False,
    accept: Accept = None,
) -> None:
    """Write ground truth or detections to a file or a new folder, whole or not at all.

    Every shape, attribute, id and section that the format can hold is written, including shapes
    that the rows were not read for. A ``not-converted`` warning counts the rest.

    Parameters
    ----------
    rows : GroundTruth or Detections
        From `read`, from ``from_arrays``, or from a result's ``matches``.
    path : path
        A file or, for "yolo", "voc" and "dota", a folder.
    format : str
        "coco", "yolo", "voc", "dota", "cvat", "label-studio", "csv" or "parquet".
    iou_type : str, optional
        The shapes to write where the format holds only one kind. "bbox" asks for boxes alone.
    overwrite : bool, default False
        Replace a file, or a folder of labels, that differs. What the rows came from always stays.
    strict : bool, default False
        Raise an `InputError`, and write nothing, instead of issuing a warning.
    accept : str or sequence of str, optional
        The codes of refusals to turn into warnings.

    Raises
    ------
    InputError
        If a row has a number that is absent or not finite, or if the format needs image sizes that
        are not known.
    """
    if not isinstance(rows, Annotations):
        raise InputError(f"write takes a GroundTruth or a Detections: got {short_repr(rows)}.")
    if iou_type is not None and iou_type not in GEOMETRIES:
        raise InputError(f"Unknown iou_type {short_repr(iou_type)}: use {', '.join(GEOMETRIES)}.")
    path, log = os.fspath(path), Log([], [])
    name, writer = writer_for(format, path)
    log.findings.extend(refusals_of_reading(rows))
    fitted = fit_to_format(rows, name, ReadOptions(), rows.metadata.image_folders, log, iou_type)
    emit_warnings(log.findings, strict=strict, accept=accept)
    with guarded_data(path, files_of(rows), overwrite) as target:
        writer.write(fitted, target, None)


def writer_for(format: str | None, path: str) -> tuple[str, Writer]:
    """Return the format's name and writer, and refuse a path with another format's extension.

    Without a format, the extension decides.
    """
    if not (format := format or _BY_EXTENSION.get(extension_of(path))):
        advice = suggest("End it in .json, .csv or .parquet, or pass {}.", to="yolo")
        raise InputError(f"The name {path} does not say which format to write. " + advice)
    name = format_named(format)
    if (writer := get_format(name).writer) is None:
        writable = ", ".join(other for other in FORMATS if get_format(other).writer)
        raise InputError(f"{name} can be read but not written: use {writable}.")
    if writer.extension:
        require_fitting_name(path, name, writer.extension)
    return name, writer


def require_fitting_name(path: str, title: str, *extensions: str) -> None:
    """Raise if a file that should end in one of `extensions` ends as another kind of file does."""
    taken = {"tsv", "xlsx", *chain.from_iterable(map(kinds_of, FORMATS))} - {"txt", *extensions}
    packed = (".zip", ".tar", ".tgz", *([".gz"] if "parquet" in extensions else []))
    # An archive that exists may be an input, which the guard of outputs then says.
    is_new_archive = path.lower().endswith(packed) and not os.path.exists(path)
    if extension_of(path) in taken or is_new_archive:
        problem = f"{path} is no name for a {title} file. End it in .{extensions[0]}"
        if (other := extension_of(path)) in ("csv", "parquet"):
            raise InputError(problem + suggest(" or, for that format, pass {}.", to=other))
        raise InputError(problem + ".")
