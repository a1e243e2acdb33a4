"""``deteval profile``: the cost of a model."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import replace

from deteval._utils.errors import InputError, short_repr
from deteval._utils.text import pluralize, printable, table
from deteval.cli.output import add_json_and_overwrite, guard_outputs, write_output
from deteval.cost import Profile, profile
from deteval.cost import _factory as factory
from deteval.cost._inputs import Key, describe_inputs
from deteval.cost._quantities import with_prefix
from deteval.cost._saved import lower_bounds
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
    is_factory = factory.is_factory_name(arguments.model)
    source = arguments.model.rpartition(":")[0] if is_factory else arguments.model
    guard_outputs(arguments, [source])
    shapes = _shapes(arguments.input_shape or [])
    options = ("input_dtype", "frames", "warmup", "runs", "threads", "provider")
    with redirect_stdout(sys.stderr):  # keep anything that the model prints out of the JSON
        model = factory.build(arguments.model) if is_factory else arguments.model
        result = profile(model, shapes, **{name: getattr(arguments, name) for name in options})
    if is_factory:
        result = replace(result, model=arguments.model)
    layers = [*layer_table(result), ""] if arguments.per_layer else []
    write_output(arguments.json, result.to_dict, [*layers, *summary(result)])
    return 0


def summary(result: Profile) -> Iterator[str]:
    yield printable(f"{result.model} on {describe_inputs(result.inputs)}")
    yield ""
    sizes = result.parameter_bytes_by_dtype.items()
    by_dtype = ", ".join(f"{with_prefix(size, 'B')} {dtype}" for dtype, size in sizes)
    rows = [
        ["parameters", with_prefix(result.parameters), f"{result.parameters:,}"],
        ["parameter size", with_prefix(result.parameter_bytes, "B"), by_dtype],
        ["MACs", with_prefix(result.macs, "MACs"), f"{result.macs:,} multiply-accumulates"],
        ["FLOPs", with_prefix(result.flops, "FLOPs"), f"{result.flops:,} operations: 2 x MACs"],
        ["memory access", with_prefix(result.memory_access_bytes, "B"), "read and written"],
    ]
    incomplete = lower_bounds([finding.to_dict() for finding in result.warnings])
    for row, key in zip(rows, ("parameters", "parameter_bytes", "flops", "flops"), strict=False):
        if key in incomplete:
            row[1] = f"at least {row[1]}"
    if latency := result.latency:
        tail = f"95th percentile {latency.p95_ms:.3f} ms"
        rows += [
            ["latency", f"{latency.median_ms:.3f} ms", f"median; {tail}"],
            ["FPS", f"{latency.fps:,.2f}", f"at batch size {result.frames}"],
            ["rate reached", with_prefix(result.flops_per_second, "FLOPS"), "FLOPs per second"],
        ]
    yield from table(rows, left=(0, 1, 2))
    yield ""
    if result.frames > 1:
        yield (
            f"Counts are for all {result.frames} frames. One frame takes "
            f"{with_prefix(result.macs / result.frames, 'MACs')}, "
            f"{with_prefix(result.flops / result.frames, 'FLOPs')}."
        )
    skipped = ", ".join(f"{name} x{calls}" for name, calls in result.not_counted.items())
    yield printable(f"Not counted in MACs and FLOPs: {skipped or 'nothing but biases'}.")
    if latency:
        yield printable(
            f"Timed with {latency.runtime} on {latency.hardware}, "
            f"{pluralize(latency.threads or 1, 'thread')}: "
            f"{pluralize(len(latency.times_ms), 'run')} after {latency.warmup} to warm up."
        )


def layer_table(result: Profile) -> list[str]:
    header = ["layer", "type", "output", "calls", "parameters", "MACs", "FLOPs", "memory access"]
    rows = [
        [
            layer.name, layer.type, "x".join(map(str, layer.output_shape or ())), str(layer.calls),
            with_prefix(layer.parameters), with_prefix(layer.macs), with_prefix(layer.flops),
            with_prefix(layer.memory_access_bytes, "B"), ", ".join(layer.not_counted),
        ]
        for layer in result.layers
    ]  # fmt: skip
    return table([[*header, "not counted"], *rows], left=(0, 1, 2, 8))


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
