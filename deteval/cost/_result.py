"""The cost of one model, in total and by layer."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from deteval._utils.arrays import json_number
from deteval._utils.display import Block, Table
from deteval._utils.errors import Finding
from deteval._utils.result import Result
from deteval._utils.text import pluralize
from deteval.cost._inputs import Input, describe_inputs
from deteval.cost._quantities import lower_bounds, with_prefix
from deteval.cost._timing import Latency, Runner


@dataclass
class Layer:
    """The cost of one ONNX node, or of one torch module without its submodules.

    Attributes
    ----------
    name : str
        The name of the node, or else of its first output, or the dotted path of the module.
    type : str
        The ONNX operator or the class of the module, such as "Conv" or "Conv2d".
    calls : int
        How many times the layer ran in one forward pass. The counts below cover all calls.
    output_shape : tuple of int or None
        The shape of the first output in the last call, or None if it is unknown.
    parameters : int
        The number of weights and biases. A shared weight belongs to the first layer that has it.
    parameter_bytes_by_dtype : Counter
        The stored size of the parameters, by the name of their data type.
    macs : int
        Multiply-accumulates of convolutions and matrix products, without biases.
    memory_access_bytes : int
        Bytes read and written, assuming that nothing is fused or cached.
    not_counted : Counter
        The number of calls of each operation that is left out of `macs`.
    """

    name: str
    type: str
    calls: int = 0
    output_shape: tuple[int, ...] | None = None
    parameters: int = 0
    parameter_bytes_by_dtype: Counter[str] = field(default_factory=Counter)
    macs: int = 0
    memory_access_bytes: int = 0
    not_counted: Counter[str] = field(default_factory=Counter)

    @property
    def parameter_bytes(self) -> int:
        """The stored size of the parameters, over all data types."""
        return self.parameter_bytes_by_dtype.total()

    @property
    def flops(self) -> int:
        """Floating-point operations: two for each multiply-accumulate."""
        return 2 * self.macs

    @property
    def is_free(self) -> bool:
        """Whether the layer has no parameters and does no work, like a reshape."""
        return not (self.parameters or self.macs or self.memory_access_bytes or self.not_counted)

    def to_dict(self) -> dict[str, Any]:
        """Convert the layer to types that JSON can hold.

        Returns
        -------
        dict
            The attributes by name, with ``parameter_bytes`` and ``flops``.
        """
        return vars(self) | {
            "output_shape": None if self.output_shape is None else list(self.output_shape),
            "parameter_bytes_by_dtype": dict(self.parameter_bytes_by_dtype),
            "not_counted": dict(self.not_counted),
            "parameter_bytes": self.parameter_bytes,
            "flops": self.flops,
        }


def incomplete_macs_findings(operations: Iterable[str]) -> list[Finding]:
    """Return a warning about uncounted operations that may multiply matrices, if there are any."""
    names = sorted(set(operations))
    message = (
        f"No count for {', '.join(names)}, which may hold convolutions or matrix products. "
        "MACs and FLOPs are a lower bound."
    )
    return [Finding("macs-incomplete", message, len(names))] if names else []


@dataclass(frozen=True, eq=False)
class Profile(Result):
    """The size, work and speed of one forward pass on the whole batch.

    Each total is the sum over `layers`.

    Attributes
    ----------
    model : str
        The name of the ONNX file, or the class of the torch module.
    inputs : tuple
        The ``name``, ``shape`` and ``dtype`` of each input tensor.
    frames : int
        The number of images in one pass, which is usually the batch size.
    layers : tuple of Layer
        The layers that have parameters or do any work.
    buffer_bytes : int
        The size of stored tensors that are not parameters, such as batch-norm statistics,
        quantisation scales and shapes.
    latency : Latency or None
        The timings, or None if the model was not timed.
    warnings : tuple of Finding
        The reasons why a count may be incomplete, or why the model could not be timed.
    """

    model: str
    inputs: tuple[Input, ...]
    frames: int
    layers: tuple[Layer, ...]
    buffer_bytes: int
    latency: Latency | None
    warnings: tuple[Finding, ...]
    notes = ()

    @property
    def parameters(self) -> int:
        """The number of weights and biases, trainable or not. Shared ones count once."""
        return sum(layer.parameters for layer in self.layers)

    @property
    def parameter_bytes(self) -> int:
        """The stored size of the parameters."""
        return sum(layer.parameter_bytes for layer in self.layers)

    @property
    def parameter_bytes_by_dtype(self) -> dict[str, int]:
        """The stored size of the parameters, by the name of their data type."""
        return dict(sum((layer.parameter_bytes_by_dtype for layer in self.layers), Counter()))

    @property
    def macs(self) -> int:
        """Multiply-accumulates of convolutions and matrix products; biases are left out."""
        return sum(layer.macs for layer in self.layers)

    @property
    def flops(self) -> int:
        """Floating-point operations: two for each multiply-accumulate."""
        return sum(layer.flops for layer in self.layers)

    @property
    def memory_access_bytes(self) -> int:
        """Bytes that the operations read and write, if nothing is fused or cached."""
        return sum(layer.memory_access_bytes for layer in self.layers)

    @property
    def not_counted(self) -> dict[str, int]:
        """The number of calls of each operation that is left out of `macs`, most frequent first."""
        return dict(sum((layer.not_counted for layer in self.layers), Counter()).most_common())

    @property
    def latency_ms(self) -> float:
        """The median time of a forward pass, or NaN if the model was not timed."""
        return self.latency.median_ms if self.latency else math.nan

    @property
    def fps(self) -> float:
        """Frames per second at the median latency, or NaN if the model was not timed."""
        return self.latency.fps if self.latency else math.nan

    @property
    def flops_per_second(self) -> float:
        """The achieved rate of operations (FLOPS), or NaN if the model was not timed."""
        return self.flops * self.fps / self.frames

    def _json(self) -> dict[str, Any]:
        latency, timing = self.latency, None
        if latency:
            conditions = ("hardware", "runtime", "threads", "warmup")
            timing = {name: getattr(latency, name) for name in conditions}
            timing["runs"] = len(latency.times_ms)
        return {
            "model": self.model,
            "inputs": [vars(tensor) | {"shape": list(tensor.shape)} for tensor in self.inputs],
            "frames": self.frames,
            "parameters": self.parameters,
            "parameter_bytes": self.parameter_bytes,
            "parameter_bytes_by_dtype": self.parameter_bytes_by_dtype,
            "buffer_bytes": self.buffer_bytes,
            "macs": self.macs,
            "flops": self.flops,
            "memory_access_bytes": self.memory_access_bytes,
            "not_counted": self.not_counted,
            "latency_ms": json_number(self.latency_ms),
            "latency_p95_ms": latency and latency.p95_ms,
            "fps": json_number(self.fps),
            "flops_per_second": json_number(self.flops_per_second),
            "timing": timing,
            "layers": self._records(),
        }

    def _records(self) -> list[dict[str, Any]]:
        return [layer.to_dict() for layer in self.layers]

    def _blocks(self) -> Iterator[Block]:
        yield f"{self.model} on {describe_inputs(self.inputs)}"
        yield ""
        sizes = self.parameter_bytes_by_dtype.items()
        by_dtype = ", ".join(f"{with_prefix(size, 'B')} {dtype}" for dtype, size in sizes)
        rows = [
            ["parameters", with_prefix(self.parameters), f"{self.parameters:,}"],
            ["parameter size", with_prefix(self.parameter_bytes, "B"), by_dtype],
            ["MACs", with_prefix(self.macs, "MACs"), f"{self.macs:,} multiply-accumulates"],
            ["FLOPs", with_prefix(self.flops, "FLOPs"), f"{self.flops:,} operations: 2 x MACs"],
            ["memory access", with_prefix(self.memory_access_bytes, "B"), "read and written"],
        ]
        incomplete = lower_bounds(finding.code for finding in self.warnings)
        for row, key in zip(
            rows, ("parameters", "parameter_bytes", "flops", "flops"), strict=False
        ):
            if key in incomplete:
                row[1] = f"at least {row[1]}"
        if latency := self.latency:
            tail = f"95th percentile {latency.p95_ms:.3f} ms"
            rows += [
                ["latency", f"{latency.median_ms:.3f} ms", f"median; {tail}"],
                ["FPS", f"{latency.fps:,.2f}", f"at batch size {self.frames}"],
                ["rate reached", with_prefix(self.flops_per_second, "FLOPS"), "FLOPs per second"],
            ]
        yield Table(rows, left=(0, 1, 2), has_header=False)
        yield ""
        if self.frames > 1:
            yield (
                f"Counts are for all {self.frames} frames. One frame takes "
                f"{with_prefix(self.macs / self.frames, 'MACs')}, "
                f"{with_prefix(self.flops / self.frames, 'FLOPs')}."
            )
        skipped = ", ".join(f"{name} x{calls}" for name, calls in self.not_counted.items())
        yield f"Not counted in MACs and FLOPs: {skipped or 'nothing but biases'}."
        if latency:
            yield (
                f"Timed with {latency.runtime} on {latency.hardware}, "
                f"{pluralize(latency.threads or 1, 'thread')}: "
                f"{pluralize(len(latency.times_ms), 'run')} after {latency.warmup} to warm up."
            )

    def _layer_table(self) -> Table:
        """Return the table that ``--per-layer`` prints."""
        header = ["layer", "type", "output", "calls", "parameters", "MACs", "FLOPs"]
        rows = [[*header, "accessed", "not counted"]]
        for layer in self.layers:
            shape = "x".join(map(str, layer.output_shape or ()))
            counts = map(with_prefix, (layer.parameters, layer.macs, layer.flops))
            memory = with_prefix(layer.memory_access_bytes, "B")
            skipped = ", ".join(layer.not_counted)
            rows.append([layer.name, layer.type, shape, str(layer.calls), *counts, memory, skipped])
        return Table(rows, left=(0, 1, 2, 8))

    def __repr__(self) -> str:
        counts = f"{with_prefix(self.macs, 'MACs')}, {with_prefix(self.flops, 'FLOPs')}"
        time = f", {self.latency_ms:.3f} ms" if self.latency else ""
        return f"<Profile {self.model}: {with_prefix(self.parameters)} parameters, {counts}{time}>"


# What a back end returns: an untimed profile of all layers, and a runner if the model can run.
Inspection = tuple[Profile, Runner | None]
