"""``deteval profile``: the cost of a model."""

from __future__ import annotations

import argparse
import re
import sys
from contextlib import redirect_stdout

from deteval._models.names import FORMS, is_model_name, parse_model
from deteval._utils.display import Block, as_lines
from deteval._utils.errors import InputError, short_repr
from deteval.cli.output import add_json_and_overwrite, guard_outputs, write_output
from deteval.cost import profile
from deteval.cost._inputs import Key
from deteval.cost._timing import WARMUP

EXAMPLES = """\
  deteval profile model.onnx --input-shape 1 3 32 32
  deteval profile model.onnx --input-shape 8 3 32 32 --per-layer --runs 5
  deteval profile ultralytics:best.pt
  deteval profile hf:facebook/detr-resnet-50 --input-size 640 --device cpu
  deteval profile models.zoo:resnet50 --input-shape 1 3 224 224"""
USUAL = "--input-shape --input-size --device --threads --runs --per-layer --json"

_OPTIONS = "input_dtype", "frames", "warmup", "runs", "threads", "provider", "device", "input_size"
_SHAPE = re.compile(r"(?:(?P<name>\S+?)[\s=:]+)??[\[(]?(?P<sizes>\d+(?:[\s,xX]+\d+)*),?[\])]?")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    forms = f"an ONNX file, or {FORMS}; a factory may return a torch module"
    parser.add_argument("model", metavar="MODEL", help=forms)
    inputs = parser.add_argument_group("inputs")
    inputs.add_argument(
        "--input-shape", nargs="+", action="append", metavar="N",
        help="sizes, batch included; repeat it for each input, in order or with the name first",
    )  # fmt: skip
    inputs.add_argument(
        "--input-dtype", nargs="+", action="extend", metavar="TYPE",
        help="for torch, such as int64; one for all inputs or one each; default: the weights'",
    )  # fmt: skip
    inputs.add_argument(
        "--frames", type=int, metavar="N",
        help="the images in one pass, if that is not the first dimension of the first input",
    )  # fmt: skip
    inputs.add_argument(
        "--input-size", type=int, metavar="N", help="the size to which a detector scales pictures"
    )
    timing = add_timing_options(parser)
    timing.add_argument(
        "--device", metavar="NAME", help="such as cpu or cuda:1; default: a GPU, if any"
    )
    timing.add_argument("--threads", type=int, metavar="N", help="the runtime's CPU threads")
    timing.add_argument("--provider", metavar="NAME", help="onnxruntime's execution provider")
    output = parser.add_argument_group("output")
    output.add_argument("--per-layer", action="store_true", help="add a table of the layers")
    add_json_and_overwrite(output)


def add_timing_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    timing = parser.add_argument_group("timing")
    timing.add_argument(
        "--runs", type=int, metavar="N",
        help="timed passes; 0 only counts; default: at least 20, and more for up to a second",
    )  # fmt: skip
    timing.add_argument("--warmup", type=int, default=WARMUP, metavar="N",
                        help=f"untimed passes made first; default: {WARMUP}")  # fmt: skip
    return timing


def run(arguments: argparse.Namespace) -> int:
    model = arguments.model
    guard_outputs(arguments, [parse_model(model).path if is_model_name(model) else model])
    shapes = _shapes(arguments.input_shape or [])
    with redirect_stdout(sys.stderr):  # keep anything that the model prints out of the JSON
        result = profile(model, shapes, **{name: getattr(arguments, name) for name in _OPTIONS})
    layers: list[Block] = [result._layer_table(), ""] if arguments.per_layer else []
    write_output(arguments.json, result.to_dict, as_lines([*layers, *result._blocks()]))
    return 0


def _shapes(flags: list[list[str]]) -> dict[Key, list[int]]:
    """Parse each shape: an optional name, then sizes like 1 3 224 224, 1,3,224 or 1x3x224."""
    shapes: dict[Key, list[int]] = {}
    for position, words in enumerate(flags):
        match = _SHAPE.fullmatch(text := " ".join(words).strip())
        if not match or re.fullmatch(r"[-+.\d]+", match["name"] or ""):
            raise InputError(
                "--input-shape takes whole numbers above 0, as in 1 3 224 224, "
                f"not {short_repr(text)}."
            )
        shapes[match["name"] or position] = list(map(int, re.findall(r"\d+", match["sizes"])))
    return shapes
