"""Collects objects one at a time, from a tree of XML or JSON. `rows.py` makes columns of them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from deteval._data import Id, size_fields
from deteval._io.format import Source
from deteval._io.options import SourceOptions
from deteval._io.parsers.labelling_tools.poses import LoosePoints, Point
from deteval._io.parsers.labelling_tools.shapes import Shape, Size
from deteval._io.tables.numbers import parse_number
from deteval._utils import parallel
from deteval._utils.arrays import FloatArray
from deteval._utils.errors import InputError, Log, short_repr

UNNAMED = "(no class)"  # a label that is allowed if all objects have it
_IMAGES_PER_STEP = 1 << 10


class DrawnObjects:
    """Set `file` and `number` before each object, so that errors can point at it."""

    def __init__(self, source: Source, options: SourceOptions, n_images: int = 0) -> None:
        """`n_images` is for showing progress, where one file holds them all."""
        self.source, self.options, self.log = source, options, Log([], [])
        self.file = 0  # an index into the source's paths
        self.number = 0  # of the object in its file or image, from 1
        self.image = -1  # the index of the image that objects are added to
        self.images: dict[Id, int] = {}
        self.entries: list[dict[str, Any]] = []  # of each image
        # For each object:
        self.labels: list[Any] = []
        self.corners: list[Any] = []  # four
        self.places: list[int] = []  # two: its image and its number
        self.fields: list[Mapping[str, Any]] = []
        self.shapes: dict[int, Shape] = {}  # by row, for those that are more than a box
        self.groups: dict[tuple[int, Hashable], dict[Any, int]] = {}  # rows, by their label
        self.loose_points: list[LoosePoints] = []
        self.regions: list[tuple[int, int, Shape]] = []  # each one's image, number and outline
        self.skeleton: Sequence[str] = ()  # the keypoints' names, if the source lists them
        self.files: list[int] = []  # of each image
        self.n_skipped, self.first_skipped = 0, ""
        self.n_images = n_images or len(source.paths)

    def location(self) -> str:
        place = self.source.paths[self.file] + (f", object {self.number}" if self.number else "")
        is_named = self.number and max(len(self.images), self.n_images) > len(self.source.paths)
        return f"{place} (image {short_repr(list(self.images)[self.image])})" if is_named else place

    @contextmanager
    def reporting_errors(self, title: str) -> Iterator[None]:
        """Word any surprise in the tree as one error, at the place where it was met."""
        try:
            yield
        except InputError:
            raise
        except KeyError as error:
            message = f"{self.location()} has no field {short_repr(error.args[0])}, as {title} has."
            raise InputError(f"{message} Export it again.", "missing-field") from error
        except (AttributeError, IndexError, TypeError, ValueError, OverflowError) as error:
            message = f"{self.location()} is not as {title} has it: {str(error)[:200]}."
            raise InputError(f"{message} Export it again.", "malformed-row") from error

    def add_image(
        self, image: Id, file_name: Any = None, width: Any = None, height: Any = None
    ) -> dict[str, Any]:
        """Start on an image. Further fields can be put into the entry that is returned."""
        if image in self.images:
            message = f"{self.source.paths[self.file]} lists the image {short_repr(image)} twice."
            raise InputError(message, "duplicate-image")
        entry: dict[str, Any] = {}
        if isinstance(file_name, str) and file_name.strip():
            entry["file_name"] = file_name.strip()
        if width is not None or height is not None:
            entry |= size_fields(*(_as_number(n) if type(n) is str else n for n in (width, height)))
        self.image = self.images[image] = len(self.images)
        self.entries.append(entry)
        self.files.append(self.file)
        if len(self.images) % _IMAGES_PER_STEP == 0 and len(self.images) <= self.n_images:
            parallel.report("Reading objects", len(self.images), self.n_images)
        return entry

    def mask_size(self) -> Size | None:
        """The image's size if its masks are to be scored, and otherwise None."""
        if self.options.shapes != "outlines":
            return None
        if not (entry := self.entries[self.image]).keys() >= {"width", "height"}:
            message = f"{self.location()} is a mask, but its image has no width and height."
            raise InputError(f"{message} Export it again.", "unknown-image-size")
        return round(entry["width"]), round(entry["height"])

    def add(self, label: Any, corners: Sequence[Any], fields: Mapping[str, Any]) -> None:
        """Add a box. `fields` holds its score and flags, and the rest become attributes."""
        self.labels.append(label)
        self.corners += corners
        self.places += self.image, self.number
        self.fields.append(fields)

    def add_shape(
        self, label: Any, shape: Shape, fields: Mapping[str, Any], group: Hashable | None = None
    ) -> None:
        """Add an object or, if one of its label is in its `group` already, a part of that."""
        row = len(self.labels)
        if group is not None:
            row = self.groups.setdefault((self.image, group), {}).setdefault(label, row)
        if row == len(self.labels):
            self.add(label, shape.corners, fields)
        else:
            shape = self.shapes.get(row, Shape(self.corners[4 * row : 4 * row + 4])).joined(shape)
            self.corners[4 * row : 4 * row + 4] = shape.corners
        if shape.rings or shape.masks:
            self.shapes[row] = shape if self.options.shapes == "outlines" else Shape(shape.corners)

    def add_points(
        self,
        kind: str,
        points: Sequence[Point],
        group: Hashable | None = None,
        label: str | None = None,
        fields: Mapping[str, Any] | None = None,
    ) -> None:
        """Add keypoints to the box of their `group`, or else to the box that they lie in.

        With a `label`, they are an object of that class if there is no such box.
        """
        if self.options.shapes != "keypoints":
            self.skip(kind)
        elif points:
            loose = LoosePoints(self.image, self.number, points, group, label, fields or {})
            self.loose_points.append(loose)

    def add_region(self, shape: Shape) -> None:
        """Add an ignore region. Detections have none, so among them it is passed over."""
        if not self.options.is_detections:
            self.regions.append((self.image, self.number, shape))

    def append_regions(self) -> None:
        """Make the regions the last objects, once no point can be given to them any more."""
        label = self.labels[0] if self.labels else UNNAMED
        for image, number, shape in self.regions:
            self.go_to(image, number)
            self.add_shape(label, shape, {})

    def go_to(self, image: int, number: int) -> None:
        self.image, self.number, self.file = image, number, self.files[image]

    def skip(self, shape: object) -> None:
        if not self.n_skipped:
            self.first_skipped = f"{self.location()} is a {short_repr(shape)} shape"
        self.n_skipped += 1

    def parse(self, given: Any, name: str) -> float:
        """One number. `name` says in an error what it was meant to be."""
        try:
            return float(given)
        except (TypeError, ValueError, OverflowError):
            value = _as_number("" if given is None else str(given))
        if value is None:
            message = f"{self.location()}: {name} is {short_repr(given)}, which is not a number."
            raise InputError(message, "not-a-number")
        return value

    def boxes(self) -> FloatArray:
        """The corners of all objects so far."""
        return self.numbers(self.corners, "a coordinate", 4).reshape(-1, 4)

    def numbers(self, values: Sequence[Any], name: str, per_row: int = 1) -> FloatArray:
        """Values of all objects as numbers."""
        with suppress(TypeError, ValueError, OverflowError):
            return np.fromiter(map(float, values), np.float64, len(values))
        numbers = np.empty(len(values))
        for index, value in enumerate(values):
            row = index // per_row
            self.go_to(*self.places[2 * row : 2 * row + 2])
            numbers[index] = self.parse(value, name)
        return numbers


def _as_number(text: str) -> float | None:
    return parse_number(text.strip(), "," if "," in text and "." not in text else ".")
