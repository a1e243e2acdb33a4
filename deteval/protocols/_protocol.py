"""A protocol is data: every rule of one way to score, each a field that the engine reads."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, NamedTuple, Self, get_args, get_origin

import numpy as np

from deteval._data import GroundTruth
from deteval._data.geometry import GEOMETRIES, get_geometry
from deteval._data.geometry.base import Geometry, OverlapRules
from deteval._utils.arrays import as_floats, json_number
from deteval._utils.choices import BOUNDARY_RATIO, BenchmarkName, Interpolation, IouType, MeansName
from deteval._utils.errors import InputError, short_repr, suggest
from deteval._utils.params import check_fraction


class AreaRange(NamedTuple):
    """Areas from `low` to `high` square pixels, both included."""

    name: str
    low: float
    high: float


class SummaryTraits(NamedTuple):
    """What a protocol's `summary` asks of the layers below the metrics."""

    has_geometry_defaults: bool = False  # `max_dets` and the area ranges follow the geometry
    needs_curves_by_score: bool = False  # it reports precision and recall at a score threshold
    is_benchmark: bool = False  # its numbers come from a scorer of its own


_SUMMARY_TRAITS = {
    "coco": SummaryTraits(has_geometry_defaults=True),
    "ultralytics": SummaryTraits(needs_curves_by_score=True),
    **dict.fromkeys(get_args(BenchmarkName), SummaryTraits(is_benchmark=True)),
}
_ALL = AreaRange("all", 0.0, 1e10)
# COCO's defaults, unless the geometry has others.
_COCO_RULES: dict[str, Any] = {
    "max_dets": (1, 10, 100),
    "area_ranges": (_ALL, ("small", 0, 32**2), ("medium", 32**2, 96**2), ("large", 96**2, 1e10)),
}


