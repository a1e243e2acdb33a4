"""Which constants of an ONNX graph are parameters.

The format does not say: weights, shapes and thresholds are all stored alike. So each constant is
followed to the operators that use it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import Any

import onnx

from deteval.cost.layers import Layer
from deteval.cost.onnx_ops import Node, Tensor, subgraphs

_ALL = range(99)
_AFTER_FIRST = range(1, 99)
# A constant in the first input of these is still the same weight when it comes out.
_CARRIERS = {"Cast", "CastLike", "DequantizeLinear", "Expand", "Flatten", "Identity",
             "QuantizeLinear", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose",
             "Unsqueeze"}  # fmt: skip
# The inputs that hold settings, statistics, masks, states or quantisation scales.
_SETTINGS: dict[str, Container[int]] = {
    **dict.fromkeys(_CARRIERS, _AFTER_FIRST),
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
# Wide integers are shapes and indices, except as the weights and biases of these.
_TAKE_INTEGER_WEIGHTS = {"DequantizeLinear", "Gemm", "MatMul", "QGemm", "QLinearConv"}


def count_weights(graph: Any, layers: Sequence[Layer]) -> int:
    """Enter each weight in the first node that uses it; return the bytes of other constants.

    `layers` has one entry for each node. The weights of a branch belong to the branching node.
    """
    uses = _Uses(graph)
    other_bytes = 0
    for name, tensor in constants_of(graph, nested=True):
        user = uses.first_as_weight(name, tensor)
        if user is None:
            other_bytes += tensor.bytes
            continue
        place, node = user
        count, dtype = tensor.size, tensor.type_name
        if node.op_type == "MatMulNBits" and dtype == "uint8":  # several weights to a byte
            setting = Node(node, {}).attribute
            count, dtype = setting("K") * setting("N"), f"uint{setting('bits', 4)}"
        layers[place].parameters += count
        layers[place].parameter_bytes_by_dtype[dtype] += tensor.bytes
    return other_bytes


def constants_of(graph: Any, *, nested: bool = False) -> Iterator[tuple[str, Tensor]]:
    for one in graph.initializer:
        yield one.name, Tensor(tuple(one.dims), one.data_type)
    for one in graph.sparse_initializer:
        yield one.values.name, Tensor(tuple(one.dims), one.values.data_type)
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


class _Uses:
    """For each name, who reads it: the place in the main graph, the node and its input slot."""

    def __init__(self, graph: Any) -> None:
        self._readers: dict[str, list[tuple[int, Any, int]]] = defaultdict(list)
        self._run_time_scales: set[str] = set()
        for place, node in enumerate(graph.node):
            self._enter(place, node)

    def _enter(self, place: int, node: Any) -> None:
        for slot, name in enumerate(node.input):
            self._readers[name].append((place, node, slot))
        if node.op_type == "DynamicQuantizeLinear":
            self._run_time_scales.add(node.output[1])
        for graph in subgraphs(node):
            for inner in graph.node:
                self._enter(place, inner)

    def first_as_weight(self, name: str, tensor: Tensor) -> tuple[int, Any] | None:
        if not tensor.shape or tensor.type_name in ("bool", "string"):
            return None
        is_index = "int" in tensor.type_name and tensor.bits > 8
        users, seen, pending = [], {name}, [(name, is_index)]
        while pending:
            name, is_index = pending.pop()
            for place, node, slot in self._readers[name]:
                is_factor = tensor.size == 1 and node.op_type in ("Mul", "Div", "Sub")
                if is_factor or self._is_setting(node, slot):
                    continue
                still_index = is_index and node.op_type not in _TAKE_INTEGER_WEIGHTS
                is_carrier = node.op_type in _CARRIERS or node.op_type == "Concat"
                if is_carrier and any(self._readers[out] for out in node.output):
                    pending += [(out, still_index) for out in set(node.output) - seen]
                    seen.update(node.output)
                elif not still_index:
                    users.append((place, node))
        return min(users, key=lambda user: user[0], default=None)

    def _is_setting(self, node: Any, slot: int) -> bool:
        if node.op_type == "Mul":  # dynamic quantisation multiplies the two scales
            return not self._run_time_scales.isdisjoint(node.input)
        return slot in _SETTINGS.get(node.op_type, ())
