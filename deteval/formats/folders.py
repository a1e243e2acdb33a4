"""Folders of label files: which files are labels, and which image each is for."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence

from deteval._utils.files import extension_of, reporting_os_errors
from deteval.data import Annotations
from deteval.data.names import without_image_extension
from deteval.errors import InputError, short_repr
from deteval.formats.options import SourceOptions

# Files that tools and people leave among labels. One that holds boxes is read all the same.
STRAY = re.compile(
    r"(.*classes.*|.*names|labels?|label_?map|_darknet.*|readme.*|licen[sc]e.*|notes?|log|"
    r"train|val|valid|test|trainval|images|requirements)\.\w+",
    re.IGNORECASE,
)
_PREFERRED = ("csv", "parquet", "txt", "json", "xml")  # of two kinds as common, the later is read
_USUAL_SUBFOLDERS = ("labels", "annotations", "obj_train_data")


def files_in(folder: str, *, deep: bool = False, _above: tuple[str, ...] = ()) -> list[str]:
    """A folder's files that are not hidden, in name order."""
    with reporting_os_errors("read", folder), os.scandir(folder) as listing:
        entries = [entry for entry in listing if not entry.name.startswith((".", "~$"))]
    paths = [entry.path for entry in entries if not entry.is_dir()]
    above = (*_above, os.path.realpath(folder)) if deep else ()
    for entry in entries if deep else ():
        if entry.is_dir() and os.path.realpath(entry.path) not in above:  # a link may lead back
            paths += files_in(entry.path, deep=True, _above=above)
    return sorted(paths)


def label_files(
    folder: str, options: SourceOptions, kinds: Sequence[str]
) -> tuple[str, str, list[str]]:
    """The folder that holds the labels, their kind (the commonest of `kinds`), and their paths."""
    paths = files_in(folder)
    found: dict[str, list[str]] = {kind: [] for kind in kinds}
    for path in paths:
        found.get(extension_of(path), []).append(path)
    counts = {
        kind: sum(not STRAY.fullmatch(path.rpartition(os.sep)[2]) for path in listed)
        for kind, listed in found.items()
    }
    rank = {kind: position for position, kind in enumerate(_PREFERRED)}
    kind = max(counts, key=lambda name: (counts[name], bool(found[name]), rank.get(name, -1)))
    subfolders = sorted(name for name in next(os.walk(folder))[1] if not name.startswith("."))
    for inner in (os.path.join(folder, n) for n in subfolders if n.lower() in _USUAL_SUBFOLDERS):
        if len(os.listdir(inner)) > counts[kind]:
            return label_files(inner, options, kinds)
    is_partitioned = not counts[kind] and all("=" in name for name in subfolders)  # as in Hive
    below = files_in(folder, deep=True) if is_partitioned else []
    if parts := [path for path in below if extension_of(path) == "parquet"]:
        return folder, "parquet", parts
    if not counts[kind] and subfolders:
        raise InputError(
            f"{folder} holds no label files, but the folders {short_repr(subfolders)}. Give one."
            + _pointer(folder, options),
            "no-label-files",
        )
    if found[kind]:
        return folder, kind, found[kind]
    if paths or not options.is_detections:
        message = (
            f"{folder} holds no label files (.{', .'.join(found)}).{_pointer(folder, options)}"
        )
        raise InputError(message, "no-label-files")
    return folder, "txt", []


def _pointer(folder: str, options: SourceOptions) -> str:
    """Where a YOLO data set's ground truth is, if the folder is another part of one."""
    if options.is_detections:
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


def label_file_stems(rows: Annotations, reserved: Sequence[str] = ()) -> Sequence[str]:
    """The name of each image's label file. One that was read from such a file keeps its name."""
    names = map(str, rows.images.ids) if rows.conventions.one_file_per_image else rows.images.names
    stems = [without_image_extension(re.split(r"[/\\]", name)[-1]) for name in names]
    return checked_file_names([*stems, *reserved], "image")[: len(stems)]


def checked_file_names(names: Sequence[str], noun: str) -> Sequence[str]:
    counts = Counter(name.casefold() for name in names)  # as some file systems compare them
    for name in names:
        unfit = not name or name.startswith(".") or re.search(r"[/\\\x00-\x1f]", name)
        if unfit or counts[name.casefold()] > 1:
            raise InputError(
                f"The {noun} {short_repr(name)} cannot have a file of its own, since its name is "
                f"{'not fit for one' if unfit else 'taken'}. Rename it, or write COCO, CSV or "
                "Parquet."
            )
    return names


def sibling_folder(folder: str, part: str, other: str) -> str:
    """The path with its last `part` replaced, as YOLO pairs `images` with `labels`."""
    parts = os.path.abspath(folder).split(os.sep)
    for index in reversed(range(len(parts))):
        if parts[index].lower() == part:
            return os.sep.join([*parts[:index], other, *parts[index + 1 :]])
    return folder
