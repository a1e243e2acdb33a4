"""The bootstrap options, shared by the commands that give confidence intervals."""

from __future__ import annotations

import argparse
from typing import Any

_NAMES = ("resamples", "seed", "confidence")


def add_resampling_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("intervals")
    group.add_argument("--resamples", type=int, metavar="N", help="of the images; default: 1000")
    group.add_argument("--seed", type=int, metavar="N", help="default: 0")
    group.add_argument("--confidence", type=float, metavar="C", help="default: 0.95")
    return group


def resampling_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the options that were given, as keywords of `deteval.compare`."""
    return {name: value for name in _NAMES if (value := getattr(arguments, name)) is not None}
