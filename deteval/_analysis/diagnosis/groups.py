"""What a diagnosis is sliced by: groups of images or objects, from their fields or a table.

Labels each get a group, and measurements are put in bins.
"""

from __future__ import annotations

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import median
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._data import Annotations, GroundTruth, Id, parse_ids
from deteval._data.attributes import flattened
from deteval._data.id_tables import sorted_ids
from deteval._data.names import fold_case
from deteval._detection.matching.table import MatchTable
from deteval._detection.pipeline import Frame
from deteval._io.join.pairing import pair_images
from deteval._io.parsers.column_names import IMAGE_IDS, IMAGE_NAMES
from deteval._io.sidecars.images import IMAGE_COLUMNS, as_image_ids
from deteval._io.tables.csv import read_table
from deteval._io.tables.header import column_key
from deteval._io.tables.numbers import parse_number
from deteval._io.tables.table import Table
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval._utils.errors import Finding, InputError, short_repr, suggest
from deteval._utils.files import PathLike, extension_of
from deteval._utils.text import pluralize
from deteval.protocols import COCO

_NEVER_GROUPS = set(map(column_key, (*IMAGE_IDS, *IMAGE_NAMES, "id")))
_MEASURES = ("size", "area", "aspect")
_ASPECTS = (0.5, 0.8, 1.25, 2.0)  # width over height

SliceSource = PathLike | Frame | Mapping[Any, Any]
MAX_GROUPS = 1000  # per field or column
_N_BINS = 5
_FEW_FRACTIONS, _FEW_WHOLE_NUMBERS, _FEW_MEMBERS = 10, 20, 5
_NO_VALUE = ("", "nan", "n/a", "#n/a")


class Group(NamedTuple):
    by: str
    value: str | None  # None: the rows that have no value
    of: Literal["images", "objects"]
    rows: IndexArray
    detections: BoolArray | None = None  # its members, for a measure that detections have too


def groups_of(
    table: MatchTable, source: SliceSource | None, slice_by: str | Sequence[str]
) -> tuple[list[Group], list[Finding]]:
    """Return the groups of each name in `slice_by`, or by default of each column of `source`."""
    names = list(slice_by) if isinstance(slice_by, list | tuple) else [slice_by]
    rows: list[int] = []
    columns: dict[str, list[Any]] = {}
    findings: list[Finding] = []
    if source is not None:
        origin, images, columns = _read(source)
        rows, findings = _rows_of(table.truth, origin, images)
    groups: list[Group] = []
    for name in dict.fromkeys(map(str, names or columns)):
        groups += _groups(table, name, rows, columns)
    return groups, findings


def size_groups(table: MatchTable) -> list[Group]:
    """Return the groups of small, medium and large objects, if their sizes in pixels are known."""
    has_sizes = table.protocol.by_size and not table.truth.normalised
    return list(_by_measure(table, "size", None)) if has_sizes else []


def _groups(
    table: MatchTable, request: str, rows: list[int], columns: dict[str, list[Any]]
) -> Iterable[Group]:
    """Look a name up in the table, the images' fields, the objects' fields, then the measures."""
    truth, fields = table.truth, _image_fields(table.truth)
    name, edges = (
        (request, None) if request in columns or request in fields else split_edges(request)
    )
    of: Literal["images", "objects"] = "images"
    members: Sequence[int]
    if by := _find(name, columns):
        values, members = columns[by], range(len(truth.images))
    elif by := _find(name, fields):
        values = [_value(entry, by) for entry in truth.images.fields]
        rows = list(members := range(len(truth.images)))
    elif by := _find(name, attributes := flattened(truth.attributes)):
        of, members = "objects", (rows := np.flatnonzero(table.counted[0]).tolist())
        values = attributes[by][rows].tolist()
    elif by := _find(name, _MEASURES):
        return _by_measure(table, by, edges)
    else:
        raise InputError(
            f"There is no field or column {short_repr(name)} to slice by; there are "
            f"{short_repr([*columns, *fields, *attributes])}, and {', '.join(_MEASURES)}. "
            + suggest("Name one of them, or give a table with {}.", "slices"),
            "unknown-slice",
        )
    pairs = [(row, value) for row, value in zip(rows, values, strict=True) if row >= 0]
    return [Group(by, text, of, kept) for text, kept in grouped_values(by, pairs, members, edges)]


