"""The published protocols, each a value of the one dataclass."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, TypedDict, Unpack

from deteval._utils.errors import InputError, short_repr
from deteval.protocols._protocol import AreaRange, Protocol

_ANY_SIZE = (AreaRange("all", -math.inf, math.inf),)

COCO = Protocol()
VOC12 = COCO.derive(
    name="voc12",
    pixel_offset=1,
    iou_thresholds=0.5,
    matcher="argmax",
    equal_overlaps="first",
    crowds="object",
    ignore_difficult=True,
    area_ranges=_ANY_SIZE,
    max_dets=(),
    interpolation="all_points",
    summary="map",
)
VOC07 = VOC12.derive(name="voc07", interpolation="voc11")
DOTA = VOC07.derive(name="dota", iou_type="obb", pixel_offset=0, comparison=">")
LVIS = COCO.derive(
    name="lvis",
    crowds="object",
    ignore_flagged=True,
    max_dets=300,
    cap_scope="image",
    verified_only=True,
    excuse_not_exhaustive=True,
    empty_boxes="drop",
    summary="lvis",
)
LVIS_FIXED = LVIS.derive(
    name="lvis-fixed", max_dets=10_000, cap_scope="class", detection_area="shape"
)
OPENIMAGES = VOC12.derive(
    name="openimages",
    pixel_offset=0,
    crowds="group",
    ignore_difficult=False,
    max_dets=10_000,
    verified_only=True,
    empty_boxes="drop_detections",
    score_floor=math.nextafter(-10, 0),  # its reference keeps scores above -10
)
ULTRALYTICS = COCO.derive(
    name="ultralytics",
    single_precision=True,
    obb_overlap="probiou",
    equal_sigmas=True,
    keypoint_scale="box",
    equal_overlaps="first",
    crowds="object",
    ignore_unlabelled=False,
    repeated_labels="drop",
    area_ranges=_ANY_SIZE,
    max_dets=300,
    cap_scope="image",
    cap_follows_objects=True,
    interpolation="trapezoid101",
    summary="ultralytics",
)
# The first release with other rules, and what the releases before it did.
_EARLIER_ULTRALYTICS: dict[tuple[int, ...], dict[str, Any]] = {
    (8, 4, 176): {"matcher": "argmax", "cap_follows_objects": False},
    (8, 4, 37): {"interpolation": "trapezoid101_to_one"},
}
PROTOCOLS = {
    protocol.name: protocol
    for protocol in (COCO, VOC07, VOC12, LVIS, LVIS_FIXED, OPENIMAGES, DOTA, ULTRALYTICS)
}

# A benchmark's numbers come from its summary. These rules are the nearest that the common matcher
# has, and serve the diagnosis.
_NEAREST = COCO.derive(area_ranges=_ANY_SIZE, max_dets=(), interpolation="all_points")
_KITTI = _NEAREST.derive(
    iou_thresholds=(0.5, 0.7), comparison=">", ignore_flagged=True, ignore_difficult=True
)
# Two each for the shoulders, elbows, wrists, hips, knees, ankles, and the head with the neck.
_CROWDPOSE_SIGMAS = [
    sigma / 10 for sigma in (0.79, 0.72, 0.62, 1.07, 0.87, 0.89, 0.79) for _ in range(2)
]
BENCHMARKS = {
    name: rules.derive(name=name, summary=name)
    for name, rules in {
        "kitti": _KITTI,
        "kitti-loose": _KITTI,
        "nuscenes": _NEAREST.derive(iou_type="box3d", iou_thresholds=0.25),
        "crowdhuman": _NEAREST.derive(iou_thresholds=0.5, comparison=">", equal_overlaps="first"),
        "citypersons": _NEAREST.derive(iou_thresholds=0.5, ignore_flagged=True, max_dets=1000),
        "widerface": VOC12,
        "visdrone": _NEAREST.derive(max_dets=500, cap_scope="image"),
    }.items()
} | {
    "crowdpose": Protocol(
        name="crowdpose",
        summary="crowdpose",
        iou_type="keypoints",
        keypoint_scale="box",
        area_ranges=_ANY_SIZE,
        max_dets=(20,),
        sigmas=tuple(_CROWDPOSE_SIGMAS),
    )
}


class RuleKeywords(TypedDict, total=False):
    """The keywords of `deteval.evaluate` that change a protocol's rules."""

    iou: float | Sequence[float] | None
    max_dets: int | Sequence[int] | None
    area_ranges: Mapping[str, tuple[float, float]] | None
    sigmas: Sequence[float] | None
    rules: Mapping[str, Any] | None


@dataclass(frozen=True)
class RuleOptions:
    """The protocol that the caller named, if any, and the fields that the caller changed."""

    named: Protocol | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(
        cls,
        protocol: str | Protocol | None = None,
        iou_type: str | None = None,
        **keywords: Unpack[RuleKeywords],
    ) -> Self:
        """Translate keywords into fields of `Protocol`. A keyword that is None changes nothing."""
        changes = {
            "iou_thresholds" if name == "iou" else name: value
            for name, value in {"iou_type": iou_type, **keywords}.items()
            if value is not None and name != "rules"
        }
        if "max_dets" in changes:
            changes["cap_follows_objects"] = False
        if protocol is not None and not isinstance(protocol, Protocol):
            protocol = _named(str(protocol or "coco").lower())
        return cls(protocol, changes | dict(keywords.get("rules") or {}))

    @cached_property
    def protocol(self) -> Protocol:
        """The named protocol, or else COCO's, with the changes."""
        return (self.named or COCO).derive(**self.changes)

    @property
    def chooses_max_dets(self) -> bool:
        """Whether the caller chose the limit on detections, so that score thresholds obey it."""
        # Class thresholds change which detections a limit on the whole image admits, so a
        # protocol's name alone does not keep such a limit.
        is_named = self.named is not None and self.protocol.cap_scope != "image"
        return is_named or "max_dets" in self.changes


def resolve_protocol(
    protocol: str | Protocol | None = None,
    iou_type: str | None = None,
    **keywords: Unpack[RuleKeywords],
) -> Protocol:
    """Return the protocol of this name, by default COCO's, with the options that are not None."""
    return RuleOptions.parse(protocol, iou_type, **keywords).protocol


def _named(name: str) -> Protocol:
    if name in (known := PROTOCOLS | BENCHMARKS):
        return known[name]
    if release := re.fullmatch(r"ultralytics[-@=:]+(\d{1,4})\.(\d{1,4})\.(\d{1,4})", name):
        version = tuple(map(int, release.groups()))
        protocol = ULTRALYTICS.derive(name=f"ultralytics-{'.'.join(release.groups())}")
        for first, earlier in _EARLIER_ULTRALYTICS.items():
            protocol = protocol.derive(**earlier) if version < first else protocol
        return protocol
    raise InputError(
        f"Unknown protocol {short_repr(name)}: use {', '.join(known)}, or a release such as "
        "ultralytics-8.3.0."
    )
