"""Finds the ground truth's image, or class, for each of another table's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice, product, zip_longest
from typing import NamedTuple

from deteval._data import Annotations, Classes, GroundTruth, Id, used_ids
from deteval._data.id_tables import IdTable
from deteval._data.names import IMAGE_KEYS, image_folder, image_path
from deteval._utils.errors import InputError, short_repr, suggest


class Pairing(NamedTuple):
    ids: list[Id | None]  # the ground truth's id for each entry, or None if it has no such
    by: str  # "id", "name" or "file name"

    @property
    def n_paired(self) -> int:
        return len(self.ids) - self.ids.count(None)

    def completed(self, table: IdTable, preferred: Sequence[Id]) -> list[Id]:
        """Return the ids. An entry without a partner gets a new id, like that in `preferred`."""
        pairs = zip(self.ids, preferred, strict=True)
        return [table.unused_id(new) if paired is None else paired for paired, new in pairs]


def pair_by_id(table: IdTable, ids: Sequence[Id]) -> Pairing:
    if table.index.keys() >= set(ids):  # the usual case, without a step for each id
        return Pairing(list(ids), "id")
    return Pairing([key if key in table.index else None for key in map(table.resolve, ids)], "id")


def pair_detected_images(truth: Annotations, detections: Annotations) -> Pairing:
    """Pair ids without file names by id, unless more of them match as names."""
    images, key = detections.images, detections.conventions.image_key
    only_ids = key == "id" and not any(images.file_names)
    by_id = pair_by_id(truth.images, images.ids)
    if only_ids and by_id.n_paired == len(images):
        return by_id
    other = pair_images(truth, images.ids, images.file_names, are_stems=key == "stem")
    return by_id if only_ids and by_id.n_paired >= other.n_paired else other


def pair_images(
    truth: Annotations,
    ids: Sequence[Id],
    file_names: Sequence[str | None] = (),
    *,
    are_stems: bool = False,
) -> Pairing:
    """Pair images by id or by name, whichever finds more. With `are_stems`, numbers are names."""
    images = truth.images
    by_id, truth_is_named = pair_by_id(images, ids), any(images.file_names)
    numbered = not are_stems and all(isinstance(image_id, int) for image_id in ids)
    both_named = any(file_names) and (truth_is_named or truth.conventions.image_key != "id")
    if by_id.n_paired == len(ids) and not both_named and (numbered or not truth_is_named):
        return by_id if numbered else by_id._replace(by="name")
    texts = list(map(str, ids))
    names = [name or text for name, text in zip_longest(file_names, texts)]
    # A label file's own name counts before the image name in it, which goes stale on renaming.
    truth_names = [images.names]
    if truth.origin.file is not None and truth_is_named:
        truth_names.insert(0, list(map(str, images.ids)))
    attempts = []
    for queries, known in product(
        [names] if numbered or names == texts else [texts, names], truth_names
    ):
        attempts.append(Pairing(_by_name(truth, known, queries), "name"))
        if attempts[-1].n_paired == len(ids):
            return attempts[-1]
    by_name = max(attempts, key=lambda pairing: pairing.n_paired)
    if both_named and by_name.n_paired:
        return by_name
    return max([by_id, by_name] if numbered else [by_name, by_id], key=lambda way: way.n_paired)


def pair_classes(truth: GroundTruth, classes: Classes) -> Pairing:
    """Pair classes by name where both tables have names, and otherwise by id."""
    by_id = pair_by_id(truth.classes, classes.ids)
    tables = classes, truth.classes
    # Classes may be called 7 or 10. One input shows that by giving them other ids.
    is_named = (table.has_names or all("name" in f for f in table.fields) for table in tables)
    if not all(is_named) or not any(table.has_names for table in tables):
        return by_id
    with_objects = set(used_ids(truth.label, truth.classes.ids))
    paired: list[Id | None] = []
    for same_id, name, entry in zip(by_id.ids, classes.names, classes.fields, strict=True):
        candidates = truth.classes.ids_named(name)
        if same_id is not None and (same_id in candidates or "name" not in entry):
            candidates = [same_id]
        if len(candidates) > 1:
            candidates = [
                class_id for class_id in candidates if class_id in with_objects
            ] or candidates[:1]
        if len(candidates) > 1:
            raise InputError(
                f"{truth.origin.name} gives the name {short_repr(name)} to the classes "
                f"{short_repr(candidates)}, so classes cannot be joined by name. Give each its own "
                "name.",
                "duplicate-class",
            )
        paired.append(candidates[0] if candidates else None)
    return Pairing(paired, "name")


def _by_name(truth: Annotations, known: Sequence[str], queries: Sequence[str]) -> list[Id | None]:
    """Find the image for each of the `queries`. `known` has the name of each image."""
    images = truth.images
    row_of: dict[int, int] = {}
    are_same_lists = known == queries
    for level, (known_key, key) in enumerate(IMAGE_KEYS):
        if len(row_of) == len(queries):
            break
        # Under the two strictest keys, several names may stand for one image.
        taken = set(row_of.values()) if level > 1 else set()
        rows_by_key = defaultdict(list)
        for row, name in enumerate(known):
            if row not in taken:
                rows_by_key[known_key(name)].append(row)
        if not rows_by_key:
            break
        # If earlier matches agreed on folders, do not match files in different folders.
        folders_agree = any(
            "" != image_folder(queries[entry]) == image_folder(known[row])
            for entry, row in islice(row_of.items(), 100)
        )
        first_name: dict[int, str] = {}
        for entry, name in enumerate(queries):
            rows = [] if entry in row_of else rows_by_key.get(key(name), [])
            if rows and folders_agree and (folder := image_folder(name)):
                rows = [row for row in rows if image_folder(known[row]) in ("", folder)]
            if not rows:
                continue
            if len(rows) > 1 and (level > 0 or not are_same_lists):
                rows = [_in_chosen_split(truth, rows, name, known)]
            row_of[entry] = row = rows[0] if len(rows) == 1 else entry  # both lists repeat it alike
            if image_path(rival := first_name.setdefault(row, name)) != image_path(name):
                raise _ambiguous(known[row], rival, name)
    return [images.ids[row_of[entry]] if entry in row_of else None for entry in range(len(queries))]


def _in_chosen_split(truth: Annotations, rows: list[int], name: str, known: Sequence[str]) -> int:
    """Of several images that fit a name, return the only one in the split that is scored."""
    from deteval._io.files.splits import is_split

    subsets = {row: truth.images.fields[row].get("subset") for row in rows}
    split, advice = truth.metadata.split, ""
    chosen = [row for row in rows if split is not None and is_split(subsets[row], split)]
    if len(chosen) == 1:
        return chosen[0]
    if (
        split is None
        and all(subsets.values())
        and len(set(map(str, subsets.values()))) == len(rows)
    ):
        example = min(subsets.values(), key=lambda subset: is_split(subset, "train"))
        advice = suggest(" To score one subset, pass its name, as in {}.", split=example)
    one, other = (chosen or rows)[:2]
    raise _ambiguous(name, known[one], known[other], advice)


def _ambiguous(name: str, one: str, other: str, advice: str = "") -> InputError:
    return InputError(
        f"The image {short_repr(name)} may be {short_repr(one)} or {short_repr(other)}. Give the "
        "images distinct names, the same on both sides." + advice,
        "ambiguous-image",
    )
