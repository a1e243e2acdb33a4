"""The steps that the benchmarks' scorers share: pairs, greedy matching, and running counts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._data import Annotations, Detections, GroundTruth
from deteval._data.outcomes import THRESHOLDS_PER_WORD
from deteval._data.ranking import rank
from deteval._data.shapes.boxes import BoxIndex
from deteval._detection.matching import _greedy
from deteval._detection.matching.pairs import Pairs, require_few_pairs
from deteval._detection.matching.table import Status
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval.curves._interpolation import precisions, raise_to_envelope

# A region excuses any number of detections, but only those that found no object.
REGION = np.uint8(_greedy.IGNORED | _greedy.FALLBACK | _greedy.REUSABLE)
# A difficult object does too, and competes with the others for a detection.
DIFFICULT = np.uint8(_greedy.IGNORED | _greedy.REUSABLE)
# Where the log-average miss rate is read, in false positives per image: nearly powers of ten.
REFERENCE_POINTS = np.array([0.01, 0.0178, 0.0316, 0.0562, 0.1, 0.1778, 0.3162, 0.5623, 1.0])
_DETECTIONS_PER_TASK = 1 << 15


class Candidates(NamedTuple):
    """Pairs, with those of one detection together."""

    detection: IndexArray
    object: IndexArray
    overlap: FloatArray

    def where(self, kept: NDArray[Any]) -> Candidates:
        return Candidates(*(column[kept] for column in self))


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
    """The pairs of one image whose boxes, or `boxes`, have an IoU of at least `floor`.

    For `regions`, it is the share of the detection that lies inside.
    """
    wanted, found = boxes or (truth.boxes, detections.boxes)
    crowd = np.zeros(len(truth), bool) if regions is None else regions
    labels = [rows.label * np.int32(by_class) for rows in (truth, detections)]
    index = BoxIndex(wanted, truth.image, labels[0], crowd, len(truth.images), offset)
    sizes: list[int] = []

    def search(span: tuple[int, int]) -> list[Any]:
        batches = []
        for batch in index.pairs(found, detections.image, labels[1], span, floor):
            batches.append(batch)
            sizes.append(len(batch[0]))
            require_few_pairs(sum(sizes), len(detections))
        return batches

    spans = parallel.chunks(len(detections), _DETECTIONS_PER_TASK)
    nothing = np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0)
    batches = [nothing, *chain.from_iterable(parallel.imap(search, spans, "Matching"))]
    return Candidates(*map(np.concatenate, zip(*batches, strict=True)))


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
    candidates = candidates.where(is_taking[candidates.detection])
    pairs = Pairs(*map(np.empty_like, candidates))
    _greedy.arrange_pairs(order, count, *candidates, last_wins, *pairs)
    values, levels = tested(pairs), np.array(floors, float)
    words = parallel.chunks(len(levels), THRESHOLDS_PER_WORD)
    passes, counted = np.empty((2, len(values)), np.uint32)
    made = np.empty((len(words), len(values)), np.uint32)
    for (start, stop), word in zip(words, made, strict=True):
        _greedy.passing_thresholds(values, levels[start:stop], passes)
        _greedy.match_objects(
            pairs.position, pairs.object, passes, roles, second_choice, word, counted
        )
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
    """The `Status` of the detections in `order`, of shape (floor, place in the order)."""
    pairs, made = take_in_turn(order, count, candidates, roles, floors, **rules)
    outcome = np.where(roles[pairs.object], Status.IGNORED, Status.TRUE_POSITIVE)
    status = np.full((len(floors), len(order)), Status.FALSE_POSITIVE, np.int8)
    pair, floor = np.nonzero(made)
    status[floor, pairs.position[pair]] = outcome[pair]
    return status


def by_score(detections: Detections, image: IndexArray | None = None) -> IndexArray:
    """All rows by falling score. Ties go by image, or by the `image` that is given, then by row."""
    return rank(detections.score, image=detections.image if image is None else image).rows


def running_counts(status: NDArray[np.int8], copies: IndexArray) -> tuple[FloatArray, FloatArray]:
    """The true and false positives after each one of them, where each is there `copies` times."""
    is_true = np.repeat(status == Status.TRUE_POSITIVE, copies * (status >= 0))
    true = np.cumsum(is_true, dtype=np.float64)
    return true, np.arange(1, len(true) + 1) - true


def log_average(recalls: FloatArray) -> float:
    """The geometric mean of the miss rates."""
    with np.errstate(divide="ignore"):
        return float(np.exp(np.log(1 - recalls).mean()))


def area_under_envelope(true: FloatArray, false: FloatArray, n_objects: float) -> float:
    envelope = raise_to_envelope(precisions(true, false))
    return float((np.diff(true, prepend=0) * envelope).sum() / n_objects)
