"""A YOLO data set, given by its ``data.yaml``: the labels of its validation split."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from deteval._utils.files import extension_of
from deteval.data import Annotations, Id
from deteval.errors import InputError, short_repr, suggest
from deteval.formats.base import Source
from deteval.formats.folders import files_in, sibling_folder
from deteval.formats.options import SourceOptions
from deteval.formats.sidecars.class_names import read_yaml
from deteval.formats.sidecars.images import image_files, read_image_list


class Split(NamedTuple):
    lists: list[str]  # the files that list its images
    listed: list[str]
    image_folders: list[str]
    label_folders: list[str]


class Dataset(NamedTuple):
    path: str
    split: Split
    labels: Source  # the label files of the split
    has_poses: bool

    def complete(self, rows: Annotations) -> Annotations:
        """The rows of :attr:`labels`, with the data set's names, images and list of images."""
        _, listed, image_folders, label_folders = self.split
        images: list[Id] = list(listed)
        if not images:  # the split is its images, with or without labels
            for folder, labels in zip(image_folders, label_folders, strict=False):
                within = os.path.relpath(labels, self.labels.name).replace(os.sep, "/") + "/"
                names = image_files(folder) if os.path.isdir(folder) else ()
                images += [(within + name).removeprefix("./") for name in names]
            images += map(str, rows.images.ids) if images else ()
        folders = tuple(image_folders) or rows.metadata.image_folders
        return rows.with_metadata(
            names_file=self.path, image_folders=folders, image_list=tuple(images) or None
        )


def open_dataset(path: str, options: SourceOptions) -> Dataset:
    document = read_yaml(path)
    if options.is_detections or not isinstance(document, dict) or "names" not in document:
        raise InputError(
            f"{path} cannot be read as {options.title}: a YAML file must be a YOLO data set, with "
            "`names` and `val`, and be given first.",
            "not-detections",
        )
    split = val_split(path, document)
    folders = list(map(os.path.abspath, split.label_folders))
    paths = {path for folder in folders for path in files_in(folder, deep=True)}
    texts = sorted(path for path in paths if extension_of(path) == "txt")
    labels = Source(os.path.commonpath(folders), "txt", texts)
    return Dataset(path, split, labels, "kpt_shape" in document)


def val_split(path: str, document: dict[str, Any]) -> Split:
    base = os.path.dirname(path) or os.curdir
    given = document.get("val") or document.get("valid") or document.get("validation")
    splits = [name for name in (given if isinstance(given, list) else [given]) if name]
    roots = [os.path.join(base, root) for root in [document.get("path")] if isinstance(root, str)]
    places = [_locate(name, [*roots, base]) for name in splits if isinstance(name, str)]
    lists: list[str] = []
    listed: list[str] = []
    folders: list[str] = []
    for place in filter(None, places):
        if os.path.isfile(place):
            images = [os.path.join(os.path.dirname(place), name) for name in read_image_list(place)]
            lists.append(place)
            listed += images
            folders += sorted({os.path.dirname(os.path.normpath(name)) for name in images})
        else:
            folders.append(place)
    labels = [sibling_folder(folder, "images", "labels") for folder in folders]
    if not any(places):  # the data set has moved since the file was written
        labels = [_moved_labels(path, base, given)]
    elif not all(places):
        raise InputError(f"{path}: some of its val folders, {short_repr(given)}, are not there.")
    return Split(lists, listed, folders, labels)


def _locate(split: str, roots: list[str]) -> str | None:
    # Roboflow writes ../valid/images for a folder that lies beside the file.
    split = split.replace("\\", "/")
    for spelling in (split, split.removeprefix("../")):
        for root in roots:
            place = os.path.normpath(os.path.join(root, spelling))
            if os.path.exists(place) or os.path.isdir(sibling_folder(place, "images", "labels")):
                return place
    return None


def _moved_labels(path: str, base: str, given: object) -> str:
    for usual in ("labels/val", "val/labels", "valid/labels", "labels"):
        folder = os.path.join(base, usual)
        if os.path.isdir(folder) and any(extension_of(name) == "txt" for name in files_in(folder)):
            return folder
    raise InputError(
        f"{path}: its val split, {short_repr(given)}, is not there. Give the folder of labels as "
        "the ground truth, with " + suggest("{}.", gt_names=path),
        "no-label-files",
    )
