"""COCO's panoptic files: for each side, a JSON file and a folder of PNGs."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from deteval._data.label_maps.images import read_segment_ids
from deteval._utils.decoding import parse_json, read_text
from deteval._utils.errors import InputError, Log, short_repr, suggest
from deteval._utils.files import PathLike, is_folder, without_gz
from deteval._utils.ids import Id, as_id
from deteval._utils.text import pluralize
from deteval.panoptic._segments import Category, Segmented, segments_of


class PanopticFile:
    """A panoptic JSON file and its folder of PNG files, which is by default beside it.

    `option` is the keyword that gives the folder, for messages.
    """

    def __init__(self, path: PathLike, folder: PathLike | None, option: str) -> None:
        self.name = os.fspath(path)
        document = parse_json(read_text(self.name), self.name)
        self.sections = document if isinstance(document, dict) else {"annotations": document}
        listed = self.sections.get("annotations")
        self.entries: dict[str, Mapping[str, Any]] = {}
        for number, entry in enumerate(listed if isinstance(listed, list) else [listed], 1):
            fields = entry if isinstance(entry, dict) else {}
            key = as_id(fields.get("image_id"))
            if (
                key is None
                or not isinstance(fields.get("file_name"), str)
                or "segments_info" not in fields
            ):
                raise InputError(
                    f"{self.name}, annotation {number}: {short_repr(entry)} needs image_id, "
                    "file_name and segments_info, as in COCO's panoptic files.",
                    "missing-field",
                )
            if self.entries.setdefault(str(key), fields) is not fields:
                message = f"{self.name} lists the image {short_repr(key)} twice."
                raise InputError(message, "duplicate-image")
        self._folder = os.fspath(folder or os.path.splitext(without_gz(self.name))[0])
        if not is_folder(self._folder):
            raise InputError(
                f"{self._folder}, which should hold the PNG files of {self.name}, is no folder. "
                + suggest("Give it with {}.", option),
                "file",
            )

    def read(self, image: str, categories: Mapping[Id, Category]) -> Segmented:
        entry = self.entries[image]
        name = PurePosixPath(entry["file_name"].replace("\\", "/"))
        if name.is_absolute() or ".." in name.parts or ":" in str(name):  # never out of the folder
            name = PurePosixPath(name.name)
        path = os.path.join(self._folder, *name.parts)
        segments = segments_of(entry["segments_info"], f"{self.name}, image {image}", categories)
        return Segmented(path, read_segment_ids(path), segments)


def shared_images(truth: PanopticFile, predictions: PanopticFile, log: Log) -> list[str]:
    if not truth.entries:
        raise InputError(f"{truth.name} has no annotations.", "no-annotations")
    if absent := [key for key in truth.entries if key not in predictions.entries]:
        raise InputError(
            f"{predictions.name} has no entry for {len(absent):,} of the "
            f"{pluralize(len(truth.entries), 'image')} of {truth.name}, such as {absent[0]}. Give "
            "every image one, even if it has no segments.",
            "missing-partner",
        )
    if unknown := [key for key in predictions.entries if key not in truth.entries]:
        message = (
            f"{predictions.name}: the image {unknown[0]} has no ground truth, and was not scored "
            f"({pluralize(len(unknown), 'such image')})."
        )
        log.warn("unknown-image", message, len(unknown))
    return list(truth.entries)