@dataclass(frozen=True, kw_only=True)
class Protocol(OverlapRules):
    """Every rule that decides a score. The defaults are COCO's.

    The published protocols are in `deteval.protocols`, and `derive` changes some rules
    of one. docs/protocols.md compares them.

    Parameters
    ----------
    name : str, default "coco"
        Used in messages and results. It decides nothing.
    iou_type : {"bbox", "segm", "keypoints", "obb", "box3d", "boundary"}, default "bbox"
        The geometry that is compared: boxes, masks, poses, oriented boxes and polygons, 3-D
        boxes, or the boundaries of masks.
    pixel_offset : float, default 0
        Added to every box's width and height. The VOC devkit adds 1.
    single_precision : bool, default False
        Whether overlaps and thresholds are rounded to float32, as in Ultralytics.
    obb_overlap : {"polygon", "probiou"}, default "polygon"
        Whether oriented boxes overlap by their exact IoU, or as Gaussians.
    boundary_ratio : float, default 0.02
        The depth of a mask's boundary under "boundary", as a share of the image's diagonal.
    sigmas : sequence of float, optional
        The tolerance of each keypoint. By default COCO's, for its 17 keypoints.
    equal_sigmas : bool, default False
        Without `sigmas`, whether any other number n of keypoints gets 1/n each.
    keypoint_scale : {"area", "box", "area_or_box"}, default "area"
        What scales the keypoint similarity: the object's area, 0.53 of its box, or the latter only
        for objects without a stated area.
    iou_thresholds : sequence of float, default 0.50, 0.55, ..., 0.95
        The overlaps at which detections are matched. mmAP is the mean over them.
    comparison : {">=", ">"}, default ">="
        How an overlap is compared with a threshold.
    matcher : {"best_free", "argmax"}, default "best_free"
        Whether a detection whose best object is taken may take another, or gets no second choice.
    equal_overlaps : {"last", "first"}, default "last"
        Which of two objects with equal overlaps a detection takes.
    class_agnostic : bool, default False
        Whether all classes are pooled into one.
    crowds : {"ignore", "group", "object"}, default "ignore"
        A crowd region is ignored with the detections inside it, counts once as a group, or is an
        object like any other.
    group_weight : float, default 1
        What a group counts for, under ``crowds="group"``.
    ignore_difficult : bool, default False
        Whether objects that are marked difficult are ignored, with their detections.
    ignore_flagged : bool, default False
        Whether an annotation's ``ignore`` field is honoured.
    ignore_unlabelled : bool, default True
        Whether objects without a labelled keypoint are ignored.
    area_ranges : mapping or sequence, default all, small, medium and large
        Each size range's lowest and highest area in square pixels, as in ``{"tiny": (0, 256)}``.
        The first range gives the headline; for a mapping, that is "all".
    by_size : bool, default True
        Whether the ranges after the first are scored. If not, their scores are undefined.
    detection_area : {"box", "shape"}, default "box"
        What decides the size range of a predicted mask or pose that comes with a box.
    zero_area : {"keep", "derive"}, default "keep"
        Whether an object's stated area of 0 is kept, or replaced by that of its shape or box.
    repeated_labels : {"keep", "drop"}, default "keep"
        Whether a row of YOLO labels that repeats an earlier one exactly is an object too.
    max_dets : int or sequence of int, default (1, 10, 100)
        Caps on the number of detections. The largest gives the headline. Empty for no cap.
    cap_scope : {"image_and_class", "image", "class"}, default "image_and_class"
        The group of detections that a cap applies to.
    cap_follows_objects : bool, default False
        Whether the cap rises to the largest number of objects in any image.
    verified_only : bool, default False
        Whether a class is scored only in the images that were checked for it.
    excuse_not_exhaustive : bool, default False
        Whether a class has no false positives in images where it is only partly labelled.
    empty_boxes : {"keep", "drop", "drop_detections"}, default "keep"
        What becomes of boxes without area.
    score_floor : float, optional
        Only detections with this score or more are kept.
    interpolation : {"coco101", "voc11", "all_points", "uninterpolated", "trapezoid101", \
"trapezoid101_to_one"}, default "coco101"
        How a precision-recall curve becomes AP: see docs/metrics.md.
    summary : {"coco", "lvis", "map", "ultralytics", "kitti", "kitti-loose", "nuscenes", \
"crowdhuman", "citypersons", "widerface", "visdrone", "crowdpose"}, default "coco"
        Which numbers a result's ``metrics`` holds. Those of a benchmark, such as "kitti", come from
        its own rules alone, and the rules here then serve the diagnosis: see docs/benchmarks.md.
    """

    name: str = "coco"

    # Overlap
    iou_type: IouType = "bbox"
    pixel_offset: float = 0.0
    single_precision: bool = False
    obb_overlap: Literal["polygon", "probiou"] = "polygon"
    boundary_ratio: float = BOUNDARY_RATIO
    sigmas: tuple[float, ...] = ()
    equal_sigmas: bool = False
    keypoint_scale: Literal["area", "box", "area_or_box"] = "area"
    # linspace's ninth value is 0.8999999999999999, and that decides matches.
    iou_thresholds: tuple[float, ...] = tuple(np.linspace(0.5, 0.95, 10).tolist())
    comparison: Literal[">=", ">"] = ">="

    # Matching
    matcher: Literal["best_free", "argmax"] = "best_free"
    equal_overlaps: Literal["last", "first"] = "last"
    class_agnostic: bool = False

    # Objects that do not count in the ordinary way
    crowds: Literal["ignore", "group", "object"] = "ignore"
    group_weight: float = 1.0
    ignore_difficult: bool = False
    ignore_flagged: bool = False
    ignore_unlabelled: bool = True
    area_ranges: tuple[AreaRange, ...] = _COCO_RULES["area_ranges"]
    by_size: bool = True
    detection_area: Literal["box", "shape"] = "box"
    zero_area: Literal["keep", "derive"] = "keep"
    repeated_labels: Literal["keep", "drop"] = "keep"

    # Detections that are left out
    max_dets: tuple[int, ...] = _COCO_RULES["max_dets"]
    cap_scope: Literal["image_and_class", "image", "class"] = "image_and_class"
    cap_follows_objects: bool = False
    verified_only: bool = False
    excuse_not_exhaustive: bool = False
    empty_boxes: Literal["keep", "drop", "drop_detections"] = "keep"
    score_floor: float | None = None

    # From matches to numbers
    interpolation: Interpolation = "coco101"
    summary: Literal[MeansName, BenchmarkName] = "coco"

    def __post_init__(self) -> None:
        for name, default, choices, check in _RULES:
            value = getattr(self, name)
            choices = tuple(GEOMETRIES) if name == "iou_type" else choices
            if choices and value not in choices:
                raise InputError(f"Unknown {name} {short_repr(value)}: use {', '.join(choices)}.")
            if name in _COCO_RULES and value is default and self._traits.has_geometry_defaults:
                value = self.geometry.coco_rules.get(name, value)
            if check:
                object.__setattr__(self, name, check(value, name))

    @property
    def geometry(self) -> Geometry:
        return get_geometry(self.iou_type)

    def derive(self, **changes: Any) -> Self:
        """Make a protocol that differs from this one in some rules.

        Under COCO's summary, another geometry brings its own default caps and size ranges, unless
        those were changed.

        Parameters
        ----------
        **changes
            New values, under the names of the constructor's parameters.

        Returns
        -------
        Protocol
            A new protocol. This one stays as it is.

        Examples
        --------
        >>> Protocol().derive(comparison=">", iou_thresholds=[0.5]).iou_thresholds
        (0.5,)
        """
        known = [rule.name for rule in fields(self)]
        for name in changes.keys() - known:
            raise InputError(f"Unknown rule {short_repr(name)}: use {', '.join(known)}.")
        if (
            changes.get("iou_type", self.iou_type) != self.iou_type
            and self._traits.has_geometry_defaults
        ):
            for name, default in _COCO_RULES.items():
                if getattr(self, name) == self.geometry.coco_rules.get(name, default):
                    changes.setdefault(name, default)
        return replace(self, **changes)

    @property
    def _traits(self) -> SummaryTraits:
        return _SUMMARY_TRAITS.get(str(self.summary), SummaryTraits())

    def refuse_benchmark(self, task: str) -> None:
        """Raise for a benchmark, since the task knows only the rules that are fields here."""
        if self._traits.is_benchmark:
            raise InputError(
                f"{task} does not apply to the {self.name} protocol, which has a scorer of its "
                "own. Evaluate it in the plain way, or choose another protocol.",
                "not-for-benchmark",
            )

    def to_state(self) -> dict[str, Any]:
        """Return the fields as builtins. Their names are stored, so renaming needs a migration."""
        state = vars(self) | {"area_ranges": [*map(tuple, self.area_ranges)]}
        if self.by_size:  # stored only where it is off, as `from_state` supplies the default
            del state["by_size"]
        return state

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls().derive(**state)

    def for_truth(self, truth: GroundTruth) -> Self:
        """Add the rules that the ground truth states, such as a data.yaml's sigmas."""
        changes = self.geometry.stated_rules(truth, self)
        return self.derive(**changes) if changes else self

    def find_threshold(self, iou: float) -> int | None:
        """Return the index of the threshold that is `iou`, apart from rounding."""
        gaps = np.abs(np.subtract(self.iou_thresholds, as_floats(iou, "iou")))
        return int(gaps.argmin()) if gaps.min() < 1e-6 else None

    def threshold_index(self, iou: float) -> int:
        index = self.find_threshold(iou)
        if index is None:
            raise InputError(
                f"IoU {iou} was not scored; the thresholds are {', '.join(self.threshold_names)}. "
                + suggest("Add it with {}.", "iou")
            )
        return index

    def area_index(self, name: str | None) -> int:
        """Return the index of the named area range; None is the headline's."""
        names = [size.name for size in self.area_ranges]
        if name is not None and name not in names:
            raise InputError(f"Unknown area range {short_repr(name)}: use {', '.join(names)}.")
        return 0 if name is None else names.index(name)

    @property
    def threshold_names(self) -> tuple[str, ...]:
        """The thresholds as text, such as "0.50", with more digits only where they are needed."""
        return tuple(
            np.format_float_positional(round(iou, 12), min_digits=2) for iou in self.iou_thresholds
        )

    def to_dict(self) -> dict[str, Any]:
        """Give the rules as JSON's types.

        Returns
        -------
        dict
            One key per rule, so that ``Protocol(**protocol.to_dict()) == protocol``.
        """
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        settings = {key: list(v) if isinstance(v, tuple) else v for key, v in values.items()}
        settings["area_ranges"] = {
            name: [json_number(low), json_number(high)] for name, low, high in self.area_ranges
        }
        return settings


