"""A protocol is data: the switches of one way to score, which the engine reads one by one."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from deteval._utils.arrays import FloatArray, as_floats, json_number
from deteval.errors import InputError, short_repr

IOU_TYPES = ("bbox", "segm", "keypoints", "obb")
INTERPOLATIONS = (
    "coco101", "voc11", "all_points", "uninterpolated", "trapezoid101", "trapezoid101_to_one",
)  # fmt: skip


class AreaRange(NamedTuple):
    """Areas from `low` to `high` square pixels, both included."""

    name: str
    low: float
    high: float


_ALL = AreaRange("all", 0.0, 1e10)
_SMALL = AreaRange("small", 0.0, 32.0**2)
_MEDIUM = AreaRange("medium", 32.0**2, 96.0**2)
_LARGE = AreaRange("large", 96.0**2, 1e10)

# COCO's summary has another cap and other ranges for keypoints.
_USUAL: dict[str, Any] = {"max_dets": (1, 10, 100), "area_ranges": (_ALL, _SMALL, _MEDIUM, _LARGE)}
_FOR_KEYPOINTS: dict[str, Any] = {"max_dets": (20,), "area_ranges": (_ALL, _MEDIUM, _LARGE)}

# In hundredths, then over ten: pycocotools' division decides their last bit.
_COCO_SIGMAS = (
    np.array([26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89]) / 100 / 10
)

_CHOICES: dict[str, tuple[object, ...]] = {
    "iou_type": IOU_TYPES,
    "obb_overlap": ("polygon", "probiou"),
    "keypoint_scale": ("area", "box"),
    "detection_area": ("box", "shape"),
    "comparison": (">=", ">"),
    "matcher": ("best_free", "argmax"),
    "equal_overlaps": ("last", "first"),
    "crowds": ("ignore", "group", "object"),
    "cap_scope": ("image_and_class", "image", "class"),
    "empty_boxes": ("keep", "drop", "drop_detections"),
    "interpolation": INTERPOLATIONS,
    "summary": ("coco", "lvis", "map", "ultralytics"),
}


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """Every rule that decides a score. The defaults are COCO's; see `docs/protocols.md`."""

    name: str = "coco"

    # Overlap
    iou_type: str = "bbox"
    pixel_offset: float = 0.0  # added to every box's width and height
    single_precision: bool = False  # overlaps and thresholds are rounded to float32
    obb_overlap: str = "polygon"
    sigmas: tuple[float, ...] = ()  # one a keypoint; empty: COCO's, for its 17
    equal_sigmas: bool = False  # without `sigmas`, any other number n of keypoints gets 1/n
    keypoint_scale: str = "area"  # "box": OKS takes 0.53 of the box for the object's area
    # linspace's ninth value is 0.8999999999999999, and that decides matches.
    iou_thresholds: tuple[float, ...] = tuple(np.linspace(0.5, 0.95, 10).tolist())
    comparison: str = ">="

    # Matching
    matcher: str = "best_free"  # "argmax": no second choice if the best object is taken
    equal_overlaps: str = "last"
    class_agnostic: bool = False

    # Objects that do not count in the ordinary way
    crowds: str = "ignore"  # "group": counted once, with `group_weight`; "object": flag unread
    group_weight: float = 1.0
    ignore_difficult: bool = False
    ignore_flagged: bool = False  # honour an annotation's `ignore` field
    ignore_unlabelled: bool = True  # objects without a labelled keypoint
    area_ranges: tuple[AreaRange, ...] = _USUAL["area_ranges"]  # the first: headline
    detection_area: str = "box"  # "shape": a mask's own area, even where it comes with a box

    # Detections that are left out
    max_dets: tuple[int, ...] = _USUAL["max_dets"]  # ascending; empty for no cap
    cap_scope: str = "image_and_class"
    cap_follows_objects: bool = False  # the cap rises to the most objects in any image
    verified_only: bool = False  # score a class only in images that were checked for it
    excuse_not_exhaustive: bool = False  # no false positives where a class is partly labelled
    empty_boxes: str = "keep"
    score_floor: float | None = None  # only scores above it are kept

    # From matches to numbers
    interpolation: str = "coco101"
    summary: str = "coco"  # which numbers `metrics` holds

    def __post_init__(self) -> None:
        for switch, choices in _CHOICES.items():
            if getattr(self, switch) not in choices:
                raise InputError(
                    f"Unknown {switch} {short_repr(getattr(self, switch))}: "
                    f"use {', '.join(map(str, choices))}."
                )
        if self.iou_type == "keypoints" and self.summary == "coco":
            for switch, default in _USUAL.items():
                if getattr(self, switch) is default:  # not given
                    object.__setattr__(self, switch, _FOR_KEYPOINTS[switch])
        for switch in ("pixel_offset", "group_weight"):
            value = as_floats(getattr(self, switch), switch)
            if value.ndim or not 0 <= value < math.inf:
                raise InputError(f"{switch} must be a number of 0 or more: got {value}.")
            object.__setattr__(self, switch, float(value))
        for field in fields(self):
            if field.type == "bool":
                value = getattr(self, field.name)
                if value not in (False, True):
                    raise InputError(
                        f"{field.name} must be true or false: got {short_repr(value)}."
                    )
                object.__setattr__(self, field.name, bool(value))
        if self.score_floor is not None:
            floor = as_floats(self.score_floor, "score_floor")
            if floor.ndim or not np.isfinite(floor):
                raise InputError(f"score_floor must be one finite number: got {floor}.")
            object.__setattr__(self, "score_floor", float(floor))
        object.__setattr__(self, "sigmas", _sigmas(self.sigmas))
        object.__setattr__(self, "iou_thresholds", _thresholds(self.iou_thresholds))
        object.__setattr__(self, "max_dets", _caps(self.max_dets))
        object.__setattr__(self, "area_ranges", _area_ranges(self.area_ranges))

    def derive(self, **changes: Any) -> Protocol:
        """This protocol with some switches changed.

        Under COCO's summary, another geometry brings its own default caps and ranges, unless
        those were changed.

        >>> Protocol().derive(comparison=">", iou_thresholds=[0.5]).iou_thresholds
        (0.5,)
        """
        known = [field.name for field in fields(self)]
        for switch in changes:
            if switch not in known:
                raise InputError(f"Unknown switch {short_repr(switch)}: use {', '.join(known)}.")
        if changes.get("iou_type", self.iou_type) != self.iou_type and self.summary == "coco":
            for switch, own in (_FOR_KEYPOINTS if self.iou_type == "keypoints" else _USUAL).items():
                if getattr(self, switch) == own:
                    changes.setdefault(switch, _USUAL[switch])
        return replace(self, **changes)

    def sigmas_for(self, n_keypoints: int) -> FloatArray:
        if self.sigmas and n_keypoints in (0, len(self.sigmas)):
            return np.array(self.sigmas[:n_keypoints])
        if not self.sigmas and n_keypoints in (0, len(_COCO_SIGMAS)):
            return _COCO_SIGMAS[:n_keypoints]
        if not self.sigmas and self.equal_sigmas:
            return np.full(n_keypoints, 1 / n_keypoints)
        raise InputError(
            f"Objects have {n_keypoints} keypoints, but "
            f"{f'there are {len(self.sigmas)}' if self.sigmas else 'COCO has 17'} sigmas. "
            "Give one per keypoint with --sigmas (in Python, sigmas=[...]).",
            "keypoint-count",
        )

    def find_threshold(self, iou: float) -> int | None:
        """The index of the threshold that is `iou`, but for rounding."""
        gaps = np.abs(np.subtract(self.iou_thresholds, as_floats(iou, "iou")))
        return int(gaps.argmin()) if gaps.min() < 1e-6 else None

    def threshold_index(self, iou: float) -> int:
        index = self.find_threshold(iou)
        if index is None:
            raise InputError(
                f"IoU {iou} was not scored; the thresholds are {', '.join(self.threshold_names)}. "
                "Add it with --iou (in Python, iou=[...])."
            )
        return index

    def area_index(self, name: str | None) -> int:
        """The index of the named area range; None is the headline's."""
        names = [each.name for each in self.area_ranges]
        if name is not None and name not in names:
            raise InputError(f"Unknown area range {short_repr(name)}: use {', '.join(names)}.")
        return 0 if name is None else names.index(name)

    @property
    def threshold_names(self) -> tuple[str, ...]:
        """ "0.50", "0.55"; more digits only where a threshold has them."""
        return tuple(
            np.format_float_positional(round(each, 12), min_digits=2)
            for each in self.iou_thresholds
        )

    def to_dict(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        settings = {key: list(v) if isinstance(v, tuple) else v for key, v in values.items()}
        settings["area_ranges"] = {
            name: [json_number(low), json_number(high)] for name, low, high in self.area_ranges
        }
        return settings


def _thresholds(given: Any) -> tuple[float, ...]:
    values = as_floats(given, "IoU thresholds").ravel()
    if not len(values) or not ((values >= 0) & (values <= 1)).all():
        raise InputError(
            f"IoU thresholds must be fractions from 0 to 1, such as 0.5: got {short_repr(given)}."
        )
    return tuple(dict.fromkeys(values.tolist()))


def _sigmas(given: Any) -> tuple[float, ...]:
    values = as_floats(given, "sigmas").ravel()
    if not ((values > 0) & (values < math.inf)).all():
        raise InputError(f"sigmas must be numbers above 0: got {short_repr(given)}.")
    return tuple(values.tolist())


def _caps(given: Any) -> tuple[int, ...]:
    values = as_floats(given, "max_dets").ravel().tolist()
    if not all(1 <= value < 2**63 and value.is_integer() for value in values):
        raise InputError(f"max_dets must be whole numbers of 1 or more: got {short_repr(given)}.")
    return tuple(sorted(set(map(int, values))))


def _bound(given: Any, unbounded: float) -> float:
    return unbounded if given is None else float(given)  # JSON has no infinity


def _area_ranges(given: Any) -> tuple[AreaRange, ...]:
    try:
        if isinstance(given, Mapping):
            given = [(name, *bounds) for name, bounds in {"all": _ALL[1:], **given}.items()]
        ranges = tuple(
            AreaRange(str(name), _bound(low, -math.inf), _bound(high, math.inf))
            for name, low, high in given
        )
    except (TypeError, ValueError):
        ranges = ()
    names = {each.name for each in ranges}
    if not ranges or len(names) < len(ranges) or not all(r.low <= r.high for r in ranges):
        raise InputError(
            "area_ranges must give each name its lowest and highest area, as in "
            f"{{'tiny': (0, 256)}}: got {short_repr(given)}."
        )
    return ranges
