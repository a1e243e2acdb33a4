"""Read the segments of an image and the categories, from COCO's JSON or a model's output."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._data.flags import as_flags
from deteval._data.label_maps.pixels import LabelMap, as_labels, runs_of
from deteval._utils.arrays import as_array
from deteval._utils.errors import InputError, short_repr
from deteval._utils.ids import Id, as_id

VOID = 0
_LABEL_DIVISOR = 1000  # in all of Detectron2's data sets


class Category(NamedTuple):
    name: str
    is_thing: bool


@dataclass(slots=True)  # which is built and read twice as fast as a named tuple
class Segment:
    category: Id
    is_crowd: bool = False
    stated_area: Any = None


class Segmented(NamedTuple):
    name: str  # for messages
    ids: LabelMap  # each pixel's segment
    segments: dict[int, Segment]


def categories_of(listed: Any, name: str) -> dict[Id, Category]:
    """Read COCO's list of categories, or a mapping from each id to whether it is a thing."""
    if isinstance(listed, Mapping):
        listed = [{"id": key, "isthing": flag} for key, flag in listed.items()]
    entries = listed if isinstance(listed, list | tuple) else []
    ids = [
        as_id(entry.get("id")) if isinstance(entry, Mapping) and "isthing" in entry else None
        for entry in entries
    ]
    if not entries or None in ids:
        invalid = entries[ids.index(None)] if entries else listed
        raise InputError(
            f"{name} must list the categories, each with id and isthing: "
            f"got {short_repr(invalid)}.",
            "missing-field",
        )
    flags = as_flags([entry["isthing"] for entry in entries], "isthing").tolist()
    rows: Any = zip(ids, entries, flags, strict=True)
    return {key: Category(str(entry.get("name", key)), flag) for key, entry, flag in rows}


def segments_of(listed: Any, name: str, categories: Mapping[Id, Category]) -> dict[int, Segment]:
    """Read a `segments_info` list, in which Hugging Face calls the class `label_id`."""
    if not isinstance(listed, list | tuple):
        raise InputError(f"{name} has no list of segments_info.", "missing-field")
    segments: dict[int, Segment] = {}
    for entry in listed:
        fields = entry if isinstance(entry, (dict, Mapping)) else {}  # a dict is far faster to test
        key = as_id(fields.get("id"))
        category = as_id(fields.get("category_id", fields.get("label_id")))
        if not isinstance(key, int) or key <= VOID or category is None:
            raise InputError(
                f"{name}: the segment {short_repr(entry)} needs an id above 0 and a category_id.",
                "missing-field",
            )
        if category not in categories:
            raise InputError(
                f"{name}: the category {short_repr(category)} of segment {key} is not among the "
                f"ground truth's, {short_repr(list(categories))}. Number both sides alike.",
                "unknown-class",
            )
        if fields.get("isthing") in (False, True) and (
            fields["isthing"] != categories[category].is_thing
        ):
            raise InputError(
                f"{name}: the segment {key} has isthing={fields['isthing']}, but its category "
                f"{short_repr(category)} does not. Detectron2 numbers things and stuff in two "
                "lists: convert each category_id to the ground truth's.",
                "unknown-class",
            )
        if (crowd := fields.get("iscrowd") or False) not in (False, True):
            crowd = as_flags([crowd], f"{name}: iscrowd")[0]
        segment = Segment(category, bool(crowd), fields.get("area"))
        # Mask2Former lists a stuff class's fused segment once for each of its parts.
        first = segments.setdefault(key, segment)
        if first is not segment and (first.category, first.is_crowd) != (category, bool(crowd)):
            raise InputError(f"{name} gives the id {key} to two segments.", "malformed-row")
    return segments


def from_memory(image: Any, name: str, categories: Mapping[Id, Category]) -> Segmented:
    """Read a dict or a pair of `segmentation` and `segments_info`, or an array of id pairs."""
    if isinstance(image, Mapping):
        # A dict that lacks the list is a mistake, and not Detectron2's None.
        image = image.get("segmentation"), image.get("segments_info", False)
    if not (isinstance(image, tuple) and len(image) == 2):
        return _from_pairs(as_labels(image, name), name, categories)
    title = f"The segmentation of {name}"
    pixels = as_labels(as_array(image[0], name), title)
    if pixels.ndim != 2:
        message = f"{title} must have the shape (height, width): got {pixels.shape}."
        raise InputError(message, "bad-image")
    labels, listed = LabelMap.of(pixels, title), image[1]
    if listed is None:
        return _from_divided_ids(labels, name, categories)
    ids = labels.values
    # EoMT numbers its segments from 0, and void is -1. Its segment 0 gets an unused id.
    if isinstance(listed, list | tuple) and any(_is_segment_zero(entry) for entry in listed):
        stated = (as_id(entry.get("id")) for entry in listed if isinstance(entry, Mapping))
        unused = 1 + max(int(ids.max(initial=0)), *(n for n in stated if isinstance(n, int)))
        ids = np.where(ids == 0, np.int64(unused), ids)
        listed = [{**entry, "id": unused} if _is_segment_zero(entry) else entry for entry in listed]
    # Hugging Face fills an image without segments with -1.
    labels = labels.with_values(np.maximum(ids, VOID))
    return Segmented(name, labels, segments_of(listed, name, categories))


def _from_divided_ids(ids: LabelMap, name: str, categories: Mapping[Id, Category]) -> Segmented:
    """Read Panoptic-DeepLab's ids, which are 1000 x class + instance, with -1 for void."""
    distinct = [key for key in np.unique(ids.values).tolist() if key >= 0]
    listed = [{"id": key + 1, "category_id": key // _LABEL_DIVISOR} for key in distinct]
    segments = segments_of(listed, name, categories)
    # Stuff has no instances. Such ids are those of a list that was lost, or of another divisor.
    for key in distinct:
        if key % _LABEL_DIVISOR and not categories[key // _LABEL_DIVISOR].is_thing:
            raise InputError(
                f"{name} has no list of segments_info, and its id {key} is not 1000 x class + "
                "instance, as in Detectron2. Give the list.",
                "missing-field",
            )
    return Segmented(name, ids.with_values(np.maximum(ids.values + 1, VOID)), segments)


def _is_segment_zero(entry: Any) -> bool:
    return isinstance(entry, Mapping) and as_id(entry.get("id")) == 0


def _from_pairs(pairs: NDArray[Any], name: str, categories: Mapping[Id, Category]) -> Segmented:
    """Read each pixel's class and instance, as torchmetrics takes them. Other classes are void."""
    if pairs.ndim != 3 or pairs.shape[2] != 2:
        raise InputError(
            f"{name} must be a dict with segmentation and segments_info, or an array of shape "
            f"(height, width, 2) with each pixel's class and instance: got {pairs.shape}.",
            "bad-image",
        )
    ends, values = runs_of(pairs, name)
    keys = values[:, 0].astype(np.int64) << 32 | values[:, 1].astype(np.int64) & 0xFFFFFFFF
    distinct, places = np.unique(keys, return_inverse=True)
    numbers: dict[tuple[int, int], int] = {}
    ids = [
        numbers.setdefault((key >> 32, key * categories[key >> 32].is_thing), len(numbers) + 1)
        if key >> 32 in categories
        else VOID
        for key in distinct.tolist()
    ]
    segments = {number: Segment(category) for (category, _), number in numbers.items()}
    labels = LabelMap(pairs.shape[:2], ends, np.array(ids, np.int32)[places])
    return Segmented(name, labels, segments)
