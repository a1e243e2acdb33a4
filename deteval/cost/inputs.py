"""What a model is fed: the user's own inputs, or made-up ones of the user's shapes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deteval.cost.layers import Input
from deteval.errors import InputError, short_repr

Shape = tuple[int, ...]
Key = int | str  # an input's position or its name
MAX_ELEMENTS = 2**30


@dataclass(frozen=True)
class Feed:
    """Either shapes, perhaps with a data type for each, or values."""

    shapes: dict[Key, Shape]
    dtypes: dict[Key, str]
    values: dict[Key, Any]

    @classmethod
    def of(cls, input_shape: Any, input_dtype: str | Sequence[str] | None, inputs: Any) -> Feed:
        if inputs is not None:
            if input_shape is not None or input_dtype is not None:
                raise InputError("Pass inputs, or input_shape and input_dtype, but not both.")
            return cls({}, {}, _keyed(inputs, several=isinstance(inputs, tuple)))
        if input_shape is None or (isinstance(input_shape, list | tuple) and not input_shape):
            shapes = {}
        else:
            nested = isinstance(input_shape, list | tuple) and any(
                isinstance(part, list | tuple) for part in input_shape
            )
            shapes = {key: _shape(one) for key, one in _keyed(input_shape, several=nested).items()}
        dtypes = [input_dtype] if isinstance(input_dtype, str) else list(input_dtype or [])
        if len(dtypes) == 1:
            dtypes *= len(shapes) or 1
        if dtypes and len(dtypes) != len(shapes):
            raise InputError(
                f"Input shapes: {len(shapes)}; data types: {len(dtypes)}. "
                "Give one type for all shapes, or one for each."
            )
        return cls(shapes, dict(zip(shapes, dtypes, strict=False)), {})


def made_up(shape: Shape, *, floating: bool) -> NDArray[Any]:
    """Seeded noise in [0, 1), or zeros: the only whole number that is valid as any index."""
    if math.prod(shape) > MAX_ELEMENTS:
        raise InputError(
            f"The input shape {list(shape)} has over {MAX_ELEMENTS:,} elements. "
            "Use a smaller batch."
        )
    if floating:
        return np.asarray(np.random.default_rng(0).random(shape, dtype=np.float32))
    return np.zeros(shape, np.uint8)


def batch_size(inputs: Sequence[Input]) -> int:
    """The first dimension of the first input, unless that is a lone vector."""
    return max(inputs[0].shape[0], 1) if inputs and len(inputs[0].shape) > 1 else 1


def listed(inputs: Iterable[Input]) -> str:
    return ", ".join(f"{one.name} {list(one.shape)} {one.dtype}" for one in inputs) or "no input"


def reason(error: BaseException) -> str:
    """Another library's message, on one line of bounded length."""
    return " ".join(str(error).split())[:500].rstrip(".") or type(error).__name__


def _keyed(given: Any, *, several: bool) -> dict[Key, Any]:
    if isinstance(given, Mapping):
        return dict(given)
    return dict(enumerate(given if several else [given]))


def _shape(given: Any) -> Shape:
    is_list = isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and given.ndim == 1)
    if not is_list or not all(isinstance(n, Integral) and int(n) > 0 for n in given):
        raise InputError(
            f"An input shape is a list of whole numbers above 0, such as [1, 3, 224, 224], "
            f"not {short_repr(given)}. Pass tensors as inputs=."
        )
    return tuple(map(int, given))
