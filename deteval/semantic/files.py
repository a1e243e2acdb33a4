"""Pair two folders of label PNGs by name."""

from __future__ import annotations

import os

from deteval._utils.files import extension_of, is_folder
from deteval.errors import InputError, Log, pluralize, short_repr
from deteval.formats.folders import files_in


def paired_files(gt: str, dt: str, log: Log) -> list[tuple[str, str]]:
    """By their path in the folder or, if those differ, by their own name, in any letter case."""
    if not is_folder(gt) and not is_folder(dt):
        return [(gt, dt)]
    truth, found = _label_files(gt, log), _label_files(dt, log)
    if truth.keys().isdisjoint(found):
        by_name = [
            {os.path.basename(key): path for key, path in side.items()} for side in (truth, found)
        ]
        if list(map(len, by_name)) == [len(truth), len(found)]:
            truth, found = by_name
    if absent := [path for key, path in truth.items() if key not in found]:
        raise InputError(
            f"{absent[0]} has no prediction of the same name ({len(absent):,} of "
            f"{pluralize(len(truth), 'file')}); {dt} has {short_repr(list(found))}. Give every "
            "image one, under its ground truth's name.",
            "missing-partner",
        )
    if spare := [path for key, path in found.items() if key not in truth]:
        message = f"{spare[0]} has no ground truth, and was not scored"
        log.warn("unread-files", f"{message} ({pluralize(len(spare), 'such file')}).", len(spare))
    return [(path, found[key]) for key, path in truth.items()]


def _label_files(folder: str, log: Log) -> dict[str, str]:
    paths, start = files_in(folder, deep=True), len(os.path.join(folder, ""))
    files = {path[start:]: path for path in paths if extension_of(path) == "png"}
    if not files:
        raise InputError(
            f"{folder} holds no PNG files. Labels need a format that keeps every value, which "
            "JPEG does not.",
            "no-label-files",
        )
    if others := [path for path in paths if path[start:] not in files]:
        log.notes.append(
            f"Not read, for being no PNG: {pluralize(len(others), 'file')}, such as {others[0]}."
        )
    lowered = {name.lower(): path for name, path in files.items()}
    return lowered if len(lowered) == len(files) else files
