"""Groups rows by their values. Labels each get a group, and measurements are put in bins."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._data import Id, parse_ids
from deteval._data.id_tables import sorted_ids
from deteval._data.names import fold_case
from deteval._io.tables.numbers import parse_number
from deteval._utils.arrays import FloatArray, IndexArray
from deteval._utils.errors import InputError, short_repr, suggest

MAX_GROUPS = 1000  # per field or column
_N_BINS = 5
_FEW_FRACTIONS, _FEW_WHOLE_NUMBERS, _FEW_MEMBERS = 10, 20, 5
_NO_VALUE = ("", "nan", "n/a", "#n/a")


class Bins(NamedTuple):
    """Each holds its lower edge. The first and the last are open."""

    edges: Sequence[float]

    @property
    def names(self) -> list[str]:
        if not (edges := [f"{edge:.12g}" for edge in self.edges]):
            return ["all"]
        between = (f"{low} to {high}" for low, high in pairwise(edges))
        return [f"below {edges[0]}", *between, f"{edges[-1]} and more"]

    def places(self, values: FloatArray) -> NDArray[np.intp]:
        """Each value's bin, or -1 for NaN."""
        return np.where(np.isnan(values), -1, np.searchsorted(self.edges, values, side="right"))


def bins_for(values: FloatArray) -> Bins:
    """Bins with about equally many values, whose edges have as few digits as tell them apart."""
    if not len(values := values[np.isfinite(values)]):
        return Bins([])
    cuts = np.quantile(values, np.arange(1, _N_BINS) / _N_BINS, method="higher")
    cuts = np.unique(cuts[cuts > values.min()])
    spread = np.diff([values.min(), *cuts]).min(initial=math.inf)
    digits = 1 - math.floor(math.log10(spread)) if 0 < spread < math.inf else 0
    return Bins(sorted({round(cut, digits) for cut in cuts.tolist()}))


def split_edges(given: str) -> tuple[str, list[float] | None]:
    """The name and the edges in "height:25,40". Without numbers after a colon, all is the name."""
    name, colon, rest = given.rpartition(":")
    edges = [parse_number(word) for word in re.split(r"[,;\s]+", rest.strip())]
    numbers = [edge for edge in edges if edge is not None and math.isfinite(edge)]
    return (name, sorted(set(numbers))) if colon and len(numbers) == len(edges) else (given, None)


def grouped_values(
    by: str, pairs: Iterable[tuple[int, Any]], rows: Iterable[int], edges: Sequence[float] | None
) -> list[tuple[str | None, IndexArray]]:
    """Each group's name and rows, from (row, value) pairs. The rest of `rows` are under None.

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
    """A decimal comma is read as a point, since each text is one cell."""
    number = parse_number(text)
    return parse_number(text.replace(",", ".")) if number is None else number


def _are_measurements(by: str, by_text: dict[str, set[int]], numbers: list[Any]) -> bool:
    """Whole numbers are often labels, as of cameras. Then most have more than a few rows."""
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
