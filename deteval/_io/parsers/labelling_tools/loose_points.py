"""Gives each keypoint to its object."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from deteval._io.parsers.labelling_tools.objects import UNNAMED, DrawnObjects
from deteval._io.parsers.labelling_tools.poses import LoosePoints, Point
from deteval._io.parsers.labelling_tools.shapes import polygon
from deteval._utils.arrays import FloatArray
from deteval._utils.errors import InputError, short_repr


def poses_of(objects: DrawnObjects) -> list[list[Point]]:
    """Each object's points. Those that belong to no box become objects of their own."""
    boxes, rows_of_image = objects.boxes(), defaultdict(list)
    for row, image in enumerate(objects.places[::2]):
        rows_of_image[image].append(row)
    classes = set(map(str, objects.labels))
    usual_label = objects.labels[0] if len(classes) == 1 else UNNAMED
    poses: dict[int, dict[str, Point]] = defaultdict(dict)
    for loose in objects.loose_points:
        objects.go_to(loose.image, loose.number)
        owners = list(objects.groups.get((loose.image, loose.group), {}).values())
        if loose.group is None:
            owners = _boxes_around(objects, loose, rows_of_image[loose.image], boxes) or (
                [] if loose.label else owners
            )
        if len(owners) > 1 and not loose.label:
            raise _ambiguous(objects, f"may belong to any of {len(owners)} boxes")
        if len(owners) != 1 or (loose.label and poses[owners[0]]):
            owners = [len(objects.labels)]
            objects.add(loose.label or usual_label, [np.nan] * 4, loose.fields)
            if not loose.label:
                objects.groups[loose.image, loose.group] = {None: owners[0]}
        for point in loose.points:
            if poses[owners[0]].setdefault(point.name, point) is not point:
                raise _ambiguous(objects, f"is a second {short_repr(point.name)} of one object")
    for row in range(len(boxes), len(objects.labels)):
        placed = [(point.x, point.y) for point in poses[row].values() if point.visibility]
        objects.corners[4 * row : 4 * row + 4] = polygon(placed or [(0, 0)]).corners
    return [list(poses[row].values()) for row in range(len(objects.labels))]


def _boxes_around(
    objects: DrawnObjects, loose: LoosePoints, rows: list[int], boxes: FloatArray
) -> list[int]:
    """Of an image's `rows`, those that hold the points. A lone point that none holds gets all."""
    if loose.label:
        rows = [row for row in rows if objects.labels[row] == loose.label]
    x, y = np.mean([(p.x, p.y) for p in loose.points if p.visibility] or [(np.nan, np.nan)], axis=0)
    left, top, right, bottom = boxes[rows].T
    around = np.compress((left <= x) & (x <= right) & (top <= y) & (y <= bottom), rows).tolist()
    return around if around or loose.label else rows


def _ambiguous(objects: DrawnObjects, problem: str) -> InputError:
    advice = "Put each object's points in a group with its box."
    return InputError(f"{objects.location()}: the point {problem}. {advice}", "ambiguous-points")
