"""WIDER FACE: its MATLAB files, and text with an image's name, a count, and then the faces."""

from __future__ import annotations

import os
import re
from itertools import islice
from typing import Any

import numpy as np

from deteval._data import Annotations, Attributes, Categorical, Conventions, Metadata, Origin
from deteval._data.names import without_image_extension
from deteval._io.format import Format, Source
from deteval._io.options import SourceOptions
from deteval._io.parsers.special_rows import refuse_repeated_images
from deteval._io.parsers.text_files import (
    number_attributes,
    number_columns,
    quoted,
    require,
    split_text,
)
from deteval._utils.errors import Finding, InputError
from deteval._utils.files import is_file, open_binary, reporting_os_errors
from deteval._utils.text import pluralize

SUBSETS = ("easy", "medium", "hard")
NO_AREA = "no_area"  # the attribute of a face whose size was below 0, and is held as 0
MAX_MAT_BYTES = 64 << 20
_LABELS = ("blur", "expression", "illumination", "invalid", "occlusion", "pose")
_SAMPLE_FILES = 20
# A name and a count, each alone on its line, and then a row of numbers or nothing.
_OPENING = re.compile(rb"\s*[^\s,;{\[<]+[ \t]*[\r\n]\s*\d+[ \t]*(?:\s*$|[\r\n]\s*[-\d.])")
_CONVENTIONS = Conventions("name", "any", protocol="widerface")


def _stem(name: str) -> str:
    return without_image_extension(re.split(r"[/\\]", name)[-1].removesuffix(".txt"))


def _faces(count: int) -> Categorical:
    return Categorical(["face"], np.zeros(count, np.int32))


def _with_sizes_from_zero(boxes: Any, attributes: dict[str, Any]) -> dict[str, Any]:
    """Set the few negative sizes to 0. Such faces count, but can never be matched."""
    attributes = attributes | {NO_AREA: (boxes[:, 2:] < 0).any(axis=1)}
    boxes[:, 2:] = boxes[:, 2:].clip(0)
    return {"boxes": boxes, "attributes": Attributes(attributes.copy)}


def read_matlab(source: Source, options: SourceOptions) -> Annotations:
    """Read the folder of MATLAB files. Any one of them stands for the folder."""
    if options.is_detections:
        raise InputError(
            f"{source.name} is WIDER FACE's ground truth. Give the ground truth first."
        )
    folder = source.name if len(source.paths) > 1 else os.path.dirname(source.paths[0])
    paths = {name: os.path.join(folder, f"wider_{name}_val.mat") for name in SUBSETS}
    if absent := [os.path.basename(path) for path in paths.values() if not is_file(path)]:
        raise InputError(
            f"{folder or '.'} lacks {', '.join(absent)}. Of MATLAB's files, only those of WIDER "
            "FACE are read: they lie in eval_tools/ground_truth.",
            "no-label-files",
        )
    first = _cells(paths["easy"], "file_list", "face_bbx_list", "gt_list")
    try:
        names = [str(name.item()) for name in first["file_list"]]
        by_image = [np.asarray(faces, float).reshape(-1, 4) for faces in first["face_bbx_list"]]
        counts = np.array(list(map(len, by_image)), int)
        flags = {}
        for subset, path in paths.items():
            listed = (first if subset == "easy" else _cells(path, "gt_list"))["gt_list"]
            flags[subset] = np.zeros(counts.sum(), bool)
            for image_flags, rows in zip(
                np.split(flags[subset], counts.cumsum()[:-1]), listed, strict=True
            ):
                image_flags[rows.ravel().astype(int) - 1] = True
        image = np.repeat(np.arange(len(names), dtype=np.int32), counts)
        boxes = np.concatenate(by_image)
    except (ValueError, TypeError, IndexError) as error:
        message = f"The lists of faces in the files of {folder or '.'} do not fit each other"
        raise InputError(f"{message} ({error}). Download them again.", "malformed-row") from error
    return options.kind.build(
        Origin(paths["easy"], "face"),
        Categorical(names, image, {name: {} for name in names}, complete=True),
        _faces(len(image)),
        metadata=Metadata("WIDER FACE's MATLAB files"),
        **_with_sizes_from_zero(boxes, flags),
    )


