"""Puts named points together as poses, with their keypoints in one order."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from deteval._data import Classes
from deteval._data.names import class_key
from deteval._utils.errors import InputError, Log, short_repr

COCO_KEYPOINTS = (
    "nose",
    *(
        f"{side}_{part}"
        for part in ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
        for side in ("left", "right")
    ),
)
MAX_KEYPOINTS = 2000
_MOST_OF_COCO = 12  # fewer of its names are a skeleton of their own, such as a face's
VISIBLE, HIDDEN, ABSENT = 2, 1, 0


class Point(NamedTuple):
    name: str
    x: float
    y: float
    visibility: int = VISIBLE


class LoosePoints(NamedTuple):
    """Points that have yet to be given to an object."""

    image: int
    number: int  # of the shape in its file or image
    points: Sequence[Point]
    group: Hashable | None  # shared with the box that they belong to
    label: str | None  # their class, if they may be an object by themselves
    fields: Mapping[str, Any]


def keypoint_names(
    poses: Sequence[Sequence[Point]],
    declared: Sequence[str],
    of_truth: Sequence[str],
    source: str,
    log: Log,
) -> Sequence[str]:
    """Choose the skeleton: the ground truth's, COCO's, the `declared` one, or that of the poses."""
    fullest_first = sorted(poses, key=len, reverse=True)
    drawn = dict.fromkeys([*declared, *(point.name for pose in fullest_first for point in pose)])
    names = list({class_key(name): name for name in drawn}.values())
    keys = list(map(class_key, names))
    if len(names) > MAX_KEYPOINTS:
        message = f"{source} names more than {MAX_KEYPOINTS:,} keypoints, which is the limit."
        raise InputError(message, "keypoint-count")
    if set(keys) <= set(map(class_key, of_truth)):
        return of_truth
    enough = len(COCO_KEYPOINTS) if declared else _MOST_OF_COCO
    if set(keys) <= set(map(class_key, COCO_KEYPOINTS)) and len(keys) >= enough:
        return COCO_KEYPOINTS
    if declared:
        return names
    if all(name.isdecimal() and name == str(int(name[:4])) for name in names):
        numbers = sorted(map(int, names))
        return [str(number) for number in range(min(numbers[0], 1), numbers[-1] + 1)]
    place = {key: index for index, key in enumerate(keys)}
    orders = ([place[class_key(point.name)] for point in pose] for pose in poses)
    order_note = f"The keypoints of {source} were put in the order {short_repr(names)}"
    if of_truth or len(fullest_first[0]) < len(names) or any(o != sorted(o) for o in orders):
        advice = "Check it against the other input's, or number the points' labels."
        log.warn("keypoint-order", f"{order_note}, which is a guess. {advice}", len(poses))
    else:
        log.notes.append(f"{order_note}, in which they were drawn.")
    return names


def keypoint_fields(poses: Sequence[Sequence[Point]], names: Sequence[str]) -> list[dict[str, Any]]:
    """Return each pose as COCO's `keypoints` field."""
    place = {class_key(name): 3 * index for index, name in enumerate(names)}
    start_of = {name: place[class_key(name)] for name in {p.name for pose in poses for p in pose}}
    records = []
    for pose in poses:
        numbers = [0.0] * 3 * len(names)
        for name, x, y, visibility in pose:
            numbers[start_of[name] : start_of[name] + 3] = (
                (x, y, visibility) if visibility else (0, 0, 0)
            )
        records.append({"keypoints": numbers})
    return records


def names_of_keypoints(classes: Classes) -> Sequence[str]:
    """Return the skeleton that a table of classes names, as COCO's categories do."""
    listed = (entry.get("keypoints") for entry in classes.fields)
    return list(map(str, next((names for names in listed if names and type(names) is list), ())))
