"""Scores each sequence and class alone, once the rules have removed what they do not count."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._data import Annotations, Detections, GroundTruth
from deteval._data.attributes import flattened
from deteval._data.tracks import TRACK_FIELDS
from deteval._utils import parallel
from deteval._utils.arrays import BoolArray
from deteval._utils.errors import InputError, short_repr
from deteval._utils.text import pluralize
from deteval.tracking._counts import Counts, count
from deteval.tracking._events import Columns, Matches, list_events, list_spans
from deteval.tracking._overlaps import EPSILON, Overlaps, Tracks, stable_order
from deteval.tracking._rules import Role, Roles
from deteval.tracking._sequences import Sequences

_MAX_SHARE_IN_REGION = 0.5 + EPSILON  # of the area of a box that counts
_SEARCH_FLOOR = 0.49  # just below the IoU of a match, since the search rounds otherwise


class ScoredRows(NamedTuple):
    """The objects and the tracker's boxes that count in a part."""

    truth: GroundTruth
    detections: Detections
    frames: dict[int, int]  # the frame of each image of the sequence


class Part(NamedTuple):
    """The counts of one sequence and class, and the frames behind them."""

    sequence: str
    class_name: str
    counts: Counts
    events: Columns
    spans: Columns
    rows: ScoredRows | None = None


def score_parts(
    truth: GroundTruth,
    detections: Detections,
    sequences: Sequences,
    roles: Roles,
    min_height: float | None,
    keeps_rows: bool,
) -> list[Part]:
    """Score each sequence and class that has any boxes."""
    is_region = roles.role == Role.REGION
    objects = _rows_by_part(truth, sequences, np.where(is_region, -1, roles.object_class))
    regions = _rows_by_part(truth, sequences, (is_region & (roles.object_class >= 0)) - np.int8(1))
    boxes = _rows_by_part(detections, sequences, roles.box_class)
    no_rows = np.empty(0, np.int64)
    spellings = id_spellings(truth), id_spellings(detections)

    def score_part(part: tuple[int, int]) -> Part:
        rows, (sequence, label) = objects.get(part, no_rows), part
        is_crowd = roles.role[rows] == Role.CROWD
        areas = np.concatenate([rows[is_crowd], regions.get((sequence, 0), no_rows)])
        true_tracks, tracks = _preprocess(
            _tracks(truth, rows[~is_crowd], sequences),
            roles.role[rows[~is_crowd]],
            _tracks(detections, boxes.get(part, no_rows), sequences),
            _tracks(truth, areas[stable_order(sequences.position[truth.image[areas]])], sequences),
            min_height,
        )
        _require_distinct_ids(truth, true_tracks)
        _require_distinct_ids(detections, tracks)
        overlaps = Overlaps.find(true_tracks, tracks)
        matches, frames = Matches.of(overlaps), sequences.frames[sequence]
        kept = None
        if keeps_rows:
            images = np.flatnonzero(sequences.sequence == sequence)
            numbers = dict(zip(images.tolist(), sequences.frame[images].tolist(), strict=True))
            kept = ScoredRows(truth.take(true_tracks.row), detections.take(tracks.row), numbers)
        return Part(
            sequences.names[sequence],
            roles.classes.names[label],
            count(overlaps, matches, sequences.lengths[sequence]),
            _as_spelt(list_events(matches, frames), *spellings),
            _as_spelt(list_spans(matches, frames), *spellings),
            kept,
        )

    return parallel.map_all(score_part, sorted(objects.keys() | boxes.keys()), "Matching")


def _preprocess(
    truth: Tracks, role: NDArray[Any], tracker: Tracks, regions: Tracks, min_height: float | None
) -> tuple[Tracks, Tracks]:
    """Remove the boxes that count neither for nor against a tracker, and the unscored objects."""
    is_ignored: BoolArray = np.zeros(len(tracker), bool)
    inside = Overlaps.find(regions, tracker, are_regions=True)
    is_ignored[inside.box[inside.iou > _MAX_SHARE_IN_REGION]] = True
    if min_height is not None:
        is_ignored |= tracker.boxes[:, 3] <= min_height + EPSILON
    is_distractor = role == Role.DISTRACTOR
    if is_ignored.any() or is_distractor.any():
        matched = Overlaps.find(truth, tracker, _SEARCH_FLOOR).matched()
        is_ignored[matched.box] = is_distractor[matched.object]
    return truth.where(role == Role.SCORED), tracker.where(~is_ignored)


def _rows_by_part(
    rows: Annotations, sequences: Sequences, label: NDArray[Any]
) -> dict[tuple[int, int], NDArray[np.int64]]:
    """Group the rows by sequence and class. Each group is sorted by frame, and then as given."""
    sequence = sequences.sequence[rows.image]
    chosen = np.flatnonzero(label >= 0)
    n_classes = int(label.max(initial=0)) + 1
    part = sequence[chosen].astype(np.int64) * n_classes + label[chosen]
    order = stable_order(sequences.position[rows.image[chosen]])
    order = order[stable_order(part[order])]
    starts = np.flatnonzero(np.diff(part[order], prepend=-1))
    parts = (divmod(key, n_classes) for key in part[order[starts]].tolist())
    return dict(zip(parts, np.split(chosen[order], starts)[1:], strict=True))


def _tracks(rows: Annotations, chosen: NDArray[np.int64], sequences: Sequences) -> Tracks:
    frame, ids = sequences.position[rows.image[chosen]], np.asarray(rows.track)[chosen]
    return Tracks(frame, ids, rows.boxes.take(chosen, axis=0), chosen)


def _require_distinct_ids(rows: Annotations, tracks: Tracks) -> None:
    order = tracks.by_track
    is_repeat = (np.diff(tracks.track[order]) == 0) & (np.diff(tracks.frame[order]) == 0)
    if is_repeat.any():
        one, other = tracks.row[order[is_repeat.argmax() :][:2]].tolist()
        number = int(np.asarray(rows.track)[one])
        spelt = id_spellings(rows).get(number, number)
        raise InputError(
            f"{rows.location(other)}: the id {short_repr(spelt)} is "
            f"in this frame twice, and first at {rows.origin.location(one)} "
            f"({pluralize(int(is_repeat.sum()), 'repeat')} in this sequence and class). A track "
            "has one box in a frame. If the file was appended to, or holds several videos, write "
            "each run and video apart.",
            "duplicate-track",
        )


def id_spellings(rows: Annotations) -> dict[int, str]:
    """Return the ids that the source writes as text, by the number that stands for each."""
    if rows.stated_track is not None:
        return {}
    columns = flattened(rows.attributes)
    written = next(columns[name] for name in TRACK_FIELDS if name in columns)
    numbers, first = np.unique(np.asarray(rows.track), return_index=True)
    pairs = zip(numbers.tolist(), written[first].tolist(), strict=True)
    return {n: text for n, text in pairs if isinstance(text, str) and text != str(n)}


def _as_spelt(table: Columns, gt_ids: dict[int, str], dt_ids: dict[int, str]) -> Columns:
    for name, column in table.items():
        if name.endswith("_id") and (spelling := gt_ids if name.endswith("gt_id") else dt_ids):
            table[name] = np.array([spelling.get(n, n) for n in column.tolist()], object)
    return table
