"""The benchmarks' rules: which classes are scored, and what each row of the ground truth does."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deteval._data import Annotations, Classes, Detections, GroundTruth, Id
from deteval._data.distractors import NO_CLASS, PEDESTRIAN, distractors, scored
from deteval._data.regions import distinct_regions, region_flags
from deteval._utils.arrays import IndexArray
from deteval._utils.errors import InputError, short_repr, suggest

RulesName = Literal["mot15", "mot17", "mot20", "kitti", "bdd100k", "plain"]
PLAIN = "plain"
MOT_RULES = ("mot15", "mot17", "mot20")
_PEDESTRIANS = {"pedestrian": 0, "person": 0}
# The class for which each of KITTI's types counts, or is a distractor. Its Person is sitting.
_KITTI_SCORED = {"car": 0, "pedestrian": 1}
_KITTI_NEIGHBOURS = {"van": 0, "person": 1, "person_sitting": 1}
_KITTI_OTHERS = ("truck", "cyclist", "tram", "misc", "dontcare")
_KITTI_MAX_OCCLUSION = 2
_BDD_GROUPS = {
    "HUMAN": ("pedestrian", "rider"),
    "VEHICLE": ("car", "truck", "bus", "train"),
    "BIKE": ("motorcycle", "bicycle"),
}
_BDD_SCORED = {name: at for at, name in enumerate(sum(_BDD_GROUPS.values(), ()))}
_BDD_REGIONS = dict.fromkeys(("other person", "other vehicle", "trailer"), 0)


class Role(IntEnum):
    """What a row of the ground truth does."""

    SCORED = 0
    DISTRACTOR = 1  # the one box that matches it is removed
    RIVAL = 2  # it can take a box from a distractor, and that box stays
    CROWD = 3  # unmatched boxes of its class that lie mostly inside it are removed
    REGION = 4  # the same, for every class


class Roles(NamedTuple):
    """What some rules make of each row. A row of the class -1 takes no part."""

    classes: Classes
    role: NDArray[Any]
    object_class: IndexArray
    box_class: IndexArray


class Context(NamedTuple):
    """What the rules must know beyond the rows, which may be those of one video of many."""

    rules: str
    is_pooled: bool  # the run scores all classes as one
    goes_by_name: bool  # even a lone class of the tracker counts only under the right name
    pedestrian: int  # their class, where the tracker's classes are bare numbers


class Rules(NamedTuple):
    summary: str
    roles: Callable[[GroundTruth, Detections, Context], Roles]
    min_height: float | None = None  # an unmatched box that is no higher is removed
    groups: Mapping[str, Sequence[str]] = {}  # of classes, each of which is also pooled


def _listed(names: Sequence[str]) -> Classes:
    """Build a table that keeps the order of a benchmark's classes."""
    return Classes.of((), {at: {"name": name} for at, name in enumerate(names)})


POOLED = _listed(["all classes"])


def _class_by_name(rows: Annotations, numbers: Mapping[str, int]) -> IndexArray:
    by_label = [numbers.get(name.lower(), -1) for name in rows.classes.names]
    return np.array(by_label, np.int32)[rows.label]


def pedestrian_number(class_map: Mapping[Id, Id] | None) -> int:
    """Return MOTChallenge's number, unless the user calls class 0 a person, as COCO's models do."""
    renames = {str(old): str(new).lower() for old, new in (class_map or {}).items()}
    return 0 if renames.get("0") in _PEDESTRIANS else PEDESTRIAN


def _plain_roles(truth: GroundTruth, detections: Detections, context: Context) -> Roles:
    """Score class by class or, if one side states no classes, as one class."""
    flags = region_flags(truth), truth.crowd, truth.ignore
    role = np.select(flags, [Role.REGION, Role.CROWD, Role.DISTRACTOR], Role.SCORED)
    classes, labels = truth.classes, (truth.label, detections.label)
    if context.is_pooled or not (
        truth.metadata.has_classes and (detections.metadata.has_classes or not len(detections))
    ):
        classes, labels = POOLED, (labels[0] * 0, labels[1] * 0)
    is_copy = region_flags(truth) & ~distinct_regions(truth)
    return Roles(classes, role, np.where(is_copy, -1, labels[0]), labels[1])


