"""Gathers boxes one at a time, for the formats that are trees: XML and LabelMe."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from deteval._utils.arrays import MISSING
from deteval.data.annotations import Origin
from deteval.data.ids import Id
from deteval.errors import InputError, pluralize, short_repr
from deteval.findings import Finding
from deteval.formats.infer import is_normalised
from deteval.formats.options import Side
from deteval.formats.reading import Categorical, Entries, Reading, build_rows, parse_ids
from deteval.tabular.numbers import parse_number, spelled_flags


class Collector:
    def __init__(self, name: str, paths: Sequence[str], side: Side) -> None:
        self.name, self.paths, self.side = name, tuple(paths), side
        self.images: dict[Id, dict[str, Any]] = {}
        self.file = self.number = 0  # the object that is being read
        self.outlines = 0
        self._labels: dict[str, int] = {}
        self._places: list[tuple[int, int, int, int]] = []  # file, number, image, label
        self._values: list[tuple[float, ...]] = []  # box, score, difficult, crowd
        self._positions: dict[Id, int] = {}
        self._skipped: list[str] = []

    def place(self) -> str:
        return self.paths[self.file] + (f", object {self.number}" if self.number else "")

    def add_image(
        self, image: Id, file_name: Any = None, width: Any = None, height: Any = None
    ) -> None:
        if image in self.images:
            raise InputError(
                f"{self.paths[self.file]} lists the image {short_repr(image)} twice.",
                "duplicate-image",
            )
        entry: dict[str, Any] = {}
        if isinstance(file_name, str) and file_name.strip():
            entry["file_name"] = file_name.strip()
        for key, given in (("width", width), ("height", height)):
            side = parse_number(str(given).strip().replace(",", "."))
            if side is not None and 0 < side < np.inf:
                entry[key] = int(side) if side.is_integer() else side
        self._positions[image] = len(self.images)
        self.images[image] = entry

    def add(
        self, image: Id, label: Any, corners: Sequence[Any], *,
        score: Any = None, difficult: Any = None, crowd: Any = None,
    ) -> None:  # fmt: skip
        name = "" if label is None else str(label).strip()
        if not name:
            raise InputError(f"{self.place()} has no class name.", "missing-field")
        code = self._labels.setdefault(name, len(self._labels))
        self._places.append((self.file, self.number, self._positions[image], code))
        numbers = [self.number_of(each, "a coordinate") for each in corners]
        numbers.append(self.number_of(score, "the score") if self.side.scored else MISSING)
        self._values.append(
            (*numbers, self._flag(difficult, "difficult"), self._flag(crowd, "iscrowd"))
        )

    def round_points(self, points: Sequence[Sequence[Any]]) -> list[float]:
        """The corners of the box round some points."""
        if not points or any(len(point) != 2 for point in points):
            raise InputError(
                f"{self.place()}: expected x and y of each point, found {short_repr(points)}."
            )
        numbers = np.array([[self.number_of(each, "a coordinate") for each in p] for p in points])
        return [*numbers.min(axis=0).tolist(), *numbers.max(axis=0).tolist()]

    def skip(self, shape: str) -> None:
        self._skipped.append(f"{self.place()} is a {short_repr(shape)} shape, which has no box")

    def number_of(self, given: Any, name: str) -> float:
        try:
            return float(given)
        except (TypeError, ValueError, OverflowError):
            text = "" if given is None else str(given).strip()
        value = parse_number(text, "," if "," in text and "." not in text else ".")
        if value is None:
            raise InputError(
                f"{self.place()}: {name} is {short_repr(given)}, which is not a number.",
                "not-a-number",
            )
        return value

    def _flag(self, given: Any, name: str) -> bool:
        if given is None or given == "0":
            return False
        word = str(given).strip()
        unset = word.lower() == "unspecified"
        return not unset and bool(spelled_flags([word], lambda _: f"{self.place()}: {name}")[0])

    def finish(self, format: str, title: str, listed: Sequence[str] | None = None) -> Reading:
        """`listed`: the classes, if the source lists them and all its images."""
        file, number, image, label = np.array(self._places, np.int32).reshape(-1, 4).T
        values = np.array(self._values, np.float64).reshape(-1, 7)
        ids = parse_ids([*self._labels, *(listed or ())])
        entries: Entries = {each: {} for each in ids}
        boxes = values[:, :4].copy()
        rows = build_rows(
            self.side, Origin(self.name, format, "object", number, self.paths, file),
            Categorical(list(self.images), image, self.images, complete=listed is not None),
            Categorical(ids, label, entries, complete=bool(listed)),
            boxes, self.side.box_format or "xyxy", normalised=is_normalised(boxes, self.side),
            score=values[:, 4], difficult=values[:, 5] == 1, crowd=values[:, 6] == 1,
        )  # fmt: skip
        how = title + (f" in {pluralize(len(self.images), 'file')}" if len(self.paths) > 1 else "")
        if self.outlines:
            how += f", with the boxes round {pluralize(self.outlines, 'outline')}"
        count = len(self._skipped)
        message = f"{''.join(self._skipped[:1])}; {pluralize(count, 'such shape')} went unread."
        return Reading(rows, how, (Finding("unread-shapes", message, count),) if count else ())
