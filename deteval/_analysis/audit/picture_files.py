"""Finds the picture files of a test set, and of the training set that it is checked against."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from deteval._data import Annotations, Id
from deteval._io.files.folders import files_in, sibling_folder
from deteval._io.files.splits import files_of_split, is_split
from deteval._io.formats.yolo.dataset import find_split
from deteval._io.join.pairing import pair_images
from deteval._io.options import ReadOptions
from deteval._io.read import read_alone
from deteval._io.sidecars.class_names import read_yaml
from deteval._io.sidecars.images import image_files
from deteval._utils.errors import InputError, Log, short_repr, suggest
from deteval._utils.files import PathLike, extension_of, is_file, is_folder, list_folder

_TRAIN, _HELD_OUT = "train", ("val", "test")
_YAML = ("yaml", "yml")
_SPLIT_DEPTH = 3  # how far up a path its split may be named, as in test/images
_SAMPLE = 20  # the images by which a folder beside the labels is recognised as theirs


class Training(NamedTuple):
    title: str
    files: Mapping[str, str | None]  # each picture's path by its name, or None if it was not found
    is_another_set: bool = False  # if so, it is no mistake that it includes every test picture


def pictures_of_test(truth: Annotations, images: PathLike | None) -> dict[Id, str]:
    """Return the path of each image that has a picture."""
    folders = _folders_of(truth) if images is None else [os.fspath(images)]
    if paths := _paths_in(truth, folders):
        return paths
    place = "" if images is None else f" in {os.fspath(images)}"
    raise InputError(
        f"Leaks are found by comparing pictures, but none of those of {truth.origin.name}, such as "
        f"{short_repr(truth.images.names[:1])}, was found{place}. "
        + suggest("Pass {} with their folder.", "images"),
        "no-images",
    )


def pictures_of_training(against: PathLike, truth: Annotations, test: list[str]) -> Training:
    """Find the pictures of a split, a data set or a folder. `test` has the test set's paths."""
    name, training = os.fspath(against), None
    if isinstance(against, str) and re.fullmatch(r"[\w-]+", name):
        training = _of_split(name, truth, test)
    if training is None and not (is_folder(name) or is_file(name)):
        raise InputError(
            f"{name} is no file or folder, and no pictures of such a split were found beside "
            f"{truth.origin.name}. "
            + suggest("Pass {} with the folder of training pictures.", "against"),
            "unknown-split",
        )
    training = training or _of_path(name, test)
    if not (paths := list(filter(None, training.files.values()))):
        raise InputError(
            f"No pictures of {training.title} were found. "
            + suggest("Pass {} with the folder of training pictures.", "against"),
            "no-images",
        )
    if not training.is_another_set and set(_places(paths)).issuperset(_places(test)):
        raise InputError(
            f"The pictures of {training.title} include the whole test set itself, so every picture "
            "would be its own copy. "
            + suggest("Pass {} with the training split's name, labels or folder.", "against")
        )
    return training


def _places(paths: Iterable[str]) -> list[tuple[str, str]]:
    """Return each path's real folder and its name. A link to a picture has a place of its own."""
    real = cache(os.path.realpath)
    return [(real(folder), name) for folder, name in map(os.path.split, paths)]


def _common_folder(paths: Iterable[str]) -> str:
    return os.path.commonpath(list(map(os.path.abspath, set(map(os.path.dirname, paths)))))


def _paths_in(rows: Annotations, folders: Iterable[str]) -> dict[Id, str]:
    paths: dict[Id, str] = {}
    for files in map(image_files, filter(is_folder, folders)):
        paired = zip(pair_images(rows, list(files)).ids, files.values(), strict=True)
        paths = {key: path for key, path in paired if key is not None} | paths
        if len(paths) == len(rows.images):
            break
    return paths


def _folders_of(rows: Annotations) -> Iterator[str]:
    """Yield the folders that the labels name, then the usual places that have their images."""
    yield from rows.metadata.image_folders
    source = os.path.normpath(rows.origin.name)
    if not (is_folder(source) or is_file(source)):
        return
    home = source if is_folder(source) else os.path.dirname(source)
    # The pictures of instances_val2017.json are in val2017.
    split = re.split(r"[_-]", os.path.basename(source).partition(".")[0])[-1]
    for inner in (split, os.path.join("images", split), "", "images", "JPEGImages", "data"):
        for above in (home, os.path.join(home, os.pardir)):
            folder = os.path.normpath(os.path.join(above, inner))
            if any(is_file(os.path.join(folder, name)) for name in rows.images.names[:_SAMPLE]):
                yield folder
                return