def _boolean(setting: Any, name: str) -> bool:
    if setting not in (False, True):
        raise InputError(f"{name} must be true or false: got {short_repr(setting)}.")
    return bool(setting)


def _not_negative(setting: Any, name: str) -> float:
    if (value := as_floats(setting, name)).ndim or not 0 <= value < math.inf:
        raise InputError(f"{name} must be a number of 0 or more: got {value}.")
    return float(value)


def _finite_or_none(setting: Any, name: str) -> float | None:
    if setting is not None and ((value := as_floats(setting, name)).ndim or not np.isfinite(value)):
        raise InputError(f"{name} must be one finite number: got {value}.")
    return None if setting is None else float(setting)


def _thresholds(setting: Any, name: str) -> tuple[float, ...]:
    values = as_floats(setting, "IoU thresholds").ravel()
    if not len(values) or not ((values >= 0) & (values <= 1)).all():
        raise InputError(
            f"IoU thresholds must be fractions from 0 to 1, such as 0.5: got {short_repr(setting)}."
        )
    return tuple(dict.fromkeys(values.tolist()))


def _sigmas(setting: Any, name: str) -> tuple[float, ...]:
    values = as_floats(setting, name).ravel()
    if not ((values > 0) & (values < math.inf)).all():
        raise InputError(f"sigmas must be numbers above 0: got {short_repr(setting)}.")
    return tuple(values.tolist())


