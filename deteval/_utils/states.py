"""Stored state: builtins and arrays, in forms that need no pickle and outlast NumPy's versions."""

from __future__ import annotations

import json
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray


def packed(array: NDArray[Any]) -> dict[str, Any]:
    """Numbers as builtins. NumPy's own pickles name modules that other versions lack."""
    return {"dtype": array.dtype.str, "shape": array.shape, "bytes": array.tobytes()}


def unpacked(state: Mapping[str, Any]) -> NDArray[Any]:
    if not re.fullmatch(r"[<>|][biuf]\d+", state["dtype"]):
        raise ValueError(f"an array holds {state['dtype']!r}, not numbers")
    stored = np.frombuffer(state["bytes"], state["dtype"]).reshape(state["shape"])
    return stored.astype(stored.dtype.newbyteorder("="))


def split_state(state: Any) -> tuple[bytes, list[bytes]]:
    """A state as JSON, and the bytes of its arrays, to which the JSON refers by number."""
    blocks: list[bytes] = []

    def encode(value: Any) -> Any:
        if isinstance(value, bytes):
            blocks.append(value)
            return {"$block": len(blocks) - 1}
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, set | frozenset):
            return sorted(value, key=str)
        return value.tolist() if hasattr(value, "tolist") else str(value)

    return json.dumps(state, default=encode, skipkeys=True).encode(), blocks


def join_state(text: bytes, block: Callable[[int], Any]) -> Any:
    """The reverse of `split_state`. `block` gives the bytes of one number."""
    used: set[int] = set()

    def decode(entry: dict[str, Any]) -> Any:
        if "$block" not in entry:
            return entry
        # Otherwise a small file could fill the memory with copies of one array.
        if (number := operator.index(entry["$block"])) in used:
            raise ValueError(f"array {number} is used twice")
        used.add(number)
        return block(number)

    return json.loads(text, object_hook=decode)


def state_to_bytes(state: Any) -> bytes:
    """The number of parts, their lengths, and the parts. Several states may be put end to end."""
    text, blocks = split_state(state)
    lengths = [len(blocks) + 1, len(text), *map(len, blocks)]
    return b"".join([np.array(lengths, "<i8").tobytes(), text, *blocks])


def states_from_bytes(content: memoryview) -> Iterator[Any]:
    start = 0
    while start < len(content):
        count = int.from_bytes(content[start : start + 8], "little")
        lengths = np.frombuffer(content, "<i8", count, start + 8).tolist()
        edges = list(accumulate(lengths, initial=start + 8 * (count + 1)))
        text, *blocks = (content[low:high] for low, high in pairwise(edges))
        yield join_state(bytes(text), blocks.__getitem__)
        start = edges[-1]
