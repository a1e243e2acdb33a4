"""Collects boxes one at a time, for formats that are trees of objects, such as XML."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from deteval._utils.arrays import MISSING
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
from deteval.errors import Finding, InputError, pluralize, short_repr
from deteval.formats.base import Source
from deteval.formats.infer import is_normalised
from deteval.formats.options import SourceOptions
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

    def skip(self, shape: str) -> None:
        self._skipped.append(f"{self.location()} is a {short_repr(shape)} shape, which has no box")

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
        count = len(self._skipped)
        message = f"{''.join(self._skipped[:1])}; {pluralize(count, 'such shape')} went unread."
        return self.options.kind.build(
            Origin(self.source.name, "object", number, tuple(self.source.paths), file),
            Categorical(list(self.images), image, self.images, complete=listed is not None),
            Categorical(ids, label, {class_id: {} for class_id in ids}, complete=bool(listed)),
            values[:, :4],
            self.options.box_format or "xyxy",
            Metadata(title, (Finding("unread-shapes", message, count),) if count else ()),
            normalised=is_normalised(values[:, :4], self.options),
            score=values[:, 4],
            difficult=values[:, 5] == 1,
            crowd=values[:, 6] == 1,
            attributes=Attributes(partial(_attributes, self._extras)),
        )


def _attributes(extras: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    columns = by_column(extras, chain.from_iterable(_FIELDS))
    return {name: parse_values(values) for name, values in columns.items()}
