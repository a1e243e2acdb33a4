"""A YOLO data set, given by its ``data.yaml``: the labels of its validation split."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from deteval.errors import InputError, short_repr
from deteval.formats.folders import extension_of, files_in, sibling_folder
from deteval.formats.options import Side
from deteval.formats.reading import Reading
from deteval.formats.sidecars.class_names import read_yaml
from deteval.formats.sidecars.images import image_files, read_image_list
from deteval.formats.text import read_text_boxes


class Split(NamedTuple):
    lists: list[str]  # the files that list its images
    listed: list[str]
    image_folders: list[str]
    label_folders: list[str]


def read_dataset(path: str, side: Side) -> Reading:
    document = read_yaml(path)
    if side.scored or not isinstance(document, dict) or "names" not in document:
        raise InputError(
            f"{path} cannot be read as {'detections' if side.scored else 'ground truth'}: a YAML "
            "file must be a YOLO data set, with `names` and `val`, and be given first.",
            "not-detections",
        )
    _, listed, folders, labels = val_split(path, document)
    paths = {each for folder in labels for each in files_in(os.path.abspath(folder), deep=True)}
    common = os.path.commonpath([os.path.abspath(folder) for folder in labels])
    reading = read_text_boxes(
        common,
        sorted(each for each in paths if extension_of(each) == "txt"),
        side._replace(format=side.format or ("yolo-pose" if "kpt_shape" in document else "yolo")),
    )
    if not listed:  # the split is its images, with or without labels
        for folder, twin in zip(folders, labels, strict=False):
            within = os.path.relpath(twin, common).replace(os.sep, "/") + "/"
            names = image_files(folder) if os.path.isdir(folder) else ()
            listed += [(within + name).removeprefix("./") for name in names]
        listed += map(str, reading.rows.images.ids) if listed else ()
    return reading._replace(
        names=path,
        image_folders=tuple(folders) or reading.image_folders,
        image_list=tuple(listed) or None,
    )


def val_split(path: str, document: dict[str, Any]) -> Split:
    home = os.path.dirname(path) or os.curdir
    given = document.get("val") or document.get("valid") or document.get("validation")
    splits = [each for each in (given if isinstance(given, list) else [given]) if each]
    roots = [os.path.join(home, root) for root in [document.get("path")] if isinstance(root, str)]
    places = [_locate(each, [*roots, home]) for each in splits if isinstance(each, str)]
    lists: list[str] = []
    listed: list[str] = []
    folders: list[str] = []
    for place in filter(None, places):
        if os.path.isfile(place):
            own = [os.path.join(os.path.dirname(place), each) for each in read_image_list(place)]
            lists.append(place)
            listed += own
            folders += sorted({os.path.dirname(os.path.normpath(each)) for each in own})
        else:
            folders.append(place)
    labels = [sibling_folder(folder, "images", "labels") for folder in folders]
    if not any(places):  # the data set has moved since the file was written
        labels = [_moved_labels(path, home, given)]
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


def _moved_labels(path: str, home: str, given: object) -> str:
    for usual in ("labels/val", "val/labels", "valid/labels", "labels"):
        folder = os.path.join(home, usual)
        if os.path.isdir(folder) and any(extension_of(each) == "txt" for each in files_in(folder)):
            return folder
    raise InputError(
        f"{path}: its val split, {short_repr(given)}, is not there. Give the folder of labels as the "
        f"ground truth, with --gt-names {path}.",
        "no-label-files",
    )
