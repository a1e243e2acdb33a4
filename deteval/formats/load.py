"""Reads the two sides, whatever they are, and joins them."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol, Unpack, cast

from deteval._utils import parallel
from deteval.data.annotations import Detections, GroundTruth
from deteval.data.join import join
from deteval.findings import Finding
from deteval.formats.coco import CocoSource
from deteval.formats.options import ID_FORMATS, ReadOptions, Side, check_options
from deteval.formats.reading import Log, Reading, how_joined
from deteval.formats.sources import read_side


class Frame(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class CocoObject(Protocol):
    dataset: Any


TruthSource = CocoSource | CocoObject | Frame | GroundTruth
DetectionSource = CocoSource | CocoObject | Frame | Detections


class Loaded(NamedTuple):
    """Both sides, on the same tables and in the same coordinates."""

    truth: GroundTruth
    detections: Detections
    notes: tuple[str, ...]  # how they were read and joined
    findings: tuple[Finding, ...]


def load(
    gt: TruthSource, dt: DetectionSource, iou_type: str = "bbox", **options: Unpack[ReadOptions]
) -> Loaded:
    check_options(options)
    truth_side, detection_side = (Side.of(role, iou_type, options) for role in ("gt", "dt"))
    reading_truth = parallel.start(lambda: read_side(gt, truth_side))
    detection_side = detection_side._replace(
        truth=lambda: cast(GroundTruth, reading_truth.result().rows)
    )
    first, second = parallel.run_beside(reading_truth, lambda: read_side(dt, detection_side))
    truth, detections = cast(GroundTruth, first.rows), cast(Detections, second.rows)
    notes = how_read(first, second)
    findings = [*first.findings, *second.findings]
    if all(value is None for value in options.values()) and _share_ids(truth, detections):
        truth, detections = join(truth, detections)
        notes += [how_joined(truth)] if notes else []
    else:
        from deteval.align.images import link

        truth, detections = link(first, second, options, Log(notes, findings))
    return Loaded(truth, detections, tuple(notes), tuple(findings))


def how_read(truth: Reading, detections: Reading) -> list[str]:
    return [
        f"{title}: {reading.rows.origin.name}, read as {reading.how}."
        for title, reading in (("Ground truth", truth), ("Detections", detections))
        if reading.how
    ]


def _share_ids(truth: GroundTruth, detections: Detections) -> bool:
    """Whether the detections are in pixels and have only ids, which are the ground truth's."""
    return (
        {truth.origin.format, detections.origin.format} <= ID_FORMATS
        and not (truth.normalised or detections.normalised)
        and not any(detections.images.fields)
        and not any(detections.classes.fields)
        and truth.images.index.keys() >= set(detections.images.ids)
        and truth.classes.index.keys() >= set(detections.classes.ids)
    )
