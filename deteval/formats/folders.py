"""Finds the label files in a folder, and what lies beside them."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Sequence

from deteval._utils.files import reporting_os_errors
from deteval.errors import InputError, short_repr
from deteval.formats.options import Side

IMAGE_EXTENSIONS = frozenset(
    "avif bmp dcm dng gif heic jfif jp2 jpe jpeg jpg mpo pfm pgm png ppm tif tiff webp".split()  # noqa: SIM905
)
# Files that tools and people leave among labels. One that holds boxes is read all the same.
STRAY = re.compile(
    r"(.*classes.*|.*names|labels?|label_?map|_darknet.*|readme.*|licen[sc]e.*|notes?|log|"
    r"train|val|valid|test|trainval|images|requirements)\.\w+",
    re.IGNORECASE,
)
_KINDS = ("xml", "json", "txt", "parquet", "csv")  # of two that are as many, the earlier is read
_USUAL_SUBFOLDERS = ("labels", "annotations", "obj_train_data")


def files_in(folder: str, *, deep: bool = False) -> list[str]:
    """A folder's files that are not hidden, in name order."""
    with reporting_os_errors("read", folder), os.scandir(folder) as listing:
        entries = [entry for entry in listing if not entry.name.startswith((".", "~$"))]
    paths = [entry.path for entry in entries if not entry.is_dir()]
    for entry in entries if deep else ():
        if entry.is_dir(follow_symlinks=False):
            paths += files_in(entry.path, deep=True)
    return sorted(paths)


def extension_of(path: str) -> str:
    return path.rpartition(".")[2].lower()


def without_image_extension(name: str) -> str:
    stem, _, extension = name.rpartition(".")
    return stem if stem and extension.lower() in IMAGE_EXTENSIONS else name


def label_files(folder: str, side: Side, kinds: Sequence[str] = ()) -> tuple[str, str, list[str]]:
    """The folder that holds the labels, their kind (the commonest of `kinds`), and their paths."""
    paths = files_in(folder)
    found: dict[str, list[str]] = {kind: [] for kind in kinds or _KINDS}
    for path in paths:
        found.get(extension_of(path), []).append(path)
    counts = {
        kind: sum(not STRAY.fullmatch(path.rpartition(os.sep)[2]) for path in own)
        for kind, own in found.items()
    }
    kind = max(counts, key=lambda each: (counts[each], bool(found[each])))
    subfolders = sorted(each for each in next(os.walk(folder))[1] if not each.startswith("."))
    for inner in (os.path.join(folder, n) for n in subfolders if n.lower() in _USUAL_SUBFOLDERS):
        if len(os.listdir(inner)) > counts[kind]:
            return label_files(inner, side, kinds)
    if kind == "csv" and len(found[kind]) > 1:
        raise InputError(f"{folder} holds several tables: {short_repr(found[kind])}. Give one.")
    if not counts[kind] and subfolders:
        raise InputError(
            f"{folder} holds no label files, but the folders {short_repr(subfolders)}. Give one."
            + _pointer(folder, side),
            "no-label-files",
        )
    if found[kind]:
        return folder, kind, found[kind]
    if paths or not side.scored:
        message = f"{folder} holds no label files (.{', .'.join(found)}).{_pointer(folder, side)}"
        raise InputError(message, "no-label-files")
    return folder, "txt", []


def _pointer(folder: str, side: Side) -> str:
    """Where a YOLO data set's ground truth is, if the folder is another part of one."""
    if side.scored:
        return ""
    for home in (folder, os.path.dirname(folder.rstrip(os.sep))):
        if os.path.isfile(dataset := os.path.join(home, "data.yaml")):
            return f" For the val split, give {dataset}."
    labels = sibling_folder(folder, "images", "labels")
    return f" Its labels may be in {labels}." if labels != folder and os.path.isdir(labels) else ""


def image_ids(folder: str, paths: Sequence[str]) -> list[str]:
    """The image that each label file is for: its path within the folder, without extensions."""
    start = len(os.path.join(folder, "")) if os.path.isdir(folder) else None
    owners: dict[str, str] = {}
    for path in paths:
        name = os.path.basename(path) if start is None else path[start:].replace(os.sep, "/")
        stem = without_image_extension(name.rpartition(".")[0] or name)
        if owners.setdefault(stem, path) != path:
            raise InputError(
                f"{owners[stem]} and {path} are both for the image {short_repr(stem)}. Remove one.",
                "duplicate-image",
            )
    return list(owners)


def read_bytes(path: str) -> bytes:
    """A file's content, without a byte-order mark."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall().removeprefix(codecs.BOM_UTF8)
    except OSError:
        with reporting_os_errors("read", path):  # too slow to enter for each of many files
            raise


def sibling_folder(folder: str, part: str, other: str) -> str:
    """The path with its last `part` replaced, as YOLO pairs `images` with `labels`."""
    parts = os.path.abspath(folder).split(os.sep)
    for index in reversed(range(len(parts))):
        if parts[index].lower() == part:
            return os.sep.join([*parts[:index], other, *parts[index + 1 :]])
    return folder
