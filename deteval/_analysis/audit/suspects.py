"""Join the evidence of all models into one ranking of suspects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from deteval._analysis.audit.evidence import ModelEvidence, repeats
from deteval._analysis.comparable import pair_objects
from deteval._analysis.ranked_matches import MatchesAtIou
from deteval._data import Classes, Detections, GroundTruth, Images, Origin
from deteval._detection.matching.suppression import pairs_within, survivors
from deteval._detection.matching.table import MatchTable
from deteval._detection.scores import DetectionScores
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, OffsetArray
from deteval.protocols import COCO, Protocol

KINDS = ("missing", "wrong_class", "loose_box", "spurious", "duplicate")
LISTED, LIKELY = 0.1, 0.5  # the least suspicion of a listed suspect, and of a likely one
_PLAUSIBLE_SHARE, _PLAUSIBLE_COUNT = 0.1, 20  # of the labels that have one kind of error
_SAME_PLACE = 0.5
# A report asks for one model's suspects in its diagnosis, its advice and its list of them.
_OF_TABLES: WeakKeyDictionary[MatchTable, dict[float, Suspects]] = WeakKeyDictionary()


class Suspects(NamedTuple):
    """The suspected label errors as columns, from the likeliest down."""

    kind: IndexArray  # into KINDS
    suspicion: FloatArray
    image: IndexArray  # into the joined images
    object: IndexArray  # the row of the label in the first model's ground truth, or -1
    detection_rows: IndexArray  # (suspect, model): the row of the supporting detection, or -1
    best_model: IndexArray  # the model with the most evidence

    def take(self, rows: NDArray[Any]) -> Suspects:
        return Suspects(*(column[rows] for column in self))


@dataclass(frozen=True, eq=False)
class _JoinedModel:
    """A model's evidence, with the indices that join its rows to those of the other models."""

    evidence: ModelEvidence
    detections: Detections
    objects: OffsetArray  # its row for each object of the first model
    images: IndexArray  # the position of each of its images among the joined images


def find_suspects(
    matched: Sequence[MatchesAtIou], results: Sequence[DetectionScores], images: Images
) -> Suspects:
    """Rank the suspects by the mean evidence of models that share their ground truth."""
    truth = matched[0].table.truth

    def joined(at: int) -> _JoinedModel:
        table, objects = results[at].matches, pair_objects(results[0], results[at], images)
        positions = images.positions(table.truth.images.ids)
        return _JoinedModel(ModelEvidence(matched[at]), table.detections, objects, positions)

    models = parallel.map_all(joined, range(len(results)))
    found_score = np.mean([model.evidence.found_score[model.objects] for model in models], axis=0)
    counted, protocol = matched[0].weight > 0, results[0].protocol
    repeated = _repeated(truth, protocol, found_score, models[0].images, len(models))
    parts = [_missing(models, images), repeated]
    for kind in models[0].evidence.against:
        by_model = [(model.evidence.against[kind], model.objects) for model in models]
        evidence = np.column_stack([one.strength[rows] for one, rows in by_model])
        detection_rows = np.column_stack([one.detection_row[rows] for one, rows in by_model])
        parts.append(
            _of_objects(
                kind, evidence * counted[:, None], detection_rows, models[0].images[truth.image]
            )
        )
    return _ranked(parts, int(counted.sum()))


def suspects_of_model(matched: MatchesAtIou, result: DetectionScores) -> Suspects:
    """Rank the suspects by one model's evidence, once for each table of matches and threshold."""
    by_iou = _OF_TABLES.setdefault(matched.table, {})
    if matched.iou not in by_iou:
        by_iou[matched.iou] = find_suspects([matched], [result], matched.table.truth.images)
    return by_iou[matched.iou]


def suspects_of_labels(truth: GroundTruth, protocol: Protocol) -> Suspects:
    """Rank the repeated labels, which are the only errors that show without detections."""
    images = np.arange(len(truth.images), dtype=np.int32)
    return _ranked([_repeated(truth, protocol, np.zeros(len(truth)), images, 1)], len(truth))


def _repeated(
    truth: GroundTruth,
    protocol: Protocol,
    found_score: FloatArray,
    images: IndexArray,
    n_models: int,
) -> Suspects:
    evidence = (repeats(truth, protocol, found_score) * ~truth.crowd)[:, None]
    no_rows = np.full((len(truth), n_models), -1, np.int32)
    return _of_objects("duplicate", evidence, no_rows, images[truth.image])


