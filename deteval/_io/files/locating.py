"""Finds the labels in a folder, or in an export as it was downloaded."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from deteval._io.files.folders import STRAY, files_in, sibling_folder
from deteval._io.files.splits import DEFAULT_SPLIT, files_of_split, is_split
from deteval._io.format import get_format
from deteval._io.formats import kind_of, kinds_in_folders, kinds_of
from deteval._io.options import SourceOptions
from deteval._utils.errors import InputError, Log, short_repr, suggest
from deteval._utils.files import extension_of, is_file, is_folder, list_folder

_PREFERRED = ("csv", "parquet", "txt", "json", "xml")  # of two kinds as common, the later is read
_USUAL_SUBFOLDERS = (
    "labels",
    "annotations",
    "ann",
    "obj_train_data",
    "label_2",
    "label_02",
    "labeltxt",
)
_MAX_SPLIT_FILES = 20  # more are one for each image
_DATA_SETS = ("data.yaml", "dataset.yaml")


class Labels(NamedTuple):
    folder: str
    kind: str
    paths: list[str]
    split: str | None = None  # if they were chosen as those of a split


def find_labels(folder: str, options: SourceOptions, formats: Sequence[str], log: Log) -> Labels:
    """Find the folder that holds the labels, their kind (the commonest), and their paths."""
    paths, subfolders = files_in(folder), list_folder(folder).folders
    if options.split and (labels := _find_split(folder, options, formats, log)):
        return labels
    by_kind: dict[str, list[str]] = {
        kind: [] for name in formats for kind in kinds_in_folders(name)
    }
    for path in paths:
        by_kind.get(kind_of(path), []).append(path)
    counts = {kind: sum(not _is_stray(path) for path in listed) for kind, listed in by_kind.items()}
    rank = {kind: position for position, kind in enumerate(_PREFERRED)}
    kind = max(counts, key=lambda name: (counts[name], bool(by_kind[name]), rank.get(name, -1)))
    for inner in (os.path.join(folder, n) for n in subfolders if n.lower() in _USUAL_SUBFOLDERS):
        listing = list_folder(inner)
        has_splits = not listing.files and _data_set(folder, options, formats)
        if len(listing.files) + len(listing.folders) > counts[kind] and not has_splits:
            return find_labels(inner, options, formats, log)
    if not counts[kind] and is_folder(kitti := os.path.join(folder, "training", "label_2")):
        return find_labels(kitti, options, formats, log)  # its `testing` folder has no labels
    if not counts[kind] and subfolders:
        return _find_below(folder, by_kind[kind], options, formats, log)
    if by_kind[kind]:
        return Labels(folder, kind, by_kind[kind])
    if paths or not options.is_detections:
        problem = f"{folder} holds no label files (.{', .'.join(by_kind)})."
        raise InputError(problem + _pointer(folder, options), "no-label-files")
    return Labels(folder, "txt", [])


def _find_split(
    folder: str, options: SourceOptions, formats: Sequence[str], log: Log
) -> Labels | None:
    """Find the labels of the split that was asked for, if this folder keeps them apart."""
    split = options.split or DEFAULT_SPLIT
    if data_set := _data_set(folder, options, formats):
        return Labels(folder, "yaml", [data_set])
    for name in list_folder(folder).folders:
        if is_split(name, split):
            inner = find_labels(
                os.path.join(folder, name), options._replace(split=None), formats, log
            )
            return inner._replace(split=split)
    whole_sets = [
        path for path in files_in(folder) if kind_of(path) in ("json", "csv", "parquet", "xml")
    ]
    if len(whole_sets) <= _MAX_SPLIT_FILES and len(named := files_of_split(whole_sets, split)) == 1:
        return Labels(folder, kind_of(named[0]), named, split)
    return None


def _find_below(
    folder: str, stray: list[str], options: SourceOptions, formats: Sequence[str], log: Log
) -> Labels:
    """Find the labels below a folder whose only files are the `stray` ones."""
    if data_set := _data_set(folder, options, formats):
        return Labels(folder, "yaml", [data_set])
    kinds = {kind for name in formats for kind in kinds_in_folders(name)}
    start = len(os.path.join(folder, ""))
    below = {
        path[start:].replace(os.sep, "/"): path
        for path in files_in(folder, deep=True)
        if kind_of(path) in kinds and os.sep in path[start:]
    }
    subfolders = list_folder(folder).folders
    parts = [path for path in below.values() if extension_of(path) == "parquet"]
    if parts and all("=" in name for name in subfolders):  # partitions, as in Hive
        return Labels(folder, "parquet", parts)
    holding = sorted({name.partition("/")[0] for name in below if not _is_stray(below[name])})
    holding = holding or sorted({name.partition("/")[0] for name in below})
    if (
        len(holding) > 1
        and len(chosen := [name for name in holding if is_split(name, DEFAULT_SPLIT)]) == 1
    ):
        inner = os.path.join(folder, chosen[0])
        log.notes.append(
            f"Of {short_repr(holding)}, {inner} was read. "
            + suggest("{} chooses another.", "split")
        )
        return find_labels(inner, options, formats, log)
    for pattern in filter(
        None, (get_format(name).paths_below.get(options.role) for name in formats)
    ):
        if matching := [path for name, path in below.items() if re.fullmatch(pattern, name)]:
            return Labels(folder, kind_of(matching[0]), matching)
    if len(holding) == 1:
        return find_labels(os.path.join(folder, holding[0]), options, formats, log)
    if not holding and len(stray) == 1 and kind_of(stray[0]) != "txt":  # val.json, and images
        return Labels(folder, kind_of(stray[0]), stray)
    example = os.path.join(folder, (holding or subfolders)[0])
    raise InputError(
        f"{folder} holds no label files, but the folders {short_repr(holding or subfolders)}. "
        f"Give one, as in {example}, or pass "
        + suggest("{}.", "split")
        + _pointer(folder, options),
        "no-label-files",
    )


def _is_stray(path: str) -> bool:
    return STRAY.fullmatch(path.rpartition(os.sep)[2]) is not None


def _data_set(folder: str, options: SourceOptions, formats: Sequence[str]) -> str | None:
    """Return the folder's data.yaml, if it stands for the ground truth and has the split."""
    from deteval._io.sidecars.class_names import read_yaml

    if options.is_detections or not any("yaml" in kinds_of(name) for name in formats):
        return None
    for path in filter(is_file, (os.path.join(folder, name) for name in _DATA_SETS)):
        document = read_yaml(path)
        if isinstance(document, dict) and any(
            is_split(key, options.split or DEFAULT_SPLIT) for key in document
        ):
            return path
    return None


def _pointer(folder: str, options: SourceOptions) -> str:
    """Say where a YOLO data set's ground truth is, if the folder is another part of one."""
    if options.is_detections:
        return ""
    for home in (folder, os.path.dirname(folder.rstrip(os.sep))):
        if is_file(data_set := os.path.join(home, "data.yaml")):
            return f" For the val split, give {data_set}."
    labels = sibling_folder(folder, "images", "labels")
    return f" Its labels may be in {labels}." if labels != folder and is_folder(labels) else ""
