"""A saved result: a zip file of JSON and raw arrays. As an input, it gives either side's rows."""

from __future__ import annotations

import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from deteval._data import Annotations, Detections, Rows
from deteval._data.geometry import GEOMETRIES, get_geometry
from deteval._data.invalid_rows import FilteredRows
from deteval._data.shapes.masks import Masks
from deteval._data.stored_rows import rows_from_state
from deteval._io.format import EVERY_SHAPE, Format, Source
from deteval._io.options import SourceOptions
from deteval._io.overrides import apply_overrides
from deteval._utils.archives import Archive
from deteval._utils.errors import InputError
from deteval._utils.files import RESULT_MEMBER, HeldFile, PathLike, hold_if_packed, is_saved_result
from deteval._utils.outputs import atomic_write
from deteval._utils.states import join_state, require_known_version, split_state
from deteval._utils.version import __version__
from deteval.protocols import Protocol

RESULT_SCHEMA = 2
_NO_DATE = (1980, 1, 1, 0, 0, 0)  # so that equal results give equal files


def write_state(path: PathLike, state: Mapping[str, Any]) -> None:
    text, blocks = split_state({"schema": RESULT_SCHEMA, "version": __version__, **state})
    members = [(RESULT_MEMBER, text), *((f"arrays/{at}", block) for at, block in enumerate(blocks))]
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in members:
            archive.writestr(zipfile.ZipInfo(name, _NO_DATE), content, zipfile.ZIP_DEFLATED, 1)


def read_state(path: str) -> dict[str, Any]:
    path = path if os.path.isdir(path) else hold_if_packed(path)
    if not is_saved_result(path):
        raise InputError(
            f"{path} is no saved result, as `result.save` writes one.", "unknown-format"
        )
    with reporting_damage(path):
        archive = Archive(path, path.content if isinstance(path, HeldFile) else None)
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


def saved_rows(state: Mapping[str, Any], kind: type[Rows]) -> Rows:
    """Return one side of a saved result."""
    rows = rows_from_state(kind, state["detections" if kind is Detections else "truth"])
    if rows.sized_by_shape and GEOMETRIES[state["protocol"]["iou_type"]][1] == "boxes":
        # These rows were masks without boxes, which no longer shows now that they have boxes.
        return replace(rows, stated_area=rows.areas())
    return rows


def has_filtered_rows(state: Mapping[str, Any]) -> bool:
    """Whether a benchmark had filtered the rows before they were saved, as in version 1."""
    return Protocol.from_state(state["protocol"])._traits.is_benchmark and not state.get(
        "unfiltered"
    )


def read(source: Source, options: SourceOptions) -> Annotations:
    state = read_state(source.path)
    with reporting_damage(source.path):
        rows, protocol = saved_rows(state, options.kind), Protocol.from_state(state["protocol"])
    if options.shapes not in ("boxes", GEOMETRIES[protocol.iou_type][1]):
        raise options.lacks_shapes(source.name)
    is_rasterised = isinstance(rows.shapes, Masks) and protocol.iou_type != options.iou_type
    if is_rasterised and get_geometry(options.iou_type).has_four_corners:
        raise InputError(
            f"{source.name} holds masks, and no longer the polygons that they may have been drawn "
            f"from, so it cannot be scored as {options.iou_type}. Give the original files.",
            "missing-shape",
        )
    # The description of the original files stays first, since it tells a benchmark's tracks.
    described = rows.metadata.description, f"saved in {source.name}"
    rows = rows.with_metadata(description=", ".join(filter(None, described)))
    if has_filtered_rows(state):
        message = (
            f"{source.name} holds its {options.title} as the {protocol.summary} protocol filtered "
            "them, so they cannot stand for their files here. Give those files, or score them and "
            "save the result again."
        )
        mark = FilteredRows("not-for-benchmark", message, summary=protocol.summary)
        rows = rows.with_metadata(findings=(mark,))
    return apply_overrides(rows, options)


FORMAT = Format(
    read,
    conventions=None,
    shapes=EVERY_SHAPE,
    has_detections=lambda source: True,
    summary="a saved result",
)
