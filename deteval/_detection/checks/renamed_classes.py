"""Finds the classes that the detector knows by another name, as "couch" for "sofa"."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from deteval._data import Detections, GroundTruth, Id
from deteval._detection.checks.search import class_aps
from deteval._io.box_sample import MATCH_IOU, BoxSample, rows_in
from deteval._utils.arrays import BoolArray, FloatArray, IndexArray
from deteval._utils.errors import Finding, short_repr, suggest
from deteval._utils.text import pluralize
from deteval.protocols import COCO

_SHARE = 0.25  # of a class's detected objects, for one of several names that it stands for
_USEFUL_AP = 0.1  # at IoU 0.5; stray detections on a class that the model lacks stay below it
_GOOD_AP = 0.5
_ENOUGH, _ENOUGH_IF_GOOD = 5, 3  # objects, for the boxes alone to show that two names are one
_SIMILAR = 0.6  # as difflib measures it; "motorcycle" and "motorbike" have 0.63


def check_renamed_classes(truth: GroundTruth, detections: Detections) -> list[Finding]:
    """Give the whole class map if names that only the detections have lie on undetected classes.

    A model that confuses two classes is not reported, since it has the right name too.
    """
    names, classes = dict(detections.metadata.detector_names), truth.classes
    if not names or not classes.has_names or any(map(classes.ids_named, names.values())):
        return _find_class_map(truth, detections, set(names))
    # No name is shared, so the classes were joined by id. That is undone, and then judged.
    apart = classes.with_ids([*classes.ids, *names.values()])
    by_name = [names.get(class_id, class_id) for class_id in classes.ids]
    findings = _find_class_map(
        truth.reindex(truth.images, apart),
        detections.reindex(truth.images, apart, class_ids=by_name),
        set(),
    )
    pairs = {pair for one in findings for pair in dict(one.hints)["class_map"].items()}
    differing = pairs - set(zip(by_name, classes.names, strict=True))
    return findings if len(differing) >= min(2, len(pairs)) else []


def _find_class_map(truth: GroundTruth, detections: Detections, known: set[Id]) -> list[Finding]:
    """Find the renamed classes, leaving out those `known` to the detector by the right name."""
    classes = truth.classes
    n_objects = np.bincount(truth.label[~truth.crowd], minlength=len(classes))
    is_unlisted = n_objects == 0 if classes.declared is None else ~classes.declared
    if not is_unlisted.any() or not classes.has_names:
        return []
    n_detections = np.bincount(detections.label, minlength=len(classes))
    is_named = np.array([not name.removeprefix("-").isdigit() for name in classes.names])
    is_source = is_unlisted & is_named & (n_detections > 0)
    is_target = (n_objects > 0) & (n_detections == 0)
    is_target &= np.array([class_id not in known for class_id in classes.ids])
    if not (is_source.any() and is_target.any()):
        return []
    sources, targets, votes = _voted_pairs(truth, detections, is_source, is_target)
    if not len(votes):
        return []
    ap = _ap_after_renaming(truth, detections, sources, targets)
    names = [(classes.names[s], classes.names[t]) for s, t in zip(sources, targets, strict=True)]
    are_alike = np.array([_are_alike(*pair) for pair in names])
    is_useful = ap[targets] >= _USEFUL_AP
    if not (kept := is_useful | are_alike).any():
        return []
    class_map = dict(sorted(pair for pair, is_kept in zip(names, kept, strict=True) if is_kept))
    first = int(np.argmax(votes * kept))
    row, renamed = int((detections.label == sources[first]).argmax()), np.unique(targets[kept])
    message = (
        f"{detections.location(row)}: detections of category {short_repr(names[first][0])} lie on "
        f"objects of category {short_repr(names[first][1])}. The detector seems to have other "
        f"names for {pluralize(len(renamed), 'class', 'classes')}; read that way, "
        f"their mAP@0.5 is about {ap[renamed].mean():.2f}: "
    )
    n_useful, n_good = votes[is_useful].sum(), votes[ap[targets] >= _GOOD_AP].sum()
    is_certain = n_useful >= _ENOUGH or n_good >= _ENOUGH_IF_GOOD or are_alike.any()
    advice = suggest("pass {}.", class_map=class_map)
    count = int(n_detections[sources[kept]].sum())
    return [Finding("class-mapping", message + advice, count, tolerated=not is_certain)]


def _voted_pairs(
    truth: GroundTruth, detections: Detections, is_source: BoolArray, is_target: BoolArray
) -> tuple[IndexArray, IndexArray, IndexArray]:
    """Pair the detections' classes with those of the objects under them, and count the objects.

    Each object votes for the class of its most confident detection.
    """
    rows = rows_in(detections, truth.image[is_target[truth.label]])
    rows = rows[is_source[detections.label[rows]]]
    if not len(rows):
        return rows, rows, rows
    predicted, actual = BoxSample.of_rows(truth, detections, rows).class_pairs()
    n_classes = len(is_source)
    cells, votes = np.unique(predicted.astype(np.int64) * n_classes + actual, return_counts=True)
    sources, targets = np.divmod(cells, n_classes)
    most_of_source, most_of_target = np.zeros((2, n_classes), np.int64)
    np.maximum.at(most_of_source, sources, votes)
    is_pair = is_target[targets] & (votes == most_of_source[sources])
    np.maximum.at(most_of_target, targets[is_pair], votes[is_pair])
    # Several names may stand for one class, as "car" and "bus" for "vehicle".
    is_major = (votes >= _ENOUGH) & (votes >= _SHARE * np.bincount(targets, votes)[targets])
    pairs = np.flatnonzero(is_pair & ((votes == most_of_target[targets]) | is_major))
    pairs = pairs[np.unique(sources[pairs], return_index=True)[1]]  # a tie has one winner
    return sources[pairs], targets[pairs], votes[pairs].astype(np.int32)


def _ap_after_renaming(
    truth: GroundTruth, detections: Detections, sources: IndexArray, targets: IndexArray
) -> FloatArray:
    """Compute the AP of boxes at IoU 0.5, by class, with only the renamed detections."""
    labels = np.full(len(truth.classes), -1, np.int32)
    labels[sources] = targets
    renamed = replace(detections, shapes=None).take(labels[detections.label] >= 0)
    renamed = replace(renamed, label=labels[renamed.label])
    rules = COCO.derive(iou_thresholds=(MATCH_IOU,), max_dets=())
    return class_aps(replace(truth, shapes=None), renamed, rules)[0][:, 0]


def _are_alike(one: str, other: str) -> bool:
    from difflib import SequenceMatcher

    one, other = sorted((one.casefold(), other.casefold()), key=len)
    is_close = len(one) > 3 and SequenceMatcher(None, one, other).ratio() >= _SIMILAR
    return is_close or (len(one) > 1 and other.startswith(one))
