"""Derives every ratio from the counts, with TrackEval's names and its treatment of 0 / 0."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval.tracking._counts import COUNTS, Counts

Metrics = dict[str, float]
# Those that are whole numbers. A mean over classes adds them up.
_COUNTED = (
    "CLR_TP CLR_FN CLR_FP IDSW MT PT ML Frag CLR_Frames IDTP IDFN IDFP Dets GT_Dets IDs GT_IDs"
)
WHOLE_NUMBERS = frozenset([*_COUNTED.split(), "HOTA_TP", "HOTA_FN", "HOTA_FP"])


def _ratio(part: Any, whole: Any) -> Any:
    return part / np.maximum(1, whole)


def per_alpha(counts: Counts) -> dict[str, NDArray[Any]]:
    """Return HOTA and its parts at each alpha, which is the last axis."""
    found = counts["HOTA_TP"]
    objects, boxes = counts["GT_Dets"][..., None], counts["Dets"][..., None]
    detection, recall = _ratio(found, objects + boxes - found), _ratio(found, objects)
    association = _ratio(counts["AssA"], found)
    return {
        "HOTA": np.sqrt(detection * association),
        "DetA": detection,
        "AssA": association,
        "DetRe": recall,
        "DetPr": _ratio(found, boxes),
        "AssRe": _ratio(counts["AssRe"], found),
        "AssPr": _ratio(counts["AssPr"], found),
        "LocA": np.where(found > 0, _ratio(counts["LocA"], found), 1),
        "OWTA": np.sqrt(recall * association),
        "HOTA_TP": found,
        "HOTA_FN": objects - found,
        "HOTA_FP": boxes - found,
    }


def derive(counts: Counts) -> dict[str, NDArray[Any]]:
    """Return every metric, as an array of the shape of `counts`."""
    curves = per_alpha(counts)
    loosest_hota, loosest_overlap = curves["HOTA"][..., 0], curves["LocA"][..., 0]
    objects, boxes, n_tracks = counts["GT_Dets"], counts["Dets"], counts["GT_IDs"]
    found, switches, identified = counts["CLR_TP"], counts["IDSW"], counts["IDTP"]
    false, partly_tracked = boxes - found, n_tracks - counts["MT"] - counts["ML"]
    return {
        **{
            name: curve.mean(axis=-1) for name, curve in curves.items() if name not in WHOLE_NUMBERS
        },
        "HOTA(0)": loosest_hota,
        "LocA(0)": loosest_overlap,
        "HOTALocA(0)": loosest_hota * loosest_overlap,
        "MOTA": _ratio(found - false - switches, objects),
        "MOTP": _ratio(counts["MOTP_sum"], found),
        "MODA": _ratio(found - false, objects),
        "sMOTA": _ratio(counts["MOTP_sum"] - false - switches, objects),
        "MOTAL": _ratio(found - false - np.log10(np.maximum(1, switches)), objects),
        "CLR_Re": _ratio(found, objects),
        "CLR_Pr": _ratio(found, boxes),
        "CLR_F1": _ratio(found, (objects + boxes) / 2),
        "MTR": _ratio(counts["MT"], n_tracks),
        "PTR": _ratio(partly_tracked, n_tracks),
        "MLR": _ratio(counts["ML"], n_tracks),
        "FP_per_frame": _ratio(false, counts["CLR_Frames"]),
        "CLR_FN": objects - found,
        "CLR_FP": false,
        "PT": partly_tracked,
        "IDF1": _ratio(identified, (objects + boxes) / 2),
        "IDR": _ratio(identified, objects),
        "IDP": _ratio(identified, boxes),
        "IDFN": objects - identified,
        "IDFP": boxes - identified,
        **{name: counts[name] for name in COUNTS.names or () if not COUNTS[name].shape},
    }


def metrics_of(counts: Counts, *, is_one_sequence: bool = False) -> Metrics:
    """Return the metrics of one set of counts as Python's numbers."""
    metrics: dict[str, Any] = derive(counts)
    if is_one_sequence and not (counts["GT_Dets"] and counts["Dets"]):
        # TrackEval derives no ratio of CLEAR for such a sequence.
        metrics |= dict.fromkeys(("MOTA", "MODA", "sMOTA", "MOTAL", "FP_per_frame"), 0) | {"MLR": 1}
    return {name: (int if name in WHOLE_NUMBERS else float)(x) for name, x in metrics.items()}


def costs_of(counts: Counts) -> Metrics:
    """Split what HOTA lacks of 1 into the part that right ids would gain, and the rest."""
    curves = per_alpha(counts)
    best = float(np.sqrt(curves["DetA"] * _ratio(counts["best_AssA"], counts["HOTA_TP"])).mean())
    return {"association": max(0.0, best - float(curves["HOTA"].mean())), "detection": 1 - best}


def mean_over_classes(classes: Sequence[Metrics]) -> Metrics:
    """Add up the whole numbers, and give every class the same weight in the rest."""
    sums = {name: sum(one[name] for one in classes) for name in classes[0]}
    return {name: x if name in WHOLE_NUMBERS else x / len(classes) for name, x in sums.items()}
