"""What a runtime hands over about a model: its layers' costs, and a way to run it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from deteval.findings import Finding


@dataclass
class Layer:
    """The cost of one ONNX node, or of one torch module without its submodules."""

    name: str
    type: str
    calls: int = 0
    output_shape: tuple[int, ...] | None = None  # of the first output, in the last call
    parameters: int = 0  # a shared weight belongs to the first layer that has it
    parameter_bytes_by_dtype: Counter[str] = field(default_factory=Counter)
    macs: int = 0
    memory_access_bytes: int = 0
    not_counted: Counter[str] = field(default_factory=Counter)  # calls left out of `macs`

    @property
    def parameter_bytes(self) -> int:
        return self.parameter_bytes_by_dtype.total()

    @property
    def flops(self) -> int:
        return 2 * self.macs

    @property
    def is_free(self) -> bool:
        return not (self.parameters or self.macs or self.memory_access_bytes or self.not_counted)

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "type": self.type,
            "calls": self.calls,
            "output_shape": None if self.output_shape is None else list(self.output_shape),
            "parameters": self.parameters,
            "parameter_bytes": self.parameter_bytes,
            "parameter_bytes_by_dtype": dict(self.parameter_bytes_by_dtype),
            "macs": self.macs,
            "flops": self.flops,
            "memory_access_bytes": self.memory_access_bytes,
            "not_counted": dict(self.not_counted),
        }


@dataclass(frozen=True)
class Input:
    name: str
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class Runner:
    """One forward pass, ready to be timed."""

    call: Callable[[], object]
    hardware: str
    runtime: str
    threads: int
    synchronize: Callable[[], object] = lambda: None


@dataclass(frozen=True)
class Inspection:
    inputs: list[Input]
    frames: int
    layers: list[Layer]
    buffer_bytes: int
    findings: list[Finding]
    runner: Runner | None  # None if the model cannot run here


def hidden_work(operations: Iterable[str]) -> list[Finding]:
    """The warning for operations that are not counted but may well multiply matrices."""
    names = sorted(set(operations))
    message = (
        f"No count for {', '.join(names)}, which may hold convolutions or matrix products. "
        "MACs and FLOPs are a lower bound."
    )
    return [Finding("macs-incomplete", message, len(names))] if names else []
