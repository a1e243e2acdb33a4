"""Groups of images, from a field of the ground truth, a table or a mapping."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from deteval._utils.arrays import IndexArray
from deteval._utils.files import PathLike
from deteval.align.pairing import pair_images
from deteval.data import GroundTruth, Id, parse_ids
from deteval.data.names import fold_case
from deteval.data.tables import sorted_ids
from deteval.errors import Finding, InputError, pluralize, short_repr, suggest
from deteval.formats.column_names import IMAGE_IDS, IMAGE_NAMES
from deteval.formats.sidecars.images import IMAGE_COLUMNS, as_image_ids
from deteval.tabular.csv import read_table
from deteval.tabular.header import column_key

MAX_GROUPS = 1000  # per field or column
_NEVER_GROUPS = set(map(column_key, (*IMAGE_IDS, *IMAGE_NAMES, "id")))

SliceSource = PathLike | Mapping[Any, Any]


class ImageGroup(NamedTuple):
    by: str
    value: str | None  # None: the images that have no value
    images: IndexArray


def image_groups(
    truth: GroundTruth, source: SliceSource | None, slice_by: str | Sequence[str]
) -> tuple[list[ImageGroup], list[Finding]]:
    """Group the images by each column or image field in `slice_by`; by default, by all columns."""
    names = list(slice_by) if isinstance(slice_by, list | tuple) else [slice_by]
    rows: list[int] = []
    columns: dict[str, list[Any]] = {}
    findings: list[Finding] = []
    if source is not None:
        origin, images, columns = _read(source)
        rows, findings = _rows_of(truth, origin, images)
    by_key = {column_key(name): name for name in columns}
    groups = []
    for name in dict.fromkeys(map(str, names or columns)):
        column = name if name in columns else by_key.get(column_key(name))
        if column is None:
            field = _field(truth, name, list(columns))
            values = [_value(entry, field) for entry in truth.images.fields]
            groups += _grouped(field, enumerate(values), len(truth.images))
        else:
            groups += _grouped(column, zip(rows, columns[column], strict=True), len(truth.images))
    return groups, findings


def _read(source: SliceSource) -> tuple[str, list[Id], dict[str, list[Any]]]:
    """Return the name of a table or mapping, its images, and its columns of groups."""
    if isinstance(source, Mapping):
        return "slices", as_image_ids(source, "slices"), {"slice": list(source.values())}
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            "slices must be a CSV file, or a mapping from image to group: "
            f"got {short_repr(source)}."
        )
    table = read_table(source, IMAGE_COLUMNS)
    image = table.require(*IMAGE_COLUMNS)
    names = (name for at, name in enumerate(table.columns) if at != image)
    others = [name for name in names if column_key(name) not in _NEVER_GROUPS]
    if not others or not len(table):
        raise InputError(
            f"{table.name} puts no image in a group. Give it a row for each image, with a column "
            "such as weather or camera.",
            "missing-column",
        )
    images = table.ids(image)
    columns = {name: table.text(name) for name in others}
    return table.name, [images.ids[code] for code in images.codes], columns


def _rows_of(truth: GroundTruth, origin: str, images: list[Id]) -> tuple[list[int], list[Finding]]:
    """Return each image's index in the ground truth (or -1), and a warning about unknown ones."""
    distinct = list(dict.fromkeys(images))
    pairs = zip(distinct, pair_images(truth, distinct).ids, strict=True)
    row_of = {image: -1 if key is None else truth.images.index[key] for image, key in pairs}
    unknown = [image for image, row in row_of.items() if row < 0]
    if len(unknown) == len(distinct):
        raise InputError(
            f"{origin} names none of the ground truth's images: it has "
            f"{short_repr(distinct)}. Give their ids or file names.",
            "slice-images",
        )
    message = (
        f"{origin} names {pluralize(len(unknown), 'image')} that the ground truth lacks, "
        f"such as {short_repr(unknown[:3])}. They belong to no slice."
    )
    rows = [row_of[image] for image in images]
    return rows, [Finding("unknown-slice-images", message, len(unknown))] if unknown else []


def _field(truth: GroundTruth, name: str, columns: list[str]) -> str:
    """Find an image field by name, in any spelling. `a.b` is the field `b` nested in `a`."""
    fields = {
        field: None
        for entry in truth.images.fields
        for key, value in entry.items()
        for field in ([f"{key}.{inner}" for inner in value] if isinstance(value, dict) else [key])
    }
    same_key = [field for field in fields if column_key(field) == column_key(name)]
    if not same_key:
        raise InputError(
            f"There is no image field or column {short_repr(name)} to slice by; there are "
            f"{short_repr([*columns, *fields])}. "
            + suggest("Name one of them, or give a CSV file with {}.", "slices"),
            "unknown-slice",
        )
    return name if name in fields else same_key[0]


def _value(entry: Mapping[str, Any], field: str) -> Any:
    outer, _, inner = field.partition(".")
    nested = entry.get(outer)
    return entry.get(field, nested.get(inner) if isinstance(nested, dict) else None)


def _grouped(by: str, values: Iterable[tuple[int, Any]], n_images: int) -> list[ImageGroup]:
    """Group (image, value) pairs by value, ignoring letter case. A list gives several groups."""
    members: dict[Id, set[int]] = defaultdict(set)
    spellings: dict[Id, str] = {}
    for image, value in values:
        for item in value if isinstance(value, list | tuple | set) else [value]:
            text = "" if item is None else str(item).strip()
            (key,) = parse_ids([fold_case(text)])
            if image >= 0 and key not in ("", "nan", "n/a", "#n/a"):
                members[key].add(image)
                spellings.setdefault(key, text if isinstance(key, str) else str(key))
    if len(members) > MAX_GROUPS:
        raise InputError(
            f"{short_repr(by)} has {len(members):,} different values, and the limit is "
            f"{MAX_GROUPS:,} slices. Group the values in a CSV file, "
            + suggest("or name the columns to use with {}.", "slice_by"),
            "too-many-slices",
        )
    groups = [
        ImageGroup(by, spellings[key], np.array(sorted(members[key]), np.int32))
        for key in sorted_ids(members)
    ]
    rest = sorted(set(range(n_images)).difference(*members.values()))
    return [*groups, ImageGroup(by, None, np.array(rest, np.int32))] if rest else groups
