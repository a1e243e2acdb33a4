"""The bootstrap options, shared by the commands that give confidence intervals."""

from __future__ import annotations

import argparse
import math
from typing import TYPE_CHECKING, Any

from deteval.cli.terminal import table

if TYPE_CHECKING:  # arguments are parsed before NumPy is imported
    from deteval.result import DetectionResult

_NAMES = ("resamples", "seed", "confidence")


def add_resampling_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("intervals")
    group.add_argument("--resamples", type=int, metavar="N", help="of the images; default: 1000")
    group.add_argument("--seed", type=int, metavar="N", help="default: 0")
    group.add_argument("--confidence", type=float, metavar="C", help="default: 0.95")
    return group


def resampling_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the options that were given, as keywords of :func:`deteval.compare`."""
    return {name: value for name in _NAMES if (value := getattr(arguments, name)) is not None}


def span(interval: tuple[float, float], style: str = ".4f") -> str:
    """Format an interval as "low to high", or as "n/a" if it is undefined."""
    low, high = interval
    return "n/a" if math.isnan(low) else f"{low:{style}} to {high:{style}}"


def one_model(
    result: DetectionResult, arguments: argparse.Namespace
) -> tuple[dict[str, Any], list[str]]:
    """Compute the intervals of `deteval eval`, and return them as JSON and as lines of text."""
    from deteval.analysis.bootstrap import intervals

    found = intervals(
        result, strict=arguments.strict, threads=arguments.threads, **resampling_keywords(arguments)
    )
    rows = [["mmAP", span(found.mmap)]]
    if result.protocol.find_threshold(0.5) is not None:
        rows.append(["mAP@0.5", span(found.map50)])
    if arguments.per_class:
        names = dict(zip(result.classes.ids, result.classes.names, strict=True))
        rows += [[f"AP of {names[key]}", span(ap)] for key, ap in found.classes.items()]
    settings = found.resampling
    title = (
        f"{settings.level} intervals, from {settings.resamples:,} resamples of the images "
        f"(seed {settings.seed}):"
    )
    return found.to_dict(), [title, *table(rows)]
