"""Ranks the detections, and leaves out those past `max_dets` or caught by a filter."""

from __future__ import annotations

import numpy as np

from deteval._data import Annotations, Detections, GroundTruth
from deteval._data.copies import find_copies
from deteval._data.id_tables import listed_classes
from deteval._data.ranking import Ranking, group_rows, rank, rank_in_group
from deteval._utils.arrays import BoolArray, IndexArray
from deteval.protocols import Protocol


def labels_of(rows: Annotations, protocol: Protocol) -> IndexArray:
    return np.zeros(len(rows), np.int32) if protocol.class_agnostic else rows.label


def class_count(truth: GroundTruth, protocol: Protocol) -> int:
    return 1 if protocol.class_agnostic else len(truth.classes)


def discarded_objects(truth: GroundTruth, protocol: Protocol) -> BoolArray:
    """Flag the objects that the protocol treats as if they were not in the file."""
    discarded = ~(truth.area > 0) if protocol.empty_boxes == "drop" else np.zeros(len(truth), bool)
    if drops_repeats(truth, protocol):
        discarded[find_copies(truth)[0]] = True
    return discarded


def drops_repeats(truth: GroundTruth, protocol: Protocol) -> bool:
    return protocol.repeated_labels == "drop" and truth.conventions.class_key == "index"


def pooled_order(rows: Annotations) -> IndexArray:
    """With classes pooled, pycocotools breaks ties by class before the order of the rows."""
    return group_rows(rows.label, len(rows.classes))[0]


def select_detections(truth: GroundTruth, detections: Detections, protocol: Protocol) -> Ranking:
    """Rank the detections that are scored by class, each with its place under `max_dets`."""
    if protocol.class_agnostic:
        order = pooled_order(detections)
        ranking = rank(detections.score[order], image=detections.image[order])
        ranking = ranking._replace(rows=order[ranking.rows])
    else:
        ranking = rank(detections.score, detections.label, len(truth.classes), detections.image)
    if protocol.cap_scope != "image_and_class":
        ranking = Ranking(
            ranking.rows, ranking.starts, _rank_under_limit(ranking, detections, protocol)
        )
    # The limit comes first: a detection that a filter removes has still used up its place.
    if protocol.max_dets:
        limit = protocol.max_dets[-1]
        if protocol.cap_follows_objects:
            objects = truth.image[~discarded_objects(truth, protocol)]
            limit = max(limit, int(np.bincount(objects).max(initial=0)))
        ranking = ranking.keep(ranking.rank_in_image < min(limit, len(detections)))
    for admitted in _filters(truth, detections, protocol):
        ranking = ranking.keep(admitted[ranking.rows])
    return ranking


def listed_in_image(detections: Detections, *keys: str) -> BoolArray:
    """Whether each detection's class is in one of these lists of its image's fields."""
    classes = detections.classes
    cells = [
        image * len(classes) + label
        for image, entry in enumerate(detections.images.fields)
        for key in keys
        for class_id in listed_classes(entry, key)
        if (label := classes.index.get(classes.resolve(class_id))) is not None
    ]
    return np.isin(_cells(detections), cells)


def _cells(rows: Annotations) -> np.typing.NDArray[np.int64]:
    return rows.image.astype(np.int64) * len(rows.classes) + rows.label


def _rank_under_limit(ranking: Ranking, detections: Detections, protocol: Protocol) -> IndexArray:
    if protocol.cap_scope == "class":
        return rank_in_group(ranking.starts)
    by_image = rank(detections.score, detections.image, len(detections.images))
    rank_in_image = np.empty(len(detections), np.int32)
    rank_in_image[by_image.rows] = by_image.rank_in_image
    return rank_in_image[ranking.rows]


def _filters(truth: GroundTruth, detections: Detections, protocol: Protocol) -> list[BoolArray]:
    filters = []
    if protocol.score_floor is not None:
        filters.append(detections.score >= protocol.score_floor)
    if protocol.empty_boxes == "drop":
        filters.append(detections.areas() > 0)
    if protocol.empty_boxes == "drop_detections":
        filters.append((detections.boxes[:, 2] > 0) & (detections.boxes[:, 3] > 0))
    if protocol.verified_only:
        present = np.isin(_cells(detections), _cells(truth)[~discarded_objects(truth, protocol)])
        filters.append(
            present | listed_in_image(detections, "pos_category_ids", "neg_category_ids")
        )
    return filters
