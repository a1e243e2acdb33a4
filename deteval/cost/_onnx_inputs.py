"""Match the user's shapes or arrays with the inputs that an ONNX graph declares."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from deteval._utils.errors import InputError, short_repr, suggest
from deteval._utils.text import pluralize
from deteval.cost._inputs import Feed, Key, Shape, synthetic_input

DeclaredShape = list[int | str] | None  # sizes, or names of dynamic dimensions; None for any rank


def input_arrays(graph: Any, feed: Feed, source: str) -> dict[str, NDArray[Any]]:
    """Return an array for each input, in the graph's order."""
    stored = {weight.name for weight in graph.initializer}  # old files list these as inputs too
    types = {info.name: info.type.tensor_type for info in graph.input if info.name not in stored}
    declared = {name: _declared_shape(kind) for name, kind in types.items()}
    if feed.dtypes:
        advice = suggest("{} is for torch.", "input_dtype")
        raise InputError(f"{source} declares its inputs' types. " + advice)
    values = {name: np.asarray(v) for name, v in _by_name(feed.values, declared, source).items()}
    given = _by_name(feed.shapes, declared, source) | {n: v.shape for n, v in values.items()}
    arrays = {}
    for name, shape in _resolve_shapes(declared, given, source).items():
        if types[name].elem_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
            raise InputError(f"{source}: input {short_repr(name)} is not a tensor of numbers.")
        dtype = onnx.helper.tensor_dtype_to_np_dtype(types[name].elem_type)
        if name not in values:
            values[name] = synthetic_input(shape, floating="float" in dtype.name)
        arrays[name] = values[name].astype(dtype, copy=False)
    return arrays


def _declared_shape(tensor_type: Any) -> DeclaredShape:
    if not tensor_type.HasField("shape"):
        return None
    return [d.dim_value if d.dim_value > 0 else d.dim_param or "?" for d in tensor_type.shape.dim]


def _by_name(
    given: Mapping[Key, Any], declared: dict[str, DeclaredShape], source: str
) -> dict[str, Any]:
    """Key the given values by input name, whether they came by name or by position."""
    names: dict[Key, str] = {**dict(enumerate(declared)), **{name: name for name in declared}}
    for key in given:
        if key not in names:
            wanted = short_repr(key) if isinstance(key, str) else f"number {key + 1}"
            inputs = ", ".join(f"{name} {_format_shape(dims)}" for name, dims in declared.items())
            raise InputError(
                f"{source} has no input {wanted}. It has {pluralize(len(declared), 'input')}: "
                f"{inputs}.",
                "input-shape",
            )
    return {names[key]: value for key, value in given.items()}


def _resolve_shapes(
    declared: dict[str, DeclaredShape], given: dict[str, Shape], source: str
) -> dict[str, Shape]:
    """Fix all dynamic dimensions. A size given for a named dimension applies to every input."""
    known_sizes: dict[int | str, int] = {}
    for name, shape in given.items():
        if (dims := declared[name]) is None:
            continue
        pairs = list(zip(dims, shape, strict=False))
        if len(dims) != len(shape) or any(isinstance(d, int) and d != n for d, n in pairs):
            raise InputError(
                f"{source}: input {short_repr(name)} has the shape {_format_shape(dims)}, "
                f"which {list(shape)} does not fit. "
                + suggest("Correct {}, or export the model for that shape.", "input_shape"),
                "input-shape",
            )
        known_sizes |= {dim: size for dim, size in pairs if dim != "?"}
    shapes = {}
    for name, dims in declared.items():
        sizes = [dim if isinstance(dim, int) else known_sizes.get(dim, 0) for dim in dims or ()]
        if name not in given and (dims is None or 0 in sizes):
            example = [n or (224 if axis else 1) for axis, n in enumerate(sizes or [0, 3, 0, 0])]
            advice = suggest("Give the sizes, as in {}.", input_shape=example)
            if len(declared) > 1:
                advice = suggest("Name it in {}", "input_shape") + f", with sizes like {example}."
            raise InputError(
                f"{source}: input {short_repr(name)} has a dynamic shape, {_format_shape(dims)}, "
                "and the cost depends on it. " + advice,
                "input-shape",
            )
        shapes[name] = given.get(name, tuple(sizes))
    return shapes


def _format_shape(dims: DeclaredShape) -> str:
    return "[...]" if dims is None else f"[{', '.join(map(str, dims))}]"
