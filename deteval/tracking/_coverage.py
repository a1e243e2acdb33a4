"""Finds videos on which a tracker ran only in part, or not at all.

A tracker that loses an object loses it for many frames, so frames without boxes prove little.
The evidence is the number of different objects that it would have had to miss.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._data import Detections, GroundTruth
from deteval._data.shapes.boxes import box_areas
from deteval._utils.errors import Finding, short_repr, suggest
from deteval._utils.text import pluralize
from deteval.tracking._rules import Role, Roles
from deteval.tracking._scoring import Part
from deteval.tracking._sequences import Sequences

_MIN_GAP = 30  # frames with objects, which is about a second
_MIN_STAY = 15  # frames of a gap; a tracker may miss an object that passes in fewer
_GAP_RATIO = 3  # of a gap to the longest one from which the tracker recovered
_EDGE = 1  # frames; a file that was cut short may lack some boxes of its last frame
_SAMPLE = 1000  # of a video's boxes, to find their usual size
_SMALL = 0.5  # of the lower quartile of the boxes' areas; a tracker may miss all smaller objects
# However well a tracker does elsewhere, it has these chances of losing an object in a given frame
# and of overlooking a new one. A perfect one must thus lose three at once, or overlook six.
_MIN_CHANCE_OF_LOSS, _MIN_CHANCE_OF_MISS = 0.04, 0.35
_CHANCE = 0.002  # the highest probability that a tracker which ran would leave a gap

Integers = NDArray[np.int64]


class Gap(NamedTuple):
    """The frames with objects before a tracker's first box or after its last, in one video."""

    frames: Integers
    n_lost: int  # objects that the tracker follows up to the gap, and that stay in view
    unseen: list[tuple[str, float]]  # the class and usual area of each object that is only there


class Coverage(NamedTuple):
    """What one video shows of whether the tracker ran on all of it."""

    sequence: str
    small_area: float | None  # of the tracker's boxes; None if it has none
    n_matched: Counter[str]  # by class
    n_objects: Counter[str]  # by class, from the tracker's first frame to its last
    n_runs: int  # of consecutive matches of an object
    gaps: list[Gap]
    step: int  # above 1 if the tracker has only every n-th frame, and the labels have the others

    @property
    def has_boxes(self) -> bool:
        return self.small_area is not None


