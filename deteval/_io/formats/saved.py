"""A saved result: a zip file of JSON and raw arrays. As an input, it gives either side's rows."""

from __future__ import annotations

import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from deteval._data import Annotations
from deteval._data.geometry import GEOMETRIES
from deteval._data.stored_rows import rows_from_state
from deteval._io.format import EVERY_SHAPE, Format, Source
from deteval._io.options import SourceOptions
from deteval._io.overrides import apply_overrides
from deteval._utils.archives import Archive
from deteval._utils.errors import InputError
from deteval._utils.files import RESULT_MEMBER, PathLike, is_saved_result, reporting_os_errors
from deteval._utils.outputs import atomic_write
from deteval._utils.states import join_state, require_known_version, split_state
from deteval._utils.version import __version__

RESULT_SCHEMA = 2
_NO_DATE = (1980, 1, 1, 0, 0, 0)  # so that equal results give equal files


def write_state(path: PathLike, state: Mapping[str, Any]) -> None:
    text, blocks = split_state({"schema": RESULT_SCHEMA, "version": __version__, **state})
    members = [(RESULT_MEMBER, text), *((f"arrays/{at}", block) for at, block in enumerate(blocks))]
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in members:
            archive.writestr(zipfile.ZipInfo(name, _NO_DATE), content, zipfile.ZIP_DEFLATED, 1)


def read_state(path: str) -> dict[str, Any]:
    with reporting_os_errors("read", path):
        os.stat(path)
    if not is_saved_result(path):
        raise InputError(
            f"{path} is no saved result, as `result.save` writes one.", "unknown-format"
        )
    with reporting_damage(path):
        archive = Archive(path)
        text = archive.read(RESULT_MEMBER)
        version = json.loads(text)["schema"]
    require_known_version(path, version, RESULT_SCHEMA)
    with reporting_damage(path):
        return join_state(text, lambda number: archive.read(f"arrays/{number}"))


@contextmanager
def reporting_damage(path: str) -> Iterator[None]:
    try:
        yield
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        if getattr(error, "code", None) == "too-large":
            raise
        reason = str(error.__cause__ or error)[:200].rstrip(".")
        message = f"{path} is damaged ({reason}). Copy it again, or score the files anew."
        raise InputError(message, "damaged-result") from error


def read(source: Source, options: SourceOptions) -> Annotations:
    state = read_state(source.path)
    with reporting_damage(source.path):
        rows = rows_from_state(
            options.kind, state["detections" if options.is_detections else "truth"]
        )
        saved_shapes = GEOMETRIES[state["protocol"]["iou_type"]][1]
    if options.shapes not in ("boxes", saved_shapes):
        raise options.lacks_shapes(source.name)
    rows = rows.with_metadata(description=f"saved in {source.name}")
    return apply_overrides(rows, options)


FORMAT = Format(read, conventions=None, shapes=EVERY_SHAPE, has_detections=lambda source: True)
