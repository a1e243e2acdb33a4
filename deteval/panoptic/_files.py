"""COCO's panoptic files: for each side, a JSON file and a folder of PNGs."""

from __future__ import annotations

import json
import marshal
import os
from collections.abc import Mapping
from typing import Any

from deteval._data.label_maps.images import read_segment_ids
from deteval._utils.decoding import read_text, reporting_json_errors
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
        text = read_text(self.name)
        with reporting_json_errors(self.name):
            document = json.loads(text, object_hook=_packed)
        self.sections = document if isinstance(document, dict) else {"annotations": document}
        listed = self.sections.get("annotations")
        self.entries: dict[str, Mapping[str, Any]] = {}
        for number, entry in enumerate(listed if isinstance(listed, list) else [listed], 1):
            if not (isinstance(entry, dict) and _is_annotation(entry)):
                raise InputError(
                    f"{self.name}, annotation {number}: {short_repr(entry)} needs image_id, "
                    "file_name and segments_info, as in COCO's panoptic files.",
                    "missing-field",
                )
            key = as_id(entry["image_id"])
            if self.entries.setdefault(str(key), entry) is not entry:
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
        name = entry["file_name"].replace("\\", "/")
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if name.startswith("/") or ".." in parts or ":" in name:  # never out of the folder
            parts = parts[-1:]
        path, listed = os.path.join(self._folder, *parts), marshal.loads(entry["segments_info"])
        segments = segments_of(listed, f"{self.name}, image {image}", categories)
        return Segmented(path, read_segment_ids(path), segments)


def _is_annotation(fields: Mapping[str, Any]) -> bool:
    return (
        "segments_info" in fields
        and isinstance(fields.get("file_name"), str)
        and as_id(fields.get("image_id")) is not None
    )


def _packed(fields: dict[str, Any]) -> dict[str, Any]:
    """Hold an annotation's segments as bytes, which take a fifth of the memory of the objects."""
    if "segments_info" in fields and _is_annotation(fields):
        fields["segments_info"] = marshal.dumps(fields["segments_info"])
    return fields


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
