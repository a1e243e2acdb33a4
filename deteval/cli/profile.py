"""``deteval profile``: the cost of a model."""

from __future__ import annotations

import argparse
import re
import sys
from contextlib import redirect_stdout
from dataclasses import replace

from deteval._utils.display import Block, as_lines
from deteval._utils.errors import InputError, short_repr
from deteval.cli.output import add_json_and_overwrite, guard_outputs, write_output
from deteval.cost import profile
from deteval.cost._inputs import Key
from deteval.cost._profiling import build_module, is_factory_name
from deteval.cost._timing import WARMUP

EXAMPLES = """\
  deteval profile model.onnx
  deteval profile model.onnx --input-shape 8 3 640 640 --threads 4 --json cost.json
  deteval profile models.zoo:resnet50 --input-shape 1 3 224 224 --per-layer
  deteval profile clip.py:build --input-shape image 1 3 224 224 --input-shape text 1 77 \\
      --input-dtype float32 int64"""

_SHAPE = re.compile(r"(?:(?P<name>\S+?)[\s=:]+)??[\[(]?(?P<sizes>\d+(?:[\s,xX]+\d+)*),?[\])]?")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL",
        help="an ONNX file, or package.module:factory, which is run and returns a torch module",
    )  # fmt: skip
    inputs = parser.add_argument_group("inputs")
    inputs.add_argument(
        "--input-shape", nargs="+", action="append", metavar="N",
        help="sizes, batch included; repeat it for each input, in order or with the name first",
    )  # fmt: skip
    inputs.add_argument(
        "--input-dtype", nargs="+", action="extend", metavar="TYPE",
        help="for torch, such as int64; one for all inputs or one each (default: the weights')",
    )  # fmt: skip
    inputs.add_argument(
        "--frames", type=int, metavar="N",
        help="the images in one pass, if that is not the first dimension of the first input",
    )  # fmt: skip
    timing = parser.add_argument_group("timing")
    timing.add_argument(
        "--runs", type=int, metavar="N",
        help="timed passes; 0 only counts (default: at least 20, and more for up to a second)",
    )  # fmt: skip
    timing.add_argument("--warmup", type=int, default=WARMUP, metavar="N",
                        help=f"untimed passes made first (default: {WARMUP})")  # fmt: skip
    timing.add_argument("--threads", type=int, metavar="N", help="the runtime's CPU threads")
    timing.add_argument("--provider", metavar="NAME", help="onnxruntime's execution provider")
    output = parser.add_argument_group("output")
    output.add_argument("--per-layer", action="store_true", help="add a table of the layers")
    add_json_and_overwrite(output)


def run(arguments: argparse.Namespace) -> int:
    is_factory = is_factory_name(arguments.model)
    source = arguments.model.rpartition(":")[0] if is_factory else arguments.model
    guard_outputs(arguments, [source])
    shapes = _shapes(arguments.input_shape or [])
    options = ("input_dtype", "frames", "warmup", "runs", "threads", "provider")
    with redirect_stdout(sys.stderr):  # keep anything that the model prints out of the JSON
        model = build_module(arguments.model) if is_factory else arguments.model
        result = profile(model, shapes, **{name: getattr(arguments, name) for name in options})
    if is_factory:
        result = replace(result, model=arguments.model)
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
