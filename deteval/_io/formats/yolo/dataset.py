"""Finds the labels of one split of a YOLO data set, usually val, from its ``data.yaml``."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import Any, NamedTuple

from deteval._data import Annotations, Id
from deteval._data.names import image_path
from deteval._io.files.folders import files_in, sibling_folder
from deteval._io.files.splits import DEFAULT_SPLIT, is_split
from deteval._io.files.unread_files import report_unread_files
from deteval._io.format import Source
from deteval._io.formats.yolo.poses import PoseSettings, pose_settings
from deteval._io.options import SourceOptions
from deteval._io.sidecars.class_names import read_yaml
from deteval._io.sidecars.images import image_files, read_image_list, require_images
from deteval._utils.decoding import parse_json, read_text
from deteval._utils.errors import Hint, InputError, Message, short_repr, suggest
from deteval._utils.files import extension_of, is_file, is_folder
from deteval._utils.text import pluralize


class Split(NamedTuple):
    lists: list[str]  # the files that list its images
    listed: list[str]
    image_folders: list[str]
    label_folders: list[str]


class Dataset(NamedTuple):
    path: str
    split: Split
    labels: Source  # the label files of the split
    poses: PoseSettings
    split_name: str

    def complete(self, rows: Annotations) -> Annotations:
        """Add the data set's names, image folders and list of images to the rows of `labels`."""
        _, listed, image_folders, label_folders = self.split
        if listed:
            labels_of = {
                folder: sibling_folder(folder, "images", "labels") for folder in image_folders
            }
            places = [(labels_of[folder], name) for folder, name in map(os.path.split, listed)]
        else:  # the split is its images, with or without labels
            pairs = zip(image_folders, label_folders, strict=False)
            places = [(to, name) for at, to in pairs if is_folder(at) for name in image_files(at)]
        # Images are named by their place below the labels' folder, as their label files are.
        within = {to: os.path.relpath(to, self.labels.name) for to in {to for to, _ in places}}
        images: list[Id] = [
            f"{within[to]}/{name}".replace(os.sep, "/").removeprefix("./") for to, name in places
        ]
        if images and not listed:
            images += self._labels_to_keep(rows, images)
        folders = tuple(image_folders) or rows.metadata.image_folders
        if len(folders) > 1:
            folders = (os.path.commonpath(list(map(os.path.abspath, folders))), *folders)
        return rows.with_log(self.labels.log).with_metadata(
            names_file=self.path,
            image_folders=folders,
            image_list=tuple(images) or None,
            list_title=f"the {self.split_name} split of {self.path}",
            split=self.split_name,
        )

    def _labels_to_keep(self, rows: Annotations, images: list[Id]) -> list[Id]:
        """Keep the labels that have no image if most have none, since images are often omitted."""
        paired = {image_path(image_path(str(name))) for name in images}
        lone = [key for key in rows.images.ids if image_path(str(key)) not in paired]
        if 2 * len(lone) >= len(rows.images):
            return lone
        if lone:
            message = (
                f"{self.path}: the labels of {short_repr(lone)} have no image, and were left out "
                f"as Ultralytics leaves them out ({pluralize(len(lone), 'such file')}). Restore "
                "the images, or remove the labels."
            )
            self.labels.log.warn("unread-files", message, len(lone), tolerated=True)
        return []


def open_dataset(path: str, options: SourceOptions) -> Dataset:
    document = read_yaml(path)
    if options.is_detections or not isinstance(document, dict) or not {"names", "nc"} & {*document}:
        raise InputError(
            f"{path} cannot be read as {options.title}: a YAML file must be a YOLO data set, with "
            "`names` and `val`, and be given first.",
            "not-detections",
        )
    name = options.split or DEFAULT_SPLIT
    split = find_split(path, document, name)
    folders = list(map(os.path.abspath, split.label_folders))
    paths = {path for folder in folders for path in files_in(folder, deep=True)}
    texts = sorted(path for path in paths if extension_of(path) == "txt")
    labels = Source(os.path.commonpath(folders), "txt", texts)
    for folder in folders:
        report_unread_files(folder, texts, labels.log)
    return Dataset(path, split, labels, pose_settings(path, document), name)


