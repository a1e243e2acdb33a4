"""Joins the frames of videos, which each input may name, and count, in its own way."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._data import Annotations, Detections, GroundTruth, Id, Images
from deteval._data.names import image_path, without_video_extension
from deteval._io.join.pairing import Pairing, pair_detected_images
from deteval._utils.errors import Hint, InputError, Log, short_repr, suggest
from deteval._utils.text import pluralize

_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})")
# What stands before the number in a frame's name without naming its video.
_FILLER = re.compile(r"(^|/)(img1/)?(frame[_-]?)?$|[_-]$")


class Frames(NamedTuple):
    """The video and the frame of each image of the detections."""

    sequence: Sequence[str | None]
    number: Sequence[int]
    first: int | None  # the number of a video's first frame, if that is known
    are_names: bool = False  # the numbers were read from the images' names or ids


def with_listed_frames(truth: GroundTruth) -> GroundTruth:
    """Give their frames to the images that a list or a folder has added to a video's labels."""
    images, videos = truth.images, set(truth.images.sequence) - {None}
    by_stem = {_stem(name): name for name in videos}
    added = {}
    for at in np.flatnonzero(images.frame < 0).tolist():
        if match := _NUMBERED.fullmatch(image_path(images.names[at])):
            video = by_stem.get(_stem(_FILLER.sub("", match[1])))
            video = next(iter(videos)) if len(videos) == 1 else video
            added[images.ids[at]] = {"sequence": video, "frame": int(match[2])}
    return replace(truth, images=images.with_fields(added)) if added else truth


def frames_by_position(truth: GroundTruth, detections: Detections, log: Log) -> Detections:
    """Take a list of images without ids for all frames of the ground truth's videos, in order."""
    images, first = detections.images, _first_frame(truth)
    videos = _paired_videos(truth, detections, images.sequence)
    if first is None or not videos:
        return detections
    seen, last = Counter[str | None](), _last_frames(truth.images, np.unique(truth.image))
    entries: dict[Id, dict[str, Any]] = {}
    for key, name in zip(images.ids, images.sequence, strict=True):
        entries[key] = {"frame": seen[name]}
        seen[name] += 1
    for name, video in videos.items():
        if seen[name] < (needed := last.get(video, 0) - first + 1):
            raise InputError(
                f"The {detections.origin.name} have {pluralize(seen[name], 'frame')}, but "
                f"{truth.origin.name} labels {needed:,} of {short_repr(video or 'its video')}. "
                "Give one entry per frame, empty frames too, or a mapping from each frame's number "
                "in the ground truth."
            )
    log.notes.append(f"The {detections.origin.name} were taken for consecutive frames.")
    detections = replace(detections, images=images.with_fields(entries))
    return detections.with_metadata(order=None, has_image_ids=True, first_frame=0)


def pair_frames(
    truth: GroundTruth, detections: Detections, is_stated: bool, log: Log
) -> tuple[Detections, Pairing, list[Id]] | None:
    """Pair the images by video and frame. Return None if ids or file names are the better way.

    With `is_stated`, the user has given an offset, so the numbers are taken as they are. The result
    has the detections with their frames, the pairing, and an id for each image that is new.
    """
    known, detected = truth.images, detections.images
    if (frames := _frames_of(detections)) is None:
        return None
    # Where the ground truth has ids and file names of its own, those come first.
    has_own_names = truth.metadata.first_frame is None
    is_open = frames.are_names and frames.first is None
    is_of_video = detections.metadata.first_frame is not None
    if has_own_names and not is_of_video and (is_open or _shares_images(truth, detections)):
        return None
    if not (videos := _paired_videos(truth, detections, frames.sequence)):
        return None
    are_numbers = not has_own_names and isinstance(known.ids[-1], int)
    if are_numbers and len(videos) < len(set(frames.sequence)):  # the frames of others would mix
        return None
    _check_videos_have_labels(truth, detections, frames, videos, log)
    shift = 0 if is_stated else _shift(truth, detections, frames, videos, log)
    id_of = dict(
        zip(zip(known.sequence, known.frame.tolist(), strict=True), known.ids, strict=True)
    )
    places = [
        (videos.get(name, name), number + shift)
        for name, number in zip(frames.sequence, frames.number, strict=True)
    ]
    pairing = Pairing(list(map(id_of.get, places)), "frame")
    fields = ({"sequence": name, "frame": number} for name, number in places)
    detected = detected.with_fields(dict(zip(detected.ids, fields, strict=True)))
    new_ids: list[Id] = [
        number if are_numbers else f"{name or 'frame'}/{number:06d}" for name, number in places
    ]
    return replace(detections, images=detected), pairing, new_ids


def with_detected_frames(images: Images, detected: Images, ids: Sequence[Id]) -> Images:
    """Add the sequences and frames of `detected`, whose joined ids are `ids`, where they lack.

    The ground truth may call a video otherwise, and count its frames from another number. The
    frames that both have show that, and the other frames of the video follow them.
    """
    places = images.positions(ids).tolist()
    frames, stated = images.frame.tolist(), detected.frame.tolist()
    rows = [row for row in zip(places, detected.sequence, stated, strict=True) if row[0] >= 0]
    names = {name: images.sequence[at] for at, name, _ in rows if images.sequence[at] is not None}
    shifts = {name: frames[at] - frame for at, name, frame in rows if min(frames[at], frame) >= 0}
    added: dict[Id, dict[str, Any]] = {}
    for at, name, frame in rows:
        entry: dict[str, Any] = {}
        if images.sequence[at] is None and (sequence := names.get(name, name)) is not None:
            entry["sequence"] = sequence
        if frames[at] < 0 <= frame:
            entry["frame"] = frame + shifts.get(name, 0)
        if entry:
            added[images.ids[at]] = entry
    return images.with_fields(added) if added else images