def _of_split(split: str, truth: Annotations, test: list[str]) -> Training | None:
    """Find another split of the ground truth's data set, by the ways in which splits are kept."""
    if is_split(truth.metadata.split, split):
        return Training(f"the {split} split", dict(zip(test, test, strict=True)))
    for path in truth.metadata.paths:
        if extension_of(path) in _YAML and (training := _of_yaml(path, split)):
            return training._replace(is_another_set=truth.metadata.split is not None)
    if folder := _folder_beside(test, split):
        return Training(folder, image_files(folder))
    source = os.path.normpath(truth.origin.name)
    places: list[tuple[str, str | None]] = [(source, split)]
    if is_file(source) and not is_folder(split):
        named = files_of_split(files_in(os.path.dirname(source) or os.curdir), split)
        places += [(path, None) for path in named if extension_of(path) == extension_of(source)]
    for path, chosen in places:
        with suppress(InputError):  # it has no such split
            title = f"the {split} split of {path}" if chosen else path
            if any((training := _of_labels(_read(path, chosen), title, test)).files.values()):
                return training
    return None


def _folder_beside(test: list[str], split: str) -> str | None:
    """Return the folder that lies where the test pictures do, but for the name of the split."""
    folder, below = _common_folder(test), ""
    for _ in range(_SPLIT_DEPTH):
        folder, name = os.path.split(folder)
        if any(_is_named(name, held_out) for held_out in (*_HELD_OUT, _TRAIN)):
            for sibling in _named(folder, split):
                if is_folder(place := os.path.normpath(os.path.join(sibling, below))):
                    is_relative = not os.path.isabs(test[0])
                    return os.path.relpath(place) if is_relative else place
        below = os.path.join(name, below)
    return None


def _is_named(name: str, split: str) -> bool:
    return is_split(name, split) or is_split(name.rstrip("0123456789"), split)


def _named(folder: str, split: str) -> list[str]:
    """Return the subfolder that is named after a split, in a list, unless that is ambiguous."""
    names = [name for name in list_folder(folder).folders if _is_named(name, split)]
    names = [name for name in names if is_split(name, split)] or names
    return [os.path.join(folder, name) for name in names if len(names) == 1]


def _of_path(path: str, test: list[str]) -> Training:
    """Find the pictures of a folder or a data set. Of one with splits, those of train are meant."""
    if is_folder(path):
        for data_set in (os.path.join(path, name) for name in ("data.yaml", "dataset.yaml")):
            if is_file(data_set) and (training := _of_yaml(data_set, _TRAIN)):
                return training
        for home in filter(is_folder, (path, os.path.join(path, "images"))):
            has_splits = any(_named(home, name) for name in _HELD_OUT)
            if has_splits and (named := _named(home, _TRAIN)) and (files := image_files(named[0])):
                return Training(named[0], files)
        if (files := image_files(path)) or not any(list_folder(path)):
            return Training(path, files)
        if is_folder(pictures := sibling_folder(path, "labels", "images")) and pictures != path:
            return Training(pictures, image_files(pictures))
    elif extension_of(path) in _YAML:
        return _of_yaml(path, _TRAIN) or Training(f"the {_TRAIN} split of {path}", {})
    try:
        return _of_labels(_read(path, _TRAIN), f"the {_TRAIN} split of {path}", test)
    except InputError:  # it has no splits; any other error is raised again
        return _of_labels(_read(path, None), path, test)


def _of_yaml(path: str, split: str) -> Training | None:
    """List the pictures of a split of a YOLO data set, without reading its labels."""
    document = read_yaml(path)
    if not isinstance(document, dict) or not any(is_split(key, split) for key in document):
        return None
    _, paths, folders, _ = find_split(path, document, split)
    paths = paths or [one for at in filter(is_folder, folders) for one in image_files(at).values()]
    if not paths:
        return None
    root = _common_folder(paths)
    files = {os.path.relpath(one, root).replace(os.sep, "/"): one for one in paths}
    return Training(f"the {split} split of {path}", files)


def _read(path: str, split: str | None) -> Annotations:
    return read_alone(path, "bbox", False, ReadOptions(split=split), Log([], []))


def _of_labels(rows: Annotations, title: str, test: list[str]) -> Training:
    """Find the pictures of training labels: beside them, or else near the test set's."""
    paths = _paths_in(rows, _folders_of(rows))
    if not paths and (folder := _folder_beside(test, _TRAIN)):
        paths = _paths_in(rows, [folder])
    if not paths:
        paths = _paths_in(rows, [_common_folder(test)])
        # If each split numbers its own pictures, these are test pictures of the same names.
        if 2 * len(set(_places(paths.values())) & set(_places(test))) > len(paths):
            paths = {}
    names = zip(rows.images.ids, rows.images.names, strict=True)
    has_others = not set(_places(test)).issuperset(_places(paths.values()))
    return Training(title, {name: paths.get(key) for key, name in names}, has_others)
