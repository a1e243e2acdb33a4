"""What a reader returns, and how it builds the columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar
from unicodedata import normalize

import numpy as np

from deteval._utils.arrays import MISSING, BoolArray, FloatArray, IndexArray, is_missing
from deteval.data.annotations import Annotations, Detections, GroundTruth, Origin
from deteval.data.ids import Id
from deteval.data.tables import Classes, Images, Table
from deteval.findings import Finding
from deteval.formats.options import Side
from deteval.shapes.boxes import box_areas, convert_boxes

Entries = Mapping[Id, Mapping[str, Any]]
Name = TypeVar("Name", bound=Id)


class Reading(NamedTuple):
    """One side, as its own files give it."""

    rows: Annotations
    how: str  # the format and the layout, in words; empty for data in memory
    findings: tuple[Finding, ...] = ()
    # What the source points to, for use where no option says otherwise.
    names: str | None = None
    image_folders: tuple[str, ...] = ()
    image_list: tuple[str, ...] | None = None


class Log(NamedTuple):
    notes: list[str]
    findings: list[Finding]


class Categorical(NamedTuple):
    """Each row's image or class."""

    ids: Sequence[Id]  # may repeat
    codes: IndexArray  # each row's index into `ids`
    entries: Entries | None = None  # what is known about each, and those that no row uses
    complete: bool = False  # the entries are the source's own list: there are no others


def build_rows(
    side: Side,
    origin: Origin,
    images: Categorical,
    classes: Categorical,
    boxes: FloatArray,
    box_format: str,
    *,
    normalised: bool = False,
    score: FloatArray | None = None,
    area: FloatArray | None = None,
    **flags: BoolArray | None,
) -> Annotations:
    """Ground truth or detections. `flags` are `crowd`, `difficult` and `ignore`."""
    image_table, image = _table(Images, images)
    class_table, label = _table(Classes, classes)
    xywh = boxes if box_format == "xywh" else _as_xywh(boxes, box_format)
    shared: dict[str, Any] = {
        "images": image_table, "classes": class_table, "image": image,
        "label": label, "boxes": xywh, "normalised": normalised,
        "origin": replace(origin, box_format=box_format),
    }  # fmt: skip
    if side.scored:
        return Detections(**shared, score=np.full(len(xywh), MISSING) if score is None else score)
    for name in ("crowd", "difficult", "ignore"):
        shared[name] = np.zeros(len(xywh), bool) if flags.get(name) is None else flags[name]
    own = box_areas(xywh)
    return GroundTruth(
        **shared, area=own if area is None else np.where(is_missing(area), own, area)
    )


def how_joined(truth: GroundTruth, images_by: str = "id", classes_by: str = "id") -> str:
    """A note on the join. An id that is text is a name to the reader."""
    images_by, classes_by = (
        "name" if by == "id" and table.ids and not str(table.ids[0]).isdigit() else by
        for by, table in ((images_by, truth.images), (classes_by, truth.classes))
    )
    return f"Images were joined by {images_by}, and classes by {classes_by}."


def parse_ids(words: Sequence[str], *, padded: bool = False) -> list[Id]:
    """Whole numbers if every word is one (7 or 7.0, and 007 if `padded`), else the words."""
    with suppress(ValueError):  # the usual case, without a step for each word
        if list(map(str, numbers := list[Id](map(int, words)))) == list(words):
            return numbers
    numbers = []
    for word in words:
        whole, _, decimals = word.replace(",", ".").partition(".")
        digits = whole.removeprefix("-")
        plain = digits.isascii() and digits.isdigit() and len(digits) < 19
        if not plain or decimals.removesuffix("e+00").strip("0"):
            return list(words)
        if len(digits) > 1 and digits[0] == "0" and not padded:
            return list(words)
        numbers.append(int(whole))
    return numbers


def in_one_spelling(names: Sequence[Name]) -> Sequence[Name]:
    """An accent may be part of its letter or follow it. Of two such spellings, keep the first."""
    accented = [each for each in names if isinstance(each, str) and not each.isascii()]
    if not accented:
        return names
    first: dict[str, Name] = {}
    kept = {each: first.setdefault(normalize("NFC", each), each) for each in accented}
    return [kept[each] if isinstance(each, str) and each in kept else each for each in names]


def _as_xywh(boxes: FloatArray, box_format: str) -> FloatArray:
    xywh = convert_boxes(boxes, box_format, "xywh")
    if np.isnan(xywh).any():  # arithmetic need not keep the mark of a missing value
        xywh[is_missing(boxes)] = MISSING
    return xywh


def _table(kind: type[Table], keyed: Categorical) -> tuple[Table, IndexArray]:
    listed = list(keyed.entries or ())  # whose spelling comes first
    names = in_one_spelling([*listed, *keyed.ids])
    ids, kept = names[len(listed) :], names[: len(listed)]
    table = kind.of(ids, keyed.entries and {each: keyed.entries[each] for each in kept})
    if not keyed.complete:
        table = kind(table.ids, table.fields)
    in_order = tuple(ids) == table.ids
    return table, keyed.codes if in_order else table.positions(ids).take(keyed.codes)
