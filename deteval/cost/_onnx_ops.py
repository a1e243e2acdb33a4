"""The cost of one ONNX node, from the shapes of its tensors."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx

from deteval.cost._inputs import Shape

# Operators that move no data, like views.
FREE = {"Constant", "Dropout", "Flatten", "Identity", "Reshape", "Shape", "Size", "Squeeze",
        "Unsqueeze"}  # fmt: skip
_LOOK_UPS = {"Gather", "GatherElements", "GatherND", "Slice"}
_STANDARD_DOMAINS = ("", "ai.onnx")
# Operators that may multiply matrices, even if there is no formula for them.
_WITH_MACS = re.compile(r"Conv|Gemm|MatMul|Attention|DFT|STFT")
# Operators of onnxruntime that are known to multiply no matrices.
_WITHOUT_MACS = re.compile(r"QLinear(?!Conv|MatMul).*|.*Gelu|.*Normalization|(Deq|Q)uantizeLinear")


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
