"""What a format provides, and the source that it is given to read."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

from deteval._data import Annotations, Conventions, GroundTruth
from deteval._io.formats import FORMATS
from deteval._io.options import Role, SourceOptions
from deteval._utils.choices import Coordinates, IouType, ShapeKind
from deteval._utils.errors import InputError, Log, short_repr
from deteval._utils.files import open_binary, reporting_os_errors
from deteval._utils.text import pluralize

Loaded = TypeVar("Loaded")

_HEAD_BYTES = 1 << 12
WINDOW_BYTES = 1 << 14
_SAMPLES = 16
SCORE_WORDS = (b"score", b"conf", b"prob")  # one is part of every name that a score goes by
_FRACTION_AS_SCORE = rb'(?:score|conf|prob)\w{0,20}["\s]*[:>][\s"\[]*(?:0?\.0*[1-9]|[\d.]+e-)'
ALL_SHAPES: tuple[ShapeKind, ...] = ("boxes", "outlines", "keypoints")  # in a picture
EVERY_SHAPE: tuple[ShapeKind, ...] = (*ALL_SHAPES, "boxes3d")
# What rows may have, and a format may be unable to hold.
FEATURES = (
    "image_labels", "sizes", "detection_sizes", "unused_classes",
    "crowd", "ignore", "area", "difficult", "outlines", "keypoints", "oriented_polygons",
    "boxes3d", "several_shapes", "boxes_beside_outlines", "coco_fields",
    "attributes", "detection_attributes", "image_fields", "class_fields", "sections", "frames",
    "class_ids",
)  # fmt: skip


@dataclass(eq=False)
class Source:
    """One file, the label files of one folder, or data in memory."""

    name: str  # for messages: the path of the file or folder, or a phrase
    kind: str  # as in the registry
    paths: Sequence[str] = ()
    data: Any = None  # what the user gave
    log: Log = field(default_factory=lambda: Log([], []))  # on the files that were passed over
    split: str | None = None  # if its files were chosen as those of a split
    _loaded: dict[object, Any] = field(default_factory=dict)

    @property
    def path(self) -> str:
        """The one file of a format that is not spread over several."""
        if len(self.paths) != 1:
            listed = pluralize(len(self.paths), f"{self.kind} file")
            raise InputError(f"{self.name} holds {listed}: {short_repr(self.paths)}. Give one.")
        return self.paths[0]

    @cached_property
    def head(self) -> bytes:
        """The start of the file. It is empty for several files, and for a pipe."""
        if len(self.paths) != 1:
            return b""
        with reporting_os_errors("read", self.path), open_binary(self.path) as file:
            return file.read(_HEAD_BYTES).lstrip()

    def windows(self, count: int) -> list[bytes]:
        """Read about `count` stretches from all over a single file, at a fixed cost."""
        if len(self.paths) != 1:
            return []
        with reporting_os_errors("read", self.path), open_binary(self.path) as file:
            first, size, windows = file.tell(), file.seek(0, os.SEEK_END), []
            for start in range(first, size, max(size // count, WINDOW_BYTES)):
                file.seek(start)
                windows.append(file.read(WINDOW_BYTES))
            return windows

    @cached_property
    def sample(self) -> bytes:
        """Stretches from all over a single file, or the starts of some files that hold numbers."""
        if len(self.paths) == 1:
            return b"\n".join(self.windows(_SAMPLES))
        step, starts = len(self.paths) // _SAMPLES + 1, list[bytes]()
        for first in range(step):  # most files may be of images without objects
            for path in self.paths[first::step]:
                with reporting_os_errors("read", path), open_binary(path) as file:
                    starts.append(file.read(WINDOW_BYTES))
            if any(re.search(rb"\d", start) for start in starts[-_SAMPLES:]):
                break
        return b"\n".join(starts)

    @cached_property
    def keys(self) -> frozenset[str]:
        """The keys that JSON has in the sample, at any depth and in lower case."""
        return frozenset(map(str.lower, json_keys(self.sample)))

    def has_keys(self, *groups: str) -> bool:
        """Whether the sample has one key or more of each group, which lists them with blanks."""
        return not any(self.keys.isdisjoint(group.lower().split()) for group in groups)

    def mentions_scores(self) -> bool:
        """Tell from a sample, at a fixed cost, whether the source may have a model's scores."""
        is_tree = self.kind in ("json", "xml")
        text = self.sample if is_tree else self.head
        if self.kind == "parquet":  # the columns are named at the end of the file
            with open_binary(self.paths[0]) as file:
                file.seek(max(file.seek(0, os.SEEK_END) - WINDOW_BYTES, 0))
                text = file.read()
        text = text.lower()
        if not any(word in text for word in SCORE_WORDS):
            return False
        return not is_tree or re.search(_FRACTION_AS_SCORE, text) is not None

    def load(self, parse: Callable[[Source], Loaded]) -> Loaded:
        """Return ``parse(self)``, which runs once however many formats look at the source."""
        if parse not in self._loaded:
            self._loaded[parse] = parse(self)
        return self._loaded[parse]


def json_keys(text: bytes) -> list[str]:
    """The distinct keys in a stretch of JSON, in order."""
    listed = dict.fromkeys(re.findall(rb'"([^"\\]{1,60})"\s*:', text))
    return [key.decode("utf-8", "replace") for key in listed]


class Writer(NamedTuple):
    # Takes the rows, the path, and the ground truth whose numbering detections are to follow.
    write: Callable[[Annotations, str, GroundTruth | None], None]
    holds: Container[str]  # what it keeps, of FEATURES
    extension: str | None = None  # None if it writes a folder
    coordinates: Coordinates | None = None  # None if it holds either
    # The shapes that are written unless others are asked for. None stands for all that it holds.
    iou_type: IouType | None = None


class Format(NamedTuple):
    """One file format: how to recognise it, read it and perhaps write it."""

    read: Callable[[Source, SourceOptions], Annotations]
    # Whether a source shows this format's marks. None if the format must be asked for by name.
    sniff: Callable[[Source, SourceOptions], bool] | None = None
    conventions: Conventions | None = Conventions()  # None if the rows bring their own
    shapes: tuple[ShapeKind, ...] = ("boxes",)  # what it can be asked for
    also_means: tuple[str, ...] = ()  # other formats that people call by this one's name
    is_fallback: bool = False  # it gets the sources of its kind that no format recognises
    # Its keys, or the fields of a line, by which an error names the format that is nearest.
    fields: str = ""
    # Whether a source holds detections. Without this function or its answer, the scores decide.
    has_detections: Callable[[Source], bool | None] | None = None
    # For "gt" or "dt": a pattern for the paths of its files in a tree of folders of its own.
    paths_below: Mapping[str, str] = {}
    writer: Writer | None = None
    # For the manual's table: what it is, and the side that it is for, unless it can be either.
    summary: str = ""
    only_role: Role | None = None


def get_format(name: str) -> Format:
    """Import a format of the registry."""
    module, _, variable = FORMATS[name][0].partition(":")
    return getattr(import_module(f"deteval._io.formats.{module}"), variable)
