"""Finds the ground truth's image, or class, for each of another table's."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from deteval.data.annotations import Annotations, GroundTruth
from deteval.data.ids import Id
from deteval.data.tables import Classes, Images, Table
from deteval.errors import InputError, short_repr
from deteval.formats.folders import without_image_extension
from deteval.formats.options import ID_FORMATS


class Pairing(NamedTuple):
    ids: list[Id | None]  # the ground truth's id for each entry; None if it has no such
    by: str  # "id", "name" or "file name"

    @property
    def found(self) -> int:
        return len(self.ids) - self.ids.count(None)


def names_of(images: Images) -> list[str]:
    """What each image is called: its file name, or else its id."""
    return [name or str(each) for each, name in zip(images.ids, images.file_names, strict=True)]


def pair_detected_images(truth: Annotations, detections: Annotations) -> Pairing:
    """Bare ids are ids, numbers or text, unless more of them are found as names."""
    images, source = detections.images, detections.origin.format
    bare = source in ID_FORMATS and not any(images.file_names)
    by_id = pair_by_id(truth.images, images.ids)
    if bare and by_id.found == len(images):
        return by_id
    other = pair_images(truth, images.ids, images.file_names, stems=source == "ultralytics")
    return by_id if bare and by_id.found >= other.found else other


def pair_images(
    truth: Annotations, ids: Sequence[Id], names: Sequence[str | None] = (), *, stems: bool = False
) -> Pairing:
    """Pair images by id or by name, whichever finds more. `stems`: numbers are names too."""
    own = truth.images
    by_id = pair_by_id(own, ids)
    numbered = not stems and all(isinstance(each, int) for each in ids)
    both_named = any(names) and (any(own.file_names) or truth.origin.format not in ID_FORMATS)
    if by_id.found == len(ids) and not both_named and (numbered or not any(own.file_names)):
        return by_id if numbered else by_id._replace(by="name")
    given = [str(each) for each in ids]
    called = [name or each for name, each in zip(names, given, strict=True)] if names else given
    # A label file's own name counts before the image name in it, which goes stale on renaming.
    spellings = [names_of(own)]
    if truth.origin.file is not None and any(own.file_names):
        spellings.insert(0, [str(each) for each in own.ids])
    ways = []
    for theirs in [called] if numbered or called == given else [given, called]:
        for ours in spellings:
            ways.append(Pairing(_by_name(own, ours, theirs), "file name"))
            if ways[-1].found == len(ids):
                return ways[-1]
    by_name = max(ways, key=lambda way: way.found)
    if both_named and by_name.found:
        return by_name
    return max([by_id, by_name] if numbered else [by_name, by_id], key=lambda way: way.found)


def pair_classes(truth: GroundTruth, classes: Classes) -> Pairing:
    """Pair classes by name where both sides have names, else by id."""
    own = truth.classes
    by_id = pair_by_id(own, classes.ids)
    if not (has_names(own) and has_names(classes)):
        return by_id
    exact: dict[str, list[Id]] = defaultdict(list)
    loose: dict[str, list[Id]] = defaultdict(list)
    for each, name in zip(own.ids, own.names, strict=True):
        exact[name].append(each)
        loose[_class_key(name)].append(each)
    with_objects = {own.ids[each] for each in np.flatnonzero(np.bincount(truth.label)).tolist()}
    paired: list[Id | None] = []
    for same_id, name, entry in zip(by_id.ids, classes.names, classes.fields, strict=True):
        found = exact.get(name) or loose.get(_class_key(name), [])
        if same_id is not None and (same_id in found or "name" not in entry):
            found = [same_id]
        if len(found) > 1:
            found = [each for each in found if each in with_objects] or found[:1]
        if len(found) > 1:
            raise InputError(
                f"{truth.origin.name} gives the name {short_repr(name)} to the classes {short_repr(found)}, "
                "so classes cannot be joined by name. Give each its own name.",
                "duplicate-class",
            )
        paired.append(found[0] if found else None)
    return Pairing(paired, "name")


def has_names(classes: Classes) -> bool:
    """Whether any class is known by more than a number."""
    return not all(name.removeprefix("-").isdigit() for name in classes.names)


def unused_id(table: Table, wanted: Id) -> Id:
    """An id for something that the table lacks."""
    while table.resolve(wanted) in table.index:
        wanted = f"{wanted} (other)"
    return wanted


def pair_by_id(table: Table, ids: Sequence[Id]) -> Pairing:
    resolved = map(table.resolve, ids)
    return Pairing([each if each in table.index else None for each in resolved], "id")


def _class_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFC", name).casefold())


def _path(name: str) -> str:
    return without_image_extension(unicodedata.normalize("NFC", name).replace("\\", "/"))


def _stem(name: str) -> str:
    return _path(name).rpartition("/")[2]


def _loose_stem(name: str) -> str:
    stem = _stem(name)
    return stem.lstrip("0") if stem.isdigit() else stem.casefold()


# From strict to loose. Under the first two, several spellings may stand for one image.
_KEYS: tuple[Callable[[str], str], ...] = (
    str, _path, lambda name: "/".join(_path(name).split("/")[-2:]), _stem, _loose_stem,
)  # fmt: skip


def _by_name(images: Images, ours: Sequence[str], theirs: Sequence[str]) -> list[Id | None]:
    found: dict[int, int] = {}
    for level, key in enumerate(_KEYS):
        if len(found) == len(theirs):
            break
        taken = set(found.values()) if level > 1 else set()
        owners = defaultdict(list)
        for row, name in enumerate(ours):
            if row not in taken:
                owners[key(name)].append(row)
        claims: dict[int, str] = {}
        for entry, name in enumerate(theirs):
            if entry in found or not (rows := owners.get(key(name))):
                continue
            if len(rows) > 1:
                if level == 0 and ours == theirs:  # two lists that repeat a name alike
                    found[entry] = entry
                    continue
                raise _clash(name, ours[rows[0]], ours[rows[1]])
            if _path(rival := claims.setdefault(rows[0], name)) != _path(name):
                raise _clash(ours[rows[0]], rival, name)
            found[entry] = rows[0]
    return [images.ids[found[entry]] if entry in found else None for entry in range(len(theirs))]


def _clash(name: str, one: str, other: str) -> InputError:
    return InputError(
        f"The image {short_repr(name)} may be {short_repr(one)} or {short_repr(other)}. Give the images distinct "
        "names, the same on both sides.",
        "ambiguous-image",
    )
