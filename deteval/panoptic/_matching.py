"""Match the segments of one image, and count what PQ is made of."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from deteval._data.label_maps.pixels import count_pairs, masks_of
from deteval._data.label_maps.totals import Totals
from deteval._utils.errors import InputError
from deteval._utils.ids import Id
from deteval.panoptic._segments import VOID, Segmented

_HALF = 0.5  # above it, no segment can match twice

Areas = dict[int, int]  # the pixels of each segment
Matches = dict[tuple[int, int], float]  # the IoU of a true and a predicted segment


def count_image(
    truth: Segmented,
    predicted: Segmented,
    boundary_ratio: float | None,
    *,
    skip_empty: bool = False,
) -> Totals:
    """Match the segments of an image, and count "tp", "fp", "fn" and "iou_sum" by class.

    `skip_empty` leaves out listed segments without a pixel, which cropping and resizing can cause.
    """
    shared = count_pairs(truth.ids, predicted.ids, (truth.name, predicted.name))
    true_area: Areas = {}
    predicted_area: Areas = {}
    for (true_id, predicted_id), pixels in shared.items():
        true_area[true_id] = true_area.get(true_id, 0) + pixels
        predicted_area[predicted_id] = predicted_area.get(predicted_id, 0) + pixels
    if skip_empty:
        truth, predicted = (
            _without_empty(truth, true_area),
            _without_empty(predicted, predicted_area),
        )
    _require_listed(predicted, predicted_area)
    totals = _checked(truth, true_area)
    matches: Matches = {}
    for (true_id, predicted_id), pixels in shared.items():
        # An IoU above a half needs over half of the true segment, which most pairs lack.
        if 2 * pixels <= true_area[true_id]:
            continue
        target, candidate = truth.segments.get(true_id), predicted.segments.get(predicted_id)
        if target and candidate and target.category == candidate.category and not target.is_crowd:
            union = (
                true_area[true_id]
                + predicted_area[predicted_id]
                - pixels
                - shared.get((VOID, predicted_id), 0)
            )
            if pixels / union > _HALF:
                matches[true_id, predicted_id] = pixels / union
    if boundary_ratio is not None and matches:
        matches = _boundary_matches(truth, predicted, matches, boundary_ratio)
    counts: defaultdict[tuple[Id, str], Any] = defaultdict(int)
    matched, used = set(), set()
    for (true_id, predicted_id), iou in matches.items():
        category = truth.segments[true_id].category
        counts[category, "tp"] += 1
        counts[category, "iou_sum"] += iou
        matched.add(true_id)
        used.add(predicted_id)
    crowds = {}  # of several of one class, panopticapi keeps only the last
    for key, segment in truth.segments.items():
        if segment.is_crowd:
            crowds[segment.category] = key
        elif key not in matched:
            counts[segment.category, "fn"] += 1
    for key, segment in predicted.segments.items():
        if key in used:
            continue
        crowd = crowds.get(segment.category, -1)
        n_ignored = shared.get((VOID, key), 0) + shared.get((crowd, key), 0)
        if not n_ignored / predicted_area[key] > _HALF:
            counts[segment.category, "fp"] += 1
    totals.counts.update(counts)
    return totals


def _without_empty(image: Segmented, areas: Areas) -> Segmented:
    present = {key: segment for key, segment in image.segments.items() if key in areas}
    # If there are pixels and none is of a listed segment, the ids differ, which is an error.
    return image._replace(segments=present) if present or areas.keys() <= {VOID} else image


def _boundary_matches(
    truth: Segmented, predicted: Segmented, matches: Matches, ratio: float
) -> Matches:
    """Keep the pairs that still match by the smaller of their mask IoU and boundary IoU."""
    true_ids, predicted_ids = ([pair[side] for pair in matches] for side in (0, 1))
    masks, rows = masks_of(truth.ids, [*true_ids, VOID]), np.arange(len(matches))
    true_edges, predicted_edges = (
        masks.take(rows).rims(ratio),
        masks_of(predicted.ids, predicted_ids).rims(ratio),
    )
    shared = predicted_edges.shared_areas(rows, true_edges, rows)
    on_void = predicted_edges.shared_areas(rows, masks, np.full(len(rows), len(rows)))
    ious = shared / (true_edges.areas() + predicted_edges.areas() - shared - on_void)
    smaller = map(min, matches.values(), ious.tolist())
    return {pair: iou for pair, iou in zip(matches, smaller, strict=True) if iou > _HALF}


def _require_listed(image: Segmented, areas: Areas) -> None:
    if unmatched := (areas.keys() ^ image.segments.keys()) - {VOID}:
        key = min(unmatched)
        problem = "has pixels, but is not in" if key in areas else "has no pixel, but is in"
        raise InputError(
            f"{image.name}: the segment {key} {problem} its segments_info. Write both from the "
            "same ids.",
            "unlisted-segment",
        )


def _checked(truth: Segmented, areas: Areas) -> Totals:
    """Start the totals of an image, and warn if its listed segments disagree with its pixels."""
    totals, present = Totals(n_images=1), areas.keys() - {VOID}
    if present and truth.segments and present.isdisjoint(truth.segments):
        _require_listed(truth, areas)
    if unmatched := present ^ truth.segments.keys():
        key = min(unmatched)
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
