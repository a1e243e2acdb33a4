"""The cost of one model."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

from deteval._utils.arrays import json_number
from deteval.cost.layers import Input, Layer
from deteval.cost.timing import Latency
from deteval.cost.units import with_prefix
from deteval.findings import Finding
from deteval.version import JSON_HEADER


@dataclass(frozen=True, eq=False)
class Profile:
    """Size, work and speed of one forward pass on the whole batch. Totals are sums of `layers`."""

    model: str
    inputs: tuple[Input, ...]
    frames: int  # in one pass: the batch size
    layers: tuple[Layer, ...]
    buffer_bytes: int  # stored, but not parameters: batch-norm statistics, scales, shapes
    latency: Latency | None  # None if the model was not timed
    warnings: tuple[Finding, ...]

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)

    @property
    def parameter_bytes(self) -> int:
        return sum(layer.parameter_bytes for layer in self.layers)

    @property
    def parameter_bytes_by_dtype(self) -> dict[str, int]:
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
        """The operations that add nothing to `macs`, with their calls, most frequent first."""
        return dict(sum((layer.not_counted for layer in self.layers), Counter()).most_common())

    @property
    def latency_ms(self) -> float:
        """The median time of a pass; NaN if not timed."""
        return self.latency.median_ms if self.latency else math.nan

    @property
    def fps(self) -> float:
        return self.latency.fps if self.latency else math.nan

    @property
    def flops_per_second(self) -> float:
        """The rate reached, in FLOPS."""
        return self.flops * self.fps / self.frames

    def to_dict(self) -> dict[str, Any]:
        """The profile as JSON's types, with None for what was not measured."""
        latency = self.latency
        return {
            **JSON_HEADER,
            "model": self.model,
            "inputs": [
                {"name": one.name, "shape": list(one.shape), "dtype": one.dtype}
                for one in self.inputs
            ],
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
            "timing": latency
            and {
                "hardware": latency.hardware,
                "runtime": latency.runtime,
                "threads": latency.threads,
                "warmup": latency.warmup,
                "runs": len(latency.times_ms),
            },
            "layers": [layer.to_dict() for layer in self.layers],
            "warnings": [finding.to_dict() for finding in self.warnings],
        }

    def __repr__(self) -> str:
        parts = [
            f"{with_prefix(self.parameters)} parameters",
            with_prefix(self.macs, "MACs"),
            with_prefix(self.flops, "FLOPs"),
        ]
        if self.latency:
            parts.append(f"{self.latency_ms:.3f} ms")
        return f"<Profile {self.model}: {', '.join(parts)}>"
