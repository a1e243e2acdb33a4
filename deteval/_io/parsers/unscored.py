"""Handles detections that come without scores."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from deteval._data import Detections, Rows
from deteval._utils.errors import Finding


def with_equal_scores(rows: Rows, example: str, advice: str = "") -> Rows:
    """Give every detection a score of 1, with a warning. `example` is where one of them stands."""
    if not isinstance(rows, Detections) or not len(rows):
        return rows
    effect = f"all {len(rows):,} detections rank as equals" if len(rows) > 1 else "it counts as 1"
    message = (
        f"{example} has no score, so {effect}. Go by precision, recall and F1: without scores, AP "
        "depends on the order of images and boxes."
    )
    message = message + " " + advice if advice else message
    findings = (Finding("no-scores", message, len(rows)), *rows.metadata.findings)
    scored = replace(rows, score=np.ones(len(rows)))
    return scored.with_metadata(findings=findings, has_scores=False)
