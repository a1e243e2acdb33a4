"""The inputs of a model: the user's own values, or synthetic ones of the user's shapes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval._utils.errors import InputError, short_repr

Shape = tuple[int, ...]
Key = int | str  # an input's position or its name
InputShapes = Sequence[int] | Sequence[Sequence[int]] | Mapping[Any, Sequence[int]]
MAX_ELEMENTS = 2**30


@dataclass(frozen=True)
class Input:
    """The name, shape and data type of one input tensor."""

    name: str
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class Feed:
    """What to feed the model: either shapes, with optional data types, or actual values."""

    shapes: dict[Key, Shape]
    dtypes: dict[Key, str]
    values: dict[Key, Any]

    @classmethod
    def of(cls, input_shape: Any, input_dtype: str | Sequence[str] | None, inputs: Any) -> Feed:
        """Check the input options of `profile`, and key each input by position or name."""
        if inputs is not None:
            if input_shape is not None or input_dtype is not None:
                raise InputError("Pass inputs, or input_shape and input_dtype, but not both.")
            return cls({}, {}, _keyed(inputs, several=isinstance(inputs, tuple)))
        is_sequence = isinstance(input_shape, list | tuple)
        if input_shape is None or (is_sequence and not input_shape):
            shapes = {}
        else:
            nested = is_sequence and any(isinstance(part, list | tuple) for part in input_shape)
            shapes = {key: _shape(s) for key, s in _keyed(input_shape, several=nested).items()}
        dtypes = [input_dtype] if isinstance(input_dtype, str) else list(input_dtype or [])
        if len(dtypes) == 1:
            dtypes *= len(shapes) or 1
        if dtypes and len(dtypes) != len(shapes):
            raise InputError(
                f"Input shapes: {len(shapes)}; data types: {len(dtypes)}. "
                "Give one type for all shapes, or one for each."
            )
        return cls(shapes, dict(zip(shapes, dtypes, strict=False)), {})


def synthetic_input(shape: Shape, *, floating: bool) -> NDArray[Any]:
    """Return seeded noise in [0, 1) or, for integer types, zeros, which are valid as any index."""
    if math.prod(shape) > MAX_ELEMENTS:
        raise InputError(
            f"The input shape {list(shape)} has over {MAX_ELEMENTS:,} elements. "
            "Use a smaller batch."
        )
    if floating:
        return np.asarray(np.random.default_rng(0).random(shape, dtype=np.float32))
    return np.zeros(shape, np.uint8)


def batch_size(inputs: Sequence[Input]) -> int:
    """Return the first dimension of the first input, or 1 if that is a vector or a scalar."""
    return max(inputs[0].shape[0], 1) if inputs and len(inputs[0].shape) > 1 else 1


def describe_inputs(inputs: Iterable[Input]) -> str:
    return ", ".join(f"{x.name} {list(x.shape)} {x.dtype}" for x in inputs) or "no input"


def error_summary(error: BaseException) -> str:
    """Return another library's error message as one line of bounded length."""
    return " ".join(str(error).split())[:500].rstrip(".") or type(error).__name__


def _keyed(value: Any, *, several: bool) -> dict[Key, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    return dict(enumerate(value if several else [value]))


def _shape(value: Any) -> Shape:
    is_list = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
    if not is_list or not all(isinstance(n, Integral) and int(n) > 0 for n in value):
        raise InputError(
            f"An input shape is a list of whole numbers above 0, such as [1, 3, 224, 224], "
            f"not {short_repr(value)}. Pass tensors as inputs=."
        )
    return tuple(map(int, value))
