"""The cost of one torch operator, as the dispatcher sees it.

torch's flop counter has the formulas for plain convolutions and matrix products. This module adds
formulas for the fused, recurrent and quantised kernels that it silently skips.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

Formula = Callable[[Sequence[Any], Any], int]  # takes the arguments and the result

_NO_WORK = re.compile(
    r"_unsafe_view|unsafe_(split|chunk).*|(new_)?empty.*|_empty.*|_local_scalar_dense|sym_.*"
    r"|_record_function.*|_assert.*"
)
# Operators that may multiply matrices, even if there is no formula for them.
_WITH_MACS = re.compile(
    r"conv(?!ert)|(?<!bi)(?<!tri)linear|^_trilinear|matmul|mm(_|$)|attention|rnn|lstm|gru"
    r"|transformer|dist|fft|linalg_(?!vector_norm)"
)
# Only the first result of these operators counts. The others are for the backward pass.
_ONE_RESULT = re.compile(r"max_pool|_norm|attention")
_READS_NOTHING = re.compile(r".*_like|new_.*|fill_|zero_")
_LOOK_UPS = {"embedding", "index", "index_select", "gather"}


def name_of(operator: Any) -> str:
    """Return a name like ``relu`` for torch's own operators, and ``library::name`` for others."""
    return str(operator.name()).partition(".")[0].removeprefix("aten::")


def is_bookkeeping(operator: Any) -> bool:
    """Return whether the operator only allocates, describes or checks tensors."""
    return bool(
        operator.namespace == "prim"
        or torch.Tag.inplace_view in operator.tags
        or _NO_WORK.fullmatch(name_of(operator).rpartition("::")[2])
    )


def may_hide_macs(name: str) -> bool:
    """Return whether an uncounted operator may multiply matrices."""
    library = name.rpartition("::")[0]
    return library not in ("", "quantized", "torchvision") or bool(_WITH_MACS.search(name))


def macs_of(operator: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> int | None:
    """Return the operator's multiply-accumulates, or None if there is no formula for it."""
    if any(tensor.is_nested for tensor in tensors_in(args)):
        return None
    if formula := _FORMULAS.get(name_of(operator).removesuffix("_")):
        return formula(args, result)
    if flops := flop_registry.get(operator.overloadpacket):
        return int(flops(*args, **kwargs, out_val=result)) // 2
    return None


def memory_access_of(name: str, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> int:
    """Return the bytes that an operator reads and writes."""
    read = tensors_in([args, [value for key, value in kwargs.items() if key != "out"]])
    written = tensors_in(result)[: 1 if _ONE_RESULT.search(name) else None]
    if name.startswith("quantized::") and name in _FORMULAS:
        read += tensors_in(_unpacked(args[1]))
    elif name in _LOOK_UPS:
        read[:1] = written  # a look-up reads only the selected rows
    elif name == "copy_":
        del read[0]
    elif _READS_NOTHING.fullmatch(name):
        read = []
    return sum(map(_bytes_touched, read + written))


def tensors_in(tree: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _bytes_touched(tensor: Any) -> int:
    count = tensor.numel()
    if count and tensor.layout == torch.strided and not tensor.is_nested:
        # A broadcast dimension repeats the same memory.
        count = math.prod(n for n, step in zip(tensor.shape, tensor.stride(), strict=True) if step)
    return int(count * tensor.element_size())


def _unpacked(packed: Any) -> Any:
    """Return the weight and bias inside a quantised operator's opaque argument."""
    return packed.unpack() if packed._has_method("unpack") else packed.__getstate__()[0]


def _product(args: Sequence[Any], result: Any) -> int:
    return int(result.numel() * args[0].shape[-1])


def _attention(args: Sequence[Any], _: Any) -> int:
    query, key, value = args[:3]
    return int(math.prod(query.shape[:-1]) * key.shape[-2] * (query.shape[-1] + value.shape[-1]))


def _self_attention(tokens: Any, weights: Sequence[Any]) -> int:
    return int(_linear_layers(tokens, weights) + 2 * tokens.numel() * tokens.shape[-2])


def _linear_layers(rows: Any, weights: Sequence[Any]) -> int:
    """Each row is multiplied by each weight matrix once. Vectors are biases, and are skipped."""
    matrices = [weight for weight in tensors_in(weights) if weight.ndim == 2]
    return int(math.prod(rows.shape[:-1]) * sum(matrix.numel() for matrix in matrices))


def _convolution(positions: Any, weight: Any) -> int:
    return int(positions.numel() * math.prod(weight.shape[1:]))


def _quantized_convolution(args: Sequence[Any], result: Any) -> int:
    return _convolution(args[0] if args[1].transpose() else result, _unpacked(args[1])[0])


def _bilinear(args: Sequence[Any], result: Any) -> int:
    """The product x1 W x2 is computed from the left."""
    return int(result.numel() * (args[0].shape[-1] + 1) * args[2].shape[-1])


# Each key lists the operators that share a formula.
_FAMILIES: dict[str, Formula] = {
    "mv dot vdot _int_mm _weight_int8pack_mm mkldnn_linear": _product,
    "addmm addmv baddbmm _addmm_activation": lambda args, out: _product(args[1:], out),
    "addbmm": lambda args, out: len(args[1]) * _product(args[1:], out),
    "_trilinear": _bilinear,
    "mkldnn_convolution": lambda args, out: _convolution(out, args[1]),
    "_scaled_dot_product_flash_attention_for_cpu": _attention,
    "_scaled_dot_product_attention_math_for_mps": _attention,
    "_scaled_dot_product_fused_attention_overrideable": _attention,
    # Only TorchScript reaches these two, because the fast path is turned off for other modules.
    "_native_multi_head_attention": lambda args, _: _self_attention(args[0], args[5:9]),
    "_transformer_encoder_layer_fwd": lambda args, _: _self_attention(args[0], args[3:18]),
    "mkldnn_rnn_layer": lambda args, _: _linear_layers(args[0], args[1:3]),
    "_cudnn_rnn miopen_rnn": lambda args, _: _linear_layers(args[0], args[1]),
    "quantized::linear quantized::linear_dynamic quantized::linear_dynamic_fp16": _product,
    "quantized::linear_relu quantized::linear_relu_dynamic": _product,
}
_FORMULAS = {name: formula for names, formula in _FAMILIES.items() for name in names.split()}
for _dim in ("1d", "2d", "3d"):
    for _name in (f"conv{_dim}", f"conv{_dim}_relu", f"conv_transpose{_dim}"):
        _FORMULAS[f"quantized::{_name}"] = _quantized_convolution
