"""YOLO poses: a box, then two or three numbers for each keypoint, a score and a track id."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from deteval._data.shapes.keypoints import Keypoints
from deteval._io.formats.text import Fields, Lines, describe_fields, track_column
from deteval._io.options import SourceOptions
from deteval._io.parsers.layouts import sample_rows
from deteval._io.parsers.text_files import ragged_numbers, require
from deteval._io.tables.cells import Cells
from deteval._utils.arrays import FloatArray
from deteval._utils.errors import InputError, short_repr

Shape = tuple[int, int]  # the keypoints, and the numbers for each
_COCO_KEYPOINTS = 17


class PoseSettings(NamedTuple):
    shape: Shape | None = None
    sigmas: tuple[float, ...] = ()


def pose_settings(path: str, document: Any) -> PoseSettings:
    """Read the `kpt_shape` and `kpt_oks_sigmas` of a data.yaml."""
    if not isinstance(document, dict) or not document.get("kpt_shape"):
        return PoseSettings()
    shape, sigmas = document["kpt_shape"], document.get("kpt_oks_sigmas") or []
    try:
        count, size = map(int, shape)
        values = np.array(sigmas, np.float32).ravel()  # as Ultralytics holds them
        if size in (2, 3) and count > 0 and len(values) in (0, count) and (values > 0).all():
            return PoseSettings((count, size), tuple(values.tolist()))
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"{path}: kpt_shape is {short_repr(shape)} and kpt_oks_sigmas is {short_repr(sigmas)}. "
        "Give the number of keypoints and 2 or 3, and one sigma above 0 for each or none.",
        "keypoint-count",
    )


def fits_pose(cells: Cells, shape: Shape) -> bool:
    """Whether the rows are as long as poses of so many keypoints."""
    longest = int(cells.width.max(initial=0))
    return any(0 <= longest - 5 - shape[0] * size <= 2 for size in (2, 3)) and (
        cells.width[cells.width > 7].min(initial=longest) >= longest - 1
    )


def pose_fields(lines: Lines, options: SourceOptions, stated: Shape | None) -> Fields:
    """Return the rows' boxes and scores, and their keypoints if those are scored."""
    cells, only_boxes = lines.cells, options.shapes == "boxes"
    if not len(cells) or (only_boxes and not options.is_detections and np.ptp(cells.width)):
        require(cells, lines.counts >= 4, "a class and a box")
        shapes = None if only_boxes else Keypoints.from_user([])
        return Fields(
            lines.numbers(), "{} keypoints", {"shapes": shapes}, "cxcywh", (), only_boxes, stated
        )
    expected = "a class, a box, and x, y and perhaps a visibility for each keypoint"
    require(cells, cells.width >= 7, expected)
    usual, last = int(np.bincount(cells.width).argmax()), cells.plain_numbers(cells.width - 1)
    is_whole = (last >= 1) & (last % 1 == 0)
    shortest = int(cells.width.min())
    if (
        options.is_detections
        and np.ptp(cells.width) == 1
        and is_whole[cells.width > shortest].all()
    ):
        usual, has_id = shortest, cells.width > shortest  # tracking gave only some frames ids
    else:
        require(cells, cells.width == usual, f"{usual} fields, as the other rows have")
        has_id = np.zeros(len(cells), bool)
    sample = cells.take(np.arange(len(cells))[sample_rows(len(cells))])
    rest = ragged_numbers(sample, 5, sample.width - usual)[0].reshape(len(sample), -1)
    layout = _layout(rest, options.is_detections, stated)
    if layout is None:
        expected = f"a class, a box and {stated[0]} keypoints" if stated else expected
        problem = f"{cells.origin.location(0)}: found {short_repr(cells.line(0))}"
        raise InputError(f"{problem}, but expected {expected}.", "keypoint-count")
    count, size, has_score, all_have_ids = layout
    end, has_id = 5 + count * size, has_id | all_have_ids
    columns = track_column(np.where(has_id, last, np.nan)) if has_id.any() else {}
    if has_score:
        columns["score"] = cells.numbers(end, "the score")
    if not only_boxes:
        points = ragged_numbers(cells, 5, cells.width - end)[0].reshape(len(cells), count, size)
        if size == 2:  # a point that is not labelled has a negative coordinate
            points = np.dstack([points, (points >= 0).all(axis=2)])
        columns["shapes"] = Keypoints.of(points)
    form = describe_fields("{} keypoints", columns)
    return Fields(lines.numbers(), form, columns, "cxcywh", (), only_boxes, (count, size))


def _layout(
    rest: FloatArray, is_detections: bool, stated: Shape | None
) -> tuple[int, int, bool, bool] | None:
    """Infer how many keypoints there are, their size, and whether a score and a track id follow.

    `rest` holds the numbers after the box, for some rows.
    """
    last = rest[:, -1]
    may_be_id = bool(((last >= 1) & (last % 1 == 0)).all())
    endings = [(True, False), (False, False)] if is_detections else [(False, False)]
    if is_detections and may_be_id:
        tracked = [(True, True), (False, True)]
        endings = tracked + endings if last.max() > 2 else [*endings[::-1], *tracked]
        endings = [(True, False), *endings] if last.max() == 1 else endings
    layouts = [
        (length // size, size, has_score, has_id)
        for size in ((2, 3) if stated and stated[1] == 2 else (3, 2))
        for has_score, has_id in endings
        if (length := rest.shape[1] - has_score - has_id) % size == 0 and length
    ]
    if stated:
        layouts = [layout for layout in layouts if layout[0] == stated[0]]
    elif is_detections:
        layouts.sort(key=lambda layout: layout[0] != _COCO_KEYPOINTS)  # the commonest skeleton
    elif not np.isin(rest[:, 2::3], (0, 1, 2)).all():
        layouts = [layout for layout in layouts if layout[1] == 2]
    return layouts[0] if layouts else None