def find_split(path: str, document: dict[str, Any], split: str) -> Split:
    base = os.path.dirname(path) or os.curdir
    entry = next((value for key, value in document.items() if is_split(key, split) and value), None)
    if entry is None and not is_split(split, DEFAULT_SPLIT):
        problem = f" was not found in {path}, whose keys are {short_repr(list(document))}."
        raise InputError(Message(Hint("split", split), problem), "unknown-split")
    root = document.get("path")
    homes = _homes(base) if root and isinstance(root, str) else ()
    roots = [*(os.path.join(home, str(root)) for home in homes), base]
    places = _places(entry, roots)
    if not any(places) and not homes:
        roots += _projects(base)
        places = _places(entry, roots)
    lists: list[str] = []
    listed: list[str] = []
    folders: list[str] = []
    for place in filter(None, places):
        if is_file(place):
            images = _listed_images(place, roots)
            lists.append(place)
            listed += images
            folders += sorted({os.path.dirname(name) for name in images})
        else:
            folders.append(place)
    labels = [sibling_folder(folder, "images", "labels") for folder in folders]
    if not any(places):  # the data set has moved since the file was written
        others = [key for key in ("test", "train") if any(_places(document.get(key), roots))]
        labels = [_moved_labels(path, base, entry, split, others)]
    elif not all(places):
        raise InputError(
            f"{path}: some of its {split} folders, {short_repr(entry)}, are not there."
        )
    return Split(lists, listed, folders, labels)


def _places(entry: object, roots: list[str]) -> list[str | None]:
    """Locate the folders or lists of one split. None stands for one that is not there."""
    names = entry if isinstance(entry, list) else [entry]
    return [_locate(name, roots) for name in names if name and isinstance(name, str)]


def _projects(base: str) -> list[str]:
    """List the folders above the file that may be the project's, where YOLOv5's paths start."""
    is_below = not os.path.relpath(base).startswith(os.pardir)
    return [*([os.curdir] if is_below else []), os.path.join(base, os.pardir)]


def _homes(base: str) -> list[str]:
    """List where a relative `path` may start: the file's folder, then Ultralytics' folders."""
    homes = [base, os.curdir]
    config = os.environ.get("YOLO_CONFIG_DIR") or os.path.expanduser("~/.config")
    for settings in (os.path.join(config, name, "settings.json") for name in ("Ultralytics", "")):
        with suppress(InputError, LookupError, TypeError):
            homes.append(str(parse_json(read_text(settings), settings)["datasets_dir"]))
    return [*homes, "datasets", os.path.join(os.pardir, "datasets")]


def _listed_images(path: str, roots: list[str]) -> list[str]:
    """Read a list of images, whose paths start at its folder, the current one or a root."""
    names = [name.replace("\\", "/") for name in read_image_list(path)]
    require_images(names, path)
    homes: dict[str, str] = {}
    for folder in set(map(os.path.dirname, names)):
        place = _locate(folder, [os.path.dirname(path), os.curdir, *roots])
        homes[folder] = place or os.path.normpath(os.path.join(os.path.dirname(path), folder))
    return [os.path.join(homes[folder], name) for folder, name in map(os.path.split, names)]


def _locate(split: str, roots: list[str]) -> str | None:
    # Roboflow writes ../valid/images for a folder that lies beside the file.
    split = split.replace("\\", "/")
    spellings = [split, split.removeprefix("../")]
    if re.match(r"/|\w:/", split):  # the path of another machine may end as one here does
        parts = split.strip("/").split("/")
        spellings += ["/".join(parts[start:]) for start in range(1, len(parts) - 1)]
    for spelling in spellings:
        for root in roots:
            place = os.path.normpath(os.path.join(root, spelling))
            if is_file(place) or any(
                map(is_folder, (place, sibling_folder(place, "images", "labels")))
            ):
                return place
    return None


def _moved_labels(path: str, base: str, entry: object, split: str, others: list[str]) -> str:
    """Find a split's labels in a usual place. `others` are the splits that are there."""
    is_another_split = re.search(
        r"(?i)\b(test|train)\w*(/images)?/?$", str(entry).replace("\\", "/")
    )
    places = [f"labels/{split}", f"{split}/labels"]
    if is_split(split, DEFAULT_SPLIT):
        places = [] if is_another_split else ["labels/val", "val/labels", "valid/labels", "labels"]
    for usual in places:
        folder = os.path.join(base, usual)
        if is_folder(folder) and any(extension_of(name) == "txt" for name in files_in(folder)):
            return folder
    problem = f"{path} names no {split} split. "
    if entry:
        problem = f"{path}: its {split} split, {short_repr(entry)}, is not there. "
    advice = suggest("Give the folder of labels as the ground truth, with {}.", gt_names=path)
    if others:
        advice = suggest(f"For its {others[0]} split, which is there, pass {{}}.", split=others[0])
    raise InputError(problem + advice, "no-label-files")
