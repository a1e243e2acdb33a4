"""Match the user's shapes or arrays with the inputs that an ONNX graph declares."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from deteval.cost.inputs import Feed, Key, Shape, made_up
from deteval.errors import InputError, pluralize, short_repr

Declared = list[int | str] | None  # a dynamic dimension is its name; None if the rank is open


def arrays_for(graph: Any, feed: Feed, source: str) -> dict[str, NDArray[Any]]:
    """An array for each input, in the graph's order."""
    stored = {one.name for one in graph.initializer}  # old files list their weights as inputs
    types = {one.name: one.type.tensor_type for one in graph.input if one.name not in stored}
    declared = {name: _declared(kind) for name, kind in types.items()}
    if feed.dtypes:
        raise InputError(f"{source} declares its inputs' types. --input-dtype is for torch.")
    values = {name: np.asarray(v) for name, v in _by_name(feed.values, declared, source).items()}
    given = _by_name(feed.shapes, declared, source) | {n: v.shape for n, v in values.items()}
    arrays = {}
    for name, shape in _shapes(declared, given, source).items():
        if types[name].elem_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
            raise InputError(f"{source}: input {short_repr(name)} is not a tensor of numbers.")
        dtype = onnx.helper.tensor_dtype_to_np_dtype(types[name].elem_type)
        array = values[name] if name in values else made_up(shape, floating="float" in dtype.name)
        arrays[name] = array.astype(dtype, copy=False)
    return arrays


def _declared(tensor_type: Any) -> Declared:
    if not tensor_type.HasField("shape"):
        return None
    return [d.dim_value if d.dim_value > 0 else d.dim_param or "?" for d in tensor_type.shape.dim]


def _by_name(
    given: Mapping[Key, Any], declared: dict[str, Declared], source: str
) -> dict[str, Any]:
    names: dict[Key, str] = {**dict(enumerate(declared)), **{name: name for name in declared}}
    for key in given:
        if key not in names:
            wanted = short_repr(key) if isinstance(key, str) else f"number {key + 1}"
            raise InputError(
                f"{source} has no input {wanted}. It has {pluralize(len(declared), 'input')}: "
                f"{', '.join(f'{name} {_text(dims)}' for name, dims in declared.items())}.",
                "input-shape",
            )
    return {names[key]: value for key, value in given.items()}


def _shapes(
    declared: dict[str, Declared], given: dict[str, Shape], source: str
) -> dict[str, Shape]:
    """A named dimension that is given for one input holds for the others too."""
    bound: dict[int | str, int] = {}
    for name, shape in given.items():
        if (dims := declared[name]) is None:
            continue
        pairs = list(zip(dims, shape, strict=False))
        if len(dims) != len(shape) or any(isinstance(d, int) and d != n for d, n in pairs):
            raise InputError(
                f"{source}: input {short_repr(name)} has the shape {_text(dims)}, which {list(shape)} "
                "does not fit. Correct --input-shape, or export the model for that shape.",
                "input-shape",
            )
        bound |= {dim: size for dim, size in pairs if dim != "?"}
    shapes = {}
    for name, dims in declared.items():
        sizes = [dim if isinstance(dim, int) else bound.get(dim, 0) for dim in dims or ()]
        if name not in given and (dims is None or 0 in sizes):
            example = [
                str(n or (224 if axis else 1)) for axis, n in enumerate(sizes or [0, 3, 0, 0])
            ]
            raise InputError(
                f"{source}: input {short_repr(name)} has a dynamic shape, {_text(dims)}, and the cost "
                f"depends on it. Give the sizes, as in --input-shape "
                f"{' '.join([name, *example] if len(declared) > 1 else example)} "
                "(input_shape in Python).",
                "input-shape",
            )
        shapes[name] = given.get(name, tuple(sizes))
    return shapes


def _text(dims: Declared) -> str:
    return "[...]" if dims is None else f"[{', '.join(map(str, dims))}]"