def _check_videos_have_labels(
    truth: GroundTruth,
    detections: Detections,
    frames: Frames,
    videos: Mapping[str | None, str | None],
    log: Log,
) -> None:
    """Refuse a whole video that the ground truth lacks, since all of it would be background."""
    if truth.images.declared is not None:  # its list of images decides
        return
    # The ground truth's file for a video may be empty.
    filed = {part for path in truth.origin.files for part in Path(path).with_suffix("").parts}
    detected = {frames.sequence[at] for at in np.unique(detections.image).tolist()}
    if absent := sorted(str(name) for name in detected - set(videos) if _stem(name) not in filed):
        message = (
            f"{truth.origin.name} has no labels for {pluralize(len(absent), 'video')} of "
            f"{detections.origin.name}: {short_repr(absent)}. All detections there would be false "
            "positives. Leave them out or, if nothing is to be found there, add empty labels."
        )
        log.warn("few-shared-images", message, len(absent))


def _shares_images(truth: GroundTruth, detections: Detections) -> bool:
    return pair_detected_images(truth, detections).n_paired > 0


def _frames_of(detections: Detections) -> Frames | None:
    """Find the frames that the detections state, or else the numbers that end their names."""
    images, first = detections.images, detections.metadata.first_frame
    if not len(images):
        return None
    if images.frame.min() >= 0:
        return Frames(images.sequence, images.frame.tolist(), first if images.frame.min() else 0)
    matches = [match for name in images.names if (match := _NUMBERED.fullmatch(image_path(name)))]
    if len(matches) < len(images):
        return None
    names = [_FILLER.sub("", match[1]) or None for match in matches]
    numbers = [int(match[2]) for match in matches]
    # Ultralytics saves the frames of clip.mp4 as clip_1.txt, clip_2.txt and so on.
    is_saved = detections.conventions.one_file_per_image and all(
        name and match[1].endswith("_") and match[2][0] != "0"
        for name, match in zip(names, matches, strict=True)
    )
    sequences = [stated or name for stated, name in zip(images.sequence, names, strict=True)]
    if len(set(zip(sequences, numbers, strict=True))) < len(images):
        return None
    first = 0 if min(numbers) == 0 else 1 if is_saved else None
    return Frames(sequences, numbers, first, are_names=True)


def _paired_videos(
    truth: GroundTruth, detections: Detections, names: Sequence[str | None]
) -> dict[str | None, str | None]:
    """Find the ground truth's video for each of these. Two single videos may differ in name."""
    known, detected = set(truth.images.sequence), set(names)
    if len(known) == len(detected) == 1 and not any(map(_has_several_files, (truth, detections))):
        return dict.fromkeys(detected, known.pop())
    by_stem, stems = {_stem(name): name for name in known}, Counter(map(_stem, known))
    stems.update(Counter(map(_stem, detected)))
    # A stem that only one video of each input has stands for both.
    paired = {name: by_stem[_stem(name)] for name in detected if _stem(name) in by_stem}
    paired = {name: video for name, video in paired.items() if stems[_stem(name)] == 2}
    return paired | {name: name for name in detected & known}


def _has_several_files(rows: Annotations) -> bool:
    """Tell whether there is a file for each of several videos, even if only one has rows."""
    return rows.metadata.first_frame is not None and len(rows.origin.files) > 1


def _stem(name: str | None) -> str:
    return without_video_extension((name or "").replace("\\", "/").rpartition("/")[2])


def _first_frame(truth: GroundTruth) -> int | None:
    """Return the number of a video's first frame, if the format or the frames show it."""
    lowest = int(truth.images.frame.min())
    is_listed = truth.images.declared is not None and lowest == 1
    return lowest if lowest == 0 or is_listed else truth.metadata.first_frame


def _last_frames(images: Images, among: NDArray[Any]) -> dict[str | None, int]:
    """Return each video's last frame among the images at these indices."""
    ordered = among[np.argsort(images.frame[among], kind="stable")]
    return {images.sequence[at]: int(images.frame[at]) for at in ordered.tolist()}


def _shift(
    truth: GroundTruth,
    detections: Detections,
    frames: Frames,
    videos: Mapping[str | None, str | None],
    log: Log,
) -> int:
    """Return what to add to the detections' frames, so that they count as the ground truth's."""
    first = _first_frame(truth)
    if first is None or frames.first is None or first == frames.first:
        return 0
    last = _last_frames(truth.images, np.arange(len(truth.images)))
    ends: dict[str | None, int] = {}
    for name, number in zip(frames.sequence, frames.number, strict=True):
        ends[name] = max(number, ends.get(name, 0))
    beyond = [ends[name] - last[video] for name, video in videos.items() if video in last]
    # MOT text counts from 1, but many trackers write it from 0, and have no box in frame 0.
    if detections.metadata.first_frame == frames.first == 1 and 1 not in beyond:
        if truth.metadata.first_frame != 1:
            raise _unknown_start(truth, detections)
        return 0
    log.notes.append(
        f"The detections count their frames from {frames.first}, and the ground truth from "
        f"{first}, so they were moved by one. "
        + suggest("{} takes the numbers as they are.", dt_image_offset=0)
    )
    return first - frames.first


def _unknown_start(truth: GroundTruth, detections: Detections) -> InputError:
    hints = Hint("dt_image_offset", 1), Hint("dt_image_offset", 0)
    return InputError(
        f"{truth.origin.name} counts its frames from 0. {detections.origin.name} has no frame 0, "
        "and may count from 0 or from 1. "
        + suggest("Pass {} if it counts from 1, or {} if it counts from 0.", *hints),
        "image-offset",
    )
