"""Collects boxes one at a time, for formats that are trees of objects, such as XML."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from deteval._utils.arrays import MISSING
from deteval._utils.files import read_bytes
from deteval.data import (
    Annotations,
    Attributes,
    Categorical,
    Id,
    Metadata,
    Origin,
    parse_ids,
    size_fields,
)
from deteval.data.attributes import by_column
from deteval.data.flags import parse_flag
from deteval.errors import Finding, InputError, pluralize, short_repr, suggest
from deteval.formats.base import Source
from deteval.formats.folders import STRAY
from deteval.formats.infer import is_normalised
from deteval.formats.options import SourceOptions
from deteval.formats.unread_fields import unread_rotation
from deteval.formats.unread_files import copied_files
from deteval.tabular.numbers import parse_number, parse_values

# The names that an object may give its score, its difficult flag and its crowd flag.
_FIELDS = (("score", "confidence"), ("difficult",), ("iscrowd", "is_crowd"))


class RowBuilder:
    """Set :attr:`file` and :attr:`number` before each object, so that errors can point at it."""

    def __init__(self, source: Source, options: SourceOptions) -> None:
        self.source, self.options = source, options
        self.images: dict[Id, dict[str, Any]] = {}
        self.file = 0  # an index into the source's paths
        self.number = 0  # of the object in its file, from 1
        self.n_outlines = 0  # the shapes that were replaced by their bounding box
        self._image_codes: dict[Id, int] = {}
        self._image_of_file: dict[int, Id] = {}
        self._class_codes: dict[str, int] = {}
        self._indices: list[tuple[int, int, int, int]] = []  # file, number, image, label
        self._values: list[tuple[float, ...]] = []  # box, score, difficult, crowd
        self._extras: list[Mapping[str, Any]] = []
        self._skipped: list[str] = []

    def location(self) -> str:
        return self.source.paths[self.file] + (f", object {self.number}" if self.number else "")

    def add_image(
        self, image: Id, file_name: Any = None, width: Any = None, height: Any = None
    ) -> None:
        if image in self.images:
            message = f"{self.source.paths[self.file]} lists the image {short_repr(image)} twice."
            raise InputError(message, "duplicate-image")
        size = (parse_number(str(given).strip().replace(",", ".")) for given in (width, height))
        has_name = isinstance(file_name, str) and file_name.strip()
        self._image_codes[image] = len(self.images)
        self._image_of_file[self.file] = image
        self.images[image] = ({"file_name": has_name} if has_name else {}) | size_fields(*size)

    def add(self, image: Id, label: Any, corners: Sequence[Any], extra: Mapping[str, Any]) -> None:
        """Add one object. `extra` holds its score and flags, and the rest become attributes."""
        name = "" if label is None else str(label).strip()
        if not name:
            raise InputError(f"{self.location()} has no class name.", "missing-field")
        code = self._class_codes.setdefault(name, len(self._class_codes))
        self._indices.append((self.file, self.number, self._image_codes[image], code))
        values = [self.parse(corner, "a coordinate") for corner in corners]
        score, difficult, crowd = (
            next((extra[key] for key in keys if extra.get(key) not in (None, "")), None)
            for keys in _FIELDS
        )
        values.append(self.parse(score, "the score") if self.options.is_detections else MISSING)
        values.append(parse_flag(difficult, lambda: f"{self.location()}: difficult"))
        values.append(parse_flag(crowd, lambda: f"{self.location()}: iscrowd"))
        self._values.append(tuple(values))
        self._extras.append(extra)

    def bounding_box(self, points: Sequence[Sequence[Any]]) -> list[float]:
        """The corners of the box around some points."""
        if not points or any(len(point) != 2 for point in points):
            found = short_repr(points)
            raise InputError(f"{self.location()}: expected x and y of each point, found {found}.")
        numbers = np.array([[self.parse(n, "a coordinate") for n in point] for point in points])
        return [*numbers.min(axis=0).tolist(), *numbers.max(axis=0).tolist()]

    def skip(self, shape: str, why: str = "has no box") -> None:
        self._skipped.append(f"{self.location()} is a {short_repr(shape)} shape, which {why}")

    def parse(self, given: Any, name: str) -> float:
        """One number. `name` says in an error what it was meant to be."""
        try:
            return float(given)
        except (TypeError, ValueError, OverflowError):
            text = "" if given is None else str(given).strip()
        value = parse_number(text, "," if "," in text and "." not in text else ".")
        if value is None:
            message = f"{self.location()}: {name} is {short_repr(given)}, which is not a number."
            raise InputError(message, "not-a-number")
        return value

    def build(self, title: str, listed: Sequence[str] | None = None) -> Annotations:
        """The rows. `listed` gives the classes, if the source lists them and all its images."""
        file, number, image, label = np.array(self._indices, np.int32).reshape(-1, 4).T
        values = np.array(self._values, np.float64).reshape(-1, 7)
        ids = parse_ids([*self._class_codes, *(listed or ())])
        if len(self.source.paths) > 1:
            title += f" in {pluralize(len(self.images), 'file')}"
        if self.n_outlines:
            title += f", with the boxes round {pluralize(self.n_outlines, 'outline')}"
        origin = Origin(self.source.name, "object", number, tuple(self.source.paths), file)
        findings = [*self._file_findings(), *unread_rotation(self._extras, origin.location)]
        if count := len(self._skipped):
            message = f"{self._skipped[0]}; {pluralize(count, 'such shape')} went unread."
            findings.append(Finding("unread-shapes", message, count))
        classes = {class_id: {"name": str(class_id)} for class_id in ids}
        return self.options.kind.build(
            origin,
            Categorical(list(self.images), image, self.images, complete=listed is not None),
            Categorical(ids, label, classes, complete=bool(listed)),
            values[:, :4],
            self.options.box_format or "xyxy",
            Metadata(title, tuple(findings)),
            normalised=is_normalised(values[:, :4], self.options),
            score=values[:, 4],
            difficult=values[:, 5] == 1,
            crowd=values[:, 6] == 1,
            attributes=Attributes(partial(_attributes, self._extras)),
        )

    def _file_findings(self) -> Iterator[Finding]:
        """Files of another kind, files without content, and copies."""
        paths, images = self.source.paths, self._image_of_file
        if len(paths) == 1:
            return
        others = [path for file, path in enumerate(paths) if file not in images]
        if others := [path for path in others if not STRAY.fullmatch(os.path.basename(path))]:
            message = (
                f"{others[0]} is not of the format of the other files, and went unread "
                f"({pluralize(len(others), 'such file')}). If it holds boxes, convert it."
            )
            yield Finding("unread-files", message, len(others))
        bare = (paths[file] for file, image in images.items() if not self.images[image])
        if empty := [path for path in bare if not read_bytes(path).strip()]:
            message = (
                f"{empty[0]} is empty, and was read as an image without objects "
                f"({pluralize(len(empty), 'such file')}). If it was cut off, write it again; if "
                "not, list the image with "
            )
            yield Finding("empty-files", message + suggest("{} instead.", "image_list"), len(empty))
        names = [self.images[image].get("file_name") for image in images.values()]
        paths, stems = [paths[file] for file in images], list(map(str, images.values()))
        yield from copied_files(paths, stems, lambda copy, original: names[copy] == names[original])


def around_turned_box(x: float, y: float, width: float, height: float, angle: float) -> list[float]:
    """The corners of the upright box round one that is turned about its centre, in radians."""
    with np.errstate(invalid="ignore"):  # validation reports such rows
        cos, sin = abs(np.cos(angle)), abs(np.sin(angle))
        a, b = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
        return [x - a, y - b, x + a, y + b]


def _attributes(extras: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    columns = by_column(extras, chain.from_iterable(_FIELDS))
    return {name: parse_values(values) for name, values in columns.items()}
