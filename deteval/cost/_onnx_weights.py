"""Decide which constants of an ONNX graph are parameters.

The format stores weights, shapes and thresholds alike, so each constant is traced to the operators
that use it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import Any

import onnx

from deteval.cost._onnx_ops import Node, Tensor, subgraphs
from deteval.cost._result import Layer

_ALL = range(99)
_AFTER_FIRST = range(1, 99)
# The output of these operators is still the same weight as their first input.
_PASS_THROUGH = {"Cast", "CastLike", "DequantizeLinear", "Expand", "Flatten", "Identity",
                 "QuantizeLinear", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose",
                 "Unsqueeze"}  # fmt: skip
# For each operator, the positions of inputs that hold settings, statistics, masks, states or
# quantisation scales.
_SETTINGS: dict[str, Container[int]] = {
    **dict.fromkeys(_PASS_THROUGH, _AFTER_FIRST),
    **dict.fromkeys(["Clip", "Dropout", "GridSample", "Pad", "Pow"], _AFTER_FIRST),
    **dict.fromkeys(["Resize", "Upsample"], _AFTER_FIRST),
    **dict.fromkeys(["NonMaxSuppression", "OneHot", "Range", "Shape", "Size"], _ALL),
    **dict.fromkeys(["Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"], _ALL),
    **dict.fromkeys(["ConvInteger", "MatMulInteger", "MatMulNBits"], (2, 3, 4)),
    **dict.fromkeys(["QLinearConv", "QLinearMatMul", "QLinearAdd"], (1, 2, 4, 5, 6, 7)),
    **dict.fromkeys(["RNN", "GRU", "LSTM"], (4, 5, 6)),
    "Attention": range(3, 99),
    "BatchNormalization": (3, 4),
    "DynamicQuantizeLSTM": (4, 5, 6, 8, 9, 10, 11),
    "DynamicQuantizeMatMul": (2, 3),
    "MatMulIntegerToFloat": (2, 3, 4, 5),
    "QGemm": (1, 2, 4, 5, 7, 8),
    "RotaryEmbedding": _AFTER_FIRST,
}
# Integers of more than 8 bits are shapes and indices, unless one of these operators uses them.
_TAKE_INTEGER_WEIGHTS = {"DequantizeLinear", "Gemm", "MatMul", "QGemm", "QLinearConv"}


def count_weights(graph: Any, layers: Sequence[Layer]) -> int:
    """Add each weight to the first layer that uses it, and return the bytes of other constants.

    `layers` has one entry per node. The weights inside a branch belong to the branching node.
    """
    consumers = _Consumers(graph)
    other_bytes = 0
    for name, tensor in constants_of(graph, nested=True):
        use = consumers.first_use_as_weight(name, tensor)
        if use is None:
            other_bytes += tensor.bytes
            continue
        position, node = use
        count, dtype = tensor.size, tensor.type_name
        if node.op_type == "MatMulNBits" and dtype == "uint8":  # several weights per byte
            attribute = Node(node, {}).attribute
            count, dtype = attribute("K") * attribute("N"), f"uint{attribute('bits', 4)}"
        layers[position].parameters += count
        layers[position].parameter_bytes_by_dtype[dtype] += tensor.bytes
    return other_bytes


def constants_of(graph: Any, *, nested: bool = False) -> Iterator[tuple[str, Tensor]]:
    """Yield each constant with its name, including those of subgraphs if `nested` is true."""
    for dense in graph.initializer:
        yield dense.name, _constant(dense)
    for sparse in graph.sparse_initializer:
        yield sparse.values.name, _constant(sparse)
    for node in graph.node:
        if node.op_type == "Constant":
            yield node.output[0], _constant(onnx.helper.get_attribute_value(node.attribute[0]))
        for inner in subgraphs(node) if nested else ():
            yield from constants_of(inner, nested=True)


def _constant(value: Any) -> Tensor:
    if isinstance(value, onnx.TensorProto):
        return Tensor(tuple(value.dims), value.data_type)
    if isinstance(value, onnx.SparseTensorProto):
        return Tensor(tuple(value.dims), value.values.data_type)
    shape, items = ((len(value),), value) if isinstance(value, list) else ((), [value])
    is_float = any(isinstance(item, float) for item in items)
    return Tensor(shape, onnx.TensorProto.FLOAT if is_float else onnx.TensorProto.INT64)


class _Consumers:
    """The consumers of each tensor, as (position in the main graph, node, node's input index)."""

    def __init__(self, graph: Any) -> None:
        self._by_name: dict[str, list[tuple[int, Any, int]]] = defaultdict(list)
        self._run_time_scales: set[str] = set()
        for position, node in enumerate(graph.node):
            self._add(position, node)

    def _add(self, position: int, node: Any) -> None:
        for input_index, name in enumerate(node.input):
            self._by_name[name].append((position, node, input_index))
        if node.op_type == "DynamicQuantizeLinear":
            self._run_time_scales.add(node.output[1])
        for graph in subgraphs(node):
            for inner in graph.node:
                self._add(position, inner)

    def first_use_as_weight(self, name: str, tensor: Tensor) -> tuple[int, Any] | None:
        """Return the position and node of the first use as a weight, or None if there is none."""
        if not tensor.shape or tensor.type_name in ("bool", "string"):
            return None
        is_index = "int" in tensor.type_name and tensor.bits > 8
        uses, seen, pending = [], {name}, [(name, is_index)]
        while pending:
            name, is_index = pending.pop()
            for position, node, input_index in self._by_name[name]:
                is_factor = tensor.size == 1 and node.op_type in ("Mul", "Div", "Sub")
                if is_factor or self._is_setting(node, input_index):
                    continue
                still_index = is_index and node.op_type not in _TAKE_INTEGER_WEIGHTS
                passes_through = node.op_type in _PASS_THROUGH or node.op_type == "Concat"
                if passes_through and any(self._by_name[out] for out in node.output):
                    pending += [(out, still_index) for out in set(node.output) - seen]
                    seen.update(node.output)
                elif not still_index:
                    uses.append((position, node))
        return min(uses, key=lambda use: use[0], default=None)

    def _is_setting(self, node: Any, input_index: int) -> bool:
        if node.op_type == "Mul":  # dynamic quantisation multiplies the two scales
            return not self._run_time_scales.isdisjoint(node.input)
        return input_index in _SETTINGS.get(node.op_type, ())