def _by_measure(table: MatchTable, by: str, edges: Sequence[float] | None) -> Iterator[Group]:
    if table.truth.normalised:
        raise InputError(
            f"Slicing by {by} needs pixels, but the boxes are normalised and the images' sizes are "
            + suggest("unknown. Pass {} or {}.", "images", "image_sizes"),
            "unknown-image-size",
        )
    if by != "aspect" and not table.protocol.by_size:
        raise InputError(
            f"Slicing by {by} needs the objects' areas, but those of {table.truth.origin.name} do "
            "not give their sizes. Correct the areas, or remove them to use width times height.",
            "unknown-slice",
        )
    objects, detected = (_measure(rows, by) for rows in (table.truth, table.detections))
    if by == "size" and edges is None:  # both ends of a range belong to it, as in the protocol
        ranges = table.protocol.area_ranges[1:] or COCO.area_ranges[1:]
        flags = {
            name: [(low <= sizes) & (sizes <= high) for sizes in (objects, detected)]
            for name, low, high in ranges
        }
    else:
        counted = objects[table.counted[0]]
        bins = Bins(edges or _ASPECTS) if edges or by == "aspect" else bins_for(counted)
        places = bins.places(objects), bins.places(detected)
        flags = {name: [side == at for side in places] for at, name in enumerate(bins.names)}
    for name, (members, detections) in flags.items():
        if len(rows := np.flatnonzero(members & table.counted[0]).astype(np.int32)):
            yield Group(by, name, "objects", rows, detections)


def _measure(rows: Annotations, by: str) -> FloatArray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return rows.boxes[:, 2] / rows.boxes[:, 3] if by == "aspect" else rows.areas()


def _find(name: str, known: Iterable[str]) -> str | None:
    """Find a name among the known ones, whatever its case and punctuation."""
    same_key = [other for other in known if column_key(str(other)) == column_key(name)]
    return name if name in same_key else next(iter(same_key), None)


def _read(source: Any) -> tuple[str, list[Id], dict[str, list[Any]]]:
    """Return the name of a table or mapping, its images, and its columns of groups."""
    if getattr(source, "ndim", None) == 1 and hasattr(source, "items"):  # pandas' Series
        name = str(source.name or "slice")
        return "slices", as_image_ids(source.index.tolist(), "slices"), {name: source.tolist()}
    if isinstance(source, Mapping):
        return "slices", as_image_ids(source, "slices"), {"slice": list(source.values())}
    table = _table(source)
    image = table.require(*IMAGE_COLUMNS)
    names = (name for at, name in enumerate(table.columns) if at != image)
    # pandas adds a column for the index of a frame that was filtered.
    others = [
        name
        for name in names
        if column_key(name) not in _NEVER_GROUPS and not name.startswith("__index_level_")
    ]
    if not others or not len(table):
        raise InputError(
            f"{table.name} puts no image in a group. Give it a row for each image, with a column "
            "such as weather or camera.",
            "missing-column",
        )
    images = table.ids(image)
    columns = {name: table.text(name) for name in others}
    return table.name, [images.ids[code] for code in images.codes], columns


def _table(source: Any) -> Table:
    is_path = isinstance(source, str | os.PathLike)
    if is_path and extension_of(os.fspath(source)) != "parquet":
        return read_table(source, IMAGE_COLUMNS)
    if not is_path and not hasattr(source, "__arrow_c_stream__"):
        raise InputError(
            "slices must be a CSV or Parquet file, a data frame, or a mapping from image to "
            f"group: got {short_repr(source)}."
        )
    from deteval._io.tables import arrow

    if is_path:
        return arrow.read_parquet(os.fspath(source), [os.fspath(source)])
    return arrow.read_frame(source, "slices")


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


def _image_fields(truth: GroundTruth) -> dict[str, None]:
    """Return the names of the images' fields, in which `a.b` is the field `b` nested in `a`."""
    return {
        field: None
        for entry in truth.images.fields
        for key, value in entry.items()
        for field in ([f"{key}.{inner}" for inner in value] if isinstance(value, dict) else [key])
    }


def _value(entry: Mapping[str, Any], field: str) -> Any:
    outer, _, inner = field.partition(".")
    nested = entry.get(outer)
    return entry.get(field, nested.get(inner) if isinstance(nested, dict) else None)


class Bins(NamedTuple):
    """Bins that include their lower edge. The first and the last are open-ended."""

    edges: Sequence[float]

    @property
    def names(self) -> list[str]:
        if not (edges := [f"{edge:.12g}" for edge in self.edges]):
            return ["all"]
        between = (f"{low} to {high}" for low, high in pairwise(edges))
        return [f"below {edges[0]}", *between, f"{edges[-1]} and more"]

    def places(self, values: FloatArray) -> NDArray[np.intp]:
        """Return each value's bin, or -1 for NaN."""
        return np.where(np.isnan(values), -1, np.searchsorted(self.edges, values, side="right"))


