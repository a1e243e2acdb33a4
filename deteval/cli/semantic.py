"""``deteval semantic``: mIoU and its relatives."""

from __future__ import annotations

import argparse

from deteval._utils.outputs import CLASS_TABLE
from deteval.cli.class_table import add_output_options, print_result
from deteval.cli.output import guard_outputs
from deteval.semantic import evaluate

EXAMPLES = """\
  deteval semantic masks/ predictions/
  deteval semantic masks/ predictions/ --names names.txt --per-class
  deteval semantic masks/ predictions/ --ignore 0,255 --plots charts"""
USUAL = (
    "--names --ignore --reduce-zero-label --threshold --image-list --per-class --json --csv --plots"
)
_KEYWORDS = (
    "names",
    "ignore",
    "reduce_zero_label",
    "threshold",
    "image_list",
    "strict",
    "accept",
    "threads",
)
_MAPS = {
    "class_map": "rename classes on both sides, or merge them",
    "dt_class_map": "renumber the predictions alone",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("gt", metavar="GT", help="a folder of grey, palette or colour PNGs")
    parser.add_argument("dt", metavar="DT", help="the predictions, under the same names")
    reading = parser.add_argument_group("reading")
    reading.add_argument(
        "--names", type=lambda text: int(text) if text.isdecimal() else text, metavar="FILE|N",
        help="the classes' names, one per line, or their number; default: the labels that occur",
    )  # fmt: skip
    reading.add_argument(
        "--ignore", type=ignored_labels, default="auto", metavar="N[,N...]|none",
        help="the true labels that are left out; default: 255, except in masks of only 0 and 255",
    )  # fmt: skip
    reading.add_argument(
        "--reduce-zero-label", action="store_true",
        help="as for ADE20K: leave out true label 0, and lower the others by 1",
    )  # fmt: skip
    reading.add_argument(
        "--threshold",
        type=int,
        metavar="LEVEL",
        help="for soft maps: the lowest predicted grey level of the object, such as 128",
    )
    for name, description in _MAPS.items():
        flag = f"--{name.replace('_', '-')}"
        reading.add_argument(
            flag, type=_renaming, nargs="+", action="extend", metavar="OLD=NEW", help=description
        )
    reading.add_argument("--image-list", metavar="FILE", help="the images that count, one per line")
    add_output_options(parser).add_argument(
        "--plots", metavar="DIR", help="draw the confusion matrix as a PNG file"
    )


def _renaming(word: str) -> tuple[str, str]:
    old, _, new = map(str.strip, word.rpartition("="))
    if not (old and new):
        raise argparse.ArgumentTypeError(f"expected OLD=NEW, found {word!r}")
    return old, new


def ignored_labels(text: str) -> list[int] | str:
    if text == "auto":
        return text
    return [] if text.lower() == "none" else [int(word) for word in text.split(",")]


def run(arguments: argparse.Namespace) -> int:
    inputs = [
        arguments.gt,
        arguments.dt,
        arguments.image_list,
        arguments.names if isinstance(arguments.names, str) else None,
    ]
    guard_outputs(arguments, inputs, csv=CLASS_TABLE)
    keywords = {name: getattr(arguments, name) for name in _KEYWORDS}
    keywords |= {name: dict(getattr(arguments, name) or ()) for name in _MAPS}
    result, more = evaluate(arguments.gt, arguments.dt, **keywords), []
    if arguments.plots:
        from deteval.cli.plots import write_semantic_plots

        more = ["", write_semantic_plots(arguments.plots, result, arguments.overwrite)]
    return print_result(result, arguments, "IoU", more)
