"""Scores trackers for `compare` and `check`, whose options are made for detectors too."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_args

import numpy as np

from deteval._analysis.trackers.sequences import Tracked
from deteval._io.options import OPTIONS
from deteval._utils.choices import ProtocolName
from deteval._utils.files import hold_if_pipe
from deteval.protocols import resolve_protocol
from deteval.tracking import evaluate
from deteval.tracking._counts import COUNTS
from deteval.tracking._metrics import derive
from deteval.tracking._rules import RULES

TRACKING_METRICS = tuple(derive(np.zeros((), COUNTS)))
_SHARED_OPTIONS = {*OPTIONS, "sequences", "drop_invalid", "strict", "accept", "threads"}


def is_for_trackers_only(protocol: object) -> bool:
    """Whether a protocol is one of tracking, and of detection not."""
    return str(protocol).lower() in set(RULES).difference(get_args(ProtocolName))


def reusable(source: Any) -> Any:
    """Keep the content of a pipe or a stream, so that it can be read twice."""
    return list(source) if isinstance(source, Iterator) else hold_if_pipe(source)


def evaluate_trackers(
    gt: Any, models: Sequence[Any], protocol: Any, options: Mapping[str, Any]
) -> list[Tracked]:
    """Score each model that is not a result. What only detectors have is left out of it."""
    if protocol is not None and str(protocol).lower() not in RULES:
        resolve_protocol(protocol)  # this refuses a name that detection does not know either
        protocol = None
    gt = reusable(gt)
    keywords = {name: value for name, value in options.items() if name in _SHARED_OPTIONS}
    return [
        one if isinstance(one, Tracked) else evaluate(gt, one, protocol, **keywords)
        for one in models
    ]
