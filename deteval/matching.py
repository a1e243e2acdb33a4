"""Matching by itself, for those who want the match table and no score."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from deteval._data import Detections, GroundTruth
from deteval._data.flags import as_flags
from deteval._data.shapes.boxes import convert_boxes, iou_matrix
from deteval._detection.matching.table import Matches, MatchTable, Status
from deteval._detection.pipeline import PipelineRun, ScoringOptions, run_pipeline
from deteval._io.join import align
from deteval._utils.arrays import FloatArray, check_column
from deteval._utils.choices import BoxFormat, ProtocolName
from deteval._utils.errors import Accept, InputError, emit_warnings
from deteval.protocols import Protocol
from deteval.protocols._published import RuleOptions
from deteval.protocols._stated import has_shapes_for, held_geometry

__all__ = ["MatchTable", "Matches", "Status", "box_iou", "match", "match_boxes"]


def box_iou(
    boxes: ArrayLike,
    others: ArrayLike,
    *,
    box_format: BoxFormat = "xyxy",
    crowd: ArrayLike | None = None,
) -> FloatArray:
    """Compute the intersection over union of every box with every other.

    Parameters
    ----------
    boxes, others : array-like of shape (n, 4) and (m, 4)
        Finite coordinates. Boxes that only touch, or have no area, overlap by 0.
    box_format : {"xyxy", "xywh", "cxcywh", "yxyx", "yxhw"}, default "xyxy"
        The format of both.
    crowd : array-like of shape (m,), optional
        Where one of `others` is flagged, the intersection is divided by the area of the box alone.

    Returns
    -------
    ndarray of shape (n, m)
        Overlaps from 0 to 1.

    Examples
    --------
    >>> box_iou([[0, 0, 10, 10]], [[0, 0, 10, 20], [50, 50, 60, 60]])
    array([[0.5, 0. ]])
    """
    first, second = (convert_boxes(side, box_format, "xywh") for side in (boxes, others))
    if not (np.isfinite(first).all() and np.isfinite(second).all()):
        raise InputError("boxes must be finite: found NaN or infinity.", "non-finite")
    crowds = np.zeros(len(second), bool) if crowd is None else as_flags(crowd, "crowd")
    check_column(crowds, "crowd", len(second))
    return iou_matrix(first, second, crowds)


def match(
    truth: GroundTruth,
    detections: Detections,
    protocol: ProtocolName | str | Protocol | None = None,
    *,
    accept: Accept = None,
) -> MatchTable:
    """Match a whole data set, at every threshold and in every area range of the protocol.

    Images and classes are joined, rows are checked and wrong input is refused as in
    `deteval.evaluate`. Rows of classes that the ground truth does not list are kept, where
    `evaluate` leaves them out.

    Parameters
    ----------
    truth : GroundTruth
        From `deteval.read` or `GroundTruth.from_arrays`.
    detections : Detections
        From `deteval.read` or `Detections.from_arrays`.
    protocol : str or Protocol, optional
        The rules, as for `deteval.evaluate`.
    accept : list of str, optional
        The codes of refusals that are to be warnings instead, as for `deteval.evaluate`.

    Returns
    -------
    MatchTable
        The matches, with rows in input order.
    """
    if not isinstance(truth, GroundTruth) or not isinstance(detections, Detections):
        raise InputError(
            "match takes a GroundTruth and a Detections, from deteval.read or from_arrays. For "
            "files or COCO objects, use deteval.evaluate(gt, dt).matches."
        )
    run = _run(truth, detections, RuleOptions.parse(protocol))
    reported = [*run.log.findings, *run.repairs]
    findings = [one for one in run.check().findings if one.refuses or one in reported]
    emit_warnings(findings, accept=accept)
    return run.table


def _run(truth: GroundTruth, detections: Detections, rules: RuleOptions) -> PipelineRun:
    """Join the inputs and run the pipeline, keeping the rows of every class."""
    rules.protocol.refuse_benchmark("Matching alone")
    truth, detections, log = align(truth, detections)
    held = held_geometry(truth, detections) if rules.named is None else None
    if held and detections.shapes is not None and has_shapes_for(truth, held):
        rules = RuleOptions.parse(iou_type=held)
    return run_pipeline(truth, detections, ScoringOptions(rules), log, keep_unknown_classes=True)


def match_boxes(
    boxes: ArrayLike,
    scores: ArrayLike,
    objects: ArrayLike,
    *,
    box_format: BoxFormat = "xyxy",
    crowd: ArrayLike | None = None,
    protocol: ProtocolName | str | Protocol = "coco",
    iou: float | Sequence[float] | None = None,
    max_dets: int | Sequence[int] | None = None,
    area_ranges: Mapping[str, tuple[float, float]] | None = None,
) -> MatchTable:
    """Match the detected `boxes` of one image and class to its `objects`.

    Parameters
    ----------
    boxes : array-like of shape (n_detections, 4)
        The detections.
    scores : array-like of shape (n_detections,)
        Their confidences. Higher scores choose first, and equal ones keep their order.
    objects : array-like of shape (n_objects, 4)
        The ground truth.
    box_format : {"xyxy", "xywh", "cxcywh", "yxyx", "yxhw"}, default "xyxy"
        The format of `boxes` and `objects`.
    crowd : array-like of shape (n_objects,), optional
        Which objects are crowd regions.
    protocol : str or Protocol, default "coco"
        The rules, as for `deteval.evaluate`.
    iou, max_dets, area_ranges : optional
        Changes to the protocol, as for `deteval.evaluate`.

    Returns
    -------
    MatchTable
        The matches, with rows in input order.

    Examples
    --------
    >>> table = match_boxes([[0, 0, 10, 8], [0, 0, 10, 10]], [0.9, 0.8], [[0, 0, 10, 10]])
    >>> table.at(0.5).true_positive, table.at(0.9).true_positive
    (array([ True, False]), array([False,  True]))
    """
    boxes, objects = (convert_boxes(side, box_format, "xywh") for side in (boxes, objects))
    zeros = np.zeros(len(objects), int)
    truth = GroundTruth.from_arrays(zeros, zeros, objects, box_format="xywh", crowd=crowd)
    zeros = np.zeros(len(boxes), int)
    detections = Detections.from_arrays(zeros, zeros, boxes, scores, box_format="xywh")
    rules = RuleOptions.parse(protocol, iou=iou, max_dets=max_dets, area_ranges=area_ranges)
    run = _run(truth, detections, rules)
    emit_warnings([*run.log.findings, *run.repairs])
    return run.table
