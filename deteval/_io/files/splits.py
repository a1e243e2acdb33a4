"""The splits of a data set, such as val and test, wherever it keeps them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from deteval._data import Annotations, Id, Rows
from deteval._io.sidecars.images import read_image_list
from deteval._utils.errors import Hint, InputError, Message, short_repr
from deteval._utils.files import is_file

DEFAULT_SPLIT = "val"
_FIELDS = ("split", "subset", "set")
_USUAL_SPLITS = ("train", "val", "test")


def is_split(name: object, split: str) -> bool:
    """Compare names of splits in any letter case. Valid and validation mean val."""
    one, other = (
        re.sub(r"^valid(ation)?$", "val", str(word).strip().lower()) for word in (name, split)
    )
    return one == other


def files_of_split(paths: Iterable[str], split: str) -> list[str]:
    """Return the files that are named after the split, as instances_val2017.json is."""
    words = {path: re.split(r"[_.\s-]", os.path.basename(path)) for path in paths}
    return [
        path
        for path, parts in words.items()
        if any(
            is_split(word, split) or is_split(word.rstrip("0123456789"), split) for word in parts
        )
    ]


def with_split(rows: Rows, split: str) -> Rows:
    """Give ground truth that holds all splits the list of the images of one."""
    if rows.metadata.split is not None and is_split(rows.metadata.split, split):
        return rows
    listing = os.path.join(
        os.path.dirname(rows.origin.name.rstrip(os.sep)), "ImageSets", "Main", f"{split}.txt"
    )
    if is_file(listing):  # as Pascal VOC keeps them
        return rows.with_metadata(
            image_list=tuple(read_image_list(listing)), list_title=listing, split=split
        )
    pairs = list(_splits_of_images(rows))
    if chosen := tuple(dict.fromkeys(image for image, name in pairs if is_split(name, split))):
        return rows.with_metadata(image_list=chosen, list_title=f"the {split} split", split=split)
    names = sorted({str(name) for _, name in pairs})
    problem = (
        f"its splits are {short_repr(names)}"
        if names
        else "no data.yaml, folder, file or column names a split"
    )
    raise InputError(
        Message(Hint("split", split), f" was not found in {rows.origin.name}: {problem}."),
        "unknown-split",
    )


def _splits_of_images(rows: Annotations) -> Iterable[tuple[Id, object]]:
    """Return each image's split, from a field of the images or else from a column."""
    images = rows.images
    for field in _FIELDS:
        for name in {key for entry in images.fields for key in entry if str(key).lower() == field}:
            listed = zip(images.ids, images.fields, strict=True)
            return [(image, entry[name]) for image, entry in listed if entry.get(name) is not None]
    named = [name for field in _FIELDS for name in rows.attributes if name.lower() == field]
    for name in named or _column_of_splits(rows):
        return zip(
            map(images.ids.__getitem__, rows.image.tolist()),
            rows.attributes[name].tolist(),
            strict=True,
        )
    return []


def _column_of_splits(rows: Annotations) -> list[str]:
    """List the column that holds nothing but train, val and test, unless there are several."""
    names = [
        name
        for name, column in rows.attributes.items()
        if all(any(is_split(value, split) for split in _USUAL_SPLITS) for value in column.tolist())
    ]
    return names if len(names) == 1 else []