def _max_dets(setting: Any, name: str) -> tuple[int, ...]:
    values = as_floats(setting, name).ravel().tolist()
    if not all(1 <= value < 2**63 and value.is_integer() for value in values):
        raise InputError(f"max_dets must be whole numbers of 1 or more: got {short_repr(setting)}.")
    return tuple(sorted(set(map(int, values))))


def _bound(setting: Any, unbounded: float) -> float:
    return unbounded if setting is None else float(setting)  # JSON has no infinity


def _area_ranges(setting: Any, _: str) -> tuple[AreaRange, ...]:
    try:
        if isinstance(setting, Mapping):
            setting = [(name, *bounds) for name, bounds in {"all": _ALL[1:], **setting}.items()]
        ranges = tuple(
            AreaRange(str(name), _bound(low, -math.inf), _bound(high, math.inf))
            for name, low, high in setting
        )
    except (TypeError, ValueError):
        ranges = ()
    names = {size.name for size in ranges}
    if not ranges or len(names) < len(ranges) or not all(r.low <= r.high for r in ranges):
        raise InputError(
            "area_ranges must give each name its lowest and highest area, as in "
            f"{{'tiny': (0, 256)}}: got {short_repr(setting)}."
        )
    return ranges


# What checks a rule's value and gives it its stored form, by the rule's name or type.
_CHECKS: dict[object, Callable[[Any, str], Any]] = {
    bool: _boolean,
    float: _not_negative,
    "boundary_ratio": check_fraction,
    "score_floor": _finite_or_none,
    "sigmas": _sigmas,
    "iou_thresholds": _thresholds,
    "max_dets": _max_dets,
    "area_ranges": _area_ranges,
}
# Each rule's name and default, the values that it may take, and the function that checks it.
_RULES = [
    (
        rule.name,
        rule.default,
        get_args(rule.type) if get_origin(rule.type) is Literal else (),
        _CHECKS.get(rule.name) or _CHECKS.get(rule.type),
    )
    for rule in fields(Protocol)
]
