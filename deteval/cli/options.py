"""The flags that all commands which read detections share."""

from __future__ import annotations

import argparse
import json
import math
from typing import Any, get_args

from deteval._io.formats import FORMATS
from deteval._io.options import OPTIONS, as_choice
from deteval._utils.choices import BOUNDARY_RATIO, IouType, ProtocolName
from deteval._utils.errors import InputError
from deteval._utils.files import hold_if_pipe

_FILE_OPTIONS = [name for name, option in OPTIONS.items() if option.path == "file"]


def add_scoring_options(parser: argparse.ArgumentParser, *, has_score: bool = False) -> None:
    """Add the shared flags. With `has_score`, the command has called `add_operating_score`."""
    rules = parser.add_argument_group("rules")
    parser.set_defaults(score_floor=None)
    if not has_score:
        rules.add_argument(
            "--score", dest="score_floor", type=float, metavar="S",
            help="leave out detections that score below S, which lowers AP",
        )  # fmt: skip
    rules.add_argument(
        "--protocol", metavar="NAME",
        help=f"{', '.join(get_args(ProtocolName))}, or a release such as ultralytics-8.3.0; "
        "default: coco, unless the input states other rules",
    )  # fmt: skip
    rules.add_argument(
        "--iou-type", choices=get_args(IouType), help="the geometry that is compared"
    )
    rules.add_argument(
        "--iou",
        type=float,
        nargs="+",
        metavar="T",
        help="IoU thresholds, in place of the protocol's",
    )
    rules.add_argument(
        "--max-dets", type=int, nargs="+", metavar="N",
        help="limits on detections per image; the largest gives the headline",
    )  # fmt: skip
    rules.add_argument(
        "--area-range", nargs=3, action="append", metavar=("NAME", "LOW", "HIGH"),
        help="a size range in square pixels, in place of the protocol's; may be repeated",
    )  # fmt: skip
    rules.add_argument(
        "--sigmas", type=float, nargs="+", metavar="S", help="the tolerance of each keypoint"
    )
    rules.add_argument(
        "--rule", type=parse_rule, action="append", metavar="NAME=VALUE",
        help="change one rule of the protocol, as in class_agnostic=true; may be repeated",
    )  # fmt: skip
    add_reading_options(parser)
    add_running_options(parser).add_argument(
        "--drop-invalid", action="store_true", help="leave out and count rows that cannot be scored"
    )


def add_operating_score(group: argparse._ArgumentGroup, use: str) -> None:
    """Add --score to a command that counts at one score, beside an AP of all the detections."""
    group.add_argument(
        "--score", type=float, metavar="S",
        help=f"count only detections with a score of S or more {use}. It changes no AP.",
    )  # fmt: skip


def add_running_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    running = parser.add_argument_group("running")
    running.add_argument("--strict", action="store_true", help="treat warnings as errors")
    add_accept_option(running)
    running.add_argument(
        "--threads", type=int, metavar="N", help="how many to use; default: one per core, up to 16"
    )
    return running


def add_accept_option(group: argparse.ArgumentParser | argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--accept", nargs="+", action="extend", metavar="CODE",
        help="turn the refusals with these codes into warnings",
    )  # fmt: skip


def add_boundary_ratio(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--boundary-ratio", type=float, metavar="R",
        help=f"the width of a boundary, as a share of the diagonal; default: {BOUNDARY_RATIO}",
    )  # fmt: skip


def parse_rule(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, found {text!r}")
    name = name.replace("-", "_")
    try:
        return name, json.loads(value.lower().replace("none", "null"))
    except ValueError:  # a bare word
        return name, value


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    """Add a flag for each field of `ReadOptions`."""
    reading = parser.add_argument_group(
        "reading", f"These overrule what is detected. The formats: {', '.join(sorted(FORMATS))}."
    )
    selecting = parser.add_argument_group("what is scored")
    for name, option in OPTIONS.items():
        keywords: dict[str, Any] = {"type": option.flag_type}
        if option.choices:
            keywords = {"type": as_choice, "choices": option.choices}
        elif option.flag_type is dict:
            keywords = {"action": _ClassMap}
        elif option.is_list and option.selects:  # the flag may be repeated
            keywords = {"action": "extend"}
        (selecting if option.selects else reading).add_argument(
            f"--{name.replace('_', '-')}",
            nargs="+" if option.is_list else None,
            metavar=option.metavar,
            help=option.help,
            **keywords,
        )


class _ClassMap(argparse.Action):
    def __call__(self, parser: Any, arguments: Any, words: Any, option: Any = None) -> None:
        for word in words:
            old, equals, new = word.rpartition("=")
            if not (old and equals and new):
                parser.error(f"argument --class-map: expected OLD=NEW, found {word!r}")
            arguments.class_map = (arguments.class_map or {}) | {old.strip(): new.strip()}


def reading_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the reading flags as keywords. A pipe's content is kept, for every model to use."""
    for name in _FILE_OPTIONS:
        setattr(arguments, name, hold_if_pipe(getattr(arguments, name)))
    return {name: getattr(arguments, name) for name in OPTIONS}


def option_files(arguments: argparse.Namespace) -> list[str | None]:
    """Return the files that the reading flags name, which no output may replace."""
    values = (getattr(arguments, name) for name in _FILE_OPTIONS)
    return [value if isinstance(value, str) else None for value in values]  # or a setting's list


def scoring_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """The shared flags, as keywords of `deteval.evaluate`."""
    names = ("iou_type", "iou", "max_dets", "sigmas", "strict", "accept", "drop_invalid", "threads")
    keywords = {name: getattr(arguments, name) for name in names}
    keywords["protocol"] = arguments.protocol
    keywords |= reading_keywords(arguments)
    keywords["rules"] = dict(arguments.rule or ())
    if (floor := arguments.score_floor) is not None:
        rule = keywords["rules"].setdefault("score_floor", floor)
        if rule != floor or not math.isfinite(floor):
            raise InputError("Give --score one finite number, and no other --rule score_floor.")
    if arguments.area_range:
        keywords["area_ranges"] = {name: bounds for name, *bounds in arguments.area_range}
    return keywords
