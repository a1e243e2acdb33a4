"""Rows that cannot be scored."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from deteval.arrays import Flags, Floats, is_missing
from deteval.data.columns import Detections, GroundTruth, Rows
from deteval.errors import Finding, InputError, counted, shown


@dataclass(frozen=True, eq=False)
class Fault:
    code: str
    rows: Rows
    flagged: Flags
    describe: Callable[[int], str]  # what is wrong with one row
    advice: str

    def message(self) -> str:
        row, count = int(self.flagged.argmax()), int(self.flagged.sum())
        others = f" ({counted(count, self.rows.noun)} in all)" if count > 1 else ""
        return f"{self.rows.place(row)}: {self.describe(row)}{others}. {self.advice}"


def require_valid(truth: GroundTruth, detections: Detections) -> None:
    """Refuse the first kind of invalid row. The two sides are joined."""
    for fault in _faults(truth, detections):
        if fault.flagged.any():
            raise InputError(fault.message(), fault.code)


def leave_out_unknown_classes(
    truth: GroundTruth, detections: Detections
) -> tuple[GroundTruth, Detections, list[Finding]]:
    """Drop rows of classes that the ground truth does not list, as pycocotools does."""
    declared = truth.classes.declared
    if declared is None or declared.all():
        return truth, detections, []
    findings = []
    for rows in (truth, detections):
        unknown = ~declared[rows.label]
        if unknown.any():
            row, count = int(unknown.argmax()), int(unknown.sum())
            message = (
                f"{rows.place(row)}: category {shown(rows.classes.ids[rows.label[row]])} is not "
                f"among the ground truth's classes. {counted(count, rows.noun)} of such classes "
                "went unscored."
            )
            findings.append(Finding("unknown-class", message, count))
    known = truth.classes.with_ids(truth.classes.ids[each] for each in np.flatnonzero(declared))
    return truth.on_tables(truth.images, known), detections.on_tables(truth.images, known), findings


def _faults(truth: GroundTruth, detections: Detections) -> Iterator[Fault]:
    for rows in (truth, detections):
        yield from _number_faults(rows, "bbox", rows.boxes)
    yield from _number_faults(truth, "area", truth.area)
    yield from _number_faults(detections, "score", detections.score)
    yield Fault(
        "negative-size",
        truth,
        (truth.boxes[:, 2] < 0) | (truth.boxes[:, 3] < 0),
        lambda row: (
            f"the box {truth.boxes[row].tolist()} (x, y, width, height) has a negative size"
        ),
        "Put its corners in order.",
    )
    declared = truth.images.declared
    if declared is not None and not declared.all():
        for rows in (truth, detections):
            yield Fault(
                "unknown-image",
                rows,
                ~declared[rows.image],
                lambda row: f"this image is not among the images of {truth.origin.name}",
                "Check that both sides are of the same split and number their images alike.",
            )


def _number_faults(rows: Rows, field: str, values: Floats) -> Iterator[Fault]:
    if np.isfinite(values).all():
        return
    table = values.reshape(len(rows), -1)
    yield Fault(
        f"missing-{field}",
        rows,
        np.all(is_missing(table), axis=1),
        lambda row: f"there is no {field}",
        f"Every {rows.noun} needs one.",
    )
    yield Fault(
        "non-finite",
        rows,
        ~np.all(np.isfinite(table), axis=1),
        lambda row: f"the {field} is {values[row].tolist()}".replace("nan", "NaN"),
        "Only finite numbers can be scored.",
    )
