"""Accounts for the files of a folder of labels: those that were passed over, and copies."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from deteval._data.names import IMAGE_EXTENSIONS, VIDEO_EXTENSIONS, image_stem
from deteval._io.files.folders import STRAY, files_in
from deteval._utils.errors import Finding, InputError, Log, short_repr
from deteval._utils.files import extension_of, list_folder
from deteval._utils.text import pluralize

_NEVER_LABELS = {
    *IMAGE_EXTENSIONS, *VIDEO_EXTENSIONS,
    "cache", "data", "db", "html", "ini", "ipynb", "log", "md", "onnx", "pdf", "pt", "pth", "py",
    "sh", "yaml", "yml",
}  # fmt: skip
# Written beside the parts of a Parquet table.
_MARKERS = re.compile(r"_(SUCCESS|metadata|common_metadata|committed_.*|started_.*)")
_COPY = re.compile(r"(.+?)(?: ?\(\d+\)|[-_ ]+copy(?: ?\(?\d+\)?)?| \(copy\))", re.IGNORECASE)
# A file's extension, or two if a label file was packed or renamed, as in a.txt.bak.
_EXTENSIONS = re.compile(r"(\.(txt|xml|json|csv))?\.[^./\\]*?(\.(gz|bz2|xz|zst))?$", re.IGNORECASE)


@dataclass(frozen=True)
class FileFinding(Finding):
    """A finding about files of one image each. The join decides whether they change the score."""

    kind: Literal["unread", "empty", "copied"] = "unread"
    stems: tuple[str, ...] = ()  # of the images that the files are for


def _stems_of(paths: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(image_stem(_bare(path)) for path in paths))


def _bare(path: str) -> str:
    return _EXTENSIONS.sub("", path, count=1)


def unread_finding(message: str, paths: Sequence[str]) -> FileFinding:
    """Build a warning that becomes a refusal if the other input has boxes on these images."""
    return FileFinding("unread-files", message, len(paths), True, "unread", _stems_of(paths))


def report_unread_files(folder: str, read: Sequence[str], log: Log) -> None:
    """Name the files in a folder, or below it, that may hold labels and were not read."""
    # A sequence of MOTChallenge holds both sides, and only one is asked for.
    sides = os.path.join("gt", "gt.txt"), os.path.join("det", "det.txt")
    sequences = {path.removesuffix(side) for path in read for side in sides if path.endswith(side)}
    expected = {*read, *(sequence + side for sequence in sequences for side in sides)}
    if not (unread := sorted(_unread(folder, expected))):
        return
    stems = set(map(_bare, read))
    others = [path for path in unread if _bare(path) not in stems]
    kind = f".{extension_of(read[0])} files" if read else "files"
    names = short_repr(
        [os.path.relpath(path, folder).replace(os.sep, "/") for path in others or unread]
    )
    opening = f"In {folder}, {pluralize(len(others or unread), 'file')} went unread: {names}."
    if not others:
        log.notes.append(f"{opening} Each has the name of one of the {kind}, which were read.")
        return
    advice = (
        f"Only the {kind} were read, and no subfolder but those of a data.yaml or of partitions. "
        "If the others hold boxes, unpack or convert them, and put them beside these."
    )
    log.findings.append(unread_finding(f"{opening} {advice}", others))


def _unread(folder: str, read: set[str]) -> Iterator[str]:
    subfolders, names = list_folder(folder)
    prefix = os.path.join(folder, "")
    yield from (prefix + n for n in names if prefix + n not in read and _may_hold_labels(n))
    for inner in (prefix + name for name in subfolders):
        with suppress(InputError):  # a folder that cannot be listed
            if not os.path.islink(inner):
                yield from _unread(inner, read)
            elif not any(path.startswith(inner + os.sep) for path in read):
                yield from filter(_may_hold_labels, files_in(inner))  # no deeper: it may lead back


def _may_hold_labels(path: str) -> bool:
    name = os.path.basename(path)
    is_known = STRAY.fullmatch(name) or _MARKERS.fullmatch(name)
    return not is_known and extension_of(name) not in _NEVER_LABELS


def odd_files(foreign: Sequence[str], empty: Sequence[str]) -> Iterator[Finding]:
    """Report the files of a folder that are of another format, or have no content."""
    if others := [path for path in foreign if not STRAY.fullmatch(os.path.basename(path))]:
        message = (
            f"{others[0]} is not of the format of the other files, and went unread "
            f"({pluralize(len(others), 'such file')}). If it holds boxes, convert it."
        )
        yield unread_finding(message, others)
    if empty:
        message = (
            f"{empty[0]} is empty, so it may have been truncated "
            f"({pluralize(len(empty), 'such file')}). Write it again or, if its image has no "
            "boxes, delete it."
        )
        yield FileFinding("empty-files", message, len(empty), False, "empty", _stems_of(empty))


def copied_files(
    paths: Sequence[str], stems: Sequence[str], are_alike: Callable[[int, int], bool]
) -> list[Finding]:
    """Report label files that are named like copies of others, and `are_alike` by index."""
    index = {stem: at for at, stem in enumerate(stems)}
    copies = [
        (paths[at], paths[index[match[1]]], stem)
        for at, stem in enumerate(stems)
        if ("(" in stem or "copy" in stem.lower()) and (match := _COPY.fullmatch(stem))
        if match[1] in index and are_alike(at, index[match[1]])
    ]
    if not copies:
        return []
    message = (
        f"{copies[0][0]} looks like a copy of {copies[0][1]}, but counts as another image "
        f"({pluralize(len(copies), 'such file')}). Remove any that are copies."
    )
    copied = tuple(stem for _, _, stem in copies)
    return [FileFinding("copied-files", message, len(copies), False, "copied", copied)]
