"""The cost of one model."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

from deteval._utils.arrays import json_number
from deteval._utils.errors import Finding
from deteval._utils.version import JSON_HEADER
from deteval.cost._inputs import Input
from deteval.cost._layers import Layer
from deteval.cost._timing import Latency, Runner
from deteval.cost._units import with_prefix


@dataclass(frozen=True, eq=False)
class Profile:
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

    def to_dict(self) -> dict[str, Any]:
        """Convert the profile to types that JSON can hold.

        Returns
        -------
        dict
            The JSON document of ``deteval profile``, with None for what was not measured.
        """
        latency, timing = self.latency, None
        if latency:
            conditions = ("hardware", "runtime", "threads", "warmup")
            timing = {name: getattr(latency, name) for name in conditions}
            timing["runs"] = len(latency.times_ms)
        return {
            **JSON_HEADER,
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
            "layers": [layer.to_dict() for layer in self.layers],
            "warnings": [finding.to_dict() for finding in self.warnings],
        }

    def __repr__(self) -> str:
        counts = f"{with_prefix(self.macs, 'MACs')}, {with_prefix(self.flops, 'FLOPs')}"
        time = f", {self.latency_ms:.3f} ms" if self.latency else ""
        return f"<Profile {self.model}: {with_prefix(self.parameters)} parameters, {counts}{time}>"


# What a back end returns: an untimed profile of all layers, and a runner if the model can run.
Inspection = tuple[Profile, Runner | None]
