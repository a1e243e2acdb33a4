"""Match the segments of one image, and count what PQ is made of."""

from __future__ import annotations

from collections import Counter

import numpy as np

from deteval._data.label_maps.pixels import count_pairs, masks_of, require_same_size
from deteval._data.label_maps.totals import Totals
from deteval._utils.errors import InputError
from deteval.panoptic._segments import VOID, Segmented

_HALF = 0.5  # above it, no segment can match twice

Matches = dict[tuple[int, int], float]  # the IoU of a true and a predicted segment


def count_image(
    truth: Segmented, found: Segmented, boundary_ratio: float | None, *, skip_empty: bool = False
) -> Totals:
    """The counts are by class and by "tp", "fp", "fn" or "iou_sum".

    `skip_empty` leaves out listed segments without a pixel, as cropping and resizing leave them.
    """
    require_same_size(truth.ids, found.ids, (truth.name, found.name))
    pairs = count_pairs(truth.ids, found.ids, truth.bits)
    shared: Counter[tuple[int, int]] = Counter()
    true_area: Counter[int] = Counter()
    found_area: Counter[int] = Counter()
    for one, other, pixels in zip(*(column.tolist() for column in pairs), strict=True):
        shared[one, other] = pixels
        true_area[one] += pixels
        found_area[other] += pixels
    if skip_empty:
        truth, found = _without_empty(truth, true_area), _without_empty(found, found_area)
    _require_listed(found, found_area)
    totals = _checked(truth, true_area)
    matches: Matches = {}
    for (one, other), pixels in shared.items():
        wanted, said = truth.segments.get(one), found.segments.get(other)
        if wanted and said and wanted.category == said.category and not wanted.is_crowd:
            union = true_area[one] + found_area[other] - pixels - shared[VOID, other]
            if pixels / union > _HALF:
                matches[one, other] = pixels / union
    if boundary_ratio is not None and matches:
        matches = _by_rims(truth, found, matches, boundary_ratio)
    for (one, _), iou in matches.items():
        totals.counts[truth.segments[one].category, "tp"] += 1
        totals.counts[truth.segments[one].category, "iou_sum"] += iou  # type: ignore[assignment]
    matched, used = ({pair[side] for pair in matches} for side in (0, 1))
    crowds = {}  # of several of one class, panopticapi keeps only the last
    for key, segment in truth.segments.items():
        if segment.is_crowd:
            crowds[segment.category] = key
        elif key not in matched:
            totals.counts[segment.category, "fn"] += 1
    for key, segment in found.segments.items():
        excused = shared[VOID, key] + shared[crowds.get(segment.category, -1), key]
        if key not in used and not excused / found_area[key] > _HALF:
            totals.counts[segment.category, "fp"] += 1
    return totals


def _without_empty(image: Segmented, areas: Counter[int]) -> Segmented:
    present = {key: segment for key, segment in image.segments.items() if key in areas}
    # If there are pixels and none is of a listed segment, the ids differ, which is an error.
    return image._replace(segments=present) if present or areas.keys() <= {VOID} else image


def _by_rims(truth: Segmented, found: Segmented, matches: Matches, ratio: float) -> Matches:
    """Those that still match by the smaller of their IoU and that of their rims."""
    wanted, said = ([pair[side] for pair in matches] for side in (0, 1))
    masks, rows = masks_of(truth.ids, [*wanted, VOID], truth.bits), np.arange(len(matches))
    rims, found_rims = (
        masks.take(rows).rims(ratio),
        masks_of(found.ids, said, found.bits).rims(ratio),
    )
    shared = found_rims.shared_areas(rows, rims, rows)
    on_void = found_rims.shared_areas(rows, masks, np.full(len(rows), len(rows)))
    ious = shared / (rims.areas() + found_rims.areas() - shared - on_void)
    smaller = map(min, matches.values(), ious.tolist())
    return {pair: iou for pair, iou in zip(matches, smaller, strict=True) if iou > _HALF}


def _require_listed(found: Segmented, areas: Counter[int]) -> None:
    if odd := (areas.keys() ^ found.segments.keys()) - {VOID}:
        key = min(odd)
        problem = "has pixels, but is not in" if key in areas else "has no pixel, but is in"
        raise InputError(
            f"{found.name}: the segment {key} {problem} its segments_info. Write both from the "
            "same ids.",
            "unlisted-segment",
        )


def _checked(truth: Segmented, areas: Counter[int]) -> Totals:
    """The totals of one image, with a warning where its list disagrees with its pixels."""
    totals, present = Totals(n_images=1), areas.keys() - {VOID}
    if present and truth.segments and present.isdisjoint(truth.segments):
        _require_listed(truth, areas)
    if odd := present ^ truth.segments.keys():
        key = min(odd)
        problem = (
            "has pixels but is not listed, so they are neither void nor a segment"
            if key in areas
            else "is listed but has no pixel, so it counts as missed"
        )
        totals.warn("unlisted-segment", f"{truth.name}: the segment {key} {problem}.")
    for key, segment in truth.segments.items():
        if key in areas and segment.stated_area not in (None, areas[key]):
            message = (
                f"{truth.name}: the segment {key} has {areas[key]:,} pixels, but its area is given "
                f"as {segment.stated_area!r}. The pixels were used; panopticapi uses the area."
            )
            totals.warn("area-differs", message)
            break
    return totals
