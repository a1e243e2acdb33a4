"""The operations, memory access and parameters of the nodes of an ONNX graph.

The format stores weights, shapes and thresholds alike, so each constant is traced to the operators
that use it to decide whether it is a parameter.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx

from deteval.cost._inputs import Shape
from deteval.cost._result import Layer

# Operators that move no data, like views.
FREE = {"Constant", "Dropout", "Flatten", "Identity", "Reshape", "Shape", "Size", "Squeeze",
        "Unsqueeze"}  # fmt: skip
_LOOK_UPS = {"Gather", "GatherElements", "GatherND", "Slice"}
_STANDARD_DOMAINS = ("", "ai.onnx")
# Operators that may multiply matrices, even if there is no formula for them.
_WITH_MACS = re.compile(r"Conv|Gemm|MatMul|Attention|DFT|STFT")
# Operators of onnxruntime that are known to multiply no matrices.
_WITHOUT_MACS = re.compile(r"QLinear(?!Conv|MatMul).*|.*Gelu|.*Normalization|(Deq|Q)uantizeLinear")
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


@dataclass(frozen=True)
class Tensor:
    shape: Shape
    element_type: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def type_name(self) -> str:
        name: str = onnx.TensorProto.DataType.Name(self.element_type).lower()
        return {"float": "float32", "double": "float64"}.get(name, name)

    @property
    def bits(self) -> int:
        """The width of an element, from the type's name because NumPy rounds int4 up to a byte."""
        digits = re.search(r"\d+", self.type_name)
        return int(digits[0]) if digits else 8

    @property
    def bytes(self) -> int:
        return (self.size * self.bits + 7) // 8


@dataclass(frozen=True)
class Node:
    """A node with the graph's tensors. Asking for an unknown shape raises KeyError."""

    proto: Any
    tensors: Mapping[str, Tensor]

    def has_input(self, index: int) -> bool:
        return index < len(self.proto.input) and bool(self.proto.input[index])

    def input(self, index: int) -> Shape:
        return self.tensors[self.proto.input[index]].shape

    @property
    def output(self) -> Shape:
        return self.tensors[self.proto.output[0]].shape

    def attribute(self, name: str, default: Any = None) -> Any:
        matches = (attribute for attribute in self.proto.attribute if attribute.name == name)
        return next(map(onnx.helper.get_attribute_value, matches), default)


def subgraphs(node: Any) -> Iterator[Any]:
    """Yield the branches or the body of a node such as If or Loop."""
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def macs_of(node: Node) -> int | None:
    """Return the node's multiply-accumulates, or None if a formula or a shape is missing."""
    domain, operator = node.proto.domain, node.proto.op_type
    formula = _FORMULAS.get(operator if domain in _STANDARD_DOMAINS else f"{domain}.{operator}")
    try:
        return formula(node) if formula else None
    except KeyError:  # neither inference nor a run gave a shape that the formula needs
        return None


def may_hide_macs(proto: Any) -> bool:
    """Return whether an uncounted node, or one inside it, may multiply matrices."""
    if proto.domain not in _STANDARD_DOMAINS:
        return not (proto.domain == "com.microsoft" and _WITHOUT_MACS.fullmatch(proto.op_type))
    inner = (node for graph in subgraphs(proto) for node in graph.node)
    has_macs = proto.op_type in _FORMULAS or _WITH_MACS.search(proto.op_type)
    return bool(has_macs) or any(map(may_hide_macs, inner))


def memory_access_of(node: Node) -> int:
    """Return the bytes read and written, leaving out tensors of unknown shape."""
    read, written = (
        [node.tensors[name].bytes if name in node.tensors else 0 for name in names]
        for names in (node.proto.input, node.proto.output)
    )
    if node.proto.op_type in _LOOK_UPS:
        read[:1] = written  # a look-up reads only the selected rows
    return sum(read) + sum(written)


def _convolution(node: Node, weight: int = 1) -> int:
    return math.prod(node.output) * math.prod(node.input(weight)[1:])


def _transposed_convolution(node: Node) -> int:
    return math.prod(node.input(0)) * math.prod(node.input(1)[1:])


def _product(node: Node) -> int:
    return math.prod(node.output) * node.input(0)[-2 if node.attribute("transA") else -1]


def _recurrent(node: Node) -> int:
    """Each step of each sequence uses all input and hidden weights, in both directions."""
    return math.prod(node.input(0)[:2]) * (math.prod(node.input(1)) + math.prod(node.input(2)))


def _attention(node: Node, past_key: int) -> int | None:
    """Each element of the queries and of the output is multiplied once per key position."""
    if not node.has_input(1) or len(node.input(1)) > 4:  # keys and values are packed together
        return None
    keys = node.input(1)[-2] + (node.input(past_key)[-2] if node.has_input(past_key) else 0)
    return keys * (math.prod(node.input(0)) + math.prod(node.output))


def _projected_attention(node: Node) -> int | None:
    """onnxruntime's Attention also projects its input to queries, keys and values."""
    if node.has_input(4):  # the filled length of a cache cannot be read from its shape
        return None
    (batch, length, _), weight = node.input(0), node.input(1)
    query, _, value = node.attribute("qkv_hidden_sizes", [weight[1] // 3] * 3)
    return int(batch * length * (math.prod(weight) + length * (query + value)))


def _einsum(node: Node) -> int:
    """Operands are contracted from the left. An axis of only one operand is summed first."""
    terms, arrow, result = node.attribute("equation").decode().replace(" ", "").partition("->")
    operands = [_axes(term, node.input(index)) for index, term in enumerate(terms.split(","))]
    kept = set(result) if arrow else {axis for axis in terms if terms.count(axis) == 1}
    kept |= {axis for operand in operands for axis in operand if axis.startswith(".")}
    macs, left = 0, operands[0]
    for next_operand, right in enumerate(operands[1:], 2):
        needed = kept.union(*operands[next_operand:])
        sizes = {
            axis: max(left.get(axis, 1), right.get(axis, 1))
            for axis in left | right
            if axis in needed or (axis in left and axis in right)
        }
        macs += math.prod(sizes.values())
        left = {axis: size for axis, size in sizes.items() if axis in needed}
    return macs


def _axes(term: str, shape: Sequence[int]) -> dict[str, int]:
    before, _, after = term.partition("...")
    broadcast = [f".{n}" for n in range(len(shape) - len(before) - len(after), 0, -1)]
    return dict(zip([*before, *broadcast, *after], shape, strict=True))


def _microsoft(names: str) -> str:
    return " ".join(f"com.microsoft.{name}" for name in names.split())


# Each key lists the operators that share a formula.
_FAMILIES: dict[str, Callable[[Node], int | None]] = {
    "Conv ConvInteger DeformConv " + _microsoft("FusedConv NhwcConv"): _convolution,
    "QLinearConv " + _microsoft("QLinearConv"): lambda node: _convolution(node, weight=3),
    "ConvTranspose": _transposed_convolution,
    "Gemm MatMul MatMulInteger QLinearMatMul": _product,
    _microsoft("FusedGemm QGemm FusedMatMul MatMulNBits"): _product,
    _microsoft("DynamicQuantizeMatMul MatMulIntegerToFloat"): _product,
    "RNN GRU LSTM " + _microsoft("DynamicQuantizeLSTM"): _recurrent,
    "Einsum": _einsum,
    "Attention": lambda node: _attention(node, past_key=4),
    _microsoft("MultiHeadAttention"): lambda node: _attention(node, past_key=6),
    _microsoft("Attention"): _projected_attention,
}
_FORMULAS = {name: formula for names, formula in _FAMILIES.items() for name in names.split()}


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
