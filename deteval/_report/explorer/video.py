"""The images as frames of sequences, the track ids on them, and a tracker's identity switches."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from deteval._data import Annotations, Images
from deteval._data.tracks import NO_TRACK, TRACK_FIELDS
from deteval._detection.scores import DetectionScores
from deteval._report.analyses import PageSettings
from deteval._utils.arrays import IndexArray
from deteval._utils.errors import Accept, InputError, check_accept, enforce
from deteval.tracking import TrackingResult
from deteval.tracking._evaluation import score_tracker
from deteval.tracking._scoring import id_spellings
from deteval.tracking._sequences import stated_places

Frames = dict[str, dict[int, int]]  # for each sequence, the image of each frame, in frame order


class Switch(NamedTuple):
    """An object's last match under one id, and its first under the next."""

    sequence: str
    class_name: str
    object_id: str
    ids: tuple[str, str]
    images: tuple[int, int]


class Tracker(NamedTuple):
    rules: str | None
    switches: list[Switch]
    problem: str | None = None  # why the switches cannot be counted
    metrics: Mapping[str, float] = {}


@dataclass(frozen=True)
class Video:
    frames: Frames
    trackers: list[Tracker | None]  # for each model; None if a side has no track ids

    @classmethod
    def of(
        cls, results: Sequence[DetectionScores], images: Images, settings: PageSettings
    ) -> Self | None:
        """Return None unless the images are frames. Those of tracks may say so by their names."""
        scored = settings.trackers or [_scored(result, settings.accept) for result in results]
        if not images.are_frames and not any(scored):
            return None
        try:
            names, numbers = stated_places(images)
        except InputError:
            return None
        frames: Frames = {}
        for name, number, image in sorted(
            zip(names, numbers.tolist(), range(len(images)), strict=True)
        ):
            frames.setdefault(name, {})[number] = image
        if len(frames) == len(images) or sum(map(len, frames.values())) < len(images):
            return None  # no sequence has a second frame, or the numbers give no order
        return cls(frames, [None if one is None else _tracker(one, frames) for one in scored])

    @property
    def scored(self) -> dict[str, Tracker]:
        """The trackers that have scores, by their model's letter."""
        pairs = zip("AB", self.trackers, strict=False)
        return {letter: one for letter, one in pairs if one and not one.problem}

    def columns(self, shorten: Callable[[str], str]) -> dict[str, Any]:
        return {
            "sequences": [
                {"name": name, "frames": list(frames), "images": list(frames.values())}
                for name, frames in self.frames.items()
            ],
            "trackers": [
                tracker
                and {
                    "rules": tracker.rules,
                    "switches": tracker.switches,
                    "problem": tracker.problem and shorten(tracker.problem),
                }
                for tracker in self.trackers
            ],
        }

    def near_switches(self, reach: int) -> IndexArray:
        """Return the images up to `reach` frames from either side of a switch, switch by switch."""
        numbers = {image: n for frames in self.frames.values() for n, image in frames.items()}
        # The trackers take turns, so that a small file holds switches of both.
        ranked = [pair for one in filter(None, self.trackers) for pair in enumerate(one.switches)]
        near = dict.fromkeys(
            self.frames[switch.sequence].get(numbers[image] + step)
            for _, switch in sorted(ranked, key=lambda pair: pair[0])
            for image in switch.images
            for step in range(-reach, reach + 1)
        )
        return np.array([image for image in near if image is not None], np.int32)


class TrackIds:
    """The track ids of some rows, as their source spells them."""

    def __init__(self, rows: Annotations) -> None:
        tracks = _tracks_of(rows)
        self._numbers = np.full(len(rows), NO_TRACK) if tracks is None else tracks
        self._spellings = {} if tracks is None else id_spellings(rows)
        self.is_tracked = self._numbers >= 0

    def add(self, shapes: list[dict[str, Any]], rows: IndexArray) -> None:
        """Give each shape its `track`. It is text, because JavaScript rounds long numbers."""
        for shape, number in zip(shapes, self._numbers[rows].tolist(), strict=True):
            if number >= 0:
                shape["track"] = self._spellings.get(number, str(number))


def is_tracker(result: DetectionScores) -> bool:
    """Whether both sides have track ids. A detector's file is not read again to find out."""
    sides = map(_tracks_of, (result.matches.detections, result.matches.truth))
    return all(tracks is not None and bool((tracks >= 0).any()) for tracks in sides)


def _tracks_of(rows: Annotations) -> NDArray[np.int64] | None:
    has_attributes = rows.attributes.may_have(TRACK_FIELDS) and bool(rows.attributes.readable([]))
    return rows.track if has_attributes else rows.stated_track


def _scored(result: DetectionScores, accept: Accept) -> TrackingResult | InputError | None:
    """Score the tracks on the rows as they were before any rules of detection filtered them."""
    if not is_tracker(result):
        return None
    rows = result._unfiltered or result.matches
    accepted = check_accept(accept) | {one.code for one in result.warnings if one.tolerated}
    refuse = partial(enforce, accept=accepted)
    return or_problem(
        lambda: score_tracker(rows.truth, rows.detections, None, refuse, accept=accepted)[0]
    )


def or_problem(score: Callable[[], TrackingResult]) -> TrackingResult | InputError:
    """Return a refusal of the tracks, since the rest of the page stands without them."""
    try:
        return score()
    except InputError as error:
        if error.code == "image-offset":  # frames that are out of step spoil every number
            raise
        return error


def _tracker(scored: TrackingResult | InputError, frames: Frames) -> Tracker:
    if isinstance(scored, InputError):
        return Tracker(None, [], str(scored))
    events = scored._events()
    names = "sequence", "class", "gt_id", "previous_dt_id", "dt_id", "previous_frame", "frame"
    columns = (events[name][events["kind"] == "switch"].tolist() for name in names)
    switches = []
    for sequence, class_name, object_id, old, new, before, after in zip(*columns, strict=True):
        if len(frames) == 1:  # tracking names a lone video after its file
            (sequence,) = frames
        images = frames[sequence][before], frames[sequence][after]
        switches.append(Switch(sequence, class_name, str(object_id), (str(old), str(new)), images))
    return Tracker(scored.protocol, switches, metrics=scored.metrics)