def measure_coverage(
    truth: GroundTruth,
    detections: Detections,
    sequences: Sequences,
    roles: Roles,
    parts: Sequence[Part],
) -> list[Coverage]:
    """Describe each video that has objects. Any box, even one that does not count, shows a run."""
    parts_of: dict[str, list[Part]] = defaultdict(list)
    for part in parts:
        parts_of[part.sequence].append(part)
    is_scored = (roles.role == Role.SCORED) & (roles.object_class >= 0)
    objects = _by_sequence(np.flatnonzero(is_scored), truth, sequences)
    boxes = _by_sequence(np.arange(len(detections)), detections, sequences)

    def measure(name: str, rows: Integers, tracked: Integers) -> Coverage:
        frame, label = sequences.frame[truth.image[rows]], roles.object_class[rows]
        labelled = _distinct(frame)
        covered = _distinct(sequences.frame[detections.image[tracked]])

        def gap(is_inside: NDArray[np.bool_], edge: int | None) -> Gap:
            # Ids are distinct only within a class.
            keys = np.column_stack([label, np.asarray(truth.track)[rows]])
            distinct, track = np.unique(keys, axis=0, return_inverse=True)
            stay = np.bincount(track[is_inside], minlength=len(distinct))
            area = np.bincount(track, box_areas(truth.boxes[rows])) / np.bincount(track)
            is_unseen = (stay >= _MIN_STAY) & (stay == np.bincount(track))
            classes = [roles.classes.names[at] for at in distinct[is_unseen, 0].tolist()]
            unseen = list(zip(classes, area[is_unseen].tolist(), strict=True))
            n_lost = 0 if edge is None else _count_lost(parts_of[name], edge, frame[is_inside])
            return Gap(_distinct(frame[is_inside]), n_lost, unseen)

        def may_be_skipped(is_inside: NDArray[np.bool_]) -> bool:
            from deteval._detection.checks.coverage import has_entries_for

            images = np.unique(truth.image[rows[is_inside]])
            return not has_entries_for(detections, truth, images)

        if not len(covered):
            gaps = [gap(np.ones(len(rows), bool), None)] if len(labelled) >= _MIN_GAP else []
            return Coverage(name, None, Counter(), Counter(), 0, gaps, 1)
        first, last = int(covered[0]), int(covered[-1])
        recovered = np.searchsorted(labelled, covered[1:]) - np.searchsorted(
            labelled, covered[:-1], "right"
        )
        least = max(_MIN_GAP, _GAP_RATIO * int(recovered.max(initial=0)))
        gaps = []
        if np.count_nonzero(labelled > last) >= least and may_be_skipped(frame > last):
            gaps.append(gap(frame > last, last))
        if np.count_nonzero(labelled < first) >= least and may_be_skipped(frame < first):
            gaps.append(gap(frame < first, first))
        counts = np.bincount(label[(frame >= first) & (frame <= last)]).tolist()
        n_objects = Counter[str]()
        for class_name, count in zip(roles.classes.names, counts, strict=False):
            n_objects[class_name] += count
        areas = box_areas(detections.boxes[tracked[:: len(tracked) // _SAMPLE + 1]])
        is_strided = len(covered) >= _MIN_STAY and 2 * np.count_nonzero(recovered) > len(covered)
        step = int(np.gcd.reduce(np.diff(covered))) if is_strided else 1
        return Coverage(
            name,
            _SMALL * float(np.sort(areas)[len(areas) // 4]),
            Counter({part.class_name: int(part.counts["CLR_TP"]) for part in parts_of[name]}),
            n_objects,
            sum(int(part.spans["is_matched"].sum()) for part in parts_of[name]),
            gaps,
            step if step > 1 and may_be_skipped(~np.isin(frame, covered)) else 1,
        )

    videos = zip(sequences.names, objects, boxes, strict=True)
    return [measure(name, rows, tracked) for name, rows, tracked in videos if len(rows)]


def _by_sequence(
    chosen: Integers, rows: GroundTruth | Detections, sequences: Sequences
) -> list[Integers]:
    """Split the chosen rows into those of each sequence."""
    if len(sequences.names) == 1:
        return [chosen]
    sequence = sequences.sequence[rows.image[chosen]]
    ends = np.cumsum(np.bincount(sequence, minlength=len(sequences.names)))
    return np.split(chosen[np.argsort(sequence, kind="stable")], ends[:-1])


def _distinct(frames: Integers) -> Integers:
    """Return the sorted frame numbers. Dropping runs of equal ones first saves work."""
    return np.unique(frames[np.diff(frames, prepend=-1) != 0])


def _count_lost(parts: Sequence[Part], edge: int, in_gap: Integers) -> int:
    """Count the objects that are matched at the edge of a gap, and stay in view inside it."""
    count = 0
    for spans in (part.spans for part in parts):
        first, last = spans["first_frame"], spans["last_frame"]
        is_at_edge = spans["is_matched"] & (first <= edge + _EDGE) & (last >= edge - _EDGE)
        inside = np.minimum(last, in_gap.max()) - np.maximum(first, in_gap.min()) + 1
        followed, staying = spans["gt_id"][is_at_edge], spans["gt_id"][inside >= _MIN_STAY]
        count += len(set(followed.tolist()) & set(staying.tolist()))
    return count


def check_coverage(videos: Sequence[Coverage], source: str) -> list[Finding]:
    """Refuse a run with a video that the tracker cannot have seen whole."""
    tracked = [video for video in videos if video.has_boxes]
    problems = {}
    for video in videos:
        if video.step > 1:
            problems[video.sequence] = f"boxes in only one frame in {video.step}"
        for gap in video.gaps:
            # Other videos show what to expect of one that has no boxes.
            if tracked and _chance_of(gap, [video] if video.has_boxes else tracked) < _CHANCE:
                problems[video.sequence] = f"no boxes in frames {gap.frames[0]} to {gap.frames[-1]}"
    if not problems:
        return []
    name, problem = next(iter(problems.items()))
    message: str = (
        f"{source} has {problem} of {short_repr(name)}, although objects like those that it "
        "tracks elsewhere are in view. They count as missed. The run seems to be incomplete for "
        f"{pluralize(len(problems), 'sequence')}, {short_repr(list(problems))}. Run the tracker "
        "on every frame, or give the ground truth of only the frames that it ran on."
    )
    if whole := [video.sequence for video in videos if video.sequence not in problems]:
        message += suggest(" To score only the other sequences, pass {}.", sequences=whole)
    return [Finding("few-images", message, len(problems))]


def _chance_of(gap: Gap, videos: Sequence[Coverage]) -> float:
    """Estimate the chance that a tracker which does as well as in `videos` finds nothing."""
    matched = sum((video.n_matched for video in videos), Counter[str]())
    objects = sum((video.n_objects for video in videos), Counter[str]())
    if not matched:
        return 1.0
    # Classes that it never finds are no evidence, and neither are objects that are too small.
    miss_rate = {name: 1 - count / objects[name] for name, count in matched.items()}
    small = min(video.small_area or 0.0 for video in videos)
    loss_rate = sum(video.n_runs for video in videos) / matched.total()
    # Some object is always the last to be lost, so only the others are a coincidence.
    chance = max(loss_rate, _MIN_CHANCE_OF_LOSS) ** max(gap.n_lost - 1, 0)
    for name, area in gap.unseen:
        if area >= small:
            chance *= max(miss_rate.get(name, 1.0), _MIN_CHANCE_OF_MISS)
    return float(chance)
