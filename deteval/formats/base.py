"""What a format provides, and the source that it is given to read."""

from __future__ import annotations

import codecs
import os
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from deteval._utils.files import open_binary, reporting_os_errors
from deteval.choices import Coordinates, ShapeKind
from deteval.data import Annotations, Conventions, GroundTruth
from deteval.errors import InputError, Log, pluralize, short_repr
from deteval.formats.options import SourceOptions

Loaded = TypeVar("Loaded")

_HEAD_BYTES = 1 << 12
_WINDOW_BYTES = 1 << 14
# What rows may have, and a format may be unable to hold.
FEATURES = (
    "image_labels", "sizes", "detection_sizes", "unused_classes",
    "crowd", "ignore", "area", "difficult", "shapes",
)  # fmt: skip


@dataclass(eq=False)
class Source:
    """One file, the label files of one folder, or data in memory."""

    name: str  # for messages: the path of the file or folder, or a phrase
    kind: str  # as in the registry
    paths: Sequence[str] = ()
    data: Any = None  # what the user gave
    log: Log = field(default_factory=lambda: Log([], []))  # on the files that were passed over
    _loaded: dict[object, Any] = field(default_factory=dict)

    @property
    def path(self) -> str:
        """The one file of a format that is not spread over several."""
        if len(self.paths) != 1:
            found = pluralize(len(self.paths), f"{self.kind} file")
            raise InputError(f"{self.name} holds {found}: {short_repr(self.paths)}. Give one.")
        return self.paths[0]

    @cached_property
    def head(self) -> bytes:
        """The start of the file. It is empty for several files, and for a pipe."""
        if len(self.paths) != 1:
            return b""
        with reporting_os_errors("read", self.path), open_binary(self.path) as file:
            return file.read(_HEAD_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()

    def windows(self, count: int) -> list[bytes]:
        """About `count` stretches from all over a single file: a look at a fixed cost."""
        if len(self.paths) != 1:
            return []
        with reporting_os_errors("read", self.path), open_binary(self.path) as file:
            size, windows = file.seek(0, os.SEEK_END), []
            for start in range(0, size, max(size // count, _WINDOW_BYTES)):
                file.seek(start)
                windows.append(file.read(_WINDOW_BYTES))
            return windows

    def load(self, parse: Callable[[Source], Loaded]) -> Loaded:
        """``parse(self)``, which runs once however many formats look at the source."""
        if parse not in self._loaded:
            self._loaded[parse] = parse(self)
        return self._loaded[parse]


class Writer(NamedTuple):
    # Takes the rows, the path, and the ground truth whose numbering detections are to follow.
    write: Callable[[Annotations, str, GroundTruth | None], None]
    holds: Container[str]  # what it keeps, of FEATURES
    extension: str | None = None  # None if it writes a folder
    coordinates: Coordinates | None = None  # None if it holds either


class Format(NamedTuple):
    """One file format: how to recognise it, read it and perhaps write it."""

    read: Callable[[Source, SourceOptions], Annotations]
    # Whether a source shows this format's marks. None if the format must be asked for by name.
    sniff: Callable[[Source, SourceOptions], bool] | None = None
    conventions: Conventions = Conventions()
    shapes: tuple[ShapeKind, ...] = ("boxes",)  # what it can be asked for
    aliases: str = ""  # its other names, in lower case and without punctuation
    also_means: tuple[str, ...] = ()  # other formats that people call by this one's name
    is_fallback: bool = False  # it gets the sources of its kind that no format recognises
    # Whether a source holds detections. Without this function, its scores decide.
    has_detections: Callable[[Source], bool] | None = None
    writer: Writer | None = None
