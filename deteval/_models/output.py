"""Checks the place for a model's detections before it runs, and writes them afterwards."""

from __future__ import annotations

import gzip
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import NamedTuple, Self

from deteval._data import Detections
from deteval._data.names import without_image_extension
from deteval._io.conversion import fit_to_format
from deteval._io.files.folders import files_in
from deteval._io.format import get_format
from deteval._io.formats.coco import writer as coco
from deteval._io.options import ReadOptions
from deteval._io.write import writer_for
from deteval._io.writers.text import checked_file_names
from deteval._models.batches import with_all_classes
from deteval._utils.errors import (
    Accept,
    Finding,
    InputError,
    Log,
    emit_warnings,
    short_repr,
    suggest,
)
from deteval._utils.files import extension_of, without_gz
from deteval._utils.outputs import Kind, atomic_write, guard, guarded_data

# The formats that are written piece by piece, in place of their usual writer.
_IN_PIECES = {"coco": coco.dataset_in_pieces}


class Output(NamedTuple):
    """The file or folder that the detections of one model go to."""

    path: str
    format: str
    model: str
    inputs: Sequence[str | None]

    @classmethod
    def guarded(
        cls, path: str, to: str | None, model: str, inputs: Sequence[str | None], overwrite: bool
    ) -> Self:
        """Raise unless the path may be written. Only the same model's COCO file is replaced."""
        name, writer = writer_for(to, path)
        if os.path.isdir(path) if writer.extension else os.path.isfile(path):
            needed = "file" if writer.extension else "folder"
            message = f"{path} exists already, and is no {needed}. Choose another name."
            raise InputError(message, "output-exists")
        if writer.extension:
            start = re.escape(coco.opening(_info(model)).encode())
            guard(path, Kind(f"a COCO file of {model}", start), inputs, overwrite)
        elif os.path.isdir(path):
            _guard_folder(path, inputs, overwrite)
        return cls(path, name, model, inputs)

    def numbered(self, detections: Detections, listed: Mapping[int, str]) -> Detections:
        """If the format needs numbers that the model did not give, take the data set's."""
        conventions, ids = get_format(self.format).conventions, detections.classes.ids
        needs_numbers = conventions is not None and conventions.class_key == "index"
        if not (needs_numbers and ids and all(isinstance(key, str) for key in ids)):
            return detections
        if set(ids).isdisjoint(listed.values()):
            # Invented numbers would be joined to those of labels that have no names.
            known = short_repr(list(listed.values())) if listed else "no data.yaml with names"
            raise InputError(
                f"The {self.format} format numbers its classes, but {self.model} gives only the "
                f"names {short_repr(list(ids))}, and the data set has {known}. Write a .json file, "
                "or give the model's callable `class_names`.",
                "no-names",
            )
        return with_all_classes(detections, listed)

    def check_names(self, names: Sequence[str]) -> None:
        """Raise if the format has a file for each picture, and these cannot each have their own."""
        if not writer_for(self.format, self.path)[1].extension:
            stems = [without_image_extension(name.rpartition("/")[2]) for name in names]
            checked_file_names(stems, "image")

    def write(self, detections: Detections, accept: Accept) -> tuple[Finding, ...]:
        """Write the detections, and return the warnings of what the format cannot hold."""
        log = Log([], list(detections.metadata.findings))
        iou_type = None if detections.shapes is None else detections.metadata.iou_type
        rows = fit_to_format(detections, self.format, ReadOptions(), (), log, iou_type)
        findings = emit_warnings(log.findings, accept=accept)
        if (pieces_of := _IN_PIECES.get(self.format)) is None:
            with guarded_data(self.path, self.inputs, overwrite=True) as target:
                writer_for(self.format, self.path)[1].write(rows, target, None)
            return findings
        is_packed = without_gz(self.path) != self.path
        with (
            atomic_write(self.path) as file,
            gzip.GzipFile("", "wb", 6, file, mtime=0) if is_packed else nullcontext(file) as stream,
        ):
            for piece in pieces_of(rows, _info(self.model)):
                stream.write(piece.encode())
        return findings


def _info(model: str) -> dict[str, str]:
    """Return the "info" of a COCO file. It names the model, so that the guard knows the file."""
    return {"description": "Detections of deteval predict", "model": model}


def _guard_folder(path: str, inputs: Sequence[str | None], overwrite: bool) -> None:
    """Refuse early what the guard of converted data would refuse after the run."""
    files = files_in(path, deep=True)
    if others := [name for name in files if extension_of(name) not in ("txt", "xml")]:
        message = f"{path} holds other files than labels, such as {others[0]}. Give a new folder."
        raise InputError(message, "output-exists")
    real_inputs = set(map(os.path.realpath, filter(None, inputs))) if files else set()
    if held := [name for name in files if os.path.realpath(name) in real_inputs]:
        message = f"{path} holds a part of the data set, such as {held[0]}. Give a new folder."
        raise InputError(message, "output-exists")
    if files and not overwrite:
        advice = suggest("Choose another name, or pass {}.", overwrite=True)
        raise InputError(f"{path} exists already, and is not empty. " + advice, "output-exists")
