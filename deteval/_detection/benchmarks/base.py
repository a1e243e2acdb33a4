"""What a set of metrics provides, and the steps that the benchmarks' scorers share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._data import Annotations, Attributes, Detections, GroundTruth, Rows
from deteval._data.geometry.base import Overlap
from deteval._data.ranking import rank
from deteval._detection.matching import _greedy
from deteval._detection.matching.matcher import match_greedily
from deteval._detection.matching.pairs import Candidates, Pairs, arrange_pairs, search_pairs
from deteval._detection.matching.table import MatchTable, Status
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval._utils.errors import InputError, Log
from deteval._utils.text import fraction
from deteval.aggregate import Metric
from deteval.curves._interpolation import precisions, raise_to_envelope
from deteval.protocols import Protocol

Inputs = tuple[GroundTruth, Detections]
TableRows = list[Sequence[str]]  # a header first

# Any number of detections are ignored in a region, but only those that matched no object.
REGION = np.uint8(_greedy.IGNORED | _greedy.FALLBACK | _greedy.REUSABLE)
# A difficult object also takes any number, but competes with the others for a detection.
DIFFICULT = np.uint8(_greedy.IGNORED | _greedy.REUSABLE)
# Where the log-average miss rate is read, in false positives per image: nearly powers of ten.
REFERENCE_POINTS = np.array([0.01, 0.0178, 0.0316, 0.0562, 0.1, 0.1778, 0.3162, 0.5623, 1.0])


class Headline(NamedTuple):
    """The one number by which a protocol ranks models."""

    name: str
    value: float
    lower_is_better: bool = False


class BenchmarkScorer(ABC):
    """A benchmark's numbers by its own rules, from the rows of a match table."""

    headline: str
    lower_is_better = False
    why_undefined = "no objects to find"

    def __init__(self, table: MatchTable) -> None:
        self.truth, self.detections = table.truth, table.detections
        self.once = np.ones(len(table.truth.images), np.int32)  # the `copies` of the set itself

    @abstractmethod
    def numbers(self) -> dict[str, float]:
        """Return the numbers in the benchmark's own order and names."""

    @abstractmethod
    def resampled(self, copies: IndexArray) -> float:
        """Return the headline as if each image were there this many times."""

    def details(self) -> dict[str, float]:
        """Return further numbers, such as those of each class."""
        return {}

    def tables(self, numbers: Mapping[str, float]) -> list[TableRows]:
        """Return the numbers as papers lay them out."""
        return [[list(numbers), list(map(fraction, numbers.values()))]]


class MetricSet(NamedTuple):
    """The numbers of a protocol: either means of the common matches, or a benchmark's scorer."""

    means: Callable[[Protocol], list[Metric]] = lambda _: []
    scorer: Callable[[MatchTable], BenchmarkScorer] | None = None
    # Applies the benchmark's filters, and flags the subset of its headline for the common matcher.
    # Some saved results hold rows that it has prepared, so a second run must change nothing.
    prepare: Callable[[GroundTruth, Detections, Log], Inputs] | None = None
    changes: tuple[str, ...] = ()  # the inputs, "gt" or "dt", whose rows `prepare` drops or alters
    drops_regions: bool = False  # prepared objects lack what is needed to filter new detections
    diagnosed: str = ""  # what the common matches are of, and how they differ from its own
    neighbours: tuple[str, ...] = ()  # classes on whose objects it ignores detections of another


def with_attributes(rows: Rows, names: Sequence[str], advice: str) -> Rows:
    """Return the rows with their attributes in memory. The named ones must be numbers."""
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


def overlapping(
    truth: GroundTruth,
    detections: Annotations,
    floor: float,
    *,
    boxes: tuple[FloatArray, FloatArray] | None = None,
    regions: BoolArray | None = None,
    by_class: bool = True,
    offset: float = 0.0,
) -> Candidates:
    """Return the pairs of one image whose boxes, or `boxes`, have an IoU of at least `floor`.

    For `regions`, the overlap is the share of the detection that lies inside.
    """
    object_boxes, detection_boxes = boxes or (truth.boxes, detections.boxes)
    overlap = Overlap(
        object_boxes=object_boxes, detection_boxes=detection_boxes, box_floor=floor, offset=offset
    )
    crowd = np.zeros(len(truth), bool) if regions is None else regions
    labels = truth.label * np.int32(by_class), detections.label * np.int32(by_class)
    return search_pairs(truth, detections, overlap, labels, crowd, floor)


def take_in_turn(
    order: IndexArray,
    count: int,
    candidates: Candidates,
    roles: NDArray[np.uint8],
    floors: Sequence[float] | FloatArray,
    *,
    last_wins: bool = False,
    second_choice: bool = True,
    tested: Callable[[Pairs], FloatArray] = lambda pairs: pairs.overlap,
) -> tuple[Pairs, BoolArray]:
    """Let the rows in `order`, of `count` rows in all, each take their best free partner.

    There is one matching for each floor, among the pairs whose `tested` value reaches it. The
    flags, of shape (pair, floor), say which of the pairs were made.
    """
    is_taking = np.zeros(count, bool)
    is_taking[order] = True
    pairs = arrange_pairs(
        candidates.where(is_taking[candidates.detection]), order, count, last_wins
    )
    levels = np.array(floors, float)
    made = match_greedily(pairs, tested(pairs), levels, roles[None], second_choice)[0][0]
    by_pair = np.ascontiguousarray(made.T, "<u4").view(np.uint8)
    return pairs, np.unpackbits(by_pair, axis=1, count=len(levels), bitorder="little").view(bool)


def statuses(
    order: IndexArray,
    count: int,
    candidates: Candidates,
    roles: NDArray[np.uint8],
    floors: Sequence[float] | FloatArray,
    **rules: Any,
) -> NDArray[np.int8]:
    """Return the `Status` of the detections in `order`, of shape (floor, place in the order)."""
    pairs, made = take_in_turn(order, count, candidates, roles, floors, **rules)
    outcome = np.where(roles[pairs.object], Status.IGNORED, Status.TRUE_POSITIVE)
    status = np.full((len(floors), len(order)), Status.FALSE_POSITIVE, np.int8)
    pair, floor = np.nonzero(made)
    status[floor, pairs.position[pair]] = outcome[pair]
    return status


def by_score(detections: Detections, image: IndexArray | None = None) -> IndexArray:
    """Order all rows by falling score. Ties go by image, or by `image`, and then by row."""
    return rank(detections.score, image=detections.image if image is None else image).rows


def running_counts(status: NDArray[np.int8], copies: IndexArray) -> tuple[FloatArray, FloatArray]:
    """Count the true and false positives so far, with each detection taken `copies` times."""
    is_true = np.repeat(status == Status.TRUE_POSITIVE, copies * (status >= 0))
    true = np.cumsum(is_true, dtype=np.float64)
    return true, np.arange(1, len(true) + 1) - true


def log_average(recalls: FloatArray) -> float:
    """Return the geometric mean of the miss rates."""
    with np.errstate(divide="ignore"):
        return float(np.exp(np.log(1 - recalls).mean()))


def area_under_envelope(true: FloatArray, false: FloatArray, n_objects: float) -> float:
    envelope = raise_to_envelope(precisions(true, false))
    return float((np.diff(true, prepend=0) * envelope).sum() / n_objects)