def _of_objects(
    kind: str, evidence: FloatArray, detection_rows: IndexArray, image: IndexArray
) -> Suspects:
    rows = np.flatnonzero(evidence.mean(axis=1) >= LISTED).astype(np.int32)
    return Suspects(
        np.full(len(rows), KINDS.index(kind), np.int32), evidence[rows].mean(axis=1), image[rows],
        rows, detection_rows[rows], evidence[rows].argmax(axis=1).astype(np.int32),
    )  # fmt: skip


def _missing(models: Sequence[_JoinedModel], images: Images) -> Suspects:
    """Return one suspect for each place without a label, with each model's best detection there."""
    rows = [np.flatnonzero(model.evidence.missing >= LISTED / 2) for model in models]
    best_model, row = (
        np.repeat(np.arange(len(models), dtype=np.int32), list(map(len, rows))),
        np.concatenate(rows),
    )
    pairs = list(zip(models, rows, strict=True))
    pooled = Detections(
        images=images,
        classes=Classes.of([0]),
        origin=Origin(""),
        label=np.zeros(len(row), np.int32),
        image=np.concatenate([model.images[model.detections.image[kept]] for model, kept in pairs]),
        boxes=np.concatenate([model.detections.boxes[kept] for model, kept in pairs]),
        score=np.concatenate([model.evidence.missing[kept] for model, kept in pairs]),
    )
    order = np.argsort(-pooled.score, kind="stable")
    pooled, best_model, row = pooled.take(order), best_model[order], row[order]
    leads: BoolArray = survivors(pooled, COCO, [_SAME_PLACE])[0]
    leader, member, _ = pairs_within(pooled, COCO, _SAME_PLACE)
    places = np.arange(len(row))
    best = np.full((len(row), len(models)), len(row))  # the first in `order` is the best
    np.minimum.at(
        best, (np.r_[places, leader], best_model[np.r_[places, member]]), np.r_[places, member]
    )
    evidence, detection_rows = (
        np.append(pooled.score, [0])[best],
        np.append(row, [-1]).astype(np.int32)[best],
    )
    suspects = _of_objects("missing", evidence * leads[:, None], detection_rows, pooled.image)
    return suspects._replace(object=np.full(len(suspects.object), -1, np.int32))


def _ranked(parts: Sequence[Suspects], n_objects: int) -> Suspects:
    """Merge the kinds. Evidence that very many labels share is reduced: it points to the model."""
    plausible, weighed = _PLAUSIBLE_SHARE * n_objects + _PLAUSIBLE_COUNT, []
    for part in parts:
        as_strong = len(part.suspicion) - np.searchsorted(np.sort(part.suspicion), part.suspicion)
        weighed.append(
            part._replace(suspicion=part.suspicion * plausible / (plausible + as_strong - 1))
        )
    ranked = Suspects(*map(np.concatenate, zip(*weighed, strict=True)))
    ranked = ranked.take(np.argsort(-ranked.suspicion, kind="stable"))
    is_first = ranked.object < 0  # each label is listed once, for its likeliest fault
    is_first[np.unique(ranked.object, return_index=True)[1]] = True
    return ranked.take(is_first & (ranked.suspicion >= LISTED))


@dataclass(frozen=True, eq=False)
class LabelErrors:
    """The detections that suggest a missing label or a wrong class, by descending score."""

    confident: float  # the lowest score that was considered
    detection: IndexArray
    object: IndexArray  # the object of another class that it overlaps; -1 if there is none

    def __len__(self) -> int:
        return len(self.detection)


def label_errors_of(
    matched: MatchesAtIou, result: DetectionScores, confident: float | None
) -> LabelErrors:
    """Return one model's likely suspects of those two kinds, from the score `confident` up."""
    suspects = suspects_of_model(matched, result)
    is_kind = np.isin(suspects.kind, [KINDS.index("missing"), KINDS.index("wrong_class")])
    suspects = suspects.take(is_kind & (suspects.suspicion >= LIKELY))
    rows = suspects.detection_rows[:, 0]
    score = matched.table.detections.score[rows]
    if confident is None:
        confident = float(score.min(initial=np.inf))
    order = np.argsort(-score, kind="stable")[: np.count_nonzero(score >= confident)]
    return LabelErrors(confident, rows[order], suspects.object[order])
