"""The bootstrap options, shared by the commands that give confidence intervals."""

from __future__ import annotations

import argparse
from typing import Any

from deteval._analysis import CONFIDENCE, RESAMPLES, SEED

_NAMES = ("resamples", "seed", "confidence", "group_by")


def add_resampling_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("intervals")
    group.add_argument(
        "--resamples", type=int, metavar="N", help=f"bootstrap samples; default: {RESAMPLES}"
    )
    group.add_argument("--seed", type=int, metavar="N", help=f"the random seed; default: {SEED}")
    group.add_argument(
        "--confidence", type=float, metavar="C", help=f"the confidence level; default: {CONFIDENCE}"
    )
    add_group_by_option(group)
    return group


def add_group_by_option(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--group-by",
        metavar="FIELD",
        help="keep images that share FIELD together, or 'none'; default: by video",
    )


def resampling_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the options that were given, as keywords of `deteval.compare`."""
    return {name: value for name in _NAMES if (value := getattr(arguments, name)) is not None}
