"""Matching by itself, for those who want the match table and no score."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from deteval.data.annotations import Detections, GroundTruth
from deteval.data.join import join
from deteval.errors import InputError
from deteval.findings import emit_warnings
from deteval.matching.matcher import match_joined
from deteval.matching.table import MatchTable
from deteval.protocols import Protocol, resolve_protocol
from deteval.shapes.boxes import convert_boxes
from deteval.validation.rows import validate


def match(
    truth: GroundTruth, detections: Detections, protocol: str | Protocol = "coco"
) -> MatchTable:
    """Match a whole data set, at every threshold and in every area range of the protocol."""
    if not isinstance(truth, GroundTruth) or not isinstance(detections, Detections):
        raise InputError(
            "match takes GroundTruth.from_arrays(...) and Detections.from_arrays(...). For files "
            "or COCO objects, use deteval.evaluate(gt, dt).matches."
        )
    rules = resolve_protocol(protocol)
    truth, detections, repairs = validate(*join(truth, detections), rules)
    emit_warnings(repairs)
    return match_joined(truth, detections, rules)


def match_boxes(
    boxes: ArrayLike,
    scores: ArrayLike,
    objects: ArrayLike,
    *,
    box_format: str = "xyxy",
    crowd: ArrayLike | None = None,
    protocol: str | Protocol = "coco",
    iou: float | Sequence[float] | None = None,
    max_dets: int | Sequence[int] | None = None,
    area_ranges: Mapping[str, tuple[float, float]] | None = None,
) -> MatchTable:
    """Match the detected `boxes` of one image and class to its `objects`.

    >>> table = match_boxes([[0, 0, 10, 8], [0, 0, 10, 10]], [0.9, 0.8], [[0, 0, 10, 10]])
    >>> table.at(0.5).true_positive, table.at(0.9).true_positive
    (array([ True, False]), array([False,  True]))
    """
    found, wanted = (convert_boxes(each, box_format, "xywh") for each in (boxes, objects))
    zeros = np.zeros(len(wanted), int)
    truth = GroundTruth.from_arrays(zeros, zeros, wanted, box_format="xywh", crowd=crowd)
    zeros = np.zeros(len(found), int)
    detections = Detections.from_arrays(zeros, zeros, found, scores, box_format="xywh")
    rules = resolve_protocol(protocol, iou=iou, max_dets=max_dets, area_ranges=area_ranges)
    return match(truth, detections, rules)
