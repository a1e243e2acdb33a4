"""What a summary provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deteval._data import Attributes, Detections, GroundTruth, Rows
from deteval._detection.matching.table import MatchTable
from deteval._utils.arrays import IndexArray
from deteval._utils.errors import InputError, Log
from deteval._utils.text import fraction
from deteval.aggregate import Metric
from deteval.protocols import Protocol

Inputs = tuple[GroundTruth, Detections]
TableRows = list[Sequence[str]]  # a header first


class Headline(NamedTuple):
    """The one number by which a protocol ranks models."""

    name: str
    value: float
    lower_is_better: bool = False


class Scorer(ABC):
    """A benchmark's numbers by its own rules, from the rows of a match table."""

    headline: str
    lower_is_better = False
    why_undefined = "no objects to find"

    def __init__(self, table: MatchTable) -> None:
        self.truth, self.detections = table.truth, table.detections
        self.once = np.ones(len(table.truth.images), np.int32)  # the `copies` of the set itself

    @abstractmethod
    def numbers(self) -> dict[str, float]:
        """In the benchmark's own order and names."""

    @abstractmethod
    def resampled(self, copies: IndexArray) -> float:
        """The headline, if each image were there this many times."""

    def details(self) -> dict[str, float]:
        """Further numbers, such as those of each class."""
        return {}

    def tables(self, numbers: Mapping[str, float]) -> list[TableRows]:
        """The numbers as papers lay them out."""
        return [[list(numbers), list(map(fraction, numbers.values()))]]


class Summary(NamedTuple):
    """Either means of the common matches, or a benchmark's scorer."""

    means: Callable[[Protocol], list[Metric]] = lambda _: []
    scorer: Callable[[MatchTable], Scorer] | None = None
    # Applies the benchmark's filters, and flags the subset of its headline for the common matcher.
    # It runs again when a saved result is loaded, so a second run must change nothing.
    prepare: Callable[[GroundTruth, Detections, Log], Inputs] = lambda truth, found, _: (
        truth,
        found,
    )
    diagnosed: str = ""  # what the common matches are of, and how they differ from its own


def with_attributes(rows: Rows, names: Sequence[str], advice: str) -> Rows:
    """The rows with their attributes read, of which these must be numbers."""
    columns = dict(rows.attributes)
    for name in names if len(rows) else ():
        if name not in columns or columns[name].dtype.kind not in "biuf":
            problem = f"{rows.origin.name} has no {name} for its {rows.noun}s, as a number. "
            raise InputError(problem + advice, "missing-field")
        if (absent := np.isnan(columns[name])).any():
            problem = f"{rows.location(int(absent.argmax()))} has no {name}. "
            raise InputError(problem + advice, "missing-field")
    columns = {name: np.zeros(len(rows)) for name in names} | columns
    return replace(rows, attributes=Attributes(columns.copy))
