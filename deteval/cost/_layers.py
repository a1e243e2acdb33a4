"""What the ONNX and torch back ends share: layer costs, inputs and a way to run the model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from deteval._utils.errors import Finding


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


@dataclass(frozen=True)
class Input:
    """The name, shape and data type of one input tensor."""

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


def incomplete_macs_findings(operations: Iterable[str]) -> list[Finding]:
    """Return a warning about uncounted operations that may multiply matrices, if there are any."""
    names = sorted(set(operations))
    message = (
        f"No count for {', '.join(names)}, which may hold convolutions or matrix products. "
        "MACs and FLOPs are a lower bound."
    )
    return [Finding("macs-incomplete", message, len(names))] if names else []
