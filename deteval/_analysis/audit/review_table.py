"""The table of verdicts that a reviewer downloads from the explorer.

web/review_table.js writes it. A spreadsheet rewrites names and numbers, so only three columns are
read: the verdict, and two of plain text that no spreadsheet takes for a number or a date:

    key       label:IMAGE:BOX:CLASS:KIND or detection:IMAGE:X_Y_WIDTH_HEIGHT:CLASS:KIND
    data_set  UNIT:IMAGE:BOX, of one label, which tells the set where only detections are marked

IMAGE and BOX are digests, CLASS is percent-encoded, and UNIT is "pixels" or "fractions".
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from hashlib import blake2b
from typing import Any
from urllib.parse import unquote

import numpy as np

from deteval._analysis.audit.suspects import KINDS
from deteval._data import GroundTruth, Id, Images
from deteval._data.ranking import group_rows
from deteval._data.regions import region_flags
from deteval._io.tables.csv import read_table
from deteval._io.tables.header import column_key
from deteval._io.tables.table import Table
from deteval._utils.arrays import FloatArray
from deteval._utils.errors import InputError, short_repr, suggest
from deteval._utils.files import PathLike

_COLUMNS = ("verdict", "key", "data_set")
_NUMBER = r"-?\d{1,12}(?:\.\d+)?"
_KEY = re.compile(
    rf"(?:label|detection):(?P<image>\w+):(?P<box>(?:{_NUMBER}_){{3}}{_NUMBER}|[0-9a-f]+)"
    rf":(?P<name>[^:]*):(?P<kind>{'|'.join(KINDS)}|label)"
)
_DATA_SET = re.compile(r"(?P<unit>pixels|fractions):(?P<image>\w*):(?P<box>\w*)")
# Labels are often exact decimals. An odd offset keeps them away from the edges of the rounding.
_STEPS, _OFFSET = 1e4, 0.2718


def image_key(image_id: Id) -> str:
    """Return a digest of an image's id, which may be a path that the page must not show."""
    return blake2b(str(image_id).encode(errors="replace"), digest_size=6).hexdigest()


def box_keys(boxes: FloatArray) -> list[str]:
    """Return a digest of each box, which a change of units and back leaves as it is."""
    with np.errstate(over="ignore"):
        rounded = np.floor(boxes * _STEPS + _OFFSET).astype("<f8")
    return [blake2b(box.tobytes(), digest_size=4).hexdigest() for box in rounded]


def data_set_key(truth: GroundTruth) -> str:
    """Return the unit of the boxes, and the key of the first label, if there is one."""
    rows = np.flatnonzero(~region_flags(truth))[:1]
    image = "".join(image_key(truth.images.ids[at]) for at in truth.image[rows])
    unit = "fractions" if truth.normalised else "pixels"
    return f"{unit}:{image}:{''.join(box_keys(truth.boxes[rows]))}"


def read_wrong_labels(path: PathLike, truth: GroundTruth, images: Images) -> list[dict[str, Any]]:
    """Return a record for each row whose verdict is "wrong label", in the table's order."""
    table, labels = read_table(path, _COLUMNS), _Labels(truth, images)
    if any(table.peek(column) is None for column in _COLUMNS):
        raise InputError(
            f"{table.name} is not a table of the explorer: it needs the columns verdict, key and "
            f"data_set, and has {short_repr(list(table.columns))}. "
            + suggest("Give {} the file that Download saves in a report.", "review"),
            "missing-column",
        )
    marked: dict[str, dict[str, Any]] = {}
    for row, (verdict, *cells) in enumerate(_rows(table)):
        place = table.location(row)
        if column_key(verdict) not in ("wronglabel", "wrongmodel", ""):
            raise InputError(
                f"{place}: the verdict is {short_repr(verdict)}. "
                "Write 'wrong label' or 'wrong model', or leave it empty."
            )
        if not verdict and not any(cells):
            continue
        key, data_set = _KEY.fullmatch(cells[0]), _DATA_SET.fullmatch(cells[1])
        if not key or not data_set:
            raise InputError(
                f"{place}: {short_repr(cells[bool(key)])} is not a {_COLUMNS[1 + bool(key)]} that "
                "the explorer wrote. Delete the row, or download the table again."
            )
        record = labels.record(key, data_set, place)
        if column_key(verdict) == "wronglabel":
            marked[cells[0]] = record
    return list(marked.values())