def bins_for(values: FloatArray) -> Bins:
    """Choose bins with about equally many values, and round their edges to few digits."""
    if not len(values := values[np.isfinite(values)]):
        return Bins([])
    edges = np.quantile(values, np.arange(1, _N_BINS) / _N_BINS, method="higher")
    edges = np.unique(edges[edges > values.min()])
    spread = np.diff([values.min(), *edges]).min(initial=math.inf)
    digits = 1 - math.floor(math.log10(spread)) if 0 < spread < math.inf else 0
    return Bins(sorted({round(edge, digits) for edge in edges.tolist()}))


def split_edges(text: str) -> tuple[str, list[float] | None]:
    """Split "height:25,40" into a name and edges. Any other text is all name."""
    name, colon, rest = text.rpartition(":")
    edges = [parse_number(word) for word in re.split(r"[,;\s]+", rest.strip())]
    numbers = [edge for edge in edges if edge is not None and math.isfinite(edge)]
    return (name, sorted(set(numbers))) if colon and len(numbers) == len(edges) else (text, None)


def grouped_values(
    by: str, pairs: Iterable[tuple[int, Any]], rows: Iterable[int], edges: Sequence[float] | None
) -> list[tuple[str | None, IndexArray]]:
    """Return each group's name and rows, from (row, value) pairs. Other `rows` go under None.

    Letter case is ignored, and a list puts its row in several groups.
    """
    by_text: dict[str, set[int]] = defaultdict(set)
    for row, value in pairs:
        for item in value if isinstance(value, list | tuple | set) else [value]:
            by_text["" if item is None else str(item).strip()].add(row)
    by_text = {text: kept for text, kept in by_text.items() if fold_case(text) not in _NO_VALUE}
    numbers = [_number(text) for text in by_text]
    if edges and None in numbers:
        word = list(by_text)[numbers.index(None)]
        raise InputError(
            f"{short_repr(by)} has the value {short_repr(word)}, which is no number and fits no "
            "bin. Leave out the edges.",
            "unknown-slice",
        )
    if edges or (None not in numbers and _are_measurements(by, by_text, numbers)):
        groups = _binned(np.array(numbers, float), list(by_text.values()), edges)
    else:
        groups = _labelled(by, by_text)
    rest = set(rows).difference(*groups.values())
    named: list[tuple[str | None, set[int]]] = [*groups.items(), (None, rest)]
    return [(name, np.array(sorted(kept), np.int32)) for name, kept in named if kept]


def _number(text: str) -> float | None:
    """Parse one cell as a number, with a decimal point or a decimal comma."""
    number = parse_number(text)
    return parse_number(text.replace(",", ".")) if number is None else number


def _are_measurements(by: str, by_text: dict[str, set[int]], numbers: list[Any]) -> bool:
    """Tell measurements from numeric labels, such as camera numbers, which many rows share."""
    if any(number % 1 for number in numbers):
        return len(set(numbers)) > _FEW_FRACTIONS
    sizes: Counter[float] = Counter()
    for number, kept in zip(numbers, by_text.values(), strict=True):
        sizes[number] += len(kept)
    if len(sizes) <= _FEW_WHOLE_NUMBERS or re.search(r"(?i:(^|[^a-z])id)$|Id$|ID$", by):
        return False
    return len(sizes) > MAX_GROUPS or median(sizes.values()) < _FEW_MEMBERS


def _binned(
    numbers: FloatArray, members: list[set[int]], edges: Sequence[float] | None
) -> dict[str, set[int]]:
    bins = Bins(edges) if edges else bins_for(numbers.repeat(list(map(len, members))))
    names = bins.names
    groups: dict[str, set[int]] = {name: set() for name in names}
    for place, kept in zip(bins.places(numbers).tolist(), members, strict=True):
        groups[names[place]] |= kept
    return groups


def _labelled(by: str, by_text: dict[str, set[int]]) -> dict[str, set[int]]:
    members: dict[Id, set[int]] = defaultdict(set)
    spellings: dict[Id, str] = {}
    for text, kept in by_text.items():
        (key,) = parse_ids([fold_case(text)])
        members[key] |= kept
        spellings.setdefault(key, text if isinstance(key, str) else str(key))
    if len(members) > MAX_GROUPS:
        raise InputError(
            f"{short_repr(by)} has {len(members):,} different values, and the limit is "
            f"{MAX_GROUPS:,} slices. Group the values in a CSV file, "
            + suggest("or name the columns to use with {}.", "slice_by"),
            "too-many-slices",
        )
    return {spellings[key]: members[key] for key in sorted_ids(members)}
