"""Folders of label files: which files are labels, and which image each is for."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from deteval._data.names import without_image_extension
from deteval._utils.errors import InputError, short_repr
from deteval._utils.files import is_folder, list_folder, without_gz

# Files that tools and people leave among labels. One that holds boxes is read all the same.
STRAY = re.compile(
    r"(.*classes.*|.*names|labels?|label_?map|_darknet.*|readme.*|licen[sc]e.*|notes?|log|"
    r"train|val|valid|test|trainval|images|requirements|meta|key_id_map|obj_class_to.*)"
    r"\.\w+(\.gz)?",
    re.IGNORECASE,
)


def files_in(folder: str, *, deep: bool = False, _above: tuple[str, ...] = ()) -> list[str]:
    """List a folder's files that are not hidden, in name order."""
    listing, prefix = list_folder(folder), os.path.join(folder, "")
    paths = [prefix + name for name in listing.files]
    above = (*_above, os.path.realpath(folder)) if deep else ()
    for name in listing.folders if deep else ():
        if os.path.realpath(prefix + name) not in above:  # a link may lead back
            paths += files_in(prefix + name, deep=True, _above=above)
    return sorted(paths)


def image_ids(folder: str, paths: Sequence[str]) -> list[str]:
    """Name each label file's image by its path within the folder, without extensions."""
    start = len(os.path.join(folder, "")) if is_folder(folder) else None
    owners: dict[str, str] = {}
    for path in paths:
        name = os.path.basename(path) if start is None else path[start:].replace(os.sep, "/")
        stem = without_image_extension(without_gz(name).rpartition(".")[0] or name)
        if owners.setdefault(stem, path) != path:
            raise InputError(
                f"{owners[stem]} and {path} are both for the image {short_repr(stem)}. Remove one.",
                "duplicate-image",
            )
    return list(owners)


def sibling_folder(folder: str, part: str, other: str) -> str:
    """Return the path with its last `part` replaced, as YOLO pairs `images` with `labels`."""
    parts = os.path.abspath(folder).split(os.sep)
    for index in reversed(range(len(parts))):
        if parts[index].lower() == part:
            return os.sep.join([*parts[:index], other, *parts[index + 1 :]])
    return folder