def _cells(path: str, *variables: str) -> dict[str, list[Any]]:
    """Return each variable's cell for every image. The file nests them by event."""
    from scipy.io import loadmat

    with reporting_os_errors("read", path), open_binary(path) as file:
        if file.seek(0, os.SEEK_END) > MAX_MAT_BYTES:
            raise InputError(f"{path} is past the limit of {MAX_MAT_BYTES >> 20} MiB.", "too-large")
        file.seek(0)
        try:
            content = loadmat(file, variable_names=variables)
            return {
                name: [cell for event in content[name].ravel() for cell in event.ravel()]
                for name in variables
            }
        except Exception as error:  # SciPy raises errors of many types on damaged files
            raise InputError(
                f"{path} is not one of WIDER FACE's files, with {', '.join(variables)} "
                f"({error}). Download it again.",
                "malformed-row",
            ) from error


def sniff_text(source: Source, options: SourceOptions) -> bool:
    def opening(path: str) -> bytes:
        with reporting_os_errors("read", path), open_binary(path) as file:
            return file.read(512)

    openings = list(filter(None, map(opening, islice(source.paths, _SAMPLE_FILES))))
    return sum(bool(_OPENING.match(text)) for text in openings) > len(openings) / 2


def read_text(source: Source, options: SourceOptions) -> Annotations:
    """Read results, which have a file for each image, or labels, which have one for all."""
    cells, _ = split_text(source)
    lone = np.flatnonzero(cells.width == 1)
    starts = lone[: len(lone) - 1 : 2]  # a name, with its count on the next line
    starts = starts[starts + 1 == lone[1::2]]
    is_face = np.ones(len(cells), bool)
    is_face[starts] = is_face[starts + 1] = False
    image = np.searchsorted(starts, np.arange(len(cells)), side="right").astype(np.int32) - 1
    file = np.asarray(cells.origin.file)
    has_opening = (image >= 0) & (np.append(file[starts], [-1])[image] == file)
    require(cells, has_opening, "the image's name, and on the next line the number of faces")
    widths, form = ((5,), "x y w h score") if options.is_detections else ((4, 10), "x y w h")
    require(cells, ~is_face | np.isin(cells.width, widths), form)
    stated = cells.take(starts + 1).numbers(0, "the number of faces")
    if not options.is_detections:  # an image without faces has a row of zeros
        is_face &= stated[image] > 0
    names = [_stem(cells.line(row).strip()) for row in starts.tolist()]
    if len(source.paths) > 1:
        names = [_stem(cells.origin.files[at]) for at in file[starts].tolist()]
    faces, image, findings = cells.without(~is_face), image[is_face], []
    if len(wrong := np.flatnonzero(np.bincount(image, minlength=len(starts)) != stated)):
        message = (
            f"{quoted(cells, int(starts[wrong[0]]) + 1)} is not the number of lines that follow "
            f"({pluralize(len(wrong), 'such image')}). All lines were read. Is a file truncated?"
        )
        findings.append(Finding("wrong-count", message, len(wrong)))
    refuse_repeated_images(source.name, names)
    columns: dict[str, Any] = {"boxes": number_columns(faces, 0, 4)}
    if options.is_detections:
        columns["score"] = faces.numbers(4, "the score")
    else:
        places = {name: at for at, name in enumerate(_LABELS, 4) if (faces.width > at).all()}
        columns = _with_sizes_from_zero(columns["boxes"], dict(number_attributes(faces, places)))
    return options.kind.build(
        faces.origin,
        Categorical(names, image, {name: {} for name in names}, not options.is_detections),
        _faces(len(faces)),
        box_format=options.box_format or "xywh",
        metadata=Metadata(
            f"WIDER FACE text in {pluralize(len(source.paths), 'file')}",
            tuple(findings),
            lists_every_image=True,
        ),
        **columns,
    )


MATLAB = Format(
    read_matlab,
    None,
    _CONVENTIONS,
    has_detections=lambda _: False,
    summary="WIDER FACE's `.mat` files",
    only_role="gt",
)
TEXT = Format(
    read_text,
    sniff_text,
    _CONVENTIONS,
    also_means=("widerface-mat",),
    has_detections=lambda source: not re.search(rb"(?m)^(\S+[ \t]+){9}\S", source.sample),
    paths_below={"dt": r"\d+--[^/]+/[^/]+\.txt"},
    summary="WIDER FACE text",
)