def _mot_roles(truth: GroundTruth, detections: Detections, context: Context) -> Roles:
    role = np.full(len(truth), Role.RIVAL, np.int8)
    role[scored(truth, context.rules)] = Role.SCORED
    role[distractors(truth, context.rules)] = Role.DISTRACTOR
    role[region_flags(truth)] = Role.REGION  # the distractors of labels that were converted
    has_several = truth.metadata.has_classes and len(truth.classes) > 1

    def classes_of(rows: Annotations, goes_by_name: bool) -> IndexArray:
        if has_several or (len(rows) and np.ptp(rows.label)):
            return _class_by_name(rows, _PEDESTRIANS)
        if goes_by_name:  # the join leaves a lone number unnamed
            return _class_by_name(rows, _PEDESTRIANS | {str(context.pedestrian): 0})
        return np.zeros(len(rows), np.int32)  # a lone class may have any name

    object_class, box_class = classes_of(truth, False), classes_of(detections, context.goes_by_name)
    return Roles(_listed(["pedestrian"]), role, object_class, box_class)


def _kitti_roles(truth: GroundTruth, detections: Detections, _: Context) -> Roles:
    is_distractor = _class_by_name(truth, _KITTI_NEIGHBOURS) >= 0
    for name, limit in (("truncated", 0), ("occluded", _KITTI_MAX_OCCLUSION)):
        if name not in truth.attributes and len(truth):
            problem = f"{truth.origin.name} lacks {short_repr(name)}, which KITTI's rules need. "
            raise InputError(problem + suggest("Pass {}.", protocol=PLAIN), "missing-field")
        is_distractor |= np.asarray(truth.attributes.get(name, ()), float) >= limit + 1
    object_class = _class_by_name(truth, _KITTI_SCORED | _KITTI_NEIGHBOURS)
    object_class[region_flags(truth) | (np.asarray(truth.track) < 0)] = -1
    object_class[is_region := distinct_regions(truth)] = 0
    role = np.select([is_region, is_distractor], [Role.REGION, Role.DISTRACTOR], Role.SCORED)
    box_class = _class_by_name(detections, _KITTI_SCORED)
    return Roles(_listed(list(_KITTI_SCORED)), role, object_class, box_class)


def _bdd_roles(truth: GroundTruth, detections: Detections, _: Context) -> Roles:
    is_region = truth.crowd | (_class_by_name(truth, _BDD_REGIONS) >= 0)
    object_class = np.where(is_region, 0, _class_by_name(truth, _BDD_SCORED))
    role, box_class = np.where(is_region, Role.REGION, 0), _class_by_name(detections, _BDD_SCORED)
    return Roles(_listed(list(_BDD_SCORED)), role, object_class, box_class)


RULES = {
    "mot15": Rules("every row counts but those flagged 0", _mot_roles),
    "mot17": Rules("pedestrians count, and a box that matches a distractor does not", _mot_roles),
    "mot20": Rules("as in mot17, and non-motorised vehicles are distractors too", _mot_roles),
    "kitti": Rules(
        "cars and pedestrians count, unless truncated or mostly hidden; KITTI reports each alone",
        _kitti_roles,
        min_height=25,
    ),
    "bdd100k": Rules(
        "eight classes count, and unmatched boxes in crowds do not", _bdd_roles, groups=_BDD_GROUPS
    ),
    PLAIN: Rules("each class is scored alone", _plain_roles),
}


def stated_rules(truth: GroundTruth, sequences: Sequence[str]) -> str:
    """Name the rules of the benchmark that the ground truth is of."""
    if truth.benchmark_class is not None:
        if (truth.benchmark_class == NO_CLASS).all():
            return "mot15"
        in_folder = re.search(r"(?i)(^|[/\\])MOT20(-train|Labels)?[/\\]", truth.origin.name)
        is_named = any(re.search(r"(?i)MOT1\d", name) for name in sequences)
        is_mot20 = any("mot20" in name.lower() for name in sequences)
        return "mot20" if is_mot20 or (in_folder and not is_named) else "mot17"
    used = {truth.classes.names[at].lower() for at in np.unique(truth.label).tolist()}
    own_classes = {
        "kitti": {*_KITTI_SCORED, *_KITTI_NEIGHBOURS, *_KITTI_OTHERS},
        "bdd100k": {*_BDD_SCORED, *_BDD_REGIONS},
    }
    # A saved result keeps the description of its files, but not the name of their format.
    source = truth.metadata.format, truth.metadata.description.lower().partition(" ")[0]
    fitting = (name for name, classes in own_classes.items() if name in source and used <= classes)
    return next(fitting, PLAIN)
