"""Join the evidence of all models into one ranking of suspects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._analysis.audit.evidence import Testimony, repeats
from deteval._analysis.pairing import pair_objects
from deteval._analysis.ranked_matches import MatchesAtIou
from deteval._data import Classes, Detections, GroundTruth, Images, Origin
from deteval._detection.matching.suppression import pairs_within, survivors
from deteval._detection.scores import DetectionScores
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray, OffsetArray
from deteval.protocols import COCO, Protocol

KINDS = ("missing", "wrong_class", "loose_box", "spurious", "duplicate")
LISTED, LIKELY = 0.1, 0.5  # the least suspicion of each
_PLAUSIBLE_SHARE, _PLAUSIBLE_COUNT = 0.1, 20  # of the objects, to be wrong in any one way
_SAME_PLACE = 0.5


class Suspects(NamedTuple):
    """Columns, from the likeliest error down."""

    kind: IndexArray  # into KINDS
    suspicion: FloatArray
    image: IndexArray  # into the joined images
    object: IndexArray  # the row of the label in the first model's ground truth, or -1
    witnesses: IndexArray  # (suspect, model): the row of the detection that speaks for it, or -1
    speaker: IndexArray  # the model with the most evidence

    def take(self, rows: NDArray[Any]) -> Suspects:
        return Suspects(*(column[rows] for column in self))


@dataclass(frozen=True, eq=False)
class Witness:
    """A model, with its rows of the first model's objects and its images among the joined ones."""

    testimony: Testimony
    detections: Detections
    objects: OffsetArray
    images: IndexArray


def find_suspects(
    matched: Sequence[MatchesAtIou], results: Sequence[DetectionScores], images: Images
) -> Suspects:
    """The models were scored on the same ground truth. Evidence is the mean over all of them."""
    truth = matched[0].table.truth

    def witness(own: MatchesAtIou, result: DetectionScores) -> Witness:
        objects, table = pair_objects(results[0], result, images), result.matches
        return Witness(
            Testimony(own), table.detections, objects, images.positions(table.truth.images.ids)
        )

    models = parallel.map_all(lambda pair: witness(*pair), list(zip(matched, results, strict=True)))
    found = np.mean([model.testimony.found[model.objects] for model in models], axis=0)
    counted, protocol = matched[0].weight > 0, results[0].protocol
    repeated = _repeated(truth, protocol, found, models[0].images, len(models))
    parts = [_missing(models, images), repeated]
    for kind in models[0].testimony.against:
        claims = [(model.testimony.against[kind], model.objects) for model in models]
        evidence = np.column_stack([claim.evidence[rows] for claim, rows in claims])
        witnesses = np.column_stack([claim.witness[rows] for claim, rows in claims])
        parts.append(
            _of_objects(kind, evidence * counted[:, None], witnesses, models[0].images[truth.image])
        )
    return _ranked(parts, int(counted.sum()))


def suspects_of_labels(truth: GroundTruth, protocol: Protocol) -> Suspects:
    """Without detections, only repeated labels show."""
    images = np.arange(len(truth.images), dtype=np.int32)
    return _ranked([_repeated(truth, protocol, np.zeros(len(truth)), images, 1)], len(truth))


def _repeated(
    truth: GroundTruth, protocol: Protocol, found: FloatArray, images: IndexArray, n_models: int
) -> Suspects:
    evidence = (repeats(truth, protocol, found) * ~truth.crowd)[:, None]
    nobody = np.full((len(truth), n_models), -1, np.int32)
    return _of_objects("duplicate", evidence, nobody, images[truth.image])


def _of_objects(
    kind: str, evidence: FloatArray, witnesses: IndexArray, image: IndexArray
) -> Suspects:
    rows = np.flatnonzero(evidence.mean(axis=1) >= LISTED).astype(np.int32)
    return Suspects(
        np.full(len(rows), KINDS.index(kind), np.int32), evidence[rows].mean(axis=1), image[rows],
        rows, witnesses[rows], evidence[rows].argmax(axis=1).astype(np.int32),
    )  # fmt: skip


def _missing(models: Sequence[Witness], images: Images) -> Suspects:
    """One suspect for each place, with each model's best detection there."""
    rows = [np.flatnonzero(model.testimony.missing >= LISTED / 2) for model in models]
    speaker, row = (
        np.repeat(np.arange(len(models), dtype=np.int32), list(map(len, rows))),
        np.concatenate(rows),
    )
    pairs = list(zip(models, rows, strict=True))
    everyone = Detections(
        images=images,
        classes=Classes.of([0]),
        origin=Origin(""),
        label=np.zeros(len(row), np.int32),
        image=np.concatenate([model.images[model.detections.image[own]] for model, own in pairs]),
        boxes=np.concatenate([model.detections.boxes[own] for model, own in pairs]),
        score=np.concatenate([model.testimony.missing[own] for model, own in pairs]),
    )
    order = np.argsort(-everyone.score, kind="stable")
    everyone, speaker, row = everyone.take(order), speaker[order], row[order]
    leads: BoolArray = survivors(everyone, COCO, [_SAME_PLACE])[0]
    leader, member, _ = pairs_within(everyone, COCO, _SAME_PLACE)
    own = np.arange(len(row))
    best = np.full((len(row), len(models)), len(row))  # the first in `order` is the best
    np.minimum.at(best, (np.r_[own, leader], speaker[np.r_[own, member]]), np.r_[own, member])
    evidence, witnesses = (
        np.append(everyone.score, [0])[best],
        np.append(row, [-1]).astype(np.int32)[best],
    )
    found = _of_objects("missing", evidence * leads[:, None], witnesses, everyone.image)
    return found._replace(object=np.full(len(found.object), -1, np.int32))


def _ranked(parts: Sequence[Suspects], n_objects: int) -> Suspects:
    """Evidence that very many labels share speaks more of the model than of them, so it shrinks."""
    plausible, weighed = _PLAUSIBLE_SHARE * n_objects + _PLAUSIBLE_COUNT, []
    for part in parts:
        as_strong = len(part.suspicion) - np.searchsorted(np.sort(part.suspicion), part.suspicion)
        weighed.append(
            part._replace(suspicion=part.suspicion * plausible / (plausible + as_strong - 1))
        )
    every = Suspects(*map(np.concatenate, zip(*weighed, strict=True)))
    every = every.take(np.argsort(-every.suspicion, kind="stable"))
    is_first = every.object < 0  # each label is listed once, for its likeliest fault
    is_first[np.unique(every.object, return_index=True)[1]] = True
    return every.take(is_first & (every.suspicion >= LISTED))
