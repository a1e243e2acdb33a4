"""Gives joined images the video and the frame that only the detections state."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from deteval._data import Id, Images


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
