"""The cost of one ONNX node, from the shapes of its tensors."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx

from deteval.cost.inputs import Shape

# These only describe memory, as views do.
FREE = {"Constant", "Dropout", "Flatten", "Identity", "Reshape", "Shape", "Size", "Squeeze",
        "Unsqueeze"}  # fmt: skip
_LOOK_UPS = {"Gather", "GatherElements", "GatherND", "Slice"}
_OWN_DOMAINS = ("", "ai.onnx")
_HEAVY = re.compile(r"Conv|Gemm|MatMul|Attention|DFT|STFT")
# Operators of onnxruntime that are known to multiply no matrices.
_LIGHT = re.compile(r"QLinear(?!Conv|MatMul).*|.*Gelu|.*Normalization|(Deq|Q)uantizeLinear")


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
        """From the type's name, since NumPy would round int4 up to a byte."""
        digits = re.search(r"\d+", self.type_name)
        return int(digits[0]) if digits else 8

    @property
    def bytes(self) -> int:
        return (self.size * self.bits + 7) // 8


class UnknownShapeError(LookupError):
    """Neither inference nor a run gave a shape that a formula needs."""


@dataclass(frozen=True)
class Node:
    proto: Any
    tensors: Mapping[str, Tensor]

    def has_input(self, slot: int) -> bool:
        return slot < len(self.proto.input) and bool(self.proto.input[slot])

    def input(self, slot: int) -> Shape:
        return self._shape(self.proto.input[slot])

    @property
    def output(self) -> Shape:
        return self._shape(self.proto.output[0])

    def attribute(self, name: str, default: Any = None) -> Any:
        found = (one for one in self.proto.attribute if one.name == name)
        return next(map(onnx.helper.get_attribute_value, found), default)

    def _shape(self, name: str) -> Shape:
        if name not in self.tensors:
            raise UnknownShapeError(name)
        return self.tensors[name].shape


def subgraphs(node: Any) -> Iterator[Any]:
    """The branches or the body of a node such as If or Loop."""
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def macs_of(node: Node) -> int | None:
    """None if the operator has no formula, or a shape is unknown."""
    formula = _FORMULAS.get(_formula_name(node.proto))
    try:
        return formula(node) if formula else None
    except UnknownShapeError:
        return None


def may_hide_macs(proto: Any) -> bool:
    if proto.domain not in _OWN_DOMAINS:
        return not (proto.domain == "com.microsoft" and _LIGHT.fullmatch(proto.op_type))
    inner = (node for graph in subgraphs(proto) for node in graph.node)
    heavy = proto.op_type in _FORMULAS or _HEAVY.search(proto.op_type)
    return bool(heavy) or any(map(may_hide_macs, inner))


def traffic_of(node: Node) -> int:
    """Bytes read and written, of the tensors whose shapes are known."""
    read, written = (
        [node.tensors[name].bytes if name in node.tensors else 0 for name in names]
        for names in (node.proto.input, node.proto.output)
    )
    if node.proto.op_type in _LOOK_UPS:
        read[:1] = written  # only the rows that are asked for
    return sum(read) + sum(written)


def _formula_name(proto: Any) -> str:
    return proto.op_type if proto.domain in _OWN_DOMAINS else f"{proto.domain}.{proto.op_type}"


def _convolution(node: Node, weight: int = 1) -> int:
    return math.prod(node.output) * math.prod(node.input(weight)[1:])


def _transposed_convolution(node: Node) -> int:
    return math.prod(node.input(0)) * math.prod(node.input(1)[1:])


def _product(node: Node) -> int:
    return math.prod(node.output) * node.input(0)[-2 if node.attribute("transA") else -1]


def _recurrent(node: Node) -> int:
    """Each step of each sequence meets all input and hidden weights, of both directions."""
    return math.prod(node.input(0)[:2]) * (math.prod(node.input(1)) + math.prod(node.input(2)))


def _attention(node: Node, past_key: int) -> int | None:
    """Each element of the queries and of the result meets each key position once."""
    if not node.has_input(1) or len(node.input(1)) > 4:  # packed into one tensor
        return None
    keys = node.input(1)[-2] + (node.input(past_key)[-2] if node.has_input(past_key) else 0)
    return keys * (math.prod(node.input(0)) + math.prod(node.output))


def _projected_attention(node: Node) -> int | None:
    """onnxruntime's Attention, which also makes queries, keys and values."""
    if node.has_input(4):  # a cache, whose filled length is a value and not a shape
        return None
    (batch, length, _), weight = node.input(0), node.input(1)
    query, _, value = node.attribute("qkv_hidden_sizes", [weight[1] // 3] * 3)
    return int(batch * length * (math.prod(weight) + length * (query + value)))


def _einsum(node: Node) -> int:
    """Operands are contracted from the left; an axis that only one has is summed beforehand."""
    terms, arrow, result = node.attribute("equation").decode().replace(" ", "").partition("->")
    operands = [_axes(term, node.input(slot)) for slot, term in enumerate(terms.split(","))]
    kept = set(result) if arrow else {axis for axis in terms if terms.count(axis) == 1}
    kept |= {axis for operand in operands for axis in operand if axis.startswith(".")}
    macs, left = 0, operands[0]
    for place, right in enumerate(operands[1:], 2):
        needed = kept.union(*operands[place:])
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
