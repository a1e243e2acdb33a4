"""What is known about images apart from their boxes: lists, sizes and image-level labels."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from deteval._data import Categorical, Id, as_id
from deteval._data.names import IMAGE_EXTENSIONS
from deteval._io.files.folders import files_in
from deteval._io.parsers.column_names import (
    CLASS_IDS,
    CLASS_NAMES,
    CLASSES,
    HEIGHTS,
    IMAGE_IDS,
    IMAGE_NAMES,
    WIDTHS,
)
from deteval._io.tables.csv import read_table
from deteval._io.tables.header import column_key
from deteval._utils.arrays import FloatArray, as_floats
from deteval._utils.decoding import read_text
from deteval._utils.errors import InputError, short_repr, suggest
from deteval._utils.files import PathLike, extension_of, open_stream

IMAGE_COLUMNS = ("image", *IMAGE_IDS, *IMAGE_NAMES, "name", "id")


def read_image_list(path: PathLike) -> list[str]:
    """Read one image per line. The 1, 0 or -1 that VOC's lists of one class add is skipped."""
    lines = [line.strip(' \t,;"') for line in read_text(path).splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")]
    # A pipe has no extension, so its first line must show that it is a table.
    is_table = "." not in os.path.basename(path) and re.search("[,;\t]", "".join(lines[:1]))
    if is_table or extension_of(os.fspath(path)) in ("csv", "tsv"):
        table = read_table(path, IMAGE_COLUMNS)
        if (column := table.find(*IMAGE_COLUMNS)) is not None:
            return table.text(column)
    if lines and column_key(lines[0]) in map(column_key, IMAGE_COLUMNS):
        del lines[0]
    marked = [re.fullmatch(r"(\S+)\s+(-?1|0)", line) for line in lines]
    return [value[1] for value in marked if value] if all(marked) else lines


def require_images(listed: Sized, source: str) -> None:
    if not len(listed):
        raise InputError(f"No image is named in {source}. List them, one a line.", "no-images")


def as_image_ids(values: Iterable[Any], name: str) -> list[Id]:
    ids = [as_id(os.fspath(value) if isinstance(value, os.PathLike) else value) for value in values]
    if None in ids:
        raise InputError(f"{name} must hold image ids or file names: got {short_repr(values)}.")
    return ids  # type: ignore[return-value]


def read_image_sizes(source: PathLike | Mapping[Id, Sequence[float]]) -> dict[Id, FloatArray]:
    """Return the width and height of each image, from a table or a mapping."""
    if isinstance(source, Mapping):
        ids = as_image_ids(source, "image_sizes")
        sizes = as_floats([*source.values()], "image_sizes")
        if sizes.shape != (len(ids), 2) or not np.all((sizes > 0) & (sizes < np.inf)):
            raise InputError(
                f"image_sizes must map images to (width, height): got {short_repr(source)}."
            )
        return dict(zip(ids, sizes, strict=True))
    width, height = ("width", *WIDTHS, "w"), ("height", *HEIGHTS, "h")
    table = read_table(source, (*IMAGE_COLUMNS, *width, *height))
    images = table.ids(table.require(*IMAGE_COLUMNS))
    sizes = table.matrix([table.require(*width), table.require(*height)])
    valid = np.all((sizes > 0) & (sizes < np.inf), axis=1)
    by_image: dict[Id, FloatArray] = {}
    for row, code in enumerate(images.codes.tolist()):
        earlier = by_image.setdefault(images.ids[code], sizes[row])
        if not valid[row] or earlier.tolist() != sizes[row].tolist():
            raise InputError(
                f"{table.location(row)}: the image {short_repr(images.ids[code])} needs one width "
                f"and height above 0: got {sizes[row].tolist()}.",
                "invalid-image-size",
            )
    return by_image


def read_image_labels(path: PathLike) -> tuple[Categorical, Categorical, list[bool]]:
    """Each row's image and class, and whether the class was verified as present."""
    classes = (*CLASS_NAMES, *CLASS_IDS, *CLASSES)
    table = read_table(path, (*IMAGE_COLUMNS, *classes, "confidence"))
    return (
        table.ids(table.require(*IMAGE_COLUMNS)),
        table.ids(table.require(*classes)),
        table.flags(table.require("Confidence", "ConfidenceImageLabel", "present")).tolist(),
    )


def image_files(folder: str) -> dict[str, str]:
    """The images in a folder and below it: each one's path, by its path within the folder."""
    start = len(os.path.join(folder, ""))
    return {
        path[start:].replace(os.sep, "/"): path
        for path in files_in(folder, deep=True)
        if extension_of(path) in IMAGE_EXTENSIONS
    }


def measure_images(paths: Sequence[str]) -> FloatArray:
    """Return each image's width and height as shown, after any EXIF rotation, from its header."""
    from deteval._io.sidecars.image_headers import displayed_size

    sizes = np.empty((len(paths), 2))
    for row, path in enumerate(paths):
        try:
            with open_stream(path) as file:
                sizes[row] = displayed_size(file)
        except Exception as error:  # Pillow and zipfile raise many types on damaged files
            raise InputError(
                f"Cannot read the size of {path} ({error}). "
                + suggest("Give it with {}.", "image_sizes"),
                "invalid-image-size",
            ) from error
    return sizes
