"""Writes ground truth or detections in any format that has a writer."""

from __future__ import annotations

import os
from itertools import chain

from deteval._utils.files import PathLike, extension_of
from deteval._utils.outputs import guarded_data
from deteval.conversion import fit_to_format
from deteval.data import Annotations, Detections, GroundTruth
from deteval.data.input_files import files_of
from deteval.errors import InputError, Log, emit_warnings, short_repr
from deteval.formats import FORMATS, format_named, get_format, kinds_of
from deteval.formats.base import Writer


def write(
    rows: GroundTruth | Detections, path: PathLike, format: str, *, overwrite: bool = False
) -> None:
    """Write ground truth or detections to a file or a new folder, whole or not at all.

    A ``not-converted`` warning counts whatever the format cannot hold. Attributes are not written.

    Parameters
    ----------
    rows : GroundTruth or Detections
        From `read`, from ``from_arrays``, or from a result's ``matches``.
    path : path
        A file or, for "yolo", "voc" and "dota", a folder.
    format : str
        "coco", "yolo", "voc", "dota", "cvat", "label-studio", "csv" or "parquet". All but "voc"
        and "csv" keep the shapes that were read, and "dota" only outlines.
    overwrite : bool, default False
        Replace a file, or a folder of labels, that differs. What the rows came from always stays.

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
    fitted = fit_to_format(rows, name, {}, rows.metadata.image_folders, log)
    emit_warnings(log.findings)
    with guarded_data(path, files_of(rows), overwrite) as target:
        writer.write(fitted, target, None)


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