def _rows(table: Table) -> Iterator[Sequence[str]]:
    """Yield the cells that are read. A spreadsheet that expects semicolons makes one of a row."""
    for verdict, key, data_set in zip(*map(table.text, _COLUMNS), strict=True):
        cells = [] if key else verdict.split(",")
        yield [cells[0], *cells[-2:]] if len(cells) > 2 else [verdict, key, data_set]


class _Labels:
    """Finds the images and labels that a table's keys name."""

    def __init__(self, truth: GroundTruth, images: Images) -> None:
        self._truth, self._images = truth, images
        self._positions = {image_key(key): at for at, key in enumerate(images.ids)}
        self._rows, self._starts = group_rows(
            images.positions(truth.images.ids)[truth.image], len(images)
        )

    def record(self, key: re.Match[str], data_set: re.Match[str], place: str) -> dict[str, Any]:
        """Describe the marked label, or the marked detection, for which a label may be missing."""
        truth, name, unit = self._truth, unquote(key["name"]), data_set["unit"]
        is_label = "_" not in key["box"]
        known = key if is_label else data_set  # a label that must be there
        rows = self._find(known["image"], known["box"], unit)
        if known["box"] and not rows:
            raise InputError(
                f"{place}: this row is of other labels than those of {truth.origin.name}. "
                "Pass the ground truth that the report was made from, as it was then and with "
                "the same options for reading it.",
                "not-comparable",
            )
        if key["image"] not in self._positions:
            raise InputError(
                f"{place}: this detection is on an image that {truth.origin.name} does not list. "
                "Pass the detections too, or delete the row."
            )
        image, label_id = self._positions[key["image"]], None
        if is_label:  # two labels of different classes may have one box
            row = max(rows, key=lambda row: truth.classes.names[truth.label[row]] == name)
            box, name = truth.boxes[row], truth.classes.names[truth.label[row]]
            label_id = None if truth.ids is None else truth.ids[[row]].tolist()[0]
        else:
            box = np.array(key["box"].split("_"), float) / self._scale(image, unit)
        return {
            "kind": key["kind"],
            "image_id": self._images.ids[image],
            "file_name": self._images.file_names[image],
            "id": label_id,
            "bbox": box.tolist(),
            "class_id": self._class_ids.get(name),
            "class": name,
        }

    @cached_property
    def _class_ids(self) -> dict[str, Id]:
        return dict(zip(self._truth.classes.names, self._truth.classes.ids, strict=True))

    def _find(self, image: str, box: str, unit: str) -> list[int]:
        """Return the rows of the labels that have these digests."""
        if (at := self._positions.get(image)) is None:
            return []
        rows = self._rows[self._starts[at] : self._starts[at + 1]]
        keys = box_keys(self._truth.boxes[rows] * self._scale(at, unit))
        return [row for row, key in zip(rows.tolist(), keys, strict=True) if key == box]

    def _scale(self, image: int, unit: str) -> FloatArray:
        """Return the factors from the labels' unit to the table's, which may have had sizes."""
        if (unit == "fractions") == self._truth.normalised:
            return np.ones(4)
        if self._images.lack_size[image]:
            raise InputError(
                f"The table has its boxes in {unit}, but {self._truth.origin.name} does not, and "
                "the images' sizes are unknown. If the report was made from these labels, "
                + suggest("pass {} or {}.", "images", "image_sizes"),
                "unknown-image-size",
            )
        size = np.tile(self._images.sizes[image], 2)
        return size if self._truth.normalised else 1 / size
